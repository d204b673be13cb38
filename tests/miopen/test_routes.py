"""A real MIOpen loads and saves by every route, and loads exactly the bytes that are stored."""

import pytest

from machine import PROBLEMS
from miopen import connect, make_store
from support import attribute, eventually

ROUTES = pytest.mark.parametrize("route", [[], ["--no-fuse"]], ids=["fuse", "no-fuse"])


def codes(kernels):
    return {kernel.code for kernel in kernels}


def loads_only(kernels, launch):
    """Both the job that searches and the one that follows its records compile nothing."""
    jobs = [launch(), launch()]
    assert [job.compilations for job in jobs] == [0, 0]
    assert jobs[0].modules | jobs[1].modules == codes(kernels)


@pytest.fixture
def pack(machine, compiled, tmp_path):
    """In a form that MIOpen cannot read without us."""
    source = make_store(tmp_path / "gfx942.kdb", compiled)
    machine.call(machine.kdb, "pack", source, "-o", tmp_path / "all.kdbz")
    return tmp_path / "all.kdbz"


def test_a_bare_job_compiles_and_searches_once(machine):
    cold, second, warm = machine.settle()
    assert cold.launches > 2 * len(PROBLEMS)
    assert warm.launches == len(PROBLEMS)
    assert cold.modules | second.modules == codes(machine.saved_kernels())
    assert cold.compilations + second.compilations == len(machine.saved_kernels())


def test_it_loads_from_the_computed_database(machine, compiled, pack, mount):
    database = mount(pack, ro=True).point / ".miopen/db"
    loads_only(compiled, lambda: machine.bare(MIOPEN_SYSTEM_DB_PATH=database))
    assert machine.saved_kernels() == []


def test_a_damaged_row_is_a_miss_where_the_store_itself_ends_the_job(machine, compiled, mount):
    store = make_store(machine.system_directory / "gfx942.kdb", compiled)
    with connect(store) as db:
        db.execute("UPDATE kern_db SET kernel_hash = printf('%032d', 0)")
    assert machine.call(machine.client, *PROBLEMS, check=False).returncode != 0
    database = mount(store, ro=True).point / ".miopen/db"
    assert machine.bare(MIOPEN_SYSTEM_DB_PATH=database).compilations == 1


def test_the_mount_shows_what_it_saves(machine, mount, store, tmp_path):
    running = mount(store, userdb=tmp_path / "user")
    job = machine.bare(MIOPEN_CUSTOM_CACHE_DIR=tmp_path / "user")
    (kernel,) = machine.saved_kernels(tmp_path / "user")
    eventually((running.point / kernel.path).exists)
    assert job.modules == {(running.point / kernel.path).read_bytes()}


def test_it_loads_through_the_preloaded_library(machine, compiled, pack, mount, tmp_path):
    point = mount(pack, userdb=tmp_path / "user").point
    loads_only(compiled, lambda: machine.bare(LD_PRELOAD=machine.preload, KDBFS_MOUNT=point))


def test_it_saves_through_the_preloaded_library(machine, new_machine, mount, store, tmp_path):
    running = mount(store, userdb=tmp_path / "user")
    job = machine.bare(LD_PRELOAD=machine.preload, KDBFS_MOUNT=running.point)
    (kernel,) = machine.saved_kernels(tmp_path / "user")
    assert (job.compilations, job.modules) == (1, {kernel.code})
    assert attribute(running.point / kernel.path, "state") == "live"

    running.stop()
    again = new_machine().bare(MIOPEN_CUSTOM_CACHE_DIR=tmp_path / "user")
    assert (again.compilations, again.modules) == (0, {kernel.code})


@ROUTES
def test_kdb_run_serves_a_pack(machine, compiled, pack, route):
    loads_only(compiled, lambda: machine.run("--source", pack, *route))


@ROUTES
def test_kdb_run_keeps_what_is_compiled(machine, route):
    cold, second, warm = machine.settle(lambda: machine.run(*route))
    assert cold.modules | second.modules == codes(machine.saved_kernels())


@ROUTES
def test_a_fresh_node_compiles_nothing_that_another_shared(machine, new_machine, tmp_path, route):
    shared = tmp_path / "shared"
    shared.mkdir()
    warm = machine.settle(lambda: machine.run("--shared", shared, *route))[-1]
    job = new_machine().run("--shared", shared, *route)
    assert (job.compilations, job.modules) == (0, warm.modules)

    # Without the find records a node searches again, and so loads the losing kernels too.
    for records in list(shared.rglob("*.kdbt")):
        records.unlink()
    fresh = new_machine()
    loads_only(machine.saved_kernels(), lambda: fresh.run("--shared", shared, *route))


@pytest.mark.parametrize("options", [[], ["--raw"]], ids=["bzip2", "raw"])
def test_it_opens_a_merged_store_by_itself(machine, compiled, pack, options):
    machine.call(machine.kdb, "merge", pack, "-o", f"{machine.system_directory}/", *options)
    loads_only(compiled, machine.bare)


def test_it_loads_a_replaced_kernel_until_that_is_removed(machine, compiled, samples, mount):
    store = make_store(machine.system_directory / "gfx942.kdb", compiled)
    user = machine.home / "kernels"
    running = mount(store, userdb=user, cu=304)
    for kernel in compiled:
        (running.point / kernel.path).write_bytes(samples.tuned)
    job = machine.bare(MIOPEN_CUSTOM_CACHE_DIR=user)
    assert (job.compilations, job.modules) == (0, {samples.tuned})

    for kernel in compiled:
        (running.point / kernel.path).unlink()
    job = machine.bare(MIOPEN_CUSTOM_CACHE_DIR=user)
    assert job.compilations == 0 and job.modules and job.modules <= codes(compiled)
