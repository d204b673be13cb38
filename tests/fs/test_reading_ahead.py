"""Decoding ahead of a reader that walks a directory. These tests count; the benchmarks time."""

import fcntl
import os
import random
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from miopen import connect, make_store
from support import TOP, eventually, noise, run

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
@pytest.mark.preloads
def test_old_bytes_are_never_pushed_over_a_write(mount, many, kernels, ukdb, tmp_path, environment):
    library, gate = tmp_path / "hold_pushes.so", tmp_path / "gate"
    run("cc", "-shared", "-fPIC", "-o", library, TOP / "tests/support/hold_pushes.c")
    mnt = mount(many, userdb=ukdb, env={
        "LD_PRELOAD": library, "KDBFS_GATE": gate,
        "ASAN_OPTIONS": environment["ASAN_OPTIONS"] + ":verify_asan_link_order=0",
    })
    listed = in_order(mnt, kernels)
    written = [kernel.but(code=noise(len(kernel.code), 1000)) for kernel in listed[2:6]]

    def write(kernel):
        (mnt / kernel).write_bytes(kernel.code)
        # The kernel drops its cache when it first sees the new mtime, which would hide a late push.
        return (mnt / kernel).stat().st_size

    with ThreadPoolExecutor(len(written)) as pool, open(gate, "w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        read_all(mnt, listed[:2])
        eventually(lambda: gate.stat().st_size, 30)
        writers = [pool.submit(write, kernel) for kernel in written]
        # Only the writer of a file that is being pushed is still waiting after this.
        wait(writers, 2)
    assert [writer.result() for writer in writers] == [len(k.code) for k in written]
    eventually(lambda: mnt.stats()["pushes"] == gate.stat().st_size, 30)
    read_all(mnt, written)
