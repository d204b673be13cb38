"""A shared directory stays small by itself, and costs only its own kernels when it hangs."""

import os
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

import records
from launcher import ROUTES, contents, kdb_fixture, warnings  # noqa: F401
from miopen import load, make_store
from packs import read_pack
from processes import stop
from shared_packs import PackDir, published_name
from shared_site import site_fixture  # noqa: F401
from support import MIB, eventually, run
from usage import bulky

# Each listing of the packs, while turns are left, lacks the names that a compaction took meanwhile.
OVERTAKE = """
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>
int scandirat64(int fd, const char *path, struct dirent64 ***list,
                int (*select)(const struct dirent64 *),
                int (*order)(const struct dirent64 **, const struct dirent64 **))
{
    int count = ((__typeof__(&scandirat64))dlsym(RTLD_NEXT, "scandirat64"))(fd, path, list, select,
                                                                            order), kept = 0;
    if (faccessat(fd, "overtaken", F_OK, 0) != 0 || !getenv("OVERTAKE") ||
        system(getenv("OVERTAKE")) != 0)
        return count;
    for (int i = 0; i < count; i++)
        if (faccessat(fd, (*list)[i]->d_name, F_OK, 0) == 0)
            (*list)[kept++] = (*list)[i];
    return kept;
}
"""


def publish(site, number, kernels):
    node = f"node{number}"
    make_store(site.database(node), kernels)
    records.write(site.kdb.top / node / "tuning", find=[records.find_line(number + 1)])
    assert not warnings(site.idle(node, "--no-fuse").stderr)


@pytest.mark.slow
@pytest.mark.parametrize("at_once", [1, 8])
def test_publishers_fold_as_they_go_and_lose_nothing(site, samples, at_once):
    kernels = samples.many(49)
    mine = PackDir(site.directory).publish([kernels.pop()], "mine")
    with ThreadPoolExecutor(at_once) as pool:
        list(pool.map(lambda number: publish(site, number, [kernels[number]]), range(48)))
    assert mine.exists() and len(site.packs()) <= (16 if at_once == 1 else 40)
    assert contents(k for pack in site.packs() for k in read_pack(pack)) == contents(
        samples.many(49))
    for folder in ("tuning", ".use"):
        assert len(os.listdir(site.directory / folder)) <= 40
    assert "took 49 kernels and 48 records" in site.job("fresh", 49).stderr


def test_a_fold_keeps_the_first_copy_of_a_key_and_skips_what_is_damaged(site, samples):
    packs, kernels = PackDir(site.directory), samples.many(15)
    for number, kernel in enumerate(kernels[:14]):
        packs.publish([kernel, samples.conv.but(code=b"copy %d" % number)],
                      published_name(number))
    damaged = site.directory / f"{published_name(99)}.kdbz"
    damaged.write_bytes(b"no pack")
    make_store(site.database("a"), kernels[14:])
    site.idle("a")
    [folded] = set(site.packs()) - {damaged}
    assert damaged.exists() and folded.name.startswith(f"{published_name(0)}+")
    assert contents(read_pack(folded)) == contents([*kernels, samples.conv.but(code=b"copy 0")])


@pytest.mark.preloads
def test_a_listing_that_compactions_overtake_misses_nothing(kdb, site, samples):
    PackDir(site.directory).publish(samples.many(3), "first")
    turns = kdb.top / "turns"
    PackDir(turns).publish_each(samples.many(9)[3:])
    (site.directory / "overtaken").touch()
    run("cc", "-shared", "-fPIC", "-xc", "-", "-o", kdb.top / "overtake.so", input=OVERTAKE)
    script = (f'unset OVERTAKE; set -- {turns}/*; mv "$1" "{site.directory}" 2>/dev/null && '
              f'{kdb.program} compact "{site.directory}" >/dev/null')
    result = kdb("run", *site.options("a"), kdb.install("stock") / "bin/client", "gfx942", 304, 3,
                 env={"LD_PRELOAD": str(kdb.top / "overtake.so"), "OVERTAKE": script,
                      "KDBFS_START_SECONDS": "30",
                      "ASAN_OPTIONS": kdb.env["ASAN_OPTIONS"] + ":verify_asan_link_order=0"})
    assert result.stdout == "compiles=0\n" and not os.listdir(turns)


class Remote:
    """A second mount stands in for the shared filesystem. It has a small and a large pack."""

    def __init__(self, kdb, mount, samples):
        self.kdb, self.mount = kdb, mount
        self.system, self.small = samples.many(2)
        self.large = bulky(samples, 3, 3 * MIB // 2)
        make_store(kdb.install("stock") / "share/miopen/db/gfx942.kdb", [self.system])
        self.top = mount / "gfx942/shared"
        (self.top / "t").mkdir(parents=True)
        made = PackDir(kdb.top / "made")
        for number, kernels in enumerate([[self.small], self.large]):
            shutil.copy(made.publish(kernels, published_name(number)), self.top / "t")
        kdb.env.update(KDBFS_PUBLISH_TIMEOUT="1", KDBFS_POLL_SECONDS="0.05")

    def start(self, *options):
        process, directory = self.kdb.start(
            "--tag=t", "--miopen", self.kdb.top / "stock/lib/libMIOpen.so", "--shared", self.top,
            "--userdb", self.kdb.top / "node", *options, sys.executable, "-uc",
            "import os, sys; print(os.environ['MIOPEN_SYSTEM_DB_PATH']); sys.stdin.read()")
        return process, Path(directory, "gfx942.kdb")

    @contextmanager
    def hung(self):
        stop(self.mount.pid)
        try:
            yield
        finally:
            os.kill(self.mount.pid, signal.SIGCONT)


@pytest.fixture
def remote(kdb, mnt, samples):
    return Remote(kdb, mnt, samples)


@pytest.mark.concurrent
def test_a_directory_that_hangs_during_the_job_costs_only_its_large_packs(remote, samples):
    remote.kdb.env.update(KDBFS_PUBLISH_TIMEOUT="3", KDBFS_START_SECONDS="30")
    process, store = remote.start()
    assert load(remote.system, store) == remote.system.code
    with remote.hung(), ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(load, remote.large[0], store)
        assert load(remote.small, store) == remote.small.code and not waiting.done()
        make_store(remote.kdb.top / "node/gfx942130.ukdb", [samples.novel])
        assert waiting.result() is None and load(remote.large[1], store) is None
        _, errors = process.communicate(timeout=20)
        assert process.returncode == 0 and "no answer in time" in errors
        eventually(remote.kdb.is_clean)


@ROUTES
def test_a_directory_that_hangs_from_the_start_does_not_hold_the_job_up(remote, route):
    remote.kdb.env.update(KDBFS_PUBLISH_TIMEOUT="600", KDBFS_START_SECONDS="0.05")
    with remote.hung():
        process, store = remote.start(*route)
        assert load(remote.system, store) == remote.system.code
        assert load(remote.small, store) is None
    if not route:
        eventually(lambda: load(remote.large[0], store) == remote.large[0].code, 20)
    _, errors = process.communicate()
    assert "no answer yet" in errors and not warnings(errors)


@ROUTES
def test_a_large_pack_serves_also_once_it_has_been_folded_away(kdb, site, samples, route):
    large = bulky(samples, 3, 3 * MIB // 2)
    PackDir(site.directory).publish(large, published_name(0))
    PackDir(site.directory).publish([samples.conv], published_name(1))
    _, directory = kdb.start(*site.options("a"), *route, "sh", "-c",
                             'echo "$MIOPEN_SYSTEM_DB_PATH"; cat')
    store = Path(directory, "gfx942.kdb")
    assert load(samples.conv, store) == samples.conv.code
    kdb("compact", site.top)
    assert [load(kernel, store) for kernel in large] == [kernel.code for kernel in large]


@pytest.mark.parametrize("cut", ["the pack", "the node's copy"])
def test_a_pack_that_was_cut_is_fetched_again_once_it_is_whole(kdb, site, cut):
    site.job("a", 3)
    (pack,) = site.packs()
    whole = pack.read_bytes()
    if cut == "the pack":
        pack.write_bytes(whole[:500])
    site.idle("b")
    if cut == "the pack":
        pack.write_bytes(whole)
    else:
        os.truncate(*(kdb.top / "b/.run").glob("mirror-*/*.kdbz"), 500)
    assert site.job("b", 3).stdout == "compiles=0\n"
