"""Fixtures for the tests that run make."""

import os
from pathlib import Path

import pytest

from support import TOP, run


@pytest.fixture
def scratch(tmp_path):
    """TMPDIR for `make`, which must be left empty, with nothing mounted in it."""
    directory = tmp_path / "scratch"
    directory.mkdir()
    yield directory
    assert str(directory) not in Path("/proc/self/mountinfo").read_text()
    assert os.listdir(directory) == []


@pytest.fixture
def make(kdbfs, environment, scratch):
    """Runs make on the build under test. It installs no package. `via` wraps the command."""
    inherited = ("MAKEFLAGS", "MAKELEVEL", "MFLAGS", "PREFIX", "DESTDIR", "KDB", "BENCH_ARGS")
    env = {name: value for name, value in environment.items() if name not in inherited}
    base = ["make", "-C", TOP, f"BUILD={kdbfs.parent}", "PACKAGES_SH=true",
            f"SANITIZE={os.environ.get('KDBFS_SANITIZE', '')}"]

    def call(*arguments, via=(), check=True):
        return run(*via, *base, *arguments, env={**env, "TMPDIR": str(scratch)}, check=check)

    return call
