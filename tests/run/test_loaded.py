"""kdb run learns which MIOpen the job loads, and leaves any other as it would be bare."""

import os
import shlex
import shutil
import signal
import sys
from pathlib import Path

import pytest

from launcher import EMBEDDED, ROUTES, kdb_fixture  # noqa: F401
from miopen import live_rows, make_store
from support import COMMAND_SECONDS, eventually, run

OURS = ["MIOPEN_SYSTEM_DB_PATH", "MIOPEN_CUSTOM_CACHE_DIR", "KDBFS_MOUNT"]

# Moves the array of variables, loads argv[1], and runs the statements in argv[2].
PYTHON_JOB = """
import ctypes, os, select, sys
os.environ["ANOTHER"] = "1"
ctypes.CDLL(sys.argv[1])
getenv = ctypes.CDLL(None).getenv
getenv.restype = ctypes.c_char_p
exec(sys.argv[2])
"""
SHOW = f"print(*((getenv(name.encode()) or b'-').decode() for name in {OURS}), flush=True)"
WAIT = f"assert select.select([0], [], [], {COMMAND_SECONDS})[0]"


def library(prefix):
    return prefix / "lib/libMIOpen.so.1"


def client(prefix, count):
    return shlex.join([str(prefix / "bin/client"), "gfx942", "304", str(count)])


def python(prefix, statements):
    return [sys.executable, "-S", "-c", PYTHON_JOB, library(prefix), statements]


def warnings(result):
    return [line for line in result.stderr.splitlines() if ": warning: " in line]


def rows_below(directory):
    return sum(len(live_rows(path)) for path in Path(directory).rglob("*.ukdb"))


@pytest.fixture
def expected(kdb):
    """The machine's own installation, which kdb takes for that of any script."""
    kdb.env["ROCM_PATH"] = str(kdb.install("stock"))
    return kdb.install("stock")


@pytest.fixture
def other(kdb):
    return kdb.install("stock-2026", kdb.top / "it's $another")


@pytest.fixture
def lone_kdb(kdb):
    """As on an old glibc, it cannot audit."""
    (kdb.top / "lone").mkdir()
    for name in ("kdb", "kdbfs"):
        shutil.copy(kdb.build / name, kdb.top / "lone")
    kdb.program = kdb.top / "lone/kdb"
    return kdb


@ROUTES
@pytest.mark.parametrize("guess", [None, "stock", EMBEDDED])
def test_a_missed_library_keeps_its_store_and_cache_and_gets_no_others(kdb, samples, other, guess,
                                                                       route):
    kernels = samples.many(4)
    run("sh", "-c", client(other, 1), env=kdb.env)
    make_store(other / "share/miopen/db/gfx942.kdb", kernels[1:2])
    if guess:
        kdb.env["ROCM_PATH"] = str(kdb.install(guess))
        make_store(kdb.install(guess) / "share/miopen/db/gfx942.kdb", kernels[2:])
    result = kdb("run", *route, "sh", "-c", f"sh -c {shlex.quote(client(other, 4))}; true")
    assert result.stdout == "compiles=2\n"
    assert (rows_below(kdb.users), rows_below(kdb.env["HOME"])) == (0, 3)

    [warning] = warnings(result)
    option = shlex.split(warning[warning.index("--miopen"):])
    assert option == ["--miopen", str(library(other))]
    again = kdb("run", *route, *option, "sh", "-c", client(other, 5))
    assert (again.stdout, warnings(again), rows_below(kdb.users)) == ("compiles=1\n", [], 1)


def test_python_and_its_children_get_the_users_own_values_back(kdb, expected, other):
    own = {"MIOPEN_SYSTEM_DB_PATH": str(kdb.top), "MIOPEN_CUSTOM_CACHE_DIR": str(kdb.top / "own")}
    job = python(other, SHOW + "; os.system('echo $MIOPEN_CUSTOM_CACHE_DIR')")
    assert kdb("run", *job, env=own).stdout.split() == [*own.values(), "-", str(kdb.top / "own")]
    assert kdb("run", *job).stdout.split() == ["-", "-", "-"]
    nested = kdb("run", kdb.program, "run", *job, env=own)
    assert nested.stdout.split()[:3] == [*own.values(), "-"]


def test_a_missed_library_keeps_what_the_job_set_unless_that_was_made_of_ours(kdb, expected, other):
    script = 'MIOPEN_SYSTEM_DB_PATH=/mine MIOPEN_CUSTOM_CACHE_DIR=$MIOPEN_CUSTOM_CACHE_DIR/0 "$@"'
    result = kdb("run", "sh", "-c", script, "sh", *python(other, SHOW))
    assert result.stdout.split() == ["/mine", "-", "-"]


def test_it_sees_a_process_that_is_killed(kdb, expected, other):
    result = kdb("run", *python(other, "os.kill(os.getpid(), 9)"), check=False)
    assert result.returncode == -signal.SIGKILL
    assert str(library(other)) in warnings(result)[0]


def test_it_warns_while_the_job_still_runs(kdb, expected, other):
    process = kdb.launch(*python(other, WAIT))
    assert "stock build" in process.stderr.readline()
    assert "--miopen" in process.stderr.readline()
    assert "--miopen" not in process.communicate("\n", COMMAND_SECONDS)[1]
    assert process.returncode == 0


def test_a_missed_librarys_kernels_are_not_published(kdb, expected, other):
    shared = kdb.top / "shared"
    shared.mkdir()
    # The stand-ins have one version, and so would have one cache in one home.
    missed = f"HOME={kdb.top} {client(other, 3)}"
    kdb("run", "--shared", shared, "sh", "-c", missed)
    assert not list(shared.rglob("*.kdbz"))
    both = kdb("run", "--shared", shared, "sh", "-c", f"{missed}; {client(expected, 2)}")
    assert "published 2 kernels" in both.stderr


@pytest.mark.parametrize("has_id", [True, False], ids=["build-id", "digest"])
def test_a_copy_of_the_build_is_served_and_another_is_not(kdb, samples, expected, other, has_id):
    for prefix in [] if has_id else [expected, other]:
        run("objcopy", "--remove-section=.note.gnu.build-id", library(prefix))
    make_store(expected / "share/miopen/db/gfx942.kdb", samples.many(1))
    copy = shutil.copytree(expected, kdb.top / "copy", symlinks=True)
    result = kdb("run", "sh", "-c", client(copy, 3))
    assert (result.stdout, warnings(result), rows_below(kdb.users)) == ("compiles=2\n", [], 2)
    assert kdb("run", "sh", "-c", client(other, 3)).stdout == "compiles=3\n"


def test_a_copy_with_files_of_its_own_keeps_them(kdb, samples, expected):
    copy = kdb.install("stock", kdb.top / "copy")
    make_store(copy / "share/miopen/db/gfx942.kdb", samples.many(2))
    result = kdb("run", "sh", "-c", client(copy, 3))
    assert (result.stdout, rows_below(kdb.users)) == ("compiles=1\n", 1)
    assert f"--miopen {library(copy)}" in warnings(result)[0]


def test_behind_a_wrapper_the_private_library_is_the_build(kdb, expected, other):
    wrapper = kdb.top / "wrapper.so"
    for prefix in (expected, other):
        library(prefix).rename(prefix / "lib/libMIOpen_private.so")
    run("cc", "-shared", "-o", kdb.top / "libMIOpen_private.so", "-xc", "/dev/null")
    run("cc", "-shared", "-o", wrapper, "-Wl,--no-as-needed,-rpath,$ORIGIN", f"-L{kdb.top}",
        "-lMIOpen_private")
    for prefix in (expected, other):
        shutil.copy(wrapper, library(prefix))
    assert "-" not in kdb("run", *python(expected, SHOW)).stdout.split()
    result = kdb("run", *python(other, SHOW))
    assert result.stdout.split() == ["-", "-", "-"] and str(library(other)) in warnings(result)[0]


def test_with_no_library_found_it_gets_what_the_user_names(kdb, samples, other):
    source = make_store(kdb.top / "gfx942.kdb", samples.many(2))
    assert kdb("run", "--source", source, "sh", "-c", client(other, 3)).stdout == "compiles=1\n"
    assert rows_below(kdb.users) == 0

    (other / "share/miopen/db/gfx942.tn.model").write_text("a model")
    tagged = kdb("run", "--tag=t", *python(other, SHOW))
    assert tagged.stdout.split()[:2] == ["-", str(kdb.users / "t")]


@pytest.mark.parametrize("variant, change, said", [
    ("stock", "MIOPEN_SYSTEM_DB_PATH=/x", "set MIOPEN_SYSTEM_DB_PATH=/x"),
    ("stock", "unset MIOPEN_CUSTOM_CACHE_DIR;", "unset MIOPEN_CUSTOM_CACHE_DIR"),
    ("stock", "MIOPEN_CUSTOM_CACHE_DIR=$HOME/$rank", "set MIOPEN_CUSTOM_CACHE_DIR=/"),
    ("stock", "MIOPEN_DISABLE_CACHE=1", "set MIOPEN_DISABLE_CACHE=1"),
    ("stock", "MIOPEN_DISABLE_CACHE=0 LD_PRELOAD=libm.so.6 KDBFS_MOUNT=", None),
    (EMBEDDED, "LD_PRELOAD=libm.so.6", "set LD_PRELOAD=libm.so.6"),
    (EMBEDDED, "LD_PRELOAD=libm.so.6:$LD_PRELOAD MIOPEN_CUSTOM_CACHE_DIR=/x", None),
])
def test_it_says_once_that_a_script_set_a_variable_again(kdb, variant, change, said):
    prefix = kdb.install(variant)
    result = kdb("run", "--miopen", library(prefix), "sh", "-c",
                 f"for rank in 0 1; do {change} {client(prefix, 1)}; done")
    assert [f"the command {said}" in line for line in warnings(result)] == ([True] if said else [])


def test_it_sees_a_variable_that_is_set_after_the_import(kdb, expected):
    result = kdb("run", *python(expected, "os.environ['MIOPEN_DISABLE_CACHE'] = 'true'"))
    assert "set MIOPEN_DISABLE_CACHE=true" in warnings(result)[0]


def test_a_job_without_miopen_gets_no_warning_and_no_more_lines(kdb, expected):
    result = kdb("run", "sh", "-c", f"ldd {expected}/bin/client")
    assert "libMIOpen" in result.stdout
    assert "saw no process load MIOpen" in result.stderr.splitlines()[1]
    assert result.stderr.count("\n") == 2 and not warnings(result)


@pytest.mark.parametrize("name, options, variables, keeps", [
    ("apptainer", [], {}, False), ("apptainer", ["--tag=t"], {}, True),
    ("srun", ["--tag=t"], {}, False),
    ("srun", [], {"SLURMD_NODENAME": "a", "SLURM_JOB_NUM_NODES": "1"}, True),
])
def test_a_launcher_hands_on_nothing_that_may_be_missing_there(kdb, expected, name, options,
                                                               variables, keeps):
    (kdb.top / name).symlink_to(shutil.which("printenv"))
    result = kdb("run", *options, "sh", "-c", f"{kdb.top / name}; true", env=variables)
    names = {line.partition("=")[0] for line in result.stdout.splitlines()}
    assert names & set(OURS) == (set(OURS) if keeps else set())
    assert ("LD_AUDIT" in names) == bool(variables)
    assert (f"{name} starts, so put kdb run inside" in result.stderr) == (not variables)


def test_it_names_what_left_the_variables_behind(kdb, expected):
    docker = kdb.top / "docker"
    docker.write_text("#!/bin/sh\n")
    docker.chmod(0o755)
    assert "docker starts" in kdb("run", docker).stderr
    assert "env -i starts" in kdb("run", "sh", "-c", "env -i true").stderr


def test_where_the_private_directory_is_missing_the_library_runs_bare(kdb, expected):
    """As on another node, to which MPI has handed the variables."""
    lines = kdb("run", "env", "-0").stdout.split("\0")[:-1]
    stale = dict(line.split("=", 1) for line in lines)
    eventually(kdb.is_clean)
    result = run(*python(expected, SHOW), env=stale)
    assert (result.stdout.split(), result.stderr) == (["-", "-", "-"], "")


def next_warning(process):
    return next(line for line in process.stderr if ": warning: " in line)


def test_it_finds_a_process_with_a_cleared_environment(kdb, expected):
    process = kdb.launch("env", "-i", *python(expected, WAIT))
    assert f"{library(expected)} without kdb's variables" in next_warning(process)


def test_unable_to_audit_it_acts_on_no_guess(lone_kdb, expected, other):
    process, shown = lone_kdb.start("sh", "-c", '"$@"', "sh", *python(other, f"{SHOW}; {WAIT}"))
    assert shown.split()[:2] == ["-", "-"]
    assert "cannot tell which MIOpen" in next_warning(process)
    assert "in a process that kdb cannot audit" in next_warning(process)
    assert lone_kdb.compiles("stock", 2) == 2 and rows_below(lone_kdb.users) == 2


def test_unable_to_audit_it_publishes_nothing_of_another_library(lone_kdb, expected, other):
    shared = lone_kdb.top / "shared"
    shared.mkdir()
    process = lone_kdb.launch("--miopen", library(expected), "--shared", shared,
                              *python(other, f"{WAIT}; os.system({client(other, 2)!r})"))
    assert "could not keep the two apart" in next_warning(process)
    assert process.communicate("\n", COMMAND_SECONDS)[0] == "compiles=2\n"
    assert os.listdir(shared) == [] and rows_below(lone_kdb.users) == 0


def test_unable_to_audit_it_still_sees_a_variable_that_was_set_again(lone_kdb, expected):
    process = lone_kdb.launch("--miopen", library(expected), "sh", "-c",
                              'MIOPEN_CUSTOM_CACHE_DIR=/x "$@"', "sh", *python(expected, WAIT))
    assert "set MIOPEN_CUSTOM_CACHE_DIR=/x" in next_warning(process)
    assert "warning" not in process.communicate("\n", COMMAND_SECONDS)[1]
