"""Sees that a driver is waiting, or makes it wait, so that no test sleeps to set up an order."""

import subprocess
from contextlib import contextmanager
from pathlib import Path

from support import COMMAND_SECONDS, eventually


def until_it_waits(mnt):
    """Returns once a request is waiting for another program's lock: nothing else sleeps."""
    def sleeps():
        return any("nanosleep" in (task / "wchan").read_text()
                   for task in Path(f"/proc/{mnt.pid}/task").iterdir())

    eventually(sleeps, COMMAND_SECONDS)


@contextmanager
def stalled(mnt, calls, path):
    """Within the block, the driver's `calls` on `path` hang. Gives a function that awaits one."""
    trace = mnt.log_path.with_suffix(".trace")
    tracer = subprocess.Popen(
        ["strace", "-f", "-o", trace, "-p", str(mnt.pid), "-P", path, "-e", f"trace={calls}",
         "-e", f"inject={calls}:delay_enter=600s"], stderr=subprocess.PIPE, text=True)
    try:
        assert "attached" in tracer.stderr.readline()
        yield lambda: eventually(lambda: "(" in trace.read_text(), COMMAND_SECONDS)
    finally:
        tracer.kill()
        tracer.communicate()
