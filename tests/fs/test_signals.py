"""A request that waits for a locked database ends when its caller or the driver is told to stop."""

import errno
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from miopen import connect, rows
from support import eventually, list_files

# Well below the 30 s after which a writer gives up by itself.
SECONDS = 15

# Prints the errno of one call, or 0. It calls libc, since Python repeats some calls after EINTR.
CLIENT = """
import ctypes, os, signal, sys
libc = ctypes.CDLL(None, use_errno=True)
action, path = sys.argv[1], os.fsencode(sys.argv[2])
for number in (signal.SIGINT, signal.SIGALRM, signal.SIGCHLD, signal.SIGPROF):
    signal.signal(number, lambda *_: None)
if action in ("close", "fsync", "large"):
    fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    os.write(fd, bytes(5 << 20) if action == "large" else b"new")
calls = {
    "unlink": lambda: libc.unlink(path),
    "rename": lambda: libc.rename(path, path + b"2"),
    "close": lambda: libc.close(fd),
    "large": lambda: libc.close(fd),
    "fsync": lambda: libc.fsync(fd),
    "truncate": lambda: libc.truncate(path, ctypes.c_long(1)),
    "setxattr": lambda: libc.setxattr(path, b"user.kdb.args", b" -O3", ctypes.c_size_t(4), 0),
}
print(flush=True)
print(ctypes.get_errno() if calls[action]() else 0, flush=True)
"""
ACTIONS = ["unlink", "rename", "close", "fsync", "truncate", "setxattr"]


def sleepers(mnt):
    """How many of the driver's threads are between two tries for a lock."""
    def is_sleeping(task):
        try:
            return (task / "comm").read_text() == "serve\n" and \
                "nanosleep" in (task / "wchan").read_text()
        except (FileNotFoundError, ProcessLookupError):
            return False

    return sum(map(is_sleeping, Path(f"/proc/{mnt.pid}/task").iterdir()))


class Locked:
    def __init__(self, mnt, db, cleanup):
        self.mnt, self.db, self.cleanup = mnt, db, cleanup
        self.file = mnt / "gfx942/file"

    def start(self, action, name="file"):
        """Returns the client once the driver waits on its behalf."""
        client = self.cleanup.enter_context(subprocess.Popen(
            [sys.executable, "-ISc", CLIENT, action, self.file.with_name(name)],
            stdout=subprocess.PIPE, bufsize=0))
        self.cleanup.callback(self.unlock)
        assert client.stdout.readline() == b"\n"
        wchan = Path(f"/proc/{client.pid}/wchan")
        eventually(lambda: "request" in wchan.read_text() and sleepers(self.mnt), SECONDS)
        return client

    def unlock(self):
        self.db.rollback()


@pytest.fixture
def locked(mnt, ukdb):
    (mnt / "gfx942/file").write_bytes(b"old")
    with connect(ukdb) as db, ExitStack() as cleanup:
        db.execute("BEGIN IMMEDIATE")
        yield Locked(mnt, db, cleanup)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=lambda n: n.name)
@pytest.mark.parametrize("action", ACTIONS)
def test_a_waiting_program_can_be_killed(locked, action, number):
    client = locked.start(action)
    client.send_signal(number)
    assert client.wait(SECONDS) == -number


@pytest.mark.parametrize("action", ["unlink", "rename", "truncate", "setxattr"])
def test_an_interrupted_change_is_not_made(locked, ukdb, action):
    before = [tuple(row) for row in rows(ukdb)]
    client = locked.start(action)
    client.send_signal(signal.SIGINT)
    assert int(client.communicate(timeout=SECONDS)[0]) == errno.EINTR
    locked.unlock()
    eventually(lambda: locked.file.read_bytes() == b"old")
    locked.mnt.stop()
    assert [tuple(row) for row in rows(ukdb)] == before


def test_an_interrupted_close_is_finished_once_the_lock_lifts(locked):
    client = locked.start("close")
    client.send_signal(signal.SIGINT)
    assert int(client.communicate(timeout=SECONDS)[0]) == errno.EINTR
    commits = locked.mnt.stats()["commits"]
    locked.unlock()
    eventually(lambda: locked.mnt.stats()["commits"] > commits, SECONDS)
    locked.mnt.remount()
    assert locked.file.read_bytes() == b"new"


@pytest.mark.parametrize("action", ["unlink", "close"])
def test_harmless_signals_end_no_wait(locked, action):
    client = locked.start(action)
    for number in (signal.SIGALRM, signal.SIGCHLD, signal.SIGPROF):
        client.send_signal(number)
    with pytest.raises(subprocess.TimeoutExpired):
        client.wait(0.5)
    locked.unlock()
    assert int(client.communicate(timeout=SECONDS)[0]) == 0
    assert ("gfx942/file" in list_files(locked.mnt)) == (action == "close")


def test_a_harmless_signal_does_not_hide_a_later_one(locked):
    client = locked.start("unlink")
    client.send_signal(signal.SIGALRM)
    with pytest.raises(subprocess.TimeoutExpired):
        client.wait(0.2)
    client.terminate()
    assert client.wait(SECONDS) == -signal.SIGTERM


def test_a_large_save_that_waits_for_its_turn_can_be_killed(locked):
    first = locked.start("large")
    second = locked.start("large", "other")
    second.terminate()
    assert second.wait(SECONDS) == -signal.SIGTERM
    assert first.poll() is None


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=lambda n: n.name)
@pytest.mark.parametrize("action", ["unlink", "close"])
def test_a_signal_to_the_driver_ends_its_waits(locked, action, number):
    client = locked.start(action)
    locked.mnt.process.send_signal(number)
    assert int(client.communicate(timeout=SECONDS)[0]) == errno.EBUSY
    assert locked.mnt.reap() == 0
    assert bool(locked.mnt.log_lines("gfx942/file", "not stored")) == (action == "close")
