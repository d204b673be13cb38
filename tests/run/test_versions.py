"""A userdb remembers its MIOpen, and keeps another's kernels apart from that one's."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from launcher import BUILDS, ROUTES, VERSION, build_id, contents, warnings
from launcher import kdb_fixture  # noqa: F401
from miopen import ignored_rows, live_rows, make_store

NAME, RECORD, NEWER = "gfx942130.ukdb", ".miopen-identity", "3.3.1.standin"
FIXTURE = Path(__file__).parents[1] / "fixtures/userdb-1.miopen-identity"


@pytest.fixture
def userdb(kdb):
    return kdb.top / "volume"


@pytest.fixture
def shared(kdb):
    (kdb.top / "shared").mkdir()
    return kdb.top / "shared"


def published(kdb, directory):
    if not list(directory.glob("*.kdbz")):
        return {}
    kdb("merge", directory, "-o", kdb.top / "gfx942.kdb")
    try:
        return live_rows(kdb.top / "gfx942.kdb")
    finally:
        (kdb.top / "gfx942.kdb").unlink()


def identity(kdb, name):
    return build_id(kdb.install(name) / "lib/libMIOpen.so")


@ROUTES
@pytest.mark.parametrize("variant", BUILDS)
def test_another_library_starts_cold_and_both_stay_warm(kdb, samples, userdb, shared, variant,
                                                        route):
    newer, options = kdb.rebuild(variant, "newer", NEWER), ["--userdb", userdb, *route]
    assert kdb.compiles(variant, 3, *options) == 3
    result = kdb.client(newer, 2, *options, "--shared", shared)
    [warning] = warnings(result.stderr)
    assert result.stdout == "compiles=2\n" and VERSION in warning and str(userdb) in warning
    assert published(kdb, shared / identity(kdb, newer)) == contents(samples.many(2))
    assert [kdb.compiles(newer, 4, *options), kdb.compiles(variant, 4, *options)] == [2, 1]


def test_a_tag_joins_builds_of_one_version_and_nothing_else_does(kdb, userdb):
    rebuilt, newer = kdb.rebuild("stock", "rebuilt"), kdb.rebuild("stock", "newer", NEWER)
    assert [kdb.compiles(name, 1, "--tag=t") for name in ("stock", rebuilt, newer)] == [1, 0, 1]
    assert [kdb.compiles(name, 1, "--userdb", userdb) for name in ("stock", rebuilt)] == [1, 1]
    assert kdb.compiles("stock", 1, "--userdb", userdb, "--tag=other") == 0


def test_a_library_that_was_not_found_is_remembered_once_it_is_loaded(kdb):
    def compiles(name):
        return kdb("run", "--tag=t", "sh", "-c", f"{kdb.install(name)}/bin/client gfx942 304 2")

    newer = kdb.rebuild("stock", "newer", NEWER)
    assert [compiles(name).stdout for name in ("stock", newer, "stock")] == [
        "compiles=2\n", "compiles=2\n", "compiles=0\n"]


def test_a_userdb_without_a_record_is_the_first_librarys(kdb, samples, userdb):
    make_store(userdb / NAME, samples.many(2))
    result = kdb.client("stock", 2, "--userdb", userdb)
    assert result.stdout == "compiles=0\n" and not warnings(result.stderr)
    assert kdb.compiles(kdb.rebuild("stock", "rebuilt"), 2, "--userdb", userdb) == 2


@ROUTES
@pytest.mark.parametrize("variant", BUILDS)
def test_of_several_version_directories_each_library_gets_its_own(kdb, samples, userdb, shared,
                                                                  variant, route):
    options = ["--userdb", userdb, *route]
    make_store(userdb / VERSION / NAME, samples.many(1))
    make_store(userdb / NEWER / NAME, samples.many(4))
    if variant == "stock":
        (userdb / VERSION / NAME).rename(userdb / NAME)
    assert kdb.compiles(variant, 2, *options, "--tag=t", "--shared", shared) == 1
    assert published(kdb, shared / "t") == contents(samples.many(2))
    assert kdb.compiles(kdb.rebuild("stock-2026", "newer", NEWER), 4, *options) == 0


def test_ranks_of_two_libraries_that_start_together_never_mix(kdb, samples, userdb):
    names = [kdb.rebuild("stock", name) for name in "ab"] * 3

    def rank(name):
        kdb("run", "--no-fuse", "--userdb", userdb, kdb.top / name / "bin/client", "gfx942", 304, 2,
            env={"STANDIN_ARGS": name})

    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(rank, names))
    assert sorted("".join(args[0] for _, args in live_rows(database))
                  for database in userdb.rglob(NAME)) == ["aa", "bb"]


def test_a_record_of_version_1_is_read_and_written(kdb, samples, userdb):
    make_store(userdb / NAME, samples.many(1))
    shutil.copy(FIXTURE, userdb / RECORD)
    assert kdb.compiles("stock", 1, "--userdb", userdb, "--tag=torch 2.6") == 0
    assert kdb.compiles("stock", 1, "--userdb", userdb) == 1
    kdb.client("stock", 0, "--tag=torch 2.6")
    heading, _, *rest = FIXTURE.read_text().splitlines()
    assert (kdb.users / "torch 2.6" / RECORD).read_text().splitlines() == [
        heading, f"build {identity(kdb, 'stock')}", *rest]


@pytest.mark.parametrize("text", ["", "kdbfs-userdb 2\n", "kdbfs-userdb 1\nbuil"])
def test_a_record_that_cannot_be_read_keeps_its_kernels_apart(kdb, samples, userdb, text):
    make_store(userdb / NAME, samples.many(1))
    (userdb / RECORD).write_text(text)
    result = kdb.client("stock", 1, "--userdb", userdb)
    assert result.stdout == "compiles=1\n" and RECORD in warnings(result.stderr)[0]
    assert (userdb / RECORD).read_text() == text


@pytest.mark.parametrize("script", ["true", "{}/bin/client gfx942 304 3"], ids=["none", "another"])
def test_a_wrong_guess_neither_publishes_nor_claims_the_userdb(kdb, samples, userdb, shared,
                                                               script):
    make_store(userdb / NAME, samples.many(2))
    real = kdb.rebuild("stock", "real", NEWER)
    kdb("run", "--userdb", userdb, "--shared", shared, "sh", "-c", script.format(kdb.top / real),
        env={"ROCM_PATH": str(kdb.install("stock"))})
    assert list(shared.iterdir()) == []
    assert kdb.compiles(real, 2, "--userdb", userdb) == 0


@pytest.mark.parametrize("killed", [False, True], ids=["ends", "killed"])
def test_what_another_library_saved_there_is_set_aside(kdb, samples, userdb, shared, killed):
    """Without LD_AUDIT it cannot be turned away, and kdb learns of it only from /proc."""
    options, other = ["--userdb", userdb, "--tag=t"], kdb.rebuild("stock", "other", NEWER)
    assert kdb.compiles("stock", 1, *options) == 1
    script = f"""unset LD_AUDIT
        LD_PRELOAD={kdb.top / other}/lib/libMIOpen.so sleep 20 >&- 2>&- &
        {kdb.top / other}/bin/client gfx942 304 3
        while kill -0 $! && ! test -e {userdb}/.run/distrusted; do sleep 0.01; done
        kill $!; {"kill -KILL $PPID" if killed else ""}"""
    kdb("run", *options, "--shared", shared, "--miopen", kdb.top / "stock/lib/libMIOpen.so",
        "sh", "-c", script, check=False)
    assert published(kdb, shared / "t") == {}
    kdb("run", *options, "--shared", shared, "true")
    assert published(kdb, shared / "t") == live_rows(userdb / NAME) == contents(samples.many(1))
    assert len(ignored_rows(userdb / NAME)) == 2


def test_a_run_that_never_starts_claims_nothing(kdb, samples, userdb):
    make_store(userdb / NAME, samples.many(1))
    result = kdb("run", "--userdb", userdb, "--source", kdb.top / "typo.kdb", "true", check=False,
                 env={"ROCM_PATH": str(kdb.install("stock"))})
    assert result.returncode == 1
    assert kdb.compiles(kdb.rebuild("stock", "real"), 1, "--userdb", userdb) == 0
