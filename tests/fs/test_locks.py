"""Another program holds the user database's lock: writers wait for 30 s, and readers never do."""

import errno
import os
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager

import pytest

from miopen import connect, live_rows, load, make_store, rows
from support import MIB, eventually, list_files, noise, read_files, tree_of

pytestmark = pytest.mark.concurrent

LOCK_WAIT = 30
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
        assert not wait([writer], 0.5).done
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
        time.sleep(0.2)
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
        assert not wait([writer], 0.2).done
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
        assert not wait([writer], 0.4).done
        assert pool.submit((mnt / samples.spill).read_bytes).result(SLACK) == samples.spill.code
        assert samples.novel.path in pool.submit(list_files, mnt).result(SLACK)
    writer.result()
    assert load(samples.conv, ukdb) == samples.tuned


def test_a_lock_on_one_arch_delays_no_writer_of_another(mount, store, ukdb, samples):
    other = samples.kernel("spill", "gfx90a")
    stores = [store, make_store(store.with_name("gfx90a.kdb"), [other])]
    mnt = mount(stores, userdb=make_store(ukdb).parent, cu=304)
    with locked(ukdb) as pool:
        writer = pool.submit((mnt / samples.conv).write_bytes, samples.tuned)
        assert not wait([writer], 0.2).done
        pool.submit((mnt / other).write_bytes, other.code).result(SLACK)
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
