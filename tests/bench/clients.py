"""Runs the C programs that hold the timed loops, and checks what they read."""

import ctypes
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from mounting import BUILD

PROGRAMS = BUILD / "tests/bench"
XXH3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits_withSeed
XXH3.argtypes = [ctypes.c_char_p, ctypes.c_size_t, ctypes.c_uint64]
XXH3.restype = ctypes.c_uint64


@dataclass(frozen=True)
class Tally:
    files: int
    checksum: int


def require(holds: bool, fault: str) -> None:
    if not holds:
        raise SystemExit(f"bench: {fault}")


def checksum(file_name: str, code: bytes) -> int:
    """One file's term in the sum that file_client prints."""
    name = os.fsencode(file_name)
    return int(XXH3(code, len(code), XXH3(name, len(name), 0)))


def time_files(expected: Tally, mode: str, *paths: Path) -> float:
    """Seconds for each file."""
    output = subprocess.check_output([PROGRAMS / "file_client", mode, *paths])
    seconds, files, total = output.split()
    require(int(files) == expected.files, f"{paths[0]}: {int(files)} files, not {expected.files}")
    require(int(total) == expected.checksum % 2**64, f"{paths[0]}: {mode} found the wrong bytes")
    return float(seconds) / expected.files


def time_miopen(store: Path, *route: str | Path, **variables: str) -> float:
    """Seconds for each kernel of `store`."""
    command = [PROGRAMS / "load_client", store, *route]
    return float(subprocess.check_output(command, env={**os.environ, **variables}))
