"""kdb dis --asm and kdb asm: what comes back is compared by a reader that is not the product's."""

import re
import shutil
import struct

import pytest

from code_objects import SOURCES, CodeObject, compile_kernel, sample_source
from kdb_command import kdb_fixture  # noqa: F401
from support import TOP, noise, run

SAXPY = (SOURCES / "saxpy.s").read_text()

# A call, a table, variables and a pointer: all that is addressed from the program counter. The
# names of the arguments would be booleans in plain YAML.
LINKED = """
__constant float table[5] = {1, 2, 3, 4, 5.5};
__global int counter = 7, zeroed[40];
__global int *__global pointer = &counter;
__attribute__((noinline)) float scale(float x, int i) { return x * table[i]; }
kernel void first(global float *y, int n) { y[n] = scale(y[0], n) + zeroed[n] + *pointer; }
kernel void second(global int *no) { counter += *no; }
"""


@pytest.fixture
def assemble(kdb, tmp_path):
    def call(text, name="new"):
        (tmp_path / f"{name}.s").write_text(text)
        kdb("asm", tmp_path / f"{name}.s", "-o", tmp_path / f"{name}.co")
        return tmp_path / f"{name}.co"

    return call


@pytest.fixture
def round_trip(kdb, assemble):
    def call(path):
        result = kdb("dis", path, "--asm")
        again = assemble(result.stdout, "again").read_bytes()
        assert CodeObject(again).essence() == CodeObject(path.read_bytes()).essence()
        assert result.stderr == ""
        return result.stdout

    return call


@pytest.mark.parametrize("arch", ["gfx942", "gfx90a", "gfx1030"])
def test_the_samples_come_back_the_same(round_trip, samples, arch):
    for name in ("naive_conv", "batched_transpose", "spill"):
        text = round_trip(samples.file(name, arch))
        assert f".amdhsa_kernel {name}" in text and f".symbol: {name}.kd" in text
        assert not re.search(r"s_c?branch\w* -?\d", text)


@pytest.mark.parametrize("arch, flags", [
    ("gfx803", []), ("gfx908:xnack-", []), ("gfx942", ["-mcode-object-version=4"]),
    ("gfx1100", ["-mwavefrontsize64"]), ("gfx1200", []),
])
def test_data_and_calls_come_back_on_each_family(round_trip, tmp_path, arch, flags):
    compile_kernel(LINKED + sample_source("naive_conv"), tmp_path / "k.co", arch,
                   "-cl-kernel-arg-info", *flags)
    text = round_trip(tmp_path / "k.co")
    assert "table@rel32@lo" in text and ".quad counter" in text and ".amdgpu_metadata" in text


def test_a_table_of_any_bytes_comes_back(round_trip, assemble):
    """LLVM 19's objdump crashes if it takes these for instructions."""
    table = "".join(f".byte {', '.join(map(str, noise(1024, n)))}\n" for n in range(200))
    assert ".amdhsa_kernel saxpy" in round_trip(assemble(f"{SAXPY}.rodata\ntable:\n{table}"))


def targets_of_getpc(path):
    """The symbol that each sum of the program counter and a constant leads to."""
    code, listing = CodeObject(path.read_bytes()), run("llvm-objdump-19", "-d", path).stdout
    names = {code.addresses[section] + at: name for name, (section, at, _) in code.symbols.items()}
    found = re.findall(r"s_getpc_b64 .*\n\ts_add_u32 .*// (\w+): \w+ (\w+)", listing)
    return [names[(int(at, 16) + int(constant, 16)) % 2**32] for at, constant in found]


def test_inserted_instructions_move_branches_and_addresses_along(kdb, assemble, tmp_path):
    old = tmp_path / "old.co"
    compile_kernel(LINKED + sample_source("naive_conv"), old)
    text = kdb("dis", old, "--asm").stdout
    new = assemble(re.sub(r"^(first:|\ts_cbranch.*)$", r"\1" + "\n\ts_nop 7" * 70, text,
                          flags=re.M))
    assert targets_of_getpc(new) == targets_of_getpc(old) and "table" in targets_of_getpc(old)
    diff = kdb("diff", old, new, "--code", status=1).stdout
    assert set(re.findall(r"^[-+](?![-+]).*", diff, re.M)) == {"+\ts_nop 7"}


def test_an_instruction_with_another_encoding_is_kept_as_data(round_trip, assemble):
    """The assembler would make the literal 1 an inline constant."""
    odd = assemble(SAXPY.replace("done:\n", "done:\n.long 0xbe8000ff, 1\n.long 0xffffffff\n"))
    text = round_trip(odd)
    assert "\t.long 0xbe8000ff, 0x00000001 // s_mov_b32 s0, 1\n\t.long 0xffffffff\n" in text


def test_a_descriptor_that_directives_cannot_give_can_still_be_edited(kdb, round_trip, assemble,
                                                                      tmp_path):
    """On gfx10 and later, clang 19 sets bits that the assembler leaves 0."""
    compile_kernel(LINKED, tmp_path / "k.co", "gfx1200")
    text = round_trip(tmp_path / "k.co")
    before, block, after = re.fullmatch(
        r"(.*?)first\.kd:\n.*?(\t// \.amdhsa_kernel first.*?_kernel\n)"
        r"(?:\t\.(?:long|quad)[^\n]*\n){5}(.*)",
        text, re.S).groups()
    block = re.sub(r"next_free_vgpr \d+", "next_free_vgpr 200", block.replace("\t// ", ""))
    first = kdb.json("info", assemble(before + block + after))["entry_points"][0]
    assert (first["name"], first["allocated_vgprs"]) == ("first", 200)


def test_clang_assembles_where_there_is_no_llvm_mc(kdb, round_trip, tmp_path, samples):
    programs = tmp_path / "rocm/llvm/bin"
    programs.mkdir(parents=True)
    for name in ("llvm-objdump", "clang", "ld.lld"):
        (programs / name).write_text(
            f'#!/bin/sh\necho {name} >> {tmp_path}/calls\nexec {shutil.which(name + "-19")} "$@"\n')
        (programs / name).chmod(0o755)
    kdb.env["ROCM_PATH"] = str(tmp_path / "rocm")
    round_trip(samples.file("naive_conv"))
    assert set((tmp_path / "calls").read_text().split()) == {"llvm-objdump", "clang", "ld.lld"}

    (programs / "ld.lld").unlink()
    kdb.env["PATH"] = str(tmp_path)
    assert "lld-19" in kdb("dis", samples.file("spill"), "--asm", status=1).stderr


def test_what_cannot_come_back_is_refused_by_name(kdb, tmp_path, samples):
    old = TOP / "tests/fixtures/code-object-v2.co"
    unlinked, cut = tmp_path / "unlinked.co", tmp_path / "cut.co"
    compile_kernel(LINKED, unlinked, "gfx942", "-c")
    cut.write_bytes(samples.tuned[:900])
    for path, cause in ((old, "version 2"), (unlinked, "not linked"), (cut, "cut off")):
        result = kdb("dis", path, "--asm", status=1)
        assert f"{path}: " in result.stderr and cause in result.stderr and result.stdout == ""


def test_a_symbols_name_cannot_become_a_directive(kdb, assemble, tmp_path):
    path = assemble(SAXPY.replace("done", "d" * 24))
    path.write_bytes(path.read_bytes().replace(b"d" * 24, b'"\n.incbin "/etc/passwd"#'))
    result = run(kdb.program, "dis", path, "--asm", env=kdb.env, check=False)
    assert result.returncode in (0, 1) and (result.stdout or result.stderr)
    assert not re.search(r"^\s*\.incbin", result.stdout, re.M)


def test_an_error_names_its_line_and_leaves_the_output_alone(kdb, tmp_path):
    source, output = tmp_path / "-k.s", tmp_path / "k.co"
    source.write_text(SAXPY.replace("s_endpgm", "s_nonsense"))
    output.write_text("old")
    line = SAXPY[:SAXPY.index("s_endpgm")].count("\n") + 1
    result = kdb("asm", "-o", output, "--", source.name, cwd=tmp_path, status=1)
    assert f"-k.s:{line}:" in result.stderr and output.read_text() == "old"
    assert "is the input" in kdb("asm", source, "-o", source, status=2).stderr
    source.write_text("s_endpgm\n")
    assert ".amdgcn_target" in kdb("asm", source, "-o", output, status=1).stderr


def test_it_makes_what_clang_makes(assemble, samples):
    made = assemble(SAXPY).read_bytes()
    assert CodeObject(made).essence() == CodeObject(samples.code("saxpy")).essence()
    assert struct.unpack_from("<H", made, 16) == (3,)  # ET_DYN


def test_the_file_that_it_replaces_passes_on_its_mode(kdb, tmp_path):
    (tmp_path / "k.s").write_text(SAXPY)
    (tmp_path / "k.co").touch(0o600)
    kdb("asm", tmp_path / "k.s", "-o", tmp_path / "k.co")
    assert (tmp_path / "k.co").stat().st_mode & 0o777 == 0o600
