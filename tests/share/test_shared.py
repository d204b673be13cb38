"""kdb run --shared on a local directory."""

import fcntl
import os
import re
import shutil
import signal
import stat
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from launcher import BUILDS, EMBEDDED, ROUTES, contents, kdb_fixture, warnings  # noqa: F401
from miopen import connect, make_store, save
from sandbox import ROOT, USER
from shared_site import site_fixture  # noqa: F401
from support import MAY_MOUNT, eventually, run


@ROUTES
@pytest.mark.parametrize("variant", BUILDS)
def test_another_node_compiles_only_what_is_new(site, samples, variant, route):
    first = site.job("a", 4, *route, variant=variant)
    assert first.stdout == "compiles=4\n" and not warnings(first.stderr)
    assert first.stderr.endswith(", published 4 kernels and 0 records\n")
    before = site.directory.stat().st_mtime_ns
    for node in "ab":
        again = site.job(node, 4, *route, variant=variant)
        assert again.stdout == "compiles=0\n" and again.stderr.endswith(
            f"took {4 * (node == 'b')} kernels and 0 records from the shared cache, "
            "gave it nothing\n")
    assert site.directory.stat().st_mtime_ns == before
    assert site.job("c", 6, *route, variant=variant).stdout == "compiles=2\n"
    assert sorted(site.directory.iterdir()) == [site.directory / ".use", *site.packs()]
    assert len(site.packs()) == 2
    assert site.published() == contents(samples.many(6))


def test_each_identity_has_its_own_directory_and_none_is_a_wrong_call(kdb, site):
    for variant in ("stock", EMBEDDED):
        assert kdb.compiles(variant, 2, "--shared", site.top) == 2
    assert sorted(os.listdir(site.top)) == sorted(os.listdir(kdb.users))
    assert len(os.listdir(site.top)) == 2
    result = kdb("run", "--shared", site.top, "echo", "ran", check=False)
    assert (result.returncode, result.stdout) == (2, "") and "--tag" in result.stderr


def test_no_override_draft_plain_file_or_withdrawn_kernel_is_published(site, samples, mount):
    system, shared, withdrawn, drafted, new = samples.many(5)
    store = make_store(site.kdb.top / "gfx942.kdb", [system])
    make_store(site.database("a"), [shared])
    site.idle("a")
    (site.directory / "withdrawn").write_text(f"{withdrawn.path}\n")
    overrides = [kernel.but(code=samples.tuned) for kernel in (system, shared)]
    mnt = mount(make_store(site.database("b"), [*overrides, withdrawn, new]))
    (mnt / drafted).write_bytes(drafted.code)
    (mnt / "gfx942/mine.co").write_bytes(samples.tuned)
    mnt.stop()
    assert not warnings(site.idle("b", "--source", store).stderr)
    assert site.published() == contents([shared, new])


@pytest.mark.parametrize("count", [1, 2])
def test_a_row_that_is_damaged_during_the_job_is_not_published(kdb, site, samples, count):
    kernels = samples.many(count)
    database = make_store(site.database("a"), kernels)
    process, _ = kdb.start(*site.options("a"), "sh", "-c", "echo; exec sleep 60")
    with connect(database) as db:
        db.execute("UPDATE kern_db SET kernel_hash = ? WHERE id = 1", ["0" * 32])
    process.terminate()
    assert "until a run can publish" not in process.communicate(timeout=20)[1]
    assert site.published() == contents(kernels[1:])


def test_system_stores_outrank_shared_packs(kdb, site, samples):
    [kernel] = samples.many(1)
    site.job("a", 1)
    store = make_store(kdb.top / "gfx942.kdb", [kernel.but(code=samples.tuned)])
    kdb("run", *site.options("b"), "--source", store, "sh", "-c", 'cmp "$KDBFS_MOUNT/$0" "$1"',
        kernel.path, samples.file("tuned"))


@ROUTES
@pytest.mark.parametrize("variant", ["stock", EMBEDDED])
def test_eight_ranks_publish_each_kernel_once(kdb, site, samples, variant, route):
    kdb.install(variant)
    with ThreadPoolExecutor(8) as pool:
        ranks = list(pool.map(lambda _: site.job("a", 5, *route, variant=variant), range(8)))
    assert [line for rank in ranks for line in warnings(rank.stderr)] == []
    assert site.published() == contents(samples.many(5))


@ROUTES
@pytest.mark.parametrize("variant", ["stock", EMBEDDED])
def test_sigterm_publishes_while_the_command_still_runs(site, samples, variant, route):
    process = site.start("a", 3, *route, variant=variant)
    assert not site.packs()
    process.send_signal(signal.SIGTERM)
    eventually(site.packs, 20)
    assert process.poll() is None
    process.kill()
    assert site.published() == contents(samples.many(3))


def test_running_nodes_gain_from_each_other(kdb, site, samples):
    kdb.env["KDBFS_PUBLISH_SECONDS"] = "0.1"
    kernels = samples.many(3)
    _, point = kdb.start(*site.options("b"), "sh", "-c", 'echo "$KDBFS_MOUNT"; exec sleep 60')
    assert not site.directory.exists()
    site.start("a", 2)
    eventually(lambda: os.path.exists(f"{point}/{kernels[1].path}"), 20)
    save(site.database("a"), kernels[2])
    eventually(lambda: os.path.exists(f"{point}/{kernels[2].path}"), 20)
    assert site.published() == contents(kernels)


def trace_until(kdb, text, count, *words, **env):
    """The calls on files that kdb makes while its command waits for `count` of them with `text`."""
    command = """if 1:
        import os, sys, time
        os.listdir(os.environ.get("KDBFS_MOUNT", "/"))  # Until then, the driver polls no store.
        os.access("/begin", 0)
        with open(sys.argv[1]) as trace:
            seen = ""
            while seen.partition('"/begin"')[2].count(sys.argv[2]) < int(sys.argv[3]):
                time.sleep(0.01)
                seen += trace.read()
        os.access("/end", 0)"""
    _, trace = kdb.traced(["-e", "trace=%file"], *words, sys.executable, "-c", command,
                          kdb.top / "trace", text, count, **env)
    return trace.split('"/begin"')[1].split('"/end"')[0]


def test_a_round_with_nothing_new_only_asks_for_the_times_of_two_directories(kdb, site):
    site.job("a", 2)
    # Each round opens two locks, so by the sixth one that was due has ended.
    during = trace_until(kdb, '.lock", O_', 6, *site.options("a"), "--no-fuse",
                         KDBFS_PUBLISH_SECONDS="0.05")
    calls = re.findall(rf'(\w+)\([^"\n]*"{re.escape(str(site.top))}([^"]*)"', during)
    assert "gfx942130.ukdb" in during
    assert {path for _, path in calls} == {"/t/tuning", "/.rocfft"}
    assert {call for call, _ in calls} in ({"newfstatat"}, {"lstat"})  # before glibc 2.33


@ROUTES
@pytest.mark.parametrize("trouble", ["gone", "file", "read-only", "full"])
def test_trouble_is_one_warning_and_a_later_run_publishes(kdb, site, samples, trouble, route):
    kdb.env["KDBFS_PUBLISH_SECONDS"] = "0.05"
    prefix = kdb.install("stock")
    wrapper = {
        "read-only": ["bwrap", "--dev-bind", "/", "/", "--ro-bind", site.top, site.top],
        "full": ["bwrap", "--dev-bind", "/", "/", "--size", "4096", "--tmpfs", site.top],
    }.get(trouble, [])
    if not wrapper:
        site.top.rmdir()
    if trouble == "file":
        site.top.touch()
    result = run(*MAY_MOUNT, *wrapper, kdb.program, "run", *site.options("a"), *route, "--miopen",
                 prefix / "lib/libMIOpen.so", "sh", "-c", '"$0" gfx942 304 3; exit 7',
                 prefix / "bin/client", env=kdb.env, check=False)
    assert (result.returncode, result.stdout) == (7, "compiles=3\n")
    [warning] = warnings(result.stderr)
    assert str(site.top) in warning
    if trouble == "file":
        site.top.unlink()
    site.top.mkdir(exist_ok=True)
    assert not warnings(site.idle("a", *route).stderr)
    assert site.published() == contents(samples.many(3))


def test_what_the_directory_has_lost_is_published_again(site, samples):
    site.job("a", 2)
    shutil.rmtree(site.directory)
    site.idle("a")
    assert site.published() == contents(samples.many(2))


@ROUTES
def test_a_damaged_pack_is_skipped_with_a_warning(site, route):
    site.job("a", 2)
    (site.directory / "cut.kdbz").write_bytes(site.packs()[0].read_bytes()[:1000])
    (site.directory / ".kdbfs-1.partial").write_bytes(b"half")
    result = site.job("b", 3, *route)
    [warning] = warnings(result.stderr)
    assert result.stdout == "compiles=1\n" and "cut.kdbz" in warning and len(site.packs()) == 3


def test_a_filesystem_that_hangs_does_not_hang_the_job(kdb, site, store, mount):
    hung = mount(store)
    kdb.env["KDBFS_PUBLISH_TIMEOUT"] = "0.5"
    os.kill(hung.pid, signal.SIGSTOP)
    try:
        result = kdb.client("stock", 2, "--shared", hung / "shared")
    finally:
        os.kill(hung.pid, signal.SIGCONT)
    [warning] = warnings(result.stderr)
    assert result.stdout == "compiles=2\n" and "no answer" in warning


def test_a_publisher_that_hangs_does_not_hang_the_other_ranks(kdb, site):
    site.job("a", 1)
    kdb.env["KDBFS_PUBLISH_TIMEOUT"] = "1"
    [path] = (kdb.top / "a/.run").glob("published-*.lock")
    with open(path) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        result = site.job("a", 2)
    assert result.stdout == "compiles=1\n" and len(warnings(result.stderr)) == 1
    assert len(site.packs()) == 1


@pytest.mark.parametrize("mode, directory, pack", [
    (0o700, 0o700, 0o600), (0o750, 0o750, 0o640), (0o2770, 0o2770, 0o660), (0o777, 0o775, 0o664),
], ids=oct)
@pytest.mark.parametrize("umask", [0, 0o077], ids=oct)
def test_modes_follow_the_directory_and_not_the_umask(kdb, site, samples, mode, directory, pack,
                                                      umask):
    site.top.chmod(mode)
    make_store(site.database("a"), samples.many(1))
    kdb("run", *site.options("a"), "--no-fuse", "true", umask=umask)
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (site.directory, *site.packs())]
    assert modes == [directory, pack]


def test_published_files_keep_the_directorys_group_and_stay_its_owners(kdb, sandbox, samples):
    shutil.copy(kdb.build / "kdb", sandbox.top / "bin")
    shared = sandbox.top / "shared"
    shared.mkdir(0o770)
    sandbox.give(USER, shared)
    database = make_store(sandbox.top / "node/gfx942130.ukdb", samples.many(1))
    sandbox.run(sandbox.top / "bin/kdb", "run", "--no-fuse", "--tag=t", "--shared", shared,
                "--userdb", database.parent, "true", user=ROOT)
    owners = [(path.stat().st_uid, path.stat().st_gid) for path in (shared, *shared.rglob("*"))]
    assert owners == [owners[0]] * 5 and owners[0][1] != 0


@pytest.mark.parametrize("prefix", ["", "packs="])
def test_polling_an_unchanged_directory_on_fuse_is_one_stat(kdb, site, mount, prefix):
    """A second mount stands in for the distributed filesystem."""
    site.job("a", 1)
    remote = mount(site.database("a")) / "gfx942/remote"
    remote.mkdir()
    for name in "abc":
        shutil.copy(site.packs()[0], remote / f"{name}.kdbz")
        os.utime(remote / f"{name}.kdbz", (1e9, 1e9))
    # For two seconds a directory's times could hide a change, so it is listed each time.
    eventually(lambda: time.time() > remote.stat().st_ctime + 2)
    started = time.monotonic()
    during = trace_until(kdb, str(remote), 2, "--source", f"{prefix}{remote}",
                         KDBFS_POLL_SECONDS="0.8")
    polls = [line for line in during.splitlines() if str(remote) in line]
    assert 2 <= len(polls) <= (time.monotonic() - started) / (0.8 * 11 / 12) + 1, polls
    assert all("stat" in line and f'"{remote}"' in line for line in polls), polls
