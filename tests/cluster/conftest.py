"""Fixtures for SeaweedFS and Slurm. `make cluster-test` sets the variables that they read."""

import os
from contextlib import ExitStack
from pathlib import Path

import pytest

pytest.register_assert_rewrite("nodes", "pack_reader", "sandbox", "seaweed", "slurm", "support")

from driver import clean_environment, sanitizer_reports  # noqa: E402
from nodes import Node, settle  # noqa: E402
from sandbox import Sandbox  # noqa: E402
from seaweed import Server  # noqa: E402
from slurm import Slurm  # noqa: E402

NODES = 4


def path_from(variable):
    if not os.environ.get(variable):
        pytest.fail(f"{variable} is not set; run `make cluster-test`", pytrace=False)
    return Path(os.environ[variable]).resolve()


@pytest.fixture(scope="session", autouse=True)
def isolated():
    routes = Path("/proc/net/route").read_text().splitlines()[1:]
    if routes or not os.environ.get("KDBFS_ISOLATED"):
        pytest.fail("these tests need a network of their own; run `make cluster-test`",
                    pytrace=False)


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with ExitStack() as cleanup:
        server = Server(path_from("KDBFS_WEED"), tmp_path_factory.mktemp("server"))
        cleanup.callback(server.stop)
        server.wait()
        nodes = [Node(server, tmp_path_factory.mktemp("node"), path_from("KDBFS_BUILD"))
                 for _ in range(NODES)]
        for node in nodes:
            cleanup.callback(node.crash)
            node.client.start()
        # The first write through a mount waits some seconds for the server to make its volumes.
        (nodes[0].client.point / "first").write_text("write")
        yield nodes


@pytest.fixture
def nodes(cluster, tmp_path):
    """Four nodes with empty disks, and an empty directory that they share."""
    for node in cluster:
        node.enter(tmp_path.name, clean_environment(tmp_path, tmp_path))
    cluster[0].shared.mkdir(0o770)
    settle(cluster)
    yield cluster
    for number, node in enumerate(cluster):
        node.end_jobs()
        print(f"kdb on node {number}:\n{node.log.read_text()}")
    found = sanitizer_reports(tmp_path)
    assert not found, "\n".join(found)


@pytest.fixture
def slurm():
    """A node with a Slurm of its own, which is yet to be started."""
    build = path_from("KDBFS_BUILD")
    with Sandbox.open(build / "kdbfs") as box:
        node = Slurm(box, build, path_from("KDBFS_SLURM"))
        yield node
        node.print_logs()
