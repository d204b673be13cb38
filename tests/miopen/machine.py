"""A node that runs client.cpp on the real libMIOpen, and counts what each job made it do."""

import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from miopen import Kernel, live_rows
from support import eventually, run

# Two searches, and one type of kernel.
PROBLEMS = ["fp32:32", "fp32:16"]


def lines(path):
    return path.read_text().splitlines() if path.exists() else []


@dataclass
class Job:
    """What the compiler and the GPU saw."""

    events: Path
    returncode: int = None
    stdout: str = ""
    stderr: str = ""

    @property
    def compilations(self):
        return len(lines(self.events / "compilations"))

    @property
    def launches(self):
        return len(lines(self.events / "launches"))

    @property
    def modules(self):
        """The bytes of each module that was loaded."""
        return {path.read_bytes() for path in self.events.glob("module.*")}


class Machine:
    def __init__(self, top, build, installation, environment):
        self.top, self.home, self.scratch = top, top / "home", top / "tmp"
        self.kdb, self.preload = build / "kdb", build / "libkdbfs-preload.so"
        self.prefix = shutil.copytree(installation, top / "rocm", symlinks=True)
        self.client, self.library = self.prefix / "bin/client", self.prefix / "lib/libMIOpen.so.1"
        self.system_directory = self.prefix / "share/miopen/db"
        self.home.mkdir()
        self.scratch.mkdir()
        hidden = ("VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH", "LD_LIBRARY_PATH")
        self.env = {name: value for name, value in environment.items() if name not in hidden}
        # Debian's build has no OpenCL compiler, which the GEMM solvers need.
        self.env.update(HOME=self.home, TMPDIR=self.scratch, MIOPEN_DEBUG_CONV_GEMM=0)
        self.started = []

    def environment(self, variables):
        """None unsets a variable."""
        return {name: str(value) for name, value in {**self.env, **variables}.items()
                if value is not None}

    def new_job(self):
        return Job(Path(tempfile.mkdtemp(prefix="events", dir=self.top)))

    def call(self, *command, check=True, **variables):
        job = self.new_job()
        result = run(*command, check=check, timeout=300,
                     env=self.environment({"STANDIN_EVENTS": job.events, **variables}))
        return Job(job.events, result.returncode, result.stdout, result.stderr)

    def bare(self, problems=PROBLEMS, under=(), **variables):
        job = self.call(*under, self.client, *problems, **variables)
        assert job.stdout.split() == problems, job.stderr
        return job

    def run(self, *options, problems=PROBLEMS, **variables):
        """The client under `kdb run`."""
        return self.bare(problems, [self.kdb, "run", *options, "--"], **variables)

    def start(self, *command, **variables):
        """A job in a process group of its own. `client -` takes problems from its stdin."""
        job = self.new_job()
        self.started.append(subprocess.Popen(
            list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
            bufsize=1, env=self.environment({"STANDIN_EVENTS": job.events, **variables}),
            start_new_session=True))
        return self.started[-1], job

    def settle(self, launch=None):
        """Runs until nothing is compiled. A job that follows a find record can ask for a key that
        the job which searched never did, so that takes two runs."""
        jobs = [(launch or self.bare)() for _ in range(3)]
        assert jobs[0].compilations > 0 and jobs[-1].compilations == 0
        return jobs

    def saved_kernels(self, directory=None):
        """The rows of every user database below the directory, by default the home."""
        return [Kernel(name, args, code) for database in (directory or self.home).rglob("*.ukdb")
                for (name, args), code in live_rows(database).items()]

    def finish(self):
        for process in self.started:
            try:
                os.killpg(process.pid, 9)
            except ProcessLookupError:
                pass
            process.communicate()
        eventually(lambda: str(self.top) not in Path("/proc/self/mountinfo").read_text())
