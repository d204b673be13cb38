"""kdb ls and kdb cat, and the habits that all reports share."""

import os
import re
import signal
import subprocess

import pytest

from kdb_command import kdb_fixture  # noqa: F401
from miopen import connect, make_store
from support import list_files, run


def test_ls_prints_the_sorted_paths_of_the_mount(kdb, mnt, store, ukdb):
    (mnt.point / "gfx942" / "mine").mkdir()
    (mnt.point / "gfx942" / "mine" / "notes").write_text("plain")
    assert kdb("ls", [store, ukdb]).stdout.splitlines() == list_files(mnt.point)


@pytest.mark.parametrize("glob", ["naive*", "Conv*Conv", "gfx942/ConvDirectNaiveConv/", "*/n*.co"])
def test_a_glob_matches_parts_of_a_path(kdb, store, samples, glob):
    assert kdb("ls", store, glob).stdout == samples.conv.path + "\n"


def test_the_long_form_is_aligned_and_shows_who_spills(kdb, store, samples):
    lines = kdb("ls", "-l", store).stdout.splitlines()
    assert len({tuple(m.end() for m in re.finditer(r"\S+", line))[:8] for line in lines}) == 1
    title, only = (line.split() for line in kdb("ls", "--spills", store).stdout.splitlines())
    row = dict(zip(title, only))
    assert (row["PATH"], row["STORE"]) == (samples.spill.path, store.name)
    assert (row["SIZE"], row["LDS"]) == (str(len(samples.spill.code)), "1024")
    assert int(row["VSPILLS"]) > 0 and int(row["SCRATCH"]) > 0


def test_overrides_are_replaced_kernels_and_drafts(kdb, mnt, store, ukdb, samples):
    (mnt.point / samples.conv.path).write_bytes(samples.tuned)
    (mnt.point / samples.spill.path).write_bytes(samples.tuned[:100])
    make_store(ukdb, [samples.novel])
    found = kdb.json("ls", [store, ukdb], "--overrides")
    assert [(item["path"], item["state"], item["replaces"]) for item in found] == [
        (samples.conv.path, "live", str(store)), (samples.spill.path, "draft", None)]
    text = kdb("ls", [store, ukdb], "--overrides").stdout
    assert "replaces gfx942.kdb" in text and "cut off" in text


def test_any_key_survives_json_and_never_reaches_the_terminal(kdb, tmp_path, samples):
    odd = samples.conv.but(name="k.\x1b[2J\udcff\x9b.o", args='"\\\0\udcfe\n é')
    store = make_store(tmp_path / "gfx942.kdb", [odd, samples.spill.but(args="a\0é")])
    first, second = kdb.json("ls", "-l", store)
    assert bytes.fromhex(first["name_hex"]) == os.fsencode(odd.name)
    assert bytes.fromhex(first["args_hex"]) == os.fsencode(odd.args)
    assert second["args"] == "a\0é" and "args_hex" not in second
    printed = kdb("ls", store).stdout.splitlines()[0]
    assert printed.isascii() and kdb("info", store, printed).stdout.count("\x1b") == 0


def test_a_damaged_row_is_reported_and_the_rest_are_listed(kdb, store, samples):
    with connect(store) as db:
        db.execute("UPDATE kern_db SET kernel_hash = ? WHERE id = 1", ["0" * 32])
    result = kdb("ls", "-l", store, status=1)
    assert len(result.stdout.splitlines()) == 4 and "naive_conv" in result.stderr
    assert kdb("cat", store, samples.conv.path, status=1).stdout == ""


def test_colour_and_progress_show_only_on_a_terminal(kdb, store):
    assert re.search(r"(?s)reading.*\x1b\[31m", kdb.on_terminal("ls", "-l", store))
    assert not re.search(r"\x1b\[\d+m", kdb.on_terminal("ls", "-l", store, NO_COLOR="1"))
    piped = kdb("ls", "-l", store)
    assert "\x1b" not in piped.stdout and piped.stderr == ""


@pytest.mark.parametrize("command", ["ls", "info", "cat", "dis"])
def test_a_closed_pipe_is_quiet_and_a_full_disk_is_not(kdb, store, samples, command):
    def into(output):
        return subprocess.run([kdb.program, command, store, samples.conv.path], env=kdb.env,
                              stdout=output, stderr=subprocess.PIPE, restore_signals=False)

    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe, open("/dev/full", "wb") as full:
        closed, failed = into(pipe), into(full)
    assert (closed.returncode, closed.stderr) == (-signal.SIGPIPE, b"")
    assert failed.returncode == 1 and b"standard output: No space" in failed.stderr


def test_cat_takes_a_path_a_mounted_path_or_a_unique_glob(kdb, store, samples):
    for path in (samples.conv.path, f"/mnt/k/{samples.conv.path}", "naive*"):
        assert run(kdb.program, "cat", store, path, text=False).stdout == samples.conv.code
    assert "matches 3 files" in kdb("cat", store, "*.co", status=1).stderr
    typo = samples.conv.path.replace("naive", "niave")
    assert f"did you mean '{samples.conv.path}'" in kdb("cat", store, typo, status=1).stderr
    assert "binary" in kdb.on_terminal("cat", store, samples.conv.path)


def test_cat_unwraps_a_bundle_on_request(kdb, tmp_path, samples):
    store = make_store(tmp_path / "gfx942.kdb", [samples.conv.but(code=samples.code("bundle"))])
    assert run(kdb.program, "cat", "--elf", store, "*", text=False).stdout == samples.conv.code


def test_reading_leaves_nothing_beside_the_stores(kdb, store, samples):
    user = make_store(store.parent / "gfx942130.ukdb", [samples.novel])
    assert len(kdb.json("ls", "-l", store.parent)) == 4
    assert list_files(store.parent) == [store.name, user.name]
