"""kdb run --shared and kdb compact, on four nodes that share nothing but SeaweedFS."""

import itertools
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from miopen import Kernel, make_store
from nodes import EMBEDDED, STOCK, TAG, first_child, settle
from pack_reader import args_of, read_pack
from support import COMMAND_SECONDS, MIB, eventually, noise

BOTH_BUILDS = pytest.mark.parametrize("variant", [STOCK, EMBEDDED])


def together(function, *arguments):
    with ThreadPoolExecutor(len(arguments[0])) as pool:
        return list(pool.map(function, *arguments))


def published(node):
    return {args: code for name in node.pack_names()
            for args, code in read_pack(node.packs / name).items()}


def save_locally(node, family, code):
    """Leaves a kernel in the node's user database, as a job that could not publish would."""
    make_store(node.userdb / "gfx942130.ukdb",
               [Kernel("naive_conv.cpp.o", args_of(family, 0), code)])
    return {args_of(family, 0): code}


def publish_from_each(nodes, prefix=""):
    """Each node compiles five kernels of its own. Returns their families."""
    families = [f"{prefix}{number}" for number in range(len(nodes))]
    counts = together(lambda node, family: node.compiles([family], 5), nodes, families)
    assert counts == [5] * len(nodes)
    settle(nodes)
    return families


@BOTH_BUILDS
def test_the_first_job_compiles_and_the_second_compiles_nothing(nodes, variant):
    jobs = [node.job(variant) for node in nodes]
    for number, job in enumerate(jobs):
        assert (job.compiles("common", 5), job.compiles(number, 5)) == (5, 5)
    together(lambda job: job.finish(), jobs)
    settle(nodes)
    families, names = ["common", 0, 1, 2, 3], nodes[0].pack_names()
    assert set(published(nodes[0])) == {args_of(f, n) for f in families for n in range(5)}

    assert together(lambda node: node.compiles(families, 5, variant), nodes) == [0] * 4
    settle(nodes)
    assert nodes[0].pack_names() == names
    assert not [node for node in nodes if "warning" in node.log.read_text()]


def test_a_job_that_the_scheduler_ends_publishes(nodes):
    job = nodes[0].job()
    assert job.compiles("cut", 5) == 5
    os.kill(first_child(job.process), signal.SIGTERM)
    assert job.process.wait(COMMAND_SECONDS) == 128 + signal.SIGTERM
    nodes[0].crash()
    settle(nodes[1:])
    assert nodes[1].compiles(["cut"], 5) == 0


def test_a_job_outlives_its_mount_and_a_later_one_publishes(nodes):
    job = nodes[0].job()
    nodes[0].client.kill()
    assert job.compiles("late", 5) == 5
    job.finish()
    assert nodes[0].log.read_text().count("warning") == 1
    nodes[0].client.start()
    nodes[0].job().finish()
    settle(nodes)
    assert nodes[1].compiles(["late"], 5) == 0


def test_a_node_killed_at_any_step_of_publishing_loses_nothing_published(nodes):
    victim, witness = nodes[:2]
    families = publish_from_each(nodes)
    safe, calls = published(witness), []
    for step in itertools.count(1):
        victim.wipe()
        new = save_locally(victim, f"step{step}", noise(100_000, step))
        call = victim.crash_at(step, *victim.run_words("true"))
        settle(nodes)
        assert published(witness) in ([safe, safe | new] if call else [safe | new]), call
        if not call:
            break
        calls.append(call)
        victim.job().finish()
        settle(nodes)
        safe |= new
        assert published(witness) == safe, call
    print(*calls, sep="\n")
    assert "sync(" in calls[0] and len(calls) >= 2
    assert witness.compiles(families, 5) == 0


def test_a_node_killed_at_any_step_of_compacting_loses_nothing(nodes):
    victim, witness = nodes[:2]
    families = publish_from_each(nodes[2:])
    safe, calls = published(witness), []
    originals = {name: (witness.packs / name).read_bytes() for name in witness.pack_names()}
    for step in itertools.count(1):
        for name in os.listdir(witness.packs):
            if (witness.packs / name).is_file():
                (witness.packs / name).unlink()
        # New names, as in real use: a client may refuse one that it has just seen deleted.
        for name, data in originals.items():
            (witness.packs / f"{step}-{name}").write_bytes(data)
        settle(nodes)
        call = victim.crash_at(step, "compact", victim.shared)
        settle(nodes)
        assert published(witness) == safe, call
        assert witness.compiles(families, 5) == 0, call
        witness.kdb("compact", witness.shared)
        assert len(witness.pack_names()) == 1 and published(witness) == safe, call
        if not call:
            break
        calls.append(call)
    print(*calls, sep="\n")
    assert "sync(" in calls[0] and any("unlink" in call for call in calls)


def test_two_compactions_beside_publishing_nodes_lose_nothing(nodes):
    families = publish_from_each(nodes)
    for turn in range(4):
        with ThreadPoolExecutor(2) as pool:
            publishing = pool.submit(publish_from_each, nodes[2:], f"turn{turn}-")
            while not publishing.done():
                results = together(lambda node: node.kdb("compact", node.shared), nodes[:2])
                assert "warning" not in "".join(result.stderr for result in results)
        families += publishing.result()
    settle(nodes)
    nodes[0].kdb("compact", nodes[0].shared)
    settle(nodes)
    assert len(nodes[3].pack_names()) == 1
    assert nodes[3].compiles(families, 5) == 0


@BOTH_BUILDS
def test_a_running_job_keeps_the_kernels_of_packs_that_compaction_deletes(nodes, variant, tmp_path):
    # Too large for the reader to have cached them while it listed the keys.
    code = tmp_path / "code"
    code.write_bytes(noise(MIB))
    together(lambda node, family: node.compiles([family], 3, EMBEDDED, code), nodes[:2], "ab")
    settle(nodes)
    reader, before = nodes[2].job(variant), nodes[3].pack_names()
    nodes[3].kdb("compact", nodes[3].shared)
    settle(nodes)
    assert len(before) == 2 and not set(before) & set(nodes[2].pack_names())
    assert [reader.compiles(family, 3, code) for family in "ab"] == [0, 0]


def test_a_dropped_kernel_is_compiled_again_and_no_other(nodes):
    families = publish_from_each(nodes)
    bad = Kernel("naive_conv.cpp.o", args_of(0, 3), b"")
    nodes[1].kdb("compact", nodes[1].shared / TAG, "--drop", bad.path)
    settle(nodes)
    nodes[0].job().finish()  # It still has the kernel on its disk.
    settle(nodes)
    assert bad.args not in published(nodes[2])
    assert nodes[2].compiles(families, 5) == 1


def test_running_nodes_gain_from_each_other(nodes):
    jobs = [node.job(variant, KDBFS_PUBLISH_SECONDS="1", KDBFS_POLL_SECONDS="1")
            for node, variant in zip(nodes, [STOCK, EMBEDDED] * 2)]
    assert [job.compiles(number, 5) for number, job in enumerate(jobs)] == [5] * 4
    eventually(lambda: all(job.count_kernels() == 20 for job in jobs), COMMAND_SECONDS)
    assert [job.compiles(family, 5) for job in jobs for family in range(4)] == [0] * 16


def test_a_drop_reaches_running_nodes(nodes):
    publish_from_each(nodes[:2])
    settle(nodes)
    time.sleep(3)  # A reader lists a directory whose times are recent again anyway.
    job = nodes[2].job(EMBEDDED, KDBFS_POLL_SECONDS="0.5")
    assert job.count_kernels() == 10
    bad = Kernel("naive_conv.cpp.o", args_of(0, 3), b"")
    nodes[3].kdb("compact", nodes[3].shared, "--drop", bad.path)
    eventually(lambda: job.count_kernels() == 9, 10)
    assert (job.compiles(0, 5), job.compiles(1, 5)) == (1, 0)
