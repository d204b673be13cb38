"""The real MIOpen puts its files where the model says, under the names that the model gives."""

import json
from pathlib import Path

import pytest

from statfs import GPFS, build_statfs

OCFS2 = 0x7461636f

SETTINGS = {
    "default": {"XDG_CACHE_HOME": "{top}/xdg", "XDG_CONFIG_HOME": "{top}/xdg"},
    "custom": {"MIOPEN_CUSTOM_CACHE_DIR": "~/cache", "MIOPEN_USER_DB_PATH": "{top}/a~/tuning"},
    "no-home": {"HOME": None, "TMPDIR": None, "TMP": "{top}/tmp"},
    "root-home": {"HOME": "/", "MIOPEN_DEVICE_CU": "0x40"},
    "on-its-list": {"magic": OCFS2},
    "off-its-list": {"magic": GPFS},
}


@pytest.mark.parametrize("name", SETTINGS)
def test_the_model_names_the_files_that_a_job_makes(machine, name):
    variables = {key: value.format(top=machine.top) if isinstance(value, str) else value
                 for key, value in SETTINGS[name].items()}
    if "magic" in variables:
        variables["LD_PRELOAD"] = build_statfs(machine.top / "statfs.so", variables.pop("magic"))
        variables["ASAN_OPTIONS"] = machine.env["ASAN_OPTIONS"] + ":verify_asan_link_order=0"
    variables = {"MIOPEN_DEBUG_ENFORCE_DEVICE": "gfx942", "MIOPEN_DEVICE_CU": 304, **variables}
    report = json.loads(machine.call(machine.kdb, "doctor", "--json", "--miopen", machine.library,
                                     check=False, **variables).stdout)
    said = {note["kind"]: note["subject"] for note in report["notes"]}

    job = machine.bare(["fp32:16"], MIOPEN_LOG_LEVEL=6, **variables)
    (database,) = machine.top.rglob("*.ukdb")
    (records,) = machine.top.rglob("*.ufdb.txt")
    assert database.parent == Path(said["user-cache"])
    assert records.parent == Path(said["tuning-directory"])
    (gpu,) = [note["text"] for note in report["notes"] if note["kind"] == "gpu"]
    assert f" {database.stem}.kdb " in gpu
    assert said["system-directory"] in job.stderr
    assert {"library", "can-attach"} <= set(said)
