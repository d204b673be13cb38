"""kdb dis, with Debian's llvm-objdump and with scripts that stand in for others."""

import glob
import shutil

import pytest

from kdb_command import kdb_fixture  # noqa: F401
from miopen import make_store
from support import run

TOO_OLD = "echo \"'gfx942' is not a recognized processor for this target\" >&2; echo nonsense"

# What is in /opt comes before PATH, so there these tests would never reach their own programs.
needs_no_rocm = pytest.mark.skipif(bool(glob.glob("/opt/rocm*/**/llvm-objdump", recursive=True)),
                                   reason="ROCm is installed")


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def instructions(text):
    return [line for line in text.splitlines() if line.startswith("\t")]


@pytest.mark.parametrize("name", ["naive_conv", "bundle_compressed"])
def test_it_prints_what_llvm_makes_of_the_archs_code(kdb, tmp_path, samples, name):
    kernel = samples.conv.but(name="$(touch x);.o", code=samples.code(name))
    store = make_store(tmp_path / "gfx942.kdb", [kernel])
    expected = instructions(run("llvm-objdump-19", "-d", samples.file("naive_conv")).stdout)
    assert expected and instructions(kdb("dis", store, "*", cwd=tmp_path).stdout) == expected
    assert list(tmp_path.iterdir()) == [store]


def test_the_one_in_rocm_path_comes_first_and_its_output_is_escaped(kdb, store, tmp_path):
    script(tmp_path / "my rocm" / "llvm" / "bin" / "llvm-objdump", r"printf '\tours\033[2J\n'")
    kdb.env["ROCM_PATH"] = str(tmp_path / "my rocm")
    assert kdb("dis", store, "spill").stdout == "\tours\\x1b[2J\n"


@needs_no_rocm
def test_programs_that_do_not_know_the_target_are_passed_over(kdb, store, tmp_path):
    script(tmp_path / "llvm-objdump", TOO_OLD)
    script(tmp_path / "llvm-objdump-20", "exit 1")
    script(tmp_path / "llvm-objdump-9", "echo oldest")
    (tmp_path / "llvm-objdump-19").symlink_to(shutil.which("llvm-objdump-19"))
    kdb.env["PATH"] = str(tmp_path)
    result = kdb("dis", store, "spill")
    assert "<spill>:" in result.stdout and result.stderr == ""


@needs_no_rocm
def test_without_one_the_package_is_named(kdb, store, tmp_path):
    kdb.env["PATH"] = str(tmp_path)
    assert "llvm-19" in kdb("dis", store, "spill", status=1).stderr
    script(tmp_path / "llvm-objdump", TOO_OLD)
    result = kdb("dis", store, "spill", status=1)
    assert f"tried {tmp_path}/llvm-objdump" in result.stderr and result.stdout == ""
