"""`.miopen/cache/<arch>/` is MIOpen's file cache, over the same rows as the main tree."""

import errno
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from miopen import ignored_rows, live_rows, load, make_store, rows, save
from support import attribute, eventually, fails_with, opened, read_files, run, tree_of
from views import CACHE, cache_name, cache_path, cache_tree_of, save_to_cache

both_ways = pytest.mark.parametrize("through", ["main", "cache"])


def paths(mount, kernel, through):
    """The kernel's path in the view that makes a change, and in the one that watches."""
    main, cache = mount / kernel, cache_path(mount, kernel)
    return (main, cache) if through == "main" else (cache, main)


def assert_both_show(mount, kernels):
    """This also fills the kernel's caches, so that a later call can catch them out."""
    assert read_files(mount / CACHE) == cache_tree_of(kernels)
    assert read_files(mount) == tree_of(kernels)


def test_every_kernel_is_read_and_listed_under_its_key(mount, store, samples):
    sharing_args = samples.transpose.but(args=samples.conv.args)
    other = samples.kernel("spill", "gfx90a")
    make_store(store, [sharing_args, *samples.many(300)])
    make_store(store.with_name("gfx90a6e.kdb"), [other])
    mnt = mount(store.parent)
    assert cache_path(mnt, other).read_bytes() == other.code
    assert sorted(os.listdir(mnt)) == sorted(os.listdir(mnt / ".miopen/cache")) == [
        "gfx90a", "gfx942"]
    assert sorted(os.listdir(mnt / ".miopen")) == ["cache", "db"]
    assert read_files(mnt / CACHE) == cache_tree_of(
        [*samples.system, sharing_args, *samples.many(300)])
    path = cache_path(mnt, samples.conv)
    assert (path.stat().st_size, attribute(path, "args")) == (
        len(samples.conv.code), samples.conv.args)


def test_only_the_exact_key_is_a_hit(mnt, samples):
    directory, name = cache_name(samples.conv).split("/")
    for miss in (cache_name(samples.novel), f"{directory}/{samples.spill.name}",
                 f"{directory}/{name[:-2]}", f"{directory[:12]}/{name}",
                 f"{directory[:12]}{'0' * 20}/{name}", f"{directory.upper()}/{name}",
                 samples.conv.solver, f"../gfx90a/{directory}/{name}"):
        with fails_with(errno.ENOENT):
            os.stat(mnt / CACHE / miss)


@pytest.mark.parametrize("name", ["conv.s.obj", "0123456789abcdef0123456789abcdef.o", "a b.cl.o"])
def test_a_kernel_has_the_name_that_miopen_gives_it(mnt, ukdb, samples, name):
    kernel = samples.conv.but(name=name)
    save_to_cache(mnt, kernel)
    assert live_rows(ukdb) == {(name, kernel.args): kernel.code}
    assert_both_show(mnt.remount(), [*samples.system, kernel])


@both_ways
def test_an_override_and_its_removal_show_at_once_in_the_other_view(mnt, samples, through):
    changed, watched = paths(mnt, samples.conv, through)
    # The watcher has a thread of its own, since an unlink hides a system kernel from the caller.
    with ThreadPoolExecutor(1) as watcher:
        def seen():
            return watcher.submit(lambda: (watched.stat().st_size, watched.read_bytes())).result()

        for override in samples.many(10):
            assert seen() == (len(samples.conv.code), samples.conv.code)
            for code in (override.code, override.code[:-1] + b"!"):
                changed.write_bytes(code)
                assert seen() == (len(code), code)
            changed.unlink()


@both_ways
@pytest.mark.parametrize("sibling", [False, True], ids=["own-directory", "shared-directory"])
def test_a_new_kernel_and_its_removal_show_at_once_in_the_other_view(mnt, samples, through,
                                                                     sibling):
    kernel = samples.conv.but(args=samples.spill.args) if sibling else samples.novel
    changed, watched = paths(mnt, kernel, through)
    for _ in range(10):
        assert not watched.exists()
        assert_both_show(mnt, samples.system)
        changed.parent.mkdir(exist_ok=True)
        with opened(changed, os.O_WRONLY | os.O_CREAT) as fd:
            os.setxattr(fd, "user.kdb.args", kernel.args.encode())
            os.write(fd, kernel.code)
        assert watched.read_bytes() == kernel.code
        assert_both_show(mnt, [*samples.system, kernel])
        changed.unlink()


@both_ways
def test_a_rename_shows_at_once_in_the_other_view(mnt, ukdb, samples, through):
    changed, watched = paths(mnt, samples.conv, through)
    temporary = mnt / ("gfx942" if through == "main" else CACHE) / "temporary"
    for override in samples.many(10):
        assert watched.read_bytes() == samples.conv.code
        temporary.write_bytes(override.code)
        temporary.rename(changed)
        assert watched.read_bytes() == override.code
        changed.rename(temporary)
    assert (watched.read_bytes(), live_rows(ukdb)) == (samples.conv.code, {})


def test_a_row_that_miopen_saves_appears(mnt, ukdb, samples):
    assert not cache_path(mnt, samples.novel).exists()
    assert_both_show(mnt, samples.system)
    save(ukdb, samples.novel)
    eventually(lambda: read_files(mnt / CACHE) == cache_tree_of([*samples.system, samples.novel]))


@pytest.mark.parametrize("known", ["from-a-row", "from-the-attribute"])
def test_the_save_sequence_ends_as_one_live_row(mnt, ukdb, samples, known):
    kernel = samples.conv.but(code=samples.tuned) if known == "from-a-row" else samples.novel
    for _ in range(2):
        save_to_cache(mnt, kernel, with_args=known == "from-the-attribute")
        assert len(rows(ukdb)) == 1
        assert load(kernel, ukdb) == kernel.code
    assert_both_show(mnt, [*samples.system, kernel])


def test_a_save_with_unknown_args_is_one_draft_and_a_hit_after_a_remount(mnt, ukdb, samples):
    for _ in range(2):
        save_to_cache(mnt, samples.novel)
        assert (live_rows(ukdb), ignored_rows(ukdb)) == ({}, [samples.novel.code])
        assert_both_show(mnt, [*samples.system, samples.novel])
        assert_both_show(mnt.remount(), [*samples.system, samples.novel])
    os.setxattr(cache_path(mnt, samples.novel), "user.kdb.args", samples.novel.args.encode())
    assert (len(rows(ukdb)), load(samples.novel, ukdb)) == (1, samples.novel.code)


@both_ways
@pytest.mark.parametrize("kept", [0, 1000], ids=["empty", "cut-off"])
def test_unfinished_bytes_are_passed_over_for_the_row_beneath(mnt, samples, through, kept):
    changed, _ = paths(mnt, samples.conv, through)
    assert_both_show(mnt, samples.system)
    changed.write_bytes(samples.tuned[:kept])
    for _ in range(2):
        assert cache_path(mnt, samples.conv).read_bytes() == samples.conv.code
        assert (mnt / samples.conv).read_bytes() == samples.tuned[:kept]
        mnt.remount()


def test_a_kernel_that_is_flushed_half_way_arrives_whole(mnt, ukdb, samples):
    path = cache_path(mnt, samples.conv)
    run("sh", "-ec", '{ head -c 1000 "$0"; tail -c +1001 "$0"; } > "$1"',
        samples.file("tuned"), path)
    assert (path.read_bytes(), len(rows(ukdb))) == (samples.tuned, 1)


def test_unfinished_bytes_with_nothing_beneath_are_a_miss(mnt, samples):
    for _ in range(8):
        save_to_cache(mnt, samples.novel.but(code=samples.tuned[:1000]))
        assert not cache_path(mnt, samples.novel).exists()
    assert read_files(mnt / CACHE) == cache_tree_of(samples.system)
    save_to_cache(mnt, samples.novel)
    assert_both_show(mnt, [*samples.system, samples.novel])


def test_a_reader_does_not_keep_unfinished_bytes_in_sight(mnt, samples):
    path = cache_path(mnt, samples.conv)
    with opened(path, os.O_RDONLY):
        path.write_bytes(samples.tuned[:1000])
        assert path.read_bytes() == samples.conv.code


def test_files_directly_in_it_are_the_archs_top_level_plain_files(mnt, ukdb):
    main, cache = mnt / "gfx942", mnt / CACHE
    for changed, watched in [(main, cache), (cache, main)]:
        assert not (watched / "notes").exists() and "notes" not in os.listdir(watched)
        (changed / "notes").write_bytes(b"text")
        assert (watched / "notes").read_bytes() == b"text" and "notes" in os.listdir(watched)
        assert (attribute(watched / "notes", "state"), ignored_rows(ukdb)) == ("plain", [b"text"])
        (changed / "notes").unlink()
    assert not (main / "notes").exists() and rows(ukdb) == []


@pytest.mark.parametrize("prefix, cu, expected", [
    (".cu304.", None, "gfx942130.ukdb"), (".cu38.", None, "gfx942_38.ukdb"),
    (".cu38.", 304, "gfx942130.ukdb"), ("", None, "gfx942.ukdb"), (".cu0.", None, "gfx942.ukdb"),
    (".cu99999999999999999999.", None, "gfx942.ukdb"), (".cu304x.", None, "gfx942.ukdb"),
])
def test_a_temporary_name_passes_the_cu_count(mount, store, ukdb, samples, prefix, cu, expected):
    save_to_cache(mount(store, userdb=ukdb.parent, cu=cu), samples.novel, prefix, with_args=True)
    assert [path.name for path in ukdb.parent.glob("*.ukdb")] == [expected]
    assert load(samples.novel, ukdb.with_name(expected)) == samples.novel.code


def test_a_save_can_start_with_no_store_and_no_arch(mount, ukdb, samples):
    ukdb.parent.mkdir()
    mnt = mount(ukdb.parent, userdb=ukdb.parent)
    assert os.listdir(mnt) == os.listdir(mnt / ".miopen/cache") == []
    (mnt / CACHE).mkdir()
    assert os.listdir(mnt) == ["gfx942"]
    save_to_cache(mnt, samples.novel, ".cu304.", with_args=True)
    assert live_rows(ukdb) == {(samples.novel.name, samples.novel.args): samples.novel.code}


def test_renames_between_views_are_exdev_so_mv_copies(mnt, ukdb, samples):
    for source, target in [(mnt / "gfx942/a", cache_path(mnt, samples.conv)),
                           (mnt / CACHE / "b", mnt / samples.spill)]:
        source.write_bytes(samples.tuned)
        with fails_with(errno.EXDEV):
            source.rename(target)
        run("mv", source, target)
    assert (list(live_rows(ukdb).values()), ignored_rows(ukdb)) == ([samples.tuned] * 2, [])


def test_only_an_md5_names_a_directory_and_only_an_empty_one_goes(mnt, samples):
    empty, full = (cache_path(mnt, kernel).parent for kernel in (samples.novel, samples.conv))
    for wrong in (mnt / CACHE / "mine", full / empty.name, mnt / ".miopen/cache/nonsense"):
        with fails_with(errno.EINVAL):
            wrong.mkdir()
    with fails_with(errno.ENOTEMPTY):
        full.rmdir()
    empty.mkdir()
    assert empty.name in os.listdir(mnt / CACHE) and os.listdir(empty) == []
    empty.rmdir()
    assert empty.name not in os.listdir(mnt / CACHE)


def test_rm_r_of_a_keys_directory_removes_its_row(mnt, ukdb, samples):
    save_to_cache(mnt, samples.novel, with_args=True)
    run("rm", "-r", cache_path(mnt.remount(), samples.novel).parent)
    assert rows(ukdb) == []
    assert_both_show(mnt, samples.system)


def test_a_read_only_mount_refuses_a_save(mount, store, samples):
    with fails_with(errno.EROFS):
        save_to_cache(mount(store), samples.novel)


@pytest.mark.concurrent
def test_writers_that_save_the_same_keys_at_once_leave_one_row_each(mnt, ukdb, samples):
    kernels = samples.many(15)

    def save_all(_):
        for kernel in kernels:
            save_to_cache(mnt, kernel, with_args=True)
            assert cache_path(mnt, kernel).read_bytes() == kernel.code

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(save_all, range(3)))
    assert live_rows(ukdb) == {(kernel.name, kernel.args): kernel.code for kernel in kernels}
    assert ignored_rows(ukdb) == []
    assert_both_show(mnt, samples.system + kernels)


def compiles_of_2026(kdbfs, environment, mnt):
    client = kdbfs.parent / "standin/file-cache-2026/bin/client"
    return run(client, "gfx942", 304, 5,
               env={**environment, "MIOPEN_CUSTOM_CACHE_DIR": str(mnt / CACHE)}).stdout.strip()


def test_a_miopen_that_adds_its_version_loads_and_saves(kdbfs, environment, mount, samples, ukdb,
                                                        tmp_path):
    kernels = samples.many(5)
    mnt = mount(make_store(tmp_path / "gfx942.kdb", kernels[:3]), userdb=ukdb.parent, cu=304)
    assert compiles_of_2026(kdbfs, environment, mnt) == "compiles=2"
    assert_both_show(mnt, kernels)
    assert len(run("find", "-L", mnt / CACHE, "-type", "f").stdout.splitlines()) == 5
    assert compiles_of_2026(kdbfs, environment, mnt.remount()) == "compiles=0"
    assert compiles_of_2026(kdbfs, environment, mnt.remount(ro=True)) == "compiles=0"


@pytest.mark.parametrize("version", ["3.5.2.", "3.5.1.5b515cf1bc", "3.3.0.a85ca8a54-dirty"])
def test_a_versions_directory_needs_no_mkdir_and_gives_way_to_a_file(mnt, samples, version):
    directory = mnt / CACHE / version
    assert (directory / cache_name(samples.conv)).read_bytes() == samples.conv.code
    (mnt / "gfx942" / version).write_bytes(b"text")
    assert directory.read_bytes() == b"text"
    directory.unlink()
    assert directory.is_dir()
    assert_both_show(mnt, samples.system)


@pytest.mark.parametrize("name", ["1.2.3.txt", "3.5.2", "1.0.tar"])
def test_a_file_may_have_a_name_like_a_version(mnt, name):
    (mnt / CACHE / name).write_bytes(b"text")
    assert (mnt.remount() / CACHE / name).read_bytes() == b"text"
