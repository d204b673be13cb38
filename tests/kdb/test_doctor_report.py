"""How kdb doctor's report reads, and what it makes of a job's log."""

import pytest

from clinic import clinic_fixture, kinds, notes  # noqa: F401
from kdb_command import kdb_fixture  # noqa: F401
from miopen import make_store
from support import noise

WARNING, ERROR = "MIOpen(HIP): Warning ", "MIOpen(HIP): Error "


def test_the_summary_comes_first_then_the_worst_problem_then_the_verdict(clinic):
    clinic.cache.mkdir(parents=True)
    (clinic.cache / "gfx942130.ukdb").write_bytes(noise(8192))
    clinic.env["MIOPEN_FIND_ENFORCE"] = "3"
    lines = clinic.run("kdb", "doctor", check=False).stdout.splitlines()
    assert [line.split()[0] for line in lines[:lines.index("")]] == [
        "MIOpen", "GPU", "cache", "records"]
    assert [line.rpartition("/")[2] for line in lines if line.startswith("problem: ")] == [
        "gfx942130.ukdb", "problem: MIOPEN_FIND_ENFORCE", "gfx942130.kdb"]
    assert lines[-1].startswith("3 problems.")


def test_notes_that_ask_for_nothing_need_verbose(clinic, samples):
    make_store(clinic.db / "gfx942130.kdb", samples.system)
    brief, verbose = (clinic.run("kdb", "doctor", *more).stdout for more in ([], ["--verbose"]))
    assert len(brief.splitlines()) <= 10 and "can attach" not in brief
    assert set(brief.splitlines()) < set(verbose.splitlines())
    assert all(note["text"] in verbose for note in clinic.doctor()["notes"])


def explain(kdb, store, log, status):
    report = kdb.json("doctor", store, "--log", "-", input=log, status=status)
    return [{"text": remark.get("cause"), **remark}
            for remark in report["findings"] + report["notes"] if remark["kind"].startswith("log-")]


@pytest.mark.parametrize("line, kind, status", [
    (WARNING + "[SQLiteBase] Missing system database file: gfx942130.kdb Performance may degrade",
     "log-missing-store", 1),
    (WARNING + '[ParseAndLoadDb] File is unreadable: "/opt/db/gfx942130.HIP.fdb.txt"',
     "log-no-records", 0),
    (WARNING + "[IsEnoughWorkspace] Solver <GemmFwdRest>, workspace required: {n}, provided ptr: 0",
     "log-workspace", 0),
    (ERROR + "[Prefetch] Ill-formed record: key not found: /h/gfx942130.HIP.3_4_0_.ufdb.txt#{n}",
     "log-bad-record", 1),
    ("MIOpen Error: node{n}:/src/sqlite_db.cpp:224: Internal error while accessing SQLite database:"
     " locking protocol", "log-network", 1),
    ("  what():  filesystem error: cannot create directories: Permission denied [/.config/miopen/]",
     "log-unwritable", 1),
    (WARNING + "[SQLiteBase] Missing system database file: gfx1100_48.db Performance may degrade",
     "log-no-records", 0),
    (WARNING + "[Run] workspace required: 1\nOSError: No space left on device", "log-workspace", 0),
    (WARNING + "[Novel] odd\nstep 1\nstep 2\nOSError: No space left on device", "log-warning", 0),
    ("terminate called after throwing an instance of 'miopen::Exception'\n  what():  n{n}:db.cpp:2:"
     " database disk image is malformed", "log-damaged", 1),
    (WARNING + "[Novel] something unheard of, at 0x7f{n}", "log-warning", 0),
    (ERROR + "[Novel] something unheard of", "log-error", 1),
], ids=lambda value: value if str(value).startswith("log-") else "")
def test_each_distinct_message_is_explained_once(kdb, store, line, kind, status):
    log = "".join(f"epoch {n}\n{n}: {line.format(n=n * 999)}\nMIOpen(HIP): Info [x] Error?\n"
                  for n in range(7))
    (remark,) = explain(kdb, store, log, status)
    assert remark["kind"] == kind and remark["text"].startswith("is in the log 7 times. ")


@pytest.mark.parametrize("log", [f"{WARNING}[A] odd\n{ERROR}[A] odd\n",
                                 "RuntimeError: miopenStatusInternalError\n"])
def test_a_failure_in_the_log_is_never_an_all_clear(kdb, store, log):
    assert explain(kdb, store, log, 1)[0]["kind"] == "log-error"


def test_a_log_in_the_place_of_a_store_gets_a_hint(kdb, tmp_path):
    (tmp_path / "job.log").write_text("epoch 1\n" * 100)
    assert "--log" in kdb("doctor", tmp_path / "job.log", status=1).stderr


def test_keys_are_counted_and_each_miss_gets_its_nearest(kdb, store, samples):
    conv, spill = samples.conv, samples.spill
    missed = conv.but(args=conv.args.replace("FP32", "FP16"))
    log = "".join(f'MIOpen(HIP): Info2 [LoadBinary] {verb} binary for: "{k.name}"; args: {k.args}\n'
                  for verb, k in [("Loading", spill), ("Successfully loaded", spill),
                                  ("Loading", missed), ("Unable to load", missed)] * 2)
    miss, counts = explain(kdb, store, log, 0)
    assert counts["text"] == "1 kernel loaded, 1 compiled"
    assert miss["text"] == (f"is in no store; the nearest is {conv.path}; only the job has "
                            "-DMIOPEN_USE_FP16=1; only the store has -DMIOPEN_USE_FP32=1")


def test_a_log_with_nothing_of_miopens_says_how_to_get_one(kdb, store, tmp_path):
    (remark,) = explain(kdb, store, "epoch 1\n", 0)
    assert "MIOPEN_LOG_LEVEL=6" in remark["text"]
    missing = tmp_path / "gone.log"
    assert f"{missing}: No such file" in kdb("doctor", "--log", missing, status=1).stderr


def test_a_log_names_the_gpu_of_a_machine_that_is_elsewhere(kdb):
    log = WARNING + "[SQLiteBase] Missing system database file: gfx90878.kdb Performance may\n"
    report = kdb.json("doctor", "--log", "-", input=log, status=1)
    assert report["expected"] == [{"arch": "gfx908", "cu": 120}]
    assert kinds(report) == ["log-missing-store"] and "no-miopen" in notes(report)
