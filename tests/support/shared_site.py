"""A shared directory, and nodes that use it. A node is a userdb of its own."""

import shutil

import pytest

from miopen import live_rows


class Site:
    def __init__(self, kdb):
        self.kdb, self.top = kdb, kdb.top / "shared: dir"
        self.top.mkdir()
        self.directory = self.top / "t"

    def options(self, node):
        return ["--shared", self.top, "--tag=t", "--userdb", self.kdb.top / node]

    def database(self, node):
        return self.kdb.top / node / "gfx942130.ukdb"

    def job(self, node, count, *options, variant="stock"):
        return self.kdb.client(variant, count, *self.options(node), *options)

    def idle(self, node, *options):
        return self.kdb("run", *self.options(node), *options, "true")

    def start(self, node, count, *options, variant="stock", then="exec sleep 60"):
        prefix = self.kdb.install(variant)
        process, line = self.kdb.start(
            *self.options(node), *options, "--miopen", prefix / "lib/libMIOpen.so", "sh", "-c",
            f'trap "" TERM; "$0" gfx942 304 {count}; {then}', prefix / "bin/client")
        assert line.startswith("compiles=")
        return process

    def packs(self):
        return sorted(self.directory.glob("*.kdbz"))

    def published(self):
        """Every kernel, having checked that none is in two packs."""
        kernels = {}
        for pack in self.packs():
            merged = self.kdb.top / "merged/gfx942.kdb"
            shutil.rmtree(merged.parent, ignore_errors=True)
            merged.parent.mkdir()
            self.kdb("merge", str(pack).replace(":", "\\:"), "-o", merged)
            assert not kernels.keys() & live_rows(merged).keys()
            kernels.update(live_rows(merged))
        return kernels


@pytest.fixture(name="site")
def site_fixture(kdb):
    return Site(kdb)
