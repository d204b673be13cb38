"""A rename moves a file between the three states, and a kernel keeps its key on the way."""

import ctypes
import errno
import os

from miopen import ignored_rows, live_rows, load, rows, save
from support import attribute, fails_with, opened, read_files, tree_of

AT_FDCWD = -100
RENAME_NOREPLACE = 1


def rename_noreplace(old, new):
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.renameat2(AT_FDCWD, bytes(old), AT_FDCWD, bytes(new), RENAME_NOREPLACE) != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def written(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def test_a_plain_file_keeps_its_inode_and_bytes(mnt, ukdb, samples):
    old = written(mnt / "gfx942/a", b"text")
    inode = old.stat().st_ino
    assert old.rename(mnt / "gfx942/Transpose/b").stat().st_ino == inode
    assert ignored_rows(ukdb) == [b"text"]
    assert read_files(mnt.remount()) == {**tree_of(samples.system), "gfx942/Transpose/b": b"text"}


def test_it_replaces_the_target_but_not_for_those_who_have_it_open(mnt, ukdb):
    old, new = written(mnt / "gfx942/a", b"newer"), written(mnt / "gfx942/b", b"older bytes")
    with opened(new, os.O_RDONLY) as fd:
        old.rename(new)
        os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
        assert os.read(fd, 100) == b"older bytes"
    assert new.read_bytes() == b"newer"
    assert ignored_rows(ukdb) == [b"newer"]


def test_noreplace_takes_only_a_free_name(mnt, ukdb, samples):
    old = written(mnt / "gfx942/a", b"text")
    with fails_with(errno.EEXIST):
        rename_noreplace(old, mnt / samples.conv)
    rename_noreplace(old, mnt / "gfx942/b")
    assert (mnt / "gfx942/b").read_bytes() == b"text"
    assert len(rows(ukdb)) == 1


def test_onto_a_system_kernel_it_stores_an_override(mnt, ukdb, samples):
    written(mnt / "gfx942/try.co", samples.tuned).rename(mnt / samples.conv)
    assert attribute(mnt / samples.conv, "state") == "live"
    assert (mnt / samples.conv).read_bytes() == load(samples.conv, ukdb) == samples.tuned
    assert len(rows(ukdb)) == 1


def test_a_cut_off_file_becomes_a_draft_over_the_live_row(mnt, ukdb, samples):
    (mnt / samples.conv).write_bytes(samples.tuned)
    written(mnt / "gfx942/try.co", samples.tuned[:500]).rename(mnt / samples.conv)
    assert attribute(mnt / samples.conv, "state") == "draft"
    assert load(samples.conv, ukdb) == samples.tuned
    assert (mnt.remount() / samples.conv).read_bytes() == samples.tuned[:500]


def test_a_file_that_is_still_open_is_saved_under_its_new_name(mnt, ukdb, samples):
    with opened(mnt / "gfx942/a.tmp", os.O_WRONLY | os.O_CREAT) as fd:
        os.write(fd, samples.tuned[:500])
        (mnt / "gfx942/a.tmp").rename(mnt / samples.conv)
        os.write(fd, samples.tuned[500:])
    assert load(samples.conv, ukdb) == samples.tuned
    assert len(rows(ukdb)) == 1


def test_away_and_back_keeps_the_key_across_a_remount(mount, store, ukdb, samples):
    save(ukdb, samples.novel)
    mnt = mount(store, userdb=ukdb)
    aside = (mnt / samples.novel).rename(mnt / "gfx942/aside")
    assert live_rows(ukdb) == {}
    mnt.remount()
    assert not (mnt / samples.novel).exists()
    assert [attribute(aside, name) for name in ("state", "name", "args")] == [
        "plain", samples.novel.name, samples.novel.args,
    ]
    aside.rename(mnt / samples.novel)
    assert load(samples.novel, ukdb) == samples.novel.code
    assert len(rows(ukdb)) == 1


def test_moving_an_override_away_uncovers_the_system_kernel(mnt, ukdb, samples):
    written(mnt / samples.conv, samples.tuned).rename(mnt / "gfx942/aside")
    assert live_rows(ukdb) == {}
    assert read_files(mnt) == {**tree_of(samples.system), "gfx942/aside": samples.tuned}


def test_onto_another_kernels_path_it_takes_that_key(mnt, ukdb, samples):
    written(mnt / samples.conv, samples.tuned).rename(mnt / samples.spill)
    assert live_rows(ukdb) == {(samples.spill.name, samples.spill.args): samples.tuned}
    assert attribute(mnt / samples.spill, "args") == samples.spill.args


def test_a_system_kernel_cannot_be_moved_away(mnt, ukdb, samples):
    for target in ["gfx942/aside", samples.spill]:
        with fails_with(errno.EPERM):
            (mnt / samples.conv).rename(mnt / target)
    assert read_files(mnt) == tree_of(samples.system)
    assert rows(ukdb) == []


def test_across_archs_it_is_exdev(mnt):
    (mnt / "gfx90a").mkdir()
    path = written(mnt / "gfx942/mine/a", b"text")
    for old in [path, path.parent]:
        with fails_with(errno.EXDEV):
            old.rename(mnt / "gfx90a/a")
    assert path.read_bytes() == b"text"


def test_a_solver_directory_is_exdev(mnt):
    with fails_with(errno.EXDEV):
        (mnt / "gfx942/Transpose").rename(mnt / "gfx942/Other")


def test_a_plain_directory_moves_with_all_that_is_in_it(mnt, ukdb):
    files = {"a": b"one", "inner/b": b"two"}
    for name, content in files.items():
        written(mnt / "gfx942/mine" / name, content)
    written(mnt / "gfx942/mine2/c", b"three")
    (mnt / "gfx942/mine").rename(mnt / "gfx942/ours")
    assert read_files(mnt / "gfx942/ours") == files
    assert read_files(mnt.remount() / "gfx942/ours") == files
    assert read_files(mnt / "gfx942/mine2") == {"c": b"three"}
    assert len(rows(ukdb)) == 3


def test_a_directory_replaces_only_an_empty_one(mnt):
    written(mnt / "gfx942/mine/a", b"one")
    written(mnt / "gfx942/full/b", b"two")
    (mnt / "gfx942/empty").mkdir()
    with fails_with(errno.ENOTEMPTY):
        (mnt / "gfx942/mine").rename(mnt / "gfx942/full")
    (mnt / "gfx942/mine").rename(mnt / "gfx942/empty")
    assert read_files(mnt / "gfx942/empty") == {"a": b"one"}
