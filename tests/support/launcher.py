"""Starts `kdb run` with the stand-ins for MIOpen in tests/support/standin."""

import hashlib
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support import MAY_MOUNT, eventually, run

EMBEDDED = "embedded-5.4-oldabi"
VERSION = "3.3.0.standin"
BUILDS = [EMBEDDED, "stock", "stock-2026"]
ROUTES = pytest.mark.parametrize("route", [[], ["--no-fuse"]], ids=["fuse", "no-fuse"])


class Kdb:
    def __init__(self, build, environment, top):
        self.build, self.program, self.top = build, build / "kdb", top
        self.scratch = top / "tmp"
        self.scratch.mkdir()
        self.own_cache = Path(environment["HOME"], ".cache/miopen", VERSION)
        self.users = Path(environment["HOME"]) / ".cache/kdbfs/user"
        hidden = ("VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH", "LD_LIBRARY_PATH")
        self.env = {name: value for name, value in environment.items() if name not in hidden}
        self.env["TMPDIR"] = str(self.scratch)
        self.started = []

    def __call__(self, *words, env=None, **options):
        return run(self.program, *words, env={**self.env, **(env or {})}, **options)

    def launch(self, *words):
        """With SIGINT as a terminal's foreground job has it, however the tests were started."""
        self.started.append(subprocess.Popen(
            ["env", "--default-signal=INT", self.program, "run", *words], env=self.env, text=True,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE))
        return self.started[-1]

    def start(self, *words):
        """Returns once the command has printed its first line."""
        process = self.launch(*words)
        return process, process.stdout.readline().strip()

    def traced(self, options, *words, check=True, **env):
        """Runs `kdb run` under strace with these options. Returns the result and the trace."""
        trace = self.top / "trace"
        env["ASAN_OPTIONS"] = self.env["ASAN_OPTIONS"] + ":detect_leaks=0"
        result = run(*MAY_MOUNT, "strace", "-f", "-s", "999", "-o", trace, *options, self.program,
                     "run", *words, env={**self.env, **env}, check=check)
        return result, trace.read_text()

    def install(self, variant, prefix=None):
        prefix = prefix or self.top / variant
        if not prefix.exists():
            shutil.copytree(self.build / "standin" / variant, prefix, symlinks=True)
        return prefix

    def rebuild(self, variant, name, version=VERSION):
        """Installs the variant as `name`, with another build ID. `version` has VERSION's length."""
        library = self.install(variant, self.top / name) / "lib/libMIOpen.so.1"
        old = bytes.fromhex(build_id(library))
        new = hashlib.sha1(name.encode()).digest()
        library.write_bytes(
            library.read_bytes().replace(old, new).replace(VERSION.encode(), version.encode()))
        return name

    def bare(self, variant, count):
        """How many kernels the client compiles without kdb."""
        result = run(self.install(variant) / "bin/client", "gfx942", 304, count, env=self.env)
        return int(result.stdout.removeprefix("compiles="))

    def client(self, variant, count, *options, cu=304):
        client = self.install(variant) / "bin/client"
        return self("run", *options, "--", client, "gfx942", cu, count)

    def compiles(self, *arguments, **options):
        return int(self.client(*arguments, **options).stdout.removeprefix("compiles="))

    def finds(self, *command, **env):
        line = self("run", "--no-fuse", *command, env=env).stderr.splitlines()[0]
        return Path(re.match(r"kdb: \w+ build (.*?);", line)[1]).resolve().parents[1]

    def is_clean(self):
        mounts = Path("/proc/self/mountinfo").read_text()
        # MIOpen's locks stay, whoever made them.
        return (str(self.scratch) not in mounts
                and set(os.listdir(self.scratch)) <= {"miopen-lockfiles"})


@pytest.fixture(name="kdb")
def kdb_fixture(kdbfs, environment, tmp_path):
    tool = Kdb(kdbfs.parent, environment, tmp_path)
    yield tool
    for process in tool.started:
        with process:
            process.kill()
    eventually(tool.is_clean)


def build_id(library):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", library).stdout)[1]


def warnings(text):
    return [line for line in text.splitlines() if ": warning: " in line]


def contents(kernels):
    return {(kernel.name, kernel.args): kernel.code for kernel in kernels}
