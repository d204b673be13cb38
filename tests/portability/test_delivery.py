"""The checks of `make release` that need a second build, or programs from conda-forge."""

import os
import shutil
from pathlib import Path

from launcher import kdb_fixture  # noqa: F401
from released import VERSION, assert_serves, released, unpack
from support import TOP, read_files, run

CONDA = Path(os.environ["KDBFS_CONDA"])


def test_another_directory_time_zone_and_umask_give_the_same_bytes(tmp_path):
    copy = tmp_path / "some/other/place"
    shutil.copytree(TOP, copy, ignore=shutil.ignore_patterns("build"), copy_function=shutil.copy)
    run("sh", "-c", 'umask 077 && "$@"', "sh", "make", f"--jobs={os.cpu_count()}", "-C", copy,
        "release", f"BUILD={tmp_path}/out", timeout=900,
        env={"PATH": os.environ["PATH"], "TZ": "Asia/Tokyo", "LC_ALL": "C.UTF-8", "CFLAGS": "-O0"})
    again = read_files(tmp_path / "out/release")
    assert len(again) == 4
    assert [name for name, data in again.items() if released(name).read_bytes() != data] == []


def test_uv_installs_the_wheel_as_a_tool(kdb):
    run(CONDA / "uv/bin/uv", "tool", "install", "--offline", "--no-index", "--no-config",
        "--python=/usr/bin/python3", released("*.whl"), env=kdb.env)
    assert_serves(kdb, f"{kdb.env['HOME']}/.local/bin/kdb")


def test_glibc_2_17_binds_every_symbol_of_the_preloaded_library(tmp_path):
    sysroot = CONDA / "oldest/x86_64-conda-linux-gnu/sysroot"
    library = unpack(f"kdbfs-{VERSION}-linux-*.tar.gz", tmp_path / "top") / (
        "lib/kdbfs/libkdbfs-preload.so")
    result = run(sysroot / "lib64/ld-2.17.so", "--library-path", sysroot / "lib64",
                 sysroot / "usr/bin/getconf", "GNU_LIBC_VERSION",
                 env={"LD_PRELOAD": library, "LD_BIND_NOW": "1", "LD_DEBUG": "files"})
    assert result.stdout == "glibc 2.17\n" and f"calling init: {library}" in result.stderr
