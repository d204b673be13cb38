"""Open files behave as on ext4."""

import ctypes
import errno
import mmap
import os
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from miopen import ignored_rows, load, rows
from support import MIB, eventually, fails_with, noise, opened

CREATE = os.O_RDWR | os.O_CREAT
LIBC = ctypes.CDLL(None)
LIBC.mmap.restype = ctypes.c_void_p


@pytest.fixture
def path(mnt):
    return mnt / "gfx942/file"


def read_from_driver(fd, size):
    os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
    return os.pread(fd, size, 0)


def test_a_write_past_the_end_leaves_zeros(mnt, path):
    with opened(path, CREATE) as fd:
        os.pwrite(fd, b"end", 100_000)
        assert os.fstat(fd).st_size == 100_003
    mnt.remount()
    assert path.read_bytes() == bytes(100_000) + b"end"


def test_append_goes_to_the_end_of_a_stored_file(mnt, path, ukdb):
    path.write_bytes(b"one")
    mnt.remount()
    with opened(path, os.O_WRONLY | os.O_APPEND) as fd:
        os.write(fd, b" two")
    assert ignored_rows(ukdb) == [b"one two"]


def test_truncate_forgets_the_bytes_that_it_cuts(mnt, path, ukdb):
    path.write_bytes(b"x" * 10_000)
    os.truncate(path, 3)
    os.truncate(path, 9_000)
    assert ignored_rows(ukdb) == [path.read_bytes()] == [b"xxx".ljust(9_000, b"\0")]


@pytest.mark.parametrize("seed", [1, 2])
def test_random_writes_and_truncates_match_an_ordinary_file(path, tmp_path, ukdb, seed):
    choose = random.Random(seed)
    with opened(path, CREATE) as fd, opened(tmp_path / "model", CREATE) as model:
        for _ in range(80):
            offset, data = choose.randrange(50_000), choose.randbytes(choose.randrange(9_000))
            for each in (fd, model):
                if offset % 4:
                    os.pwrite(each, data, offset)
                else:
                    os.ftruncate(each, offset)
            assert read_from_driver(fd, MIB) == os.pread(model, MIB, 0)
    assert ignored_rows(ukdb) == [(tmp_path / "model").read_bytes()]


def test_a_reader_sees_what_is_not_yet_closed(path):
    with opened(path, CREATE) as writer, opened(path, os.O_RDONLY) as reader:
        os.write(writer, b"unsaved")
        assert read_from_driver(reader, 100) == b"unsaved"
        assert [e.stat().st_size for e in os.scandir(path.parent) if e.name == path.name] == [7]


def test_many_writers_share_one_file(path, ukdb):
    def write(number):
        with opened(path, CREATE) as fd:
            os.pwrite(fd, bytes([number]) * 5000, number * 5000)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(8)))
    assert ignored_rows(ukdb) == [b"".join(bytes([number]) * 5000 for number in range(8))]


def test_appenders_do_not_overwrite_each_other(path):
    with opened(path, CREATE | os.O_APPEND) as one, opened(path, CREATE | os.O_APPEND) as two:
        for fd, data in [(one, b"a"), (two, b"b"), (one, b"c")]:
            os.write(fd, data)
    assert path.read_bytes() == b"abc"


def test_bytes_written_through_a_mapping_after_close_are_saved(mnt, ukdb, samples):
    with opened(mnt / samples.conv, os.O_RDWR | os.O_TRUNC) as fd:
        os.ftruncate(fd, len(samples.tuned))
        mapping = mmap.mmap(fd, 0)
    with mapping:
        mapping[:] = samples.tuned
    eventually(lambda: load(samples.conv, ukdb) == samples.tuned)
    assert len(rows(ukdb)) == 1


def test_a_late_release_does_not_store_half_of_the_next_writers_file(mnt, ukdb, samples):
    with opened(mnt / samples.conv, os.O_RDWR | os.O_TRUNC) as fd:
        os.write(fd, samples.tuned)
        # A mapping holds the release back. Python's own would also flush when it ends.
        address = LIBC.mmap(None, 4096, mmap.PROT_READ, mmap.MAP_SHARED, fd, 0)
    with opened(mnt / samples.conv, os.O_WRONLY | os.O_TRUNC) as fd:
        os.write(fd, samples.spill.code[:999])
        assert LIBC.munmap(ctypes.c_void_p(address), 4096) == 0
        (mnt / samples.transpose).write_bytes(samples.tuned)
        assert ignored_rows(ukdb) == [] and load(samples.conv, ukdb) == samples.tuned
        os.write(fd, samples.spill.code[999:])
    assert load(samples.conv, ukdb) == samples.spill.code


def test_an_unlinked_file_stays_usable_and_is_never_saved(mnt, path, ukdb):
    path.write_bytes(b"old")
    with opened(path, os.O_RDWR) as fd:
        path.unlink()
        os.pwrite(fd, b" and new", 3)
        assert read_from_driver(fd, 100) == b"old and new"
        assert os.fstat(fd).st_nlink == 0
        assert sorted(os.listdir(path.parent)) == ["ConvDirectNaiveConv", "Transpose", "spill"]
    mnt.stop()
    assert rows(ukdb) == []


def test_an_unlinked_file_does_not_touch_its_successor(path, ukdb):
    with opened(path, CREATE) as fd:
        path.unlink()
        path.write_bytes(b"successor")
        os.write(fd, b"orphan")
    assert ignored_rows(ukdb) == [path.read_bytes()] == [b"successor"]


def test_an_unlinked_override_keeps_its_bytes_for_a_reader(mnt, samples):
    (mnt / samples.conv).write_bytes(samples.tuned)
    with opened(mnt.remount() / samples.conv, os.O_RDONLY) as fd:
        (mnt / samples.conv).unlink()
        assert read_from_driver(fd, MIB) == samples.tuned


def test_a_file_cannot_grow_past_256_mib(path):
    path.write_bytes(b"kept")
    with opened(path, os.O_RDWR) as fd:
        with fails_with(errno.EFBIG):
            os.pwrite(fd, b"x", 256 * MIB)
        with fails_with(errno.EFBIG):
            os.ftruncate(fd, 256 * MIB + 1)
    assert path.read_bytes() == b"kept"


def test_a_file_can_reach_256_mib(path):
    with opened(path, CREATE) as fd:
        path.unlink()
        os.pwrite(fd, b"x", 256 * MIB - 1)
        assert os.fstat(fd).st_size == 256 * MIB


def test_large_unsaved_data_waits_in_an_unnamed_file_beside_the_database(mnt, path, ukdb):
    def unnamed_files():
        targets = [os.path.realpath(link) for link in Path(f"/proc/{mnt.pid}/fd").iterdir()]
        return [Path(target) for target in targets if target.endswith(" (deleted)")]

    block = noise(MIB)
    with opened(path, CREATE) as fd:
        for _ in range(72):
            os.write(fd, block)
        assert {name.parent for name in unnamed_files()} == {ukdb.parent}
        assert all(name.startswith(ukdb.name) for name in os.listdir(ukdb.parent))
        assert read_from_driver(fd, 2 * MIB) == block * 2
        os.ftruncate(fd, 1000)
    assert ignored_rows(ukdb) == [block[:1000]]
    eventually(lambda: not unnamed_files())
