"""`auto` finds the system directory and the user cache as MIOpen does."""

import pytest

from miopen import load, make_store, save
from sandbox import ROOT, USER
from support import read_files, tree_of


@pytest.fixture
def rocm(sandbox, samples):
    """Makes a system store below the sandbox's /opt/rocm."""
    def install(prefix="rocm"):
        make_store(sandbox.top / "opt" / prefix / "share/miopen/db/gfx942.kdb", samples.system)

    return install


def test_miopens_variables_name_both_places_and_they_are_printed(mount, store, ukdb, samples):
    save(ukdb, samples.novel)
    mnt = mount("auto", env={"MIOPEN_SYSTEM_DB_PATH": store.parent,
                             "MIOPEN_CUSTOM_CACHE_DIR": ukdb.parent})
    assert read_files(mnt) == tree_of(samples.system + [samples.novel])
    assert mnt.log_lines(store.parent) and mnt.log_lines(ukdb.parent)
    (mnt / samples.conv).write_bytes(samples.tuned)
    assert load(samples.conv, ukdb) == samples.tuned


def test_the_user_cache_is_by_default_a_version_below_home(mount, store, tmp_path, samples):
    ukdb = tmp_path / ".cache/miopen/3.5.2./gfx942130.ukdb"
    save(ukdb, samples.novel)
    mnt = mount("auto", env={"MIOPEN_SYSTEM_DB_PATH": store.parent, "HOME": tmp_path,
                             "MIOPEN_USER_DB_PATH": tmp_path / "tuning"})
    (mnt / samples.conv).write_bytes(samples.tuned)
    assert load(samples.conv, ukdb) == samples.tuned


def test_the_userdb_option_still_decides_where_writes_go(mount, store, tmp_path, ukdb, samples):
    theirs = make_store(tmp_path / "theirs" / ukdb.name)
    mnt = mount("auto", userdb=ukdb, env={"MIOPEN_SYSTEM_DB_PATH": store.parent,
                                          "MIOPEN_CUSTOM_CACHE_DIR": theirs.parent})
    (mnt / samples.conv).write_bytes(samples.tuned)
    assert (load(samples.conv, ukdb), load(samples.conv, theirs)) == (samples.tuned, None)


@pytest.mark.parametrize("prefix", ["rocm", "rocm/miopen"])
def test_the_system_directory_is_by_default_below_opt_rocm(sandbox, rocm, samples, prefix):
    rocm(prefix)
    result = sandbox.run("kdbfs", "auto", sandbox.point, user=USER)
    assert f"/opt/{prefix}/share/miopen/db" in result.stdout + result.stderr
    assert sandbox.read(samples.conv, USER) == samples.conv.code


@pytest.mark.parametrize("home", [None, ""], ids=["unset", "empty"])
def test_with_no_home_it_uses_the_accounts(sandbox, rocm, samples, home):
    rocm()
    save(sandbox.homes[USER] / ".cache/miopen/3.5.2./gfx942130.ukdb", samples.novel)
    sandbox.give(USER, sandbox.homes[USER])
    sandbox.run("kdbfs", "auto", sandbox.point, user=USER, env={"HOME": home})
    assert sandbox.read(samples.novel, USER) == samples.novel.code


def test_from_fstab_it_uses_roots_cache(sandbox, rocm, samples):
    rocm()
    save(sandbox.homes[ROOT] / ".cache/miopen/3.5.2./gfx942130.ukdb", samples.novel)
    fstab = sandbox.top / "fstab"
    fstab.write_text(f"auto {sandbox.point} fuse.{sandbox.kdbfs} defaults 0 0\n")
    sandbox.run("mount", "-T", fstab, sandbox.point, env={"HOME": None})
    assert sandbox.read(samples.conv) == samples.conv.code
    assert sandbox.read(samples.novel) == samples.novel.code


def test_a_user_cache_with_no_installation_is_mounted(sandbox, samples):
    save(sandbox.homes[USER] / ".cache/miopen/3.5.2./gfx942130.ukdb", samples.novel)
    sandbox.give(USER, sandbox.homes[USER])
    sandbox.run("kdbfs", "auto", sandbox.point, user=USER)
    assert sandbox.read(samples.novel, USER) == samples.novel.code
