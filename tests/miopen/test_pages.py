"""The README's three jobs and docs/upgrade.md, as printed, on the real library."""

import os
import re

import pytest

import pages
from machine import PROBLEMS


@pytest.fixture
def paste(machine):
    """Runs commands in the home, where `python` is a job of MIOpen's. Returns their output."""
    python = machine.top / "bin/python"
    python.parent.mkdir()
    python.write_text(f"#!/bin/sh\nexec '{machine.client}' {' '.join(PROBLEMS)}\n")
    python.chmod(0o755)
    path = f"{python.parent}:{machine.kdb.parent}:{os.environ['PATH']}"

    def call(commands, check=True, under=(), **variables):
        return machine.call(*under, "sh", "-ec", f"cd; exec 2>&1; {commands}", check=check,
                            PATH=path, ROCM_PATH=machine.prefix, **variables).stdout

    return call


def test_the_readmes_jobs_print_what_it_shows(paste):
    _, (mount, _), (job, last_lines), (doctor, problem) = pages.steps("README.md")
    pages.assert_shows("".join(paste(job) for _ in range(3)), last_lines)
    pages.assert_shows(paste(doctor, check=False, MIOPEN_FIND_ENFORCE=3), problem)
    # The namespaces take the mount and its driver with them, wherever the script stops.
    read = paste(mount, under=["unshare", "--mount", "--pid", "--kill-child", "--mount-proc"])
    # The README shows a kernel of AMD's store, and this is one that was just compiled.
    assert re.search(r"^kernels/gfx942/ConvDirectNaiveConv/naive_conv\.cpp\.\w{12}\.co\n"
                     r"(kdb: .*\n)*\w{16} <naive_conv_\w+>:\n\ts_\w+ ", read, re.M)


def test_after_an_upgrade_nothing_is_searched_again(machine, paste):
    machine.bare()
    [records] = machine.home.rglob("*.ufdb.txt")
    [cache] = machine.home.glob(".cache/miopen/*")
    records.rename(records.with_name("gfx942130.HIP.3_2_0_.ufdb.txt"))
    cache.rename(cache.with_name("3.2.0."))
    for commands, shown in pages.steps("docs/upgrade.md"):
        pages.assert_shows(paste(commands), shown)
