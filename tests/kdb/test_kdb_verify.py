"""kdb verify, with the model of MIOpen's loader as the judge of what throws."""

import bz2
import os

import pytest

import rocfft
from damage import make_loose_store, make_paged_store, spoil_page, update
from kdb_command import kdb_fixture  # noqa: F401
from miopen import Throws, connect, load, make_store


def faults(kdb, *source):
    return kdb.json("verify", list(source), status=1)["findings"]


def brief(findings):
    return [(finding["path"], finding["effect"]) for finding in findings]


def test_valid_stores_pass_and_stay_untouched(kdb, store, samples):
    bundles = [samples.conv.but(args=f" -D{name}", code=samples.code(name))
               for name in ("bundle", "bundle_compressed")]
    make_store(store.parent / "gfx942130.ukdb", bundles, "raw")
    make_store(store.parent / "gfx90a.kdb", [samples.kernel("spill", "gfx90a")],
               schema="before-4.1")
    (store.parent / "gfx90878.ukdb").touch()
    before = {path: path.read_bytes() for path in store.parent.iterdir()}
    result = kdb("verify", store.parent)
    assert (result.stdout, result.stderr) == ("0 faults in 6 rows of 4 stores\n", "")
    assert {path: path.read_bytes() for path in store.parent.iterdir()} == before


@pytest.mark.parametrize("codec, change, cause", [
    ("bzip2", "kernel_hash = printf('%032d', 0)", "md5"),
    ("bzip2", "kernel_hash = upper(kernel_hash)", "upper case"),
    ("bzip2", "kernel_hash = NULL", "md5"),
    ("bzip2", "uncompressed_size = uncompressed_size - 1", "longer"),
    ("bzip2", "uncompressed_size = 0", "md5"),
    ("bzip2", "kernel_blob = substr(kernel_blob, 1, 100)", "cut off"),
    ("bzip2", "uncompressed_size = uncompressed_size + 1, kernel_hash = upper(kernel_hash)",
     "shorter"),
    ("raw", "uncompressed_size = length(kernel_blob)", "raw"),
    ("raw", "kernel_blob = x''", "empty"),
    ("zstd", "id = id", "zstd"),
])
def test_a_row_that_makes_miopen_throw_is_named(kdb, tmp_path, samples, codec, change, cause):
    store = make_loose_store(tmp_path / "gfx942.kdb", [samples.spill])
    make_store(store, [samples.conv], codec)
    update(store, samples.conv, change)
    with pytest.raises(Throws):
        load(samples.conv, store)
    [finding] = faults(kdb, store)
    assert cause in finding.pop("cause")
    assert finding == {"store": str(store), "path": samples.conv.path, "row": 2, "effect": "throws"}


@pytest.mark.parametrize("codec, change", [
    ("bzip2", "uncompressed_size = uncompressed_size + 1"),
    ("bzip2", "uncompressed_size = 1 << 29"),
    ("raw", "uncompressed_size = NULL"),
])
def test_it_says_when_miopen_would_load_a_faulty_row(kdb, tmp_path, samples, codec, change):
    store = make_loose_store(tmp_path / "gfx942.kdb", [samples.conv], codec)
    update(store, samples.conv, change)
    assert load(samples.conv, store) == samples.conv.code
    output = kdb("verify", store, status=1).stdout
    assert "would be loaded" in output and "throw" not in output


def test_cut_foreign_empty_and_other_archs_objects_are_found(kdb, tmp_path, samples):
    cases = [(samples.conv.code[:1000], "loads", "cut off after 1000"),
             (b"#!/bin/sh\n" * 50, "loads", "not an AMDGPU"),
             (samples.code("spill", "gfx90a"), "loads", "for gfx90a, not gfx942"),
             (b"", "misses", "empty")]
    kernels = [samples.conv.but(args=f" -DN={n}", code=case[0]) for n, case in enumerate(cases)]
    found = faults(kdb, make_store(tmp_path / "gfx942.kdb", kernels))
    assert brief(found) == [(kernel.path, case[1]) for kernel, case in zip(kernels, cases)]
    assert all(case[2] in finding["cause"] for case, finding in zip(cases, found))


def test_hidden_rows_are_checked_too(kdb, store, ukdb, tmp_path, samples):
    make_store(ukdb, [samples.conv])
    update(store, samples.conv, "kernel_hash = 'wrong'")
    old = make_store(tmp_path / "gfx942_old.kdb", [samples.conv.but(code=b"junk"), samples.conv],
                     schema="before-4.1")
    found = faults(kdb, ukdb, store, old)
    assert [(f["store"], f["row"]) for f in found] == [(str(store), 1), (str(old), 1)]


def test_a_table_without_checksums_is_one_fault(kdb, tmp_path, samples):
    store = make_store(tmp_path / "gfx942.kdb", samples.system, schema="early-2020")
    with pytest.raises(Throws):
        load(samples.conv, store)
    assert brief(faults(kdb, store)) == [(None, "throws")]


def test_drafts_and_plain_files_only_have_to_be_readable(kdb, mnt, ukdb, samples):
    (mnt / samples.conv).write_bytes(samples.conv.code[:500])
    (mnt / "gfx942/notes.txt").write_text("no code object")
    assert kdb.json("verify", ukdb) == {"stores": 1, "rows": 2, "findings": []}
    with connect(ukdb) as db:
        db.execute("UPDATE kern_db SET kernel_hash = 'x' WHERE kernel_name = 'notes.txt'")
    assert brief(faults(kdb, ukdb)) == [("gfx942/notes.txt", "unreadable")]


def test_each_unusable_file_of_a_directory_is_a_fault(kdb, store, samples):
    top = store.parent
    (top / "gfx900.kdb").write_text("version https://git-lfs.github.com/spec/v1\n")
    (top / "gfx906.kdb").write_bytes(store.read_bytes()[:5000])
    (top / "gfx908.kdb").symlink_to("gone")
    os.mkfifo(top / "gfx90a.kdb")
    make_store(top / "nameless.kdb", [samples.conv.but(args="", code=b"junk")])
    report = kdb.json("verify", top, status=1)
    unusable = [f["store"] for f in report["findings"] if f["effect"] == "unusable"]
    assert sorted(unusable) == sorted(str(path) for path in top.iterdir() if path != store)
    assert report["rows"] == 4


def test_a_source_with_no_store_fails(kdb, tmp_path):
    assert "no store" in kdb("verify", tmp_path, status=1).stderr
    assert "no such file" in kdb("verify", tmp_path / "gone", status=1).stderr


def test_a_compressed_store_is_reported_under_its_own_name(kdb, store, tmp_path, samples):
    update(store, samples.conv, "kernel_hash = printf('%032d', 0)")
    packed = tmp_path / "gfx942.kdb.bz2"
    packed.write_bytes(bz2.compress(store.read_bytes()))
    [finding] = faults(kdb, packed)
    assert (finding["store"], finding["cause"]) == (str(packed), "its bytes do not match their md5")


@pytest.mark.parametrize("tree", ["kern_db", "idx_kern_db"])
def test_a_bad_page_is_damage_and_the_other_rows_are_still_checked(kdb, tmp_path, samples, tree):
    kernels = samples.many(60)
    store = make_paged_store(tmp_path / "gfx942.kdb", kernels, "raw")
    update(store, kernels[-1], "kernel_hash = upper(kernel_hash)")
    _, lost = spoil_page(store, tree, "leaf")
    report = kdb.json("verify", store, status=1)
    assert report["findings"][0]["effect"] == "damaged" and report["rows"] == len(kernels)
    assert [f["path"] for f in report["findings"] if f["path"]] == [
        kernels[n].path for n in [*lost, -1]]


def test_damage_that_no_read_meets_is_found(kdb, store, samples):
    with connect(store) as db:
        db.executescript("CREATE TABLE lost(x); PRAGMA writable_schema=ON;"
                         "DELETE FROM sqlite_master WHERE name = 'lost'")
    assert load(samples.conv, store) == samples.conv.code
    [finding] = faults(kdb, store)
    assert finding["effect"] == "damaged" and "never used" in finding["cause"]


@pytest.mark.parametrize("schema", [
    "CREATE TABLE extra(x CHECK (abs(x + 1)))",
    "CREATE TABLE extra(x); CREATE INDEX computed ON extra(abs(x + 1))",
    pytest.param("CREATE TABLE extra(x, y NOT NULL AS (abs(x + 1)))", marks=pytest.mark.new_sqlite),
])
def test_the_stores_own_expressions_are_not_run(kdb, store, schema):
    # Once it is edited, the expression overflows.
    with connect(store) as db:
        db.executescript(f"{schema}; INSERT INTO extra(x) VALUES (-9223372036854775808);"
                         "PRAGMA writable_schema=ON;"
                         "UPDATE sqlite_master SET sql = replace(sql, 'x + 1', 'x + 0')")
    assert kdb.json("verify", store)["findings"] == []


def test_rocfft_rows_are_checked_against_their_own_arch(kdb, tmp_path, samples):
    fft = tmp_path / "rocfft_kernel_cache.db"
    rocfft.save(fft, samples.code("spill", "gfx90a"), arch="gfx90a:xnack-")
    wrong = rocfft.save(fft, samples.code("spill", "gfx90a"))
    assert brief(faults(kdb, fft)) == [(wrong, "loads")]


def test_faults_come_in_the_order_of_the_rows(kdb, tmp_path, samples):
    kernels = samples.many(300)
    store = make_store(tmp_path / "gfx942.kdb", kernels, "raw")
    with connect(store) as db:
        db.execute("UPDATE kern_db SET kernel_hash = 'x' WHERE id % 3 = 1")
    assert [finding["path"] for finding in faults(kdb, store)] == [k.path for k in kernels[::3]]


def test_only_a_terminal_gets_the_bar_and_colour(kdb, tmp_path, samples):
    store = make_store(tmp_path / "gfx942\033[2J.kdb", [samples.conv], "zstd")
    shown = kdb.on_terminal("verify", store)
    assert "%" in shown and "\033[31m" in shown and "\033[2J" not in shown
    assert "\033[31m" not in kdb.on_terminal("verify", store, NO_COLOR="1")
    piped = kdb("verify", store, status=1)
    assert not {"\033", "%"} & set(piped.stdout + piped.stderr)
