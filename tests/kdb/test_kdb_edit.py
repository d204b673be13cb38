"""kdb edit, kdb put by path and kdb rm, and what each route does with a wrong replacement."""

import os
import re
import shlex
from pathlib import Path

import pytest

from code_objects import SOURCES, CodeObject
from kdb_command import kdb_fixture  # noqa: F401
from miopen import Kernel, live_rows, load, make_store
from support import eventually, list_files, run

SAXPY = (SOURCES / "saxpy.s").read_text()
SHRINK = ["s/v128/v1/g", "s/v129/v2/g", "s/free_vgpr .*/free_vgpr 3/",
          "s/accum_offset .*/accum_offset 4/", "s/vgpr_count: .*/vgpr_count: 3/"]


@pytest.fixture
def saxpy(samples):
    return Kernel("saxpy.s.o", " -mcpu=gfx942", samples.code("saxpy"))


@pytest.fixture
def source(tmp_path, ukdb, samples, saxpy):
    ukdb.parent.mkdir()
    return [ukdb.parent, make_store(tmp_path / "system/gfx942130.kdb", [saxpy, samples.conv])]


@pytest.fixture
def scratch(kdb, tmp_path):
    """Where the text is kept. A shell would make much of its name."""
    directory = tmp_path / "a $(b) 'c"
    directory.mkdir()
    kdb.env["TMPDIR"] = str(directory)
    return directory


@pytest.fixture
def edit(kdb, source, scratch):
    def call(script, *more, editor=None, **options):
        kdb.env["EDITOR"] = editor or f"sed -i {shlex.quote(';'.join(script))}"
        return kdb("edit", source, "saxpy*", "--cu", "304", *more, **options)

    return call


def instructions(code, tmp_path):
    (tmp_path / "loaded.co").write_bytes(code)
    return run("llvm-objdump-19", "-d", tmp_path / "loaded.co").stdout


def test_an_edit_is_what_miopen_loads_until_it_is_removed(kdb, edit, source, ukdb, saxpy, scratch,
                                                          tmp_path):
    assert edit(SHRINK).stdout.splitlines() == [
        saxpy.path, "    saxpy: vgprs 130 -> 3, allocated_vgprs 136 -> 8, occupancy 3 -> 8"]
    assert "v_add_f32_e32 v2, v1, v2" in instructions(load(saxpy, ukdb, source[1]), tmp_path)
    assert "no change in registers" in edit(["s/v_add_f32/v_sub_f32/"]).stdout
    assert "v_sub_f32_e32 v2, v1, v2" in instructions(load(saxpy, ukdb, source[1]), tmp_path)
    assert os.listdir(scratch) == []

    assert str(source[1]) in kdb("rm", source, saxpy.path).stderr
    assert load(saxpy, ukdb, source[1]) == saxpy.code and not live_rows(ukdb)


def test_an_untouched_text_stores_nothing(edit, ukdb, scratch):
    assert "nothing was changed" in edit([], editor="true").stderr
    assert "editor failed" in edit([], editor="false", status=1).stderr
    assert not live_rows(ukdb) and os.listdir(scratch) == []


@pytest.mark.parametrize("mistake, editor, cause, cure", [
    ("s/s_endpgm/s_end/", None, "invalid instruction", "s/s_end$/s_endpgm/"),
    ("s/offset: 20/offset: 24/", None, "arguments of saxpy", "s/offset: 24/offset: 20/"),
    ("", "f() { sed -i s/v129/v2/g \"$1\"; false; }; f", "editor failed", ""),
], ids=["syntax", "arguments", "editor"])
def test_after_an_error_the_text_can_be_taken_up_again(edit, ukdb, saxpy, tmp_path, mistake, editor,
                                                       cause, cure):
    result = edit(["s/v129/v2/g", mistake], editor=editor, status=1)
    assert cause in result.stderr and not live_rows(ukdb)
    (kept,) = shlex.split(re.search(r"add --resume (.*)", result.stderr)[1])
    assert "v2, v128, v2" in Path(kept).read_text()
    edit([cure], "--resume", kept)
    assert "v2, v128, v2" in instructions(load(saxpy, ukdb), tmp_path)


def test_an_edit_does_not_overwrite_what_came_meanwhile(kdb, edit, source, ukdb, saxpy, tmp_path):
    (tmp_path / "other.co").write_bytes(saxpy.code + b"other")
    put = shlex.join(map(str, kdb.words(["put", source, tmp_path / "other.co", saxpy.path])))
    result = edit([], editor=f"{put} && sed -i s/v129/v2/g", status=1)
    assert "replaced meanwhile" in result.stderr and "--resume" in result.stderr
    assert load(saxpy, ukdb) == saxpy.code + b"other"


def test_nor_does_a_text_that_is_taken_up_later(kdb, edit, source, ukdb, saxpy, tmp_path):
    (kept,) = shlex.split(re.search(r"add --resume (.*)",
                                    edit(["s/s_endpgm/s_end/"], status=1).stderr)[1])
    (tmp_path / "other.co").write_bytes(saxpy.code + b"other")
    kdb("put", source, tmp_path / "other.co", saxpy.path, "--cu", "304")
    assert "replaced meanwhile" in edit(["s/s_end$/s_endpgm/"], "--resume", kept, status=1).stderr
    assert load(saxpy, ukdb) == saxpy.code + b"other"


def test_a_register_past_the_allocation_gets_a_warning(edit):
    assert "uses v200, and its descriptors allocate only 136" in edit(["s/v128/v200/g"]).stderr
    assert "uses v" not in edit(["s/v200/v128/g", "1i/* once\\n in v200 */"]).stderr


def test_a_system_store_alone_sends_the_override_to_miopens_own_cache(kdb, source, saxpy, tmp_path):
    kdb.env.update(MIOPEN_CUSTOM_CACHE_DIR=str(tmp_path / "own"), EDITOR="sed -i s/v129/v2/g")
    before = source[1].read_bytes()
    lines = kdb("edit", source[1], saxpy.path).stderr.splitlines()
    assert load(saxpy, tmp_path / "own/gfx942130.ukdb") and source[1].read_bytes() == before
    assert len(set(lines)) == len(lines)


def test_put_takes_a_path_also_in_a_mount(kdb, mount, source, ukdb, saxpy, tmp_path):
    mnt = mount(source[1], userdb=ukdb.parent, cu=304)
    for number, path in enumerate([saxpy.path, "saxpy.s.*", mnt / saxpy]):
        (tmp_path / "new.co").write_bytes(code := saxpy.code + bytes(number + 1))
        assert kdb("put", source, tmp_path / "new.co", path).stdout == saxpy.path + "\n"
        assert live_rows(ukdb) == {(saxpy.name, saxpy.args): code}
    eventually(lambda: (mnt / saxpy).read_bytes() == code)


def test_rm_takes_the_users_rows_and_goes_on_after_any_other(kdb, source, ukdb, samples, saxpy):
    make_store(ukdb, [samples.spill, saxpy, samples.novel])
    result = kdb("rm", source, samples.conv.path, "absent", "spill*", saxpy.path, status=1)
    assert "never changed" in result.stderr and "absent" in result.stderr
    assert list(live_rows(ukdb)) == [(samples.novel.name, samples.novel.args)]


def test_rm_makes_nothing_where_there_is_nothing_to_remove(kdb, source, saxpy, environment):
    kdb("rm", source[1], saxpy.path, status=1)
    assert list_files(environment["HOME"]) == []


MISTAKES = {
    "not linked": lambda: (SAXPY, "-c"),
    "no kernel descriptor": lambda: (re.sub(r"(?s)\.amdhsa_kernel.*end_amdhsa_kernel", "", SAXPY),),
    "built for gfx90a": lambda: (SAXPY.replace("gfx942", "gfx90a"), "-mcpu=gfx90a"),
    "lacks the entry point saxpy": lambda: (SAXPY.replace("saxpy", "daxpy"),),
    "arguments of saxpy, from 4 to 3": lambda: (re.sub(r".*name: count.*\n", "", SAXPY),),
    "size or kind of the arguments": lambda: (SAXPY.replace("20, .size: 4", "20, .size: 2"),),
    "another .name or .symbol": lambda: (re.sub(r"\.name: +saxpy", ".name: other", SAXPY),),
    "two sizes of scratch": lambda: (SAXPY.replace(
        ".end_amdhsa_kernel", ".amdhsa_private_segment_fixed_size 256\n.end_amdhsa_kernel"),),
    "two sizes of LDS": lambda: (re.sub(r"(group_segment_fixed_size:) +0", r"\1 64", SAXPY),),
    "counts more VGPRs": lambda: (re.sub(r"(vgpr_count:) +\d+", r"\1 200", SAXPY),),
}


@pytest.fixture(params=MISTAKES)
def mistake(request, tmp_path):
    """A wrong replacement for saxpy, and what is to be said of it."""
    text, *flags = MISTAKES[request.param]()
    run("clang-19", "-target", "amdgcn-amd-amdhsa", "-mcpu=gfx942", *flags, "-x", "assembler", "-",
        "-o", tmp_path / "wrong.co", input=text)
    return tmp_path / "wrong.co", request.param


def test_put_refuses_a_mistake_unless_forced_and_verify_finds_it(kdb, source, ukdb, saxpy, mistake):
    file, cause = mistake
    refused = kdb("put", source, file, saxpy.path, status=1).stderr
    assert str(file) in refused and cause in refused and "--force" in refused
    assert not live_rows(ukdb)

    assert cause in kdb("put", source, file, saxpy.path, "--force").stderr
    assert load(saxpy, ukdb) == file.read_bytes()
    report = kdb("verify", source, status=1).stdout
    assert cause in report and saxpy.path in report and "1 fault in" in report


def test_the_mount_logs_a_mistake(mount, source, ukdb, saxpy, mistake):
    file, cause = mistake
    mnt = mount(source[1], userdb=ukdb.parent, cu=304)
    (mnt / saxpy).write_bytes(saxpy.code + b"harmless")
    assert "warning" not in mnt.log
    run("cp", file, mnt / saxpy)
    assert cause in mnt.log and saxpy.file_name in mnt.log


def test_the_mount_logs_a_mistake_that_is_renamed_into_place(mount, source, ukdb, saxpy, samples):
    mnt = mount(source[1], userdb=ukdb.parent, cu=304)
    draft = (mnt / saxpy).with_name("new.tmp")
    draft.write_bytes(samples.tuned)
    draft.rename(mnt / saxpy)
    assert "lacks the entry point saxpy" in mnt.log


def test_a_forced_edit_is_stored(edit, ukdb, saxpy):
    edit(["s/saxpy/daxpy/g"], "--force")
    assert "daxpy.kd" in CodeObject(load(saxpy, ukdb)).descriptors()
