"""Another program holds the user database's lock: writers wait for 30 s, and readers never do."""

import errno
import os
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager

import pytest

from miopen import connect, create_table, insert, live_rows, load, make_store, rows
from support import MIB, eventually, list_files, noise, read_files, tree_of
from views import DATABASE, cache_path, raw_row, select
from waiting import stalled, until_it_waits

pytestmark = pytest.mark.concurrent

LOCK_WAIT = 30
# Less than the 5 s that a read waits for a lock, so that no such wait goes unseen.
SLACK = 3


@contextmanager
def locked(ukdb):
    """Gives a pool whose jobs meet the lock. It is lifted before they are waited for."""
    with ThreadPoolExecutor(64) as pool, connect(ukdb) as db:
        db.execute("BEGIN EXCLUSIVE")
        yield pool


def outcome(action, *arguments):
    """The action's errno, or 0, and the seconds it took."""
    start = time.monotonic()
    try:
        action(*arguments)
    except OSError as error:
        return error.errno, time.monotonic() - start
    return 0, time.monotonic() - start


def write_and_sync(path, content):
    with open(path, "wb", buffering=0) as file:
        file.write(content)
        os.fsync(file.fileno())


@pytest.fixture
def saved(samples):
    return samples.many(24)


@pytest.fixture
def busy(mount, store, ukdb, saved):
    """A mount with `saved` in its user database, of which nothing is cached yet."""
    return mount(store, userdb=make_store(ukdb, saved).parent)


def test_a_writer_waits_for_a_lock_and_then_succeeds(busy, ukdb, samples):
    with locked(ukdb) as pool:
        writer = pool.submit((busy / samples.conv).write_bytes, samples.tuned)
        until_it_waits(busy)
        assert load(samples.conv, ukdb) is None
    writer.result()
    assert load(samples.conv, ukdb) == samples.tuned


@pytest.mark.parametrize("action", ["write", "create", "truncate"])
def test_a_waiting_writer_holds_up_no_reader(busy, ukdb, samples, saved, action):
    victim, *others = saved
    path = busy / victim
    with locked(ukdb) as pool:
        writer = pool.submit({
            "write": lambda: path.write_bytes(samples.tuned),
            "create": lambda: path.with_name("new.co").write_bytes(samples.tuned),
            "truncate": lambda: os.truncate(path, 100),
        }[action])
        until_it_waits(busy)
        readers = {
            "neighbours": pool.submit(lambda: [(busy / k).read_bytes() for k in others]),
            "another directory": pool.submit((busy / samples.spill).read_bytes),
            "the same file": pool.submit(outcome, path.read_bytes),
            "listing": pool.submit(list_files, busy),
        }
        wait(readers.values(), SLACK)
        stuck = [name for name, reader in readers.items() if not reader.done()]
        assert not stuck
    writer.result()
    assert readers["neighbours"].result() == [kernel.code for kernel in others]
    assert readers["another directory"].result() == samples.spill.code
    assert set(readers["listing"].result()) >= set(tree_of(others))


@pytest.mark.parametrize("action", ["unlink", "rename"])
def test_a_waiting_change_of_names_holds_up_only_its_directory(busy, ukdb, samples, saved, action):
    """The kernel locks that directory meanwhile, against listings and first lookups."""
    path, known = busy / saved[0], busy / saved[1]
    known.stat()
    with locked(ukdb) as pool:
        writer = (pool.submit(path.unlink) if action == "unlink"
                  else pool.submit(path.rename, path.with_name("moved.co")))
        until_it_waits(busy)
        assert pool.submit(known.read_bytes).result(SLACK) == saved[1].code
        assert pool.submit((busy / samples.spill).read_bytes).result(SLACK) == samples.spill.code
        assert path.parent.name in pool.submit(os.listdir, busy / "gfx942").result(SLACK)
    writer.result()
    assert load(saved[0], ukdb) is None


def test_a_mount_starts_and_reads_under_a_lock(mount, store, ukdb, samples):
    with locked(make_store(ukdb, [samples.novel])):
        mnt = mount(store, userdb=ukdb.parent)
        assert read_files(mnt) == tree_of([*samples.system, samples.novel])
        mnt.stop()


def test_locks_on_stores_without_a_log_hold_up_no_system_kernel(mount, store, ukdb, samples):
    mnt = mount(store, userdb=make_store(ukdb, [samples.novel], wal=False).parent)
    with locked(store), locked(ukdb) as pool:
        writer = pool.submit((mnt / samples.conv).write_bytes, samples.tuned)
        until_it_waits(mnt)
        assert pool.submit((mnt / samples.spill).read_bytes).result(SLACK) == samples.spill.code
        assert samples.novel.path in pool.submit(list_files, mnt).result(SLACK)
    writer.result()
    assert load(samples.conv, ukdb) == samples.tuned


def test_the_image_is_made_without_the_rows_of_a_locked_database(mount, store, ukdb, samples):
    mnt = mount(store, userdb=make_store(ukdb, [samples.novel], wal=False).parent)
    with locked(ukdb):
        assert [load(k, mnt / DATABASE) for k in samples.system] == [k.code for k in samples.system]
        assert load(samples.novel, mnt / DATABASE) is None
    assert eventually(lambda: load(samples.novel, mnt / DATABASE), SLACK) == samples.novel.code


def test_locked_rows_hold_up_no_neighbour_in_the_image(mount, tmp_path, ukdb, samples):
    # Interleaved, so that read-ahead joins them, and more than an image keeps copies of.
    kernels = [samples.conv.but(args=f" -DN={n:03}", code=noise(150_000, n)) for n in range(160)]
    system, users = kernels[::2], kernels[1::2]
    mnt = mount(make_store(tmp_path / "gfx942.kdb", system, "raw"),
                userdb=make_store(ukdb, users, "raw", wal=False).parent)

    def load_system_kernels():
        with connect(mnt / DATABASE, "ro") as db:
            return [select(db, kernel) for kernel in system]

    (mnt / DATABASE).stat()
    with locked(ukdb) as pool:
        assert pool.submit(load_system_kernels).result(SLACK) == [raw_row(k.code) for k in system]
    eventually(lambda: all(load(k, mnt / DATABASE) == k.code for k in users[-8:]), SLACK)


@pytest.mark.parametrize("role", ["userdb", "source", "only source"])
@pytest.mark.parametrize("state", ["locked", "half made"])
def test_a_mount_starts_on_a_database_that_is_not_ready(mount, store, ukdb, samples, role, state):
    system = [] if role == "only source" else samples.system
    if state == "locked":
        make_store(ukdb, wal=False)
    ukdb.parent.mkdir(exist_ok=True)
    with connect(ukdb, "rwc") as db:
        if state == "half made":
            db.execute("PRAGMA journal_mode=WAL")
        db.execute("BEGIN EXCLUSIVE")
        create_table(db)
        insert(db, samples.novel)
        options = {"userdb": ukdb.parent} if role == "userdb" else {"ro": True}
        mnt = mount([ukdb, store] if system else [ukdb], **options)
        assert read_files(mnt) == tree_of(system)
        db.execute("COMMIT")
        eventually(lambda: read_files(mnt) == tree_of([*system, samples.novel]), SLACK)
    assert not mnt.log_lines(ukdb.name)


def test_a_slow_sync_delays_no_system_kernel_that_needs_a_refresh(mount, tmp_path, ukdb, samples):
    # Too large for the driver to have the old one in a page cache.
    older, newer = (samples.spill.but(code=noise(n * MIB, n)) for n in (1, 2))
    store = make_store(tmp_path / "gfx942.kdb", [older, *samples.system[:2]], "raw")
    package = make_store(tmp_path / "package", [*samples.system[:2], newer], "raw")
    busy = mount(store, userdb=ukdb.parent, cu=304)
    (busy / samples.conv).write_bytes(samples.tuned)
    with ThreadPoolExecutor() as pool, \
            stalled(busy, "fsync,fdatasync", f"{ukdb}-wal") as until_it_syncs:
        writer = pool.submit(write_and_sync, busy / samples.transpose, samples.tuned)
        until_it_syncs()
        shutil.copyfile(package, store)
        assert pool.submit((busy / newer).read_bytes).result(SLACK) == newer.code
        assert pool.submit(load, newer, busy / DATABASE).result(SLACK) == newer.code
    writer.result()


def test_a_file_made_during_a_slow_sync_holds_up_no_lookup_beside_it(busy, ukdb, samples, saved):
    (busy / samples.conv).write_bytes(samples.tuned)
    with ThreadPoolExecutor() as pool, \
            stalled(busy, "fsync,fdatasync", f"{ukdb}-wal") as until_it_syncs:
        writer = pool.submit(write_and_sync, busy / samples.transpose, samples.tuned)
        until_it_syncs()
        # The kernel locks the directory against lookups until this returns.
        new = pool.submit(open, busy / ".miopen/cache/gfx942/.cu304.new", "wb").result(SLACK)
        assert pool.submit(cache_path(busy, saved[0]).read_bytes).result(SLACK) == saved[0].code
    new.close()
    writer.result()


def test_a_slow_close_of_a_removed_store_delays_no_other_kernel(mount, store, samples):
    doomed = make_store(store.with_name("gfx942130.kdb"), [samples.novel])
    mnt, moved = mount(store.parent), store.parent.with_name("moved")
    with ThreadPoolExecutor() as pool, stalled(mnt, "close", moved) as until_it_closes:
        doomed.rename(moved)
        until_it_closes()
        assert pool.submit(read_files, mnt).result(SLACK) == tree_of(samples.system)


def test_a_signal_ends_the_wait_for_a_row_of_a_locked_database(mount, store, ukdb, samples):
    mnt = mount(store, userdb=make_store(ukdb, [samples.novel], wal=False).parent)
    with locked(ukdb), subprocess.Popen(["cat", mnt / samples.novel]) as reader:
        until_it_waits(mnt)
        reader.terminate()
        assert reader.wait(SLACK) == -signal.SIGTERM
    # Had the wait run its course, the driver would have logged the failure.
    assert not mnt.log_lines("holds its lock")
    assert (mnt / samples.novel).read_bytes() == samples.novel.code


def test_a_lock_on_one_arch_delays_no_writer_of_another(mount, store, ukdb, samples):
    other = samples.kernel("spill", "gfx90a")
    stores = [store, make_store(store.with_name("gfx90a.kdb"), [other])]
    mnt = mount(stores, userdb=make_store(ukdb).parent, cu=304)
    with locked(ukdb) as pool:
        writer = pool.submit((mnt / samples.conv).write_bytes, samples.tuned)
        until_it_waits(mnt)
        pool.submit((mnt / other).write_bytes, other.code).result(SLACK)
    writer.result()
    assert load(other, ukdb.with_name("gfx90a130.ukdb")) == other.code


def test_a_long_read_transaction_delays_no_writer(busy, ukdb, samples, saved):
    with connect(ukdb) as db:
        db.execute("BEGIN")
        db.execute("SELECT count(*) FROM kern_db").fetchall()
        (busy / samples.conv).write_bytes(samples.tuned)
        assert load(samples.conv, ukdb) == samples.tuned


@pytest.mark.slow
def test_after_30_seconds_every_writer_fails_and_nothing_is_lost(busy, ukdb, samples, saved):
    for name in ("unlink", "rename"):
        (busy / "gfx942" / name).mkdir()
        (busy / "gfx942" / name / "file").write_bytes(b"kept")
    before = [tuple(row) for row in rows(ukdb)]
    doomed, moved = busy / "gfx942/unlink/file", busy / "gfx942/rename/file"
    jobs = {f"write {n}": ((busy / k).write_bytes, samples.tuned) for n, k in enumerate(saved[:16])}
    jobs |= {f"large {n}": ((busy / f"gfx942/large{n}").write_bytes, noise(4 * MIB + 1, n))
             for n in range(2)}
    jobs |= {
        "override": ((busy / samples.conv).write_bytes, samples.tuned),
        "fsync": (write_and_sync, busy / saved[16], samples.tuned),
        "truncate": (os.truncate, busy / saved[17], 100),
        "unlink": (doomed.unlink,),
        "rename": (moved.rename, moved.with_name("moved")),
    }
    untouched = [*saved[18:], samples.spill, samples.transpose]
    with locked(ukdb) as pool:
        writers = {name: pool.submit(outcome, *job) for name, job in jobs.items()}
        # None may wait a second time, after the one before it has given up.
        end, slowest = time.monotonic() + LOCK_WAIT + SLACK, 0
        while wait(writers.values(), 0.5).not_done and time.monotonic() < end:
            start = time.monotonic()
            assert all((busy / kernel).read_bytes() == kernel.code for kernel in untouched)
            slowest = max(slowest, time.monotonic() - start)
        assert [name for name, writer in writers.items() if not writer.done()] == []
    results = {name: writer.result() for name, writer in writers.items()}
    waits = [seconds for _, seconds in results.values()]
    print(f"figure: {len(waits)} writers failed after {min(waits):.1f} to {max(waits):.1f} s; "
          f"the slowest round of reads took {slowest:.3f} s")
    assert {name: code for name, (code, _) in results.items()} == dict.fromkeys(jobs, errno.EBUSY)
    assert min(waits) > LOCK_WAIT - 1 and slowest < SLACK
    assert busy.log_lines(ukdb.name, "30 s")

    eventually(lambda: read_files(busy) == {
        **tree_of([*samples.system, *saved]),
        "gfx942/unlink/file": b"kept", "gfx942/rename/file": b"kept",
    })
    assert [tuple(row) for row in rows(ukdb)] == before
    (busy / samples.conv).write_bytes(samples.tuned)
    assert live_rows(ukdb)[samples.conv.name, samples.conv.args] == samples.tuned
