"""Fixtures for the tests on a real libMIOpen. `make miopen-test` sets KDBFS_MIOPEN."""

import os
from contextlib import ExitStack
from pathlib import Path

import pytest

pytest.register_assert_rewrite("machine")

from machine import Machine  # noqa: E402


@pytest.fixture
def new_machine(kdbfs, environment, tmp_path):
    """Each call gives another node, with an empty home and its own installation of MIOpen."""
    if not os.environ.get("KDBFS_MIOPEN"):
        pytest.fail("KDBFS_MIOPEN is not set; run `make miopen-test`", pytrace=False)
    machines = []

    def make():
        machines.append(Machine(tmp_path / f"node{len(machines)}", kdbfs.parent,
                                Path(os.environ["KDBFS_MIOPEN"]), environment))
        cleanup.callback(machines[-1].finish)
        return machines[-1]

    with ExitStack() as cleanup:
        yield make


@pytest.fixture
def machine(new_machine):
    return new_machine()


@pytest.fixture
def compiled(new_machine):
    """Every kernel that a job on PROBLEMS asks for, as MIOpen saved it on another node."""
    other = new_machine()
    other.settle()
    return other.saved_kernels()
