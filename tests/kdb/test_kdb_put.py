"""kdb put, checked as MIOpen would read it."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from kdb_command import kdb_fixture  # noqa: F401
from miopen import connect, layout, live_rows, load, make_store
from sandbox import ROOT, USER
from support import COMMAND_SECONDS, eventually, list_files, read_files, run


@pytest.fixture
def put(kdb, samples):
    def call(userdb, *more, file=samples.file("new_conv"), args=samples.conv.args, **options):
        return kdb("put", userdb, file, "--name", samples.conv.name, "--args", args, *more,
                   **options)

    return call


def test_a_new_file_is_one_that_miopen_loads(put, ukdb, store, samples):
    assert put(ukdb).stdout == samples.conv.path + "\n"
    assert os.listdir(ukdb.parent) == [ukdb.name]
    assert load(samples.conv, ukdb, store) == samples.new_conv and layout(ukdb) == layout(store)


def test_a_directory_uses_its_database_and_keeps_the_other_rows(put, ukdb, samples):
    make_store(ukdb, [samples.conv, samples.spill])
    put(ukdb.parent)
    assert (load(samples.conv, ukdb), len(live_rows(ukdb))) == (samples.new_conv, 2)


@pytest.mark.parametrize("args, more, name", [
    ("-mcpu=gfx900 -mcpu=gfx90a:xnack+", [], "gfx90a_xnack68.ukdb"),
    ("-DMLIR", [], "gfx94268.ukdb"),
    ("-mcpu=gfx942", ["--arch", "gfx908"], "gfx90868.ukdb"),
])
def test_the_arch_comes_from_the_option_the_args_or_the_object(put, tmp_path, args, more, name):
    result = put(tmp_path / "a:b", "--cu", "104", "--force", *more, args=args)
    assert list_files(tmp_path) == [f"a:b/{name}"]
    assert ("built for gfx942" in result.stderr) == ("gfx942" not in name)


def test_the_object_may_come_from_a_pipe(kdb, ukdb, samples):
    run(kdb.program, "put", ukdb, "-", "--name", samples.conv.name, "--args", samples.conv.args,
        input=samples.new_conv, text=False, env=kdb.env)
    assert load(samples.conv, ukdb) == samples.new_conv


@pytest.mark.parametrize("size, cause", [(0, "empty"), (900, "cut off"), (1 << 30, "limit")])
def test_an_unusable_object_makes_nothing(put, tmp_path, ukdb, samples, size, cause):
    file = tmp_path / "k.co"
    file.write_bytes(samples.new_conv)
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
    assert "missing --name" in kdb("put", ukdb, samples.file("new_conv"), status=2).stderr
    assert "reserved" in put(ukdb, args="kdbfs:1:", status=2).stderr
    assert "not an arch" in put(ukdb, "--arch", "mi300", status=2).stderr
    assert "disagrees" in put(ukdb, "--cu", "64", status=1).stderr
    assert not ukdb.parent.exists()


def test_a_running_mount_shows_it_in_place_of_a_draft(put, mnt, ukdb, samples):
    file = mnt.point / samples.conv.path
    file.write_bytes(samples.new_conv[:100])
    put(ukdb)
    eventually(lambda: file.read_bytes() == samples.new_conv)


def is_waiting_for(pid, database):
    """Whether the process sleeps while it has the database open."""
    process = Path(f"/proc/{pid}")
    files = [os.path.realpath(fd) for fd in (process / "fd").iterdir()]
    return str(database) in files and "nanosleep" in (process / "wchan").read_text()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("wal, lock", [(True, "IMMEDIATE"), (False, "EXCLUSIVE")])
def test_a_signal_ends_the_wait_for_a_lock(kdb, ukdb, samples, number, wal, lock):
    make_store(ukdb, [samples.conv], wal=wal)
    words = ["put", ukdb, samples.file("new_conv"), "--name", samples.conv.name,
             "--args", samples.conv.args]
    with connect(ukdb) as db:
        db.execute(f"BEGIN {lock}")
        with subprocess.Popen(kdb.words(words), env=kdb.env,
                              preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)) as process:
            eventually(lambda: is_waiting_for(process.pid, ukdb), COMMAND_SECONDS)
            process.send_signal(number)
    assert process.returncode == -number
    assert load(samples.conv, ukdb) == samples.conv.code


@pytest.fixture
def put_as_root(kdb, sandbox, samples):
    file = sandbox.top / "tuned.co"
    file.write_bytes(samples.new_conv)

    def call(userdb):
        return sandbox.run(kdb.program, "put", userdb, file, "--name", samples.conv.name,
                           "--args", samples.conv.args, "--cu", "304", check=False)

    return call


@pytest.mark.parametrize("link, target, userdb", [
    ("cache", ".", "cache"),
    ("cache", ".", "cache/new/deeper"),
    ("cache", ".", "cache/new/gfx942130.ukdb"),
    ("cache", "missing", "cache"),
    ("gfx942130.ukdb", "gfx942130.ukdb", "."),
    ("gfx942130.ukdb", "gfx942130.ukdb", "gfx942130.ukdb"),
    ("gfx942130.ukdb", "missing.ukdb", "gfx942130.ukdb"),
])
def test_root_follows_no_link_of_a_user(sandbox, put_as_root, samples, link, target, userdb):
    home, private = sandbox.homes[USER], sandbox.top / "private"
    private.mkdir(0o700)
    make_store(private / "gfx942130.ukdb", [samples.spill])
    before = read_files(private)
    sandbox.run("ln", "-s", private / target, home / link, user=USER)
    sandbox.give(ROOT, private)
    result = put_as_root(home / userdb)
    sandbox.give(os.geteuid(), private)
    assert read_files(private) == before and os.listdir(private) == list(before)
    assert result.returncode == 1 and "link" in result.stderr, result.stderr


def test_what_root_makes_in_a_users_directory_is_that_users(sandbox, put_as_root, samples):
    ukdb = sandbox.homes[USER] / "new" / "cache" / "gfx942130.ukdb"
    put_as_root(ukdb).check_returncode()
    assert {path.stat().st_uid for path in (ukdb, *ukdb.parents[:2])} == {USER}
    assert load(samples.conv, ukdb) == samples.new_conv
