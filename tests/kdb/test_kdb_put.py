"""kdb put, checked as MIOpen would read it."""

import os

import pytest

from kdb_command import kdb_fixture  # noqa: F401
from miopen import layout, live_rows, load, make_store
from support import eventually, list_files, run


@pytest.fixture
def put(kdb, samples):
    def call(userdb, *more, file=samples.file("tuned"), args=samples.conv.args, **options):
        return kdb("put", userdb, file, "--name", samples.conv.name, "--args", args, *more,
                   **options)

    return call


def test_a_new_file_is_one_that_miopen_loads(put, ukdb, store, samples):
    assert put(ukdb).stdout == samples.conv.path + "\n"
    assert os.listdir(ukdb.parent) == [ukdb.name]
    assert load(samples.conv, ukdb, store) == samples.tuned and layout(ukdb) == layout(store)


def test_a_directory_uses_its_database_and_keeps_the_other_rows(put, ukdb, samples):
    make_store(ukdb, [samples.conv, samples.spill])
    put(ukdb.parent)
    assert (load(samples.conv, ukdb), len(live_rows(ukdb))) == (samples.tuned, 2)


@pytest.mark.parametrize("args, more, name", [
    ("-mcpu=gfx900 -mcpu=gfx90a:xnack+", [], "gfx90a_xnack68.ukdb"),
    ("-DMLIR", [], "gfx94268.ukdb"),
    ("-mcpu=gfx942", ["--arch", "gfx908"], "gfx90868.ukdb"),
])
def test_the_arch_comes_from_the_option_the_args_or_the_object(put, tmp_path, args, more, name):
    result = put(tmp_path / "a:b", "--cu", "104", *more, args=args)
    assert list_files(tmp_path) == [f"a:b/{name}"]
    assert ("built for gfx942" in result.stderr) == ("gfx942" not in name)


def test_the_object_may_come_from_a_pipe(kdb, ukdb, samples):
    run(kdb.program, "put", ukdb, "-", "--name", samples.conv.name, "--args", samples.conv.args,
        input=samples.tuned, text=False, env=kdb.env)
    assert load(samples.conv, ukdb) == samples.tuned


@pytest.mark.parametrize("size, cause", [(0, "empty"), (900, "cut off"), (1 << 30, "limit")])
def test_an_unusable_object_makes_nothing(put, tmp_path, ukdb, samples, size, cause):
    file = tmp_path / "k.co"
    file.write_bytes(samples.tuned)
    os.truncate(file, size)
    assert cause in put(ukdb, file=file, status=1).stderr
    assert not ukdb.parent.exists()


def test_a_system_store_or_another_file_is_never_changed(put, store, tmp_path):
    other = tmp_path / "notes.txt"
    other.write_text("not a database\n" * 99)
    for file in (store, other):
        before = file.read_bytes()
        assert str(file) in put(file, status=1).stderr
        assert file.read_bytes() == before


def test_wrong_calls_make_nothing(kdb, put, ukdb, samples):
    assert "missing --name" in kdb("put", ukdb, samples.file("tuned"), status=2).stderr
    assert "reserved" in put(ukdb, args="kdbfs:1:", status=2).stderr
    assert "not an arch" in put(ukdb, "--arch", "mi300", status=2).stderr
    assert "disagrees" in put(ukdb, "--cu", "64", status=1).stderr
    assert not ukdb.parent.exists()


def test_a_running_mount_shows_it_in_place_of_a_draft(put, mnt, ukdb, samples):
    file = mnt.point / samples.conv.path
    file.write_bytes(samples.tuned[:100])
    put(ukdb)
    eventually(lambda: file.read_bytes() == samples.tuned)
