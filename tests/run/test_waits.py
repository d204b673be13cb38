"""What kdb run waits for, what it does not wait for, and that a signal ends each wait."""

import fcntl
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from launcher import EMBEDDED, ROUTES, kdb_fixture  # noqa: F401
from miopen import connect, live_rows, make_store
from packs import change, contents
from support import COMMAND_SECONDS, eventually, opened

SIGNALS = pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["int", "term"])
# A command that ends when its standard input does.
UNTIL_TOLD = "read line; exit 7"


@pytest.fixture
def database(kdb):
    (kdb.users / "t/.run").mkdir(parents=True)
    return kdb.users / "t/gfx942130.ukdb"


@contextmanager
def flocked(path):
    with opened(path, os.O_RDONLY) as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


@contextmanager
def locked_against_readers(database):
    with connect(database) as db:
        db.executescript("PRAGMA locking_mode=EXCLUSIVE; BEGIN EXCLUSIVE")
        yield db


def wait_until_it_waits(process):
    """Until it is blocked on a lock, or pauses between two tries for one."""
    channel = Path(f"/proc/{process.pid}/wchan")
    eventually(lambda: re.search("nanosleep|locks_lock", channel.read_text()), COMMAND_SECONDS)


def end_command(process):
    """Returns when kdb has reaped the command, so that a signal is kdb's own."""
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    [command] = [Path("/proc", pid) for pid in children
                 if Path("/proc", pid, "comm").read_text() == "sh\n"]
    print(file=process.stdin, flush=True)
    eventually(lambda: not command.exists(), COMMAND_SECONDS)


def run_without_waiting(kdb, *words):
    """It must neither warn nor ask for as much sleep as one of SQLite's waits takes."""
    result, trace = kdb.traced(["-e", "trace=nanosleep,clock_nanosleep"], *words)
    pauses = re.findall(r"tv_sec=(\d+), tv_nsec=(\d+)", trace)
    assert sum(int(whole) + int(part) / 1e9 for whole, part in pauses) < 2
    assert "warning" not in result.stderr
    return result


@ROUTES
@pytest.mark.parametrize("wal", [True, False], ids=["wal", "journal"])
def test_a_locked_database_does_not_delay_the_start(kdb, database, samples, store, wal, route):
    make_store(database, samples.many(2), wal=wal)
    with locked_against_readers(database):
        run_without_waiting(kdb, "--tag=t", "--source", store, *route, "true")
    assert live_rows(database) == contents(samples.many(2))


def test_a_database_that_is_locked_at_the_start_is_served_later(kdb, database, samples):
    [kernel] = samples.many(1)
    make_store(database, [kernel])
    (database.parent / "3.5.0.0").mkdir()
    kdb("run", "--tag=t", "true")
    with locked_against_readers(database):
        process, point = kdb.start("--tag=t", "sh", "-c", f'echo "$KDBFS_MOUNT"; {UNTIL_TOLD}')
    eventually(lambda: Path(point, kernel.path).read_bytes() == kernel.code, COMMAND_SECONDS)
    assert "kdb: nothing to count" in process.communicate("\n", COMMAND_SECONDS)[1]


@ROUTES
def test_a_database_whose_first_commit_is_being_synced_fails_no_rank(kdb, database, store, route):
    log = Path(f"{database}-wal")
    create = ("import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript("
              "'PRAGMA journal_mode=WAL; CREATE TABLE kern_db(id INTEGER PRIMARY KEY, kernel_name,"
              " kernel_args, kernel_blob, kernel_hash, uncompressed_size)')")
    # The first sync is that of the WAL's header. The second never returns.
    with subprocess.Popen(["strace", "-o", os.devnull, "-P", log, "-e",
                           "inject=fsync,fdatasync:delay_exit=600000000:when=2",
                           sys.executable, "-c", create, database], start_new_session=True) as rank:
        try:
            eventually(lambda: log.stat().st_size > 2 * 4096, COMMAND_SECONDS)
            run_without_waiting(kdb, "--tag=t", "--source", store, *route, "true")
        finally:
            os.killpg(rank.pid, signal.SIGKILL)


@ROUTES
def test_files_to_import_into_a_locked_database_do_not_delay_the_start(kdb, database, route):
    prefix = kdb.install(EMBEDDED)
    options = ["--tag=t", "--miopen", prefix / "lib/libMIOpen.so"]
    make_store(database)
    killed, _ = kdb.start(*options, "--no-fuse", "sh", "-c", f'"$0" gfx942 304 3; {UNTIL_TOLD}',
                          prefix / "bin/client")
    killed.kill()
    killed.wait()
    with connect(database) as db:
        db.execute("BEGIN IMMEDIATE")
        process, line = kdb.start(*options, *route, "sh", "-c", f"echo started; {UNTIL_TOLD}")
    assert line == "started"
    assert "warning" not in process.communicate("\n", COMMAND_SECONDS)[1]
    assert kdb.compiles(EMBEDDED, 3, "--tag=t") == 0


def test_without_fuse_the_copies_of_a_locked_database_still_serve(kdb, database):
    make_store(database)
    assert kdb.compiles(EMBEDDED, 3, "--tag=t", "--no-fuse") == 3
    with locked_against_readers(database):
        assert kdb.compiles(EMBEDDED, 3, "--tag=t", "--no-fuse") == 0


def test_a_rank_with_a_mount_needs_no_lock_that_another_holds(kdb, database, samples):
    make_store(database, samples.many(2))
    with flocked(database.with_name(".run")):
        assert kdb.compiles("stock", 3, "--tag=t") == 1


def test_a_draft_that_goes_while_a_row_waits_to_be_set_aside(kdb, database, samples, mount):
    [kernel] = samples.many(1)
    mnt = mount(make_store(database, [kernel]))
    (mnt / kernel).write_bytes(kernel.code[:100])
    mnt.stop()
    change(database, "UPDATE kern_db SET kernel_hash = upper(kernel_hash) WHERE id = 1")
    with connect(database) as db:
        db.execute("BEGIN IMMEDIATE")
        process = kdb.launch("--tag=t", "true")
        wait_until_it_waits(process)
        db.execute("DELETE FROM kern_db WHERE kernel_args LIKE 'kdbfs:%'")
        db.execute("COMMIT")
    assert "set aside 1 row " in process.communicate(timeout=COMMAND_SECONDS)[1]
    assert process.returncode == 0 and live_rows(database) == {}


@SIGNALS
def test_a_signal_ends_the_wait_for_another_ranks_files(kdb, database, number):
    with flocked(database.with_name(".run")):
        process = kdb.launch("--tag=t", "--no-fuse", "echo", "started")
        wait_until_it_waits(process)
        process.send_signal(number)
        assert process.communicate(timeout=COMMAND_SECONDS)[0] == ""
    assert process.returncode == -number


@SIGNALS
@pytest.mark.parametrize("held", ["state", "database"])
def test_a_signal_ends_the_wait_to_import_and_loses_nothing(kdb, database, held, number):
    prefix = kdb.install(EMBEDDED)
    make_store(database)
    process, _ = kdb.start("--tag=t", "--no-fuse", "--miopen", prefix / "lib/libMIOpen.so", "sh",
                           "-c", f'"$0" gfx942 304 3; {UNTIL_TOLD}', prefix / "bin/client")
    with flocked(database.with_name(".run")) if held == "state" else connect(database) as db:
        if db:
            db.execute("BEGIN IMMEDIATE")
        end_command(process)
        process.send_signal(number)
        assert process.wait(COMMAND_SECONDS) == 7
    assert kdb.compiles(EMBEDDED, 3, "--tag=t") == 0


@SIGNALS
def test_a_signal_ends_the_wait_for_the_publisher(kdb, database, samples, number):
    options = ["--tag=t", "--shared", kdb.top]
    assert kdb.compiles("stock", 1, *options) == 1
    [lock] = database.with_name(".run").glob("published-*.lock")
    change(database, "UPDATE kern_db SET kernel_name = 'other.o'")
    with flocked(lock):
        process, _ = kdb.start(*options, "sh", "-c", f"echo; {UNTIL_TOLD}")
        end_command(process)
        process.send_signal(number)
        assert process.wait(COMMAND_SECONDS) == 7
    assert "published 1 kernel " in kdb("run", *options, "true").stderr


@SIGNALS
def test_a_signal_ends_the_wait_for_a_stuck_driver_and_leaves_no_mount(kdb, number):
    process, point = kdb.start("sh", "-c", f'echo "$KDBFS_MOUNT"; {UNTIL_TOLD}')
    driver = process.pid
    for _ in ("the supervisor", "kdbfs"):
        driver = int(Path(f"/proc/{driver}/task/{driver}/children").read_text().split()[0])
    os.kill(driver, signal.SIGSTOP)
    try:
        end_command(process)
        process.send_signal(number)
        assert process.wait(COMMAND_SECONDS) == 7
        eventually(lambda: point not in Path("/proc/self/mountinfo").read_text())
    finally:
        os.kill(driver, signal.SIGCONT)
