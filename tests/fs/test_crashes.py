"""kill -9 of the driver and of writers, at random moments.

Each writer has files of its own and reports every step that returned. So after a kill there is one
step for each writer that may or may not have happened, and everything else is known.
"""

import errno
import os
import random
import signal
import struct
import time
import traceback
from collections import Counter, namedtuple
from contextlib import ExitStack
from itertools import islice

import pytest

from miopen import connect, live_rows, make_store
from support import MIB, opened, read_files

ROUNDS = 1000 if os.environ.get("KDBFS_STRESS") == "1" else 20
SEED = int(os.environ.get("KDBFS_SEED", "1"))
WRITERS = 3
ROUNDS_FOR_ONE_DATABASE = 10
DRIVER_IS_GONE = (errno.ENOTCONN, errno.ECONNABORTED)

Step = namedtuple("Step", "verb path value")


def grown(elf, padding):
    """The section headers go last, so that any shorter part of the result is a cut-off file."""
    (headers,) = struct.unpack_from("<Q", elf, 40)
    body = elf + padding + bytes(-len(elf + padding) % 8)
    return body[:40] + struct.pack("<Q", len(body)) + body[48:] + elf[headers:]


def applied(files, step):
    files = dict(files)
    if step.verb == "rename":
        files[step.value] = files.pop(step.path)
    elif step.verb == "unlink":
        files.pop(step.path, None)
    else:
        files[step.path] = step.value
    return files


class Writer:
    """`files` is what the user database shows of its paths, and `live` what MIOpen would load."""

    def __init__(self, number, kernel):
        self.kernel = kernel
        self.plain = f"gfx942/plain{number}.co"
        self.temporary = f"gfx942/temporary{number}"
        self.files, self.live = {}, None
        self.pid = self.reports = self.seed = None

    def steps(self):
        dice = random.Random(self.seed)
        while True:
            large = 2 * MIB if dice.random() < 0.01 else 0
            code = grown(self.kernel.code, dice.randbytes(dice.randrange(8, 20_000)) + bytes(large))
            path, chance = dice.choice([self.kernel.path, self.plain]), dice.random()
            if chance < 0.3:
                yield Step("write", self.temporary, code)
                yield Step("rename", self.temporary, path)
            else:
                yield Step("fsync" if chance < 0.4 else "write", path, code)
            if chance > 0.85:
                yield Step("unlink", path, None)

    def work(self, mnt, report):
        for verb, path, value in self.steps():
            if verb == "rename":
                os.rename(mnt / path, mnt / value)
            elif verb == "unlink":
                os.unlink(mnt / path)
            else:
                with opened(mnt / path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC) as descriptor:
                    piece = len(value) // 8
                    for at in range(0, len(value), piece):
                        os.write(descriptor, value[at:at + piece])
                    if verb == "fsync":
                        os.fsync(descriptor)
            os.write(report, b".")

    def start(self, mnt, seed):
        self.seed = seed
        self.reports, report = os.pipe()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                self.work(mnt, report)
            except BaseException as error:
                if getattr(error, "errno", None) not in DRIVER_IS_GONE:
                    os.write(report, traceback.format_exc().encode())
            finally:
                os._exit(0)
        os.close(report)

    def end(self):
        os.kill(self.pid, signal.SIGKILL)
        os.waitpid(self.pid, 0)
        with open(self.reports) as pipe:
            self.reports = pipe.read()

    def advance(self, step):
        self.files = applied(self.files, step)
        if self.kernel.path == (step.value if step.verb == "rename" else step.path):
            self.live = self.files.get(self.kernel.path)

    def matches(self, files, shown, live):
        paths = (self.kernel.path, self.plain, self.temporary)
        return live == self.live and {self.kernel.path: self.kernel.code, **files} == {
            path: shown[path] for path in paths if path in shown
        }

    def check(self, shown, rows, was_killed, tally):
        assert not self.reports.strip("."), self.reports
        *acknowledged, last = islice(self.steps(), len(self.reports) + 1)
        for step in acknowledged:
            self.advance(step)
            tally[f"acknowledged {step.verb}s"] += 1
        live = rows.get((self.kernel.name, self.kernel.args))
        if self.matches(self.files, shown, live):
            return
        # A dying process closes its files. The part is shown, but never goes live.
        part = shown.get(last.path)
        if was_killed and last.verb in ("write", "fsync") and part not in (None, last.value):
            self.files[last.path] = last.value[:len(part)]
            tally["parts left by killed writers"] += 1
        else:
            self.advance(last)
            tally["steps stored but not acknowledged"] += 1
        whole = self.matches(self.files, shown, live)
        assert whole, f"neither before nor after {last.verb} {last.path}"


def inspect(ukdb):
    """The live rows, each checked against its md5, of a database that must be intact."""
    if not ukdb.exists():
        return {}
    with connect(ukdb) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        if not db.execute("SELECT 1 FROM sqlite_master").fetchall():
            return {}
    return live_rows(ukdb)


def crash(mnt, writers, dice, victims, seconds):
    with ExitStack() as running:
        for writer in writers:
            writer.start(mnt, dice.random())
            running.callback(writer.end)
        time.sleep(seconds)
        if victims != "writers":
            mnt.process.kill()
            mnt.process.wait()
    if victims != "writers":
        mnt.kill()  # Only now, or a writer could reach the directory beneath the mount.


@pytest.mark.stress
@pytest.mark.concurrent
def test_kill_9_loses_no_acknowledged_file_and_cuts_no_live_row(mount, tmp_path, ukdb, samples):
    kernels = samples.many(WRITERS)
    kernels = [kernel.but(code=samples.conv.code) for kernel in kernels]
    store = make_store(tmp_path / "system/gfx942.kdb", kernels)
    mnt = mount(store, userdb=ukdb.parent, cu=304)
    dice, tally = random.Random(SEED), Counter()
    for number in range(ROUNDS):
        age = number % ROUNDS_FOR_ONE_DATABASE
        if age == 0:
            writers = [Writer(*each) for each in enumerate(kernels)]
        # The first kill comes early, to fall into the making of the database.
        victims = "writers" if age % 2 else "driver"
        crash(mnt, writers, dice, victims, dice.uniform(0, 0.08 if age else 0.03))
        tally[f"kills of the {victims}"] += 1
        sqlites = {ukdb.name + end for end in ("", "-wal", "-shm", "-journal")}
        assert set(os.listdir(ukdb.parent)) <= sqlites, f"round {number}"
        if victims == "driver":
            if dice.random() < 0.5:
                inspect(ukdb)  # MIOpen, and not the next driver, is first to meet the remains.
            mnt.start()
        shown, rows = read_files(mnt), inspect(ukdb)
        for writer in writers:
            try:
                writer.check(shown, rows, victims == "writers", tally)
            except AssertionError as error:
                raise AssertionError(f"round {number}, kill of the {victims}") from error
        assert set(shown) == {path for w in writers for path in (w.kernel.path, *w.files)}
        assert len(rows) == sum(writer.live is not None for writer in writers)
        if age == ROUNDS_FOR_ONE_DATABASE - 1:
            mnt.stop()
            assert os.listdir(ukdb.parent) in ([ukdb.name], [])
            assert os.listdir(store.parent) == [store.name]
            ukdb.unlink(missing_ok=True)
            mnt.start()
    print(f"{ROUNDS} rounds with seed {SEED}:", dict(sorted(tally.items())))
    assert tally["acknowledged writes"] > 0
