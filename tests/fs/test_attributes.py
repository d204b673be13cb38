"""Extended attributes show a file's key and origin, and carry keys between mounts."""

import errno
import os

import pytest

from miopen import Kernel, live_rows, load, make_store, md5
from support import MIB, attribute, fails_with, opened, run, set_attribute


def all_attributes(path):
    return {name: os.fsdecode(os.getxattr(path, name)) for name in os.listxattr(path)}


def test_a_kernel_has_its_key_hash_store_codec_and_state(mnt, store, samples):
    assert all_attributes(mnt / samples.conv) == {
        "user.kdb.name": samples.conv.name,
        "user.kdb.args": samples.conv.args,
        "user.kdb.md5": md5(samples.conv.code),
        "user.kdb.store": str(store),
        "user.kdb.codec": "bzip2",
        "user.kdb.state": "live",
    }


def test_they_follow_a_write(mnt, ukdb, samples):
    before = all_attributes(mnt / samples.conv)
    (mnt / samples.conv).write_bytes(samples.tuned)
    assert all_attributes(mnt / samples.conv) == {
        **before, "user.kdb.md5": md5(samples.tuned), "user.kdb.store": str(ukdb),
    }


def test_a_plain_file_with_no_key_has_no_name_or_args(mnt, ukdb):
    path = mnt / "gfx942/notes"
    path.write_bytes(b"text")
    assert all_attributes(path) == {
        "user.kdb.md5": md5(b"text"),
        "user.kdb.store": str(ukdb),
        "user.kdb.codec": "raw",
        "user.kdb.state": "plain",
    }
    with fails_with(errno.ENODATA):
        attribute(path, "args")


def test_a_store_with_no_hashes_still_gives_an_md5(mount, tmp_path, samples):
    mnt = mount(make_store(tmp_path / "gfx942.kdb", [samples.conv], schema="early-2020"))
    assert attribute(mnt / samples.conv, "md5") == md5(samples.conv.code)


def test_args_too_long_for_an_attribute_are_not_listed(mount, tmp_path, samples):
    kernel = samples.conv.but(args="-DX " * 20_000)
    listed = all_attributes(mount(make_store(tmp_path / "gfx942.kdb", [kernel])) / kernel)
    assert "user.kdb.name" in listed and "user.kdb.args" not in listed


def test_the_root_counts_kernels_and_stores(mnt, samples):
    assert "user.kdbfs.stats" in os.listxattr(mnt)
    assert mnt.stats().keys() >= {"kernels", "stores", "hits", "decodes", "cache_bytes"}
    assert (mnt.stats()["kernels"], mnt.stats()["stores"]) == (3, 1)
    (mnt / samples.conv).write_bytes(samples.tuned)
    assert (mnt.stats()["kernels"], mnt.stats()["stores"]) == (3, 2)


def test_setting_any_but_args_succeeds_and_changes_nothing(mnt, ukdb, samples):
    before = all_attributes(mnt / samples.conv)
    for name in ["name", "md5", "store", "codec", "state"]:
        set_attribute(mnt / samples.conv, name, "other")
    assert all_attributes(mnt / samples.conv) == before
    assert not ukdb.exists()


def test_other_args_on_a_live_kernel_leave_its_key_alone(mnt, ukdb, samples):
    (mnt / samples.conv).write_bytes(samples.tuned)
    set_attribute(mnt / samples.conv, "args", samples.novel.args)
    assert attribute(mnt / samples.conv, "args") == samples.conv.args
    assert live_rows(ukdb) == {(samples.conv.name, samples.conv.args): samples.tuned}


def test_foreign_attributes_and_acls_are_not_supported(mnt):
    path = mnt / "gfx942/notes"
    path.write_bytes(b"text")
    # Version 2, then the entries of the owner, the group and others.
    acl = bytes.fromhex("02000000" "01000600ffffffff" "04000400ffffffff" "20000400ffffffff")
    for name, value in [("user.comment", b"text"), ("system.posix_acl_access", acl)]:
        with fails_with(errno.ENOTSUP):
            os.setxattr(path, name, value)


def test_args_set_on_a_plain_file_survive_a_remount(mnt, ukdb, samples):
    (mnt / "gfx942/try.co").write_bytes(samples.novel.code)
    set_attribute(mnt / "gfx942/try.co", "args", samples.novel.args)
    assert live_rows(ukdb) == {}
    assert attribute(mnt.remount() / "gfx942/try.co", "args") == samples.novel.args
    (mnt / "gfx942/try.co").rename(mnt / samples.novel)
    assert load(samples.novel, ukdb) == samples.novel.code


@pytest.mark.parametrize("copy", [["cp", "-a"], ["rsync", "-aX"]], ids=["cp", "rsync"])
def test_a_copy_between_mounts_carries_the_keys(mount, store, tmp_path, ukdb, samples, copy):
    (tmp_path / "empty").mkdir()
    target = mount(tmp_path / "empty", userdb=ukdb.parent, cu=304)
    assert run(*copy, mount(store) / "gfx942", target).stderr == ""
    assert live_rows(ukdb) == {(k.name, k.args): k.code for k in samples.system}


def test_a_backup_under_another_name_never_takes_over_the_key(mnt, ukdb, samples):
    backup = mnt / f"{samples.conv.path}.orig"
    run("cp", "-a", mnt / samples.conv, backup)
    backup.write_bytes(samples.tuned)
    assert attribute(backup, "state") == "plain"
    assert live_rows(ukdb) == {}
    assert (mnt.remount() / samples.conv).read_bytes() == samples.conv.code


def test_args_that_nothing_uses_any_more_are_freed(mnt):
    def churn(numbers):
        for n in numbers:
            set_attribute(path, "args", f" -DN={n} " + "x" * 60_000)

    path = mnt / "gfx942/file"
    with opened(path, os.O_WRONLY | os.O_CREAT):
        churn(range(1500))
    churn(range(1500, 3000))
    path.unlink()
    if not os.environ.get("KDBFS_SANITIZE"):  # A sanitizer keeps freed memory.
        assert mnt.stats()["memory_bytes"] < 48 * MIB
    known = 0
    for n in range(0, 3000, 30):
        kernel = Kernel("probe.s.o", f" -DN={n} " + "x" * 60_000, b"code")
        (mnt / kernel).parent.mkdir(exist_ok=True)
        (mnt / kernel).write_bytes(kernel.code)
        known += attribute(mnt / kernel, "state") == "live"
    assert known <= 10
