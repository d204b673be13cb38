"""kdb merge, judged by the model of MIOpen's loader."""

import bz2
import os
import random

import pytest

from kdb_command import kdb_fixture  # noqa: F401
from miopen import Kernel, connect, layout, live_rows, load, make_store, rows
from packs import change, contents, number
from support import list_files, noise, read_files, tree_of

PAGE = 4096


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out" / "gfx942.kdb"


def test_the_output_has_miopens_schema_and_no_wal(kdb, store, out, samples, tmp_path):
    result = kdb("merge", make_store(tmp_path / "gfx942.ukdb", samples.system), "-o", out)
    assert result.stdout == f"{out}: 3 kernels, {out.stat().st_size} bytes\n"
    assert result.stderr == ""
    assert os.listdir(out.parent) == [out.name] and out.read_bytes()[18:20] == b"\1\1"
    assert layout(out) == layout(store)
    assert number(out, "PRAGMA integrity_check") == "ok"
    assert [load(kernel, out) for kernel in samples.system] == [k.code for k in samples.system]


def test_precedence_is_the_mounts(kdb, mount, out, samples, tmp_path):
    keys = samples.many(4)
    source = [
        make_store(tmp_path / f"{n}" / name, [k.but(code=k.code + bytes([n])) for k in held])
        for n, (name, held) in enumerate(
            [("gfx942.kdb", keys[:2]), ("gfx942.kdb", keys), ("gfx942130.ukdb", keys[1:3])])
    ]
    kdb("merge", source, "-o", out)
    expected = [k.but(code=k.code + bytes([n])) for k, n in zip(keys, [0, 2, 2, 1])]
    assert live_rows(out) == contents(expected)
    assert read_files(mount(source, ro=True)) == tree_of(expected)


def test_bzip2_blobs_are_copied_as_they_are(kdb, out, samples, tmp_path):
    source, blob = make_store(tmp_path / "gfx942.kdb", [samples.conv]), samples.conv.code
    with connect(source) as db:
        db.execute("UPDATE kern_db SET kernel_blob = ?", [blob := bz2.compress(blob, 1)])
    kdb("merge", source, "-o", out)
    assert [row["kernel_blob"] for row in rows(out)] == [blob]


def test_raw_stores_every_kernel_uncompressed(kdb, store, out, samples):
    kdb("merge", store, "--raw", "-o", out)
    assert {(row["kernel_blob"], row["uncompressed_size"]) for row in rows(out)} == {
        (kernel.code, 0) for kernel in samples.system}


@pytest.mark.parametrize("codec, schema, sql", [
    ("zstd", "current", ""),
    ("raw", "early-2020", ""),
    ("bzip2", "current", "UPDATE kern_db SET kernel_hash = upper(kernel_hash)"),
    ("raw", "current", "UPDATE kern_db SET uncompressed_size = length(kernel_blob)"),
])
def test_rows_that_miopen_would_throw_on_are_repaired(kdb, out, samples, tmp_path, codec, schema,
                                                      sql):
    source = make_store(tmp_path / "gfx942.kdb", samples.system, codec, schema)
    change(source, sql)
    kdb("merge", source, "-o", out)
    assert live_rows(out) == contents(samples.system)


@pytest.fixture
def two_archs(store, samples):
    other = samples.kernel("spill", "gfx90a")
    make_store(store.parent / "gfx90a.kdb", [other])
    return store.parent, other


def test_several_archs_need_a_choice(kdb, two_archs, out):
    source, other = two_archs
    assert "(gfx90a, gfx942)" in kdb("merge", source, "-o", out, status=1).stderr
    assert "did you mean" in kdb("merge", source, "--arch", "gfx90b", "-o", out, status=1).stderr
    assert not out.exists()
    assert "its name says gfx942" in kdb("merge", source, "--arch", "gfx90a", "-o", out).stderr
    assert live_rows(out) == contents([other])


@pytest.mark.parametrize("cu, suffix", [([], ""), (["--cu", "64"], "_64"), (["--cu=304"], "130")])
def test_a_directory_gets_a_file_for_each_arch(kdb, two_archs, samples, tmp_path, cu, suffix):
    source, other = two_archs
    kdb("merge", source, "-o", f"{tmp_path}/new/db/", *cu)
    assert {file.name: live_rows(file) for file in (tmp_path / "new/db").iterdir()} == {
        f"gfx90a{suffix}.kdb": contents([other]), f"gfx942{suffix}.kdb": contents(samples.system)}


def test_damage_in_one_arch_leaves_no_file_of_any(kdb, two_archs, store, tmp_path):
    change(store, "UPDATE kern_db SET kernel_blob = x'00' WHERE id = 3")
    kdb("merge", two_archs[0], "-o", f"{tmp_path}/db/", status=1)
    assert not (tmp_path / "db").exists()


@pytest.mark.parametrize("words", [[], ["-o", "a.kdb", "--cu", "304"], ["-o", "d/", "--cu", "0"],
                                   ["-o", "a.kdbz"]])
def test_a_wrong_call_writes_nothing(kdb, store, out, words):
    kdb("merge", store, *words, status=2, cwd=out.parent)
    assert os.listdir(out.parent) == []


def test_bare_mcpu_rewrites_only_a_final_target_id(kdb, out, samples, tmp_path):
    keys = {" -DA -mcpu=gfx942:xnack-": " -DA -mcpu=gfx942",
            "-mcpu=gfx942:sramecc+:xnack-": "-mcpu=gfx942",
            " -mcpu=gfx942:xnack- -DB=a:b": " -mcpu=gfx942:xnack- -DB=a:b",
            " -DC -mcpu=gfx942": " -DC -mcpu=gfx942"}
    source = make_store(tmp_path / "gfx942.kdb", [Kernel("k.o", a, a.encode()) for a in keys])
    kdb("merge", source, "--bare-mcpu", "-o", out)
    assert live_rows(out) == {("k.o", bare): args.encode() for args, bare in keys.items()}


@pytest.mark.parametrize("first, second, winner", [
    (":xnack-", "", 1), (":xnack+", ":xnack-", 1), (":xnack-", ":sramecc+:xnack-", 0)])
def test_of_keys_that_become_one_the_fittest_stays(kdb, out, tmp_path, first, second, winner):
    source = [
        make_store(tmp_path / f"gfx942.{n}.kdb", [Kernel("k.o", f"-mcpu=gfx942{end}", b"%d" % n)])
        for n, end in enumerate([first, second])
    ]
    assert "the same key: 1" in kdb("merge", source, "--bare-mcpu", "-o", out).stderr
    assert live_rows(out) == {("k.o", "-mcpu=gfx942"): b"%d" % winner}


def test_salvage_leaves_out_a_damaged_row_and_names_it(kdb, store, out, samples):
    change(store, "UPDATE kern_db SET kernel_blob = substr(kernel_blob, 1, 50) WHERE id = 1")
    assert "--salvage" in kdb("merge", store, "-o", out, status=1).stderr
    assert os.listdir(out.parent) == []
    assert samples.conv.path in kdb("merge", store, "--salvage", "-o", out).stderr
    assert live_rows(out) == contents(samples.system[1:])


def test_salvage_takes_the_row_beneath_a_damaged_one(kdb, store, out, samples, tmp_path):
    ukdb = make_store(tmp_path / "gfx942130.ukdb", [samples.conv.but(code=samples.tuned)])
    change(ukdb, "UPDATE kern_db SET uncompressed_size = 9")
    assert "beneath" in kdb("merge", [store, ukdb], "--salvage", "-o", out).stderr
    assert live_rows(out) == contents(samples.system)


def test_an_unusable_store_fails_unless_salvaged(kdb, store, out, samples):
    junk = store.parent / "gfx90a.kdb"
    junk.write_text("not a database")
    for source in (store.parent, [junk, store]):
        out.unlink(missing_ok=True)
        assert str(junk) in kdb("merge", source, "-o", out, status=1).stderr
        assert not out.exists()
        assert str(junk) in kdb("merge", source, "--salvage", "-o", out).stderr
        assert live_rows(out) == contents(samples.system)


@pytest.fixture
def paged(tmp_path):
    """Enough rows for three levels of pages. Each is in one piece, so a search finds it."""
    kernels = [Kernel("k.o", f" -DN={n:04} -mcpu=gfx942", noise(1800, n)) for n in range(1400)]
    return make_store(tmp_path / "gfx942.kdb", kernels, "raw"), kernels


def zero_pages(data, pages):
    for page in pages:
        data[(page - 1) * PAGE:page * PAGE] = bytes(PAGE)
    return data


def pages_of_kind(data, kind):
    return [n + 1 for n in range(len(data) // PAGE) if data[n * PAGE] == kind]


DAMAGE = {
    "cut-late": lambda data: data[:len(data) * 9 // 10 // PAGE * PAGE],
    "cut-early": lambda data: data[:len(data) // 3 // PAGE * PAGE],
    "leaves": lambda data: zero_pages(data, pages_of_kind(data, 13)[5::40]),
    "index": lambda data: zero_pages(data, pages_of_kind(data, 10)[::2]),
    "inner-pages": lambda data: zero_pages(data, pages_of_kind(data, 5)),
    "first-page": lambda data: zero_pages(data, [1]),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_salvage_rescues_every_row_whose_bytes_survive(kdb, paged, out, kind):
    source, kernels = paged
    data = DAMAGE[kind](bytearray(source.read_bytes()))
    source.write_bytes(data)
    assert str(source) in kdb("merge", source, "-o", out, status=1).stderr
    assert not out.exists()

    assert str(source) in kdb("merge", source, "--salvage", "--raw", "-o", out).stderr
    assert live_rows(out) == contents(k for k in kernels if k.code[:16] in data)
    assert source.read_bytes() == data
    assert list_files(source.parent) == [source.name, "out/gfx942.kdb"]


def test_salvage_brings_back_no_deleted_row(kdb, paged, out):
    source, kernels = paged
    change(source, "PRAGMA secure_delete=OFF; DELETE FROM kern_db WHERE id > 100 AND id <= 700")
    data = bytearray(source.read_bytes())
    source.write_bytes(zero_pages(data, [2]))
    kdb("merge", source, "--salvage", "--raw", "-o", out)
    assert live_rows(out) == contents(kernels[:100] + kernels[700:])


def test_salvage_follows_large_rows_over_their_pages(kdb, out, tmp_path):
    kernels = [Kernel("k.o", f" -DN={n}{' -DX' * 300 * n}", noise(n * 3001, n)) for n in range(12)]
    source = make_store(tmp_path / "gfx942.kdb", kernels)
    source.write_bytes(zero_pages(bytearray(source.read_bytes()), [1, 2]))
    kdb("merge", source, "--salvage", "-o", out)
    assert live_rows(out) == contents(kernels)


def test_salvage_of_scrambled_pages_gives_no_wrong_bytes(kdb, out, tmp_path):
    kernels = [Kernel("k.o", f" -DN={n}", noise(n * 211, n)) for n in range(1, 40)]
    source = make_store(tmp_path / "gfx942.kdb", kernels)
    whole, rng = source.read_bytes(), random.Random(3)
    for _ in range(15):
        data = zero_pages(bytearray(whole), [2])
        for page in rng.sample(pages_of_kind(data, 13), 4):
            for reach in (24, 24, PAGE):
                data[(page - 1) * PAGE + rng.randrange(reach)] = rng.randrange(256)
        source.write_bytes(data)
        kdb("merge", source, "--salvage", "--raw", "-o", out)
        assert set(live_rows(out).values()) <= {kernel.code for kernel in kernels}
