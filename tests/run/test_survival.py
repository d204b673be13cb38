"""The job outlives the trouble of kdb run, and the next run clears up after a killed one."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from launcher import ROUTES, kdb_fixture  # noqa: F401
from miopen import load_from, make_store
from processes import family, kill_at_once, named, signal_each, stop, wait_for_state
from sandbox import ROOT, USER
from support import COMMAND_SECONDS, eventually

TUNING = "gfx942130.db"
SIGNALS = [signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1,
           signal.SIGUSR2, signal.SIGALRM, signal.SIGXCPU]
# It ends when its standard input does.
PATIENT = f"""trap '' {' '.join(str(int(number)) for number in SIGNALS)}
              echo "$MIOPEN_SYSTEM_DB_PATH"; read line; exit 7"""
USERS = pytest.mark.parametrize("user", [ROOT, USER], ids=["root", "user"])


@pytest.fixture
def system(kdb, samples):
    """MIOpen's own directory."""
    directory = kdb.install("stock") / "share/miopen/db"
    make_store(directory / "gfx942.kdb", samples.system)
    (directory / TUNING).write_text("tuning")
    (directory / "models").mkdir()
    (directory / "models/gfx942.tn.model").write_text("model")
    return directory


def start(kdb, *words):
    """Gives the process, and the first line of the command as a path."""
    process, line = kdb.start("--miopen", kdb.top / "stock/lib/libMIOpen.so", *words)
    return process, Path(line)


def is_mounted(kdb):
    return str(kdb.scratch) in Path("/proc/self/mountinfo").read_text()


def test_the_driver_serves_after_signals_to_every_process(kdb, system, samples):
    process, db = start(kdb, "sh", "-c", PATIENT)
    everyone = family(process.pid)
    for number in SIGNALS:
        signal_each(everyone, number)
    # A driver that had taken one of them would not be left with all of them pending.
    [driver] = named("kdbfs", everyone)
    pending = sum(1 << (number - 1) for number in SIGNALS)
    found = int(Path(f"/proc/{driver}/status").read_text().split("ShdPnd:")[1].split()[0], 16)
    assert found & ~(1 << (signal.SIGCHLD - 1)) == pending  # That one is fusermount's.
    assert load_from(db / "gfx942_7.kdb", samples.conv) == samples.conv.code
    errors = process.communicate("\n", COMMAND_SECONDS)[1]
    assert process.returncode == 7 and "warning" not in errors and kdb.is_clean()


@ROUTES
def test_miopens_own_files_are_opened_where_they_are(kdb, system, route):
    _, db = start(kdb, *route, "sh", "-c", PATIENT)
    for name in (TUNING, "models/gfx942.tn.model"):
        assert (db / name).samefile(system / name)
    assert {entry.name for entry in os.scandir(db) if entry.is_dir()} == {"models"}


def test_the_mount_shows_files_and_archs_that_appear_later(kdb, system, samples):
    _, db = start(kdb, "sh", "-c", PATIENT)
    kernel = samples.kernel("naive_conv", "gfx90a")
    make_store(kdb.top / "gfx90a.kdb", [kernel]).rename(system / "gfx90a.kdb")
    (system / "new.model").write_text("new")
    assert (db / "new.model").samefile(system / "new.model")
    eventually((db / "gfx90a6e.kdb").exists)
    assert load_from(db / "gfx90a6e.kdb", kernel) == kernel.code


@pytest.mark.parametrize("victims", [["driver"], ["supervisor"], ["supervisor", "driver"]], ids=str)
def test_a_job_that_loses_the_driver_gets_miopens_own_directory(kdb, system, victims):
    process, db = start(kdb, "sh", "-c", PATIENT)
    pids = dict(zip(["supervisor", "driver"], family(process.pid)[1:]))
    with open(db / TUNING) as held:
        kill_at_once(*(pids[name] for name in victims))
        assert any("gets no more kernels" in line for line in process.stderr)
        assert held.read() == "tuning"
    assert db.samefile(system) and not is_mounted(kdb)
    wait_for_state("Z", pids["driver"])
    process.communicate("\n", COMMAND_SECONDS)
    assert process.returncode == 7 and kdb.is_clean() and (system / TUNING).exists()


# It keeps nothing that could tell where it came from, and hands over to a child of its own.
DAEMON = """if 1:
    import os, sys
    if os.fork() == 0:
        os.setsid()
        os.closerange(0, 1000)
        os.execve("/bin/sh", ["sh", "-c", 'read x < "$0"; read x < "$1" &', *sys.argv[1:]], {})
    print(os.environ["MIOPEN_SYSTEM_DB_PATH"], flush=True)
    sys.stdin.readline()"""


@pytest.mark.parametrize("route, killed", [([], False), ([], True), (["--no-fuse"], False)])
def test_a_daemon_is_served_until_its_last_process_ends(kdb, system, samples, route, killed):
    pipes = [kdb.top / "first", kdb.top / "second"]
    for pipe in pipes:
        os.mkfifo(pipe)
    process, db = start(kdb, *route, sys.executable, "-ISc", DAEMON, *pipes)
    with open(pipes[0], "w") as first, open(pipes[1], "r+b", 0):
        if killed:
            process.kill()
        process.communicate("\n", COMMAND_SECONDS)
        first.close()
        kdb("run", "true")
        assert is_mounted(kdb) == (not route)
        assert (db / TUNING).read_text() == "tuning"
        assert load_from(db / "gfx942.kdb", samples.conv) == samples.conv.code
        pipes[1].write_text("\n")
        eventually(kdb.is_clean, COMMAND_SECONDS)


def test_a_process_that_survives_all_of_kdbs_keeps_its_files(kdb, system):
    process, db = start(kdb, "sh", "-c", f"({PATIENT}); exit")
    survivor = named("sh", family(process.pid))[1]
    kill_at_once(*(pid for pid in family(process.pid) if pid != survivor))
    kdb("run", "true")
    assert db.samefile(system)
    process.communicate("\n", COMMAND_SECONDS)
    wait_for_state("Z", survivor)
    kdb("run", "true")
    assert kdb.is_clean()


def test_the_next_run_leaves_a_stuck_run_and_whatever_is_not_a_runs(kdb, system):
    process, _ = start(kdb, "sh", "-c", PATIENT)
    everyone = family(process.pid)
    starting, link = kdb.scratch / "kdb-run.AAAAAA", kdb.scratch / "kdb-run.BBBBBB"
    starting.mkdir(0o700)
    (system / "locked").touch()
    link.symlink_to(system)
    before = sorted(kdb.scratch.iterdir())
    stop(*everyone)
    try:
        kdb("run", "true")
        assert sorted(kdb.scratch.iterdir()) == before and is_mounted(kdb)
        assert (system / TUNING).exists()
    finally:
        signal_each(everyone, signal.SIGCONT)
        starting.rmdir()
        link.unlink()


class Node:
    """Its mounts are private, so no other test's run clears them."""

    def __init__(self, sandbox, build):
        self.box, self.kdb, self.tmp = sandbox, sandbox.top / "bin/kdb", sandbox.top / "tmp"
        shutil.copy(build / "kdb", self.kdb)
        self.tmp.mkdir()
        self.tmp.chmod(0o1777)

    def run(self, *words, user, under=(), tmp=None, **options):
        return self.box.run(*under, self.kdb, "run", *words, user=user,
                            env={"TMPDIR": tmp or self.tmp}, **options)

    def kill_a_job(self, *options, user):
        script = """read supervisor rest < /proc/$PPID/task/$PPID/children
            kill -STOP $PPID $supervisor
            kill -KILL $(cat /proc/$supervisor/task/$supervisor/children) $supervisor $PPID"""
        # nsenter would stop along with a child of its own.
        self.run(*options, "sh", "-c", script, user=user, under=["sh", "-c", '"$@"; true', "sh"])
        eventually(lambda: not self.box.run("sh", "-c", "grep -sl ^kdb /proc/[0-9]*/comm",
                                            check=False).stdout, COMMAND_SECONDS)
        assert self.left() == (0 if options else 1, 1)

    def left(self):
        return self.box.mount_table().count(str(self.tmp)), len(os.listdir(self.tmp))


@pytest.fixture
def node(sandbox, kdbfs):
    return Node(sandbox, kdbfs.parent)


@USERS
@ROUTES
def test_the_next_run_of_the_same_user_clears_a_killed_one(node, user, route):
    node.kill_a_job(*route, user=user)
    before = node.left()
    node.run("true", user=USER if user == ROOT else ROOT)
    assert node.left() == before
    node.run("true", user=user)
    assert node.left() == (0, 0)


@USERS
def test_a_dead_mount_is_cleared_in_another_tmpdir_that_was_emptied(node, user):
    node.kill_a_job(user=user)
    node.box.run("sh", "-c", 'rm "$0"/*/locked', node.tmp)
    node.run("true", user=user, tmp=node.box.homes[user])
    assert node.left() == (0, 0)


def test_a_run_in_another_pid_namespace_leaves_a_live_one(node):
    node.run("sh", "-c", 'unshare --pid --fork --mount-proc "$0" run true; ls "$KDBFS_MOUNT/.elf"',
             node.kdb, user=ROOT)


def test_a_stuck_mount_that_has_no_lock_is_left_and_holds_up_nobody(node):
    script = """point=$TMPDIR/kdb-run.AAAAAA/mnt; mkdir -p "$point"
        kdbfs "$HOME" "$point" -o userdb="$HOME"
        driver=$(grep -slx kdbfs /proc/[0-9]*/comm | cut -d/ -f3)
        kill -STOP $driver; "$@"; kill -CONT $driver; fusermount3 -u "$point" """
    node.run("true", user=ROOT, under=["sh", "-ec", script, "sh"])


def test_the_command_runs_with_no_reader_of_standard_error(kdb):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as closed:
        result = subprocess.run([kdb.program, "run", "--tag=t", "grep", "SigIgn",
                                 "/proc/self/status"], stdout=subprocess.PIPE, stderr=closed,
                                env=kdb.env, text=True)
    assert result.returncode == 0
    assert not int(result.stdout.split()[1], 16) & 1 << (signal.SIGPIPE - 1)
