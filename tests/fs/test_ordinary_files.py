"""An intact store works however it was copied, renamed or compressed, and is left as it was."""

import bz2
import os
import pty
import select
import shutil

import pytest
import zstandard

from miopen import connect, insert, load, make_store
from sandbox import USER
from support import MIB, attribute, noise, read_files, tree_of

COMPRESSORS = {"bz2": bz2.compress, "zst": zstandard.compress}


def copy_with_wal(directory, checkpointed, pending):
    """What a backup gets while a program has the store open: `pending` is only in the -wal."""
    original = make_store(directory.with_name("original") / "gfx942.kdb", checkpointed, wal=True)
    directory.mkdir()
    with connect(original) as db:
        for kernel in pending:
            insert(db, kernel)
        for name in ("gfx942.kdb", "gfx942.kdb-wal"):
            shutil.copy(original.with_name(name), directory)
    return directory / "gfx942.kdb"


def compressed(store, directory, extension):
    directory.mkdir(exist_ok=True)
    path = directory / f"{store.name}.{extension}"
    path.write_bytes(COMPRESSORS[extension](store.read_bytes()))
    return path


def test_nothing_is_left_beside_a_store_in_wal_mode(mount, tmp_path, samples):
    store = make_store(tmp_path / "gfx942.kdb", samples.system, wal=True)
    before = read_files(tmp_path)
    mnt = mount(store)
    assert read_files(mnt) == tree_of(samples.system)
    assert os.listdir(tmp_path) == [store.name]
    mnt.stop()
    assert read_files(tmp_path) == before


def test_the_rows_in_a_copied_wal_count_and_the_copy_is_untouched(mount, tmp_path, samples):
    pending = [samples.novel, samples.spill.but(code=samples.tuned)]
    store = copy_with_wal(tmp_path / "copy", samples.system, pending)
    before = read_files(store.parent)
    mnt = mount(store.parent)
    assert read_files(mnt) == tree_of(samples.system + pending)
    mnt.stop()
    assert read_files(store.parent) == before


def test_the_mtime_is_the_wals_if_that_is_newer(mount, tmp_path, samples):
    store = copy_with_wal(tmp_path / "copy", samples.system, [samples.novel])
    os.utime(store, (1e8, 1e8))
    os.utime(f"{store}-wal", (2e8, 2e8))
    assert (mount(store) / samples.conv).stat().st_mtime == 2e8


@pytest.mark.parametrize("with_wal", [False, True], ids=["alone", "with-its-wal"])
@pytest.mark.parametrize("barrier", ["permissions", "read-only-filesystem"])
def test_a_wal_store_is_read_where_nothing_can_be_written(sandbox, samples, barrier, with_wal):
    directory = sandbox.top / "system"
    if with_wal:
        copy_with_wal(directory, [samples.conv], [samples.novel])
    else:
        make_store(directory / "gfx942.kdb", [samples.conv, samples.novel], wal=True)
    if barrier == "permissions":
        sandbox.run("chmod", "-R", "a-w", directory)
    else:
        sandbox.give(USER, directory)
        sandbox.run("mount", "--bind", "-o", "ro", directory, directory)
    sandbox.run("kdbfs", directory, sandbox.point, user=USER)
    for kernel in (samples.conv, samples.novel):
        assert sandbox.read(kernel, USER) == kernel.code


@pytest.mark.parametrize("name", ["backup", "kernels.db", "old.kdb.bz2", "\udcff.kdb"], ids=ascii)
def test_a_named_store_is_recognised_by_its_content(mount, store, samples, name):
    assert read_files(mount(store.rename(store.with_name(name)))) == tree_of(samples.system)


def test_links_to_a_store_and_to_its_directory_are_followed(mount, store, tmp_path, samples):
    (tmp_path / "links").mkdir()
    (tmp_path / "links/current.kdb").symlink_to("../system/gfx942.kdb")
    (tmp_path / "directory").symlink_to("system")
    for name in ["links/current.kdb", "links", "directory"]:
        assert read_files(mount(tmp_path / name)) == tree_of(samples.system)


def test_the_wal_of_a_linked_store_is_found_beside_its_target(mount, tmp_path, samples):
    (tmp_path / "gfx942.kdb").symlink_to(copy_with_wal(tmp_path / "copy", [], [samples.novel]))
    assert read_files(mount(tmp_path / "gfx942.kdb")) == tree_of([samples.novel])


@pytest.mark.parametrize("name", ["two words", "a#b", "a?mode=memory", "100%41", "it's é"])
def test_odd_characters_in_any_path_are_just_text(mount, tmp_path, samples, name):
    top = tmp_path / name
    store = make_store(top / f"gfx942 {name}.kdb", samples.system)
    mnt = mount(store, point=top / "mnt", userdb=top / "user", cu=304)
    assert attribute(mnt / samples.spill, "store") == str(store)
    (mnt / samples.conv).write_bytes(samples.tuned)
    assert load(samples.conv, top / "user/gfx942130.ukdb") == samples.tuned
    assert os.listdir(tmp_path) == [name]


def test_a_comma_in_source_is_no_mount_option(mount, store, samples):
    mnt = mount(store.rename(store.with_name("gfx942,noexec")))
    assert "noexec" not in mnt.entry()["options"]
    assert read_files(mnt) == tree_of(samples.system)


@pytest.mark.parametrize("extension", COMPRESSORS)
def test_a_compressed_store_is_unpacked_once_into_the_cache(mount, store, tmp_path, samples,
                                                            extension):
    def unpacked():
        found = [path.stat() for path in (tmp_path / "xdg/kdbfs").rglob("*") if path.is_file()]
        return [(s.st_ino, s.st_mtime_ns) for s in found if s.st_size == store.stat().st_size]

    packed = compressed(store, tmp_path / "packed", extension)
    mnt = mount(packed.parent, env={"XDG_CACHE_HOME": tmp_path / "xdg"})
    assert read_files(mnt) == tree_of(samples.system)
    first = unpacked()
    assert len(first) == 1
    assert read_files(mnt.remount()) == tree_of(samples.system)
    assert unpacked() == first
    assert os.listdir(packed.parent) == [packed.name]
    assert "\r" not in mnt.log_path.read_bytes().decode()


def test_a_compressed_store_that_changed_is_unpacked_again(mount, store, tmp_path, samples):
    mnt = mount(compressed(store, tmp_path / "packed", "bz2"))
    mnt.stop()
    compressed(make_store(store, [samples.novel]), tmp_path / "packed", "bz2")
    assert read_files(mnt.start()) == tree_of(samples.system + [samples.novel])


def test_the_cache_is_by_default_below_home(mount, store, tmp_path):
    mount(compressed(store, tmp_path / "packed", "bz2"), env={"HOME": tmp_path})
    assert store.read_bytes() in read_files(tmp_path / ".cache/kdbfs").values()


def test_a_store_in_several_bzip2_streams_and_renamed_to_kdb_is_read(mount, store, samples):
    whole = store.read_bytes()
    store.write_bytes(bz2.compress(whole[:5000]) + bz2.compress(whole[5000:]))
    assert read_files(mount(store)) == tree_of(samples.system)


def test_a_cut_off_compressed_store_is_refused_and_leaves_no_part(refused, store, tmp_path):
    packed = compressed(store, tmp_path / "packed", "bz2")
    packed.write_bytes(packed.read_bytes()[:-100])
    (tmp_path / "xdg").mkdir()
    assert str(packed) in refused(packed, env={"XDG_CACHE_HOME": tmp_path / "xdg"})
    assert not any(read_files(tmp_path / "xdg").values())


def test_unpacking_shows_progress_on_a_terminal(new_mount, tmp_path, samples):
    store = make_store(tmp_path / "gfx942.kdb", [samples.conv.but(code=noise(2 * MIB))], "raw")
    mnt = new_mount(compressed(store, tmp_path / "packed", "bz2"))
    screen, terminal = pty.openpty()
    try:
        mnt.launch(stderr=terminal)
        assert mnt.entry()
        shown = b""
        while b"%" not in shown and select.select([screen], [], [], 2)[0]:
            shown += os.read(screen, 4096)
        mnt.stop()
    finally:
        os.close(screen)
        os.close(terminal)
    assert b"gfx942.kdb.bz2" in shown and b"%" in shown
