"""What other programs do to the stores shows by itself, whatever the kernel has cached.

Lines that start with "figure:" show with `pytest -rP`.
"""

import errno
import os
import shutil
import time
from pathlib import Path

import pytest

from miopen import connect, live_rows, make_store, rows, save
from support import eventually, list_files, opened, read_files, run, tree_of

pytestmark = pytest.mark.concurrent

LONG = os.environ.get("KDBFS_STRESS") == "1"


def marked(kernel, mark):
    return kernel.but(code=kernel.code + b"%8s" % str(mark).encode())


def shows(mnt, kernels, meanwhile=()):
    """Both views must come to hold just these, and until then no others than `meanwhile`.

    Returns how long that took.
    """
    start = time.monotonic()
    allowed = {(kernel.path, kernel.code) for kernel in (*kernels, *meanwhile)}

    def right():
        try:
            views = [read_files(mnt), read_files(mnt / ".elf")]
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ESTALE) or not meanwhile:
                pytest.fail(str(error))
            return False
        # Not an assertion, which would count as "not yet".
        if wrong := [path for view in views for path in view if (path, view[path]) not in allowed]:
            pytest.fail(f"bytes that were never stored, or a name that never was: {wrong}")
        return views == [tree_of(kernels)] * 2

    eventually(right)
    return time.monotonic() - start


class Scene:
    """A system directory and a user database. Each change returns what the tree then holds."""

    def __init__(self, top, ukdb, samples):
        self.top, self.ukdb, self.samples = top, ukdb, samples
        self.shipped, self.spill = marked(samples.conv, "system"), marked(samples.spill, "system")
        self.saved, self.next = marked(samples.conv, "user"), marked(samples.conv, "next")
        self.store = make_store(top / "system/gfx942.kdb", [self.shipped, self.spill], "raw")
        make_store(ukdb, [self.saved], "raw")
        self.before = [self.saved, self.spill]
        # While the user database is being replaced, the kernel beneath may show.
        self.old = [*self.before, self.shipped]

    def row_added(self):
        save(self.ukdb, self.samples.transpose)
        return [*self.before, self.samples.transpose]

    def row_replaced(self):
        save(self.ukdb, self.next)
        return [self.next, self.spill]

    def row_replaced_at_the_same_size_and_rowid(self):
        (old,) = rows(self.ukdb)
        with connect(self.ukdb) as db:
            db.execute("ATTACH ? AS other", [str(self.other_ukdb())])
            db.execute("REPLACE INTO main.kern_db SELECT * FROM other.kern_db")
        (new,) = rows(self.ukdb)
        assert (new["id"], len(new["kernel_blob"])) == (old["id"], len(old["kernel_blob"]))
        return [self.next, self.spill]

    def row_deleted_and_vacuumed(self):
        with connect(self.ukdb) as db:
            db.executescript("DELETE FROM kern_db; VACUUM")
        return [self.shipped, self.spill]

    def other_ukdb(self):
        return make_store(self.top / "other.ukdb", [self.next], "raw")

    def ukdb_replaced_by_mv(self):
        run("mv", self.other_ukdb(), self.ukdb)
        return [self.next, self.spill]

    def ukdb_overwritten_by_cp(self):
        run("cp", self.other_ukdb(), self.ukdb)
        return [self.next, self.spill]

    def ukdb_deleted(self):
        self.ukdb.unlink()
        return [self.shipped, self.spill]

    def user_directory_removed(self):
        shutil.rmtree(self.ukdb.parent)
        return [self.shipped, self.spill]

    def store_added(self):
        added = self.samples.kernel("spill", "gfx90a")
        make_store(self.store.with_name("gfx90a.kdb"), [added])
        return [*self.before, added]

    def upgrade(self, *command):
        """The new store has the old one's size, rowids and mtime."""
        newer = marked(self.samples.spill, "newer")
        package = make_store(self.top / "package", [self.shipped, newer], "raw")
        shutil.copystat(self.store, package)
        run(*command, package, self.store)
        return [self.saved, newer]

    def store_upgraded_by_rename(self):
        return self.upgrade("mv")

    def store_overwritten_by_cp(self):
        return self.upgrade("cp", "-p")

    def store_deleted(self):
        self.store.unlink()
        return [self.saved]


CHANGES = [name for name in vars(Scene) if name.startswith(("row_", "ukdb_", "user_", "store_"))]
# Nothing holds the old bytes of a system kernel that was not read before this.
BYTES_GONE = "store_overwritten_by_cp"


@pytest.fixture
def scene(tmp_path, ukdb, samples):
    return Scene(tmp_path, ukdb, samples)


@pytest.fixture
def watched(mount, scene):
    return mount(scene.store.parent, userdb=scene.ukdb.parent, cu=304)


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_shows_in_cached_listings_and_files(watched, scene, change):
    shows(watched, scene.before)
    seconds = shows(watched, getattr(scene, change)(), scene.old)
    print(f"figure: {change} showed after {seconds:.2f} s")


@pytest.mark.parametrize("change", CHANGES)
def test_an_open_descriptor_keeps_its_bytes(watched, scene, change):
    with opened(watched / scene.saved, os.O_RDONLY) as user, \
            opened(watched / scene.spill, os.O_RDONLY) as system:
        shows(watched, getattr(scene, change)(), scene.old)
        for descriptor, kernel in [(user, scene.saved), (system, scene.spill)]:
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
            try:
                assert os.pread(descriptor, 2 * len(kernel.code), 0) == kernel.code
            except OSError as error:
                assert (error.errno, change, descriptor) == (errno.ESTALE, BYTES_GONE, system)


@pytest.mark.parametrize("change", [
    "row_replaced_at_the_same_size_and_rowid", "ukdb_replaced_by_mv", "user_directory_removed",
])
def test_a_read_only_mount_makes_no_file_and_follows_too(mount, scene, change):
    mnt = mount([scene.ukdb.parent, scene.store], ro=True)
    shows(mnt, scene.before)
    assert os.listdir(scene.ukdb.parent) == [scene.ukdb.name]
    shows(mnt, getattr(scene, change)(), scene.old)


@pytest.mark.parametrize("writer", ["mount", "miopen"])
@pytest.mark.parametrize("change", [
    "ukdb_replaced_by_mv", "ukdb_overwritten_by_cp", "ukdb_deleted",
])
def test_a_database_put_in_place_after_a_write_inherits_nothing(watched, scene, change, writer):
    """The mount's connection keeps a log alive that would otherwise be gone by now."""
    shows(watched, scene.before)
    if writer == "mount":
        (watched / scene.spill).write_bytes(scene.samples.tuned)
    else:
        save(scene.ukdb, scene.samples.novel)
    conv, _ = getattr(scene, change)()
    shows(watched, [conv, scene.spill],
          [*scene.old, scene.spill.but(code=scene.samples.tuned), scene.samples.novel])
    written = marked(scene.samples.spill, "later")
    (watched / written).write_bytes(written.code)
    watched.stop()
    expected = {(k.name, k.args): k.code for k in (conv, written) if k != scene.shipped}
    assert live_rows(scene.ukdb) == expected


def test_a_name_that_was_not_found_appears_and_goes_again(mnt, ukdb, samples):
    new = [samples.novel, samples.conv.but(name="new.cl.o"), samples.kernel("spill", "gfx90a")]
    paths = [top / kernel.path for kernel in new for top in (mnt, mnt / ".elf")]
    assert not any(path.exists() for path in paths)
    for kernel in new:
        save(ukdb.with_name(f"{kernel.arch}130.ukdb"), kernel)
    eventually(lambda: all(path.exists() for path in paths))
    shutil.rmtree(ukdb.parent)
    eventually(lambda: not any(path.exists() for path in paths))
    assert os.listdir(mnt) == ["gfx942"]


def test_the_elf_view_follows_an_object_that_becomes_a_bundle(mnt, ukdb, samples):
    view = mnt / ".elf" / samples.spill.path
    assert view.read_bytes() == samples.spill.code
    save(ukdb, samples.spill.but(code=samples.code("bundle_compressed")))
    eventually(lambda: view.stat().st_size == len(samples.conv.code))
    assert view.read_bytes() == samples.conv.code


def test_only_the_file_that_changed_gets_a_new_mtime(watched, scene):
    shows(watched, scene.before)
    old, bystander = ((watched / kernel).stat() for kernel in scene.before)
    shows(watched, scene.row_replaced_at_the_same_size_and_rowid(), scene.before)
    assert (watched / scene.saved).stat().st_mtime_ns > old.st_mtime_ns
    now = (watched / scene.spill).stat()
    assert (now.st_ino, now.st_mtime_ns) == (bystander.st_ino, bystander.st_mtime_ns)


@pytest.mark.stress
def test_each_of_many_changes_shows_in_a_second_mount(mount, mnt, store, ukdb, samples):
    other = mount(store, userdb=ukdb.parent, cu=304)
    delays, kernel = [], samples.conv
    for number in range(40 if LONG else 4):
        old, kernel = kernel, marked(samples.conv, number)
        if number % 2:
            save(ukdb, kernel)
        else:
            (mnt / kernel).write_bytes(kernel.code)
        delays.append(shows(other, [kernel, samples.transpose, samples.spill], [old]))
    print(f"figure: the slowest of {len(delays)} changes showed after {max(delays):.2f} s")


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@pytest.mark.stress
def test_an_idle_mount_uses_no_measurable_cpu(mnt, ukdb, samples):
    (mnt / samples.conv).write_bytes(samples.tuned)
    assert list_files(mnt)
    seconds = 10 if LONG else 2
    before = cpu_seconds(mnt.pid)
    time.sleep(seconds)
    used = cpu_seconds(mnt.pid) - before
    print(f"figure: idle for {seconds} s, it used {used:.2f} s of CPU")
    # User and system time are each rounded to a tick.
    assert used <= 0.005 * seconds + 2.5 / os.sysconf("SC_CLK_TCK")
