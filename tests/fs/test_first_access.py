"""Linux knows no mode for the root of a new mount until it has asked the driver for one."""

import os
import platform
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from miopen import make_store
from support import eventually, run

EPOLL_WAIT = {"x86_64": "232", "aarch64": "22"}[platform.machine()]


def threads(mount, name):
    return [task for task in Path(f"/proc/{mount.pid}/task").iterdir()
            if (task / "comm").read_text() == f"{name}\n"]


def idle_servers(mount):
    """The threads that serve requests, once they all wait for one. Until then they may grow."""
    servers = threads(mount, "serve")
    idle = all((task / "syscall").read_text().split()[0] == EPOLL_WAIT for task in servers)
    return idle and servers == threads(mount, "serve") and servers


@contextmanager
def replies_held(mount, trace):
    """Until the block ends. Invalidations come from another thread, and are not held."""
    servers = eventually(lambda: idle_servers(mount))
    with subprocess.Popen(["strace", "-qq", "-o", trace, "--trace=writev,/^epoll_p?wait$",
                           "--inject=writev:delay_enter=60s",
                           *(f"--attach={task.name}" for task in servers)]) as tracer:
        try:
            # A thread's calls are traced only once it has stopped, and has begun to wait again.
            eventually(lambda: trace.read_text().count("wait(") == len(servers))
            yield
        finally:
            tracer.kill()


def notifier_sleeps(mount):
    """How often the thread that sends invalidations has gone to sleep; 0 while it is awake."""
    (notifier,) = threads(mount, "notify")
    status = (notifier / "status").read_text()
    return "State:\tS" in status and int(re.search(r"\nvoluntary_ctxt_switches:\t(\d+)", status)[1])


@pytest.fixture
def untouched(new_mount, store, ukdb):
    ukdb.parent.mkdir()
    mount = new_mount(store, userdb=ukdb.parent)
    mount.launch()
    os.statvfs(mount.point)  # It waits for the driver, and asks for no attributes.
    return mount


def add_arch(samples, tmp_path, ukdb):
    name = "gfx90a68.ukdb"
    make_store(tmp_path / name, [samples.kernel("naive_conv", "gfx90a")]).rename(
        ukdb.with_name(name))


def test_an_arch_that_appears_during_the_first_access_does_not_deny_it(untouched, samples, ukdb,
                                                                       tmp_path):
    trace = tmp_path / "trace"
    with ThreadPoolExecutor(1) as pool, replies_held(untouched, trace):
        # In a namespace of its own, root too is held to the mode.
        first = pool.submit(run, "unshare", "--user", "cat", untouched / samples.conv.path,
                            text=False)
        eventually(lambda: "writev(" in trace.read_text())
        before = eventually(lambda: notifier_sleeps(untouched))
        add_arch(samples, tmp_path, ukdb)
        eventually(lambda: notifier_sleeps(untouched) > before)
    assert first.result().stdout == samples.conv.code


@pytest.mark.parametrize("look", [lambda point: os.stat(point).st_nlink, os.listdir],
                         ids=["stat", "listdir"])
def test_a_root_that_was_only_looked_at_shows_a_new_arch(untouched, samples, ukdb, tmp_path, look):
    before = look(untouched.point)
    add_arch(samples, tmp_path, ukdb)
    eventually(lambda: look(untouched.point) != before)
