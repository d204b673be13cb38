"""kdb doctor on Find: the variables, the tuning directory and the records in it."""

import json

import pytest

import records
from clinic import clinic_fixture, notes  # noqa: F401
from miopen import connect, make_store
from records import FIND, NAIVE, PERF, UDB, find_line, perf_line
from sandbox import STRANGER
from statfs import GPFS

GOOD = [find_line(8), find_line(16, **{NAIVE: 1, "Asm": 2}), find_line(32, **{NAIVE: 2, "Asm": 1})]


@pytest.fixture
def node(clinic, samples):
    """All is well with its kernels, and it has searched three problems."""
    make_store(clinic.db / "gfx942130.kdb", samples.system)
    records.write(clinic.tuning, GOOD, [perf_line(8, Asm="1,2")])
    return clinic


def test_the_search_is_explained_with_its_counts_and_its_trade(node):
    found = notes(node.doctor())
    assert found["records"]["text"] == "3 problems searched, 1 ended on a naive solver"
    assert "MIOPEN_FIND_MODE=FAST" in found["find"]["text"]
    (command,) = node.run("sh", "-c", found["naive"]["cure"]).stdout.splitlines()
    assert "-H 16 -W 16" in command
    node.env["MIOPEN_FIND_MODE"] = "fast"
    report = node.doctor()
    assert report["findings"] == [] and "slower kernel" in notes(report)["find"]["text"]


def test_each_variable_that_costs_a_warm_up_is_named_and_unset(node):
    for name, value, kind in [
        ("MIOPEN_FIND_ENFORCE", "3", "search-forced"),
        ("MIOPEN_FIND_ENFORCE", "search_db_update", "search-forced"),
        ("MIOPEN_FIND_MODE", "NORMAL", "search-forced"),
        ("MIOPEN_DEBUG_DISABLE_FIND_DB", "1", "search-forced"),
        ("MIOPEN_DEBUG_DISABLE_USER_DB", "yes", "search-forced"),
        ("MIOPEN_DEBUG_DISABLE_SYSTEM_DB", "1", "records-disabled"),
        ("MIOPEN_FIND_MODE", "QUICK", "variable-invalid"),
    ]:
        node.env[name] = value
        assert node.mends(kind)["subject"] == name
    node.env.update(MIOPEN_FIND_ENFORCE="NONE", MIOPEN_DEBUG_DISABLE_FIND_DB="0",
                    MIOPEN_FIND_MODE="5", MIOPEN_LOG_LEVEL="6", MIOPEN_PATH="/x", MIRROR="x")
    report = node.doctor()
    assert report["findings"] == [] and "variable-misspelt" not in notes(report)


def test_a_misspelt_variable_gets_its_name_and_keeps_its_value(node):
    for name, meant in [("MIOPEN_USER_DB", "MIOPEN_USER_DB_PATH"),
                        ("MIOPEN_CACHE_DIR", "MIOPEN_CUSTOM_CACHE_DIR"),
                        ("MIOPEN_CUSTOM_CAHCE_DIR", "MIOPEN_CUSTOM_CACHE_DIR")]:
        node.env[name] = value = str(node.home / "it's $(here)")
        assert meant in node.mends("variable-misspelt")["cause"]
        assert node.env.pop(meant) == value


@pytest.mark.preloads
def test_a_tuning_directory_on_a_network_is_copied_to_a_local_disk(node):
    node.network(GPFS, "/.config")
    assert "GPFS" in node.mends("tuning-network")["cause"]
    assert notes(node.doctor())["records"]["text"].startswith("3 problems")


@pytest.mark.parametrize("fault", ["owner", "file-owner", "mode", "read-only"])
def test_a_tuning_directory_that_cannot_be_written_keeps_its_records(node, fault):
    node.settle()
    if fault == "mode":
        node.tuning.chmod(0o555)
    elif fault == "read-only":
        node.root("mount", "--bind", "-o", "ro", node.tuning, node.tuning)
    else:
        # MIOpen makes its files writable for all, and aborts on another user's all the same.
        (node.tuning / FIND).chmod(0o777)
        node.box.give(STRANGER, node.tuning if fault == "owner" else node.tuning / FIND)
    node.mends(f"tuning-{fault.removeprefix('file-')}")
    assert notes(node.doctor())["records"]["text"].startswith("3 problems")


@pytest.mark.parametrize("bad, effect", [
    ("\0" * 700 + "\nhalf a line\n", "skips"),
    (find_line(64)[:-9] + "\n", "Bad algorithm"),
    (find_line(64, Asm=0), "time of 0"),
], ids=["junk", "cut", "bogus"])
def test_bad_lines_are_set_aside_and_the_good_ones_kept(node, bad, effect):
    records.write(node.tuning, [GOOD[0], bad, *GOOD[1:]])
    finding = node.mends("records-damaged")
    assert finding["subject"] == str(node.tuning / FIND)
    assert "number 2" in finding["cause"] and effect in finding["cause"]
    assert records.lines(node.tuning / FIND) == sorted(GOOD)
    assert bad.splitlines()[-1] in (node.tuning / f"{FIND}.set-aside").read_text()


def test_a_table_of_the_wrong_shape_is_set_aside(node):
    with connect(node.tuning / UDB, "rwc") as db:
        db.executescript("CREATE TABLE config(id); CREATE TABLE perf_db(id)")
    assert node.mends("records-unusable")["subject"] == str(node.tuning / UDB)
    assert (node.tuning / f"{UDB}.old").exists()
    assert records.lines(node.tuning / FIND) == sorted(GOOD)


def test_another_versions_find_records_can_be_carried_over(node):
    for name in (FIND, PERF):
        (node.tuning / name).rename(node.tuning / name.replace("3_3_0", "3_2_0"))
    report = node.doctor()
    assert report["findings"] == [] and notes(report)["records"]["text"].startswith("0 problems")
    node.paste(notes(report)["records-other-version"]["cure"])
    assert records.lines(node.tuning / FIND) == sorted(GOOD)
    assert not (node.tuning / PERF).exists()


def test_records_are_never_taken_for_a_kernel_store(node):
    database = records.write_database(node.tuning / UDB, {(8, "Asm"): "1"})
    warning = 'MIOpen(HIP): Warning [ParseAndLoadDb] File is unreadable: "{}"'
    for path in (database, node.tuning / FIND, node.tuning / PERF):
        assert node.doctor(path)["findings"] == []
        for text in (path, path.name, warning.format(path)):
            report = node.doctor("--expect", text)
            assert report["findings"] == [] and notes(report)["not-kernels"]["subject"] == path.name
        message = node.run("kdb", "ls", path, check=False).stderr
        assert "'kdb tuning' lists" in message and "rename" not in message
    report = node.doctor(node.tuning)
    assert report["findings"] == [] and "kern_db" not in json.dumps(report)
