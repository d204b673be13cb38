"""Finds or installs a squashfuse_ll that is a fair peer. Those before 0.6 are much slower."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from clients import require
from mounting import BUILD

OLDEST = (0, 6)
PREFIX = BUILD / "bench/squashfuse"
REMEDY = ("name squashfuse_ll 0.6 or later with SQUASHFUSE=, "
          "or leave it out with BENCH_ARGS=--no-squashfuse")


def version(program: str) -> tuple[int, ...]:
    """Empty if the program is missing, or is something else."""
    if not shutil.which(program):
        return ()
    usage = subprocess.run([program, "--help"], capture_output=True, text=True)
    found = re.search(r"squashfuse (\d+(?:\.\d+)+)", usage.stdout + usage.stderr)
    return tuple(map(int, found[1].split("."))) if found else ()


def find() -> Path:
    named, own = os.environ.get("SQUASHFUSE"), str(PREFIX / "bin/squashfuse_ll")
    for program in [named] if named else ["squashfuse_ll", own]:
        if version(program) >= OLDEST:
            return Path(shutil.which(program) or program)
    require(not named, f"{named} is missing or too old; {REMEDY}")
    require(bool(shutil.which("micromamba")), f"no micromamba to install squashfuse; {REMEDY}")
    print(f"Installing squashfuse 0.6 from conda-forge into {PREFIX}", flush=True)
    subprocess.run(["micromamba", "create", "-qy", "-p", PREFIX, "-c", "conda-forge",
                    "squashfuse=0.6"])
    require(version(own) >= OLDEST, f"squashfuse could not be installed; {REMEDY}")
    return Path(own)
