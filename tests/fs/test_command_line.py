"""The kdbfs command: its options, its exit status, and how it ends."""

import errno
import os
import re
import signal

import pytest

from miopen import ignored_rows, load, rows, save
from support import fails_with, read_files, run, tree_of


@pytest.mark.parametrize("flag", ["--help", "-h"])
def test_help_names_every_option(kdbfs, environment, flag):
    result = run(kdbfs, flag, env=environment)
    for word in ["SOURCE", "MOUNTPOINT", "auto", "-f", "userdb=", "cu=", "cache_size=",
                 "allow_other"]:
        assert word in result.stdout
    assert result.stderr == ""


def test_version_prints_the_name_and_a_number(kdbfs, environment):
    assert re.match(r"kdbfs \d+\.\d+\.\d+\b", run(kdbfs, "--version", env=environment).stdout)


@pytest.mark.parametrize("arguments", [[], ["a"], ["a", "b", "c"], ["a", "b", "-o"],
                                       ["a", "b", "--frobnicate"]], ids=" ".join)
def test_a_wrong_call_exits_2_and_points_to_the_usage(kdbfs, environment, tmp_path, arguments):
    result = run(kdbfs, *arguments, env=environment, cwd=tmp_path, check=False)
    assert (result.returncode, result.stdout) == (2, "")
    assert re.search("usage|--help", result.stderr, re.IGNORECASE)


@pytest.mark.parametrize("name, value", [
    ("frobnicate", True), ("userdbb", "x"), ("cu", "many"), ("cu", "0"), ("cu", "-1"),
    ("cu", "304x"), ("cu", "9" * 20), ("cache_size", "big"), ("cache_size", "9" * 19 + "G"),
    ("uid", "1x"), ("userdb", ""),
])
def test_a_wrong_option_is_named_and_exits_2(refused, store, name, value):
    assert name in refused(store, status=2, **{name: value})


def test_the_mount_table_names_the_type_and_the_source(mnt, store):
    entry = mnt.entry()
    assert (entry["type"], entry["source"]) == ("fuse.kdbfs", str(store))
    assert entry["options"] >= {"rw", "nosuid", "nodev"}


def test_dev_and_suid_never_take_effect(mount, store):
    assert mount(store, dev=True, suid=True).entry()["options"] >= {"nosuid", "nodev"}


def test_the_generic_options_of_mount_are_accepted(mount, store, samples):
    names = ["defaults", "rw", "relatime", "strictatime", "nodiratime", "lazytime", "noatime",
             "nofail", "_netdev", "noauto", "user", "x-systemd.automount", "async", "noexec"]
    mnt = mount(store, **dict.fromkeys(names, True))
    assert "noexec" in mnt.entry()["options"]
    assert read_files(mnt) == tree_of(samples.system)


def test_ro_shows_the_users_rows_and_takes_no_write(mount, store, ukdb, samples):
    save(ukdb, samples.novel)
    mnt = mount(store, userdb=ukdb.parent, ro=True)
    assert "ro" in mnt.entry()["options"]
    assert read_files(mnt) == tree_of(samples.system + [samples.novel])
    with fails_with(errno.EROFS):
        (mnt / samples.novel).unlink()
    assert len(rows(ukdb)) == 1


def test_uid_and_gid_set_the_owner_of_everything(mount, store, samples):
    mnt = mount(store, uid=4321, gid=8765)
    for path in [mnt.point, mnt / "gfx942", mnt / samples.conv]:
        assert (path.stat().st_uid, path.stat().st_gid) == (4321, 8765)


@pytest.mark.parametrize("home", [None, "", "/nonexistent"])
def test_paths_need_no_home(mount, store, ukdb, samples, home):
    mnt = mount(store, userdb=ukdb, env={"HOME": home})
    (mnt / samples.conv).write_bytes(samples.tuned)
    assert load(samples.conv, ukdb) == samples.tuned


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP],
                         ids=lambda number: number.name)
def test_a_signal_unmounts_cleanly(mnt, ukdb, samples, number):
    (mnt / samples.conv).write_bytes(samples.tuned)
    mnt.process.send_signal(number)
    mnt.process.wait(10)
    assert not mnt.entry()
    assert mnt.reap() == 0
    assert os.listdir(ukdb.parent) == [ukdb.name]
    assert load(samples.conv, ukdb) == samples.tuned


def test_sigterm_saves_a_file_that_is_still_open(mnt, ukdb):
    fd = os.open(mnt / "gfx942/notes", os.O_WRONLY | os.O_CREAT)
    try:
        os.write(fd, b"unsaved")
        mnt.process.terminate()
        mnt.process.wait(10)
    finally:
        with fails_with(errno.ENOTCONN, errno.ECONNABORTED):
            os.close(fd)
    assert not mnt.entry()
    assert ignored_rows(ukdb) == [b"unsaved"]
