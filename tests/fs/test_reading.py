"""Every kernel of a store appears once, with its exact bytes and steady metadata."""

import errno
import mmap
import os
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from miopen import connect, insert, make_store
from support import MIB, attribute, fails_with, list_files, noise, opened, read_files, tree_of

STORE_TIME = 1_600_000_000


@pytest.mark.parametrize("codec", ["bzip2", "zstd", "raw"])
@pytest.mark.parametrize("schema", ["current", "before-4.1"])
def test_kernels_appear_once_with_exact_sizes_and_bytes(mount, tmp_path, samples, codec, schema):
    mnt = mount(make_store(tmp_path / "gfx942.kdb", samples.system, codec, schema))
    assert list_files(mnt) == sorted(kernel.path for kernel in samples.system)
    for kernel in samples.system:
        assert (mnt / kernel).stat().st_size == len(kernel.code)
        assert (mnt / kernel).read_bytes() == kernel.code
        assert attribute(mnt / kernel, "codec") == codec


def test_an_early_2020_store_with_no_hash_or_size_is_read(mount, tmp_path, samples):
    mnt = mount(make_store(tmp_path / "gfx942.kdb", samples.system, schema="early-2020"))
    assert (mnt / samples.conv).stat().st_size == len(samples.conv.code)
    assert read_files(mnt) == tree_of(samples.system)


def test_one_store_can_mix_codecs(mount, tmp_path, samples):
    with connect(make_store(tmp_path / "gfx942.kdb")) as db:
        for kernel, codec in zip(samples.system, ["bzip2", "zstd", "raw"]):
            insert(db, kernel, codec)
    assert read_files(mount(tmp_path)) == tree_of(samples.system)


@pytest.mark.parametrize("magic", [b"BZh91AY&SY", b"\x28\xb5\x2f\xfd"], ids=["bzip2", "zstd"])
def test_a_blob_with_size_zero_is_raw_however_it_begins(mount, tmp_path, samples, magic):
    kernel = samples.conv.but(code=magic + noise(100))
    mnt = mount(make_store(tmp_path / "gfx942.kdb", [kernel], "raw"))
    assert (mnt / kernel).read_bytes() == kernel.code


def test_an_empty_blob_is_an_empty_file(mount, tmp_path, samples):
    empty = samples.conv.but(code=b"")
    assert read_files(mount(make_store(tmp_path / "gfx942.kdb", [empty]))) == tree_of([empty])


def test_a_store_with_no_rows_mounts(mount, tmp_path):
    assert list_files(mount(make_store(tmp_path / "gfx942.kdb"))) == []


def test_extra_tables_and_indexes_are_ignored(mount, store, samples):
    with connect(store) as db:
        db.execute("CREATE TABLE notes(text)")
        db.execute("CREATE INDEX by_hash ON kern_db(kernel_hash)")
    assert read_files(mount(store)) == tree_of(samples.system)


def test_a_directory_too_long_for_one_reply_lists_each_kernel_once(mount, tmp_path, samples):
    kernels = samples.many(700)
    mnt = mount(make_store(tmp_path / "gfx942.kdb", kernels, "zstd"))
    listed = [(entry.name, entry.stat().st_size) for entry in os.scandir((mnt / kernels[0]).parent)]
    assert sorted(listed) == sorted((kernel.file_name, len(kernel.code)) for kernel in kernels)


def test_a_read_at_any_offset_gives_that_slice(mount, tmp_path, samples):
    kernel = samples.conv.but(code=noise(MIB + 77))
    mnt = mount(make_store(tmp_path / "gfx942.kdb", [kernel], "zstd"))
    with opened(mnt / kernel, os.O_RDONLY) as fd:
        for offset, size in [(MIB, 4096), (500_001, 300_000), (4095, 2), (0, 1), (2 * MIB, 10)]:
            assert os.pread(fd, size, offset) == kernel.code[offset:offset + size]


@pytest.mark.parametrize("sharing", [mmap.MAP_SHARED, mmap.MAP_PRIVATE], ids=["shared", "private"])
def test_a_mapping_outlives_its_descriptor(mount, store, samples, sharing):
    with opened(mount(store) / samples.conv, os.O_RDONLY) as fd:
        mapping = mmap.mmap(fd, 0, sharing, mmap.PROT_READ)
    with mapping:
        assert mapping[:] == samples.conv.code


def test_parallel_readers_each_get_the_right_bytes(mount, tmp_path, samples):
    kernels = samples.many(60)
    mnt = mount(make_store(tmp_path / "gfx942.kdb", kernels), cache_size="64K")
    with ThreadPoolExecutor(8) as pool:
        codes = list(pool.map(lambda kernel: (mnt / kernel).read_bytes(), kernels * 2))
    assert codes == [kernel.code for kernel in kernels * 2]


def test_kernels_are_regular_files_of_the_user_who_mounted(mnt, samples):
    status = (mnt / samples.conv).stat()
    assert stat.S_ISREG(status.st_mode) and status.st_nlink == 1
    assert status.st_mode & 0o7602 == 0o600
    assert (status.st_uid, status.st_gid) == (os.getuid(), os.getgid())


def test_the_mtime_is_at_first_the_stores(mount, store, samples):
    os.utime(store, (STORE_TIME, STORE_TIME))
    mnt = mount(store)
    assert {(mnt / kernel).stat().st_mtime for kernel in samples.system} == {STORE_TIME}


def test_inode_numbers_are_distinct_and_agree_with_the_listing(mnt):
    numbers = [mnt.point.stat().st_ino]
    for directory, _, _ in os.walk(mnt):
        for entry in os.scandir(directory):
            assert entry.inode() == os.stat(entry.path).st_ino
            numbers.append(entry.inode())
    assert len(set(numbers)) == len(numbers) == 8


def test_inode_and_mtime_hold_while_other_files_change(mnt, samples):
    def identities():
        with os.scandir((mnt / samples.conv).parent) as entries:
            return {e.name: (e.inode(), e.stat().st_mtime_ns) for e in entries}

    neighbour = samples.conv.but(args=samples.spill.args)
    (mnt / neighbour).write_bytes(samples.tuned)
    before = identities()
    (mnt / samples.transpose).write_bytes(samples.tuned)
    (mnt / samples.novel).write_bytes(samples.tuned)
    (mnt / samples.novel).unlink()
    assert identities() == before and len(before) == 2


def test_a_missing_name_is_enoent(mnt, samples):
    for name in ["gfx90a", "gfx942/Absent", samples.novel, "gfx942/Transpose/x"]:
        with fails_with(errno.ENOENT):
            (mnt / name).stat()


def test_a_damaged_row_is_eio_with_one_log_line_and_can_be_replaced(mount, store, ukdb, samples):
    with connect(store) as db:
        db.execute("UPDATE kern_db SET kernel_hash = ? WHERE id = 1", ["0" * 32])
    mnt = mount(store, userdb=ukdb)
    with fails_with(errno.EIO):
        (mnt / samples.conv).read_bytes()
    assert len(mnt.log_lines(store.name, "naive_conv", "md5")) == 1
    assert (mnt / samples.transpose).read_bytes() == samples.transpose.code
    (mnt / samples.conv).write_bytes(samples.conv.code)
    assert read_files(mnt.remount()) == tree_of(samples.system)
