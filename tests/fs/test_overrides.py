"""Writing to a system kernel stores an override, and unlinking takes it away."""

import errno
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from miopen import ignored_rows, live_rows, load, rows
from support import attribute, eventually, fails_with, opened, read_files, run, tree_of


def in_another_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def test_a_write_stores_the_row_that_miopen_loads(mnt, store, ukdb, samples):
    (mnt / samples.conv).write_bytes(samples.tuned)
    assert load(samples.conv, ukdb, store) == samples.tuned
    assert len(rows(ukdb)) == 1
    expected = tree_of(samples.system + [samples.conv.but(code=samples.tuned)])
    assert read_files(mnt) == expected
    assert read_files(mnt.remount()) == expected


@pytest.mark.parametrize("script", [
    'cp "$1" "$2"',
    'cat "$1" > "$2"',
    '(head -c 1000 "$1"; tail -c +1001 "$1") > "$2"',
    'install -m 644 "$1" "$2"',
    'cp "$1" moved.co && mv moved.co "$2"',
    'cp "$1" "${2##*/}" && tar -cf - "${2##*/}" | tar -C "${2%/*}" -xf -',
], ids=["cp", "redirect", "two-writers", "install", "mv", "tar"])
def test_programs_that_replace_a_file_leave_one_live_row(mnt, tmp_path, ukdb, samples, script):
    run("sh", "-c", script, "sh", samples.file("tuned"), mnt / samples.conv, cwd=tmp_path)
    assert live_rows(ukdb) == {(samples.conv.name, samples.conv.args): samples.tuned}
    assert ignored_rows(ukdb) == []


def test_a_second_write_replaces_the_first(mnt, ukdb, samples):
    (mnt / samples.conv).write_bytes(samples.tuned)
    (mnt / samples.conv).write_bytes(samples.spill.code)
    assert load(samples.conv, ukdb) == samples.spill.code
    assert len(rows(ukdb)) == 1


def test_a_patch_keeps_the_rest_of_the_system_kernel(mnt, ukdb, samples):
    with opened(mnt / samples.conv, os.O_WRONLY) as fd:
        os.pwrite(fd, b"patch", 1000)
    code = samples.conv.code
    assert load(samples.conv, ukdb) == code[:1000] + b"patch" + code[1005:]


def test_a_write_moves_the_mtime_to_now(mount, store, ukdb, samples):
    os.utime(store, (1e9, 1e9))
    path = mount(store, userdb=ukdb) / samples.conv
    start = time.time()
    path.write_bytes(samples.tuned)
    assert path.stat().st_mtime >= start - 1


def test_opening_for_writing_without_a_write_stores_nothing(mnt, ukdb, samples):
    with opened(mnt / samples.conv, os.O_RDWR) as fd:
        assert os.read(fd, 4) == b"\x7fELF"
    mnt.stop()
    assert not ukdb.exists()


def test_a_closed_file_survives_kill_9_of_the_driver(mnt, ukdb, samples):
    (mnt / samples.conv).write_bytes(samples.tuned)
    mnt.kill()
    assert (mnt.start() / samples.conv).read_bytes() == samples.tuned
    assert load(samples.conv, ukdb) == samples.tuned


def test_fsync_commits_while_the_file_is_open(mnt, ukdb, samples):
    with opened(mnt / samples.conv, os.O_WRONLY | os.O_TRUNC) as fd:
        os.write(fd, samples.tuned)
        os.fsync(fd)
        assert load(samples.conv, ukdb) == samples.tuned


def test_unlinking_an_override_brings_the_system_kernel_back(mnt, ukdb, samples):
    (mnt / samples.conv).write_bytes(samples.tuned)
    (mnt / samples.conv).unlink()
    assert rows(ukdb) == []
    assert in_another_thread((mnt / samples.conv).read_bytes) == samples.conv.code
    assert read_files(mnt.remount()) == tree_of(samples.system)


def test_an_unlinked_system_kernel_is_hidden_from_that_thread_for_a_while(mnt, ukdb, samples):
    path = mnt / samples.conv
    path.unlink()
    assert not path.exists()
    eventually(path.exists)
    assert path.read_bytes() == samples.conv.code
    assert rows(ukdb) == []


def test_another_threads_lookup_does_not_end_the_hiding(mnt, ukdb, samples):
    path = mnt / samples.conv
    path.unlink()
    assert in_another_thread(path.exists)
    with opened(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL) as fd:
        os.write(fd, samples.tuned)
    assert path.read_bytes() == load(samples.conv, ukdb) == samples.tuned


def test_exclusive_creation_of_a_system_kernel_is_eexist(mnt, samples):
    with fails_with(errno.EEXIST):
        os.open(mnt / samples.conv, os.O_WRONLY | os.O_CREAT | os.O_EXCL)


def test_unlinking_a_kernel_that_only_the_user_has_removes_it(mnt, ukdb, samples):
    added = samples.spill.but(name="added.cl.o")
    (mnt / added).parent.mkdir()
    (mnt / added).write_bytes(added.code)
    assert load(added, ukdb) == added.code
    (mnt / added).unlink()
    assert not in_another_thread((mnt / added).exists)
    assert rows(ukdb) == []


def test_bytes_that_are_no_code_object_go_live_with_a_warning(mnt, ukdb, samples):
    (mnt / samples.conv).write_bytes(b"this is text, not a code object\n")
    assert attribute(mnt / samples.conv, "state") == "live"
    assert load(samples.conv, ukdb) == b"this is text, not a code object\n"
    assert mnt.log_lines("warning", "naive_conv")


def test_code_for_another_arch_goes_live_with_a_warning(mnt, ukdb, samples):
    foreign = samples.code("naive_conv", "gfx1030")
    (mnt / samples.conv).write_bytes(foreign)
    assert load(samples.conv, ukdb) == foreign
    assert mnt.log_lines("warning", "naive_conv", "built for gfx1030, not gfx942")


@pytest.mark.parametrize("name", ["new_conv", "bundle", "bundle_compressed"])
def test_code_for_the_right_arch_goes_live_with_no_warning(mnt, ukdb, samples, name):
    (mnt / samples.conv).write_bytes(samples.code(name))
    assert load(samples.conv, ukdb) == samples.code(name)
    assert not mnt.log_lines("warning")
