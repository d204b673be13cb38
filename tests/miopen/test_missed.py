"""A real MIOpen that kdb run did not expect is no worse off than bare."""

import shlex
import shutil
from dataclasses import replace

from machine import PROBLEMS
from miopen import make_store
from support import run


def behind_a_script(machine, *options, **variables):
    job = machine.call(machine.kdb, "run", *options, "sh", "-c",
                       shlex.join([str(machine.client), *PROBLEMS]), **variables)
    assert job.stdout.split() == PROBLEMS, job.stderr
    return job


def test_it_keeps_its_own_cache_and_its_own_store(machine):
    another = machine.top / "another"
    (another / "lib").mkdir(parents=True)
    run("cc", "-shared", "-o", another / "lib/libMIOpen.so.1", "-xc", "/dev/null")
    machine.settle()
    kernels = machine.saved_kernels()
    make_store(another / "share/miopen/db/gfx942.kdb",
               [replace(kernel, code=b"another version's") for kernel in kernels])

    def is_warm():
        for guess in (None, another):
            job = behind_a_script(machine, ROCM_PATH=guess)
            assert job.compilations == 0 and job.modules <= {kernel.code for kernel in kernels}
            assert f"--miopen {machine.library}" in job.stderr
        job = behind_a_script(machine, "--miopen", machine.library)
        assert job.compilations == 0 and "warning" not in job.stderr

    is_warm()
    shutil.rmtree(machine.home / ".cache/miopen")
    make_store(machine.system_directory / "gfx942.kdb", kernels)
    is_warm()
    assert machine.saved_kernels() == []
