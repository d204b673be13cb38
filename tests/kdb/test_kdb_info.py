"""kdb info, checked against llvm-readelf."""

import re
from pathlib import Path

import pytest

from kdb_command import kdb_fixture  # noqa: F401
from miopen import make_store, md5
from support import run

FIGURES = {
    "vgprs": "vgpr_count", "agprs": "agpr_count", "sgprs": "sgpr_count",
    "lds": "group_segment_fixed_size", "scratch": "private_segment_fixed_size",
    "vgpr_spills": "vgpr_spill_count", "sgpr_spills": "sgpr_spill_count",
    "wavefront_size": "wavefront_size", "max_workgroup_size": "max_flat_workgroup_size",
    "kernarg_size": "kernarg_segment_size",
}


def read_with_llvm(file):
    """The target ID and the entry points, in the form of kdb's JSON."""
    notes = run("llvm-readelf-19", "--notes", file).stdout
    points = []
    for text in re.split(r"(?m)^  - (?=\.)", notes)[1:]:
        fields = dict(re.findall(r"(?m)^    \.(\w+): +(\S+)", "    " + text))
        points.append({"name": fields["symbol"].removesuffix(".kd"), **{
            ours: int(fields[theirs]) if theirs in fields else None
            for ours, theirs in FIGURES.items()}})
    target = re.search(r"amdhsa.target: .*--([\w:+-]+)", notes)
    return target and target[1], points


def stated(found):
    """The same of kdb's answer. test_resources.py covers the figures that it works out."""
    return found["target"], [{key: point[key] for key in ("name", *FIGURES)}
                             for point in found["entry_points"]]


@pytest.fixture
def info(kdb, tmp_path, samples):
    def of(code, arch="gfx942", **options):
        store = make_store(tmp_path / f"{arch}.kdb", [samples.conv.but(code=code, arch=arch)])
        return kdb.json("info", store, "*", **options)

    return of


@pytest.mark.parametrize("arch", ["gfx942", "gfx90a", "gfx1030"])
def test_the_figures_are_those_that_llvm_reads(info, samples, arch):
    for name in ("naive_conv", "batched_transpose", "spill"):
        found = info(samples.code(name, arch), arch)
        assert found["entry_points"]
        assert stated(found) == read_with_llvm(samples.file(name, arch))


@pytest.mark.parametrize("version", [4, 5])
def test_the_version_and_the_features_are_named(info, tmp_path, version):
    source = Path(__file__).parents[1] / "fixtures/kernels" / "naive_conv.cl"
    run("clang-19", "-cl-std=CL2.0", "-target", "amdgcn-amd-amdhsa", "-nogpulib", "-O2", source,
        "-mcpu=gfx90a:xnack+", f"-mcode-object-version={version}", "-o", tmp_path / "k.co")
    found = info((tmp_path / "k.co").read_bytes(), "gfx90a")
    assert (found["code_object_version"], found["target"]) == (version, "gfx90a:xnack+")


def test_without_messagepack_the_symbols_and_descriptors_tell(info, samples):
    code = bytearray(samples.spill.code.replace(b"AMDGPU\0", b"OTHERS\0"))
    code[8] = 0  # EI_ABIVERSION
    found = info(bytes(code))
    assert found["code_object_version"] == 2
    (point,), (expected,) = found["entry_points"], read_with_llvm(samples.file("spill"))[1]
    for key in ("name", "lds", "scratch", "kernarg_size", "wavefront_size"):
        assert point[key] == expected[key]
    assert point["vgpr_spills"] is None


@pytest.mark.parametrize("name", ["bundle", "bundle_compressed"])
def test_a_bundle_shows_the_code_for_its_arch(info, samples, name):
    found = info(samples.code(name))
    assert found["bundled"]
    assert stated(found) == read_with_llvm(samples.file("naive_conv"))


def test_bad_objects_still_show_their_key(info, samples):
    code = samples.conv.code
    count = code.index(b"amdhsa.kernels") + len("amdhsa.kernels")
    boastful = code[:count] + b"\xdd\xff\xff\xff\xff" + code[count + 5:]
    for bad, problem in [(boastful, "malformed"), (code[:999], "cut off"), (b"hi", "not a code")]:
        found = info(bad, status=1)
        assert problem in found["problem"] and found["args"] == samples.conv.args


def test_the_text_gives_the_key_and_what_the_file_hides(kdb, store, ukdb, samples):
    make_store(ukdb, [samples.conv.but(code=samples.spill.code)])
    text = kdb("info", [store, ukdb], samples.conv.path).stdout
    fields = dict(re.findall(r"(?m)^(\w+)  +(.*)", text))
    assert (fields["name"], fields["args"]) == (samples.conv.name, f"'{samples.conv.args}'")
    assert (fields["store"], fields["hides"]) == (str(ukdb), str(store))
    assert (fields["md5"], fields["target"]) == (md5(samples.spill.code), "gfx942")
    assert text.endswith("  spill\n")
