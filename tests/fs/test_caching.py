"""Work is done only when needed, and only once. These tests count; the benchmarks time."""

import ctypes
import mmap
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from miopen import make_store
from support import MIB, eventually, list_files, noise, opened, read_files, run, tree_of


@pytest.fixture
def large(samples):
    """A kernel that takes many read requests."""
    return samples.conv.but(code=noise(4096) * 1024)


def bytes_read_by(pid):
    """What the process has got from read calls, on any file."""
    fields = dict(line.split(": ") for line in Path(f"/proc/{pid}/io").read_text().splitlines())
    return int(fields["rchar"])


def cached_pages(path):
    """Whether each page is in the kernel's page cache, after a fresh open."""
    with opened(path, os.O_RDONLY) as fd, mmap.mmap(fd, 0, access=mmap.ACCESS_COPY) as mapping:
        flags = ctypes.create_string_buffer(-(-len(mapping) // mmap.PAGESIZE))
        start = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(mapping)))
        assert ctypes.CDLL(None).mincore(start, ctypes.c_size_t(len(mapping)), flags) == 0
    return [bool(flag & 1) for flag in flags.raw]


def test_mounting_listing_and_stat_decode_no_blob(mount, tmp_path, samples):
    mnt = mount(make_store(tmp_path / "gfx942.kdb", samples.many(40)))
    run("ls", "-lR", mnt)
    assert [mnt.stats()[name] for name in ("kernels", "decodes", "cache_bytes")] == [40, 0, 0]


@pytest.mark.parametrize("padding", [120, 2000])
def test_mounting_does_not_even_read_the_blobs(mount, tmp_path, samples, padding):
    kernels = [kernel.but(code=bytes(MIB)) for kernel in samples.many(24, padding)]
    mnt = mount(make_store(tmp_path / "gfx942.kdb", kernels, "raw"))
    assert mnt.stats()["kernels"] == 24
    at_mount = bytes_read_by(mnt.pid)
    assert at_mount < 4 * MIB
    assert len(list_files(mnt)) == 24
    read_files(mnt)
    assert bytes_read_by(mnt.pid) - at_mount > 20 * MIB


@pytest.mark.parametrize("writable", [False, True], ids=["read-only", "writable"])
@pytest.mark.parametrize("cache_size", ["64M", "64K"])
def test_one_decode_serves_every_read(mount, tmp_path, ukdb, large, cache_size, writable):
    store = make_store(tmp_path / "gfx942.kdb", [large], "zstd")
    mnt = mount(store, cache_size=cache_size, userdb=ukdb if writable else None)
    with open(mnt / large, "rb", buffering=0) as file:
        assert b"".join(iter(lambda: file.read(4096), b"")) == large.code
    assert mnt.stats()["decodes"] == 1


def test_readers_that_arrive_together_share_one_decode(mount, tmp_path, large):
    def read_part(number):
        with opened(mnt / large, os.O_RDONLY) as fd:
            return os.pread(fd, MIB // 2, number * MIB // 2)

    mnt = mount(make_store(tmp_path / "gfx942.kdb", [large], "zstd"))
    with ThreadPoolExecutor(8) as pool:
        assert b"".join(pool.map(read_part, range(8))) == large.code
    assert mnt.stats()["decodes"] == 1


def test_a_kernel_dropped_from_the_page_cache_is_a_hit_in_the_drivers(mnt, samples):
    with opened(mnt / samples.conv, os.O_RDONLY) as fd:
        os.read(fd, MIB)
        os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
    before = mnt.stats()
    assert (mnt / samples.conv).read_bytes() == samples.conv.code
    assert mnt.stats()["hits"] > before["hits"]
    assert mnt.stats()["decodes"] == before["decodes"] == 1
    assert before["cache_bytes"] >= len(samples.conv.code)


@pytest.mark.parametrize("writable", [False, True], ids=["read-only", "writable"])
def test_the_page_cache_keeps_a_kernel_between_opens(mount, store, ukdb, samples, writable):
    path = mount(store, userdb=ukdb if writable else None) / samples.conv
    assert not any(cached_pages(path))
    path.read_bytes()
    assert all(cached_pages(path))


def test_decoded_kernels_stay_within_cache_size(mount, tmp_path, samples):
    kernels = [kernel.but(code=kernel.code + bytes(100_000)) for kernel in samples.many(40)]
    mnt = mount(make_store(tmp_path / "gfx942.kdb", kernels, "zstd"), cache_size="1M")
    assert read_files(mnt) == tree_of(kernels)
    eventually(lambda: 0 < mnt.stats()["cache_bytes"] <= MIB)
