"""--shared for find and tuning records and for rocFFT's kernels. A node is a userdb of its own."""

import fcntl
import hashlib
import os
import shutil
import signal
import stat
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import rocfft
from launcher import ROUTES, kdb_fixture, warnings  # noqa: F401
from miopen import connect
from records import (FIND, PERF, UDB, bundle, find_key, find_line, lines, perf_line, read_bundle,
                     read_database, write, write_database)
from sandbox import ROOT, STRANGER, USER
from support import COMMAND_SECONDS, eventually, read_files, run

WAIT = ["sh", "-c", "trap '' TERM; echo; read line; :"]


class Site:
    def __init__(self, kdb):
        self.kdb, self.top = kdb, kdb.top / "shared"
        self.top.mkdir()
        self.records = self.top / "t/tuning"

    def options(self, node, how="--shared"):
        return [how, self.top, "--tag=t", "--no-fuse", "--userdb", self.kdb.top / node]

    def tuning(self, node):
        return self.kdb.top / node / "tuning"

    def idle(self, node, how="--shared", **options):
        return self.kdb("run", *self.options(node, how), "true", **options).stderr

    def publish(self, node, find=(), perf=()):
        write(self.tuning(node), find, perf)
        return self.idle(node)

    def has(self, node):
        self.idle(node)
        return lines(self.tuning(node) / FIND) + lines(self.tuning(node) / PERF)

    def files(self):
        return sorted(self.records.glob("*.kdbt"))


@pytest.fixture
def site(kdb):
    return Site(kdb)


def test_a_line_travels_with_its_parameters_and_is_published_once(site):
    find, perf = [find_line(8), find_line(7, Bogus=0)], [perf_line(8, Asm=1, Ck=2)]
    assert site.publish("a", find, perf).count("published 0 kernels and 3 records") == 1
    [file] = site.files()
    assert read_bundle(file) == {FIND: find[:1], PERF: perf}
    assert "took 0 kernels and 3 records from the shared cache, gave it nothing" in site.idle("b")
    assert site.has("a") == [*sorted(find), *perf] and site.has("b") == [find[0], *perf]
    assert site.files() == [file]
    shutil.rmtree(site.records)
    site.idle("b")
    assert site.has("c") == [find[0], *perf]


def test_a_better_line_replaces_copies_but_never_a_nodes_own(site):
    slow, fast = ([find_line(8, Asm=time), perf_line(8, Asm=time)] for time in (2, 1))
    site.publish("a", slow[:1], slow[1:])
    assert site.has("copy") == slow
    site.publish("b", fast[:1], fast[1:])
    assert "gave it nothing" in site.publish("c", [find_line(8, Asm=3)])
    assert (site.has("a"), site.has("copy"), site.has("fresh")) == (slow, fast, fast)


def test_an_sqlite_database_is_shared_row_by_row(site):
    write_database(site.tuning("a") / UDB, {(8, "Asm"): "a", (7, "Asm"): "a"})
    write_database(site.tuning("b") / UDB, {(6, "Asm"): "b", (8, "Asm"): "b"})
    for node in "abc":
        site.idle(node)
    everything = {(8, "Asm"): "a", (7, "Asm"): "a", (6, "Asm"): "b"}
    assert read_database(site.tuning("c") / UDB) == everything
    assert read_database(site.tuning("b") / UDB) == {**everything, (8, "Asm"): "b"}


def test_only_this_librarys_files_are_published(kdb, site):
    tuning = write(site.tuning("a"), [find_line(8)])
    (tuning / "gfx942130.HIP.2_9_0_.ufdb.txt").write_text(find_line(7))
    kdb.client("stock", 0, *site.options("a"))
    assert [read_bundle(file) for file in site.files()] == [{FIND: [find_line(8)]}]


def test_eight_ranks_take_and_publish_each_record_once(site):
    site.publish("other", [find_line(8)])
    write(site.tuning("a"), [find_line(7)])
    with ThreadPoolExecutor(8) as pool:
        said = "".join(pool.map(lambda _: site.idle("a"), range(8)))
    assert not warnings(said) and "searched" not in said
    assert said.count("and 1 record from") == said.count("published 0 kernels and 1 record") == 1
    assert len(site.files()) == 2 and site.has("a") == [find_line(7), find_line(8)]


def test_sigterm_publishes_while_the_command_still_runs(kdb, site):
    process, _ = kdb.start(*site.options("a"), *WAIT)
    write(site.tuning("a"), [find_line(8), find_line(7)[:-9]])
    process.send_signal(signal.SIGTERM)
    [file] = eventually(site.files, 20)
    assert process.poll() is None and read_bundle(file) == {FIND: [find_line(8)]}


@ROUTES
def test_a_running_node_gains_records_under_miopens_lock_and_gets_a_stamp(kdb, site, route):
    kdb.env["KDBFS_PUBLISH_SECONDS"] = "0.05"
    tuning = write(site.tuning("b"), [find_line(7)])
    locks = kdb.scratch / "miopen-lockfiles"
    options = [word for word in site.options("b") if word != "--no-fuse"]
    process, _ = kdb.start(*options, *route, *WAIT)
    with open(locks / f"{hashlib.md5(bytes(tuning)).hexdigest()}_{FIND}.lock", "w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        site.publish("a", [find_line(8)], [perf_line(8, Asm=1)])
        # Parameters come first, so the node is at the find file now.
        eventually((tuning / PERF).exists, 20)
        assert lines(tuning / FIND) == [find_line(7)]
        with (tuning / FIND).open("a") as file:
            file.write(find_line(6))
        released = time.monotonic_ns()
    stamp = tuning / f"{FIND}.time"
    eventually(lambda: stamp.exists() and int(stamp.read_text()) > released, 20)
    assert lines(tuning / FIND) == [find_line(size) for size in (6, 7, 8)]
    said = process.communicate("\n", COMMAND_SECONDS)[1]
    assert "searched 1 problem; took 0 kernels and 2 records" in said


def test_a_read_only_cache_is_used_and_never_written(kdb, site):
    kdb.client("stock", 2, *site.options("a"))
    site.publish("a", [find_line(8)])
    before = read_files(site.top), site.records.stat().st_mtime_ns
    write(site.tuning("b"), [find_line(7)])
    result = kdb.client("stock", 3, *site.options("b", "--shared-read-only"))
    assert result.stdout == "compiles=1\n" and not warnings(result.stderr)
    assert result.stderr.endswith("took 2 kernels and 1 record from the shared cache\n")
    assert (read_files(site.top), site.records.stat().st_mtime_ns) == before


def test_a_damaged_or_newer_file_costs_only_its_own_records(kdb, site):
    site.publish("a", [find_line(8)])
    (site.records / "cut.kdbt").write_bytes(bundle({FIND: [find_line(7)]})[:-1])
    (site.records / "newer.kdbt").write_bytes(bundle({FIND: [find_line(6)]}, version=2))
    os.mkfifo(site.records / "pipe.kdbt")
    [warning] = warnings(site.publish("b", [find_line(5)]))
    assert "cut.kdbt: damaged" in warning
    assert len(warnings(kdb("compact", site.top).stderr)) == 3 and len(site.files()) == 4
    assert site.has("c") == [find_line(5), find_line(8)]


def test_compactions_beside_publishers_and_readers_lose_nothing(kdb, site):
    site.publish("first", [find_line(3)], [perf_line(3, Asm=1)])

    def node(size):
        said = site.publish(f"node{size}", [find_line(size)])
        assert not warnings(said + kdb("compact", site.top).stderr)
        return lines(site.tuning(f"node{size}") / PERF)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(node, range(4, 16))) == [[perf_line(3, Asm=1)]] * 12
    assert "t/tuning: " in kdb("compact", site.top / "t").stdout
    [file] = site.files()
    assert read_bundle(file) == {FIND: sorted(find_line(size) for size in range(3, 16)),
                                 PERF: [perf_line(3, Asm=1)]}


@pytest.mark.parametrize("call", ["write", "fsync", "linkat", "unlinkat"])
def test_a_compaction_that_is_killed_at_any_step_loses_nothing(kdb, site, call):
    kdb.env["ASAN_OPTIONS"] += ":detect_leaks=0"
    for step in range(1, 9):
        shutil.rmtree(site.records, ignore_errors=True)
        site.records.mkdir(parents=True)
        for size in (7, 8):
            (site.records / f"{size}.kdbt").write_bytes(bundle({FIND: [find_line(size)]}))
        result = run("strace", "-o", "/dev/null", f"--inject={call}:signal=KILL:when={step}",
                     kdb.program, "compact", site.top, env=kdb.env, check=False)
        assert {line for file in site.files() for line in read_bundle(file)[FIND]} == {
            find_line(7), find_line(8)}
        if result.returncode == 0:
            break
    assert step > 1 and len(site.files()) == 1


def test_a_withdrawn_record_leaves_the_copies_and_is_not_published_again(kdb, site):
    kept, bad = [find_line(7)], [find_line(8), perf_line(8, Asm=1)]
    site.publish("a", [*kept, bad[0]], bad[1:])
    assert site.has("copy") == kept + bad
    result = kdb("compact", site.top, "--drop", find_key(8))
    assert f"withdrew gfx942130/{find_key(8)}" in result.stderr and "dropped 2" in result.stdout
    assert (site.has("a"), site.has("copy"), site.has("fresh")) == (kept + bad, kept, kept)
    kdb("compact", site.top, "--drop", f"gfx942130/{find_key(8)}")
    kdb_error = kdb("compact", site.top, "--drop", f"gfx90a68/{find_key(7)}", check=False)
    assert kdb_error.returncode == 1
    (site.records / "withdrawn").unlink()
    site.idle("a")
    assert site.has("fresh") == kept + bad


@pytest.mark.parametrize("later_has_variable", [True, False])
def test_a_copy_in_a_lasting_directory_is_withdrawn_under_another_userdb(kdb, site,
                                                                         later_has_variable):
    own = Path(kdb.env["HOME"], ".config/miopen")
    variable = {"MIOPEN_USER_DB_PATH": str(own)}
    site.publish("a", [find_line(7), find_line(8)])
    site.idle("first job", env=variable)
    kdb("compact", site.top, "--drop", find_key(8))
    site.idle("second job", env=variable if later_has_variable else {})
    assert lines((own if later_has_variable else site.tuning("second job")) / FIND) == [
        find_line(7)]


def test_a_read_only_cache_with_nothing_for_this_library_is_named(site):
    assert "nothing for this MIOpen" in site.idle("a", "--shared-read-only")


def test_files_get_the_directorys_rights_whatever_the_umask(site):
    site.top.chmod(0o2777)
    write(site.tuning("a"), [find_line(8)])
    site.idle("a", umask=0o077)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (site.records, *site.files())] == [
        0o2775, 0o644]


@pytest.fixture
def box(sandbox, kdbfs):
    shutil.copy(kdbfs.with_name("kdb"), sandbox.top / "bin")

    def call(*options, user):
        return sandbox.run(sandbox.top / "bin/kdb", "run", "--tag=t", "--no-fuse", *options, "true",
                           user=user).stderr

    sandbox.kdb = call
    return sandbox


@pytest.mark.parametrize("place", ["shared/t/tuning", "shared/.rocfft", "node/tuning",
                                   f"node/tuning/{FIND}", "node/rocfft.db"])
def test_root_writes_through_no_link_that_a_user_planted(box, samples, place):
    shared, node, secret = (box.top / name for name in ("shared", "node", "secret"))
    secret.mkdir()
    (secret / "file").touch()
    (shared / "t").mkdir(parents=True)
    write(box.top / "seed/tuning", [find_line(8)])
    rocfft.save(box.top / "seed/rocfft.db", samples.conv.code)
    if place.startswith("node"):
        box.kdb("--shared", shared, "--userdb", box.top / "seed", user=ROOT)
    else:
        shutil.copytree(box.top / "seed", node)
    link = box.top / place
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(secret / "file" if link.suffix in (".txt", ".db") else secret)
    box.give(ROOT, secret)
    box.give(USER, shared, node)
    assert "does not follow" in box.kdb("--shared", shared, "--userdb", node, user=ROOT)
    assert read_files(secret) == {"file": b""}


def test_a_volumes_files_become_those_of_the_uid_that_runs(box):
    tuning = write(box.top / "volume/tuning", [find_line(8)])
    box.give(USER, tuning.parent)
    box.run("chmod", "-R", "a+rwX", tuning.parent)
    assert not warnings(box.kdb("--userdb", tuning.parent, user=STRANGER))
    assert (tuning / FIND).stat().st_uid == STRANGER and lines(tuning / FIND) == [find_line(8)]


def rocfft_rows(path):
    with connect(path) as db:
        return {tuple(row) for row in db.execute(
            "SELECT kernel_name, arch, hip_version, generator_sum, code FROM cache_v1")}


def test_rocffts_rows_add_up_across_identities_and_can_be_withdrawn(kdb, site, samples):
    a, b, c = (kdb.top / node / "rocfft.db" for node in "abc")
    for path in (a, b):
        path.parent.mkdir()
    rocfft.save(a, samples.conv.code, arch="gfx942:sramecc+:xnack-", checksum=bytes(range(32)))
    rocfft.save(b, samples.tuned, name="fft_other", version=70000)
    first, second = rocfft_rows(a), rocfft_rows(b)
    assert "published 0 kernels, 1 rocFFT kernel and" in site.idle("a")
    said = kdb("run", *site.options("b"), "--tag=other", "--expect-warm", "true").stderr
    assert said.count("1 rocFFT kernel and") == 2 and "compiled" not in said
    assert "folded 2 packs into 1" in kdb("compact", site.top).stdout
    assert "gave it nothing" in site.idle("c")
    assert rocfft_rows(b) == rocfft_rows(c) == first | second

    kdb("compact", site.top, "--drop", "fft_other*")
    kdb("run", *site.options("b"), "--tag=other", "true")
    site.idle("c")
    assert (rocfft_rows(b), rocfft_rows(c)) == (first | second, first)
    assert len(list(site.top.glob(".rocfft/*.kdbz"))) == 1


def test_a_running_node_gains_rocffts_rows_for_its_gpu_in_the_users_file(kdb, site, samples):
    (kdb.top / "a").mkdir()
    for arch in ("gfx942", "gfx90a"):
        rocfft.save(kdb.top / "a/rocfft.db", samples.code("spill", arch), arch=arch)
    mine = kdb.top / "mine.db"
    kdb.env.update(KDBFS_PUBLISH_SECONDS="0.05", MIOPEN_DEBUG_ENFORCE_DEVICE="gfx942")
    rocfft.save(mine, samples.conv.code, name="fft_mine")
    kdb.start(*site.options("b"), "env", f"ROCFFT_RTC_CACHE_PATH={mine}", *WAIT)
    site.idle("a")
    eventually(lambda: len(rocfft_rows(mine)) > 1, 20)
    assert {row[1] for row in rocfft_rows(mine)} == {"gfx942"}
