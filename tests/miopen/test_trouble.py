"""A real MIOpen goes on loading kernels through the trouble of kdb run."""

import signal
from pathlib import Path

import pytest

from machine import PROBLEMS
from miopen import make_store
from processes import family, kill_at_once, named, signal_each
from support import COMMAND_SECONDS, eventually


@pytest.fixture
def pack(machine, compiled, tmp_path):
    """Only the driver can serve it."""
    machine.call(machine.kdb, "pack", make_store(tmp_path / "gfx942.kdb", compiled),
                 "-o", tmp_path / "all.kdbz")
    return tmp_path / "all.kdbz"


def start(machine, script, *options):
    """The script runs the client as "$0"."""
    process, job = machine.start(machine.kdb, "run", "--miopen", machine.library, *options,
                                 "sh", "-c", script, machine.client)
    assert process.stdout.readline() == "started\n"
    return process, job


def solves_without_compiling(process, job):
    for problem in PROBLEMS:
        print(problem, file=process.stdin)
        assert process.stdout.readline() == f"{problem}\n"
    assert job.modules and job.compilations == 0


def is_mounted(machine):
    return str(machine.scratch) in Path("/proc/self/mountinfo").read_text()


def test_it_loads_after_sigterm_to_every_process(machine, pack):
    process, job = start(machine, 'trap "" TERM; echo started; exec "$0" -', "--source", pack)
    signal_each(family(process.pid), signal.SIGTERM)
    solves_without_compiling(process, job)
    process.communicate(timeout=COMMAND_SECONDS)
    assert process.returncode == 0


def test_it_loads_in_the_background_after_kdb_has_exited(machine, pack):
    process, job = start(machine, 'exec 3<&0; "$0" - <&3 & echo started', "--source", pack)
    assert process.wait(COMMAND_SECONDS) == 0
    solves_without_compiling(process, job)
    process.communicate(timeout=COMMAND_SECONDS)
    eventually(lambda: not list(machine.scratch.glob("kdb-run.*")), COMMAND_SECONDS)


def test_it_loads_from_its_own_store_once_the_driver_is_killed(machine, compiled):
    make_store(machine.system_directory / "gfx942.kdb", compiled)
    process, job = start(machine, 'echo started; exec "$0" -')
    kill_at_once(*named("kdbfs", family(process.pid)))
    eventually(lambda: not is_mounted(machine), COMMAND_SECONDS)
    solves_without_compiling(process, job)
