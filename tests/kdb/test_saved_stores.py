"""Stores as people save them, and what kdb prints as they pass it back."""

import gzip
import lzma
import shutil
import tarfile
import zipfile

import pytest

from kdb_command import kdb_fixture  # noqa: F401
from miopen import connect, create_table, insert, make_store
from support import MIB, read_files, run, tree_of

COMPRESSIONS = pytest.mark.parametrize("name, ending, compress", [
    ("gzip", "gz", gzip.compress), ("xz", "xz", lambda data: lzma.compress(data, preset=0)),
], ids=["gzip", "xz"])
INSIDE = "opt/rocm/share/miopen/db/gfx942.kdb"


@COMPRESSIONS
def test_a_compressed_store_opens_in_a_directory_or_under_any_name(kdb, mount, store, samples,
                                                                   name, ending, compress):
    data = store.read_bytes()
    store.unlink()
    path = store.with_name(f"gfx942.kdb.{ending}")
    path.write_bytes(compress(data[:5000]) + compress(data[5000:]) + bytes(512))
    assert read_files(mount(store.parent).point) == tree_of(samples.system)
    renamed = path.rename(store.parent.with_name("download (1)"))
    assert kdb("ls", renamed).stdout.split() == sorted(tree_of(samples.system))


@COMPRESSIONS
def test_a_bad_compressed_store_is_refused_with_its_cause(kdb, store, name, ending, compress):
    data, path = store.read_bytes(), store.with_name(f"gfx942.kdb.{ending}")
    whole = compress(data)
    for content, cause in [
        (whole[:-99], f"its {name} stream is truncated"),
        (whole[:-8] + b"\xff" * 8, f"{name} data is damaged"),
        (whole + compress(bytes(MIB)) * 4096, f"more than the {len(data)} bytes"),
        (compress(b"no database " * 99), "is not an SQLite database"),
    ]:
        path.write_bytes(content)
        message = kdb("ls", path, status=1).stderr
        assert f"{path}: " in message and cause in message


def write_tar(path, store):
    with tarfile.open(path, "w:" + path.name.partition(".tar")[2][1:]) as archive:
        archive.add(store, INSIDE)


def write_zip(path, store):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(store, INSIDE)


def stage(store):
    top = store.parent / "staged"
    (top / INSIDE).parent.mkdir(parents=True)
    shutil.copy(store, top / INSIDE)
    return top


def write_deb(path, store):
    control = stage(store) / "DEBIAN/control"
    control.parent.mkdir(mode=0o755)
    control.write_text("Package: kdb\nVersion: 1\nArchitecture: all\nDescription: kernels\n")
    run("dpkg-deb", "-b", control.parents[1], path)


def write_rpm(path, store):
    top = store.parent
    (top / "kdb.spec").write_text(
        "Name: kdb\nVersion: 1\nRelease: 1\nSummary: kernels\nLicense: MIT\n"
        f"BuildArch: noarch\n%description\n%files\n/{INSIDE}\n")
    run("rpmbuild", "-bb", "--buildroot", stage(store), f"--define=_topdir {top}", "--dbpath", top,
        top / "kdb.spec")
    next(top.rglob("*.rpm")).rename(path)


@pytest.mark.parametrize("name, write, words", [
    ("it's.tar", write_tar, "a tar archive"), ("db.tar.gz", write_tar, "a tar archive"),
    ("db.tar.bz2", write_tar, "a tar archive"), ("db.zip", write_zip, "a zip archive"),
    ("db.whl", write_zip, "a wheel"), ("db.deb", write_deb, "a deb package"),
    ("db.rpm", write_rpm, "an rpm package"),
], ids=lambda value: value if "." in str(value) else "")
def test_an_archive_is_named_with_the_command_that_gets_the_store_out(kdb, store, tmp_path, name,
                                                                      write, words):
    path = tmp_path / f"gfx942.{name}"
    write(path, store)
    message = kdb("ls", path, status=1).stderr
    assert words in message
    run("sh", "-c", message.partition("with: ")[2], cwd=tmp_path)
    assert (tmp_path / INSIDE).read_bytes() == store.read_bytes()
    (finding,) = kdb.json("doctor", path, status=1)["findings"]
    assert finding["kind"] == "archive" and words in finding["cause"]
    run("sh", "-c", finding["cure"])
    assert (tmp_path / "gfx942.kdb").read_bytes() == store.read_bytes()


@pytest.mark.parametrize("has_table", [False, True], ids=["no-table", "no-rows"])
def test_a_database_that_was_copied_without_its_wal_says_so(kdb, tmp_path, samples, has_table):
    live = tmp_path / "live.ukdb"
    if has_table:
        make_store(live)
    with connect(live, "rwc") as db:
        db.execute("PRAGMA journal_mode=WAL")
        create_table(db)
        insert(db, samples.conv)
        copy = tmp_path / "gfx942130.ukdb"
        run("cp", live, copy)
    assert "-wal" in kdb("doctor", copy).stdout
    assert "-wal" in kdb("ls", copy, status=0 if has_table else 1).stderr


def test_errors_name_kdbs_own_options(kdb, store, tmp_path, samples):
    (tmp_path / "empty").mkdir()
    put = ["put", tmp_path / "user", samples.file("tuned"), "--name", "a.s.o", "--args", "-O3"]
    messages = [kdb("ls", tmp_path / "empty", status=1).stderr, kdb(*put).stderr,
                kdb(put[0], "/dev/null", *put[2:], status=1).stderr]
    assert "--cu" in messages[1]
    assert all(text and " -o " not in text and "userdb=" not in text for text in messages)


def test_bidirectional_controls_are_escaped(kdb, tmp_path, samples):
    controls = "\u061c\u200e\u200f\u202a\u202e\u2066\u2069"
    kernel = samples.conv.but(name=f"a{controls}é.o", args=f" -D{controls}")
    store = make_store(tmp_path / controls / "gfx942.kdb", [kernel])
    for words in (["ls", store], ["info", store, "*"], ["doctor", store]):
        text = kdb(*words).stdout
        assert r"\xe2\x80\xae" in text and not set(text) & set(controls)


@pytest.mark.parametrize("name", ["a\udcff.o", "a\u202e\x1b*[.o"], ids=["not-utf-8", "controls"])
def test_a_path_that_json_prints_can_be_passed_back(kdb, tmp_path, samples, name):
    store = make_store(tmp_path / f"job:{name}/gfx942.kdb", [samples.conv.but(name=name)])
    (file,) = kdb.json("ls", [store])
    assert kdb("cat", file["store"], file["path"], text=False).stdout == samples.conv.code
    assert kdb.json("doctor", file["store"])["findings"] == []
