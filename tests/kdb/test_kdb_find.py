"""kdb find."""

import os
import subprocess

import pytest

from damage import update
from kdb_command import kdb_fixture  # noqa: F401
from miopen import make_store
from support import run

PREFIX = "MIOpen(HIP): Info2 [LoadBinary] "


def found(kdb, *words, **options):
    """{path: the options that follow it}"""
    lines = kdb("find", *words, **options).stdout.splitlines()
    return {path: rest.strip() for path, _, rest in (line.partition(" ") for line in lines)}


def loading(kernel):
    return f"{PREFIX}Loading binary for: {kernel.name}; args: {kernel.args}\n"


@pytest.mark.parametrize("symbol", [
    "naive_conv", "naive_conv.kd", "naive_conv [clone .kd]", '"naive_conv.kd"',
    "naive_conv(float const*, unsigned int) [clone .kd]",
])
def test_a_symbol_leads_to_its_file(kdb, store, samples, symbol):
    assert kdb("find", store, "--symbol", symbol).stdout == f"{samples.conv.path}\n"


def test_demangled_names_find_mangled_entry_points(kdb, tmp_path, samples):
    spellings = {
        "_Z5scalePf": ["scale(float*)", "scale", "_Z5scalePf.kd"],
        "_ZN2ck4gemmIfLi4EEEvPT_": ["void ck::gemm<float, 4>(float*) [clone .kd]",
                                    "void ck::gemm<a::b<(c)1>, 4>(flo"],
        "_ZN12_GLOBAL__N_14fillEPf": ["(anonymous namespace)::fill(float*)"],
    }
    kernels = {}
    for name in spellings:
        run("clang-19", "-x", "cl", "-target", "amdgcn-amd-amdhsa", "-mcpu=gfx942", "-nogpulib",
            "-cl-no-stdinc", "-o", tmp_path / "k.co", "-", input=f"__kernel void {name}() {{}}")
        kernels[name] = samples.conv.but(name=f"{name}.o", code=(tmp_path / "k.co").read_bytes())
    store = make_store(tmp_path / "gfx942.kdb", kernels.values())
    for name, symbols in spellings.items():
        for symbol in symbols:
            assert list(found(kdb, store, "--symbol", symbol)) == [kernels[name].path]
    kdb("find", store, "--symbol", "ck", status=1)


def test_bundles_are_searched_and_a_damaged_row_is_passed_over(kdb, store, samples):
    bundled = samples.novel.but(name="other.o", code=samples.code("bundle_compressed"))
    make_store(store, [bundled])
    update(store, samples.conv, "kernel_blob = zeroblob(9)")
    result = kdb("find", store, "--symbol", "naive_conv")
    assert result.stdout == f"{bundled.path}\n"
    assert "could not search 1" in result.stderr and samples.conv.file_name in result.stderr


def test_a_mistyped_symbol_finds_nothing_and_gets_a_suggestion(kdb, store):
    result = kdb("find", store, "--symbol", "naive_con.kd", status=1)
    assert result.stdout == "" and "did you mean" in result.stderr and "naive_conv" in result.stderr


def test_candidates_show_only_the_options_that_differ(kdb, store, samples):
    extras = ["-DTILE=4 -D FAST=1", "-DTILE=4 -D FAST=0", "-mllvm -unroll=8", ""]
    kernels = [samples.spill.but(name="k.o", args=f" -O3 -mllvm -inline {extra} -mcpu=gfx942")
               for extra in extras]
    lone = samples.spill.but(args=" -O3 -DALONE")
    make_store(store, [*kernels, lone])
    assert found(kdb, store, "--args", "-O3") == {
        lone.path: "",
        **{k.path: extra or "(only the shared options)" for k, extra in zip(kernels, extras)}}
    report = kdb.json("find", store, "--args", "FAST")
    assert sorted(f["distinct_options"] for f in report["found"]) == [["-D FAST=0"], ["-D FAST=1"]]


def test_args_that_differ_only_in_spacing_or_order_are_shown_whole(kdb, tmp_path, samples):
    kernels = [samples.conv.but(args=args) for args in (" -DA -DB", " -DA  -DB", " -DB -DA")]
    store = make_store(tmp_path / "gfx942.kdb", kernels)
    assert found(kdb, store, "--args=-DA") == {k.path: f"'{k.args}'" for k in kernels}


def test_args_are_plain_text_and_conditions_combine(kdb, store, samples):
    assert len(found(kdb, store, "--args", "FP32=1  -D")) == 3
    assert found(kdb, store, "--args", "FP32", "--symbol", "naive_conv") == {samples.conv.path: ""}
    kdb("find", store, "--args", "SAMPLE=spill", "--symbol", "naive_conv", status=1)
    for pattern in ("FP*", "%", "fp32"):
        kdb("find", store, "--args", pattern, status=1)


@pytest.mark.parametrize("line", [
    PREFIX + "Loading binary for: {name}; args: {args}\n",
    PREFIX + 'Loading binary for: "{name}"; args: {args}\r\n',
    PREFIX + "Loading binary for: {name} size=4711; args: {args}",
    PREFIX + "Loading binary for: {source} ;args: {args}\n",
    "12: 2024-10-01T12:00:00Z 4711 MIOpen(HIP) 0.125: Saving binary for: {name}; args: {args}\n",
    " 10%|#   |\r\0\udcff\033[36m" + PREFIX + "Saving binary for: {name}; args: {args}\033[0m\n",
], ids=["plain", "quoted-crlf", "sized", "rocm-3", "slurm", "noise"])
def test_each_form_of_log_line_leads_to_its_file(kdb, store, tmp_path, samples, line):
    conv, log = samples.conv, tmp_path / "job.log"
    text = line.format(name=conv.name, source=conv.name[:-2], args=conv.args)
    log.write_bytes(os.fsencode("epoch 1\n" + text))
    result = kdb("find", store, "--log", log)
    assert (result.stdout, result.stderr) == (f"{conv.path}\n", "")


def test_keys_in_no_store_are_reported_once(kdb, store, samples):
    absent = samples.conv.but(args=samples.conv.args[1:])
    log = "".join(map(loading, [absent, samples.spill, absent, samples.spill]))
    result = kdb("find", store, "--log", "-", input=log)
    assert result.stdout == f"{samples.spill.path}\n"
    assert result.stderr.splitlines() == [
        f"kdb: in no store: {absent.name}; args: {absent.args}",
        f"kdb:   the nearest is {samples.conv.path}; it has the same options, but not in this "
        "order, number or spacing"]
    assert kdb.json("find", store, "--log", "-", input=loading(absent), status=1) == {
        "found": [], "missing": [{"name": absent.name, "args": absent.args, "nearest": {
            "path": samples.conv.path, "only_in_log": [], "only_in_store": []}}]}


def test_a_key_that_missed_gets_the_nearest_and_the_options_that_differ(kdb, tmp_path, samples):
    near, far, asked = (samples.conv.but(args=f" {args} -mcpu=gfx942") for args in (
        "-DA=1 -D B=2 -DC=3", "-DA=0 -D B=0 -DC=0", "-DA=1 -D B=4 -DC=3 -mllvm -x=1"))
    store = make_store(tmp_path / "gfx942.kdb", [far, near, asked.but(name="other.s.o")])
    log = loading(asked) + loading(asked.but(name="unheard-of.s.o"))
    first, second = kdb.json("find", store, "--log", "-", input=log, status=1)["missing"]
    assert first["nearest"] == {"path": near.path, "only_in_log": ["-D B=4", "-mllvm -x=1"],
                                "only_in_store": ["-D B=2"]}
    assert "nearest" not in second
    assert "only the job has -D B=4 -mllvm -x=1; only the store has -D B=2\n" in kdb(
        "find", store, "--log", "-", input=log, status=1).stderr


def test_odd_keys_survive_the_log_and_json(kdb, tmp_path, samples):
    odd = samples.conv.but(name='a"b\\.o', args=" -DS='x; args: \udcff'" + " -DPAD" * 2000)
    empty = samples.conv.but(name="igemm.mlir.o", args="")
    store = make_store(tmp_path / "gfx942.kdb", [odd, empty])
    log = loading(odd.but(name=r'"a\"b\\.o"')) + loading(empty).rstrip()
    first, second = kdb.json("find", store, "--log", "-", input=log)["found"]
    assert (first["name"], bytes.fromhex(first["args_hex"])) == (odd.name, os.fsencode(odd.args))
    assert (second["path"], second["store"]) == (empty.path, str(store))


def test_a_draft_does_not_hide_the_kernel_that_runs(kdb, mnt, store, ukdb, samples):
    (mnt / samples.conv).write_bytes(samples.conv.code[:500])
    (mnt / "gfx942/copy.co").write_bytes(samples.conv.code)
    [file] = kdb.json("find", [ukdb, store], "--symbol", "naive_conv")["found"]
    assert (file["path"], file["store"]) == (samples.conv.path, str(store))


def test_a_useless_call_or_log_says_what_to_do(kdb, store, tmp_path):
    assert "--symbol" in kdb("find", store, status=2).stderr
    assert "MIOPEN_LOG_LEVEL=6" in kdb("find", store, "--log", "-", input="hi\n", status=1).stderr
    for log, cause in (tmp_path / "gone", "No such file"), (tmp_path, "Is a directory"):
        assert f"{log}: {cause}" in kdb("find", store, "--log", log, status=1).stderr


@pytest.mark.parametrize("words", [["find", "--args=-D"], ["diff", "{other}"], ["verify"]])
def test_a_reader_that_has_left_causes_no_message(kdb, store, tmp_path, words):
    other = make_store(tmp_path / "gfx942.kdb")
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        result = subprocess.run(kdb.words([*(w.format(other=other) for w in words), store]),
                                stdout=pipe, stderr=subprocess.PIPE, env=kdb.env, timeout=30)
    assert result.returncode != 0 and result.stderr == b""
