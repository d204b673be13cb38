"""`auto` finds the system directory and the user cache as MIOpen does."""

import shutil

import pytest

from launcher import kdb_fixture  # noqa: F401
from miopen import load, make_store, save
from sandbox import ROOT, STRANGER, USER
from support import eventually, read_files, tree_of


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


def test_writes_go_to_the_librarys_own_version_though_another_is_newer(mount, kdb, store, samples):
    caches = kdb.users.parents[1] / "miopen"
    save(caches / "9.9.9./gfx942130.ukdb", samples.novel)
    mnt = mount("auto", cu=304, env={"ROCM_PATH": kdb.install("stock"), "HOME": kdb.env["HOME"],
                                     "MIOPEN_SYSTEM_DB_PATH": store.parent})
    assert read_files(mnt) == tree_of(samples.system)
    (mnt / samples.conv).write_bytes(samples.tuned)
    assert load(samples.conv, caches / "3.3.0.standin/gfx942130.ukdb") == samples.tuned


def test_what_kdb_run_saves_later_ranks_between_the_cache_and_the_system(mount, kdb, samples):
    prefix = kdb.install("stock")
    shutil.rmtree(prefix / "share")
    mnt = mount("auto", env={"ROCM_PATH": prefix, "HOME": kdb.env["HOME"]})
    kdb.client("stock", 0)
    (userdb,) = kdb.users.iterdir()
    for path, code in [
        (prefix / "share/miopen/db/gfx942.kdb", samples.conv.code),
        (userdb / "gfx942130.ukdb", samples.tuned),
        (kdb.users.parents[1] / "miopen/3.3.0.standin/gfx942130.ukdb", samples.spill.code),
    ]:
        kernel = samples.conv.but(code=code)
        path.parent.mkdir(parents=True, exist_ok=True)
        make_store(kdb.top / path.name, [kernel]).rename(path)
        eventually(lambda: (mnt / kernel).exists() and (mnt / kernel).read_bytes() == code)


def test_a_stranger_who_makes_the_userdb_of_kdb_run_first_serves_nothing(sandbox, rocm, samples):
    rocm()
    sandbox.run("mount", "-t", "tmpfs", "tmpfs", "/var/tmp")
    sandbox.run("kdbfs", "auto", sandbox.point, "-o", "ro", user=USER, env={"HOME": "/none"})
    planted = f"/var/tmp/kdbfs-{USER}/user/unknown"
    sandbox.run("install", "-Dm644", make_store(sandbox.top / "gfx942130.ukdb", [samples.novel]),
                "-t", planted, user=STRANGER)
    make_store(sandbox.top / "gfx90a.kdb", [samples.kernel("spill", "gfx90a")]).rename(
        sandbox.top / "opt/rocm/share/miopen/db/gfx90a.kdb")
    eventually(lambda: "gfx90a" in sandbox.run("ls", sandbox.point, user=USER).stdout)
    assert sandbox.run("test", "-e", sandbox.point / samples.novel.path, user=USER,
                       check=False).returncode == 1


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


def test_with_no_home_the_cache_that_miopen_then_uses_comes_first(sandbox, rocm, samples):
    rocm()
    temporary = sandbox.homes[USER] / "tmp"
    save(sandbox.homes[USER] / ".cache/miopen/3.5.2./gfx942130.ukdb", samples.novel)
    save(temporary / ".cache/miopen/3.5.2./gfx942130.ukdb", samples.conv.but(code=samples.tuned))
    sandbox.give(USER, sandbox.homes[USER])
    sandbox.run("kdbfs", "auto", sandbox.point, user=USER, env={"HOME": None, "TMPDIR": temporary})
    assert sandbox.read(samples.conv, USER) == samples.tuned


def test_from_fstab_it_uses_roots_home_before_that_has_a_cache(sandbox, rocm, samples):
    rocm()
    sandbox.run("mount", "-t", f"fuse.{sandbox.kdbfs}", "-o", "cu=304", "auto", sandbox.point)
    sandbox.write(samples.novel)
    assert sandbox.run("find", sandbox.homes[ROOT], "-name", "gfx942130.ukdb").stdout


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
