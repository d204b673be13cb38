"""Libraries, loose code objects and .kpack archives as sources."""

import errno
import os
import re
import shutil

import pytest

from device_code import bundle, compress_bundle, kpack, make_library
from kdb_command import kdb_fixture  # noqa: F401
from miopen import live_rows
from support import (MIB, attribute, eventually, fails_with, list_files, noise, read_files, run,
                     tree_of)


@pytest.fixture
def units(samples):
    """Three translation units, each as {target ID: code}."""
    return [{"gfx90a:xnack+": samples.code(name, "gfx90a") + b"+",
             "gfx90a:xnack-": samples.code(name, "gfx90a") + b"-",
             "gfx942": samples.code(name)}
            for name in ("naive_conv", "batched_transpose", "spill")]


def tree(units, library="libblas"):
    found = {}
    for index, unit in enumerate(units):
        for target, code in unit.items():
            arch, *modes = target.split(":")
            found[f"{arch}/{library}/{'.'.join([library, str(index), *modes])}.co"] = code
    return found


def binaries(units):
    return {f"lib/libblas.so.5#{index}": unit for index, unit in enumerate(units)}


@pytest.fixture
def library(tmp_path, units):
    return make_library(tmp_path / "rocm/lib/libblas.so.5.1", map(bundle, units))


FORMS = {
    "plain": bundle,
    "clang": lambda unit: bundle(unit, "--compress"),
    "1-zlib": lambda unit: compress_bundle(bundle(unit), 1, "zlib"),
    "1-zstd": lambda unit: compress_bundle(bundle(unit), 1),
    "2-zlib": lambda unit: compress_bundle(bundle(unit), 2, "zlib"),
    "3-zstd": lambda unit: compress_bundle(bundle(unit), 3),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_library_shows_each_code_object_of_each_bundle(mount, tmp_path, units, form):
    library = make_library(tmp_path / "libblas.so.5", map(FORMS[form], units))
    mnt = mount(library)
    assert read_files(mnt.point) == tree(units) and "warning" not in mnt.log


@pytest.mark.parametrize("scheme", ["zstd-per-kernel", "none"])
def test_an_archive_shows_the_paths_that_its_library_would(mount, tmp_path, units, scheme):
    (tmp_path / "any name").write_bytes(kpack(binaries(units), scheme))
    assert read_files(mount(tmp_path / "any name").point) == tree(units)


def test_a_code_object_that_holds_the_magic_is_not_taken_for_a_bundle(mount, tmp_path, units):
    units[0]["gfx942"] = units[0]["gfx942"].ljust(1 << 14, b"\0") + bundle(units[1])
    mnt = mount(make_library(tmp_path / "libblas.so", map(bundle, units)))
    assert read_files(mnt.point) == tree(units)


@pytest.fixture
def installation(tmp_path, library, units, samples, store):
    """Its directory, and the tree that it gives."""
    top = tmp_path / "rocm"
    (top / "lib/libblas.so.5").symlink_to(library.name)
    (top / "lib/loop").symlink_to("..")
    (top / "lib/README").write_text("no code")
    os.mkfifo(top / "lib/pipe")
    shutil.copy(shutil.which("true"), top / "lib/host-only")
    shutil.copy(store, top / "lib")
    (top / ".kpack").mkdir()
    (top / ".kpack/fft.kpack").write_bytes(kpack({"lib/libfft.so.0#0": units[2]}))
    tensile = top / "lib/rocblas/library"
    tensile.mkdir(parents=True)
    (tensile / "Kernels.so-000-gfx942.hsaco").write_bytes(samples.spill.code)
    (tensile / "Tensile_gfx942.co").write_bytes(bundle({"gfx942": samples.tuned}, "--compress"))
    return top, {**tree(units), **tree(units[2:], "libfft"),
                 "gfx942/rocblas/Kernels.so-000-gfx942.co": samples.spill.code,
                 "gfx942/rocblas/Tensile_gfx942.co": samples.tuned}


def test_libs_takes_all_device_code_below_a_directory_once(mount, installation):
    top, expected = installation
    mnt = mount(f"libs={top}")
    assert read_files(mnt.point) == expected and "warning" not in mnt.log
    elf = "gfx942/rocblas/Tensile_gfx942.co"
    assert (mnt.point / ".elf" / elf).read_bytes() == expected[elf]
    assert attribute(mnt.point / elf, "store").endswith("library/Tensile_gfx942.co")


def test_a_plain_directory_still_means_its_stores(mount, installation, samples):
    assert read_files(mount(installation[0] / "lib").point) == tree_of(samples.system)


def test_the_commands_read_them(kdb, installation, tmp_path):
    top, expected = installation
    source = f"libs={top}"
    assert kdb("ls", source).stdout.split() == sorted(expected)
    assert kdb("find", source, "--symbol", "batched_*").stdout.split() == [
        *sorted(path for path in expected if "libblas.1" in path),
        "gfx942/rocblas/Tensile_gfx942.co"]
    assert kdb.json("info", source, "gfx942/*/libfft.0.co")["entry_points"][0]["name"] == "spill"
    assert "<naive_conv>:" in kdb("dis", source, "libblas.0.xnack+.co").stdout
    kdb("extract", source, tmp_path / "out")
    assert read_files(tmp_path / "out") == expected
    assert kdb("verify", source).stdout.startswith("0 faults")


def test_diff_compares_two_versions_of_a_library(kdb, library, tmp_path, units, samples):
    units[1]["gfx942"] = samples.tuned
    (tmp_path / "new.kpack").write_bytes(kpack(binaries(units)))
    changes = kdb.json("diff", library, tmp_path / "new.kpack", status=1)
    assert [(c["change"], c["path"]) for c in changes] == [
        ("changed", "gfx942/libblas/libblas.1.co")]


def test_two_libraries_of_one_name_both_show(mount, library, tmp_path, units):
    other = make_library(tmp_path / "other/libblas.so.4", [bundle(units[2])])
    files = read_files(mount([library, other]).point)
    assert sorted(files.values()) == sorted([*tree(units).values(), *units[2].values()])
    assert files.items() >= tree(units).items()
    (tmp_path / "link").symlink_to(tmp_path)
    again = [tmp_path / "link" / path.relative_to(tmp_path) for path in (library, other)]
    assert read_files(mount(again).point) == files


def test_they_are_never_written_merged_or_served(mount, kdb, library, store, ukdb, samples,
                                                 tmp_path):
    before, path = library.read_bytes(), "gfx942/libblas/libblas.0.co"
    mnt = mount([library, store], userdb=ukdb.parent, cu=304)
    file = mnt.point / path
    for change in (lambda: file.write_bytes(samples.tuned), file.unlink,
                   lambda: file.rename(mnt / samples.conv)):
        with fails_with(errno.EROFS, errno.EPERM, errno.EACCES):
            change()
    served = mnt.point / ".miopen/db/gfx942130.kdb"
    shutil.copyfile(served, tmp_path / "served.kdb")
    assert len(live_rows(tmp_path / "served.kdb")) == len(samples.system)

    for command in (["edit"], ["rm"], ["put", samples.file("tuned")]):
        result = kdb(command[0], library, *command[1:], path, "--userdb", ukdb.parent, status=1)
        assert "only MIOpen's kernels can be changed" in result.stderr
    kdb("merge", [library, store], "-o", tmp_path / "merged.kdb")
    assert len(live_rows(tmp_path / "merged.kdb")) == len(samples.system)
    assert library.read_bytes() == before and not live_rows(ukdb)


@pytest.mark.parametrize("form", ["plain", "3-zstd"])
def test_listing_reads_headers_alone(kdb, tmp_path, samples, form):
    unit = FORMS[form]({"gfx942": samples.tuned + noise(4 * MIB)})
    library = make_library(tmp_path / "libbig.so", [unit] * 4)
    trace = run("strace", "-f", "-e", "trace=read,pread64", "-P", library, kdb.program, "ls",
                library, env={**kdb.env, "ASAN_OPTIONS": "detect_leaks=0"})
    assert len(trace.stdout.split()) == 4
    assert 0 < sum(map(int, re.findall(r"= (\d+)$", trace.stderr, re.M))) < 2 * MIB


@pytest.mark.parametrize("damage, cause", [
    (lambda plain: plain[:24] + b"\xff" * 8 + plain[32:], "bundle 1"),
    (lambda plain: b"x" + plain[1:], "bundle 1"),
    (lambda plain: compress_bundle(plain, 9), "version 9"),
    (lambda plain: compress_bundle(plain, 3)[:40].ljust(9000, b"\1"), "bundle 1"),
], ids=["count", "magic", "version", "stream"])
def test_a_bad_bundle_costs_only_its_own_files(mount, tmp_path, units, damage, cause):
    bundles = [bundle(unit) for unit in units]
    bundles[1] = damage(bundles[1])
    mnt = mount(make_library(tmp_path / "libblas.so", bundles))
    assert read_files(mnt.point) == {path: code for path, code in tree(units).items()
                                     if "libblas.1." not in path}
    assert "libblas.so" in mnt.log and cause in mnt.log


def test_a_bad_frame_of_an_archive_costs_only_its_own_file(mount, tmp_path, units):
    archive = bytearray(kpack(binaries(units)))
    archive[72:76] = b"junk"
    (tmp_path / "a.kpack").write_bytes(archive)
    mnt = mount(tmp_path / "a.kpack")
    first, *others = tree(units)
    with fails_with(errno.EIO):
        (mnt.point / first).read_bytes()
    assert [(mnt.point / path).read_bytes() for path in others] == list(tree(units).values())[1:]


@pytest.mark.parametrize("make, cause", [
    (lambda units: kpack(binaries(units), version=2), "version 2"),
    (lambda units: kpack(binaries(units), "brotli"), "scheme 'brotli'"),
    (lambda units: kpack(binaries(units))[:2000], "cut off"),
    (lambda units: kpack(binaries(units))[:-9], "cut off or damaged"),
    (lambda units: compress_bundle(bundle(units[0]), 4), "version 4"),
], ids=["version", "scheme", "data", "contents", "bundle"])
def test_what_cannot_be_read_is_refused_by_name(kdb, installation, units, make, cause):
    top, expected = installation
    (top / "bad").write_bytes(make(units))
    for source, status in ((top / "bad", 1), (f"libs={top}", 0)):
        result = kdb("ls", source, status=status)
        assert f"{top}/bad: " in result.stderr and cause in result.stderr
    assert result.stdout.split() == sorted(expected)


def test_a_library_whose_code_has_moved_points_to_the_archives(kdb, tmp_path):
    library = make_library(tmp_path / "libblas.so", [b"x"], section=".rocm_kpack_ref")
    assert ".kpack archives" in kdb("ls", library, status=1).stderr


def test_a_library_that_is_upgraded_never_gives_mixed_bytes(mount, library, tmp_path, units):
    mnt = mount(library)
    assert list_files(mnt.point) == sorted(tree(units))
    make_library(tmp_path / "new", map(bundle, units[:0:-1])).rename(library)
    eventually(lambda: list_files(mnt.point) == sorted(tree(units[1:])))
    assert read_files(mnt.point) == tree(units[:0:-1])
