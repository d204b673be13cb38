"""A user database on a small filesystem: when it is full, and when its power is cut."""

import errno
import os
import shutil
from contextlib import contextmanager

import pytest

from miopen import connect, ignored_rows, live_rows, load, save
from sandbox import AS_ROOT, require_root
from support import MIB, eventually, fails_with, noise, opened, read_files, run, tree_of

DISK_SIZE = 16 * MIB
NAME = "gfx942130.ukdb"


class Disk:
    def __init__(self, top):
        self.top = top
        self.point = top / "disk"
        self.image = top / "image"
        self.ukdb = self.point / "user" / NAME

    @contextmanager
    def mounted(self, kind):
        require_root()
        self.point.mkdir()
        if kind == "tmpfs":
            run(*AS_ROOT, "mount", "-t", kind, "-o", f"size={DISK_SIZE}", kind, self.point)
        else:
            run("/sbin/mkfs.ext4", "-q", "-m0", "-b4096", self.image, f"{DISK_SIZE // 1024}k")
            # No timer commits the journal, so only a sync brings anything to the image.
            run(*AS_ROOT, "mount", "-o", "loop,commit=300", self.image, self.point)
        try:
            run(*AS_ROOT, "chown", os.geteuid(), self.point)
            yield self
        finally:
            run(*AS_ROOT, "umount", "--lazy", self.point)

    def fill(self, spare=0):
        with opened(self.point / "ballast", os.O_WRONLY | os.O_CREAT | os.O_APPEND) as ballast:
            for size in (MIB, 4096):
                with fails_with(errno.ENOSPC):
                    while True:
                        os.write(ballast, bytes(size))
            os.ftruncate(ballast, os.fstat(ballast).st_size - spare)

    def free(self):
        (self.point / "ballast").unlink()

    def cut_power(self, mnt):
        """The user database as the next boot would find it: all that the image holds now."""
        mnt.kill()  # Before it has been idle for long enough to sync of its own accord.
        copy, found = self.top / "copy", self.top / "found"
        shutil.copyfile(self.image, copy)
        assert run("/sbin/e2fsck", "-fy", copy, check=False).returncode in (0, 1)
        shutil.rmtree(found, ignore_errors=True)
        found.mkdir()
        run("/sbin/debugfs", "-R", "rdump user .", copy, cwd=found)
        return found / "user" / NAME


@pytest.fixture(params=["tmpfs", "ext4"])
def disk(request, tmp_path):
    with Disk(tmp_path).mounted(request.param) as mounted:
        yield mounted


on_tmpfs = pytest.mark.parametrize("disk", ["tmpfs"], indirect=True)
on_ext4 = pytest.mark.parametrize("disk", ["ext4"], indirect=True)


@pytest.fixture
def start(disk, store, mount):
    return lambda: mount(store, userdb=disk.ukdb.parent, cu=304)


def close_fails(path, data):
    """Every write succeeds, and close reports the full disk."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    try:
        assert os.write(descriptor, data) == len(data)
    finally:
        with fails_with(errno.ENOSPC):
            os.close(descriptor)


def assert_recovers(mnt, disk, kernel):
    disk.free()
    (mnt / kernel).write_bytes(kernel.code)
    assert (mnt / kernel).read_bytes() == kernel.code
    mnt.stop()
    assert os.listdir(disk.ukdb.parent) == [NAME]
    assert load(kernel, disk.ukdb) == kernel.code
    with connect(disk.ukdb) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@pytest.mark.parametrize("size, spare", [(100_000, 0), (300_000, 40 * 4096)],
                         ids=["no-room", "half-fits"])
def test_close_gives_enospc_and_the_old_row_stays(start, disk, samples, size, spare):
    mnt, new = start(), samples.conv.but(code=samples.conv.code + noise(size))
    (mnt / new).write_bytes(samples.tuned)
    disk.fill(spare)
    close_fails(mnt / new, new.code)
    assert (mnt / new).stat().st_size == len(samples.tuned)
    assert (mnt / new).read_bytes() == load(new, disk.ukdb) == samples.tuned
    assert mnt.log_lines(NAME, "full")
    assert_recovers(mnt, disk, new)


@on_tmpfs
def test_a_large_file_that_can_wait_on_disk_but_not_be_stored_fails_at_close(start, disk, samples):
    mnt, new = start(), samples.conv.but(code=samples.conv.code + noise(200_000) + bytes(3 * MIB))
    (mnt / new).write_bytes(samples.tuned)
    disk.fill(spare=3 * MIB + 75 * 4096)
    close_fails(mnt / new, new.code)
    assert (mnt / new).read_bytes() == load(new, disk.ukdb) == samples.tuned
    assert_recovers(mnt, disk, new)


def test_a_large_file_that_cannot_wait_on_disk_fails_at_write_and_at_close(start, disk, samples):
    mnt, new = start(), samples.conv.but(code=samples.conv.code + bytes(4 * MIB))
    (mnt / new).write_bytes(samples.tuned)
    disk.fill(spare=MIB)
    with fails_with(errno.ENOSPC), opened(mnt / new, os.O_WRONLY | os.O_TRUNC) as descriptor:
        with fails_with(errno.ENOSPC):
            for offset in range(0, len(new.code), 65536):
                os.write(descriptor, new.code[offset:offset + 65536])
    assert (mnt / new).read_bytes() == load(new, disk.ukdb) == samples.tuned
    assert_recovers(mnt, disk, new)


@on_tmpfs
def test_cp_fails_and_leaves_no_new_file(start, disk, samples):
    mnt = start()
    (mnt / samples.conv).write_bytes(samples.conv.code)
    disk.fill()
    result = run("cp", samples.file("spill"), mnt / "gfx942/new.co", check=False,
                 env={"LC_ALL": "C", "PATH": os.defpath})
    assert result.returncode == 1 and "No space left on device" in result.stderr
    assert read_files(mnt) == tree_of(samples.system)
    assert os.statvfs(mnt).f_bavail == 0


@on_tmpfs
def test_rename_unlink_and_fsync_give_enospc_and_change_nothing(start, disk, samples):
    mnt = start()
    (mnt / "gfx942/mine.co").write_bytes(samples.tuned)
    before = read_files(mnt)
    disk.fill()
    with fails_with(errno.ENOSPC):
        os.rename(mnt / "gfx942/mine.co", mnt / samples.conv)
    with fails_with(errno.ENOSPC):
        os.unlink(mnt / "gfx942/mine.co")
    with fails_with(errno.ENOSPC), opened(mnt / samples.conv, os.O_WRONLY) as descriptor:
        os.write(descriptor, samples.spill.code)
        with fails_with(errno.ENOSPC):
            os.fsync(descriptor)
    assert read_files(mnt) == before
    assert (live_rows(disk.ukdb), ignored_rows(disk.ukdb)) == ({}, [samples.tuned])
    assert_recovers(mnt, disk, samples.conv.but(code=samples.tuned))


@on_tmpfs
@pytest.mark.parametrize("pages", [0, 1, 2, 9, 12])
def test_the_disk_fills_while_the_database_is_being_made(start, disk, samples, pages):
    mnt, new = start(), samples.conv.but(code=samples.conv.code + noise(50_000))
    disk.fill(spare=4096 * pages)
    close_fails(mnt / new, new.code)
    assert read_files(mnt) == tree_of(samples.system)
    assert_recovers(mnt, disk, new)


@on_ext4
def test_a_userdb_that_cannot_be_made_fails_the_mount_with_the_cause(disk, store, refused):
    disk.fill()
    message = refused(store, userdb=disk.ukdb.parent)
    assert str(disk.ukdb.parent) in message and "No space left on device" in message


def test_a_disk_that_is_full_before_the_database_exists_still_mounts(start, disk, samples):
    disk.ukdb.parent.mkdir()
    disk.fill()
    mnt = start()
    assert read_files(mnt) == tree_of(samples.system)
    with fails_with(errno.ENOSPC):
        (mnt / samples.conv).write_bytes(samples.tuned)
    assert_recovers(mnt, disk, samples.conv.but(code=samples.tuned))


def test_a_disk_that_is_full_at_mount_still_shows_the_users_rows(start, disk, samples):
    save(disk.ukdb, samples.novel)
    disk.fill()
    mnt = start()
    assert read_files(mnt) == tree_of([*samples.system, samples.novel])
    with fails_with(errno.ENOSPC):
        (mnt / samples.novel).write_bytes(samples.spill.code)
    assert (mnt / samples.novel).read_bytes() == samples.novel.code
    assert_recovers(mnt, disk, samples.novel.but(code=samples.spill.code))


@on_tmpfs
@pytest.mark.parametrize("end", ["stop", "kill"])
def test_rows_that_wait_in_the_log_outlast_the_driver_on_a_full_disk(start, disk, samples, end):
    mnt, new = start(), samples.conv.but(code=samples.conv.code + noise(100_000))
    (mnt / new).write_bytes(new.code)
    disk.fill()
    getattr(mnt, end)()
    mnt.start()
    eventually(lambda: (mnt / new).read_bytes() == new.code)
    assert_recovers(mnt, disk, samples.spill)
    assert load(new, disk.ukdb) == new.code


def fsync(path):
    with opened(path, os.O_RDONLY) as descriptor:
        os.fsync(descriptor)


@contextmanager
def without_checkpoints(mnt, disk):
    """A checkpoint would sync a save unasked. A reader of the emptied WAL keeps it from running."""
    (mnt / "gfx942/first").write_bytes(b"makes the database")
    fsync(mnt)
    with connect(disk.ukdb) as db:
        db.execute("BEGIN")
        db.execute("SELECT id FROM kern_db").fetchall()
        yield


@on_ext4
@pytest.mark.parametrize("flag", [0, os.O_SYNC], ids=["fsync", "O_SYNC"])
def test_a_synced_first_file_survives_a_power_cut_while_still_open(start, disk, samples, flag):
    mnt, flags = start(), os.O_WRONLY | os.O_TRUNC | flag
    with fails_with(errno.ENOTCONN), opened(mnt / samples.conv, flags) as descriptor:
        os.write(descriptor, samples.tuned)
        if not flag:
            os.fsync(descriptor)
        survivor = disk.cut_power(mnt)
    assert load(samples.conv, survivor) == samples.tuned


@on_ext4
@pytest.mark.parametrize("crash", [False, True], ids=["same-driver", "next-driver"])
def test_fsync_after_an_earlier_close_survives_a_power_cut(start, disk, samples, crash):
    mnt = start()
    with without_checkpoints(mnt, disk):
        (mnt / samples.conv).write_bytes(samples.tuned)
        if crash:
            mnt.kill()
            mnt.start()
        fsync(mnt / samples.conv)
        assert load(samples.conv, disk.cut_power(mnt)) == samples.tuned


@on_ext4
def test_a_rename_survives_a_power_cut_after_fsync_of_the_directory(start, disk, samples):
    mnt = start()
    (mnt / "gfx942/new.co").write_bytes(samples.tuned)
    fsync(mnt / "gfx942/new.co")
    os.rename(mnt / "gfx942/new.co", mnt / samples.conv)
    fsync((mnt / samples.conv).parent)
    survivor = disk.cut_power(mnt)
    assert (load(samples.conv, survivor), ignored_rows(survivor)) == (samples.tuned, [])


@on_ext4
def test_without_fsync_a_power_cut_brings_back_the_old_row_whole(start, disk, samples):
    """So the tests above can fail. It retries because any program may sync the whole machine."""
    mnt = start()

    def loses_the_new_row():
        (mnt / samples.conv).write_bytes(samples.tuned)
        with without_checkpoints(mnt, disk):
            (mnt / samples.conv).write_bytes(samples.spill.code)
            found = load(samples.conv, disk.cut_power(mnt))
        mnt.start()
        assert found in (samples.tuned, samples.spill.code)
        return found == samples.tuned

    assert any(loses_the_new_row() for _ in range(5))
