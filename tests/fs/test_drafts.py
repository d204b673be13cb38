"""A file at a kernel's path that is not whole, or has no known key, stays out of MIOpen's sight."""

import os

import pytest

from miopen import ignored_rows, live_rows, load, rows, save
from support import attribute, eventually, opened, set_attribute


def test_unknown_args_make_a_draft_that_survives_a_remount(mnt, ukdb, samples):
    path = mnt / samples.novel
    path.write_bytes(samples.novel.code)
    assert attribute(path, "state") == "draft"
    assert (live_rows(ukdb), ignored_rows(ukdb)) == ({}, [samples.novel.code])
    mnt.remount()
    assert (attribute(path, "state"), path.read_bytes()) == ("draft", samples.novel.code)


@pytest.mark.parametrize("remount", [False, True], ids=["at-once", "after-a-remount"])
def test_setting_its_args_makes_a_draft_live(mnt, ukdb, samples, remount):
    (mnt / samples.novel).write_bytes(samples.novel.code)
    if remount:
        mnt.remount()
    set_attribute(mnt / samples.novel, "args", samples.novel.args)
    assert attribute(mnt / samples.novel, "state") == "live"
    assert load(samples.novel, ukdb) == samples.novel.code
    assert len(rows(ukdb)) == 1


def test_args_may_be_set_before_the_bytes_are_written(mnt, ukdb, samples):
    with opened(mnt / samples.novel, os.O_WRONLY | os.O_CREAT) as fd:
        set_attribute(fd, "args", samples.novel.args)
        assert live_rows(ukdb) == {}
        os.write(fd, samples.novel.code)
    assert load(samples.novel, ukdb) == samples.novel.code


def test_args_with_another_digest_leave_it_a_draft(mnt, ukdb, samples):
    (mnt / samples.novel).write_bytes(samples.novel.code)
    set_attribute(mnt / samples.novel, "args", samples.novel.args.lstrip())
    assert attribute(mnt / samples.novel, "state") == "draft"
    assert live_rows(ukdb) == {}


def test_the_args_of_any_row_of_the_arch_are_known(mnt, ukdb, samples):
    kernel = samples.conv.but(args=samples.spill.args)
    (mnt / kernel).write_bytes(kernel.code)
    assert live_rows(ukdb) == {(kernel.name, kernel.args): kernel.code}


def test_args_set_on_any_file_are_known(mnt, ukdb, samples):
    (mnt / "gfx942/notes").write_bytes(b"text")
    set_attribute(mnt / "gfx942/notes", "args", samples.novel.args)
    (mnt / samples.novel).write_bytes(samples.novel.code)
    assert load(samples.novel, ukdb) == samples.novel.code


def test_args_stay_known_after_their_last_row_is_unlinked(mount, store, ukdb, samples):
    save(ukdb, samples.novel)
    path = mount(store, userdb=ukdb) / samples.novel
    path.unlink()
    path.write_bytes(samples.conv.code)
    assert load(samples.novel, ukdb) == samples.conv.code


@pytest.mark.parametrize("name", ["tuned", "bundle", "bundle_compressed"])
def test_a_cut_off_object_is_a_draft_until_its_last_byte(mnt, ukdb, samples, name):
    path, code = mnt / samples.conv, samples.code(name)
    path.write_bytes(samples.spill.code)
    for size in [0, 2, 4, 30, 64, len(code) // 2, len(code) - 1]:
        path.write_bytes(code[:size])
        assert (attribute(path, "state"), path.read_bytes()) == ("draft", code[:size])
        assert load(samples.conv, ukdb) == samples.spill.code
        assert ignored_rows(ukdb) == [code[:size]]
    with opened(path, os.O_WRONLY | os.O_APPEND) as fd:
        os.write(fd, code[-1:])
    assert attribute(path, "state") == "live"
    assert load(samples.conv, ukdb) == code
    assert len(rows(ukdb)) == 1


def test_a_draft_of_a_system_kernel_can_be_finished_after_a_remount(mnt, store, ukdb, samples):
    (mnt / samples.conv).write_bytes(samples.tuned[:500])
    assert load(samples.conv, ukdb, store) == samples.conv.code
    with opened(mnt.remount() / samples.conv, os.O_WRONLY | os.O_APPEND) as fd:
        os.write(fd, samples.tuned[500:])
    assert load(samples.conv, ukdb, store) == samples.tuned


def test_a_close_before_the_first_write_leaves_the_live_row(mnt, ukdb, samples):
    (mnt / samples.conv).write_bytes(samples.spill.code)
    with opened(mnt / samples.conv, os.O_WRONLY | os.O_TRUNC) as fd:
        os.close(os.dup(fd))
        assert load(samples.conv, ukdb) == samples.spill.code
        os.write(fd, samples.tuned)
    assert load(samples.conv, ukdb) == samples.tuned
    assert len(rows(ukdb)) == 1


def test_truncating_a_kernel_makes_a_draft(mnt, store, ukdb, samples):
    os.truncate(mnt / samples.conv, 500)
    assert ignored_rows(ukdb) == [samples.conv.code[:500]]
    assert load(samples.conv, ukdb, store) == samples.conv.code
    assert (mnt.remount() / samples.conv).read_bytes() == samples.conv.code[:500]


def test_a_file_that_was_sized_but_never_written_is_a_draft(mnt, ukdb, samples):
    with opened(mnt / samples.conv, os.O_WRONLY | os.O_TRUNC) as fd:
        os.ftruncate(fd, 8192)
    assert attribute(mnt / samples.conv, "state") == "draft"
    assert (live_rows(ukdb), ignored_rows(ukdb)) == ({}, [bytes(8192)])


def test_a_draft_is_shown_over_an_earlier_live_row(mnt, samples):
    (mnt / samples.conv).write_bytes(samples.tuned)
    (mnt / samples.conv).write_bytes(samples.tuned[:500])
    assert (mnt.remount() / samples.conv).read_bytes() == samples.tuned[:500]
    assert os.listdir((mnt / samples.conv).parent) == [samples.conv.file_name]


def test_a_row_that_miopen_saves_later_is_shown_over_a_draft(mnt, ukdb, samples):
    path = mnt / samples.conv
    path.write_bytes(samples.tuned[:500])
    save(ukdb, samples.conv.but(code=samples.tuned))
    eventually(lambda: path.read_bytes() == samples.tuned)
    mnt.remount()
    assert (attribute(path, "state"), path.read_bytes()) == ("live", samples.tuned)


def test_unlinking_a_draft_removes_the_override_beneath_it_too(mnt, ukdb, samples):
    (mnt / samples.conv).write_bytes(samples.tuned)
    (mnt / samples.conv).write_bytes(b"")
    assert len(rows(ukdb)) == 2
    (mnt / samples.conv).unlink()
    assert rows(ukdb) == []
    assert (mnt.remount() / samples.conv).read_bytes() == samples.conv.code
