"""kdb doctor: each fault is named, its printed cure is run, and MIOpen then has its kernel."""

import bz2
import gzip
import json
import lzma
import os
import shutil
import subprocess

import pytest
import zstandard

from clinic import clinic_fixture, kinds, notes  # noqa: F401
from damage import update
from miopen import connect, make_store
from sandbox import ROOT, STRANGER, USER
from statfs import GPFS, NFS, WEKAFS
from support import noise, run

LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"5e" * 32 + b"\nsize 2080768\n"
DVC = b"outs:\n- md5: " + b"5e" * 16 + b"\n  size: 2080768\n  path: gfx942.kdb.bz2\n"
WARNING = ("MIOpen(HIP): Warning [SQLiteBase] Missing system database file: {} Performance may "
           "degrade. Please follow instructions to install: "
           "https://github.com/ROCm/MIOpen#installing-miopen-kernels-package")
WHEEL = "embedded-5.4-oldabi"


@pytest.fixture
def good(clinic, samples):
    """A valid store that lies where no MIOpen looks."""
    return make_store(clinic.box.top / "good.kdb", samples.system)


def tuning(path):
    with connect(path, "rwc") as db:
        db.executescript("CREATE TABLE config(id); CREATE TABLE perf_db(id)")


def test_a_healthy_installation_has_no_finding(clinic, samples):
    make_store(clinic.db / "gfx942130.kdb", samples.system)
    make_store(clinic.cache / "gfx942130.ukdb", [samples.novel])
    report = clinic.doctor()
    assert report["findings"] == []
    assert report["expected"] == [{"arch": "gfx942", "cu": 304}]
    assert "3 kernels" in notes(report)["system-store"]["text"]
    assert notes(report)["user-database"]["subject"] == f"{clinic.cache}/gfx942130.ukdb"
    assert clinic.run("kdb", "doctor").stdout.endswith("No problem found.\n")
    assert clinic.job() == "loads"


# "Missing system database file", though the file is there


def test_an_embedded_build_comes_first_and_kdb_run_cures_it(clinic):
    library = clinic.wheel(WHEEL)
    (clinic.db / "gfx942.kdb").write_bytes(LFS)
    shutil.copy(clinic.build / "standin/client", clinic.bin)
    clinic.script("jobs", f"client {library} gfx942 304 3\nkdb doctor >/dev/null")
    clinic.env["SHELL"] = clinic.bin / "jobs"
    clinic.allow_preloading()
    finding = clinic.finding("embedded")
    assert finding["subject"] == str(library)
    assert [clinic.run("bash", "-c", finding["cure"]).stdout for _ in range(2)] == [
        "compiles=3\n", "compiles=0\n"
    ]


def test_an_embedded_build_must_not_have_the_system_path(clinic):
    clinic.wheel(WHEEL)
    clinic.env["MIOPEN_SYSTEM_DB_PATH"] = clinic.db
    clinic.paste(clinic.doctor()["findings"][1]["cure"])
    clinic.finding("embedded")


@pytest.mark.parametrize("variant, problems, verdict", [
    (WHEEL, ["embedded"], "can-attach"),
    ("hidden", ["embedded-hidden"], "cannot-attach"),
    ("stock", [], "can-attach"),
    ("stock-2026", [], "cannot-attach"),
])
def test_a_library_is_told_whether_preloading_can_attach(clinic, samples, variant, problems,
                                                         verdict):
    library = clinic.install(variant, clinic.home / "other")
    make_store(clinic.home / "other/share/miopen/db/gfx942130.kdb", samples.system)
    for arguments in ([library], ["--miopen", library]):
        report = clinic.doctor(*arguments)
        assert kinds(report) == problems
        assert "miopen::LoadBinary" in notes(report)[verdict]["text"]


@pytest.mark.parametrize("tool, name, pointer", [
    ("git", "gfx942.kdb", LFS), ("git", "gfx942.kdb.bz2", LFS), ("dvc", "gfx942.kdb.bz2.dvc", DVC),
], ids=["lfs", "lfs-bz2", "dvc"])
def test_a_pointer_is_pulled(clinic, good, tool, name, pointer):
    (clinic.rocm / f".{tool}").mkdir()
    (clinic.db / name).write_bytes(pointer)
    accept = 'test "$1 $3 $4" = "-C lfs pull"; cd "$2"' if tool == "git" else 'test "$*" = pull'
    fetch = "bzip2" if ".bz2" in name else "cat"
    clinic.script(tool, f"{accept}\n{fetch} <{good} >{name.removesuffix('.dvc')}")
    assert "pointer" in clinic.cures("pointer")


def package(clinic, good):
    clinic.script("sudo", 'exec "$@"')
    clinic.script("apt-get", 'test "$*" = "install --reinstall miopen-hip-gfx942kdb"\n'
                             f"cp {good} /opt/rocm/share/miopen/db/gfx942.kdb")


@pytest.mark.parametrize("kind, content, symptom", [
    ("pointer", LFS, "compiles"),
    ("too-small", b"", "compiles"),
    ("too-small", b"404: Not Found\n", "compiles"),
    ("not-a-store", noise(4096), "file is not a database"),
], ids=["copied-pointer", "empty", "short", "noise"])
def test_a_useless_file_is_kept_aside_for_the_package(clinic, good, kind, content, symptom):
    (clinic.db / "gfx942130.kdb").write_bytes(content)
    package(clinic, good)
    clinic.cures(kind, symptom=symptom)
    assert (clinic.db / "gfx942130.kdb.old").read_bytes() == content


def test_a_pointer_to_an_archive_is_named_outside_its_repository_too(clinic, good):
    (clinic.db / "gfx942.kdb.bz2").write_bytes(LFS)
    package(clinic, good)
    assert "gfx942.kdb.bz2 is a Git LFS pointer" in clinic.cures("no-store")


def test_a_file_that_cannot_be_opened_gets_its_mode_back(clinic, samples):
    make_store(clinic.db / "gfx942130.kdb", samples.system).chmod(0)
    assert "Permission denied" in clinic.cures("unreadable")


def test_a_directory_that_cannot_be_entered_gets_its_mode_back(clinic, samples):
    make_store(clinic.db / "gfx942130.kdb", samples.system)
    clinic.db.chmod(0)
    clinic.paste(clinic.finding("unreadable")["cure"])
    assert clinic.doctor()["findings"] == []
    assert clinic.job() == "loads"


def test_another_users_unreadable_store_takes_sudo(clinic, samples):
    store = make_store(clinic.db / "gfx942130.kdb", samples.system)
    store.chmod(0o600)
    clinic.settle()
    clinic.box.give(ROOT, store)
    sudo, command = clinic.finding("unreadable")["cure"].split(" ", 1)
    assert sudo == "sudo"
    clinic.root("sh", "-c", command)
    assert clinic.doctor()["findings"] == []
    assert clinic.job() == "loads"


def test_a_link_to_nothing_is_replaced(clinic, good):
    (clinic.db / "gfx942.kdb").symlink_to("gone")
    package(clinic, good)
    clinic.cures("broken-link")


# A slow start with no warning


def test_with_no_store_for_this_gpu_the_package_is_installed(clinic, samples, good):
    make_store(clinic.db / "gfx90a.kdb", [samples.kernel("spill", "gfx90a")])
    package(clinic, good)
    assert "gfx942, 304 CUs" in clinic.cures("no-store")


@pytest.mark.parametrize("kind, name, words", [
    ("other-cu", "gfx942e4.kdb", "228 CUs"), ("other-name", "GFX942 (1).kdb", "another name"),
])
def test_a_store_under_another_name_is_linked(clinic, samples, kind, name, words):
    make_store(clinic.db / name, samples.system)
    assert words in clinic.cures(kind)


@pytest.mark.parametrize("extension, pack", [("bz2", bz2.compress), ("zst", zstandard.compress),
                                             ("gz", gzip.compress), ("xz", lzma.compress)])
def test_a_store_that_is_only_there_compressed_is_unpacked(clinic, good, extension, pack):
    (clinic.db / f"gfx942.kdb.{extension}").write_bytes(pack(good.read_bytes()))
    clinic.cures("only-compressed")


def test_a_wheel_gets_a_link_to_rocms_store(clinic, samples):
    clinic.wheel("stock")
    make_store(clinic.db / "gfx942.kdb", samples.system)
    assert "/opt/rocm/share/miopen/db/gfx942.kdb" in clinic.cures("elsewhere")


def test_a_disabled_cache_is_switched_on(clinic, samples):
    make_store(clinic.db / "gfx942130.kdb", samples.system)
    clinic.env["MIOPEN_DISABLE_CACHE"] = "1"
    clinic.paste(clinic.finding("cache-disabled")["cure"])
    assert clinic.doctor()["findings"] == []


def test_a_warm_cache_needs_no_store(clinic, samples):
    clinic.finding("no-store")
    assert clinic.job() == "compiles"
    report = clinic.doctor()
    assert report["findings"] == [] and "warm" in notes(report)["store-not-needed"]["text"]


def test_a_wheel_is_offered_no_package(clinic):
    clinic.wheel("stock")
    clinic.finding("no-store", "--miopen", "/opt/rocm/lib/libMIOpen.so")
    report = clinic.doctor()
    assert report["findings"] == [] and "miopen-hip" not in json.dumps(report)


def test_a_package_is_offered_only_where_it_would_be_installed(clinic):
    library = clinic.install("stock", clinic.box.top / "opt/rocm-venv/torch")
    assert clinic.doctor("--miopen", f"/{library.relative_to(clinic.box.top)}")["findings"] == []
    only_kdb = ["env", f"PATH={clinic.bin}", "kdb", "doctor"]
    assert "No package" in clinic.run(*only_kdb).stdout
    clinic.script("dnf", "")
    assert "sudo dnf install miopen-hip-gfx942kdb" in clinic.run(*only_kdb, check=False).stdout


# "no such table", "file is not a database", "unable to open database file"


def test_a_renamed_tuning_database_gives_way_to_the_store_that_it_hides(clinic, samples):
    tuning(clinic.db / "gfx942130.kdb")
    before = (clinic.db / "gfx942130.kdb").read_bytes()
    make_store(clinic.db / "gfx942.kdb", samples.system)
    assert "no such table: kern_db" in clinic.cures("tuning", symptom="kern_db")
    assert (clinic.db / "gfx942130.db").read_bytes() == before


@pytest.mark.parametrize("name, kind, symptom", [
    ("gfx942.kdbz", "only-compressed", "compiles"), ("gfx942.kdb", "pack", "kern_db"),
])
def test_a_pack_is_turned_back_into_a_store(clinic, good, name, kind, symptom):
    clinic.run("kdb", "pack", good, "-o", clinic.home / "gfx942.kdbz")
    clinic.run("mv", clinic.home / "gfx942.kdbz", clinic.db / name)
    clinic.cures(kind, symptom=symptom)


def test_a_renamed_archive_is_unpacked_in_place(clinic, good):
    (clinic.db / "gfx942.kdb").write_bytes(bz2.compress(good.read_bytes()))
    assert "bzip2" in clinic.cures("compressed", symptom="file is not a database")


def test_a_wal_store_in_roots_directory_is_cured_without_root(clinic, samples):
    make_store(clinic.db / "gfx942130.kdb", samples.system, wal=True)
    (clinic.db / "gfx942.tn.model").write_text("model")
    assert "wal-for-others" in notes(clinic.doctor())
    clinic.box.give(ROOT, clinic.rocm)
    assert "unable to open database file" in clinic.cures("wal", symptom="throws")
    assert clinic.run("sh", "-c", 'cat "$MIOPEN_SYSTEM_DB_PATH"/*.model').stdout == "model"


def test_the_schema_of_early_2020_is_rewritten(clinic, samples):
    make_store(clinic.db / "gfx942130.kdb", samples.system, schema="early-2020")
    clinic.cures("old-schema", symptom="only the columns")


# The store is found, yet everything compiles


def with_target_id(kernels):
    return [kernel.but(args=kernel.args + ":xnack-") for kernel in kernels]


def test_keys_that_end_in_a_target_id_are_rewritten(clinic, samples):
    make_store(clinic.db / "gfx942.kdb", with_target_id(samples.system))
    assert "3 of its 3 keys" in clinic.cures("target-id")


def test_a_store_with_no_kernels_is_replaced(clinic, good):
    make_store(clinic.db / "gfx942.kdb")
    package(clinic, good)
    clinic.cures("no-kernels")


def test_another_gpus_store_under_this_name_is_replaced(clinic, samples, good):
    make_store(clinic.db / "gfx942.kdb", [samples.kernel("spill", "gfx90a")])
    package(clinic, good)
    assert "gfx90a" in clinic.cures("other-arch")


def test_a_store_from_windows_is_replaced(clinic, samples, good):
    make_store(clinic.db / "gfx942.kdb", [k.but(name=f"{k.name}bj") for k in samples.system])
    package(clinic, good)
    assert ".obj" in clinic.cures("windows-store")


def test_a_store_whose_keys_this_miopen_no_longer_asks_for_is_replaced(clinic, samples, good):
    old = samples.many(6)
    make_store(clinic.db / "gfx942.kdb", old[:3])
    # Other values of the same options are other shapes, which no store has.
    cache = make_store(clinic.cache / "gfx942130.ukdb", old)
    assert clinic.doctor()["findings"] == []
    with connect(cache) as db:
        db.execute("UPDATE kern_db SET kernel_args = ' -DNEW=1' || kernel_args")
    package(clinic, good)
    assert "-DNEW=1" in clinic.cures("stale-store")


def test_a_store_that_may_mostly_still_hit_stays_if_nothing_replaces_it(clinic, samples):
    clinic.wheel("stock")
    old = samples.many(3)
    make_store(clinic.looks_in / "gfx942.kdb", old + [k.but(name="other.s.o")
                                                      for k in samples.many(9)])
    make_store(clinic.cache / "gfx942130.ukdb", [k.but(args=f" -DNEW=1{k.args}") for k in old])
    (finding,) = clinic.doctor()["findings"]
    assert (finding["kind"], finding["cure"]) == ("stale-store", None)


@pytest.mark.parametrize("has_store", [False, True])
def test_a_system_path_that_hides_amds_records_is_named(clinic, samples, has_store):
    elsewhere = clinic.env["MIOPEN_SYSTEM_DB_PATH"] = clinic.home / "else where"
    elsewhere.mkdir()
    for directory in [clinic.db, elsewhere][:1 + has_store]:
        make_store(directory / "gfx942130.kdb", samples.system)
    (clinic.db / "gfx942130.HIP.fdb.txt").touch()
    finding = clinic.doctor()["findings"][0]
    assert finding["kind"] == "system-hidden"
    script = finding["cure"] + '; ls "${MIOPEN_SYSTEM_DB_PATH:-$0}"'
    left = clinic.run("sh", "-c", script, clinic.db)
    assert left.stdout.split() == ["gfx942130.HIP.fdb.txt", "gfx942130.kdb"]


def test_a_system_path_needs_no_records_of_other_gpus(clinic, samples):
    clinic.gpu()
    elsewhere = clinic.env["MIOPEN_SYSTEM_DB_PATH"] = clinic.home / "elsewhere"
    make_store(elsewhere / "gfx942130.kdb", samples.system)
    (clinic.db / "gfx90878.HIP.fdb.txt").touch()
    assert clinic.doctor()["findings"] == []


def test_a_cure_that_fails_leaves_no_half_made_store(clinic, samples, tmp_path):
    packed = gzip.compress(make_store(tmp_path / "gfx942.kdb", samples.system).read_bytes())
    (clinic.db / "gfx942.kdb.gz").write_bytes(packed[:-99])
    cure = clinic.doctor()["findings"][0]["cure"]
    assert clinic.run("sh", "-c", cure, check=False).returncode == 1
    assert os.listdir(clinic.db) == ["gfx942.kdb.gz"]


@pytest.mark.parametrize("name", [
    "it's a \"$(touch x)\" `y` \\ a:b *! é", "line\nbreak \x1b[31m' \udcff",
], ids=["punctuation", "control"])
def test_a_printed_cure_can_be_pasted_whatever_the_name(clinic, samples, name):
    clinic.env["MIOPEN_SYSTEM_DB_PATH"] = clinic.home / name
    make_store(clinic.home / name / "gfx942.kdb", with_target_id(samples.system))
    clinic.finding("target-id")
    text = clinic.run("kdb", "doctor", check=False).stdout
    assert "\x1b" not in text
    (cure,) = [line[9:] for line in text.splitlines() if line.startswith("   cure: ")]
    clinic.paste(cure)
    assert clinic.doctor()["findings"] == []
    assert clinic.job() == "loads"


# "malformed", "locking protocol", "permission denied"


@pytest.fixture
def cached(clinic, samples):
    """A user database that alone has the job's kernel, beside a valid system store."""
    make_store(clinic.db / "gfx942130.kdb", [samples.transpose])
    return make_store(clinic.cache / "gfx942130.ukdb", [samples.conv])


@pytest.mark.preloads
def test_a_cache_on_nfs_moves_to_a_local_disk(clinic, cached):
    # Only the cache is on the server: the rest of the machine reports its own type.
    clinic.network(NFS, "/.cache")
    clinic.env["MIOPEN_CUSTOM_CACHE_DIR"] = clinic.cache
    assert "NFS" in clinic.cures("cache-network")


@pytest.mark.parametrize("magic", [GPFS, WEKAFS], ids=["gpfs", "wekafs"])
@pytest.mark.preloads
def test_a_cache_that_miopen_leaves_on_a_network_home_is_moved(clinic, cached, magic):
    clinic.network(magic, clinic.home)
    assert "kdb run --shared" in clinic.cures("cache-network")
    assert {"MIOPEN_CUSTOM_CACHE_DIR", "MIOPEN_USER_DB_PATH"} <= set(clinic.env)


@pytest.mark.preloads
def test_a_cache_that_miopen_moves_to_everyones_tmp_gets_a_place_of_its_own(clinic, cached):
    clinic.network(NFS, clinic.home)
    assert clinic.doctor()["findings"] == []
    clinic.temporary.chmod(0o1777)
    assert clinic.mends("cache-shared")["subject"] == str(clinic.temporary)


def test_a_cache_on_a_full_disk_moves_with_the_tuning_directory(clinic, samples):
    make_store(clinic.db / "gfx942130.kdb", [samples.conv])
    clinic.settle()
    clinic.root("mount", "-t", "tmpfs", "-o", f"size=1m,uid={USER},mode=755", "tmpfs", clinic.home)
    clinic.run("mkdir", "-p", clinic.cache)
    assert clinic.doctor()["findings"] == []
    clinic.run("cp", "/dev/zero", clinic.home / "data", check=False)
    clinic.cures("cache-full", symptom="throws")
    assert "MIOPEN_USER_DB_PATH" in clinic.env


def test_a_quota_that_is_used_up_counts_as_a_full_disk(clinic, cached):
    clinic.env["LSAN_OPTIONS"] = "detect_leaks=0"  # It needs ptrace too.
    result = clinic.run("strace", "-o", os.devnull, "-e", "inject=fallocate:error=EDQUOT",
                        "kdb", "doctor", "--json", check=False)
    assert kinds(json.loads(result.stdout)) == ["cache-full"]


@pytest.mark.parametrize("change", ["kernel_hash = upper(kernel_hash)", "uncompressed_size = 9",
                                    "kernel_blob = substr(kernel_blob, 1, 99)"])
def test_a_row_on_which_miopen_throws_is_left_out(clinic, samples, cached, change):
    update(make_store(cached, [samples.spill]), samples.spill, change)
    assert "1 of its kernels" in clinic.cures("cache-bad-row", symptom="throws")


def test_an_override_in_a_file_that_miopen_never_opens_is_moved(clinic, samples, cached):
    make_store(clinic.cache / "gfx942.ukdb", [samples.novel])
    clinic.cures("override-misplaced")
    assert clinic.job(samples.novel) == "loads"


def test_an_override_that_was_cut_off_is_named(kdbfs, environment, mnt, ukdb, samples):
    (mnt / samples.conv).write_bytes(samples.conv.code[:999])
    mnt.stop()
    result = run(kdbfs.with_name("kdb"), "doctor", "--json", ukdb, env=environment, check=False)
    (finding,) = json.loads(result.stdout)["findings"]
    assert finding["kind"] == "override-draft"
    assert samples.conv.path in finding["cause"] and "cut off" in finding["cause"]


@pytest.mark.parametrize("name, kind", [("gfx942130.ukdb", "cache-damaged"),
                                        ("gfx942130.kdb", "damaged")])
def test_a_malformed_database_is_salvaged(clinic, samples, cached, name, kind):
    path = (clinic.cache if name.endswith(".ukdb") else clinic.db) / name
    if path != cached:
        cached.unlink()
    make_store(path, [samples.conv, samples.spill.but(code=noise(40000))])
    with open(path, "r+b") as file:
        file.seek(-5 * 4096, 2)
        file.write(b"\xff" * 4096)
    clinic.cures(kind, symptom="malformed")


def test_a_user_database_that_is_no_database_is_set_aside(clinic, samples):
    make_store(clinic.db / "gfx942130.kdb", samples.system)
    clinic.cache.mkdir(parents=True)
    (clinic.cache / "gfx942130.ukdb").write_bytes(noise(8192))
    clinic.cures("cache-damaged", symptom="not a database")


@pytest.mark.parametrize("whole", [True, False], ids=["directory", "file"])
def test_another_users_cache_is_copied(clinic, cached, whole):
    clinic.settle()
    clinic.box.give(STRANGER, clinic.cache if whole else cached)
    assert str(STRANGER) in clinic.cures("cache-owner", symptom="throws")


def test_ones_own_cache_gets_its_mode_back(clinic, cached):
    clinic.cache.chmod(0o555)
    clinic.cures("cache-mode", symptom="throws")


def test_a_read_only_home_in_a_container_is_left_behind(clinic, cached):
    clinic.settle()
    clinic.root("mount", "--bind", "-o", "ro", clinic.home, clinic.home)
    clinic.cures("cache-read-only", symptom="throws")


def test_a_file_in_the_caches_place_is_left_alone(clinic, samples):
    make_store(clinic.db / "gfx942130.kdb", samples.system)
    (clinic.home / ".cache").touch()
    clinic.cures("cache-blocked", symptom="Not a directory")


def test_a_home_that_does_not_exist_is_done_without(clinic, samples):
    make_store(clinic.db / "gfx942130.kdb", samples.system)
    clinic.env["HOME"] = "/nonexistent"
    clinic.cures("no-home", symptom="Permission denied")
    clinic.run("touch", f"{clinic.env['MIOPEN_USER_DB_PATH']}/record")


# Hours of warm-up in every cluster job


@pytest.mark.parametrize("has_store", [True, False])
def test_the_ranks_caches_are_merged_before_they_are_wiped(clinic, samples, has_store):
    if has_store:
        make_store(clinic.db / "gfx942.kdb", [samples.transpose])
    for rank, kernel in enumerate([samples.conv, samples.novel]):
        cache = clinic.temporary / f"job 7/rank:{rank}" / clinic.cache.name
        make_store(cache / "gfx942130.ukdb", [kernel])
    assert "2 user databases" in clinic.cures("rank-caches")
    clinic.run("rm", "-r", clinic.temporary / "job 7")
    assert clinic.job(samples.novel) == "loads"
    assert clinic.job(samples.transpose) == ("loads" if has_store else "compiles")


def test_other_peoples_files_in_tmp_are_never_merged(clinic, samples):
    make_store(clinic.db / "gfx942130.kdb", samples.system)
    foreign = make_store(clinic.temporary / clinic.cache.name / "gfx942130.ukdb", [samples.novel])
    clinic.finding("rank-caches")
    clinic.box.give(STRANGER, foreign)
    assert clinic.doctor()["findings"] == []
    clinic.box.give(USER, foreign)


def test_caches_of_unknown_versions_are_never_merged(clinic, samples):
    make_store(clinic.db / "gfx942130.kdb", samples.system)
    for place in ("rank0", "rank1/2.20.0."):
        make_store(clinic.temporary / place / "gfx942130.ukdb", [samples.novel])
    report = clinic.doctor()
    assert report["findings"] == [] and "kdb merge" not in json.dumps(report)
    assert "2 user databases" in notes(report)["rank-caches-unknown"]["text"]
    assert "kdb run --shared" in notes(report)["rank-caches-unknown"]["text"]


# What to expect, and SOURCE


def test_expect_decodes_a_name_a_path_or_the_whole_warning(clinic):
    path = clinic.home / 'my "db"/gfx90878.kdb'
    in_quotes = '"{}"'.format(str(path).replace('"', '\\"'))
    for text, directory in [
        (path.name, "/opt/rocm/share/miopen/db"),
        (WARNING.format(path.name), "/opt/rocm/share/miopen/db"),
        (path, path.parent),
        (WARNING.format(path), path.parent),
        (WARNING.format(in_quotes) + "\r\n", path.parent),
        (f"Unable to read system database file:{path} Performance may degrade", path.parent),
    ]:
        report = clinic.doctor("--expect", text)
        assert notes(report)["expected"]["text"] == "is for gfx908, 120 CUs"
        # No package of AMD's fills another directory.
        (missing,) = report["findings"] or [notes(report)["store-not-needed"]]
        assert missing["subject"] == f"{directory}/{path.name}"
        assert bool(missing["cure"]) == (directory != path.parent)


def test_the_version_shows_that_this_miopen_does_not_fall_back(clinic, samples):
    make_store(clinic.db / "gfx942.kdb", samples.system)
    assert clinic.doctor()["findings"] == []
    assert "other-library" in notes(clinic.doctor("--expect", WARNING.format("gfx942130.kdb")))
    library = clinic.rocm / "lib/libMIOpen.so"
    library.write_bytes(library.read_bytes().replace(b"3.3.0.standin", b"2.19.0.standi")
                        .replace(b"3_3_0_standin", b"2_19_0_standi"))
    clinic.mends("no-fallback")
    assert clinic.run("cmp", clinic.db / "gfx942130.kdb", clinic.db / "gfx942.kdb")


def test_an_rdna_gpu_is_expected_by_its_workgroup_processors(clinic):
    clinic.gpu(110000, 192, 2)
    assert notes(clinic.doctor())["store-not-needed"]["subject"].endswith("/gfx1100_48.kdb")


def test_with_no_gpu_every_store_is_examined(clinic, samples, good):
    shutil.rmtree(clinic.box.top / "sys/class")
    make_store(clinic.db / "gfx90a.kdb", [samples.kernel("spill", "gfx90a")])
    (clinic.db / "gfx942.kdb.bz2").write_bytes(bz2.compress(good.read_bytes()))
    clinic.cures("only-compressed")


def test_source_may_be_a_list_of_files_and_directories(clinic, samples, good, cached):
    archive = clinic.home / "a:b.kdb.bz2"
    archive.write_bytes(bz2.compress(good.read_bytes()))
    source = "{}:{}:{}".format(clinic.db, clinic.cache.parent, str(archive).replace(":", "\\:"))
    clinic.paste(clinic.finding("compressed", source)["cure"])
    report = clinic.doctor(source)
    assert report["findings"] == []
    assert notes(report)["user-database"]["subject"] == str(cached)
    assert (clinic.home / "a:b.kdb").read_bytes() == good.read_bytes()


def test_source_may_have_a_directory_of_packs(clinic, good, cached):
    packs = clinic.home / "shared:1"
    source = "packs={}:{}".format(str(packs).replace(":", "\\:"), clinic.db)
    assert "missing" in notes(clinic.doctor(source))["pack-directory"]["text"]
    clinic.run("mkdir", packs)
    clinic.run("kdb", "pack", good, "-o", packs / "a.kdbz")
    clinic.run("sh", "-c", 'head -c 1000 a.kdbz > cut.kdbz; echo x > withdrawn', cwd=packs)
    finding = clinic.finding("pack-unusable", source)
    assert finding["subject"] == str(packs / "cut.kdbz") and "truncated" in finding["cause"]
    clinic.paste(finding["cure"])
    report = clinic.doctor(source)
    assert report["findings"] == [] and "system-store" in notes(report)
    assert notes(report)["pack-directory"]["text"] == "a shared directory with 1 pack"


@pytest.mark.parametrize("name", ["gfx942.kdb", "gfx942130.ukdb"])
def test_a_failed_read_is_not_called_damage(kdbfs, environment, samples, tmp_path, name):
    path = make_store(tmp_path / name, samples.system)
    result = run("strace", "-o", os.devnull, "-P", path, "-e", "inject=pread64:error=EIO",
                 kdbfs.with_name("kdb"), "doctor", "--json", path, check=False,
                 env={**environment, "LSAN_OPTIONS": "detect_leaks=0"})  # It needs ptrace too.
    (finding,) = json.loads(result.stdout)["findings"]
    assert (finding["kind"], finding["cure"]) == ("unreadable", None)


@pytest.mark.parametrize("name", ["gfx942.kdb", "gfx942130.ukdb"])
def test_root_follows_no_link_to_what_its_owner_cannot_read(clinic, good, name):
    good.chmod(0o600)
    clinic.box.give(ROOT, good)
    clinic.run("ln", "-s", good, clinic.home / name)
    result = clinic.box.run("kdb", "doctor", "--json", clinic.home / name, check=False)
    (finding,) = json.loads(result.stdout)["findings"]
    assert (finding["kind"], finding["cure"]) == ("unreadable", None)
    assert "link" in finding["cause"] and "3 kernels" not in result.stdout


def test_a_database_in_use_is_read_with_its_log(clinic, samples, cached):
    with connect(cached) as db:
        db.execute("UPDATE kern_db SET kernel_args = 'kdbfs:x'")
        assert "0 kernels" in notes(clinic.doctor())["user-database"]["text"]


def test_wrong_input_is_refused_by_name(kdbfs, environment, store):
    for arguments, status, words in [
        (["--expect", "miopen.kdb"], 2, "names no GPU"),
        ([store.with_name("gfx924.kdb")], 1, "did you mean"),
        (["/bin/sh"], 1, "not MIOpen's library"),
        (["--miopen", store], 1, "not a program or a shared library"),
    ]:
        result = run(kdbfs.with_name("kdb"), "doctor", *arguments, env=environment, check=False)
        assert (result.returncode, result.stdout) == (status, "")
        assert words in result.stderr


def test_a_reader_that_leaves_is_no_error(kdbfs, environment, store):
    with subprocess.Popen([kdbfs.with_name("kdb"), "doctor", store], env=environment,
                          stdout=subprocess.PIPE, stderr=subprocess.PIPE) as doctor:
        doctor.stdout.close()
        assert doctor.stderr.read() == b""
