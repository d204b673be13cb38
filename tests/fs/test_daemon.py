"""Mounting in the background: by mount(8), from fstab, and as an ordinary user."""

import socket

import pytest

from miopen import connect, load
from sandbox import ROOT, STRANGER, USER


@pytest.fixture
def tuned(samples):
    return samples.conv.but(code=samples.tuned)


@pytest.fixture
def cache(sandbox):
    return sandbox.homes[USER] / "cache"


def mount_type(sandbox):
    """Names the binary under test, even on a machine where another is installed."""
    return f"fuse.{sandbox.kdbfs}"


def test_mount_t_serves_reads_and_writes_until_umount(sandbox, public_store, cache, samples, tuned):
    sandbox.run("mount", "-t", "fuse.kdbfs", public_store, sandbox.point,
                "-o", f"userdb={cache},cu=304")
    assert sandbox.entry()["type"] == "fuse.kdbfs"
    assert sandbox.entry()["options"] >= {"rw", "nosuid", "nodev"}
    assert sandbox.read(samples.conv) == samples.conv.code
    sandbox.write(tuned)
    sandbox.unmount()
    assert load(tuned, cache / "gfx942130.ukdb") == tuned.code


def test_an_fstab_line_mounts(sandbox, public_store, cache, tuned):
    options = f"userdb={cache},cu=304,noauto,nofail,_netdev,relatime,lazytime,x-systemd.automount"
    fstab = sandbox.top / "fstab"
    fstab.write_text(f"{public_store} {sandbox.point} {mount_type(sandbox)} {options} 0 0\n")
    sandbox.run("mount", "-T", fstab, sandbox.point, env={"HOME": None})
    sandbox.write(tuned)
    assert load(tuned, cache / "gfx942130.ukdb") == tuned.code


def test_an_ordinary_user_mounts_writes_and_unmounts(sandbox, public_store, cache, samples, tuned):
    sandbox.run("kdbfs", public_store, sandbox.point, "-o", f"userdb={cache},cu=304", user=USER)
    assert sandbox.read(samples.conv, USER) == samples.conv.code
    sandbox.write(tuned, USER)
    sandbox.unmount(USER)
    assert load(tuned, cache / "gfx942130.ukdb") == tuned.code


@pytest.mark.parametrize("through_mount", [False, True], ids=["kdbfs", "mount"])
def test_relative_paths_hold_in_the_background(sandbox, public_store, cache, tuned, through_mount):
    command = ["mount", "-t", mount_type(sandbox)] if through_mount else ["kdbfs"]
    sandbox.run(*command, "../system", "../mnt", "-o", "userdb=cache", "-o", "cu=304",
                cwd=cache.parent)
    sandbox.write(tuned)
    assert load(tuned, cache / "gfx942130.ukdb") == tuned.code
    (pid,) = sandbox.drivers()
    assert sandbox.run("readlink", f"/proc/{pid}/cwd").stdout == "/\n"


@pytest.mark.parametrize("user", [ROOT, USER], ids=["root", "user"])
def test_sigterm_unmounts_a_daemon(sandbox, public_store, user):
    sandbox.run("kdbfs", public_store, "mnt", user=user, cwd=sandbox.top)
    (pid,) = sandbox.drivers()
    sandbox.run("sh", "-c", f"kill -TERM {pid}")
    assert sandbox.exit_status(pid) == 0
    assert not sandbox.entry()


def test_a_remount_starts_no_second_driver(sandbox, public_store, cache, samples):
    sandbox.run("mount", "-t", mount_type(sandbox), public_store, sandbox.point,
                "-o", f"userdb={cache}")
    drivers = sandbox.drivers()
    sandbox.run("mount", "-o", "remount,ro", sandbox.point, check=False)
    assert sandbox.drivers() == drivers
    assert sandbox.mount_table().count(f" {sandbox.point} ") == 1
    assert sandbox.read(samples.conv) == samples.conv.code


def test_a_failure_reaches_the_terminal_through_mount(sandbox):
    (sandbox.top / "gfx942.kdb").touch()
    message = sandbox.refused("mount", "-t", mount_type(sandbox), sandbox.top / "gfx942.kdb",
                              sandbox.point)
    assert "gfx942.kdb" in message and "empty" in message


def test_warnings_at_start_reach_the_terminal(sandbox, public_store):
    public_store.with_name("gfx90a.kdb").write_text("not a database\n" * 100)
    assert "gfx90a.kdb" in sandbox.run("kdbfs", public_store.parent, sandbox.point).stderr


def test_later_errors_go_to_syslog(sandbox, public_store, samples):
    with connect(public_store) as db:
        db.execute("UPDATE kern_db SET kernel_hash = ? WHERE id = 1", ["0" * 32])
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as syslog:
        syslog.bind(str(sandbox.top / "syslog"))
        syslog.settimeout(10)
        sandbox.run("kdbfs", public_store, sandbox.point)
        assert sandbox.run("cat", sandbox.point / samples.conv.path, check=False).returncode == 1
        while b"naive_conv" not in (message := syslog.recv(8192)):
            pass
    assert b"kdbfs" in message and b"md5" in message


def test_allow_other_brings_default_permissions(sandbox, public_store, cache, samples, tuned):
    sandbox.run("kdbfs", public_store, sandbox.point, "-o", f"userdb={cache},cu=304,allow_other")
    assert sandbox.entry()["options"] >= {"allow_other", "default_permissions"}
    assert sandbox.read(samples.conv, STRANGER) == samples.conv.code
    assert b"Permission denied" in sandbox.write(tuned, STRANGER, check=False).stderr


def test_what_root_creates_in_a_users_userdb_is_that_users(sandbox, public_store, cache, tuned):
    sandbox.run("kdbfs", public_store, sandbox.point, "-o", f"userdb={cache}/inner,cu=304")
    sandbox.write(tuned)
    owners = {path.name: path.stat().st_uid for path in [cache, *cache.rglob("*")]}
    assert "gfx942130.ukdb" in owners
    assert owners == dict.fromkeys(owners, USER)
