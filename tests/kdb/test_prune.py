"""kdb cache and kdb prune."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest

import records
from launcher import VERSION, build_id, contents, kdb_fixture, warnings  # noqa: F401
from miopen import connect, ignored_rows, live_rows, make_store
from packs import read_pack
from shared_packs import PackDir, published_name
from shared_site import site_fixture  # noqa: F401
from support import MIB, noise, read_files, run
from usage import bulky, days_ago, let_days_pass, recorded

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"
OLD = "3.1.0.standin"


def caches(kdb, *words):
    return json.loads(kdb("cache", "--json", *words).stdout)


def database_of(kdb, variant="stock"):
    return kdb.users / build_id(kdb.top / variant / "lib/libMIOpen.so.1") / "gfx942130.ukdb"


@pytest.fixture
def home(kdb):
    return Path(kdb.env["HOME"])


def test_cache_names_each_by_its_version_and_library_and_changes_nothing(kdb, home, samples):
    kdb.compiles(kdb.rebuild("stock", "old", OLD), 2)
    let_days_pass(home, 40)
    kdb.compiles("stock", 3)
    make_store(kdb.own_cache.with_name("2.9.0.") / "gfx90a68.ukdb", samples.many(5))
    let_days_pass(kdb.own_cache.with_name("2.9.0."), 400)
    records.write(home / ".config/miopen", find=[records.find_line(8), records.find_line(9)])
    found = caches(kdb)
    assert [(c["kind"], c["version"], c["gpus"], c["kernels"], c["records"],
             days_ago(c["last_use"])) for c in found] == [
        ("run", VERSION, ["gfx942"], 3, 2, 0), ("run", OLD, ["gfx942"], 2, 0, 40),
        ("miopen", "2.9.0.", ["gfx90a"], 5, 0, 400)]
    assert found[1]["library"].startswith(f"{kdb.top}/old/lib/libMIOpen.so")
    assert found[2]["size"] == Path(found[2]["directory"], "gfx90a68.ukdb").stat().st_size
    table = kdb("cache").stdout
    assert "40 days ago" in table and database_of(kdb).parent.name not in table
    assert caches(kdb) == found


def test_cache_lists_a_shared_directory_and_a_userdb(kdb, site):
    assert "no cache there" in kdb("cache", site.top).stderr
    records.write(kdb.top / "a/tuning", find=[records.find_line(8)])
    site.job("a", 3)
    kdb.compiles(kdb.rebuild("stock", "old", OLD), 2, "--shared", site.top)
    assert {(c["kind"], c["tag"], c["version"], c["kernels"], c["records"])
            for c in caches(kdb, site.top)} == {("shared", "t", VERSION, 3, 1),
                                                ("shared", None, OLD, 2, 0)}
    for directory in (site.directory, kdb.top / "a"):
        assert [c["directory"] for c in caches(kdb, directory)] == [str(directory)]


def test_every_release_reads_the_kept_record_of_use(kdb, site, samples):
    PackDir(site.directory).publish(samples.many(3), published_name(0))
    (site.directory / ".use").mkdir()
    shutil.copy(FIXTURES / "version-1.use", site.directory / ".use")
    (site.directory / ".use/later.use").write_text("kdbfs-use 2\nversion 9\n")
    (site.directory / ".use/cut.use").write_text("kdbfs-use 1\ntime 1800000000\nversion 8")
    os.utime(site.packs()[0])
    [cache] = caches(kdb, site.top)
    assert (cache["version"], cache["library"]) == ("3.4.0.", "/opt/rocm 100%/lib/libMIOpen.so.1")
    kdb("prune", site.top, "--older-than", "1y")
    assert contents(read_pack(*site.packs())) == contents(samples.many(3)[2:])
    assert (site.directory / ".use/later.use").exists()


@pytest.mark.parametrize("words, status, message", [
    (["--older-than", "30"], 2, "not an age"), (["--older-than", "-1d"], 2, "not an age"),
    (["--max-size", "much"], 2, "not a size"), (["/no/such"], 1, "/no/such: No such file"),
    ([__file__], 1, "not a directory"), ([""], 1, "DIR is empty")])
def test_a_wrong_call_is_refused(kdb, words, status, message):
    result = kdb("prune", *words, check=False)
    assert result.returncode == status and message in result.stderr


def test_without_a_limit_it_drops_nothing_and_gives_free_pages_back(kdb, home, samples):
    database = make_store(kdb.own_cache / "gfx942130.ukdb", samples.many(300), "raw")
    with connect(database) as db:
        db.execute("DELETE FROM kern_db WHERE id > 10")
    let_days_pass(home, 900)
    size = database.stat().st_size
    assert "giving back unused space" in kdb("prune").stdout
    assert database.stat().st_size < size / 15 and live_rows(database) == contents(samples.many(10))


def test_older_than_drops_idle_versions_whole_and_then_unused_kernels(kdb, home, samples):
    kdb.compiles(kdb.rebuild("stock", "old", OLD), 2)
    make_store(kdb.own_cache.with_name(OLD) / "gfx942130.ukdb", samples.many(2))
    kdb.compiles("stock", 6)
    let_days_pass(home, 40)
    assert kdb.compiles("stock", 2) == 0
    before = read_files(home)
    planned = kdb("prune", "--older-than", "30d", "--dry-run", "-v").stdout
    assert read_files(home) == before and "freed" not in planned
    assert f"{OLD} (kdb run): would drop the cache, with 2 kernels, last used 40 days" in planned
    assert [k.path in planned.split(VERSION)[1] for k in samples.many(6)] == [0, 0, 1, 1, 1, 1]
    assert "freed nothing" in kdb("prune", "--older-than", "6w").stdout

    done = kdb("prune", "--older-than", "30d").stdout
    assert f"{VERSION} (kdb run): dropping 4 of 6 kernels, last used 40 days ago" in done
    assert list(kdb.users.iterdir()) == [database_of(kdb).parent]
    assert not kdb.own_cache.with_name(OLD).exists()
    assert live_rows(database_of(kdb)) == contents(samples.many(2))
    assert len(recorded(database_of(kdb).parent / ".run")) == 2
    assert ": compiled 4 kernels" in kdb.client("stock", 6).stderr


def test_max_size_drops_by_last_use_and_where_that_is_unknown_by_age(kdb, home, samples):
    bulk = bulky(samples, 20, 100_000)
    own = make_store(kdb.own_cache / "gfx942130.ukdb", samples.many(2) + bulk, "bzip2")
    let_days_pass(home, 3)
    assert kdb.compiles("stock", 2) == 0
    assert not warnings(kdb("prune", "--max-size", "1M").stderr)
    assert 0.8 * MIB < sum(cache["size"] for cache in caches(kdb)) <= MIB
    left = live_rows(own)
    assert left == contents(samples.many(2) + bulk[22 - len(left):])


def test_pruning_a_userdb_keeps_the_uses_of_kernels_in_miopens_own_cache(kdb, home, samples):
    own = make_store(kdb.own_cache / "gfx942130.ukdb", samples.many(2))
    for count, days in [(4, 40), (2, 10), (1, 0)]:
        kdb.compiles("stock", count)
        let_days_pass(home, days)
    assert "dropping 2 of 2 kernels" in kdb("prune", "--older-than", "30d").stdout
    kdb("prune", "--older-than", "30d")
    assert live_rows(own) == contents(samples.many(2))


def test_a_build_with_a_file_for_each_kernel_is_pruned_by_their_times(kdb, home):
    assert kdb.bare("file-cache", 2) == 2
    let_days_pass(home, 40)
    assert kdb.bare("file-cache", 3) == 1 and caches(kdb)[0]["kernels"] == 3
    kdb("prune", "--older-than", "30d")
    assert kdb.bare("file-cache", 3) == 2


def test_overrides_drafts_and_the_users_own_files_stay(kdb, home, mount, samples):
    kdb.compiles("stock", 5)
    database, (written, put, of_system, drafted, _) = database_of(kdb), samples.many(5)
    make_store(kdb.top / "stock/share/miopen/db/gfx942.kdb", [of_system.but(code=samples.tuned)])
    tree = mount(database)
    (tree / written.path).write_bytes(samples.new_conv)
    (tree / drafted.path).write_bytes(samples.new_conv[:100])
    (tree / "gfx942/notes.txt").write_text("mine")
    tree.stop()
    kdb("put", database, samples.file("new_conv"), put.path)
    others = [make_store(database.with_name("backup.ukdb"), samples.many(1)),
              records.write(database.parent / "results", find=["1"])]
    let_days_pass(home, 400)
    result = kdb("prune", "--max-size", "0", "--older-than", "1d")
    assert "5 of your own stay" in result.stdout and "above --max-size" in result.stderr
    assert live_rows(database) == contents(
        [written.but(code=samples.new_conv), put.but(code=samples.new_conv), of_system])
    assert sorted(ignored_rows(database)) == [b"mine", samples.new_conv[:100]]
    assert all(path.exists() for path in [*others, database.with_name(".miopen-identity")])


def test_overrides_that_are_stored_raw_or_made_by_a_rename_stay(kdb, mount, samples):
    kdb.compiles("stock", 4)
    database, (raw, moved, replaced, _) = database_of(kdb), samples.many(4)
    tree = mount(database)
    (tree / raw.path).write_bytes(noise(5000, 1))
    (tree / moved.path).rename(tree / replaced.path)
    tree.stop()
    kdb("prune", "--max-size", "0")
    assert live_rows(database) == contents([raw.but(code=noise(5000, 1)),
                                            replaced.but(code=moved.code)])


def test_a_userdb_stays_to_tell_which_rows_of_miopens_own_cache_override(kdb, home, samples):
    (override,) = samples.many(1)
    make_store(kdb.install("stock") / "share/miopen/db/gfx942.kdb",
               [override.but(code=samples.tuned)])
    own = make_store(kdb.own_cache / "gfx942130.ukdb", [override])
    kdb.compiles("stock", 2)
    let_days_pass(home, 100)
    assert "dropping the cache, with 1 kernel" in kdb("prune", "--older-than", "90d").stdout
    let_days_pass(home, 100)
    assert "dropping" not in kdb("prune", "--older-than", "90d").stdout
    assert live_rows(own) == contents([override])


def test_other_programs_files_with_the_names_of_ours_stay(kdb, site):
    records.write(kdb.top / "a/tuning", find=[records.find_line(8)])
    site.job("a", 2)
    foreign = [site.top / name for name in (
        "x/.use/sub/notes", "y/.use", "z/.run/running", "z/.run/configs/train.xml",
        "t/.use/README", "t/tuning/mine.kdbt")] + [kdb.top / "a/.run/train.run.xml"]
    for path in foreign:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    for top in (site.top, kdb.top / "a"):
        let_days_pass(top, 100)
        result = kdb("prune", top, "--older-than", "90d")
        assert "dropping the cache, with 2 kernels and 1 record," in result.stdout
        assert {p for p in top.rglob("*") if p.is_file()} == {p for p in foreign
                                                              if top in p.parents}


def test_links_to_miopens_own_files_go_with_their_userdb(kdb, home):
    kdb.bare("file-cache", 2)
    kdb.compiles("file-cache", 2)
    let_days_pass(home, 100)
    kdb("prune", "--older-than", "90d")
    assert not list(kdb.users.iterdir())


def test_a_prune_does_not_make_a_shared_cache_look_used(kdb, site, samples):
    PackDir(site.directory).publish(bulky(samples, 10, 50_000), published_name(0))
    let_days_pass(site.top, 20)
    assert " of 10 kernels" in kdb("prune", site.top, "--max-size", "300K").stdout
    assert days_ago(caches(kdb, site.top)[0]["last_use"]) == 20


def test_inside_a_job_its_own_mount_is_not_taken_for_the_system_store(kdb, samples):
    kdb.compiles("stock", 3)
    userdb = database_of(kdb).parent
    make_store(userdb / "gfx90a68.ukdb", [samples.kernel("naive_conv", "gfx90a")])
    result = kdb("run", "--miopen", kdb.top / "stock/lib/libMIOpen.so", "--", kdb.program, "prune",
                 userdb, "--max-size", "0")
    assert "dropping 4 of 4 kernels" in result.stdout


def test_a_running_job_keeps_its_cache_and_goes_on_saving(kdb, home, samples):
    prefix = kdb.install("stock")
    job, _ = kdb.start("--miopen", prefix / "lib/libMIOpen.so", "sh", "-c",
                       '"$0" gfx942 304 3; read -r line; "$0" gfx942 304 4', prefix / "bin/client")
    let_days_pass(home, 400)
    assert caches(kdb)[0]["running"] and "running" in kdb("cache").stdout
    assert "dropping 3 of 3 kernels" in kdb("prune", "--max-size", "0").stdout
    assert job.communicate("\n")[0] == "compiles=4\n"
    assert live_rows(database_of(kdb)) == contents(samples.many(4))


def test_a_database_that_miopen_has_open_is_emptied_and_not_removed(kdb, home, samples):
    database = make_store(kdb.own_cache / "gfx942130.ukdb", samples.many(3))
    with connect(database) as db:
        db.execute("SELECT count(*) FROM kern_db").fetchall()
        let_days_pass(home, 400)
        kdb("prune", "--older-than", "1d")
        assert database.exists() and db.execute("SELECT * FROM kern_db").fetchall() == []


def test_a_shm_file_that_nobody_has_open_keeps_no_database(kdb, home, samples):
    database = make_store(kdb.own_cache / "gfx942130.ukdb", samples.many(3))
    for suffix in ("-shm", "-wal"):
        Path(f"{database}{suffix}").touch()
    let_days_pass(home, 400)
    kdb("prune", "--older-than", "1d")
    assert not kdb.own_cache.exists()


def test_a_store_that_cannot_be_read_is_named_and_left(kdb, home, samples):
    damaged = kdb.own_cache / "gfx90a68.ukdb"
    make_store(kdb.own_cache / "gfx942130.ukdb", samples.many(3))
    damaged.write_bytes(b"no database")
    let_days_pass(home, 400)
    result = kdb("prune", "--older-than", "1d", check=False)
    assert result.returncode == 1 and f"{damaged}: " in result.stderr
    assert read_files(kdb.own_cache) == {damaged.name: b"no database"}


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["database", "pack"])
def test_a_prune_that_is_killed_at_any_sync_or_removal_loses_nothing_else(kdb, site, samples, kind):
    site.job("a", 6)
    top = site.top if kind == "pack" else kdb.top / "a"
    let_days_pass(top, 40)
    for record in (kdb.top / "a/.run").glob("published-uses-*"):
        record.unlink()
    site.job("a", 2)
    shutil.copytree(top, kdb.top / "copy", symlinks=True)
    for call in ("fsync", "fdatasync", "unlink", "unlinkat", "ftruncate"):
        for turn in range(1, 100):
            shutil.rmtree(top)
            shutil.copytree(kdb.top / "copy", top, symlinks=True)
            result = run("strace", "-fo", os.devnull, "-e", f"trace={call}", "-e",
                         f"inject={call}:signal=KILL:when={turn}", kdb.program, "prune", top,
                         "--older-than", "30d", env=kdb.env, check=False)
            left = PackDir(site.directory).tree().values() if kind == "pack" else live_rows(
                site.database("a")).values()
            assert {k.code for k in samples.many(2)} <= set(left)
            if result.returncode != -signal.SIGKILL:
                assert result.returncode == 0 and len(left) == 2
                break


def test_a_shared_directory_loses_unused_kernels_and_no_node_brings_them_back(kdb, site, samples):
    site.job("a", 5)
    kdb.compiles(kdb.rebuild("stock", "old", OLD), 2, "--shared", site.top)
    mine = PackDir(site.directory).publish([samples.novel], f"fixes-{'8c0f' * 10}")
    let_days_pass(site.top, 40)
    assert site.job("b", 2).stdout == "compiles=0\n"
    assert "dropping 3 of 6 kernels" in kdb("prune", site.top, "--older-than", "30d").stdout
    assert os.listdir(site.top) == ["t"] and mine.exists()
    assert site.job("a", 6).stderr.endswith("published 1 kernel and 0 records\n")
    assert site.published() == contents([*samples.many(2), samples.many(6)[5], samples.novel])
    assert site.job("b", 3).stderr.endswith("published 1 kernel and 0 records\n")
