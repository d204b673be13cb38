"""kdb run, end to end with the stand-ins for MIOpen in tests/support/standin."""

import os
import pty
import re
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from driver import find_mount
from launcher import BUILDS, EMBEDDED, ROUTES, build_id, contents, kdb_fixture  # noqa: F401
from miopen import connect, ignored_rows, insert, live_rows, make_store
from sandbox import ROOT, USER
from support import COMMAND_SECONDS, attribute, eventually, list_files, run


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path


@ROUTES
@pytest.mark.parametrize("variant", BUILDS)
def test_the_second_run_compiles_nothing(kdb, samples, variant, route):
    first = kdb.client(variant, 5, *route)
    library = kdb.top / variant / "lib/libMIOpen.so"
    [database] = (kdb.users / build_id(library)).rglob("*.ukdb")
    start, end = first.stderr.splitlines()
    assert first.stdout == "compiles=5\n"
    assert ("embedded build" if variant == EMBEDDED else "stock build") in start
    assert ("real files (--no-fuse)" if route else "mounted on") in start
    assert end == f"kdb: compiled 5 kernels, searched 0 problems; saved in {database}"
    assert live_rows(database) == contents(samples.many(5))
    assert kdb.is_clean()

    second = kdb.client(variant, 5, *route)
    assert second.stdout == "compiles=0\n"
    assert second.stderr.splitlines()[1] == "kdb: warm: compiled 0 kernels, searched 0 problems"
    assert kdb.compiles(variant, 7, *([] if route else ["--no-fuse"])) == 2
    assert kdb.compiles(variant, 7, *route) == 0


@ROUTES
@pytest.mark.parametrize("variant", BUILDS)
def test_stores_serve_under_any_cu_count_and_changes_to_them_show(kdb, samples, variant, route):
    db, kernels = kdb.install(variant) / "share/miopen/db", samples.many(6)
    make_store(db / "gfx942_20.kdb", kernels[:3])
    assert kdb.compiles(variant, 3, *route) == 0
    make_store(db / "gfx942_38.kdb", kernels[3:], codec="zstd")
    assert kdb.compiles(variant, 6, *route) == 0
    (db / "gfx942_20.kdb").unlink()
    assert kdb.compiles(variant, 6, *route) == 3


@ROUTES
@pytest.mark.parametrize("variant", BUILDS)
def test_rows_in_userdb_itself_serve_both_layouts(kdb, samples, variant, route):
    userdb = kdb.top / "odd, name: here"
    make_store(userdb / "gfx942130.ukdb", samples.many(3))
    assert kdb.compiles(variant, 5, "--userdb", userdb, *route) == 2
    again = kdb.client(variant, 5, "--userdb", userdb, *route)
    assert again.stdout == "compiles=0\n" and len(again.stderr.splitlines()) == 2


@ROUTES
@pytest.mark.parametrize("variant", BUILDS)
def test_ranks_that_start_together_share_one_userdb(kdb, samples, variant, route):
    kdb.install(variant)
    with ThreadPoolExecutor(6) as pool:
        ranks = list(pool.map(lambda rank: kdb.client(variant, 5 + rank, *route), range(6)))
    assert [rank.stderr for rank in ranks if rank.stderr.count("\n") != 2] == []
    [database] = kdb.users.rglob("*.ukdb")
    assert live_rows(database) == contents(samples.many(10))


def test_versions_and_tags_keep_kernels_apart(kdb):
    assert kdb.compiles("stock", 2) == 2
    assert kdb.compiles(EMBEDDED, 2) == 2
    assert kdb.compiles("stock", 2, "--tag", "mine") == 2
    assert kdb.compiles(EMBEDDED, 2, "--tag=mine") == 0
    assert (kdb.users / "mine/gfx942130.ukdb").exists()


def test_a_library_without_a_build_id_is_known_by_its_bytes(kdb):
    for variant in ("stock", EMBEDDED):
        run("objcopy", "-R", ".note.gnu.build-id", kdb.install(variant) / "lib/libMIOpen.so.1")
        assert [kdb.compiles(variant, 1) for _ in range(2)] == [1, 0]


@ROUTES
def test_a_stock_build_still_finds_its_tuning_files(kdb, route):
    prefix = kdb.install("stock")
    (prefix / "share/miopen/db/gfx942.tn.model").write_text("model")
    result = kdb("run", *route, "--miopen", prefix / "lib/libMIOpen.so", "--source",
                 make_store(kdb.top / "gfx942.kdb"),
                 "sh", "-c", 'cat "$MIOPEN_SYSTEM_DB_PATH/gfx942.tn.model"')
    assert result.stdout == "model"


def test_without_fuse_one_store_is_linked_and_several_are_merged_once(kdb, samples):
    kernels = samples.many(4)
    first = make_store(kdb.top / "db/gfx942_20.kdb", kernels[:2])

    def served():
        return Path(kdb("run", "--no-fuse", "--source", first.parent, "sh", "-c",
                        'realpath "$MIOPEN_SYSTEM_DB_PATH/gfx942.kdb"').stdout.strip())

    assert served() == first
    make_store(kdb.top / "db/gfx942_38.kdb", kernels[2:], wal=True)
    merged = served()
    before = merged.stat()
    assert live_rows(merged) == contents(kernels) and merged.read_bytes()[18] == 1
    assert served().stat().st_mtime_ns == before.st_mtime_ns


def test_files_of_a_killed_run_are_imported_by_the_next(kdb):
    client = kdb.install(EMBEDDED) / "bin/client"
    process, line = kdb.start("--no-fuse", "--miopen", client.parents[1] / "lib/libMIOpen.so",
                              "sh", "-c", '"$0" gfx942 304 3; exec sleep 30', client)
    assert line == "compiles=3"
    process.kill()
    assert kdb.compiles(EMBEDDED, 3) == 0


def test_it_falls_back_to_files_and_says_why(kdb):
    command = [kdb.program, "run", kdb.install("stock") / "bin/client", "gfx942", 304, 2]
    for expected in (2, 0):
        result = run("bwrap", "--bind", "/", "/", "--dev", "/dev", *command, env=kdb.env)
        assert result.stdout == f"compiles={expected}\n"
        assert "real files (/dev/fuse: there is no FUSE device)" in result.stderr


def test_an_installed_kdb_preloads_from_a_path_with_a_space_and_a_colon(kdb):
    prefix = kdb.top / "my tools:1"
    for name, place in [("kdb", "bin"), ("kdbfs", "bin"), ("libkdbfs-preload.so", "lib/kdbfs")]:
        (prefix / place).mkdir(parents=True, exist_ok=True)
        shutil.copy(kdb.build / name, prefix / place)
    kdb.program = prefix / "bin/kdb"
    assert [kdb.compiles(EMBEDDED, 2) for _ in range(2)] == [2, 0]


def test_an_embedded_build_gets_the_preload_first_and_no_system_path(kdb):
    env = {"LD_PRELOAD": "libm.so.6", "MIOPEN_SYSTEM_DB_PATH": str(kdb.top),
           "ASAN_OPTIONS": kdb.env["ASAN_OPTIONS"] + ":verify_asan_link_order=0"}
    lines = kdb("run", "--miopen", kdb.install(EMBEDDED) / "lib/libMIOpen.so", "env",
                env=env).stdout.splitlines()
    assert f"LD_PRELOAD={kdb.build}/libkdbfs-preload.so:libm.so.6" in lines
    assert not [line for line in lines if line.startswith("MIOPEN_SYSTEM_DB_PATH")]


def test_a_build_that_cannot_be_reached_gets_a_warning(kdb):
    assert "hides its cache functions" in kdb.client("hidden", 1).stderr


def test_it_finds_the_wheel_of_the_interpreter_that_will_run(kdb):
    venv, site = kdb.top / "venv", "lib/python%d.%d/site-packages/torch" % sys.version_info[:2]
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    wheel = kdb.install(EMBEDDED, venv / site)
    kdb.install("stock", venv / "lib/python3.99/site-packages/torch")
    rocm = kdb.install("stock")
    kdb.env["ROCM_PATH"] = str(rocm)
    python, path = venv / "bin/python", f"{venv}/bin:{kdb.env['PATH']}"

    assert kdb.finds(python, "-c", "") == wheel
    assert kdb.finds(script(kdb.top / "a.py", f"#!{python}\n")) == wheel
    assert kdb.finds(script(kdb.top / "b.py", "#!/usr/bin/env python3\n"), PATH=path) == wheel
    assert kdb.finds("nice", python, "-c", "") == wheel
    assert kdb.finds("true", VIRTUAL_ENV=str(venv)) == wheel
    assert kdb.finds(sys.executable, "-c", "", VIRTUAL_ENV=str(venv)) == rocm
    assert kdb.finds(rocm / "bin/client", "gfx942", 304, 0, VIRTUAL_ENV=str(venv)) == rocm
    other = kdb.install("stock", kdb.top / "packages/torch")
    assert kdb.finds(python, "-c", "", PYTHONPATH=str(other.parent)) == other
    assert kdb.finds("true", LD_LIBRARY_PATH=str(other / "lib")) == other
    own = kdb.install("stock", Path(kdb.env["HOME"], ".local", site))
    assert kdb.finds(sys.executable, "-c", "") == own


@pytest.mark.parametrize("user", [ROOT, USER], ids=["root", "user"])
def test_with_no_library_it_assumes_a_stock_build(kdb, sandbox, user):
    for name in ("kdb", "standin/client"):
        shutil.copy(kdb.build / name, sandbox.top / "bin")
    library = kdb.install("stock", sandbox.top / "elsewhere") / "lib/libMIOpen.so"
    for expected in (2, 0):
        result = sandbox.run(sandbox.top / "bin/kdb", "run", sandbox.top / "bin/client", library,
                             "gfx942", 304, 2, user=user)
        assert "kdb-run" not in sandbox.mount_table()
        assert result.stdout == f"compiles={expected}\n"
        assert "found no libMIOpen.so" in result.stderr and "mounted on" in result.stderr


@pytest.mark.parametrize("mode, private", [(0o700, True), (0o777, False)])
def test_without_a_home_it_uses_a_private_directory_in_var_tmp(kdb, mode, private):
    spare = kdb.top / f"var/kdbfs-{os.geteuid()}"
    spare.mkdir(parents=True)
    spare.chmod(mode)
    binds = ["--bind", spare.parent, "/var/tmp", "--bind", kdb.top, kdb.top]
    result = run("bwrap", "--dev-bind", "/", "/", *binds, kdb.program, "run", "--no-fuse",
                 "--tag=t", "true", env={**kdb.env, "HOME": str(kdb.top / "none")})
    assert ("runs without kdbfs" in result.stderr) != private
    assert (spare / "user/t").exists() == private
    assert not (kdb.top / "none").exists()


@pytest.mark.parametrize("damage", [
    "kernel_hash = upper(kernel_hash)", "kernel_hash = 'x'", "uncompressed_size = 9",
    "kernel_blob = substr(kernel_blob, 1, 99)",
])
def test_rows_that_would_throw_are_set_aside_whole(kdb, samples, mount, damage):
    kernels = samples.many(3)
    database = make_store(kdb.users / "t/gfx942130.ukdb", kernels)
    assert kdb.compiles("stock", 3, "--tag=t") == 0
    columns = "SELECT kernel_blob, kernel_hash, uncompressed_size FROM kern_db WHERE "
    with connect(database) as db:
        db.execute(f"UPDATE kern_db SET {damage} WHERE id = 2")
        damaged = db.execute(columns + "id = 2").fetchall()

    result = kdb.client("stock", 3, "--tag=t")
    assert result.stdout == "compiles=1\n" and "set aside 1 row " in result.stderr
    assert live_rows(database) == contents(kernels)
    with connect(database) as db:
        assert db.execute(columns + "kernel_args LIKE 'kdbfs:%'").fetchall() == damaged
    assert list_files(mount(database) / "gfx942/set-aside") == [kernels[1].file_name]


def test_a_draft_over_a_row_that_is_set_aside_stays(kdb, samples, mount):
    [kernel] = samples.many(1)
    database = make_store(kdb.users / "t/gfx942130.ukdb", [kernel])
    mnt = mount(database)
    (mnt / kernel).write_bytes(kernel.code[:100])
    mnt.stop()
    assert ignored_rows(database) == [kernel.code[:100]]
    with connect(database) as db:
        db.execute("UPDATE kern_db SET kernel_hash = upper(kernel_hash) WHERE id = 1")
    assert "set aside 1 row " in kdb("run", "--tag=t", "true").stderr
    mnt.start()
    assert live_rows(database) == {}
    assert (mnt / kernel).read_bytes() == kernel.code[:100]
    assert attribute(mnt / f"gfx942/set-aside/{kernel.file_name}", "args") == kernel.args


def test_a_user_database_that_is_none_is_renamed(kdb):
    database = script(kdb.users / "t/gfx942130.ukdb", "no database\n" * 100)
    result = kdb.client("stock", 2, "--tag=t")
    assert result.stdout == "compiles=2\n" and f"set aside as {database}.set-aside" in result.stderr
    assert Path(f"{database}.set-aside").read_text() == "no database\n" * 100


@pytest.mark.parametrize("call, code", [("pread64", "EIO"), ("pread64", "ETIMEDOUT"),
                                        ("fcntl", "ENOLCK"), ("fcntl", "EAGAIN")])
def test_a_database_that_cannot_be_read_for_now_is_not_set_aside(kdb, samples, store, call, code):
    database = make_store(kdb.users / "t/gfx942130.ukdb", samples.many(3), wal=False)
    for first in (1, 3, 5, 8):
        kdb.traced(["-P", database, "-e", f"inject={call}:error={code}:when={first}+"],
                   "--tag=t", "--no-fuse", "--source", store, "true", check=False)
        assert live_rows(database) == contents(samples.many(3))


@pytest.mark.parametrize("replaced", [[2], [0], [1, 2]])
def test_replaced_rows_count_as_replaced_and_not_as_compiled(kdb, samples, replaced):
    kernels = samples.many(3)
    database = make_store(kdb.users / "t/gfx942130.ukdb", kernels)
    process, _ = kdb.start("--tag=t", "sh", "-c", "echo; read line")
    with connect(database) as db:
        db.executemany("DELETE FROM kern_db WHERE id = ?", [[n + 1] for n in replaced])
        for n in replaced:
            insert(db, kernels[n].but(code=samples.tuned))
    last = process.communicate("\n", COMMAND_SECONDS)[1].splitlines()[-1]
    assert f"replaced {len(replaced)} kernel" in last and "compiled" not in last


@ROUTES
def test_a_userdb_may_end_in_a_backslash(kdb, route):
    """With no system store and no database yet, the userdb is followed by the packs in SOURCE."""
    result = kdb("run", "--tag=t", "--userdb", kdb.top / "u\\", "--shared", kdb.top, *route, "true")
    assert "source none" in result.stderr and ("mounted on" in result.stderr) == (not route)


def test_the_status_is_the_commands(kdb):
    assert kdb("run", "sh", "-c", "exit 2", check=False).stderr.count("\n") == 2
    for command, status in [
        (["sh", "-c", "exit 42"], 42), (["sh", "-c", "kill -KILL $$"], -signal.SIGKILL),
        (["no-such-command"], 127), ([kdb.top], 126),
        ([script(kdb.top / "orphan", "#!/no/such/shell\n")], 127),
    ]:
        assert kdb("run", "--", *command, check=False).returncode == status
        assert kdb.is_clean()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1, signal.SIGKILL])
def test_a_signal_ends_the_command_and_the_mount(kdb, number):
    process, line = kdb.start("sh", "-c", 'echo $$ "$KDBFS_MOUNT"; exec sleep 30')
    pid, point = line.split(" ", 1)
    assert find_mount(Path("/proc/self/mountinfo").read_text(), point)["type"] == "fuse.kdbfs"
    process.send_signal(number)
    _, errors = process.communicate(timeout=COMMAND_SECONDS)
    assert process.returncode == -number and kdb.is_clean()
    assert ("kdb: nothing to count" in errors) == (number != signal.SIGKILL)
    status = Path(f"/proc/{pid}/status")
    eventually(lambda: not status.exists() or "zombie" in status.read_text())


def test_ctrl_c_reaches_the_command_once_and_not_the_mount(kdb):
    program = """if 1:
        import os, signal
        watched = [signal.SIGINT, signal.SIGUSR1]
        signal.pthread_sigmask(signal.SIG_BLOCK, watched)
        print("ready", flush=True)
        senders = [signal.sigwaitinfo([signal.SIGINT]).si_pid]
        print("interrupted", flush=True)
        while (again := signal.sigwaitinfo(watched)).si_signo == signal.SIGINT:
            senders.append(again.si_pid)
        print(senders, os.path.isdir(os.environ["MIOPEN_SYSTEM_DB_PATH"]))"""
    master, slave = pty.openpty()
    with open(master, "wb", 0) as keyboard, open(slave) as terminal:
        process = subprocess.Popen(
            ["setsid", "-c", kdb.program, "run", sys.executable, "-c", program],
            stdin=terminal, stdout=subprocess.PIPE, env=kdb.env, text=True)
        kdb.started.append(process)
        assert process.stdout.readline() == "ready\n"
        keyboard.write(b"\x03")
        assert process.stdout.readline() == "interrupted\n"
        process.send_signal(signal.SIGUSR1)  # kdb passes it on after any SIGINT.
        assert process.communicate(timeout=COMMAND_SECONDS)[0] == "[0] True\n"
        assert process.returncode == 0


def test_as_pid_1_it_reaps_orphans_and_passes_on_signals(kdb):
    program = """
        test $PPID = 1 || exit 9
        orphan=$(sh -c 'true & echo $!')
        while test -e /proc/$orphan; do sleep 0.01; done
        sh -c 'kill 1'
        exec sleep 60"""
    result = run("unshare", "--map-root-user", "--mount", "--pid", "--kill-child", "--mount-proc",
                 kdb.program, "run", "sh", "-c", program, env=kdb.env, check=False)
    assert result.returncode == 128 + signal.SIGTERM, result.stderr
    assert "kdb: nothing to count" in result.stderr


@pytest.mark.parametrize("words, status, message", [
    ([], 2, "missing COMMAND"),
    (["rnu"], 2, "did you mean 'run'?"),
    (["run"], 2, "missing COMMAND"),
    (["run", "--no-fuze", "true"], 2, "did you mean '--no-fuse'?"),
    (["run", "--no-fuse=1", "true"], 2, "takes no value"),
    (["run", "--tag", "--", "true"], 2, "needs a value"),
    (["run", "--tag", "a/b", "true"], 2, "names one directory"),
    (["run", "--tag", "..", "true"], 2, "names one directory"),
    (["run", "--miopen", __file__, "echo"], 1, "not a program or a shared library"),
    (["run", "--source", "/no/such.kdb", "echo"], 1, "/no/such.kdb: no such file"),
    (["run", "--userdb", __file__, "echo"], 1, "takes the directory"),
])
def test_a_wrong_call_runs_nothing(kdb, words, status, message):
    result = kdb(*words, check=False)
    assert (result.returncode, result.stdout) == (status, "") and message in result.stderr


def test_help_is_for_kdb_only_before_the_command(kdb):
    assert "kdb run -- python train.py" in kdb("run", "--help").stdout
    assert re.search(r"^  run ", kdb("--help").stdout, re.M)
    assert kdb("--version").stdout.startswith("kdb 0.")
    assert kdb("run", "printf", "%s", "--help").stdout == "--help"
