"""kdb run keeps find and tuning records and rocFFT's kernels, and says what the job had to do."""

import json
import os
import shutil
import sqlite3
from pathlib import Path

import pytest

import rocfft
from launcher import ROUTES, kdb_fixture, warnings  # noqa: F401
from miopen import connect, make_store
from records import (FIND, PERF, UDB, find_key, find_line, lines, perf_key, perf_line,
                     read_database, write, write_database)
from statfs import GPFS, build_statfs
from support import COMMAND_SECONDS, read_files, run

DIRECTORY = "${MIOPEN_USER_DB_PATH:-$HOME/.config/miopen}"
SHOW = ["sh", "-c", f'echo "{DIRECTORY}"']
UNPRIVILEGED = ["bwrap", "--dev-bind", "/", "/", "--cap-drop", "ALL"]


@pytest.fixture
def own(kdb):
    return Path(kdb.env["HOME"], ".config/miopen")


def job(kdb, *options, find=(), perf=(), kernels=0, first=":", **run_options):
    """Loads a stand-in for MIOpen, and appends lines as MIOpen would."""
    prefix = kdb.install("stock")
    script = (f'{first}; "$0" gfx942 304 {kernels} && mkdir -p "{DIRECTORY}" && cd "{DIRECTORY}" '
              f'&& printf %s "$1" >>{FIND} && printf %s "$2" >>{PERF}')
    return kdb("run", "--no-fuse", "--miopen", prefix / "lib/libMIOpen.so", *options, "sh", "-c",
               script, prefix / "bin/client", "".join(find), "".join(perf), **run_options)


def last(result):
    return result.stderr.splitlines()[-1]


def test_the_directory_is_the_variables_else_a_given_userdbs_else_miopens(kdb, own):
    given, volume = kdb.top / "given", kdb.top / "volume"
    assert kdb("run", "--tag=t", *SHOW).stdout == f"{own}\n"
    assert kdb("run", "--userdb", volume, *SHOW).stdout == f"{volume}/tuning\n"
    result = kdb("run", "--userdb", volume, *SHOW, env={"MIOPEN_USER_DB_PATH": str(given)})
    assert result.stdout == f"{given}\n" and f"; tuning {given}; " in result.stderr
    assert not own.exists() and not given.exists()


@pytest.mark.parametrize("trouble", ["read-only", "full", "read-only file", "no home",
                                     pytest.param("network", marks=pytest.mark.preloads)])
def test_a_directory_that_will_not_do_gives_way_and_its_records_come_along(kdb, own, trouble):
    write(own, [find_line(8)])
    wrapper, env = UNPRIVILEGED, dict(kdb.env, XDG_CACHE_HOME=str(kdb.top / "xdg"))
    if trouble == "read-only":
        wrapper = [*wrapper, "--ro-bind", own, own]
    elif trouble == "full":
        wrapper = [*wrapper, "--size", "4096", "--tmpfs", own, "--bind", own / FIND, own / FIND]
    elif trouble == "read-only file":
        (own / FIND).chmod(0o444)
    elif trouble == "no home":
        env["HOME"] = "/proc/nobody"
    else:
        build_statfs(kdb.top / "gpfs.so", GPFS, ".config")
        env["ASAN_OPTIONS"] += ":verify_asan_link_order=0"
        wrapper = [*wrapper, "--setenv", "LD_PRELOAD", kdb.top / "gpfs.so"]
    result = run(*wrapper, kdb.program, "run", "--no-fuse", "--tag=t", "sh", "-c",
                 f'echo "{DIRECTORY}"; cat "{DIRECTORY}/{FIND}" 2>/dev/null; :', env=env)
    where, _, text = result.stdout.partition("\n")
    assert where.endswith("/user/t/tuning") and not warnings(result.stderr)
    assert text == ("" if trouble == "no home" else find_line(8))
    assert ("is on a network" if trouble == "network" else "cannot be written") in result.stderr


def test_a_volume_starts_from_the_users_records_and_keeps_its_own(kdb, own):
    volume = kdb.top / "volume"
    write(own, [find_line(8), find_line(7, Bogus=0)], [perf_line(8, Asm="old")])
    write_database(own / UDB, {(8, "Asm"): "old"})
    (own / f"{FIND}.time").write_text("9" * 18)
    before = read_files(own)
    result = job(kdb, "--userdb", volume, find=[find_line(9, Own=2)])
    assert "searched 1 problem" in last(result) and read_files(own) == before
    assert "left out 1 record with a time" in result.stderr
    assert read_database(volume / "tuning" / UDB) == {(8, "Asm"): "old"}
    assert int((volume / "tuning" / f"{FIND}.time").read_text()) < 10**17

    # The user tunes again, bare. Copies follow, and what the volume found itself stays.
    write(own, [find_line(8, Asm=0.5), find_line(9)], [perf_line(8, Asm="new", Ck="new")])
    assert "warm: " in last(job(kdb, "--userdb", volume))
    shutil.rmtree(own)
    assert "warm: " in last(job(kdb, "--userdb", volume))
    assert lines(volume / "tuning" / FIND) == [find_line(8, Asm=0.5), find_line(9, Own=2)]
    assert lines(volume / "tuning" / PERF) == [perf_line(8, Asm="new", Ck="new")]


def test_an_empty_file_of_the_users_is_no_trouble(kdb, own):
    (write(own, [find_line(8)]) / PERF).touch()
    assert not warnings(job(kdb, "--userdb", kdb.top / "volume").stderr)


def test_a_new_library_starts_from_the_records_that_were_carried_in_the_old_userdb(kdb):
    volume = kdb.top / "volume"
    job(kdb, "--userdb", volume, find=[find_line(8)])
    library = kdb.top / kdb.rebuild("stock", "new", "3.4.0.standin") / "lib/libMIOpen.so"
    kdb("merge", volume / "tuning", "--carry-to", library, "-o", f"{volume}/tuning/")
    shown = kdb("run", "--userdb", volume, "--miopen", library, "sh", "-c",
                f'cat "{DIRECTORY}"/*.txt')
    assert shown.stdout == find_line(8)


def test_in_our_directory_lines_that_end_a_job_are_set_aside_and_others_stay(kdb):
    cut, bogus = find_line(7)[:-5] + "\n", find_line(6, Asm=0)
    newer = find_line(5).replace("Direct", "OfTomorrow")
    tuning = write(kdb.top / "volume/tuning", [cut, bogus, newer, find_line(8)[:-1]])
    (tuning / f"{PERF}.time").write_text("9" * 18)
    (tuning / PERF).write_text(perf_line(8, Asm=1))
    [warning] = warnings(job(kdb, "--userdb", tuning.parent, find=[find_line(9)]).stderr)
    assert f"{FIND}: moved 1 bad line" in warning
    assert lines(tuning / FIND) == [newer, bogus, find_line(8), find_line(9)]
    assert lines(tuning / f"{FIND}.set-aside") == [cut]
    assert int((tuning / f"{PERF}.time").read_text()) < 10**17


def test_the_last_line_and_the_report_say_what_was_done(kdb, samples):
    report = kdb.top / "report.json"
    result = job(kdb, "--report", report, kernels=2, find=[find_line(8), find_line(7, Asm=0)],
                 perf=[perf_line(8, Asm=1), perf_line(6, Asm=1, Ck=2)])
    assert last(result).startswith("kdb: compiled 2 kernels, searched 3 problems; saved in ")
    said = json.loads(report.read_text())
    assert said["compiled"] == [{"arch": "gfx942", "name": k.name, "args": k.args}
                                for k in samples.many(2)]
    assert {(p["key"], p["parameters"]) for p in said["searched"]} == {
        (find_key(8), "1"), (find_key(7), None), (perf_key(6), None)}
    assert [said[name] for name in ("version", "exit_status", "reached", "complete", "warm")] == [
        1, 0, True, True, False]

    warm = job(kdb, "--report", "/dev/stdout", "--quiet", kernels=2)
    assert warm.stderr == "" and json.loads(warm.stdout.partition("\n")[2])["warm"]
    unreached = kdb("run", "--tag=t", "--report", report, "true")
    assert last(unreached).startswith("kdb: nothing to count; saw no process load MIOpen")
    assert not json.loads(report.read_text())["warm"]


@pytest.mark.parametrize("move", ["rename", "renumber"])
def test_rows_that_have_only_moved_are_not_counted(kdb, samples, move):
    database = make_store(kdb.users / "t/gfx942.ukdb", samples.many(3))
    process, _ = kdb.start("--tag=t", "--no-fuse", "sh", "-c", "echo; read line")
    if move == "rename":
        database.rename(database.with_name("gfx942130.ukdb"))
    else:
        with connect(database) as db:
            db.execute("UPDATE kern_db SET id = id + 10")
    assert "kdb: nothing to count; saw" in process.communicate("\n", COMMAND_SECONDS)[1]


def test_a_row_that_was_set_aside_and_compiled_again_is_counted(kdb):
    job(kdb, kernels=2)
    with connect(*kdb.users.glob("*/*.ukdb")) as db:
        db.execute("UPDATE kern_db SET kernel_blob = substr(kernel_blob, 1, 99) WHERE id = 1")
    result = job(kdb, kernels=2)
    assert result.stdout == "compiles=1\n" and "compiled 1 kernel," in last(result)


def test_expect_warm_fails_only_a_success_that_did_work(kdb):
    def status(**how):
        return job(kdb, "--expect-warm", "--quiet", check=False, **how)

    cold = status(kernels=1)
    assert (cold.returncode, cold.stderr) == (
        1, "kdb: --expect-warm: the job compiled 1 kernel, searched 0 problems\n")
    assert status(kernels=1, find=[find_line(8)]).returncode == 1
    assert status(kernels=1).returncode == 0
    assert status(kernels=2, first="trap 'exit 7' EXIT").returncode == 7


@pytest.mark.parametrize("inside", [False, True], ids=["outside", "inside"])
@pytest.mark.parametrize("setting", [
    "MIOPEN_FIND_MODE=normal", "MIOPEN_FIND_ENFORCE=3", "MIOPEN_FIND_ENFORCE=04",
    "MIOPEN_DEBUG_DISABLE_FIND_DB=1"])
def test_a_setting_that_forces_searches_is_named_and_is_never_warm(kdb, setting, inside):
    how = {"first": f"export {setting}"} if inside else {"env": dict([setting.split("=")])}
    result = job(kdb, "--expect-warm", check=False, **how)
    [warning] = warnings(result.stderr)
    assert setting in warning and "searches again in every process" in warning
    assert result.returncode == 1 and "searched an unknown number" in result.stderr


def test_settings_that_force_nothing_are_not_named(kdb):
    result = job(kdb, "--expect-warm", first="export MIOPEN_FIND_MODE=FAST MIOPEN_FIND_ENFORCE=1 "
                 "MIOPEN_DEBUG_DISABLE_FIND_DB=0 MIOPEN_USER_DB_PATH=$HOME/.config/miopen/ "
                 "HOME=$HOME/")
    assert not warnings(result.stderr)


def test_what_kdb_cannot_see_is_not_called_warm(kdb):
    report = kdb.top / "report.json"
    moved = job(kdb, "--expect-warm", find=[find_line(8)], check=False,
                first=f"export MIOPEN_USER_DB_PATH={kdb.top}/elsewhere")
    assert moved.returncode == 1 and "nor counts its find" in warnings(moved.stderr)[0]
    bare = job(kdb, "--expect-warm", "--report", report, "--userdb", Path(__file__, "x"),
               check=False)
    assert (bare.returncode, bare.stdout) == (1, "compiles=0\n")
    assert "could not count" in last(bare) and not json.loads(report.read_text())["complete"]


def test_a_job_that_moves_its_home_is_not_called_warm(kdb):
    result = job(kdb, "--expect-warm", find=[find_line(8)], check=False,
                 first=f"export HOME={kdb.top}/elsewhere")
    assert result.returncode == 1 and "set HOME=" in warnings(result.stderr)[0]


def test_a_relative_tuning_directory_is_never_warm(kdb):
    result = job(kdb, "--expect-warm", env={"MIOPEN_USER_DB_PATH": "db"}, cwd=kdb.top, check=False)
    assert result.returncode == 1 and "is relative" in warnings(result.stderr)[0]


@pytest.mark.parametrize("name", ["/proc/self/fd/1", "job.log"])
def test_a_report_into_the_jobs_own_log_follows_what_is_there(kdb, name):
    run("sh", "-c", '"$0" run --tag=t --report "$1" echo precious >job.log', kdb.program, name,
        cwd=kdb.top, env=kdb.env)
    first, _, rest = (kdb.top / "job.log").read_text().partition("\n")
    assert first == "precious" and json.loads(rest)["exit_status"] == 0


def test_a_report_goes_through_a_link_and_is_never_an_earlier_runs(kdb):
    report, link = kdb.top / "report.json", kdb.top / "link"
    link.symlink_to(report)
    job(kdb, "--report", link)
    assert json.loads(report.read_text())["warm"]
    assert kdb("run", "--report", link, "no-such-command", check=False).returncode == 127
    assert link.is_symlink() and not report.exists()


@pytest.mark.parametrize("options", [["--report", "missing/report.json"], ["--report", "."],
                                     ["--shared", ".", "--shared-read-only", "."]])
def test_a_wrong_call_runs_nothing(kdb, options):
    result = kdb("run", "--tag=t", *options, "echo", "ran", check=False, cwd=kdb.top)
    assert (result.returncode, result.stdout) == (2, "")


@ROUTES
def test_rocfft_gets_a_file_unless_the_user_has_chosen(kdb, samples, route):
    show = ["--tag=t", *route, "sh", "-c", 'echo "$ROCFFT_RTC_CACHE_PATH"; read line; :']
    process, path = kdb.start(*show)
    assert path == str(kdb.users / "t/rocfft.db")
    rocfft.save(path, samples.conv.code)
    assert "kdb: compiled 1 rocFFT kernel;" in process.communicate("\n", COMMAND_SECONDS)[1]
    assert "rocFFT" not in kdb("run", "--expect-warm", *show, input="").stderr
    for given in ("/dev/null", ""):
        assert kdb("run", *show, input="", env={"ROCFFT_RTC_CACHE_PATH": given}).stdout == (
            f"{given}\n")


def test_a_damaged_rocfft_cache_of_ours_is_set_aside(kdb):
    cache = kdb.users / "t/rocfft.db"
    cache.parent.mkdir(parents=True)
    cache.write_text("no database\n" * 100)
    with pytest.raises(sqlite3.DatabaseError):
        rocfft.save(cache, b"code")
    [warning] = warnings(kdb("run", "--tag=t", "--no-fuse", "true").stderr)
    assert str(cache) in warning and os.path.getsize(f"{cache}.set-aside") == 1200
    rocfft.save(cache, b"code")
