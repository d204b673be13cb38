"""A store is untrusted: its keys are only ever text, and nothing in its schema runs."""

import errno
import os

import pytest

from miopen import Kernel, connect, digest, live_rows, make_store, md5, rows
from support import attribute, fails_with, list_files, read_files, tree_of

TEXTS = [
    "", " ", ".", "..", "/", "../../up", "/abs/olute", "a/../b", "a//b/", ".elf", "-rf", "*", "\\",
    "it's", '"quoted"', "`a` $(b)", "'); DROP TABLE kern_db; --", "%", "%%", "%2F", "%s%n", "%~",
    "two\nlines", "\r", "\x1b[2J", "\x7f", "a\0b", "a\0c", "\udcff\udcfe", "\udcc0\udcaf", "\udcc3",
    "\u00e9", "e\u0301", "\u202e", "CASE", "case", "a;b=c", "kdbfs", "x" * 1000, "x" * 999 + "y",
    "/" * 1000, "\u00e9" * 500, "\n" * 1000,
]
KEYS = {
    "names": [(text + end, " -mcpu=gfx942") for text in TEXTS for end in (".o", "")],
    "args": [("k.o", text) for text in TEXTS],
    "long-args": [("k.o", "-DX " * 25_000 + end) for end in "ab"] + [("/" * 1000, "\n" * 100_000)],
}


def files_by_content(top):
    files = read_files(top)
    assert len(files) == len(list_files(top)) == len(set(files.values()))
    return {code: name for name, code in files.items()}


@pytest.mark.parametrize("group", KEYS)
def test_each_key_has_its_own_path_for_reading_and_writing(mount, tmp_path, ukdb, samples, group):
    kernels = [Kernel(name, args, b"%d" % n) for n, (name, args) in enumerate(KEYS[group])]
    mnt = mount(make_store(tmp_path / "gfx942.kdb", kernels), userdb=ukdb)
    paths = files_by_content(mnt)
    assert set(paths) == {kernel.code for kernel in kernels}
    for kernel in kernels:
        path = paths[kernel.code]
        arch, *parts = os.fsencode(path).split(b"/")
        assert arch == b"gfx942" and len(parts) == 2
        assert all(len(part) <= 255 and min(part) >= 0x20 for part in parts)
        assert attribute(mnt / path, "name") == kernel.name
        if len(kernel.args) < 65536:
            assert attribute(mnt / path, "args") == kernel.args
        for listed in os.listxattr(mnt / path):
            assert isinstance(os.getxattr(mnt / path, listed), bytes)
        (mnt / path).write_bytes(samples.tuned + kernel.code)
    assert live_rows(ukdb) == {(k.name, k.args): samples.tuned + k.code for k in kernels}
    assert files_by_content(mnt.remount()) == {samples.tuned + c: p for c, p in paths.items()}


@pytest.mark.parametrize("group", KEYS)
def test_each_key_survives_a_rename_away_and_back(mount, ukdb, samples, group):
    kernels = [Kernel(*key, samples.tuned + b"%d" % n) for n, key in enumerate(KEYS[group])]
    mnt = mount(make_store(ukdb, kernels, "raw"))
    paths = list_files(mnt)
    for n, path in enumerate(paths):
        (mnt / path).rename(mnt / f"gfx942/{n};%\n\udcff")
    assert live_rows(ukdb) == {}
    mnt.remount()
    for n, path in enumerate(paths):
        (mnt / path).parent.mkdir(exist_ok=True)
        (mnt / f"gfx942/{n};%\n\udcff").rename(mnt / path)
    assert live_rows(ukdb) == {(kernel.name, kernel.args): kernel.code for kernel in kernels}


def test_a_key_reaches_the_log_as_one_printable_line(mount, tmp_path):
    path = make_store(tmp_path / "gfx942.kdb", [Kernel("k.\x1b[2J\n\udc9b\x9b%n.o", "\n", b"x")])
    with connect(path) as db:
        db.execute("UPDATE kern_db SET kernel_blob = x'00'")
    mnt = mount(path)
    before = len(mnt.log_path.read_bytes())
    with fails_with(errno.EIO):
        read_files(mnt)
    line = mnt.log_path.read_bytes()[before:].decode().removesuffix("\n")
    assert "md5" in line and line.isprintable()


TWINS = ["-DX=0fe1251b7d82", "-DX=39d312d4ea47"]


@pytest.mark.parametrize("name", ["k.o", "k." + "x" * 300], ids=["short", "long"])
@pytest.mark.parametrize("written", [0, 1])
def test_args_whose_digests_collide_keep_their_own_paths(mount, tmp_path, ukdb, samples, name,
                                                         written):
    assert digest("gfx942", TWINS[0]) == digest("gfx942", TWINS[1])
    kernels = [Kernel(name, args, args.encode()) for args in TWINS]
    mnt = mount(make_store(tmp_path / "gfx942.kdb", kernels), userdb=ukdb)
    paths = files_by_content(mnt)
    assert [attribute(mnt / paths[kernel.code], "args") for kernel in kernels] == TWINS
    path = paths.pop(kernels[written].code)
    (mnt / path).write_bytes(samples.tuned)
    assert live_rows(ukdb) == {(name, TWINS[written]): samples.tuned}
    assert files_by_content(mnt.remount()) == {samples.tuned: path, **paths}


def private_key(path, rest=""):
    return path, f"kdbfs:1:path=gfx942/{path}{rest}"


BAD_PRIVATE_KEYS = [
    ("a", "kdbfs:"), ("a", "kdbfs:1:"), ("a", "kdbfs:1:path"), ("a", "kdbfs:1:name=a"),
    ("a", "kdbfs:2:path=gfx942/a"), ("a", "kdbfs:10:path=gfx942/a"), ("b", private_key("a")[1]),
    *(private_key("a", rest) for rest in [";", ";md5=12", ";args=%", ";name=%zz"]),
    *map(private_key, ["", ".", "..", "../up", "a/../b", "/a", "a/", "a//b", "%61", "a%2Fb",
                       "a%00b", "x" * 300, "d/" * 5000 + "f"]),
]


def test_malformed_and_newer_private_keys_are_left_out_and_left_alone(mount, store, ukdb, samples):
    make_store(ukdb, [Kernel(*key, b"odd") for key in BAD_PRIVATE_KEYS])
    before = list(map(tuple, rows(ukdb)))
    mnt = mount(store, userdb=ukdb)
    assert read_files(mnt) == tree_of(samples.system)
    assert sorted(os.listdir(mnt / "gfx942")) == sorted(k.solver for k in samples.system)
    assert len(mnt.log_lines(ukdb, f"left out {len(BAD_PRIVATE_KEYS)} rows")) == 1
    (mnt / "gfx942/a").write_bytes(b"mine")
    assert (mnt.remount() / "gfx942/a").read_bytes() == b"mine"
    (mnt / "gfx942/a").unlink()
    newer = [row for row in before if row[2].startswith(("kdbfs:2:", "kdbfs:10:"))]
    assert set(newer) <= set(map(tuple, rows(ukdb))) <= set(before)


def test_a_private_key_with_an_unknown_field_is_read_and_can_be_removed(mount, store, ukdb):
    make_store(ukdb, [Kernel(*private_key("a", ";colour=red"), b"kept")])
    mnt = mount(store, userdb=ukdb)
    assert (mnt / "gfx942/a").read_bytes() == b"kept"
    (mnt / "gfx942/a").unlink()
    assert rows(ukdb) == []


@pytest.mark.parametrize("clash", ["{0}", "{0}/{1}/below"], ids=["solver", "kernel"])
def test_a_private_key_in_a_kernels_way_does_not_hide_it(mount, store, ukdb, samples, clash):
    path = clash.format(samples.conv.solver, samples.conv.file_name)
    mnt = mount(store, userdb=make_store(ukdb, [Kernel(*private_key(path), b"in the way")]))
    assert read_files(mnt).items() >= tree_of(samples.system).items()


def alter(path, script):
    with connect(path) as db:
        db.executescript(script)
    return path


FIELDS = "kernel_name, kernel_args, kernel_blob, kernel_hash, uncompressed_size"
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n"
VIEW = f"CREATE VIEW kern_db AS SELECT * FROM old WHERE id < ({ENDLESS});"
VIRTUAL = f"CREATE VIEW v AS SELECT id AS rowid, * FROM old WHERE id < ({ENDLESS});" \
          f"CREATE VIRTUAL TABLE kern_db USING fts5({FIELDS}, content=v);"
DISGUISE = "PRAGMA writable_schema=ON;" \
           "UPDATE sqlite_master SET type = 'table', rootpage = 2 WHERE name = 'kern_db'"
IMPOSTORS = {
    "view": VIEW,
    "disguised-view": VIEW + DISGUISE,
    "virtual": VIRTUAL,
    "disguised-virtual": VIRTUAL + DISGUISE,
    "generated": "CREATE TABLE kern_db(kernel_name, kernel_args, kernel_hash, uncompressed_size,"
                 " kernel_blob AS (zeroblob(200000000)));"
                 "INSERT INTO kern_db VALUES('k.o', '', '', 0)",
    "without-rowid": f"CREATE TABLE kern_db({FIELDS}, PRIMARY KEY(kernel_name, kernel_args))"
                     f" WITHOUT ROWID; INSERT INTO kern_db SELECT {FIELDS} FROM old",
}


@pytest.mark.parametrize("kind", IMPOSTORS)
def test_a_kern_db_that_is_no_plain_table_is_refused(refused, store, kind):
    alter(store, f"ALTER TABLE kern_db RENAME TO old; {IMPOSTORS[kind]}")
    assert str(store) in refused(store)


BYSTANDERS = {
    "view": f"CREATE VIEW endless AS {ENDLESS}",
    "triggers": "CREATE TABLE fired(event);" + "".join(
        f"CREATE TRIGGER on_{event} BEFORE {event} ON kern_db BEGIN"
        f" INSERT INTO fired VALUES('{event}'); SELECT RAISE(FAIL, 'a trigger ran'); END;"
        for event in ("INSERT", "UPDATE", "DELETE")),
    "virtual": "PRAGMA writable_schema=ON; INSERT INTO sqlite_master"
               " VALUES('table', 'v', 'v', 0, 'CREATE VIRTUAL TABLE v USING absent(a)')",
    "partial-index": "CREATE INDEX some ON kern_db(kernel_name, kernel_args) WHERE id > 2",
}


@pytest.mark.parametrize("kind", BYSTANDERS)
def test_the_rest_of_a_schema_has_no_effect(mount, store, ukdb, samples, kind):
    alter(make_store(ukdb, [samples.novel]), BYSTANDERS[kind])
    before = alter(store, BYSTANDERS[kind]).read_bytes()
    mnt = mount(store, userdb=ukdb)
    assert read_files(mnt) == tree_of([*samples.system, samples.novel])
    (mnt / samples.conv).write_bytes(samples.tuned)
    (mnt / samples.novel).unlink()
    mnt.stop()
    assert [row["kernel_hash"] for row in rows(ukdb)] == [md5(samples.tuned)]
    assert store.read_bytes() == before
