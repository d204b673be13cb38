"""What is written through a mount, or by a command, is what a real MIOpen then loads."""

import shutil

import pytest

from miopen import make_store
from support import run

PROBLEM = ["fp32:32"]
OWN_DATABASE = ".cache/miopen/3.4.0./gfx942130.ukdb"


@pytest.fixture
def kernels(new_machine):
    """What a job on PROBLEM asks for, as MIOpen saved it on another node."""
    other = new_machine()
    other.settle(lambda: other.bare(PROBLEM))
    return other.saved_kernels()


@pytest.fixture
def node(machine):
    """Its GPU and its library are as an administrator's shell would find them."""
    machine.env.update(ROCM_PATH=machine.prefix)
    return machine


def loads(machine, **variables):
    """What the job loads by each route, where it must compile nothing."""
    jobs = [machine.bare(PROBLEM, **variables), machine.run(problems=PROBLEM, **variables),
            machine.run("--no-fuse", problems=PROBLEM, **variables)]
    assert [job.compilations for job in jobs] == [0, 0, 0]
    assert all(job.modules for job in jobs)
    return set().union(*(job.modules for job in jobs))


def test_the_readmes_example_works_before_miopen_has_a_cache(node, kernels, samples, mount):
    store = make_store(node.system_directory / "gfx942.kdb", kernels)
    mnt = mount(store, userdb=node.home / ".cache/miopen", cu=304, env=node.env)
    for kernel in kernels:
        (mnt / kernel).write_bytes(samples.tuned)
    assert loads(node) == {samples.tuned}


def test_the_bytes_of_an_edit_are_those_that_miopen_loads(node, kernels, tmp_path):
    make_store(node.system_directory / "gfx942130.kdb", kernels)
    for kernel in kernels:
        node.call(node.kdb, "edit", "auto", kernel.path,
                  VISUAL="sed -i 's/s_endpgm/s_sleep 21\\n&/'")
    modules = loads(node)
    assert modules and modules <= {kernel.code for kernel in node.saved_kernels()}
    for module in modules:
        (tmp_path / "loaded.co").write_bytes(module)
        listing = run("llvm-objdump-19", "-d", tmp_path / "loaded.co").stdout
        assert listing.count("s_sleep 21") == listing.count("s_endpgm") > 0

    node.call(node.kdb, "rm", "auto", *(kernel.path for kernel in kernels))
    modules = loads(node)
    assert modules and modules <= {kernel.code for kernel in kernels}


@pytest.mark.parametrize("custom", [False, True], ids=["usual", "custom"])
def test_kdb_put_passes_over_another_versions_cache(node, kernels, samples, custom):
    top = node.home / ("custom" if custom else ".cache/miopen")
    make_store(top / "3.5.2./gfx942130.ukdb", kernels)
    variables = {"MIOPEN_CUSTOM_CACHE_DIR": top if custom else None}
    for kernel in kernels:
        node.call(node.kdb, "put", top, samples.file("tuned"), "--name", kernel.name,
                  "--args", kernel.args, "--cu", 304, **variables)
    assert loads(node, **variables) == {samples.tuned}


@pytest.mark.parametrize("first_in", ["system", "own", "run"])
def test_an_override_through_auto_is_loaded_by_every_route(node, kernels, samples, mount, first_in):
    originals = {kernel.code for kernel in kernels}
    make_store(node.system_directory / "gfx942130.kdb", kernels if first_in == "system" else [])
    if first_in == "own":
        make_store(node.home / OWN_DATABASE, kernels)
    if first_in == "run":
        node.settle(lambda: node.run(problems=PROBLEM))
        assert not (node.home / OWN_DATABASE).exists()
    mnt = mount("auto", env=node.env)
    for kernel in kernels:
        assert (mnt / kernel).exists()
        (mnt / kernel).write_bytes(samples.tuned)
    assert loads(node) == {samples.tuned}

    for kernel in kernels:
        (mnt / kernel).unlink()
    if first_in == "system":
        assert loads(node) <= originals
    else:
        assert node.saved_kernels() == []
        assert node.run(problems=PROBLEM).compilations == 1


@pytest.mark.parametrize("route", [[], ["--no-fuse"]], ids=["fuse", "no-fuse"])
def test_a_store_linked_under_the_other_xnack_mode_is_not_loaded(node, kernels, tmp_path, route):
    store = make_store(node.system_directory / "gfx942.kdb", kernels)
    store.with_name("gfx942_xnack.kdb").symlink_to(store.name)
    unfit = {kernel.code for kernel in kernels}
    bare = node.bare(PROBLEM, HSA_XNACK=1)
    assert bare.compilations == 0 and bare.modules <= unfit
    shutil.rmtree(node.home / ".config")

    jobs = node.settle(lambda: node.run(*route, problems=PROBLEM, HSA_XNACK=1))
    assert all(job.modules and not job.modules & unfit for job in jobs)
    assert node.run(*route, problems=PROBLEM).compilations == 0


def test_a_warm_job_with_xnack_stays_warm_under_kdb_run(node, kernels):
    make_store(node.system_directory / "gfx942.kdb", kernels)
    node.settle(lambda: node.bare(PROBLEM, HSA_XNACK=1))
    assert loads(node, HSA_XNACK=1) <= {kernel.code for kernel in node.saved_kernels()}
