"""Processes that use the user database as MIOpen does, while others use it through mounts.

Each key has one writer, and each version of its object tells its own number. So a reader can see
a torn or an old one, and at the end each row must be the last that its writer was told is stored.
Lines that start with "figure:" show with `pytest -rP`.
"""

import errno
import multiprocessing
import os
import random
import shutil
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress

import pytest

from miopen import connect, live_rows, load, make_store, save
from support import MIB, eventually, list_files, noise, read_files, tree_of
from waiting import until_it_waits

pytestmark = pytest.mark.concurrent

LONG = os.environ.get("KDBFS_STRESS") == "1"
SECONDS = 15 if LONG else 1.5
# SQLite checkpoints at 4 MiB, and the log goes on growing only while readers overlap.
WAL_MAX = 16 * MIB


def version(kernel, number):
    """The versions of a key all have one size, so only their bytes tell them apart."""
    return kernel.but(code=kernel.code + noise(4000, number) + b"%08d" % number)


def number_of(kernel, code):
    assert code, f"{kernel} is missing"
    number = int(code[-8:])
    assert code == version(kernel, number).code, f"{kernel} is torn"
    return number


def rounds(keys, seconds):
    """(number, key), with every key at least once however slow the machine is."""
    end, number = time.monotonic() + seconds, 0
    while number < len(keys) or time.monotonic() < end:
        number += 1
        yield number, keys[number % len(keys)]


def act_as_miopen(own, everyones, ukdb, store, seconds=SECONDS):
    counts, stored, seen = Counter(), {}, Counter()
    choose = random.Random(own[0].args).choice
    for number, kernel in rounds(own, seconds):
        if kernel in stored:
            assert load(kernel, ukdb, store) == stored[kernel].code, f"{kernel} was lost"
            counts["loads"] += 1
        stored[kernel] = version(kernel, number)
        save(ukdb, stored[kernel])
        counts["saves"] += 1
        for other in (choose(everyones) for _ in range(3)):
            found = number_of(other, load(other, ukdb, store))
            assert found >= seen[other], f"{other} went back to an older version"
            seen[other] = found
            counts["loads"] += 1
    return counts, stored


def write_through(point, own, by_rename, ukdb=None, seconds=SECONDS):
    counts, stored = Counter(), {}
    for number, kernel in rounds(own, seconds):
        stored[kernel] = version(kernel, number)
        path = point / kernel.path
        target = path.with_suffix(".tmp") if by_rename else path
        target.write_bytes(stored[kernel].code)
        if by_rename:
            target.rename(path)
        assert number_of(kernel, path.read_bytes()) == number
        assert not ukdb or number_of(kernel, load(kernel, ukdb)) == number
        counts["writes"] += 1
    return counts, stored


def read_through(point, keys):
    """ESTALE must be rare, and come only from a key that is being replaced."""
    counts, seen, replaced = Counter(), Counter(), set()
    for number, kernel in rounds(keys, SECONDS):
        try:
            found = number_of(kernel, (point / kernel.path).read_bytes())
        except OSError as error:
            if error.errno != errno.ESTALE:
                raise
            counts["stale reads"] += 1
            replaced.add(kernel)
            continue
        assert found >= seen[kernel], f"{kernel} went back to an older version"
        assert found > seen[kernel] or kernel not in replaced, f"{kernel} was stale, yet unchanged"
        replaced.discard(kernel)
        seen[kernel] = found
        counts["reads"] += 1
        if number % len(keys) == 0:
            listed = Counter(list_files(point))
            assert [key for key in keys if listed[key.path] != 1] == []
    assert counts["stale reads"] * 20 <= counts["reads"], counts
    return counts, {}


def run_together(jobs, meanwhile):
    """One process for each job. Returns their summed counts, and the last version of each key."""
    counts, stored = Counter(), {}
    with ProcessPoolExecutor(len(jobs), multiprocessing.get_context("fork")) as pool:
        futures = [pool.submit(*job) for job in jobs]
        while not all(future.done() for future in futures):
            meanwhile()
            time.sleep(0.01)
    for future in futures:
        counts.update(future.result()[0])
        stored.update(future.result()[1])
    return counts, list(stored.values())


def run_and_measure(title, jobs, ukdb):
    sizes = [0]

    def measure_wal():
        with suppress(FileNotFoundError):
            sizes.append(os.stat(f"{ukdb}-wal").st_size)

    counts, stored = run_together(jobs, measure_wal)
    print(f"figure: {title}, {SECONDS} s: {dict(counts)}, largest WAL {max(sizes) / MIB:.1f} MiB")
    assert 0 < max(sizes) <= WAL_MAX
    return stored


def check_outcome(stored, ukdb, *mounts):
    for mnt in mounts:
        eventually(lambda: read_files(mnt) == tree_of(stored))
        assert not mnt.log_lines("locked")
    assert live_rows(ukdb) == {(kernel.name, kernel.args): kernel.code for kernel in stored}
    with connect(ukdb) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@pytest.fixture
def keys(samples):
    return samples.many(48)


@pytest.fixture
def seeded(tmp_path, keys):
    """A system store with version 0 of each key."""
    return make_store(tmp_path / "gfx942.kdb", [version(key, 0) for key in keys], "raw")


@pytest.mark.stress
def test_eight_miopens_and_two_mounts_share_one_user_database(mount, seeded, ukdb, keys):
    make_store(ukdb)
    mounts = [mount(seeded, userdb=ukdb.parent) for _ in range(2)]
    shares = [keys[start:start + 4] for start in range(0, 48, 4)]
    jobs = [(act_as_miopen, share, keys, ukdb, seeded) for share in shares[:8]]
    for n, mnt in enumerate(mounts):
        # As on any disk, a file that is written in place can be seen half written.
        jobs += [(write_through, mnt.point, shares[8 + n], True, ukdb),
                 (write_through, mnt.point, shares[10 + n], False, ukdb),
                 (read_through, mnt.point, keys[:40])]
    stored = run_and_measure("8 MIOpens, 2 mounts", jobs, ukdb)
    check_outcome(stored, ukdb, *mounts)
    eventually(lambda: os.stat(f"{ukdb}-wal").st_size == 0)
    for mnt in mounts:
        mnt.stop()
    assert os.listdir(ukdb.parent) == [ukdb.name]


@pytest.mark.stress
def test_a_read_only_mount_follows_a_database_in_use(mount, seeded, ukdb, keys):
    mnt = mount([make_store(ukdb), seeded], ro=True)
    jobs = [(act_as_miopen, keys[n::2], keys, ukdb, seeded) for n in range(2)]
    stored = run_and_measure("read-only mount", jobs + [(read_through, mnt.point, keys)], ukdb)
    check_outcome(stored, ukdb, mnt)
    assert not mnt.log_lines("damaged")


def start_miopen_after(others, without_cu, own, ukdb, store):
    eventually(lambda: all(load(key, without_cu) for key in others), 30)
    return act_as_miopen(own, own, ukdb, store, 1)


def test_rows_move_to_miopens_file_while_it_and_two_mounts_write(mount, tmp_path, samples):
    keys = [key.but(arch="gfx701") for key in samples.many(18)]
    seeded = make_store(tmp_path / "gfx701.kdb", [version(key, 0) for key in keys])
    without_cu, ukdb = tmp_path / "user/gfx701.ukdb", tmp_path / "user/gfx701_44.ukdb"
    mounts = [mount(seeded, userdb=ukdb.parent) for _ in range(2)]
    _, early = write_through(mounts[0].point, keys[:6], False, without_cu, 0)
    jobs = [(write_through, mnt.point, keys[6 + n:12:2], n == 0, None, 1.5)
            for n, mnt in enumerate(mounts)]
    jobs.append((start_miopen_after, keys[6:8], without_cu, keys[12:], ukdb, seeded))
    _, stored = run_together(jobs, lambda: None)
    eventually(lambda: not without_cu.exists())
    check_outcome([*early.values(), *stored], ukdb, *mounts)


def test_a_delayed_move_of_rows_undoes_no_later_write(mount, tmp_path, samples):
    kernel = samples.conv.but(arch="gfx701")
    without_cu = make_store(tmp_path / "user/gfx701.ukdb", [version(kernel, 1)])
    mnt = mount(without_cu.parent)
    with ThreadPoolExecutor() as pool, connect(without_cu) as db:
        db.execute("BEGIN IMMEDIATE")
        ukdb = make_store(without_cu.with_name("gfx701_44.ukdb"))
        writer = pool.submit((mnt / kernel).write_bytes, version(kernel, 2).code)
        until_it_waits(mnt)
    writer.result()
    eventually(lambda: not without_cu.exists())
    assert number_of(kernel, load(kernel, ukdb)) == 2


@pytest.mark.parametrize("change", ["unlink", "rename"])
def test_a_row_that_is_still_to_move_can_be_removed_or_renamed(mount, tmp_path, samples, change):
    kernel, other = (key.but(arch="gfx701") for key in samples.many(2))
    without_cu = make_store(tmp_path / "user/gfx701.ukdb", [kernel, other])
    mnt = mount(without_cu.parent)
    with ThreadPoolExecutor() as pool, connect(without_cu) as db:
        db.execute("BEGIN IMMEDIATE")
        ukdb = make_store(without_cu.with_name("gfx701_44.ukdb"))
        changer = (pool.submit((mnt / kernel).rename, mnt / other) if change == "rename"
                   else pool.submit((mnt / kernel).unlink))
        until_it_waits(mnt)
    changer.result()
    assert load(kernel, ukdb) is None
    assert load(other, ukdb) == (kernel if change == "rename" else other).code


def write_across_removals(point, own):
    counts = Counter()
    for number, kernel in rounds(own, SECONDS):
        (point / kernel.path).write_bytes(version(kernel, number).code)
        counts["writes"] += 1
    return counts, {}


@pytest.mark.stress
def test_writers_carry_on_through_rm_rf_of_the_user_directory(mount, seeded, ukdb, keys):
    mnt = mount(seeded, userdb=ukdb.parent, cu=304)
    pause = random.Random(1).uniform

    def remove():
        time.sleep(pause(0, 0.1))
        shutil.rmtree(ukdb.parent, ignore_errors=True)

    jobs = [(write_across_removals, mnt.point, keys[n:8:2]) for n in range(2)]
    run_together(jobs + [(read_through, mnt.point, keys[8:])], remove)
    remove()
    _, stored = write_through(mnt.point, keys, False, ukdb, 0)
    check_outcome(list(stored.values()), ukdb, mnt)
