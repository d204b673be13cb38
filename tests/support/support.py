"""Small tools that most tests use: running programs, waiting, and looking at files."""

import errno
import os
import random
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

TOP = Path(__file__).resolve().parents[2]
COMMAND_SECONDS = 30
MIB = 1 << 20
# Under strace or bubblewrap fusermount gains no rights, so an ordinary user needs a namespace.
MAY_MOUNT = [] if os.geteuid() == 0 else ["unshare", "--map-root-user", "--mount"]


def run(*command, check=True, **options):
    """Runs a program with its output captured as text. With `check`, it must exit 0."""
    options = {"text": True, "timeout": COMMAND_SECONDS, **options}
    if options["text"]:
        options["errors"] = "surrogateescape"
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    result = subprocess.run([str(word) for word in command], capture_output=True, **options)
    if check:
        assert result.returncode == 0, f"{command} exited {result.returncode}: {result.stderr}"
    return result


def eventually(condition, seconds=5):
    """Calls `condition` until it returns something true, and returns that.

    A failed assertion or a missing file counts as "not yet".
    """
    deadline = time.monotonic() + seconds
    pause = 0.002
    while time.monotonic() < deadline:
        try:
            if result := condition():
                return result
        except (AssertionError, FileNotFoundError):
            pass
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
    result = condition()
    assert result, f"still {result!r} after {seconds} s"
    return result


@contextmanager
def fails_with(*codes):
    """The block must raise an OSError with one of these errno values."""
    with pytest.raises(OSError) as caught:
        yield
    assert caught.value.errno in codes, (
        f"{caught.value}, but expected {[errno.errorcode[code] for code in codes]}"
    )


@contextmanager
def opened(path, flags):
    """A bare descriptor, so that each call in the block is one system call."""
    descriptor = os.open(path, flags, 0o644)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def attribute(path, name):
    """The value of user.kdb.`name`."""
    return os.fsdecode(os.getxattr(path, f"user.kdb.{name}"))


def set_attribute(path, name, value):
    os.setxattr(path, f"user.kdb.{name}", os.fsencode(value))


def list_files(top):
    """The sorted relative path of every file below `top`. One listed twice is there twice."""
    def give_up(error):
        raise error

    return sorted(
        os.path.relpath(os.path.join(directory, name), top)
        for directory, _, names in os.walk(top, onerror=give_up)
        for name in names
    )


def read_files(top):
    return {name: Path(top, name).read_bytes() for name in list_files(top)}


def tree_of(kernels):
    """What read_files gives for a mount that shows just these kernels."""
    return {kernel.path: kernel.code for kernel in kernels}


def noise(size, seed=0):
    """Repeatable bytes that do not compress."""
    return random.Random(seed).randbytes(size)
