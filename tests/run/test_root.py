"""Root runs kdb on directories that a user can write, and in which that user has made links."""

import shutil

import pytest

from launcher import EMBEDDED
from miopen import make_store
from sandbox import USER
from shared_packs import PackDir


class Machine:
    """`theirs` is open to the user, and `private` to root alone."""

    def __init__(self, box, build, owner):
        self.box, self.build, self.owner = box, build, owner
        self.theirs, self.private = box.top / "theirs", box.top / "private"
        self.theirs.mkdir()
        self.private.mkdir()
        for name in ("kdb", "libkdbfs-preload.so"):
            shutil.copy(build / name, box.top / "bin")

    def hand_over(self):
        self.box.give(0, self.private)
        self.box.run("chmod", "700", self.private)
        self.box.give(USER, self.theirs)
        if self.owner == "everyone":
            self.box.run("sh", "-ec", 'chown 0:0 "$0"; chmod 777 "$0"', self.theirs)

    def link(self, name, target=""):
        self.box.run("sh", "-ec", 'rm -rf "$0"; ln -s "$1" "$0"', self.theirs / name,
                     self.private / target, user=USER)

    def kdb(self, *words, **options):
        """It must leave everything in `private` as it was."""
        listing = ["find", self.private, "-printf", "%p %u %m %s %T@\n"]
        before = self.box.run(*listing).stdout
        result = self.box.run(self.box.top / "bin/kdb", *words, **options)
        assert self.box.run(*listing).stdout == before
        return result

    def job(self, variant, *words, **options):
        prefix = self.box.top / variant
        if not prefix.exists():
            shutil.copytree(self.build / "standin" / variant, prefix, symlinks=True)
        return self.kdb("run", "--no-fuse", "--tag=t", "--miopen", prefix / "lib/libMIOpen.so",
                        *words, **options)

    def find(self, *tests):
        return self.box.run("find", self.theirs, *tests, "-printf", "%P\n").stdout.split()


@pytest.fixture(params=["user", "everyone"])
def machine(request, sandbox, kdbfs):
    return Machine(sandbox, kdbfs.parent, request.param)


@pytest.mark.parametrize("variant", ["stock", EMBEDDED])
def test_no_link_at_or_below_the_state_directory_is_followed(machine, samples, public_store,
                                                             variant):
    make_store(public_store.with_name("gfx942_20.kdb"), [samples.novel])
    make_store(machine.theirs / "gfx942130.ukdb", samples.many(1))
    (machine.theirs / ".run").mkdir()
    machine.hand_over()
    words = ["--source", public_store.parent, "--userdb", machine.theirs, "--shared",
             machine.box.homes[USER], "true"]
    machine.job(variant, *words, user=0)
    # Whatever root made there, the owner of the directory can put a link in its place.
    names = machine.find("-path", "*/.run*", "-depth")
    assert len(names) > 4
    for name in names:
        machine.box.give(USER, machine.theirs / ".run")
        is_directory = (machine.theirs / name).is_dir()
        machine.link(name, "" if is_directory else "file")
        assert machine.job(variant, *words, check=False).returncode in (0, 1)


def test_a_link_as_the_state_directory_does_not_stop_the_job(machine, public_store):
    machine.hand_over()
    machine.link(".run")
    machine.job("stock", "--source", public_store, "--userdb", machine.theirs, "true")


def test_no_file_is_imported_through_a_link(machine, samples):
    machine.hand_over()
    client = machine.box.top / EMBEDDED / "bin/client"
    machine.job(EMBEDDED, "--userdb", machine.theirs, "sh", "-c",
                '"$0" gfx942 304 1; kill -KILL $PPID', client, check=False)
    [files] = machine.find("-name", "files-*")
    machine.box.run("mv", machine.theirs / files, machine.private / "files")
    machine.box.give(0, machine.private)
    machine.box.give(USER, machine.theirs / ".run")
    machine.link(files, "files")
    machine.job("stock", "--userdb", machine.theirs, "true")
    assert machine.find("-name", "*.ukdb") == []


@pytest.mark.parametrize("name, target", [("3.5.0.0", ""), ("gfx942130.ukdb", "gfx942130.ukdb")])
def test_no_database_is_set_aside_through_a_link(machine, public_store, name, target):
    (machine.private / "gfx942130.ukdb").write_text("no database\n" * 100)
    machine.hand_over()
    machine.link(name, target)
    machine.job("stock", "--source", public_store, "--userdb", machine.theirs, "true", check=False)
    assert machine.find("-name", "*.set-aside") == []


def test_a_userdb_behind_a_users_link_is_refused(machine):
    machine.hand_over()
    machine.link("cache")
    result = machine.job("stock", "--userdb", machine.theirs / "cache", "true", check=False)
    assert result.returncode == 1 and "another user's link" in result.stderr


@pytest.mark.parametrize("name, shared", [("t", "."), ("kernels", "kernels")])
def test_nothing_is_published_through_a_link(machine, samples, name, shared):
    database = make_store(machine.box.top / "node/gfx942130.ukdb", samples.many(1))
    machine.hand_over()
    machine.link(name)
    result = machine.job("stock", "--userdb", database.parent, "--shared", machine.theirs / shared,
                         "true")
    assert "stay on this node" in result.stderr and "published" not in result.stderr


def test_nothing_is_compacted_through_a_link(machine, samples):
    PackDir(machine.private / "t").publish_each(samples.system)
    machine.hand_over()
    machine.link("t", "t")
    machine.kdb("compact", machine.theirs)
    assert "another user's link" in machine.kdb("compact", machine.theirs / "t", check=False).stderr


@pytest.mark.parametrize("kind", ["-s", "-P"], ids=["symbolic", "hard"])
def test_no_withdrawal_is_written_through_a_link(machine, samples, kind):
    (machine.private / "file").write_text("root's\n")
    PackDir(machine.theirs).publish_each(samples.system)
    machine.hand_over()
    # Root makes it, since most systems keep users from making such a hard link.
    machine.box.run("ln", kind, machine.private / "file", machine.theirs / "withdrawn")
    result = machine.kdb("compact", machine.theirs, "--drop", samples.conv.path, check=False)
    assert result.returncode == 1 and "withdrawn" in result.stderr


def test_what_root_compacts_stays_readable_to_the_directorys_owner(sandbox, kdbfs, samples):
    machine = Machine(sandbox, kdbfs.parent, "user")
    PackDir(machine.theirs).publish_each(samples.system)
    machine.theirs.chmod(0o700)
    machine.hand_over()
    machine.kdb("compact", machine.theirs, "--drop", samples.conv.path)
    assert len(machine.find("-type", "f", "-uid", str(USER))) == 2
