"""`.miopen/db/` serves a stock MIOpen: its names, its snapshots, and the files beside them."""

import errno
import os
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from miopen import connect, layout, load, make_store, save
from support import MIB, eventually, fails_with, noise, opened, read_files
from views import DATABASE, assert_holds, assert_intact, raw_row, save_to_cache, select


def test_every_kernel_loads_under_any_cu_name(mnt, store, samples):
    for cu in ("", "130", "e4", "_38", "_64", "_1"):
        path = mnt / f".miopen/db/gfx942{cu}.kdb"
        assert_holds(path, samples.system)
        assert load(samples.conv, path) == samples.conv.code
        assert load(samples.novel, path) is None
    assert layout(mnt / DATABASE) == layout(store)


def test_each_arch_has_its_own_database_and_an_absent_one_has_none(mount, store, samples):
    names = {"gfx90a": "gfx90a6e", "gfx90a_xnack": "gfx90a_xnack68", "gfx1030": "gfx1030_36"}
    kernels = {arch: samples.conv.but(arch=arch, args=f" -DFOR={arch}") for arch in names}
    for arch, name in names.items():
        make_store(store.with_name(f"{name}.kdb"), [kernels[arch]])
    db = mount(store.parent) / ".miopen/db"
    assert sorted(os.listdir(db)) == sorted(f"{arch}.kdb" for arch in [*names, "gfx942"])
    for arch, name in names.items():
        assert_holds(db / f"{name}.kdb", [kernels[arch]])
    for absent in ("gfx908.kdb", "gfx90878.kdb", "gfx942_xnack.kdb", "gfx942zz.kdb", ".kdb",
                   "gfx942.kdb-wal", "gfx942.kdb-journal", "gfx942130.ukdb"):
        with fails_with(errno.ENOENT):
            os.stat(db / absent)


def test_it_holds_what_miopen_would_load_from_all_stores(mount, store, ukdb, samples):
    override = samples.transpose.but(code=samples.tuned)
    second = make_store(store.parent.with_name("second") / "gfx942e4.kdb",
                        [samples.conv.but(code=samples.tuned), samples.novel], codec="zstd")
    mnt = mount([store, second], userdb=ukdb.parent, cu=304)
    (mnt / override).write_bytes(override.code)
    (mnt / samples.spill).write_bytes(samples.tuned[:1000])
    (mnt / "gfx942/notes").write_bytes(b"text")
    save_to_cache(mnt, samples.conv.but(args=" -DNEVER_TOLD"))
    assert_holds(mnt / DATABASE, [samples.conv, override, samples.spill, samples.novel])


def test_nothing_in_it_can_be_changed(mnt, samples):
    path = mnt / DATABASE
    for change in (lambda: path.write_bytes(b"x"), lambda: os.truncate(path, 0), path.unlink,
                   lambda: path.rename(path.with_name("other")), path.with_name("new").touch,
                   path.with_name("new").mkdir):
        with fails_with(errno.EROFS, errno.EACCES, errno.EPERM):
            change()
    with connect(path) as db, pytest.raises(sqlite3.OperationalError, match="readonly"):
        db.execute("DELETE FROM kern_db")
    assert_holds(path, samples.system)


def test_saved_and_removed_kernels_reach_later_opens(mnt, ukdb, samples):
    override = samples.conv.but(code=samples.tuned)
    assert_holds(mnt / DATABASE, samples.system)
    save(ukdb, samples.novel)
    (mnt / override).write_bytes(override.code)
    eventually(lambda: all(load(k, mnt / DATABASE) == k.code for k in (samples.novel, override)))
    (mnt / samples.novel).unlink()
    eventually(lambda: load(samples.novel, mnt / DATABASE) is None)
    assert_holds(mnt / DATABASE, [override, samples.transpose, samples.spill])


def test_an_arch_that_comes_later_gets_a_database(mnt, ukdb, samples):
    kernel, path = samples.kernel("spill", "gfx90a"), mnt / ".miopen/db/gfx90a6e.kdb"
    assert not path.exists() and os.listdir(path.parent) == ["gfx942.kdb"]
    save(ukdb.with_name("gfx90a6e.ukdb"), kernel)
    eventually(lambda: load(kernel, path) == kernel.code and len(os.listdir(path.parent)) == 2)


def test_an_open_database_keeps_its_snapshot_and_no_read_transaction(mnt, ukdb, samples):
    # The filler keeps the kernel's read-ahead away from the rows that are replaced.
    mine = [samples.conv.but(name="a.o", code=noise(MIB)), *samples.many(5)]
    make_store(ukdb, mine, codec="raw")
    with connect(mnt.remount() / DATABASE, "ro") as db:
        assert select(db, samples.novel) is None
        for kernel in mine[1:]:
            (mnt / kernel).write_bytes(samples.tuned)
        save(ukdb, samples.novel)
        eventually(lambda: load(samples.novel, mnt / DATABASE))
        with connect(ukdb) as writer:
            writer.execute("PRAGMA busy_timeout=2000")
            assert writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone() == (0, 0, 0)
        assert select(db, samples.novel) is None
        assert [k for k in mine + samples.system if select(db, k) != raw_row(k.code)] == []
        assert_intact(db)


@pytest.mark.concurrent
def test_readers_never_see_a_torn_database_while_kernels_are_saved(mnt, ukdb, samples):
    versions = [kernel.code for kernel in samples.many(7)]
    finished = threading.Event()

    def write(store_one):
        for turn in range(10**6):
            if finished.wait(0.01):
                return
            store_one(samples.conv.but(args=f" -DK={turn % 20}", code=versions[turn % 7]))
            store_one(samples.conv.but(args=f" -DNEW={turn}"))

    def read():
        counts = set()

        def check():
            with connect(mnt / DATABASE, "ro") as db:
                assert_intact(db)
                found = db.execute("SELECT * FROM kern_db").fetchall()
            assert all(row[3:] == raw_row(row[3]) for row in found)
            assert {row[3] for row in found if "-DK=" in row[2]} <= {*versions, b""}
            counts.add(len(found))

        while len(counts) < 3 and not finished.is_set():
            check()
        return len(counts)

    # One process, as in a job: the saver shares SQLite's mutexes with the readers.
    with ThreadPoolExecutor(4) as pool:
        writers = [pool.submit(write, lambda kernel: save(ukdb, kernel)),
                   pool.submit(write, lambda kernel: save_to_cache(mnt, kernel, with_args=True))]
        try:
            assert [r.result(30) for r in [pool.submit(read), pool.submit(read)]] == [3, 3]
        finally:
            finished.set()
        for writer in writers:
            writer.result()


@pytest.mark.parametrize("damage", [
    "kernel_hash = printf('%032d', 0)", "kernel_blob = substr(kernel_blob, 1, 100)",
    "uncompressed_size = 10", "uncompressed_size = 1 << 40", "uncompressed_size = -1",
    "kernel_blob = x''",
])
def test_a_damaged_kernel_is_a_miss_in_an_intact_database(mount, store, samples, damage):
    with connect(store) as db:
        db.execute(f"UPDATE kern_db SET {damage} WHERE kernel_name = ?", [samples.conv.name])
    mnt = mount(store)
    assert load(samples.conv, mnt / DATABASE) is None
    assert_holds(mnt / DATABASE, [samples.conv.but(code=b""), samples.transpose, samples.spill])
    assert mnt.log_lines(store.name, "naive_conv")


def test_a_kernel_that_vanishes_under_a_snapshot_is_a_miss(mount, store, samples):
    filler = samples.conv.but(name="a.o", code=noise(2 * MIB))
    make_store(store, [filler], codec="raw")
    mnt = mount(store)
    with connect(mnt / DATABASE, "ro") as db:
        assert select(db, samples.novel) is None
        with connect(store) as writer:
            writer.execute("DELETE FROM kern_db WHERE kernel_name = ?", [samples.spill.name])
        eventually(lambda: not (mnt / samples.spill).exists())
        assert select(db, samples.spill) == raw_row(b"")
        assert select(db, samples.conv) == raw_row(samples.conv.code)
        assert_intact(db)


@pytest.mark.parametrize("change", ["delete-rows", "replace-rows", "unlink", "rename-over"])
@pytest.mark.parametrize("name", ["gfx942.kdb", "gfx942130.ukdb"])
def test_a_half_read_snapshot_outlives_its_store(mount, tmp_path, samples, name, change):
    # More than a snapshot keeps copies of, and of a size at which read-ahead stops inside rows.
    kernels = [samples.conv.but(args=f" -DN={n:03}", code=noise(150_000, n)) for n in range(100)]
    store = make_store(tmp_path / "db" / name, kernels, codec="raw")
    make_store(store.with_name("gfx942e4.kdb"), [samples.spill])
    mnt = mount(store.parent, cache_size="64K")
    with connect(mnt / DATABASE, "ro") as db:
        assert all(select(db, kernel) == raw_row(kernel.code) for kernel in kernels[::7])
        # The kernel may drop any cached page at any time, so here it drops them all.
        with opened(mnt / DATABASE, os.O_RDONLY) as fd:
            os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
        if change == "unlink":
            store.unlink()
        elif change == "rename-over":
            make_store(tmp_path / name, [samples.conv]).rename(store)
        elif change == "replace-rows":
            make_store(store, [kernel.but(code=b"new") for kernel in kernels])
        else:
            with connect(store) as writer:
                writer.execute("DELETE FROM kern_db")
        last = mnt / kernels[-1]
        eventually(lambda: not last.exists() or last.stat().st_size == 3)
        assert [k for k in kernels if select(db, k) not in (raw_row(k.code), raw_row(b""))] == []
        assert_intact(db)


@pytest.mark.parametrize("given", [False, True], ids=["source-directory", "sysdb-option"])
def test_miopens_other_files_are_served_as_regular_files(mount, store, tmp_path, given):
    sysdb = tmp_path / "db" if given else store.parent
    sysdb.mkdir(exist_ok=True)
    files = {"gfx942130.db": noise(300_001), "gfx942130.HIP.fdb.txt": b"find\n", "empty.model": b"",
             **{f"{n}.ktn.model": b"%d" % n for n in range(150)}}
    for name, content in files.items():
        (sysdb / name).write_bytes(content)
    (sysdb / "link.db").symlink_to("gfx942130.db")
    (sysdb / "dangling.db").symlink_to("nowhere")
    os.mkfifo(sysdb / "pipe")
    db = mount(store.parent, sysdb=sysdb if given else None) / ".miopen/db"
    assert read_files(db) == {**files, "link.db": files["gfx942130.db"],
                              "gfx942.kdb": (db / "gfx942130.kdb").read_bytes()}
    assert not (db / "link.db").is_symlink()
    with fails_with(errno.EROFS, errno.EACCES), opened(db / "link.db", os.O_WRONLY) as fd:
        os.write(fd, b"x")


def test_changes_in_sysdb_appear(mount, store):
    for name in ("changed.txt", "removed.txt"):
        store.with_name(name).write_bytes(b"old")
    db = mount(store.parent) / ".miopen/db"
    image = read_files(db)["gfx942.kdb"]
    store.with_name("removed.txt").unlink()
    for name in ("changed.txt", "added.txt"):
        store.with_name(name).write_bytes(b"newer")
    eventually(lambda: (db / "changed.txt").stat().st_size == 5)
    eventually(lambda: read_files(db) == {
        "gfx942.kdb": image, "changed.txt": b"newer", "added.txt": b"newer"})


def test_a_sysdb_that_is_no_directory_is_refused(refused, store, tmp_path):
    for wrong in (store, tmp_path / "absent"):
        assert str(wrong) in refused(store, sysdb=wrong)
