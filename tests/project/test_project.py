"""The project around the driver: installing, the demo, the package script and the checks."""

import os
import re

import pytest

from miopen import make_store
from support import TOP, list_files, run

SCRIPTS = TOP / "tools" / "scripts"


def stand_ins(directory, **scripts):
    """A PATH in which these shell scripts hide the programs of the same names."""
    directory.mkdir(exist_ok=True)
    for name, body in scripts.items():
        program = directory / name.replace("_", "-")
        program.write_text(f"#!/bin/sh\n{body}\n")
        program.chmod(0o755)
    return f"{directory}:{os.environ['PATH']}"


def test_install_and_uninstall_follow_prefix_and_destdir(make, tmp_path):
    stage = tmp_path / "staging area"
    place = [f"DESTDIR={stage}", "PREFIX=/opt/k"]

    output = make("install", *place).stdout
    installed = list_files(stage / "opt/k")
    assert [name for name in installed if "/docs/" not in name] == [
        "bin/kdb", "bin/kdbfs", "lib/kdbfs/libkdbfs-audit.so", "lib/kdbfs/libkdbfs-preload.so",
        "share/bash-completion/completions/kdb", "share/doc/kdbfs/LICENSE",
        "share/doc/kdbfs/README.md", "share/man/man1/kdb-run.1", "share/man/man1/kdb.1",
        "share/man/man8/kdbfs.8", "share/zsh/site-functions/_kdb"]
    assert "share/doc/kdbfs/docs/install.md" in installed
    assert os.listdir(stage) == ["opt"]
    assert "kdbfs" in run(stage / "opt/k/bin/kdbfs", "--version").stdout
    assert "mount -t fuse./opt/k/bin/kdbfs" in output

    (stage / "opt/k/bin/other").touch()
    make("uninstall", *place)
    assert list_files(stage) == ["opt/k/bin/other"]


def test_mount_finds_the_driver_after_the_default_install(make, store, samples, tmp_path):
    point = tmp_path / "point"
    point.mkdir()
    # Private namespaces keep the install off this machine, and take the driver with them.
    unshare = ["unshare", "--mount", "--pid", "--kill-child", "--mount-proc"]
    if os.geteuid() != 0:
        unshare.append("--map-root-user")
    script = """
        store=$1 point=$2 file=$3 expected=$4; shift 4
        mount -t tmpfs tmpfs /usr/local/bin
        mount -t tmpfs tmpfs /usr/local/lib
        mount -t tmpfs tmpfs /usr/local/share
        "$@"
        mount -t fuse.kdbfs "$store" "$point"
        cmp "$point/$file" "$expected"
        umount "$point"
        echo read through the mount
    """
    via = [*unshare, "sh", "-ec", script, "sh", store, point, samples.conv.path,
           samples.file("naive_conv")]
    assert "read through the mount" in make("install", via=via).stdout


def test_demo_lists_disassembles_and_writes_a_kernel(make):
    output = make("demo").stdout
    for shown in ("ConvDirectNaiveConv", "user.kdb.args", "elf64-amdgpu", "s_load_dword",
                  "gfx942130.ukdb", "give back tuned.co", "is unchanged"):
        assert shown in output


def test_demo_leaves_the_users_own_store_alone(make, samples, tmp_path):
    kernel = samples.kernel("spill", "gfx90a")
    store = make_store(tmp_path / "it's $mine: #1" / "gfx90a6e.ukdb", [kernel])
    before = store.read_bytes()

    output = make("demo", f"KDB={store}").stdout
    assert kernel.path in output and "give back tuned.co" in output
    assert store.read_bytes() == before
    assert os.listdir(store.parent) == [store.name]


def test_demo_names_a_file_that_is_no_store(make, tmp_path):
    wrong = tmp_path / "notes.kdb"
    wrong.write_text("not a database\n" * 100)
    result = make("demo", f"KDB={wrong}", check=False)
    assert result.returncode != 0
    assert f"kdbfs: {wrong}" in result.stdout and "demo: kdbfs failed" in result.stderr


@pytest.mark.parametrize("fault", ["exit 1", "kill -TERM $PPID"])
def test_demo_unmounts_when_it_is_cut_short(make, tmp_path, fault):
    path = stand_ins(tmp_path / "bin", getfattr=fault)
    result = make("demo", via=["env", f"PATH={path}"], check=False)
    assert result.returncode != 0
    assert "$ getfattr" in result.stdout and "Disassemble" not in result.stdout


def test_plain_make_names_missing_packages_and_installs_none(tmp_path):
    path = stand_ins(tmp_path / "bin", pkg_config="exit 1", dpkg_query="echo installed gcc",
                     apt_get=f"touch '{tmp_path}/installed'", sudo='"$@"')
    result = run("make", "-C", TOP, f"BUILD={tmp_path}/build", env={"PATH": path}, check=False)
    assert result.returncode != 0
    assert "make deps" in result.stderr and "libfuse3-dev" in result.stderr
    assert os.listdir(tmp_path) == ["bin"]


def test_make_names_just_the_libraries_that_are_missing_or_too_old(tmp_path):
    modules = tmp_path / "modules"
    modules.mkdir()
    for name, version in {"fuse3": "3.3.0", "sqlite3": "3.26.0", "libzstd": "1.4.4", "zlib": "1",
                          "libmd": "1", "jansson": "2", "msgpack-c": "6.0.1"}.items():
        (modules / f"{name}.pc").write_text(f"Name: {name}\nDescription: \nVersion: {version}\n")
    (modules / "xxhash.h").write_text("#define XXH_VERSION_NUMBER 703\n")
    result = run("make", "-C", TOP, f"BUILD={tmp_path}/build", f"CPPFLAGS=-I{modules}", check=False,
                 env={"PATH": os.environ["PATH"], "PKG_CONFIG_LIBDIR": modules})
    assert result.returncode != 0
    assert re.findall(r"^  (\S.*?)  +(\S+)  +\S+$", result.stderr, re.M) == [
        ("fuse3 >= 3.10, not 3.3.0", "libfuse3-dev"), ("liblzma", "liblzma-dev"),
        ("xxhash.h >= 0.8", "libxxhash-dev")]


@pytest.mark.parametrize("uid, prefix", [(0, "apt-get"), (1000, "sudo")])
def test_only_missing_packages_are_installed(tmp_path, uid, prefix):
    def install(*absent):
        words = (SCRIPTS / "packages.txt").read_text().split()
        states = " ".join(f"{'config-files' if w in absent else 'installed'} {w}"
                          for w in words if w.replace("-", "").replace("+", "").isalnum())
        path = stand_ins(tmp_path / "bin", dpkg_query=f"printf '%s %s\\n' {states}",
                         id=f"echo {uid}", apt_get='echo apt-get "$@"', sudo='echo sudo "$@"')
        return run(SCRIPTS / "packages.sh", "install", "build", env={"PATH": path}).stdout

    assert install("mypy") == ""
    notice, *commands = install("libmd-dev", "mypy").splitlines()
    assert notice == "Installing missing Debian packages: libmd-dev"
    assert commands[-1].startswith(prefix)
    assert commands[-1].endswith("install --no-install-recommends libmd-dev")
