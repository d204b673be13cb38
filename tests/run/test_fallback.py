"""A fault of the surroundings takes kdb run from the mount to real files to the bare command."""

import shutil

import pytest

from launcher import EMBEDDED, kdb_fixture  # noqa: F401
from miopen import make_store
from sandbox import STRANGER
from support import MIB, noise, run

BARE = "the command runs without kdbfs"
REPORT = ["sh", "-c", 'echo "${MIOPEN_CUSTOM_CACHE_DIR-bare}"; exit 7']


def warning(result):
    lines = [line for line in result.stderr.splitlines() if ": warning: " in line]
    assert len(lines) == 1, result.stderr
    return lines[0]


def ran_bare(result, cause):
    assert (result.returncode, result.stdout) == (7, "bare\n"), result.stderr
    return cause in warning(result) and BARE in warning(result)


@pytest.fixture
def large(kdb, samples):
    """Stores that must be merged, or written out, to be served without FUSE."""
    make_store(kdb.top / "db/gfx942_20.kdb", [samples.conv.but(code=noise(MIB))], codec="raw")
    return make_store(kdb.top / "db/gfx942_38.kdb", [samples.spill]).parent


@pytest.mark.parametrize("variant", ["stock", EMBEDDED])
def test_a_full_disk_without_fuse(kdb, large, variant):
    result = run("bwrap", "--dev-bind", "/", "/", "--size", MIB // 2, "--tmpfs", "/mnt",
                 kdb.program, "run", "--no-fuse", "--userdb", "/mnt", "--source", large, "--miopen",
                 kdb.install(variant) / "lib/libMIOpen.so", *REPORT, env=kdb.env, check=False)
    assert ran_bare(result, "/mnt/") and kdb.is_clean()


def test_a_limit_on_file_sizes_ends_only_a_command_that_passes_it(kdb, large):
    limited = ["env", "--default-signal=XFSZ", "prlimit", f"--fsize={MIB // 2}", "--core=0",
               kdb.program, "run", "--no-fuse", "--source"]
    assert ran_bare(run(*limited, large, *REPORT, env=kdb.env, check=False), "gfx942.kdb")
    for source in (large, large / "gfx942_38.kdb"):
        result = run(*limited, source, "truncate", "-s1M", kdb.top / "file", env=kdb.env,
                     check=False)
        assert result.returncode < 0, result.stderr


def test_a_state_directory_that_cannot_be_written(kdb, large):
    state = kdb.users / "t/.run"
    state.mkdir(parents=True)
    command = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", state, state, kdb.program, "run",
               "--tag=t", "--source", large, "--no-fuse", *REPORT]
    assert ran_bare(run(*command, env=kdb.env, check=False), "Read-only")


def test_a_missing_driver_gives_real_files(kdb, store):
    (kdb.top / "bin").mkdir()
    for file in [kdb.program, *kdb.build.glob("libkdbfs-*.so")]:
        shutil.copy(file, kdb.top / "bin")
    kdb.program = kdb.top / "bin/kdb"
    result = kdb("run", "--source", store, "/bin/sh", "-c",
                 'test -f "$MIOPEN_SYSTEM_DB_PATH/gfx942.kdb"', env={"PATH": "/nowhere"})
    assert "cannot run kdbfs" in warning(result) and "real files" in warning(result)


@pytest.mark.parametrize("userdb", ["plain", "with space"])
def test_with_no_temporary_directory_it_uses_the_userdb_if_it_can(kdb, store, userdb):
    result = run("bwrap", "--ro-bind", "/", "/", "--dev-bind", "/dev/null", "/dev/null",
                 "--tmpfs", "/mnt", kdb.program, "run", "--no-fuse", "--source", store,
                 "--userdb", f"/mnt/{userdb}", *REPORT, env=kdb.env, check=False)
    if userdb == "plain":
        assert result.stdout == "/mnt/plain\n" and "warning" not in result.stderr
    else:
        assert ran_bare(result, f"{kdb.scratch}: cannot make a temporary directory")


@pytest.mark.parametrize("resource, limits", [("nofile", [*range(4, 12), 19, 20, 32]),
                                              ("nproc", range(1, 6))])
def test_no_limit_stops_a_command_that_runs_bare(sandbox, kdbfs, public_store, resource, limits):
    for file in [kdbfs.with_name("kdb"), *kdbfs.parent.glob("libkdbfs-*.so")]:
        shutil.copy(file, sandbox.top / "bin")
    home = sandbox.homes[STRANGER]
    sandbox.give(STRANGER, home)
    outputs = []
    for limit in limits:
        # A sanitizer needs a thread to look for leaks.
        result = sandbox.run("prlimit", f"--{resource}={limit}", "kdb", "run", "--source",
                             public_store, *REPORT, user=STRANGER, check=False,
                             env={"TMPDIR": home, "LSAN_OPTIONS": "detect_leaks=0"})
        assert result.returncode == 7, (limit, result.stderr)
        assert "mounted on" in result.stderr or warning(result), limit
        outputs.append(result.stdout)
    assert outputs[0] == "bare\n" != outputs[-1]


def test_without_fuse_every_count_of_the_system_directory_is_served(kdb, samples):
    prefix = kdb.install("stock")
    for name in ("gfx942_38.kdb", "gfx942e4.kdb", "gfx942130.kdb"):
        make_store(prefix / "share/miopen/db" / name, samples.system)
    result = kdb("run", "--no-fuse", "--miopen", prefix / "lib/libMIOpen.so", "sh", "-c",
                 'ls "$MIOPEN_SYSTEM_DB_PATH"',
                 env={"MIOPEN_DEVICE_ARCH": "gfx942", "MIOPEN_DEVICE_CU": "20"})
    counts = ["", "_20", "_38", "e4", "130"]
    assert set(result.stdout.split()) == {f"gfx942{count}.kdb" for count in counts}
