""".elf/ has the same paths, read-only, with offload bundles unwrapped."""

import errno
import os

import pytest

from miopen import make_store
from support import eventually, fails_with, read_files, run, tree_of

BUNDLES = ["bundle", "bundle_compressed"]


def test_it_is_reachable_but_not_listed(mnt):
    assert (mnt / ".elf").is_dir()
    assert ".elf" not in os.listdir(mnt)
    assert os.listdir(mnt / ".elf") == ["gfx942"]


def test_elf_files_are_the_same_there(mnt, samples):
    assert read_files(mnt / ".elf") == tree_of(samples.system)


@pytest.mark.parametrize("name", BUNDLES)
def test_a_bundle_is_unwrapped_there_and_whole_in_the_main_tree(mount, tmp_path, samples, name):
    bundle = samples.conv.but(code=samples.code(name))
    mnt = mount(make_store(tmp_path / "gfx942.kdb", [bundle]))
    unwrapped = mnt / ".elf" / bundle.path
    assert unwrapped.stat().st_size == len(samples.conv.code)
    assert unwrapped.read_bytes() == samples.conv.code
    assert "s_endpgm" in run("llvm-objdump-19", "-d", unwrapped).stdout
    assert (mnt / bundle).read_bytes() == bundle.code
    assert (mnt / bundle).stat().st_ino != unwrapped.stat().st_ino


def test_a_listing_has_the_unwrapped_sizes(mount, tmp_path, samples):
    bundles = [samples.conv.but(args=name, code=samples.code(name)) for name in BUNDLES]
    mnt = mount(make_store(tmp_path / "gfx942.kdb", bundles))
    sizes = [entry.stat().st_size for entry in os.scandir((mnt / ".elf" / bundles[0].path).parent)]
    assert sizes == [len(samples.conv.code)] * 2


def test_it_follows_writes_to_the_main_tree(mnt, samples):
    view = mnt / ".elf" / samples.spill.path
    assert view.read_bytes() == samples.spill.code
    (mnt / samples.spill).write_bytes(samples.code("bundle"))
    eventually(lambda: view.read_bytes() == samples.conv.code)
    (mnt / samples.spill).unlink()
    eventually(lambda: view.read_bytes() == samples.spill.code)


def test_nothing_can_be_changed_there(mnt, ukdb, samples):
    view = mnt / ".elf" / samples.conv.path
    for change in [
        lambda: view.write_bytes(samples.tuned),
        lambda: view.with_name("new.co").write_bytes(samples.tuned),
        lambda: os.truncate(view, 0),
        view.unlink,
        view.with_name("new").mkdir,
        lambda: view.rename(view.with_name("moved.co")),
        lambda: os.setxattr(view, "user.kdb.args", b"-O3"),
    ]:
        with fails_with(errno.EROFS, errno.EACCES, errno.EPERM):
            change()
    assert view.read_bytes() == samples.conv.code
    assert not ukdb.exists()
