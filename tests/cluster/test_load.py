"""Counts a job's system calls on the shared directory."""

import re
import time
from collections import Counter

from nodes import STOCK, Job, settle
from support import eventually

POLL_SECONDS = 1
IDLE_SECONDS = 10
LISTING_CALLS = 13  # With a look at the times before and after, which shows if it was overtaken.
RECENT_SECONDS = 4  # Until then a directory is listed again, in case it changed within one tick.


class Meter:
    def __init__(self, node):
        self.node, self.seen = node, 0

    def take(self, what):
        """The calls that named the shared directory, or a descriptor in it, since the last time."""
        lines = self.node.trace.read_text().splitlines()
        fresh, self.seen = lines[self.seen:], len(lines)
        shared = re.escape(str(self.node.shared))
        found = (re.match(rf'\d+ +(\w+)\((?:AT_FDCWD[^,]*, )?(?:"|\d+<){shared}', line)
                 for line in fresh)
        calls = Counter(match[1] for match in found if match)
        print(f"{what}: {calls.total()} {dict(calls)}")
        return calls


def start_traced(node, **variables):
    node.wipe()
    job = Job(node, STOCK, via=["strace", "-f", "-y", "--seccomp-bpf", "--trace=%file,%desc",
                                "-o", node.trace], **variables)
    assert job.shell("echo ready") == "ready"
    return job, Meter(node)


def add_packs(nodes, families):
    for family in families:
        assert nodes[1].compiles([family], 1) == 1
    settle(nodes)


def check_idle_polls(meter):
    time.sleep(RECENT_SECONDS)
    meter.take("while the directory's times are recent")
    started = time.monotonic()
    time.sleep(IDLE_SECONDS)
    calls = meter.take("idle polls, the tenth among them")
    polls = (time.monotonic() - started) / (POLL_SECONDS * 11 / 12) + 1
    listings = calls["getdents64"] // 2
    assert 1 <= listings <= polls // 10 + 1
    assert calls.total() <= polls + LISTING_CALLS * listings


def test_a_poll_is_cheap_and_opens_only_the_packs_that_are_new(nodes):
    for packs, families in [(1, "a"), (11, "bcdefghi")]:
        add_packs(nodes, families)
        old = nodes[0].pack_names()
        assert len(old) == packs
        job, meter = start_traced(nodes[0], KDBFS_POLL_SECONDS=str(POLL_SECONDS))
        meter.take(f"start, {packs} packs")
        first = meter.seen
        if packs > 1:
            check_idle_polls(meter)

        add_packs(nodes, [f"new{packs}"])
        eventually(lambda: job.count_kernels() == packs + 1, 10)
        meter.take("a poll that finds one new pack")
        opens = [line for line in nodes[0].trace.read_text().splitlines()[first:]
                 if " openat" in line and ".kdbz" in line and str(nodes[0].shared) in line]
        assert opens and not [line for line in opens if any(name in line for name in old)]

        assert job.compiles(f"own{packs}", 1) == 1
        job.finish()
        meter.take(f"publishing beside {packs + 1} packs")
