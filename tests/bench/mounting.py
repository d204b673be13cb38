"""Mounts kdbfs or a peer for a benchmark, as a user does, and observes the driver's process."""

import os
import re
import select
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

BUILD = Path(os.environ.get("KDBFS_BUILD", "build")).absolute()
KERNELS = Path(os.environ.get("KDBFS_KERNELS", BUILD / "kernels")).absolute()
DRIVER = BUILD / "kdbfs"
EXIT_TIMEOUT = 30


@dataclass(frozen=True)
class Mount:
    root: Path
    command: list[str]

    def driver(self) -> int:
        """The pid of the process in the background. The mount point makes its command unique."""
        wanted = b"".join(os.fsencode(word) + b"\0" for word in self.command)
        for entry in Path("/proc").glob("[0-9]*/cmdline"):
            with suppress(OSError):
                if entry.read_bytes() == wanted:
                    return int(entry.parent.name)
        raise ProcessLookupError(f"no driver serves {self.root}")

    def peak_memory(self) -> int:
        """The driver's largest resident set so far, in bytes."""
        status = Path(f"/proc/{self.driver()}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+) kB", status)[0]) * 1024

    def unmount(self) -> None:
        """Waits for the driver to end, so that its exit is not timed as part of the next run."""
        try:
            process = os.pidfd_open(self.driver())
        finally:
            subprocess.run(["fusermount3", "-uz", self.root], check=True)
        select.select([process], [], [], EXIT_TIMEOUT)
        os.close(process)


@contextmanager
def serving(program: str, source: str, *options: str) -> Iterator[Mount]:
    root = Path(tempfile.mkdtemp(prefix="kdbfs-bench-"))
    command = [program, source, str(root), *options]
    try:
        subprocess.run(command, check=True)
        mount = Mount(root, command)
        try:
            yield mount
        finally:
            mount.unmount()
    finally:
        root.rmdir()


def mounted(source: Path, options: str, driver: Path = DRIVER) -> AbstractContextManager[Mount]:
    return serving(str(driver), str(source).replace(":", r"\:"), "-o", options)
