"""A write-ahead log that seems to belong to another database is renamed, and never deleted."""

import os
import shutil
from pathlib import Path

import pytest

from miopen import connect, insert, load, make_store
from support import eventually, read_files, run, tree_of


def crashed_copy(path, kernel):
    """Leaves a database at `path` whose one row is only in its WAL."""
    original = make_store(path.with_name("original"), wal=True)
    with connect(original) as db:
        insert(db, kernel)
        for suffix in ("", "-wal"):
            run("cp", f"{original}{suffix}", f"{path}{suffix}")
    original.unlink()


@pytest.mark.parametrize("how", ["mv", "cp"])
def test_the_wal_of_a_replaced_database_is_kept_under_a_free_name(mount, store, ukdb, tmp_path,
                                                                  samples, how):
    arriving = samples.many(3)
    other = make_store(tmp_path / "other.ukdb", arriving)
    rescued = shutil.copy(make_store(ukdb), tmp_path / "rescued.ukdb")
    taken, kept = Path(f"{ukdb}-wal.stale"), Path(f"{ukdb}-wal.stale.2")
    taken.write_bytes(b"an earlier one")
    mnt = mount(store, userdb=ukdb.parent, cu=304)
    with connect(ukdb, "ro") as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM kern_db").fetchall()  # It keeps checkpoints out.
        (mnt / samples.conv).write_bytes(samples.tuned)
        run(how, other, ukdb)
        eventually(lambda: mnt.log_lines(kept))
    eventually(lambda: read_files(mnt) == tree_of(samples.system + arriving))
    mnt.stop()
    assert len(mnt.log_lines("stale")) == 1
    assert taken.read_bytes() == b"an earlier one"
    assert read_files(mnt.remount()) == tree_of(samples.system + arriving)
    kept.rename(f"{rescued}-wal")
    assert load(samples.conv, rescued) == samples.tuned


def test_an_empty_wal_leaves_nothing_behind(mount, store, ukdb, tmp_path, samples):
    make_store(ukdb)
    mnt = mount(store, userdb=ukdb.parent, cu=304)
    assert os.stat(f"{ukdb}-wal").st_size == 0
    make_store(tmp_path / "other.ukdb", [samples.novel]).replace(ukdb)
    eventually(lambda: (mnt / samples.novel).exists())
    mnt.stop()
    assert os.listdir(ukdb.parent) == [ukdb.name]


def test_a_wal_whose_database_was_moved_away_outlives_the_next_write(mount, store, ukdb, tmp_path,
                                                                     samples):
    crashed_copy(ukdb, samples.novel)
    moved = ukdb.rename(tmp_path / "moved.ukdb")
    mnt = mount(store, userdb=ukdb.parent, cu=304)
    (mnt / samples.conv).write_bytes(samples.tuned)
    mnt.stop()
    assert mnt.log_lines(f"{ukdb}-wal.stale")
    os.rename(f"{ukdb}-wal.stale", f"{moved}-wal")
    assert load(samples.novel, moved) == samples.novel.code
    assert load(samples.conv, ukdb) == samples.tuned


def test_a_wal_that_takes_the_place_of_ours_is_read_and_not_deleted(mount, store, ukdb, tmp_path,
                                                                    samples):
    crashed_copy(crashed := tmp_path / "crashed.ukdb", samples.novel)
    ukdb.parent.mkdir()
    shutil.copy(crashed, ukdb)
    mnt = mount(store, userdb=ukdb.parent, cu=304)
    os.rename(f"{crashed}-wal", f"{ukdb}-wal")
    eventually(lambda: (mnt / samples.novel).exists())
    mnt.stop()
    assert load(samples.novel, ukdb) == samples.novel.code
