"""Runs kdbfs in the foreground, and makes sure that it and its mount are gone afterwards."""

import os
import re
import signal
import subprocess
from pathlib import Path

from support import eventually, run

START_SECONDS = 30
EXIT_SECONDS = 15
WATCHDOG_SECONDS = int(os.environ.get("KDBFS_WATCHDOG", "60"))
SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|SUMMARY|FATAL): \w+Sanitizer|runtime error:")


def clean_environment(home, reports):
    """Ours, with nothing that leads to the user's files. Sanitizers write into `reports`."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("MIOPEN_", "XDG_", "ROCM_", "ROCFFT_"))
    }
    for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS"):
        environment[name] = f"{environment.get(name, '')}:log_path={reports}/report".lstrip(":")
    return {**environment, "HOME": str(home), "LC_ALL": "C"}


def sanitizer_reports(reports):
    texts = (path.read_text(errors="replace") for path in sorted(reports.iterdir()))
    return [text for text in texts if SANITIZER_REPORT.search(text)]


def find_mount(mountinfo, point):
    """The type, source and options of what is mounted on `point`, or None."""
    def unescape(field):
        return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field)

    for line in reversed(mountinfo.splitlines()):
        own, shared = (half.split(" ") for half in line.split(" - ", 1))
        if unescape(own[4]) == str(point):
            options = set(own[5].split(",") + shared[2].split(","))
            return {"type": shared[0], "source": unescape(shared[1]), "options": options}
    return None


def source_argument(source):
    """SOURCE for a path or a list of paths. A string goes as it is."""
    if isinstance(source, str):
        return source
    paths = source if isinstance(source, (list, tuple)) else [source]
    return ":".join(str(path).replace(":", "\\:") for path in paths)


def option_arguments(options):
    """["-o", "a=1,b"] for {"a": 1, "b": True}. None leaves an option out."""
    words = [
        name if value is True else f"{name}={value}"
        for name, value in options.items()
        if value is not None
    ]
    return ["-o", ",".join(words)] if words else []


class Watchdog:
    """Kills one process unless it is called off in time, and also if the tests die.

    It is a process, because a page fault on a hung mount stops every Python thread.
    """

    def __init__(self, pid):
        script = 'read -rt "$1" || { kill -KILL "$2"; exit 1; }'
        self.process = subprocess.Popen(
            ["bash", "-c", script, "watchdog", str(WATCHDOG_SECONDS), str(pid)],
            stdin=subprocess.PIPE,
        )

    def call_off(self):
        """Returns whether it was too late."""
        self.process.communicate(b"\n")
        return self.process.returncode != 0


class Mount:
    """One mount point and its driver. `mount / "gfx942"` and `mount / kernel` are paths in it."""

    def __init__(self, program, source, point, options, environment, log_path, cwd=None):
        self.program = program
        self.source = source
        self.point = Path(point)
        self.options = options
        self.environment = environment
        self.log_path = log_path
        self.cwd = cwd
        self.process = None
        self.watchdog = None

    def __truediv__(self, name):
        return self.point / getattr(name, "path", name)

    def __fspath__(self):
        return str(self.point)

    __str__ = __fspath__

    @property
    def pid(self):
        return self.process.pid

    @property
    def log(self):
        """All that the driver has printed, over every remount."""
        return self.log_path.read_text(errors="replace")

    def log_lines(self, *words):
        """The lines that hold each of `words`."""
        return [line for line in self.log.splitlines() if all(str(w) in line for w in words)]

    def stats(self):
        lines = os.getxattr(self.point, "user.kdbfs.stats").decode().splitlines()
        return {name: int(value) for name, value in map(str.split, lines)}

    def entry(self):
        """Its line in the mount table, or None."""
        return find_mount(os.fsdecode(Path("/proc/self/mountinfo").read_bytes()), self.point)

    def launch(self, stderr=None):
        """Returns when the driver has mounted or exited."""
        self.point.mkdir(parents=True, exist_ok=True)
        command = [self.program, source_argument(self.source), self.point, "-f"]
        with open(self.log_path, "ab") as log:
            self.process = subprocess.Popen(
                command + option_arguments(self.options), env=self.environment, cwd=self.cwd,
                stdin=subprocess.DEVNULL, stdout=log, stderr=stderr or log,
            )
        self.watchdog = Watchdog(self.pid)
        eventually(lambda: self.process.poll() is not None or self.entry(), START_SECONDS)

    def start(self):
        self.launch()
        if self.process.poll() is not None:
            raise AssertionError(f"kdbfs exited {self.reap()} and did not mount:\n{self.log}")
        os.stat(self.point)
        return self

    def reap(self):
        """Waits for the driver, or ends it, clears the mount point, and returns the status."""
        try:
            status = self.process.wait(EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            status = None
        finally:
            fired = self.watchdog.call_off()
            self.process.kill()
            if self.entry():
                run("fusermount3", "-uz", self.point, check=False)
            process, self.process = self.process, None
            process.wait(EXIT_SECONDS)
        assert not fired, f"the mount hung, and the watchdog killed kdbfs:\n{self.log}"
        assert status is not None, f"kdbfs did not exit, and was killed:\n{self.log}"
        assert not SANITIZER_REPORT.search(self.log), self.log
        return status

    def stop(self):
        """Unmounts, if it is mounted. The driver must exit 0."""
        if self.process is None:
            return
        if run("fusermount3", "-u", self.point, check=False).returncode != 0:
            self.process.terminate()  # A failed test can leave a file open.
        status = self.reap()
        assert status == 0, f"kdbfs exited {status}:\n{self.log}"

    def kill(self):
        """Crashes the driver. `start` mounts again."""
        self.process.kill()
        assert self.reap() == -signal.SIGKILL, self.log

    def remount(self, **options):
        self.stop()
        self.options = {**self.options, **options}
        return self.start()
