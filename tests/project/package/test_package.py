"""The last commit as users get it: a tarball, the package built from that, and a git clone.

Each is installed in a sandbox whose /usr, /etc and /var are overlays, so the machine keeps its own.
Both builds are unoptimised, to be quick.
"""

import os
import re
import shutil
import tarfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from miopen import Kernel, live_rows, make_store
from sandbox import ROOT, USER, Sandbox
from support import eventually, run

TOP = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ["KDBFS_BUILD"])
KERNELS = Path(os.environ["KDBFS_KERNELS"])
CONV = Kernel("naive_conv.cpp.o", " -mcpu=gfx942",
              (KERNELS / "gfx942/naive_conv.co").read_bytes(), "gfx942")
SYSTEM_DB = "/opt/rocm/share/miopen/db"
MAKE = ["make", f"--jobs={os.cpu_count()}", "PACKAGES_SH=true"]
PLAIN = {"PATH": os.environ["PATH"], "LC_ALL": "C"}

OVERLAYS = """
    for name in usr etc var; do
        mkdir /run/$name.upper /run/$name.work
        mount -t overlay overlay /$name \
            -o lowerdir=/$name,upperdir=/run/$name.upper,workdir=/run/$name.work
    done
    mount -t tmpfs -o mode=755 tmpfs /usr/local
    rm -f /usr/bin/kdb /usr/bin/kdbfs
    grep -v ^root: "$1/passwd" >>/etc/passwd
"""


def clone(place):
    run("git", "clone", "--quiet", TOP.as_uri(), place)
    return place


def examples(language):
    """The blocks of docs/install.md in that language."""
    return re.findall(rf"^```{language}\n(.*?)^```", (TOP / "docs/install.md").read_text(),
                      re.M | re.S)


def dist(checkout, umask="022"):
    run("sh", "-c", f'umask {umask} && "$@"', "sh", *MAKE, "-C", checkout, "dist", env=PLAIN)
    [made] = checkout.glob("build/kdbfs-*.tar.gz")
    return made


@pytest.fixture(scope="module")
def tarball(tmp_path_factory):
    return dist(clone(tmp_path_factory.mktemp("dist") / "kdbfs"))


@pytest.fixture(scope="module")
def deb(tarball, tmp_path_factory):
    """Built from the tarball, with a git that fails. The sources are gone afterwards."""
    top = tmp_path_factory.mktemp("deb")
    (top / "git").symlink_to("/bin/false")
    run("tar", "-xf", tarball, "-C", top)
    source = top / tarball.name.removesuffix(".tar.gz")
    run(*MAKE, "-C", source, "deb", timeout=600,
        env={**PLAIN, "PATH": f"{top}:{PLAIN['PATH']}", "DEB_BUILD_OPTIONS": "noopt"})
    [made] = source.glob("build/kdbfs_*.deb")
    kept = made.rename(top / made.name)
    shutil.rmtree(source)
    return kept


@contextmanager
def machine_without_kdbfs():
    with Sandbox.open("/bin/false") as box:
        box.run("sh", "-ec", OVERLAYS, "sh", box.top)
        assert box.run("sh", "-c", "command -v kdbfs || command -v kdb", check=False).stdout == ""
        make_store(box.top / SYSTEM_DB.lstrip("/") / "gfx942.kdb", [CONV])
        yield box


@pytest.fixture(scope="module", params=["package", "clone"])
def machine(request):
    """A sandbox with kdbfs installed under its `prefix`, and the sources deleted."""
    with machine_without_kdbfs() as box:
        if request.param == "package":
            box.prefix = "/usr"
            package = shutil.copy(request.getfixturevalue("deb"), box.top)
            box.run("dpkg", "--no-triggers", "--install", package)
        else:
            box.prefix = "/usr/local"
            checkout = clone(box.top / "checkout")
            run(*MAKE, "-C", checkout, "CFLAGS=-O0", env=PLAIN, timeout=600)
            box.run("make", "install", cwd=checkout)
            shutil.rmtree(checkout)
        yield box


@contextmanager
def mounted(box, point, *command, user=ROOT):
    box.run(*command, user=user)
    try:
        [pid] = box.drivers()
        driver = box.run("readlink", f"/proc/{pid}/exe").stdout
        assert driver == f"{box.prefix}/bin/kdbfs\n"
        yield
    finally:
        box.run("fusermount3", "-u", point, user=user)
        eventually(lambda: not box.drivers())


def test_one_commit_always_gives_the_same_tarball(tarball, tmp_path):
    other = clone(tmp_path / "elsewhere")
    os.utime(other / "Makefile", (1, 1))
    (other / "fs/stray.c").touch()
    assert dist(other, umask="077").read_bytes() == tarball.read_bytes()
    with tarfile.open(tarball) as archive:
        packed = [member.name.partition("/")[2] for member in archive if not member.isdir()]
    assert sorted(packed) == sorted(run("git", "-C", other, "ls-files").stdout.splitlines())


def test_lintian_finds_no_error(deb):
    result = run("lintian", "--fail-on", "error", deb, check=False, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_package_has_the_programs_manuals_and_completion(deb):
    listed = {line.split()[-1] for line in run("dpkg-deb", "-c", deb).stdout.splitlines()}
    assert listed >= {f"./usr/{name}" for name in (
        "bin/kdb", "bin/kdbfs", "lib/kdbfs/libkdbfs-preload.so", "share/man/man1/kdb.1.gz",
        "share/man/man8/kdbfs.8.gz", "share/bash-completion/completions/kdb",
        "share/doc/kdbfs/README.md", "share/doc/kdbfs/docs/install.md",
        "lib/kdbfs/libkdbfs-audit.so", "share/zsh/vendor-completions/_kdb")}


def test_the_package_carries_the_licence(deb, tmp_path):
    run("dpkg-deb", "--extract", deb, tmp_path)
    notice = (tmp_path / "usr/share/doc/kdbfs/copyright").read_text()
    assert notice.startswith((TOP / "LICENSE").read_text()) and "the kdbfs authors" in notice


def test_the_package_depends_on_fusermount_and_each_library_that_it_loads(deb, tmp_path):
    run("dpkg-deb", "--extract", deb, tmp_path)
    headers = run("readelf", "-d", *tmp_path.glob("usr/bin/*"), *tmp_path.rglob("*.so")).stdout
    needed = set(re.findall(r"Shared library: \[(.*)\]", headers))
    depends = [part.split()[0] for part in run("dpkg-deb", "-f", deb, "Depends").stdout.split(",")]
    arch = run("dpkg-deb", "-f", deb, "Architecture").stdout.strip()
    files = run("dpkg-query", "-L", *(f"{name}:{arch}" for name in depends)).stdout.splitlines()
    assert "libsqlite3.so.0" in needed
    assert {Path(file).name for file in files} >= needed | {"fusermount3"}


def test_mount_finds_the_driver_and_a_write_reaches_the_user_database(machine):
    tuned = CONV.but(code=(KERNELS / "gfx942/tuned.co").read_bytes())
    userdb = machine.homes[USER] / "written"
    with mounted(machine, machine.point, "mount", "-t", "fuse.kdbfs", SYSTEM_DB, machine.point,
                 "-o", f"userdb={userdb},cu=304"):
        assert machine.read(CONV) == CONV.code
        machine.write(tuned)
    assert live_rows(userdb / "gfx942130.ukdb") == {(tuned.name, tuned.args): tuned.code}


@pytest.mark.parametrize("variant", ["stock", "embedded-5.4-oldabi"])
def test_a_users_second_kdb_run_compiles_nothing(machine, variant):
    miopen = shutil.copytree(BUILD / "standin" / variant, machine.top / variant, symlinks=True)
    job = ["kdb", "run", "--", miopen / "bin/client", "gfx942", "304", "5"]
    first = machine.run(*job, user=USER)
    assert first.stdout == "compiles=5\n"
    assert f"{variant.partition('-')[0]} build" in first.stderr and "mounted on" in first.stderr
    assert machine.run(*job, user=USER).stdout == "compiles=0\n"
    eventually(lambda: not machine.drivers())


def test_each_fstab_example_mounts(machine):
    lines = "".join(examples("fstab")).splitlines()
    assert lines
    machine.run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", "/mnt")
    for line in lines:
        point = line.split()[1]
        machine.run("tee", "/etc/fstab", input=line + "\n")
        machine.run("mkdir", "-p", point)
        with mounted(machine, point, "mount", point):
            assert machine.run("cat", f"{point}/{CONV.path}", user=USER,
                               text=False).stdout == CONV.code


def test_systemd_accepts_each_example_unit(machine):
    units = examples("ini")
    assert units
    for text in units:
        # Its first line is a comment with its path.
        unit = machine.top / Path(text.splitlines()[0]).name
        unit.write_text(text.replace("/usr/bin/kdbfs", f"{machine.prefix}/bin/kdbfs"))
        result = machine.run("systemd-analyze", "verify", "--man=no", unit)
        assert unit.name not in result.stdout + result.stderr
