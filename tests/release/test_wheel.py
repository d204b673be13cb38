"""The wheel, installed by real installers, with no index."""

import base64
import csv
import email
import hashlib
import json
import os
import sys
import zipfile

import pytest

from launcher import kdb_fixture  # noqa: F401
from released import VERSION, assert_serves, released
from support import TOP, list_files, run

OFFLINE = {"PIP_NO_INDEX": "1", "PIP_DISABLE_PIP_VERSION_CHECK": "1",
           "PIP_CONFIG_FILE": "/dev/null"}


def pip(kdb, python, *words):
    run(sys.executable, "-m", "pip", "--python", python, *words, env={**kdb.env, **OFFLINE})


@pytest.fixture
def venv(kdb, tmp_path):
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env")
    pip(kdb, tmp_path / "env/bin/python", "install", released("*.whl"))
    return tmp_path / "env"


def test_the_record_has_each_file_and_the_licence_comes_along():
    info = f"kdbfs-{VERSION}.dist-info"
    with zipfile.ZipFile(released("*.whl")) as wheel:
        files = {name: wheel.read(name) for name in wheel.namelist()}
    *rows, last = csv.reader(files.pop(f"{info}/RECORD").decode().splitlines())
    assert last == [f"{info}/RECORD", "", ""]
    assert {name: (base64.urlsafe_b64decode(digest.removeprefix("sha256=") + "="), int(size))
            for name, digest, size in rows} == {
        name: (hashlib.sha256(data).digest(), len(data)) for name, data in files.items()}
    metadata = email.message_from_bytes(files[f"{info}/METADATA"])
    assert (metadata["Name"], metadata["Version"], metadata["License"]) == ("kdbfs", VERSION, "MIT")
    assert files[f"{info}/LICENSE"] == (TOP / "LICENSE").read_bytes()
    assert b"GNU LESSER GENERAL PUBLIC LICENSE" in files[f"{info}/NOTICES"]


def test_pip_installs_the_programs_themselves_and_removes_them(kdb, venv):
    assert {(venv / "bin" / name).read_bytes()[:4] for name in ("kdb", "kdbfs")} == {b"\x7fELF"}
    assert_serves(kdb, venv / "bin/kdb")
    pip(kdb, venv / "bin/python", "uninstall", "--yes", "kdbfs")
    assert [name for name in list_files(venv) if "kdb" in name] == []


def test_pip_installs_them_for_one_user(kdb):
    run(sys.executable, "-m", "pip", "install", "--user", "--break-system-packages",
        released("*.whl"), env={**kdb.env, **OFFLINE})
    assert_serves(kdb, f"{kdb.env['HOME']}/.local/bin/kdb")


def test_pipx_installs_them(kdb):
    run("pipx", "install", released("*.whl"), env={**kdb.env, **OFFLINE}, timeout=120)
    assert_serves(kdb, f"{kdb.env['HOME']}/.local/bin/kdb")


def test_kdb_finds_its_environments_miopen_unless_an_active_one_has_another(kdb, venv, tmp_path):
    def library(**variables):
        report = json.loads(kdb("doctor", "--json", env=variables, check=False).stdout)
        (subject,) = (note["subject"] for note in report["notes"] if note["kind"] == "library")
        return os.path.realpath(subject)

    (site,) = venv.glob("lib/python3*/site-packages")
    kdb.install("stock", site / "torch")
    kdb.program = venv / "bin/kdb"
    other = tmp_path / "other"
    run(sys.executable, "-m", "venv", "--without-pip", other)
    for variables in ({}, {"PATH": f"{venv}/bin"}, {"VIRTUAL_ENV": other}):
        assert library(**variables).startswith(f"{site}/torch/lib/")
    kdb.install("stock", other / site.relative_to(venv) / "torch")
    assert library(VIRTUAL_ENV=other).startswith(f"{other}/")
