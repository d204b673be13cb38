"""However a signal is sent to a job under kdb run, its command gets it exactly once."""

import os
import pty
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from launcher import kdb_fixture  # noqa: F401
from processes import family, named, signal_each, stop, wait_for_state
from support import COMMAND_SECONDS

# kdb passes signals on in order, so the command has had all others when this one arrives.
LAST = signal.SIGRTMAX
LISTENER = """if 1:
    import signal
    watched = signal.valid_signals() - {signal.SIGCHLD, signal.SIGCONT, signal.SIGTSTP}
    signal.pthread_sigmask(signal.SIG_BLOCK, watched)
    print("ready", flush=True)
    while (number := signal.sigwait(watched)) != signal.SIGRTMAX:
        print(int(number), flush=True)"""


class Job:
    """In a session of its own, as Jupyter starts a kernel."""

    def __init__(self, kdb, *wrapper):
        self.process = subprocess.Popen(
            [kdb.program, "run", "--tag=t", *wrapper, sys.executable, "-ISc", LISTENER],
            env=kdb.env, text=True, stdout=subprocess.PIPE, start_new_session=True)
        kdb.started.append(self.process)
        self.pid = self.process.pid
        assert self.process.stdout.readline() == "ready\n"

    def next_signal(self):
        return int(self.process.stdout.readline())

    def signal_kdb_and_stop_it(self, number):
        """It stops once it has asked the witness, which then has seen nothing."""
        with subprocess.Popen(["strace", "-e", "trace=sendto", "-p", str(self.pid), "-e",
                               "inject=sendto:signal=STOP:when=1"],
                              stderr=subprocess.PIPE, text=True) as tracer:
            try:
                assert "attached" in tracer.stderr.readline()
                os.kill(self.pid, number)
                assert any("stopped by SIGSTOP" in line for line in tracer.stderr)
            finally:
                tracer.terminate()
        wait_for_state("S", *named("witness", family(self.pid)))

    def other_signals(self):
        os.kill(self.pid, signal.SIGCONT)
        os.kill(self.pid, LAST)
        return [int(line) for line in self.process.stdout]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGRTMIN])
def test_a_signal_to_the_group_arrives_once_and_so_does_the_next_to_kdb(kdb, number):
    job = Job(kdb)
    stop(job.pid)  # Else a second one could merge with the first.
    os.killpg(job.pid, number)
    assert job.next_signal() == number
    os.kill(job.pid, signal.SIGCONT)
    os.kill(job.pid, signal.SIGRTMIN + 1)
    assert job.next_signal() == signal.SIGRTMIN + 1
    os.kill(job.pid, number)
    assert job.other_signals() == [number]


def test_a_signal_to_each_process_arrives_once_if_kdb_is_last(kdb):
    job = Job(kdb)
    signal_each(family(job.pid)[1:], signal.SIGTERM)
    assert job.next_signal() == signal.SIGTERM
    os.kill(job.pid, signal.SIGTERM)
    assert job.other_signals() == []


def test_a_signal_to_each_process_arrives_once_if_kdb_is_first(kdb):
    job = Job(kdb)
    job.signal_kdb_and_stop_it(signal.SIGTERM)
    signal_each(family(job.pid)[1:], signal.SIGTERM)
    assert job.next_signal() == signal.SIGTERM
    assert job.other_signals() == []


def test_a_signal_to_kdb_and_then_its_group_arrives_once(kdb):
    """As timeout(1) sends it."""
    job = Job(kdb)
    job.signal_kdb_and_stop_it(signal.SIGINT)
    os.killpg(job.pid, signal.SIGINT)
    assert job.next_signal() == signal.SIGINT
    assert job.other_signals() == []


@pytest.mark.parametrize("file, pattern", [("comm", "kdb"), ("cmdline", "kdb run"),
                                           ("cmdline", "import signal")])
def test_a_signal_to_the_processes_that_match_a_pattern_arrives_once(kdb, file, pattern):
    """As pkill finds them."""
    job = Job(kdb)
    found = [pid for pid in reversed(family(job.pid))
             if pattern in Path(f"/proc/{pid}/{file}").read_text().replace("\0", " ")]
    signal_each(found, signal.SIGRTMIN)
    assert job.other_signals() == [signal.SIGRTMIN]


@pytest.mark.parametrize("wrapper", [[], ["setsid"]], ids=["same group", "own group"])
def test_a_signal_to_the_group_reaches_the_commands_children(kdb, wrapper):
    job = Job(kdb, *wrapper, "sh", "-c", 'trap : USR1; "$@"; exit', "sh")
    os.killpg(job.pid, signal.SIGUSR1)
    assert job.next_signal() == signal.SIGUSR1
    os.killpg(job.pid, LAST)
    assert job.process.stdout.read() == ""


def test_job_control_stops_the_job_and_gives_it_the_terminal_again(kdb):
    command = shlex.join([str(kdb.program), "run", "sh", "-c",
                          'echo ready; read line; echo "$line" $(ls -d "$KDBFS_MOUNT/.elf")'])
    master, slave = pty.openpty()
    with open(master, "wb", 0) as keyboard, open(slave) as terminal:
        shell = subprocess.Popen(
            ["env", "--default-signal", "setsid", "-c", "bash", "-mc",
             f"{command}; echo $?; read; fg >/dev/null"],
            stdin=terminal, stderr=terminal, stdout=subprocess.PIPE, env=kdb.env, text=True)
        kdb.started.append(shell)
        assert shell.stdout.readline() == "ready\n"
        keyboard.write(b"\x1a")
        assert shell.stdout.readline() == f"{128 + signal.SIGTSTP}\n"
        wait_for_state("T", *named("sh", family(shell.pid)))
        keyboard.write(b"\ntyped\n")
        output = shell.communicate(timeout=COMMAND_SECONDS)[0]
    assert output.startswith("typed /") and shell.returncode == 0
