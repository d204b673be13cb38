"""Decoding ahead of a reader that walks a directory. These tests count; the benchmarks time."""

import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from miopen import connect, make_store
from support import eventually, noise

COUNT = 300
WINDOW = 64


@pytest.fixture
def kernels(samples):
    return [samples.conv.but(args=f" -DN={n}", code=noise(300, n) * 40) for n in range(COUNT)]


@pytest.fixture
def many(tmp_path, kernels):
    return make_store(tmp_path / "many" / "gfx942.kdb", kernels)


def in_order(mnt, kernels):
    """The kernels as their directory lists them, each looked up so that the kernel knows it."""
    by_name = {(mnt / kernel).name: kernel for kernel in kernels}
    listed = [by_name[name] for name in os.listdir((mnt / kernels[0]).parent)]
    assert [(mnt / kernel).stat().st_size for kernel in listed] == [len(k.code) for k in listed]
    return listed


def read_all(mnt, kernels):
    assert [kernel for kernel in kernels if (mnt / kernel).read_bytes() != kernel.code] == []


@pytest.mark.concurrent
@pytest.mark.parametrize("writable", [False, True], ids=["read-only", "writable"])
def test_a_walk_is_decoded_ahead_and_each_file_once(mount, many, kernels, ukdb, writable):
    mnt = mount(many, userdb=ukdb if writable else None)
    listed = in_order(mnt, kernels)
    read_all(mnt, listed[:8])
    eventually(lambda: mnt.stats()["pushes"] > 0)
    read_all(mnt, listed[8:])
    stats = mnt.stats()
    assert stats["decodes"] == COUNT
    assert stats["prefetches"] == stats["prefetches_used"] > 0 == stats["prefetches_wasted"]
    assert stats["memory_bytes"] > stats["cache_bytes"]


def test_a_single_read_and_any_number_of_lookups_set_off_nothing(mount, many, kernels):
    mnt = mount(many)
    read_all(mnt, in_order(mnt, kernels)[:1])
    assert [mnt.stats()[name] for name in ("decodes", "prefetches")] == [1, 0]


def test_a_reader_that_stops_leaves_a_window_at_most(mount, many, kernels):
    mnt = mount(many)
    listed = in_order(mnt, kernels)
    read_all(mnt, listed[:100])
    eventually(lambda: mnt.stats()["decodes"] > 100)
    read_all(mnt, listed[-1:])
    stats = mnt.stats()
    assert 0 < stats["prefetches_wasted"] <= WINDOW
    assert stats["decodes"] <= 101 + WINDOW


def test_reads_in_random_order_waste_little(mount, many, kernels):
    mnt = mount(many)
    read_all(mnt, random.Random(1).sample(in_order(mnt, kernels), 100))
    assert mnt.stats()["decodes"] < 120


def test_a_damaged_file_ahead_is_reported_by_its_own_read_alone(mount, tmp_path, kernels):
    store = make_store(tmp_path / "gfx942.kdb", kernels)
    mnt = mount(store)
    listed = in_order(mnt, kernels)
    mnt.stop()
    with connect(store) as db:
        db.execute("UPDATE kern_db SET kernel_hash = ? WHERE kernel_args = ?",
                   ("0" * 32, listed[10].args))
    mnt = mount(store)
    read_all(mnt, listed[:10])
    eventually(lambda: mnt.stats()["decodes"] > 11)
    assert mnt.log_lines("md5") == []
    with pytest.raises(OSError, match="Input/output"):
        (mnt / listed[10]).read_bytes()
    assert len(mnt.log_lines("md5")) == 1


@pytest.mark.concurrent
@pytest.mark.parametrize("seed", range(3))
def test_old_bytes_are_never_pushed_over_a_write(mount, many, kernels, ukdb, seed):
    mnt = mount(many, userdb=ukdb)
    listed = in_order(mnt, kernels)
    written = [kernel.but(code=b"new %d" % n) for n, kernel in enumerate(listed)][seed + 3::4]

    def walk():
        for kernel in listed:
            (mnt / kernel).read_bytes()

    with ThreadPoolExecutor(1) as pool:
        walking = pool.submit(walk)
        for kernel in written:
            (mnt / kernel).write_bytes(kernel.code)
        walking.result()
    read_all(mnt, written)
