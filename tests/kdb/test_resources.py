"""Registers, occupancy, and the commands that look into single code objects."""

import re

import pytest

from code_objects import SOURCES, compile_kernel, sample_source
from kdb_command import kdb_fixture  # noqa: F401
from miopen import make_store
from support import TOP, run

FAMILIES = ["gfx803", "gfx906", "gfx908", "gfx90a", "gfx942", "gfx1010", "gfx1030", "gfx1100",
            "gfx1102", "gfx1151", "gfx1200", "gfx1030 -mwavefrontsize64", "gfx1100 -mcumode"]


def hungry(name, group=256, lds=0, registers=()):
    clobbers = ", ".join(f'"{register}"' for register in registers)
    return f"""
        __attribute__((reqd_work_group_size({group}, 1, 1))) kernel void {name}(global int *out) {{
            {f"volatile local char tile[{lds}]; tile[*out] = 1;" if lds else ""}
            __asm__ volatile("" ::: {clobbers});
        }}"""


@pytest.mark.parametrize("family", FAMILIES)
def test_occupancy_is_what_clang_reports(kdb, tmp_path, family):
    source = "".join([
        *(hungry(f"VGPRs_{count}", registers=[f"v{count - 1}"]) for count in (65, 97, 129, 256)),
        *(hungry(f"LDS_{size}_{group}", group, size)
          for size in (9000, 33000) for group in (64, 256, 1024)),
        *(hungry(f"group_{group}", group) for group in (32, 128, 192, 768)),
        hungry("SGPRs", registers=["s95"]), sample_source("naive_conv"),
        hungry("AGPRs", registers=["v40", "a99"]) if family in FAMILIES[2:5] else ""])
    remarks = compile_kernel(source, tmp_path / "k.co", *family.split(),
                             "-Rpass-analysis=kernel-resource-usage")
    expected = re.findall(r"(?s)Function Name: (\w+).*?Occupancy \[waves/SIMD\]: (\d+)", remarks)
    points = {p["name"]: p for p in kdb.json("info", tmp_path / "k.co")["entry_points"]}
    assert {name: str(point["occupancy"]) for name, point in points.items()} == dict(expected)
    assert [points[name]["occupancy_limit"] for name in ("VGPRs_256", "LDS_33000_64")] == [
        "VGPRs", "LDS"]


def test_the_descriptor_tells_agprs_where_the_metadata_is_silent(kdb, tmp_path):
    text = (SOURCES / "saxpy.s").read_text().replace("offset 132", "offset 104")
    (tmp_path / "k.s").write_text(text.replace("130", "360"))
    kdb("asm", tmp_path / "k.s", "-o", tmp_path / "k.co")
    (point,) = kdb.json("info", tmp_path / "k.co")["entry_points"]
    assert [point[key] for key in ("vgprs", "arch_vgprs", "agprs", "occupancy")] == [
        360, 104, 256, 1]
    shown = kdb("info", tmp_path / "k.co").stdout
    assert re.search(r"\n +104 +256 .* saxpy\n", shown) and re.search(r"\n +1 +VGPRs +saxpy", shown)


def test_version_2_gives_the_figures_of_its_yaml(kdb):
    path = TOP / "tests/fixtures/code-object-v2.co"
    stated = {key.decode(): int(n) for key, n in re.findall(rb"(\w+): +(\d+)\n", path.read_bytes())}
    info = kdb.json("info", path)
    (point,) = info["entry_points"]
    assert (info["code_object_version"], point["name"]) == (2, "batched_transpose")
    assert [point[key] for key in ("vgprs", "sgprs", "lds", "kernarg_size")] == [
        stated[key]
        for key in ("NumVGPRs", "NumSGPRs", "GroupSegmentFixedSize", "KernargSegmentSize")]


def test_a_path_in_a_mount_stands_alone_and_keeps_its_key(kdb, mnt, store, samples):
    path = mnt / samples.conv
    alone, stored = kdb.json("info", path), kdb.json("info", store, samples.conv.path)
    for key in ("arch", "name", "args", "store", "md5", "entry_points"):
        assert alone[key] == stored[key]
    assert kdb("dis", path).stdout == kdb("dis", store, samples.conv.path).stdout
    assert kdb("diff", path, samples.file("naive_conv")).stdout == ""


def test_diff_shows_resources_and_one_line_for_one_instruction(kdb, store, ukdb, samples, tmp_path):
    text = kdb("dis", store, samples.conv.path, "--asm").stdout
    text = re.sub(r"(\ts_cbranch.*\n)", r"\1\ts_nop 3\n", text, count=1)
    (tmp_path / "k.s").write_text(re.sub(r"next_free_vgpr \d+", "next_free_vgpr 128", text))
    kdb("asm", tmp_path / "k.s", "-o", tmp_path / "k.co")
    make_store(ukdb, [samples.conv.but(code=(tmp_path / "k.co").read_bytes()),
                      samples.transpose.but(code=samples.tuned)])

    lines = kdb("diff", store, [ukdb, store], "naive_conv*", "--code", status=1).stdout.splitlines()
    assert lines[0] == f"changed  {samples.conv.path}" and "occupancy 8 -> 4" in lines[1]
    assert [line for line in lines[4:] if line[0] in "+-"] == ["+\ts_nop 3"]
    change, _ = kdb.json("diff", store, [ukdb, store], "--code", status=1)
    (point,) = change["entry_points"]
    assert (point["old"]["occupancy"], point["new"]["occupancy"]) == (8, 4)
    assert change["code"].splitlines() == lines[2:]


def test_a_diff_of_unlike_code_is_one_that_patch_would_apply(kdb, samples):
    def listing(name):
        text = run("llvm-objdump-19", "-d", samples.file(name)).stdout
        return re.findall(r"^\t(v_\w+)", text, re.M)

    (change,) = kdb.json("diff", samples.file("naive_conv"), samples.file("spill"), "--code",
                         status=1)
    removed, added = (re.findall(rf"^[ {sign}]\t(v_\w+)", change["code"], re.M) for sign in "-+")
    assert (removed, added) == (listing("naive_conv"), listing("spill"))


GEMM = "_ZN2ck11kernel_gemmIfLi256EEEvPT_"
TENSILE = "Cijk_Ailk_Bljk_HHS_BH_MT128x128x32_MI32x32x8x1_SN_K1"


@pytest.fixture(scope="module")
def named(tmp_path_factory, samples):
    top = tmp_path_factory.mktemp("named")
    kernels = []
    for names in ([GEMM], [TENSILE, "Cijk_other"]):
        compile_kernel("".join(map(hungry, names)), top / "k.co")
        kernels.append(samples.conv.but(name=f"{names[0][:4]}.o", code=(top / "k.co").read_bytes()))
    return make_store(top / "gfx942.kdb", [*kernels, samples.spill]), kernels


@pytest.mark.parametrize("symbol, index", [
    ("void ck::kernel_gemm<float, 256>(float*)", 0), ("void ck::kernel_gemm<float, 2...", 0),
    ("void ck::kernel_ge...", 0), ("ck::kernel_*", 0), ("*gemm*", 0), (GEMM[:20], 0),
    ("Cijk_*", 1), (TENSILE[:30], 1), (TENSILE[:20] + "…", 1), ("Cijk_Ailk...SN_K1.kd", 1),
    ("Cijk", None), ("other::kernel_*", None),
])
def test_find_takes_names_as_profilers_print_them(kdb, named, symbol, index):
    store, kernels = named
    found = kdb("find", store, "--symbol", symbol, status=int(index is None)).stdout.split()
    assert found == ([] if index is None else [kernels[index].path])


def test_dis_shows_one_entry_point(kdb, named):
    store, (_, tensile) = named
    for symbol in (TENSILE, "Cijk_other"):
        text = kdb("dis", store, tensile.path, "--symbol", symbol + ".kd").stdout
        assert re.findall(r" <(\w+)>:", text) == [symbol] and text.count("s_endpgm") == 1
    assert "no entry point 'x'" in kdb("dis", store, tensile.path, "--symbol", "x", status=1).stderr
