"""What kdb run cannot help with, it says; what is wrong with the machine stops no job."""

import shutil
import signal

import pytest

from launcher import EMBEDDED, ROUTES, VERSION, kdb_fixture, warnings  # noqa: F401
from miopen import make_store
from support import MAY_MOUNT, run

SHOW = ["sh", "-c", "env; exit 7"]
UNPRIVILEGED = ["bwrap", "--dev-bind", "/", "/", "--cap-drop", "ALL"]


def runs_bare(kdb, *options, wrapper=()):
    """Returns the one warning."""
    result = run(*wrapper, kdb.program, "run", *options, *SHOW, env=kdb.env, check=False)
    bare = run(*wrapper, *SHOW, env=kdb.env, check=False)
    assert (result.returncode, result.stdout) == (7, bare.stdout)
    [warning] = result.stderr.splitlines()
    assert warning.endswith("the command runs without kdbfs")
    return warning


@ROUTES
@pytest.mark.parametrize("trouble", ["read-only", "full", "under a file", "size limit"])
def test_a_userdb_that_cannot_be_written(kdb, store, trouble, route):
    userdb = kdb.top / "disk/u"
    (userdb.parent.touch if trouble == "under a file" else userdb.parent.mkdir)()
    bwrap = ["bwrap", "--dev-bind", "/", "/"]
    wrapper = {"read-only": [*bwrap, "--ro-bind", userdb.parent, userdb.parent],
               "full": [*bwrap, "--size", "8192", "--tmpfs", userdb.parent],
               "size limit": ["prlimit", "--fsize=0"]}.get(trouble, [])
    warning = runs_bare(kdb, "--userdb", userdb, "--source", store, *route, wrapper=wrapper)
    assert str(userdb.parent) in warning


def test_a_database_that_miopen_could_not_write(kdb):
    database = make_store(kdb.users / "t/gfx942130.ukdb")
    database.chmod(0o444)
    assert str(database) in runs_bare(kdb, "--tag=t", wrapper=UNPRIVILEGED)


def test_a_ruined_database_that_cannot_be_set_aside(kdb):
    database = kdb.users / "t/gfx942130.ukdb"
    database.parent.mkdir(parents=True)
    database.write_text("no database\n" * 100)
    wrapper = ["bwrap", "--dev-bind", "/", "/", "--bind", database, database]
    assert "cannot set it aside" in runs_bare(kdb, "--tag=t", wrapper=wrapper)


def test_a_library_that_was_found_and_cannot_be_read(kdb):
    library = kdb.install("stock") / "lib/libMIOpen.so.1"
    library.write_bytes(library.read_bytes()[:200])
    kdb.env["ROCM_PATH"] = str(kdb.top / "stock")
    assert "libMIOpen.so" in runs_bare(kdb, "--shared", kdb.top)
    assert kdb("run", "--miopen", library, "true", check=False).returncode == 1


def test_a_missing_preloaded_library(kdb):
    kdb.program = shutil.copy(kdb.program, kdb.top)
    library = kdb.install(EMBEDDED) / "lib/libMIOpen.so"
    assert "libkdbfs-preload.so" in runs_bare(kdb, "--no-fuse", "--miopen", library)


@ROUTES
def test_a_damaged_default_store_costs_only_itself(kdb, samples, route):
    db = kdb.install("stock") / "share/miopen/db"
    make_store(db / "gfx942_20.kdb", samples.many(1))
    (db / "gfx942130.kdb").write_text("no database\n" * 100)
    result = kdb.client("stock", 2, *route)
    [warning] = warnings(result.stderr)
    assert result.stdout == "compiles=1\n" and "gfx942130.kdb" in warning


@pytest.mark.parametrize("source", ["missing.kdb", "junk.kdb"])
def test_a_wrong_source_fails_whatever_else_is_wrong(kdb, source):
    (kdb.top / "junk.kdb").write_text("no database\n" * 100)
    for userdb in ("u", "junk.kdb/u"):
        result = kdb("run", "--source", kdb.top / source, "--userdb", kdb.top / userdb, "echo",
                     check=False)
        assert (result.returncode, result.stdout) == (1, "") and source in result.stderr


def test_the_bare_command_dies_of_its_own_signal(kdb):
    result = kdb("run", "--userdb", "/dev/null/u", "sh", "-c", "kill -XFSZ $$", check=False,
                 cwd=kdb.top)
    assert result.returncode == -signal.SIGXFSZ and "without kdbfs" in result.stderr


@pytest.mark.parametrize("value, count", [("1", 1), ("0", 0)])
def test_a_disabled_cache_gets_a_warning(kdb, value, count):
    kdb.env["MIOPEN_DISABLE_CACHE"] = value
    assert kdb.client("stock", 1).stderr.count("MIOPEN_DISABLE_CACHE") == count


def test_a_tilde_in_the_userdb_gets_a_warning(kdb):
    assert "'~'" in warnings(kdb("run", "--userdb=~/u", "true", cwd=kdb.top).stderr)[0]


@ROUTES
def test_a_build_without_a_cache_is_served_by_the_preloaded_library(kdb, route):
    assert [kdb.bare("no-cache", 2) for _ in range(2)] == [2, 2]
    assert [kdb.compiles("no-cache", 2, *route) for _ in range(2)] == [2, 0]


def test_an_unknown_cu_count_is_a_warning_where_it_hides_the_stores(kdb, samples):
    old = kdb.rebuild("stock", "old", "2.19.0.".ljust(len(VERSION), "a"))
    without_gpus = [*MAY_MOUNT, "bwrap", "--dev-bind", "/", "/", "--tmpfs", "/sys/class"]

    def said(name, *route, **env):
        return run(*without_gpus, kdb.program, "run", *route, kdb.install(name) / "bin/client",
                   "gfx942", 304, 0, env={**kdb.env, **env}).stderr

    assert "CU count" in warnings(said(old, "--no-fuse"))[0]
    assert "CU count" not in said(old) + said(old, "--no-fuse", MIOPEN_DEVICE_CU="304")
    assert "CU count" in (newer := said("stock", "--no-fuse")) and not warnings(newer)
