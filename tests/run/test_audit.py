"""Being audited under kdb run does a program no harm."""

import os
import shutil
import sys

import pytest

from launcher import kdb_fixture  # noqa: F401
from support import run

STATIC_TLS = """
static __attribute__((tls_model("initial-exec"))) __thread char data[SIZE];
char *touch(void) { return data; }
"""
SHOW_SELF = 'echo "$0" "$@" $(cat /proc/$$/comm) $(grep -c libkdbfs-audit /proc/$$/maps)'


@pytest.fixture
def cc(tmp_path):
    def build(name, source, *options):
        (tmp_path / "source.c").write_text(source)
        run("cc", "-o", tmp_path / name, tmp_path / "source.c", *options)
        return tmp_path / name
    return build


def tls_library(cc, name, size):
    return cc(f"lib{name}.so", STATIC_TLS, "-shared", "-fPIC", f"-DSIZE={size}")


def served(kdb, *command, **options):
    return kdb("run", "--no-fuse", "--tag=t", *command, **options)


def test_the_library_needs_nothing_and_adds_nothing_to_calls_between_libraries(kdb):
    library = kdb.build / "libkdbfs-audit.so"
    headers = run("readelf", "-dl", library).stdout
    assert "NEEDED" not in headers and "TLS" not in headers
    assert [line.split()[-1] for line in run("nm", "-D", library).stdout.splitlines()] == [
        "la_activity", "la_objclose", "la_objopen", "la_symbind64", "la_version"]


def test_a_program_with_much_static_tls_starts_as_it_would_bare(kdb, cc):
    """As with jemalloc, which the loader refuses under any auditor."""
    preload = f"LD_PRELOAD={tls_library(cc, 'large', 4000)}"
    script = kdb.top / "a script"
    script.write_text(f"#!/bin/sh -e\n{SHOW_SELF}\n")
    script.chmod(0o755)
    (kdb.top / "srun").symlink_to("/bin/sh")
    loader = ["/lib64/ld-linux-x86-64.so.2", "--argv0", "named"]
    for command in ([script, "a", script, ""], ["sh", "-c", SHOW_SELF],
                    [kdb.top / "srun", "-c", SHOW_SELF], [*loader, "/bin/sh", "-c", SHOW_SELF]):
        result = served(kdb, "env", preload, *command)
        assert result.stdout == run("env", preload, *command).stdout
        assert result.stderr.count("\n") == 2


def test_a_program_may_use_a_librarys_tls_at_a_fixed_offset(kdb, cc):
    library = cc("libdata.so", "__thread char data[9000];", "-shared", "-fPIC")
    source = "extern __thread char data[]; int main(void) { return *data; }"
    served(kdb, cc("user", source, library))


def test_libc_can_be_run_for_its_version(kdb):
    libc = run("cc", "-print-file-name=libc.so.6").stdout.strip()
    assert served(kdb, libc).stdout == run(libc).stdout


def test_dlopen_has_as_much_static_tls_left_as_bare(kdb, cc):
    piece = tls_library(cc, "piece", 64)
    for n in range(40):
        shutil.copy(piece, kdb.top / f"{n}.so")
    count = ("import ctypes\n"
             f"for n in range(40): ctypes.CDLL(f'{kdb.top}/{{n}}.so'); print(n, flush=True)")
    for first in (piece, tls_library(cc, "more", 600)):
        command = ["env", f"LD_PRELOAD={first}", sys.executable, "-S", "-c", count]
        bare = run(*command, check=False)
        assert "static TLS" in bare.stderr
        assert served(kdb, *command, check=False).stdout.startswith(bare.stdout)


@pytest.mark.parametrize("option", ["-fsanitize=thread", "-fsanitize=address", "-static"])
def test_sanitized_and_static_programs_run(kdb, cc, option):
    result = served(kdb, cc("program", "int main(void) { return 7; }", option), check=False)
    assert (result.returncode, result.stderr.count("\n")) == (7, 2)


def test_an_unaudited_program_gets_the_variables_only_if_the_library_is_certain(kdb, cc):
    kdb.env["ROCM_PATH"] = str(kdb.install("stock"))
    job = ["env", f"LD_PRELOAD={tls_library(cc, 'large', 4000)}", "sh", "-c",
           "echo ${MIOPEN_SYSTEM_DB_PATH+system} ${MIOPEN_CUSTOM_CACHE_DIR+cache}"]
    guessed = kdb("run", *job)
    assert guessed.stdout == "\n" and "cannot tell whether sh loaded" in guessed.stderr
    named = kdb("run", "--miopen", kdb.install("stock") / "lib/libMIOpen.so", *job)
    assert named.stdout == "system cache\n"


@pytest.mark.skipif("thread" in os.environ.get("KDBFS_SANITIZE", ""),
                    reason="ThreadSanitizer keeps kdb itself from starting under an auditor")
def test_the_users_own_auditor_stays(kdb, cc):
    own = cc("own.so", "unsigned la_version(unsigned v) { return v; }", "-shared", "-nostdlib")
    (kdb.top / "apptainer").symlink_to(shutil.which("printenv"))
    result = served(kdb, "sh", "-c", f"echo $LD_AUDIT; {kdb.top}/apptainer LD_AUDIT",
                    env={"LD_AUDIT": str(own)})
    assert result.stdout.split() == [f"{kdb.build}/libkdbfs-audit.so:{own}", str(own)]
