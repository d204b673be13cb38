"""kdb diff."""

import rocfft
from damage import update
from device_code import bundle
from kdb_command import kdb_fixture  # noqa: F401
from miopen import make_store, md5


def changes(kdb, old, new):
    lines = kdb("diff", old, new, status=1).stdout.splitlines()
    return {path: change for change, path in map(str.split, lines)}


def test_added_removed_and_changed_kernels_are_listed(kdb, store, tmp_path, samples):
    other = samples.kernel("spill", "gfx90a")
    changed = samples.transpose.but(code=samples.tuned)
    make_store(tmp_path / "new/gfx942.kdb", [samples.conv, changed, samples.novel])
    make_store(tmp_path / "new/gfx90a.kdb", [other])
    result = kdb("diff", store, tmp_path / "new", status=1)
    assert result.stdout.splitlines() == [
        f"added    {other.path}", f"added    {samples.novel.path}",
        f"changed  {changed.path}", f"removed  {samples.spill.path}"]
    assert result.stderr == "kdb: 2 added, 1 removed, 1 changed, 1 the same\n"


def test_the_same_kernels_are_equal_however_they_are_stored(kdb, store, tmp_path, samples):
    for n, how in enumerate([{"codec": "raw"}, {"codec": "zstd"}, {"schema": "early-2020"}]):
        other = make_store(tmp_path / f"gfx942 ({n}).kdb", samples.system[::-1], **how)
        result = kdb("diff", store, other)
        assert result.stdout == result.stderr == ""
    assert kdb.json("diff", store, store) == []


def test_a_store_without_checksums_is_compared_by_its_bytes(kdb, store, tmp_path, samples):
    kernels = [samples.conv, samples.spill, samples.transpose.but(code=samples.tuned)]
    old = make_store(tmp_path / "gfx942.kdb", kernels, schema="early-2020")
    assert changes(kdb, old, store) == {samples.transpose.path: "changed"}


def test_blobs_are_not_decoded_where_there_is_an_md5(kdb, store, tmp_path, samples):
    other = make_store(tmp_path / "gfx942.kdb", samples.system)
    update(other, samples.conv, "kernel_blob = zeroblob(100)")
    assert kdb("diff", store, other).stdout == ""


def test_a_row_that_cannot_be_compared_is_no_match(kdb, store, tmp_path, samples):
    other = make_store(tmp_path / "gfx942.kdb", samples.system)
    update(other, samples.conv, "kernel_hash = 'none'")
    assert changes(kdb, store, other) == {samples.conv.path: "unreadable"}
    assert f"{other}: its kernel_hash" in kdb("diff", other, other, status=1).stderr


def test_only_what_miopen_would_load_counts(kdb, mnt, store, ukdb, samples):
    (mnt / samples.conv).write_bytes(samples.conv.code[:500])
    (mnt / "gfx942/notes.txt").write_text("a plain file")
    kdb("diff", store, [ukdb, store])
    (mnt / samples.transpose).write_bytes(samples.tuned)
    assert changes(kdb, store, [ukdb, store]) == {samples.transpose.path: "changed"}


def test_rocfft_kernels_are_compared(kdb, tmp_path, samples):
    old, new = tmp_path / "old.db", tmp_path / "new.db"
    for path, code in (old, samples.transpose.code), (new, samples.tuned):
        rocfft.save(path, samples.conv.code, name="same")
        changed = rocfft.save(path, code)
    assert changes(kdb, old, new) == {changed: "changed"}


def test_json_has_the_key_and_both_sides(kdb, tmp_path, samples):
    kernel = samples.conv.but(name='a"\n.o', args=" -D\\\033=é")
    old = make_store(tmp_path / "old/gfx942.kdb", [kernel])
    new = make_store(tmp_path / "new/gfx942.kdb", [kernel.but(code=samples.tuned), samples.spill])
    changed, added = kdb.json("diff", old, new, status=1)
    assert (changed["name"], changed["args"]) == (kernel.name, kernel.args)
    assert changed["old"] == {"store": str(old), "md5": md5(kernel.code)}
    assert changed["new"] == {"store": str(new), "md5": md5(samples.tuned)}
    assert (added["change"], added["path"], added["old"]) == ("added", samples.spill.path, None)


def test_wrong_calls_and_missing_sources_are_told_apart(kdb, store, tmp_path):
    assert "usage" in kdb("diff", store, status=2).stderr
    result = kdb("diff", store, tmp_path / "gone.kdb", status=1)
    assert "gone.kdb" in result.stderr and result.stdout == ""


def test_of_two_bundles_the_target_that_changed_is_shown(kdb, tmp_path, samples):
    for name, kernel in ("a.co", "naive_conv"), ("b.co", "spill"):
        (tmp_path / name).write_bytes(bundle({"gfx942": samples.tuned,
                                              "gfx90a": samples.code(kernel, "gfx90a")}))
    result = kdb("diff", tmp_path / "a.co", tmp_path / "b.co", status=1)
    assert "spill: a new entry point" in result.stdout and "this is gfx90a" in result.stderr
    assert "several targets" in kdb("info", tmp_path / "a.co").stderr


def test_code_that_cannot_be_read_is_not_shown_as_unchanged(kdb, tmp_path, samples):
    (tmp_path / "cut.co").write_bytes(samples.tuned[:999])
    result = kdb("diff", samples.file("tuned"), tmp_path / "cut.co", "--code", status=1)
    assert "cut.co: the code object is cut off" in result.stderr
