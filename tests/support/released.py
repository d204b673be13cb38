"""What `make release` wrote into the directory KDBFS_RELEASED, and how to try an installed copy."""

import os
import re
import shutil
from pathlib import Path

from support import TOP, run

VERSION = re.search(r'KDBFS_VERSION "(.*)"', (TOP / "fs/base/version.h").read_text())[1]


def released(pattern):
    (path,) = Path(os.environ["KDBFS_RELEASED"]).glob(pattern)
    return path


def unpack(pattern, directory):
    """The one directory that is in the tarball."""
    directory.mkdir(parents=True)
    run("tar", "-xf", released(pattern), "-C", directory)
    (top,) = directory.iterdir()
    return top


def assert_serves(kdb, program):
    """This kdb finds its driver and both libraries, with none of them on the PATH."""
    kdb.program = program
    kdb.env["PATH"] = "/usr/bin:/bin"
    assert kdb("--version").stdout == f"kdb {VERSION}\n"
    for build in ("stock", "embedded-5.4-oldabi"):
        first, second = (kdb.client(build, 2) for _ in range(2))
        assert (first.stdout, second.stdout) == ("compiles=2\n", "compiles=0\n")
        assert "mounted on" in first.stderr and "warning" not in first.stderr
    assert "libkdbfs-audit.so" in kdb("run", "--tag", "t", "printenv", "LD_AUDIT").stdout
    shutil.rmtree(kdb.users)
