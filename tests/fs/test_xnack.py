"""MIOpen is served only code that fits the XNACK mode of the name that it opens."""

import struct

import pytest

from kdb_command import kdb_fixture  # noqa: F401
from miopen import connect, live_rows, load, make_store
from support import read_files, tree_of
from views import assert_intact, cache_path, save_to_cache

# The ELF header's ABI version, and the bits of e_flags.
MODES = {"unsupported": (3, 0), "any": (3, 0x100), "off": (3, 0x200), "on": (3, 0x300),
         "v3-off": (1, 0x200), "v3-on": (1, 0x100)}
both_archs = pytest.mark.parametrize("arch", ["gfx942", "gfx942_xnack"])


def marked(code, mode):
    version, bits = MODES[mode]
    flags = struct.unpack_from("<I", code, 48)[0] & ~0xf00 | bits
    return code[:8] + bytes([version]) + code[9:48] + struct.pack("<I", flags) + code[52:]


def bundle(*entries):
    """Each entry is a target id and its code."""
    ids = [f"hipv4-amdgcn-amd-amdhsa--{target}".encode() for target, _ in entries]
    table, offset = b"", 32 + sum(24 + len(name) for name in ids)
    for name, (_, code) in zip(ids, entries):
        table += struct.pack("<3Q", offset, len(code), len(name)) + name
        offset += len(code)
    return (b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(ids)) + table
            + b"".join(code for _, code in entries))


def assortment(samples, arch):
    """Kernels of every kind, and those of them that fit."""
    code = {mode: marked(samples.conv.code, mode) for mode in MODES}
    off = [code["off"], code["v3-off"], bundle(("gfx942", code["off"])),
           bundle(("gfx90a", samples.code("spill", "gfx90a")), ("gfx942:xnack-", code["any"]))]
    on = [code["on"], code["v3-on"], bundle(("gfx942:sramecc+:xnack+", code["on"]))]
    both = [code["any"], code["unsupported"], b"no code object",
            bundle(("gfx942:xnack-", code["off"]), ("gfx942:xnack+", code["on"]))]
    kernels = [samples.conv.but(arch=arch, args=f" -DN={n} -mcpu=gfx942", code=code)
               for n, code in enumerate(off + on + both)]
    fitting = both + (on if arch.endswith("_xnack") else off)
    return kernels, [kernel for kernel in kernels if kernel.code in fitting]


def from_database(mnt, kernel):
    return load(kernel, mnt / f".miopen/db/{kernel.arch}130.kdb")


def from_cache(mnt, kernel):
    path = cache_path(mnt, kernel)
    return path.read_bytes() if path.exists() else None


both_views = pytest.mark.parametrize("fetch", [from_database, from_cache])


@both_views
@both_archs
def test_the_other_modes_code_is_a_miss_and_stays_readable(mount, samples, tmp_path, arch, fetch):
    kernels, fitting = assortment(samples, arch)
    store = tmp_path / f"{arch}.kdb"
    store.symlink_to(make_store(tmp_path / "real/gfx942.kdb", kernels))
    mnt = mount(store)
    database = mnt / f".miopen/db/{arch}.kdb"
    assert database.exists() and mnt.stats()["decodes"] == 0
    # A listing can hand names to Linux with no lookup.
    assert all(list(cache_path(mnt, kernel).parent.iterdir()) for kernel in kernels)
    for _ in range(2):
        assert [fetch(mnt, k) for k in kernels] == [k.code if k in fitting else None
                                                    for k in kernels]
    with connect(database, "ro") as db:
        assert_intact(db)
    assert read_files(mnt) == tree_of(kernels)
    assert len(mnt.log_lines(store, "built for xnack")) == 1


@both_views
def test_a_processor_with_no_xnack_has_no_mode(mount, samples, tmp_path, fetch):
    kernel = samples.kernel("spill", "gfx1030")
    kernel = kernel.but(code=marked(kernel.code, "v3-on"))
    assert fetch(mount(make_store(tmp_path / "gfx1030.kdb", [kernel])), kernel) == kernel.code


@pytest.fixture
def contested(samples, tmp_path):
    """Two stores, of which only the second has code that fits, and that kernel."""
    good = samples.conv.but(arch="gfx942_xnack", code=marked(samples.conv.code, "on") + b"longer")
    bad = good.but(code=marked(samples.conv.code, "off"))
    return [make_store(tmp_path / f"{n}/gfx942_xnack.kdb", [kernel])
            for n, kernel in enumerate([bad, good])], good


@both_views
def test_a_row_that_fits_is_served_from_beneath_one_that_does_not(mount, contested, fetch):
    stores, good = contested
    assert fetch(mount(stores), good) == good.code


def test_a_save_takes_the_place_of_a_miss(mount, contested, samples, tmp_path):
    (store, _), good = contested
    mnt = mount(store, userdb=tmp_path / "user", cu=304)
    assert from_cache(mnt, good) is None
    save_to_cache(mnt, good)
    assert from_cache(mnt, good) == from_database(mnt, good) == (mnt / good).read_bytes()
    assert from_cache(mnt, good) == good.code


def test_writing_the_other_modes_code_gets_a_warning(mnt, samples):
    wrong = samples.novel.but(code=marked(samples.tuned, "on"))
    save_to_cache(mnt, wrong, with_args=True)
    assert mnt.log_lines(wrong.path, "built for gfx942:xnack+, not gfx942")
    assert (from_cache(mnt, wrong), (mnt / wrong).read_bytes()) == (None, wrong.code)


@both_archs
def test_a_merged_store_holds_only_what_fits_and_a_pack_holds_all(kdb, samples, tmp_path, arch):
    kernels, fitting = assortment(samples, arch)
    kdb("pack", make_store(tmp_path / f"{arch}.kdb", kernels), "-o", tmp_path / "all.kdbz")
    assert len(kdb.json("ls", tmp_path / "all.kdbz")) == len(kernels)
    result = kdb("merge", tmp_path / "all.kdbz", "-o", f"{tmp_path}/out/")
    assert result.stderr.count("built for xnack") == 1
    assert live_rows(tmp_path / f"out/{arch}.kdb") == {(k.name, k.args): k.code for k in fitting}


def test_a_merge_takes_the_row_that_fits(kdb, contested, tmp_path):
    stores, good = contested
    kdb("merge", stores, "-o", f"{tmp_path}/out/")
    assert load(good, tmp_path / "out/gfx942_xnack.kdb") == good.code


@both_archs
@pytest.mark.parametrize("build, copy", [
    ("stock", 'cp -L "$MIOPEN_SYSTEM_DB_PATH"/*.kdb "$0"'),
    ("embedded-5.4-oldabi", 'cp "$KDBFS_MOUNT"/.miopen/cache/* -r "$0"')], ids=["store", "files"])
def test_kdb_run_without_fuse_serves_only_what_fits(kdb, kdbfs, samples, tmp_path, arch, build,
                                                    copy):
    kernels, fitting = assortment(samples, arch)
    out = tmp_path / "out"
    out.mkdir()
    kdb("run", "--no-fuse", "--miopen", kdbfs.parent / "standin" / build / "lib/libMIOpen.so",
        "--source", make_store(tmp_path / f"{arch}.kdb", kernels), "sh", "-c", copy, out)
    served = live_rows(out / f"{arch}.kdb") if build == "stock" else read_files(out)
    assert sorted(served.values()) == sorted(kernel.code for kernel in fitting)
