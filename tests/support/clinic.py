"""A sandbox with ROCm's directories, in which one user runs `kdb doctor`, its cures and a job."""

import json
import os
import pickle
import shutil
import sys
from pathlib import Path

import pytest

import miopen
from sandbox import AS_ROOT, ROOT, USER
from statfs import build_statfs
from support import run

# Finds the two databases as MIOpen does, and loads a kernel or else compiles and saves it.
JOB = """
import os, pickle, sys
from pathlib import Path
import miopen

kernel, name, system = pickle.load(sys.stdin.buffer)
system = Path(os.environ.get("MIOPEN_SYSTEM_DB_PATH", system))
cache = Path(os.environ.get("MIOPEN_CUSTOM_CACHE_DIR", Path.home() / ".cache/miopen/3.3.0.standin"))
found = [path for path in (system / f"{name}.kdb", system / f"{kernel.arch}.kdb") if path.exists()]
stores = [path for path in found[:1] if path.stat().st_size >= 512 and os.access(path, os.R_OK)]
try:
    cache.mkdir(parents=True, exist_ok=True)
    code = miopen.load(kernel, cache / f"{name}.ukdb", *stores)
    if code is None:
        miopen.save(cache / f"{name}.ukdb", kernel)
    print({None: "compiles", kernel.code: "loads"}[code])
except (miopen.Throws, miopen.sqlite3.Error, OSError) as error:
    print("throws:", error)
"""

# Whatever changes when a file is made, written, or made and deleted again.
FINGERPRINT = ["find", "-printf", r"%p %y %m %U %s %T@ %C@\0"]


class Clinic:
    """Paths have one name inside and outside. Files made outside are handed over by `settle`."""

    def __init__(self, box, build, samples):
        self.box, self.samples = box, samples
        self.home = box.homes[USER]
        self.rocm = box.top / "opt/rocm"
        self.db = self.rocm / "share/miopen/db"
        self.cache = self.home / ".cache/miopen/3.3.0.standin"
        self.tuning = self.home / ".config/miopen"
        self.temporary = box.top / "tmp"
        self.bin = box.top / "bin"
        self.env = {"TMPDIR": self.temporary, "PYTHONPATH": None, "PYTHONDONTWRITEBYTECODE": "1"}
        self.build = build
        self.looks_in = self.db
        self.name = "gfx942130"
        self.settled = False
        for directory in (self.db, self.temporary):
            directory.mkdir(parents=True)
        for name in ("kdb", "libkdbfs-preload.so"):
            shutil.copy(build / name, self.bin)
        shutil.copy(miopen.__file__, self.bin)
        (self.bin / "job.py").write_text(JOB)
        self.root("mount", "-t", "tmpfs", "tmpfs", "/var/tmp")
        self.install("stock", self.rocm)

    def install(self, variant, prefix):
        """Puts a stand-in for MIOpen's library under `prefix`."""
        (prefix / "lib").mkdir(parents=True, exist_ok=True)
        return Path(shutil.copy(self.build / "standin" / variant / "lib/libMIOpen.so",
                                prefix / "lib"))

    def wheel(self, variant):
        """Activates a Python environment whose PyTorch has that library."""
        venv = self.home / "venv"
        torch = venv / "lib/python{}.{}/site-packages/torch".format(*sys.version_info)
        self.looks_in = torch / "share/miopen/db"
        library = self.install(variant, torch)
        (venv / "bin").mkdir()
        (venv / "bin/python").symlink_to(sys.executable)
        (venv / "pyvenv.cfg").write_text("include-system-site-packages = false\n")
        self.env["VIRTUAL_ENV"] = venv
        return library

    def gpu(self, version=90402, simds=1216, simds_per_cu=4):
        node = self.box.top / "sys/class/kfd/kfd/topology/nodes/1"
        node.mkdir(parents=True, exist_ok=True)
        (node / "properties").write_text(
            f"simd_count {simds}\nsimd_per_cu {simds_per_cu}\ngfx_target_version {version}\n"
        )

    def allow_preloading(self):
        self.env["ASAN_OPTIONS"] = f"verify_asan_link_order=0:log_path={self.box.top}/reports/r"

    def network(self, magic, only):
        """Puts each path that holds `only` on a filesystem of that type."""
        self.env["LD_PRELOAD"] = build_statfs(self.bin / "statfs.so", magic, only)
        self.allow_preloading()

    def script(self, name, text):
        (self.bin / name).write_text(f"#!/bin/sh\nset -e\n{text}\n")
        (self.bin / name).chmod(0o755)

    def root(self, *command):
        return self.box.run(*command, user=ROOT)

    def settle(self):
        if not self.settled:
            self.box.give(USER, self.home, self.rocm, self.temporary)
        self.settled = True

    def run(self, *command, **options):
        self.settle()
        return self.box.run(*command, user=USER, env=self.env, **options)

    def fingerprint(self):
        places = (self.home, self.box.top / "opt", self.temporary)
        return run(*AS_ROOT, FINGERPRINT[0], *places, *FINGERPRINT[1:]).stdout

    def doctor(self, *arguments):
        """The report. Every call checks the exit status, and that nothing was touched."""
        self.settle()
        before = self.fingerprint()
        result = self.run("kdb", "doctor", "--json", *arguments, check=False)
        assert result.stdout, result.stderr
        report = json.loads(result.stdout)
        assert result.returncode == (1 if report["findings"] else 0)
        assert self.fingerprint() == before
        return report

    def finding(self, kind, *arguments):
        findings = self.doctor(*arguments)["findings"]
        assert [finding["kind"] for finding in findings] == [kind], findings
        return findings[0]

    def paste(self, command):
        """Runs a command as a user's shell would, and keeps the variables that it changes."""
        result = self.run("bash", "-c", f"{command} && printf '\\0\\0' && env -0")
        settings = result.stdout.rpartition("\0\0")[2].split("\0")
        self.env = {name: value for name, value in self.env.items() if "MIOPEN_" not in name}
        self.env.update(item.split("=", 1) for item in settings if item.startswith("MIOPEN_"))

    def mends(self, kind, *arguments):
        """After the one finding's cure there is none. Gives the finding."""
        finding = self.finding(kind, *arguments)
        self.paste(finding["cure"])
        assert self.doctor(*arguments)["findings"] == []
        return finding

    def job(self, kernel=None):
        request = pickle.dumps((kernel or self.samples.conv, self.name, str(self.looks_in)))
        result = self.run(sys.executable, self.bin / "job.py", input=request, text=False)
        return os.fsdecode(result.stdout).strip()

    def cures(self, kind, *arguments, symptom="compiles"):
        """The job shows the symptom; after the one finding's cure, all is well. Gives the cause."""
        finding = self.finding(kind, *arguments)
        # Another kernel than the last check's, since the job saves what it compiles.
        assert symptom in self.job(self.samples.spill)
        self.paste(finding["cure"])
        assert self.doctor(*arguments)["findings"] == []
        assert self.job() == "loads"
        return finding["cause"]


@pytest.fixture(name="clinic")
def clinic_fixture(sandbox, kdbfs, samples):
    """It has an MI300X."""
    clinic = Clinic(sandbox, kdbfs.parent, samples)
    clinic.gpu()
    return clinic


def notes(report):
    return {note["kind"]: note for note in report["notes"]}


def kinds(report):
    return [finding["kind"] for finding in report["findings"]]
