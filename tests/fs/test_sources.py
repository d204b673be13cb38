"""Which stores SOURCE stands for, which arch each has, and which row wins."""

import os
import shutil

import pytest

from miopen import live_rows, make_store, save
from support import attribute, eventually, list_files, read_files, tree_of


def versions(kernel, *labels):
    return [kernel.but(code=kernel.code + label.encode()) for label in labels]


def test_each_arch_has_its_own_directory(mount, tmp_path, samples):
    names = {"gfx942": "gfx942130.kdb", "gfx90a": "gfx90a6e.kdb", "gfx1030": "gfx1030_36.ukdb"}
    kernels = [samples.kernel("naive_conv", arch) for arch in names]
    for kernel in kernels:
        make_store(tmp_path / names[kernel.arch], [kernel])
    assert read_files(mount(tmp_path)) == tree_of(kernels)


def test_stores_of_one_arch_are_merged(mount, tmp_path, samples):
    for name, kernel in zip(["gfx942.kdb", "gfx942130.kdb", "gfx942e4.kdb"], samples.system):
        make_store(tmp_path / name, [kernel, samples.novel])
    mnt = mount(tmp_path)
    assert list_files(mnt) == sorted(tree_of(samples.system + [samples.novel]))


def test_more_stores_than_sqlite_can_attach_are_all_read(mount, tmp_path, samples):
    kernels = samples.many(24)
    for number, kernel in enumerate(kernels):
        make_store(tmp_path / f"gfx942_{number + 1}.kdb", [kernel])
    assert read_files(mount(tmp_path)) == tree_of(kernels)


def test_the_leftmost_source_wins(mount, tmp_path, samples):
    first, second = versions(samples.conv, "first", "second")
    one = make_store(tmp_path / "a" / "gfx942.kdb", [first])
    two = make_store(tmp_path / "b" / "gfx942.kdb", [second])
    assert read_files(mount([one, two.parent])) == tree_of([first])
    assert read_files(mount([two.parent, one])) == tree_of([second])


def test_the_user_database_wins_over_every_source(mount, store, ukdb, samples):
    override = samples.conv.but(code=samples.tuned)
    save(ukdb, override)
    mnt = mount(store, userdb=ukdb.parent)
    assert read_files(mnt) == tree_of(samples.system + [override])
    assert attribute(mnt / override, "store") == str(ukdb)


def test_the_default_user_database_wins_even_when_named_last(mount, store, ukdb, samples):
    save(ukdb, samples.conv.but(code=samples.tuned))
    assert (mount([store, ukdb]) / samples.conv).read_bytes() == samples.tuned


def test_in_a_directory_ukdb_files_win_and_then_names_decide(mount, tmp_path, samples):
    conv, spill = versions(samples.conv, "a", "b", "c"), versions(samples.spill, "a", "b")
    make_store(tmp_path / "db" / "gfx942_2.kdb", [conv[1], spill[1]])
    make_store(tmp_path / "db" / "gfx942_1.kdb", [conv[0], spill[0]])
    make_store(tmp_path / "db" / "gfx942_3.ukdb", [conv[2]])
    mnt = mount(tmp_path / "db", userdb=tmp_path / "elsewhere")
    assert read_files(mnt) == tree_of([conv[2], spill[0]])


@pytest.mark.parametrize("labels", ["ab", "ba"])
def test_of_a_key_held_twice_the_later_row_wins(mount, tmp_path, samples, labels):
    earlier, later = versions(samples.conv, *labels)
    mnt = mount(make_store(tmp_path / "gfx942.kdb", [earlier, later], schema="before-4.1"))
    assert list_files(mnt) == [later.path]
    assert (mnt / later).read_bytes() == later.code


def test_a_store_named_twice_shows_once(mount, store, samples):
    assert list_files(mount([store, store.parent, store])) == sorted(tree_of(samples.system))


def test_a_backslash_makes_a_colon_part_of_a_path(mount, tmp_path, samples):
    make_store(tmp_path / "a:b" / "gfx942.kdb", [samples.conv])
    make_store(tmp_path / "c" / "gfx942.kdb", [samples.spill])
    mnt = mount(f"{tmp_path}/a\\:b:{tmp_path}/c")
    assert read_files(mnt) == tree_of([samples.conv, samples.spill])


def test_in_a_directory_stores_are_found_by_extension_in_any_case(mount, tmp_path, samples):
    make_store(tmp_path / "GFX942.KDB", [samples.conv])
    make_store(tmp_path / "gfx942130.UkDb", [samples.spill])
    make_store(tmp_path / "gfx942.kdb.orig", [samples.transpose])
    (tmp_path / "gfx942130.HIP.fdb.txt").write_text("find results\n")
    mnt = mount(tmp_path)
    assert read_files(mnt) == tree_of([samples.conv, samples.spill])
    assert not mnt.log_lines("fdb.txt")


def test_an_unusable_store_in_a_directory_only_gets_a_warning(mount, store, samples):
    (store.parent / "gfx90a.kdb").write_text("not a database\n" * 100)
    mnt = mount(store.parent)
    assert read_files(mnt) == tree_of(samples.system)
    assert len(mnt.log_lines("warning", "gfx90a.kdb")) == 1


def test_no_store_at_all_is_fine_with_a_userdb_to_fill(mount, tmp_path, ukdb):
    (tmp_path / "empty").mkdir()
    assert os.listdir(mount(tmp_path / "empty", userdb=ukdb.parent)) == []


@pytest.fixture
def versioned_cache(tmp_path, samples):
    """A cache whose highest version is not the one written last. Gives the latter's database."""
    for version, kernel, written in [("3.5.2.", samples.spill, 2e8), ("2.19.0", samples.novel, 9e8),
                                     ("1.0.0.abc", samples.transpose, 1e8)]:
        path = make_store(tmp_path / "miopen" / version / "gfx942130.ukdb", [kernel])
        os.utime(path, (written, written))
        os.utime(path.parent, (written, written))
    return tmp_path / "miopen" / "2.19.0" / "gfx942130.ukdb"


def test_a_directory_of_versions_means_the_one_written_last(mount, versioned_cache, samples):
    mnt = mount(versioned_cache.parents[1])
    assert read_files(mnt) == tree_of([samples.novel])
    assert mnt.log_lines("2.19.0")


def test_a_userdb_of_versions_means_the_one_written_last(mount, store, versioned_cache, samples):
    mnt = mount(store, userdb=versioned_cache.parents[1])
    (mnt / samples.conv).write_bytes(samples.tuned)
    assert (samples.conv.name, samples.conv.args) in live_rows(versioned_cache)
    assert mnt.log_lines("2.19.0")


def test_a_version_directory_that_appears_later_becomes_the_userdb(mnt, ukdb, samples):
    versioned = ukdb.parent / "3.5.2." / ukdb.name
    save(versioned, samples.novel)
    eventually((mnt / samples.novel).exists)
    (mnt / samples.conv).write_bytes(samples.tuned)
    assert len(live_rows(versioned)) == 2
    assert not ukdb.exists()


@pytest.mark.parametrize("name, arch", [
    ("gfx900_64.kdb", "gfx900"),
    ("gfx90878.kdb", "gfx908"),
    ("gfx1030_36.kdb", "gfx1030"),
    ("gfx110060.kdb", "gfx1100"),
    ("gfx90a_xnack68.kdb", "gfx90a_xnack"),
    ("gfx906_nosramecc_xnack_60.kdb", "gfx906_nosramecc_xnack"),
    ("Copy of GFX90a6e (1).kdb", "gfx90a"),
])
def test_the_arch_comes_first_from_the_file_name(mount, store, samples, name, arch):
    mnt = mount(shutil.copy(store, store.with_name(name)))
    assert list_files(mnt) == sorted(kernel.but(arch=arch).path for kernel in samples.system)


@pytest.mark.parametrize("mcpu", ["gfx908", "gfx908:sramecc+:xnack-"])
def test_the_arch_comes_next_from_mcpu(mount, tmp_path, samples, mcpu):
    kernel = samples.conv.but(args=f" -O3 -mcpu={mcpu}")
    store = make_store(tmp_path / "gfx90a" / "kernels.kdb", [kernel])
    assert os.listdir(mount(store)) == ["gfx908"]


@pytest.mark.parametrize("arch", ["gfx90a", "gfx1030"])
def test_the_arch_comes_last_from_the_elf_flags(mount, tmp_path, samples, arch):
    kernel = samples.kernel("spill", arch).but(args=" -O3")
    assert read_files(mount(make_store(tmp_path / "kernels.kdb", [kernel]))) == tree_of([kernel])
