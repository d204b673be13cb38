"""A write to MIOpen's own cache lands where the library looks, and nothing hides it there."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from launcher import kdb_fixture  # noqa: F401
from miopen import connect, ignored_rows, live_rows, load, make_store, save
from support import attribute, eventually, list_files, read_files, run, tree_of

VERSION = "3.3.0.standin"
NAME = "gfx942130.ukdb"


@pytest.fixture
def top(kdb):
    """The usual cache, not made yet, on a machine with a stock MIOpen and a GPU of 304 CUs."""
    kdb.env.update(ROCM_PATH=str(kdb.install("stock")), MIOPEN_DEVICE_CU="304")
    return kdb.users.parents[1] / "miopen"


@pytest.fixture(params=["mount", "put"])
def write(request, kdb, mount, store, samples):
    """Overrides samples.conv in a userdb, and returns what was printed."""
    def by_mount(userdb, **env):
        mnt = mount(store, userdb=userdb, env={**kdb.env, **env})
        (mnt / samples.conv).write_bytes(samples.new_conv)
        mnt.stop()
        return mnt.log

    def by_put(userdb, **env):
        return kdb("put", userdb, samples.file("new_conv"), "--name", samples.conv.name, "--args",
                   samples.conv.args, env={name: str(value) for name, value in env.items()}).stderr

    return by_mount if request.param == "mount" else by_put


def holders(top, samples):
    return [name for name in list_files(top)
            if name.endswith(".ukdb") and load(samples.conv, top / name) == samples.new_conv]


@pytest.mark.parametrize("others", [[], [f"9.9.9./{NAME}"], [f"{VERSION}/gfx94250.ukdb"]],
                         ids=["no-cache", "other-version", "other-gpu"])
def test_it_goes_to_the_librarys_version_and_the_gpus_file(top, write, samples, others):
    for name in others:
        save(top / name, samples.spill)
    assert "warning" not in write(top)
    assert holders(top, samples) == [f"{VERSION}/{NAME}"]


def test_as_a_source_it_stands_for_the_librarys_version_too(kdb, top, mount, samples):
    save(top / VERSION / NAME, samples.conv)
    save(top / "9.9.9." / NAME, samples.spill)
    os.utime(top / VERSION / NAME, (0, 0))
    mnt = mount(top, env=kdb.env)
    assert read_files(mnt) == tree_of([samples.conv])
    (mnt / samples.conv).write_bytes(samples.new_conv)
    assert holders(top, samples) == [f"{VERSION}/{NAME}"]


def test_the_cache_is_known_through_a_link_and_in_another_home(top, write, samples, tmp_path):
    top.parent.mkdir()
    top.symlink_to(tmp_path / "scratch")
    for place in (tmp_path / "scratch", tmp_path / "bob/.cache/miopen"):
        write(place)
        assert holders(place, samples) == [f"{VERSION}/{NAME}"]


@pytest.mark.parametrize("build, name", [("stock", NAME), ("stock-2026", f"{VERSION}/{NAME}")])
def test_a_custom_cache_has_the_librarys_layout(kdb, top, write, samples, tmp_path, build, name):
    custom = tmp_path / "custom"
    save(custom / "9.9.9." / NAME, samples.spill)
    write(custom, MIOPEN_CUSTOM_CACHE_DIR=custom, ROCM_PATH=kdb.install(build))
    assert holders(custom, samples) == [name]


def test_any_other_directory_is_written_as_it_is(top, write, samples, tmp_path):
    save(tmp_path / "plain/gfx94250.ukdb", samples.spill)
    write(tmp_path / "plain")
    assert holders(tmp_path / "plain", samples) == ["gfx94250.ukdb"]


@pytest.mark.parametrize("variables, advice", [
    ({"ROCM_PATH": ""}, "/VERSION"),
    ({"MIOPEN_CUSTOM_CACHE_DIR": "/elsewhere"}, "but in /elsewhere"),
    ({"MIOPEN_DEVICE_CU": ""}, "-o cu=N")], ids=["no-library", "other-cache", "no-count"])
def test_it_says_when_miopen_may_not_look_there(top, write, variables, advice):
    log = write(top, **variables)
    assert (advice.replace("-o cu=N", "--cu N") if "stored in" in log else advice) in log


def test_kdb_put_takes_the_gpus_xnack_mode_and_a_mount_warns(top, write, samples):
    log = write(top, MIOPEN_DEVICE_ARCH="gfx942:xnack+")
    if "stored in" in log:
        assert holders(top, samples) == [f"{VERSION}/gfx942_xnack130.ukdb"]
    else:
        assert "the GPU is gfx942_xnack" in log


@pytest.mark.parametrize("source", ["auto", "store"])
def test_loose_databases_are_still_shown_and_changed(kdb, top, mount, store, samples, source):
    override = samples.conv.but(code=samples.new_conv)
    before = mount(store, userdb=top / NAME)
    (before / override).write_bytes(override.code)
    (before / "gfx942/notes").write_bytes(b"text")
    before.stop()
    env = {**kdb.env, "MIOPEN_SYSTEM_DB_PATH": store.parent}
    mnt = mount("auto", env=env) if source == "auto" else mount(store, userdb=top, env=env)
    assert read_files(mnt) == {**tree_of([*samples.system, override]), "gfx942/notes": b"text"}
    assert len(mnt.log_lines(top / NAME)) == len(mnt.log_lines("MIOpen does not read it")) == 1
    os.rename(mnt / "gfx942/notes", mnt / "gfx942/renamed")
    (mnt / override).unlink()
    assert read_files(mnt.remount()) == {**tree_of(samples.system), "gfx942/renamed": b"text"}
    assert (ignored_rows(top / NAME), ignored_rows(top / VERSION / NAME)) == ([], [b"text"])


def saved_by_run(kdb, kernels, build="stock"):
    """The database in which `kdb run` has saved, with these kernels added."""
    assert kdb.compiles(build, 1) == 1
    (database,) = kdb.users.rglob("*.ukdb")
    return make_store(database, kernels)


@pytest.mark.parametrize("build", ["stock", "stock-2026"])
def test_a_write_takes_its_key_from_the_userdb_of_kdb_run(kdb, top, write, samples, build):
    database = saved_by_run(kdb, samples.system, build)
    kept = live_rows(database)
    del kept[samples.conv.name, samples.conv.args]
    write(top, ROCM_PATH=kdb.install(build))
    assert (live_rows(database), holders(top, samples)) == (kept, [f"{VERSION}/{NAME}"])


def test_auto_removes_and_renames_what_kdb_run_saved_later(kdb, top, mount, samples):
    mnt = mount("auto", env=kdb.env)
    database = saved_by_run(kdb, samples.system)
    eventually((mnt / samples.spill).exists)
    (mnt / samples.conv).unlink()
    os.rename(mnt / samples.spill, mnt / "gfx942/kept")
    assert [load(kernel, database) for kernel in samples.system] == [
        None, samples.transpose.code, None]
    for _ in range(2):
        files = read_files(mnt)
        assert files["gfx942/kept"] == samples.spill.code
        assert not files.keys() & {samples.conv.path, samples.spill.path}
        mnt.remount()


def test_a_draft_leaves_what_kdb_run_saved(kdb, top, mount, samples):
    database = saved_by_run(kdb, [samples.conv])
    mnt = mount("auto", env=kdb.env)
    (mnt / samples.conv).write_bytes(samples.new_conv[:100])
    assert attribute(mnt / samples.conv, "state") == "draft"
    assert load(samples.conv, database) == samples.conv.code


def test_a_write_waits_for_the_lock_of_kdb_runs_database(kdb, top, mount, samples):
    database = saved_by_run(kdb, [samples.conv])
    mnt = mount("auto", env=kdb.env)
    with ThreadPoolExecutor(1) as pool, connect(database) as db:
        db.execute("BEGIN IMMEDIATE")
        copy = pool.submit(run, "cp", samples.file("new_conv"), mnt / samples.conv)
        eventually((top / VERSION / NAME).exists)
        assert not copy.done()
        db.execute("COMMIT")
        copy.result()
    assert (load(samples.conv, database), holders(top, samples)) == (None, [f"{VERSION}/{NAME}"])


def test_the_userdb_of_kdb_run_may_be_the_cache_itself(kdb, top, write, samples):
    database = saved_by_run(kdb, [samples.conv])
    write(database.parent, MIOPEN_CUSTOM_CACHE_DIR=database.parent)
    assert load(samples.conv, database) == samples.new_conv


def test_a_damaged_userdb_of_kdb_run_stops_no_write(kdb, top, write, samples):
    database = saved_by_run(kdb, [])
    shutil.copy(samples.file("new_conv"), database)
    assert str(database) in write(top)
    assert holders(top, samples) == [f"{VERSION}/{NAME}"]
