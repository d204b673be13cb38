"""Plain files and directories below an arch, and what cannot be made."""

import errno
import os
import stat

from miopen import digest, ignored_rows, live_rows, rows
from support import attribute, fails_with, read_files, run, tree_of


def test_a_plain_file_at_any_depth_is_one_ignored_row(mnt, ukdb, samples):
    names = ["top.co", "mine/try.co", "mine/a/b/c/try.co", "Transpose/.hidden", "Transpose/x/y"]
    files = {f"gfx942/{name}": samples.tuned + name.encode() for name in names}
    for name, content in files.items():
        (mnt / name).parent.mkdir(parents=True, exist_ok=True)
        (mnt / name).write_bytes(content)
    assert (live_rows(ukdb), ignored_rows(ukdb)) == ({}, sorted(files.values()))
    assert read_files(mnt.remount()) == {**tree_of(samples.system), **files}
    assert {attribute(mnt / name, "state") for name in files} == {"plain"}


def test_any_legal_file_name_survives_a_remount(mnt):
    names = ["a b", "a\nb", "it's \"x\"", "100%", "%2F", "kdbfs:x", "é", "\udcff", "...", "n" * 255]
    (mnt / "gfx942/mine").mkdir()
    for name in names:
        (mnt / "gfx942/mine" / name).write_bytes(os.fsencode(name))
    assert read_files(mnt.remount() / "gfx942/mine") == {name: os.fsencode(name) for name in names}


def test_a_name_over_255_bytes_is_too_long(mnt):
    with fails_with(errno.ENAMETOOLONG):
        (mnt / "gfx942" / ("n" * 256)).write_bytes(b"text")


def test_a_near_miss_of_a_kernels_path_is_plain(mnt, ukdb, samples):
    known = digest("gfx942", samples.conv.args)
    (mnt / "gfx942/ConvDirectNaiveConv/below").mkdir()
    for name in [
        f"Transpose/naive_conv.cpp.{known}.co",
        f"naive_conv.cpp.{known}.co",
        f"ConvDirectNaiveConv/below/naive_conv.cpp.{known}.co",
        f"ConvDirectNaiveConv/naive_conv.cpp.{known.upper()}.co",
        f"ConvDirectNaiveConv/%6Eaive_conv.cpp.{known}.co",
        f"ConvDirectNaiveConv/naive_conv.cpp.{known}.co.tmp",
    ]:
        (mnt / "gfx942" / name).write_bytes(samples.tuned)
        assert attribute(mnt / "gfx942" / name, "state") == "plain", name
    assert live_rows(ukdb) == {}


def test_an_empty_file_is_stored(mnt):
    run("touch", mnt / "gfx942/empty")
    assert (mnt.remount() / "gfx942/empty").read_bytes() == b""


def test_unlinking_a_plain_file_removes_its_row_and_keeps_its_directory(mnt, ukdb):
    (mnt / "gfx942/mine").mkdir()
    (mnt / "gfx942/mine/notes").write_bytes(b"text")
    (mnt.remount() / "gfx942/mine/notes").unlink()
    assert rows(ukdb) == []
    assert os.listdir(mnt / "gfx942/mine") == []


def test_an_empty_directory_lasts_until_unmount(mnt):
    (mnt / "gfx942/mine").mkdir()
    assert "mine" in os.listdir(mnt / "gfx942")
    assert "mine" not in os.listdir(mnt.remount() / "gfx942")


def test_rmdir_takes_only_an_empty_directory(mnt):
    (mnt / "gfx942/mine/inner").mkdir(parents=True)
    for name in ["gfx942/mine", "gfx942/Transpose", "gfx942"]:
        with fails_with(errno.ENOTEMPTY):
            (mnt / name).rmdir()
    (mnt / "gfx942/mine/inner").rmdir()
    (mnt / "gfx942/mine").rmdir()
    assert "mine" not in os.listdir(mnt / "gfx942")


def test_rm_r_removes_a_tree_of_plain_files(mnt, ukdb):
    (mnt / "gfx942/mine/inner").mkdir(parents=True)
    for name in ["a", "inner/b", "inner/c"]:
        (mnt / "gfx942/mine" / name).write_bytes(b"text")
    run("rm", "-r", mnt.remount() / "gfx942/mine")
    assert rows(ukdb) == []
    assert not (mnt / "gfx942/mine").exists()


def test_unlinking_while_listing_skips_and_repeats_nothing(mnt):
    # Long names, so that the listing takes several replies.
    names = [f"{number:0250}" for number in range(150)]
    (mnt / "gfx942/mine").mkdir()
    for name in names:
        (mnt / "gfx942/mine" / name).touch()
    seen = []
    for entry in os.scandir(mnt / "gfx942/mine"):
        seen.append(entry.name)
        os.unlink(entry)
    assert sorted(seen) == names


def test_mkdir_at_the_root_adds_an_arch(mnt, ukdb):
    (mnt / "gfx90a_xnack").mkdir()
    (mnt / "gfx90a_xnack/notes").write_bytes(b"text")
    assert ignored_rows(ukdb.with_name("gfx90a_xnack130.ukdb")) == [b"text"]
    assert sorted(os.listdir(mnt.remount())) == ["gfx90a_xnack", "gfx942"]


def test_mkdir_at_the_root_takes_no_other_name(mnt):
    for name in ["mine", "gfx", "gfx94", "gfx942130", "GFX90A", "gfx90a_other", ".Trash-0"]:
        with fails_with(errno.EINVAL):
            (mnt / name).mkdir()
    assert os.listdir(mnt) == ["gfx942"]


def test_no_file_can_be_made_at_the_root(mnt):
    for name in ["notes", "gfx90a"]:
        with fails_with(errno.EPERM):
            (mnt / name).write_bytes(b"text")


def test_links_and_special_files_are_eperm(mnt, samples):
    path = mnt / "gfx942/special"
    for make in [lambda: os.link(mnt / samples.conv, path), lambda: path.symlink_to("Transpose"),
                 lambda: os.mkfifo(path), lambda: os.mknod(path, stat.S_IFSOCK | 0o600)]:
        with fails_with(errno.EPERM):
            make()
    assert not os.path.lexists(path)


def test_modes_and_times_that_are_set_last_until_unmount(mnt, ukdb, samples):
    (mnt / "gfx942/notes").write_bytes(b"text")
    paths = [mnt / "gfx942/notes", mnt / samples.conv, mnt / "gfx942/Transpose"]
    modes = [path.stat().st_mode for path in paths]
    for path in paths:
        path.chmod(0o710)
        os.chown(path, os.getuid(), os.getgid())
        os.utime(path, ns=(5, 1_234_567_890_123_456_789))
    for path in paths:
        shown = run("stat", "--cached=never", "-c", "%a %.9Y", path).stdout
        assert shown == "710 1234567890.123456789\n"
    assert live_rows(ukdb) == {}
    mnt.remount()
    assert [path.stat().st_mode for path in paths[1:]] == modes[1:]
