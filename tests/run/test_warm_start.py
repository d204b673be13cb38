"""kdb run starts from the cache that the job would have had bare, and only reads it."""


import os

import pytest

from launcher import BUILDS, EMBEDDED, ROUTES, kdb_fixture, warnings  # noqa: F401
from miopen import connect, live_rows, load, make_store, save
from statfs import GPFS, build_statfs
from sandbox import AS_ROOT
from support import read_files, run

NAME = "gfx942130.ukdb"


def served(kdb, kernel, *options):
    """What a stock MIOpen would load under kdb run."""
    copy = kdb.top / "served"
    copy.mkdir(exist_ok=True)
    kdb("run", "--miopen", kdb.install("stock") / "lib/libMIOpen.so", *options, "sh", "-c",
        'cat "$MIOPEN_SYSTEM_DB_PATH/gfx942.kdb" >"$0"', copy / "gfx942.kdb")
    return load(kernel, copy / "gfx942.kdb")


@ROUTES
@pytest.mark.parametrize("variant", BUILDS)
def test_a_warm_job_stays_warm_and_its_cache_is_not_written(kdb, samples, variant, route):
    make_store(kdb.own_cache / NAME, samples.many(3))
    make_store(kdb.own_cache.with_name("9.9.9.newer") / NAME, samples.many(5))
    before = read_files(kdb.own_cache.parent)
    assert kdb.compiles(variant, 4, *route) == 1
    elsewhere = ["--userdb", kdb.top / "u", "--source", make_store(kdb.top / "gfx942.kdb")]
    assert kdb.compiles(variant, 5, *route, *elsewhere) == 2
    assert read_files(kdb.own_cache.parent) == before


@pytest.mark.parametrize("variant", ["stock", "stock-2026", "file-cache", "file-cache-2026"])
def test_a_custom_cache_counts_in_each_layout(kdb, variant):
    kdb.env["MIOPEN_CUSTOM_CACHE_DIR"] = str(kdb.top / "my: cache")
    assert kdb.bare(variant, 3) == 3
    before = read_files(kdb.top / "my: cache")
    assert [kdb.compiles(variant, 4) for _ in range(2)] == [1, 0]
    assert read_files(kdb.top / "my: cache") == before


def test_a_custom_cache_gives_nothing_of_another_version(kdb, samples):
    kdb.env["MIOPEN_CUSTOM_CACHE_DIR"] = str(kdb.top / "custom")
    for place in (".", "9.9.9.newer"):
        make_store(kdb.top / "custom" / place / NAME, samples.many(2))
    assert kdb.compiles("stock-2026", 2) == 2


@ROUTES
def test_an_override_for_this_gpu_outranks_the_stores(kdb, samples, route):
    [kernel] = samples.many(1)
    kdb.env.update(MIOPEN_DEVICE_ARCH="gfx942", MIOPEN_DEVICE_CU="38")
    make_store(kdb.install("stock") / "share/miopen/db/gfx942.kdb", [kernel])
    make_store(kdb.own_cache / NAME, [kernel])
    make_store(kdb.own_cache / "gfx942_38.ukdb", [kernel.but(code=samples.tuned)])
    assert served(kdb, kernel, *route) == samples.tuned


def test_the_userdb_outranks_it(kdb, samples):
    [kernel] = samples.many(1)
    make_store(kdb.own_cache / NAME, [kernel.but(code=samples.tuned)])
    make_store(kdb.top / "u" / NAME, [kernel])
    assert kdb.compiles(EMBEDDED, 1, "--userdb", kdb.top / "u") == 0


@ROUTES
def test_damage_in_it_costs_only_what_is_damaged(kdb, samples, route):
    with connect(make_store(kdb.own_cache / NAME, samples.many(3))) as db:
        db.execute("UPDATE kern_db SET kernel_hash = printf('%032d', 0) WHERE id = 1")
    (kdb.own_cache / "gfx90a68.ukdb").write_text("no database\n" * 100)
    (kdb.own_cache / "gfx90878.ukdb").touch()
    before = read_files(kdb.own_cache)
    result = kdb.client("stock", 3, *route)
    assert result.stdout == "compiles=1\n" and "gfx90a68.ukdb" in warnings(result.stderr)[0]
    assert read_files(kdb.own_cache) == before


@ROUTES
def test_a_lock_on_it_stops_no_job(kdb, samples, route):
    with connect(make_store(kdb.own_cache / NAME, samples.many(2))) as db:
        db.execute("BEGIN IMMEDIATE")
        assert kdb.compiles("stock", 2, *route) == 0
    with connect(make_store(kdb.own_cache / "gfx90a68.ukdb")) as db:
        db.executescript("PRAGMA locking_mode=EXCLUSIVE; BEGIN EXCLUSIVE")
        assert kdb.compiles("stock", 2, *route) == 0


@pytest.mark.preloads
def test_on_a_network_its_shared_memory_is_left_alone(kdb, samples):
    """On GPFS, which MIOpen takes for a local disk, another node may have the database open."""
    build_statfs(kdb.top / "gpfs.so", GPFS, "/.cache/miopen")
    database, client = make_store(kdb.own_cache / NAME), kdb.install("stock") / "bin/client"
    kdb.env["ASAN_OPTIONS"] += ":verify_asan_link_order=0"
    with connect(database) as db:
        db.execute("SELECT * FROM kern_db").fetchall()
        save(database, samples.many(1)[0])
        result, trace = kdb.traced(["-e", "trace=openat", "-E", f"LD_PRELOAD={kdb.top}/gpfs.so"],
                                   client, "gfx942", 304, 1)
    assert result.stdout == "compiles=0\n" and f"{database}-shm" not in trace


def test_another_users_database_in_a_temporary_directory_is_not_served(kdb, samples):
    kdb.env["MIOPEN_CUSTOM_CACHE_DIR"] = str(kdb.top / "public")
    run(*AS_ROOT, "chown", "1234:1234", make_store(kdb.top / "public" / NAME, samples.many(1)))
    (kdb.top / "public").chmod(0o1777)
    assert kdb.compiles("stock", 1) == 1


@ROUTES
@pytest.mark.parametrize("variant", ["stock", "stock-2026"])
def test_it_may_be_the_userdb_itself(kdb, variant, route):
    kdb.env["MIOPEN_CUSTOM_CACHE_DIR"] = str(kdb.top / "u")
    (kdb.top / "shared").mkdir()
    assert kdb.bare(variant, 2) == 2
    result = kdb.client(variant, 3, "--userdb", kdb.top / "u", "--shared", kdb.top / "shared",
                        *route)
    assert result.stdout == "compiles=1\n" and not warnings(result.stderr)
    assert "published 3 kernels" in result.stderr and kdb.bare(variant, 3) == 0


@ROUTES
def test_it_may_be_a_version_directory_of_the_userdb(kdb, route):
    assert kdb.bare("stock", 2) == 2
    assert kdb.compiles("stock", 2, "--userdb", kdb.own_cache.parent, *route) == 0


@ROUTES
@pytest.mark.parametrize("variant", ["stock", EMBEDDED])
def test_a_run_inside_a_run_is_as_warm(kdb, samples, variant, route):
    make_store(kdb.own_cache / NAME, samples.many(2))
    # The inner kdb gets the preloaded library, which AddressSanitizer wants behind its own.
    kdb.env["ASAN_OPTIONS"] += ":verify_asan_link_order=0"
    outer = ["--miopen", kdb.install(variant) / "lib/libMIOpen.so", *route, kdb.program, "run"]
    inner = [*route, kdb.top / variant / "bin/client", "gfx942", 304, 3]
    results = [kdb("run", *outer, *inner) for _ in range(2)]
    assert [result.stdout for result in results] == ["compiles=1\n", "compiles=0\n"]
    assert not warnings(results[0].stderr)


def test_a_run_inside_that_of_another_library_gets_only_its_own_kernels(kdb, samples):
    newer = kdb.rebuild("stock", "newer", "3.3.1.standin")
    make_store(kdb.install("stock") / "share/miopen/db/gfx942.kdb", samples.many(4))
    assert [kdb.compiles("stock", 5), kdb.bare(newer, 2)] == [1, 2]
    result = kdb("run", "--miopen", kdb.top / "stock/lib/libMIOpen.so", kdb.program, "run",
                 kdb.top / newer / "bin/client", "gfx942", 304, 5)
    assert result.stdout == "compiles=3\n"


@pytest.mark.parametrize("userdb", ["u", ".cache"])
def test_no_key_that_it_has_is_published(kdb, samples, userdb):
    """Its rows may be overrides, and so may the userdb's for the same keys."""
    alone, both, new = samples.many(3)
    userdb = kdb.own_cache.parents[2] / userdb
    make_store(kdb.own_cache / NAME, [alone, both])
    make_store(userdb / NAME, [both])
    assert kdb.compiles("stock", 3, "--userdb", userdb, "--tag=t", "--shared", kdb.top) == 1
    kdb("merge", kdb.top / "t", "-o", kdb.top / "gfx942.kdb")
    assert list(live_rows(kdb.top / "gfx942.kdb")) == [(new.name, new.args)]


@ROUTES
@pytest.mark.parametrize("opened, other", [
    ("gfx942130.kdb", "gfx942.kdb"), ("gfx942.kdb", "gfx942-old.kdb"), ("gfx942.kdb", "backup.kdb"),
    ("gfx942.kdb", "gfx942104.kdb")])
def test_of_two_system_stores_the_one_that_miopen_opens_wins(kdb, samples, route, opened, other):
    db, (first, second) = kdb.install("stock") / "share/miopen/db", samples.many(2)
    make_store(db / opened, [first])
    make_store(db / other, [first.but(code=samples.tuned), second])
    kdb.env["MIOPEN_DEVICE_CU"] = "304"
    assert kdb.compiles("stock", 2, *route) == 0


@pytest.mark.parametrize("variant, pattern", [("stock", "*.kdb"), ("embedded-6.2-cxx11", "*.o")])
def test_a_served_file_that_was_damaged_is_written_again(kdb, samples, variant, pattern):
    first, second = samples.many(2)
    make_store(kdb.install(variant) / "share/miopen/db/gfx942.kdb", [first])
    make_store(kdb.own_cache / "gfx942130.ukdb", [second])
    options = ["--no-fuse", "--source", f"{kdb.own_cache}:{kdb.top}/{variant}/share/miopen/db"]
    assert kdb.compiles(variant, 2, *options) == 0
    copies = [path for path in kdb.users.glob(f"*/.run/**/{pattern}") if not path.is_symlink()]
    for path in copies:
        path.chmod(0o644)
        os.truncate(path, 5000)
        path.chmod(0o444)
    assert copies and kdb.compiles(variant, 2, *options) == 0
