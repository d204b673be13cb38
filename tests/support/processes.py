"""The processes of a job, as a scheduler finds and signals them."""

import os
import signal
from contextlib import suppress
from pathlib import Path

from support import COMMAND_SECONDS, eventually


def family(pid):
    """The process and its descendants, parents first."""
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [pid] + [member for child in children for member in family(int(child))]


def named(name, pids):
    return [pid for pid in pids if Path(f"/proc/{pid}/comm").read_text() == f"{name}\n"]


def state(pid):
    """The letter that ps shows. One that is gone counts as a zombie."""
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    return "Z"


def wait_for_state(letters, *pids):
    eventually(lambda: all(state(pid) in letters for pid in pids), COMMAND_SECONDS)


def signal_each(pids, number):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def stop(*pids):
    signal_each(pids, signal.SIGSTOP)
    wait_for_state("Tt", *pids)


def kill_at_once(*pids):
    """None of them gets to see another's end."""
    stop(*pids)
    signal_each(reversed(pids), signal.SIGKILL)
    wait_for_state("Z", *pids)
