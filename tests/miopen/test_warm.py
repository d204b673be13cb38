"""A real MIOpen that compiles nothing bare compiles nothing under kdb run."""

from miopen import make_store
from support import read_files
from usage import let_days_pass


def test_the_own_cache_serves_by_each_route_and_its_overrides_are_loaded(machine, samples):
    warm = machine.settle()[-1]
    [database] = machine.home.rglob("*.ukdb")
    kernels, before = machine.saved_kernels(), database.read_bytes()
    for options in ([], ["--no-fuse"], ["--userdb", machine.top / "volume"]):
        job = machine.run(*options)
        assert (job.compilations, job.launches, job.modules) == (0, warm.launches, warm.modules)
    assert database.read_bytes() == before

    custom = machine.top / "custom"
    make_store(custom / database.name, [kernel.but(code=samples.tuned) for kernel in kernels])
    make_store(machine.system_directory / "gfx942.kdb", kernels)
    before = read_files(custom)
    for route in ([], ["--no-fuse"]):
        job = machine.run(*route, MIOPEN_CUSTOM_CACHE_DIR=custom)
        assert (job.compilations, job.modules) == (0, {samples.tuned})
    assert read_files(custom) == before

    # The fallback is the bare job, and so as warm.
    job = machine.run("--userdb", database / "impossible")
    assert job.compilations == 0 and "runs without kdbfs" in job.stderr


def test_the_librarys_loads_are_recorded_so_that_pruning_keeps_them(machine):
    machine.settle(machine.run)
    let_days_pass(machine.home, 40)
    assert machine.run().compilations == 0
    pruned = machine.call(machine.kdb, "prune", "--older-than=30d")
    # The other kernel was needed only by the search.
    assert "dropping 1 of 2 kernels" in pruned.stdout
    assert machine.run().compilations == 0
