"""A kernel's path follows from its key alone, and each key has its own."""

import errno
import os

import pytest

from miopen import Kernel, live_rows, make_store, md5
from support import attribute, fails_with, list_files, read_files, tree_of

ARGS = " -mcpu=gfx942"
DIGEST = md5(b"gfx942: -mcpu=gfx942")[:12]
LONG_NAME = "k." + "x" * 400 + ".o"
PLACES = {
    "naive_conv.cpp.o": "ConvDirectNaiveConv/naive_conv.cpp",
    "batched_transpose.cpp.o": "Transpose/batched_transpose.cpp",
    "igemm_fwd_gtcx3_nhwc_fp16.s.o": "ConvAsmImplicitGemmGTCDynamicFwdXdlopsNHWC/"
                                     "igemm_fwd_gtcx3_nhwc_fp16.s",
    # Two patterns match this one, and the first wins.
    "mlir_gen_igemm_conv2d_v4r4_fwd_xdlops.mlir.o": "ConvMlirIgemmFwdXdlops/"
                                                    "mlir_gen_igemm_conv2d_v4r4_fwd_xdlops.mlir",
    "unheard_of.v2.cl.o": "unheard_of/unheard_of.v2.cl",
    "k.o.o": "k/k.o",
    "k.a/b.o": "k/k.a%2Fb",
    "k.a%2Fb.o": "k/k.a%252Fb",
    "k.a\n\x1bb.o": "k/k.a%0A%1Bb",
    "k.a b é.o": "k/k.a b é",
    "k.cpp.o": "k/k.cpp",
    "k.cpp": "k/k.cpp%",
    "k.cpp.obj": "k/k.cpp.obj%",
    "k." + "x" * 237 + ".o": "k/k." + "x" * 237,
    LONG_NAME: "k/k." + "x" * 203 + "%~" + md5(LONG_NAME.encode()),
}


@pytest.fixture
def named_store(tmp_path):
    kernels = [Kernel(name, ARGS, name.encode()) for name in PLACES]
    return make_store(tmp_path / "gfx942.kdb", kernels)


def test_a_path_is_arch_solver_source_and_digest(mount, named_store):
    assert read_files(mount(named_store)) == {
        f"gfx942/{place}.{DIGEST}.co": name.encode() for name, place in PLACES.items()
    }


def test_the_name_attribute_undoes_every_encoding(mount, named_store):
    mnt = mount(named_store)
    for name, place in PLACES.items():
        assert attribute(mnt / f"gfx942/{place}.{DIGEST}.co", "name") == name


def test_a_write_to_an_encoded_path_lands_under_the_real_name(mount, named_store, ukdb, samples):
    mnt = mount(named_store, userdb=ukdb)
    for place in PLACES.values():
        (mnt / f"gfx942/{place}.{DIGEST}.co").write_bytes(samples.tuned)
    assert live_rows(ukdb) == {(name, ARGS): samples.tuned for name in PLACES}


def test_overlong_names_that_differ_at_the_end_stay_apart(mount, tmp_path):
    kernels = [Kernel(f"k.{'x' * 236}{end}.o", ARGS, end.encode()) for end in ("ab", "ac", "abc")]
    assert read_files(mount(make_store(tmp_path / "gfx942.kdb", kernels))) == tree_of(kernels)


def test_every_byte_of_the_args_counts(mount, tmp_path, samples):
    spellings = ["", "-O3", " -O3", "  -O3", "-O3 ", "-o3", "-O3 " * 600, "'; DROP TABLE kern_db"]
    kernels = [samples.conv.but(args=args, code=b"[%s]" % args.encode()) for args in spellings]
    mnt = mount(make_store(tmp_path / "gfx942.kdb", kernels))
    assert read_files(mnt) == tree_of(kernels)
    assert [attribute(mnt / kernel, "args") for kernel in kernels] == spellings


def test_the_digest_covers_the_arch(mount, tmp_path, samples):
    kernels = [samples.conv.but(arch=arch) for arch in ("gfx90a", "gfx90a_xnack")]
    for kernel in kernels:
        make_store(tmp_path / f"{kernel.arch}.kdb", [kernel])
    assert kernels[0].file_name != kernels[1].file_name
    assert list_files(mount(tmp_path)) == sorted(kernel.path for kernel in kernels)


def test_only_the_canonical_spelling_finds_a_kernel(mount, named_store):
    mnt = mount(named_store)
    for name in [f"k/k.a%2fb.{DIGEST}.co", f"k/%6B.cpp.{DIGEST}.co", f"k/k.cpp.{DIGEST.upper()}.co",
                 f"k/k.cpp.{DIGEST[:11]}.co", f"k/k.cpp.{DIGEST}", f"Transpose/k.cpp.{DIGEST}.co"]:
        with fails_with(errno.ENOENT):
            (mnt / "gfx942" / name).stat()


def test_the_root_lists_only_archs(mnt):
    assert os.listdir(mnt) == ["gfx942"]
    assert sorted(os.listdir(mnt / "gfx942")) == ["ConvDirectNaiveConv", "Transpose", "spill"]
