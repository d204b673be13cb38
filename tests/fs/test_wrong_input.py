"""Each kind of wrong input gets its own message with a remedy, and leaves no mount."""

import os
import re

import pytest

from miopen import connect, make_store
from sandbox import USER
from support import noise

LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 2080768\n"
DVC_POINTER = f"outs:\n- md5: {'a' * 32}\n  size: 2080768\n  hash: md5\n  path: gfx942.kdb.bz2\n"


def with_tables(*names):
    def make(path, _):
        with connect(path, "rwc") as db:
            for name in names:
                db.execute(f"CREATE TABLE {name}(id INTEGER PRIMARY KEY, params TEXT)")

    return make


def holding(content):
    return lambda path, _: path.write_bytes(content)


def first_half(path, intact):
    path.write_bytes(intact[:len(intact) // 8192 * 4096])


# How to make each kind from an intact store's bytes, and what its message must mention.
KINDS = {
    "tuning": (with_tables("config", "perf_db"), "tuning"),
    "lfs": (holding(LFS_POINTER.encode()), "git lfs"),
    "dvc": (holding(DVC_POINTER.encode()), "dvc"),
    "empty": (holding(b""), "empty"),
    "truncated": (first_half, "truncated|cut"),
    "not-sqlite": (holding(noise(5000)), "sqlite"),
    "other-tables": (with_tables("recipes"), "kern_db"),
    "missing": (lambda path, _: None, "no such|not exist"),
}


def cause_and_remedy(message, path):
    """Checks the form "kdbfs: FILE: cause; remedy", and returns what follows the file."""
    assert len(message.splitlines()) == 1, message
    assert message.startswith(f"kdbfs: {path}: "), message
    rest = message.removeprefix(f"kdbfs: {path}: ").replace(str(path), "FILE")
    assert re.search(r"\S; \S", rest), f"no remedy in {message!r}"
    return rest


@pytest.mark.parametrize("kind", KINDS)
def test_an_unusable_file_is_named_with_its_cause_and_a_remedy(refused, store, tmp_path, kind):
    make, cause = KINDS[kind]
    path = tmp_path / "gfx90a.kdb"
    make(path, store.read_bytes())
    before = {entry: entry.read_bytes() for entry in tmp_path.glob("gfx90a*")}
    assert re.search(cause, cause_and_remedy(refused([store, path]), path), re.IGNORECASE)
    assert {entry: entry.read_bytes() for entry in tmp_path.glob("gfx90a*")} == before


def test_no_two_kinds_share_a_message(refused, store, tmp_path):
    path, messages = tmp_path / "gfx90a.kdb", set()
    for make, _ in KINDS.values():
        path.unlink(missing_ok=True)
        make(path, store.read_bytes())
        messages.add(refused(path))
    assert len(messages) == len(KINDS)


@pytest.mark.parametrize("size", [50, 100, 5000, -1])
def test_a_store_cut_anywhere_is_called_truncated(refused, store, size):
    store.write_bytes(store.read_bytes()[:size])
    assert re.search("truncated|cut", cause_and_remedy(refused(store), store))


def test_a_pointer_in_place_of_a_compressed_store_is_named(refused, tmp_path):
    path = tmp_path / "gfx942.kdb.bz2"
    path.write_text(LFS_POINTER)
    assert "LFS" in cause_and_remedy(refused(path), path)


def test_a_fifo_is_refused_without_waiting_for_a_writer(refused, tmp_path):
    os.mkfifo(tmp_path / "gfx942.kdb")
    assert "gfx942.kdb" in refused(tmp_path / "gfx942.kdb")


def test_a_directory_with_no_store_suggests_userdb(refused, tmp_path):
    (tmp_path / "notes.txt").write_text("text")
    assert "userdb" in cause_and_remedy(refused(tmp_path), tmp_path)


def test_a_directory_whose_only_store_is_unusable_says_why(refused, tmp_path):
    (tmp_path / "gfx942.kdb").write_text(LFS_POINTER)
    assert re.search(r"gfx942\.kdb.*LFS", refused(tmp_path))


def test_a_store_of_no_known_arch_is_refused(refused, tmp_path, samples):
    path = make_store(tmp_path / "kernels.kdb", [samples.conv.but(args="-O3", code=b"text")])
    assert re.search("arch|gfx", cause_and_remedy(refused(path), path))


def test_a_userdb_that_cannot_be_made_is_named(refused, store, tmp_path):
    (tmp_path / "file").write_text("text")
    assert str(tmp_path / "file") in refused(store, userdb=tmp_path / "file" / "cache")


def test_control_bytes_in_a_name_do_not_reach_the_terminal(refused, tmp_path):
    path = tmp_path / "a\x1b[2J\nb.kdb"
    path.touch()
    message = refused(path)
    assert "b.kdb" in message and "\x1b" not in message and message.count("\n") == 1


def test_a_store_that_the_user_may_not_read_is_named(sandbox, public_store):
    public_store.chmod(0)
    message = sandbox.refused("kdbfs", public_store, sandbox.point, user=USER)
    assert "permission" in cause_and_remedy(message, public_store).lower()


@pytest.mark.parametrize("name", ["absent", "passwd"], ids=["missing", "a-file"])
def test_a_mount_point_that_is_no_directory_is_named(sandbox, public_store, name):
    point = sandbox.top / name
    assert cause_and_remedy(sandbox.refused("kdbfs", public_store, point), point)


def test_no_dev_fuse_says_what_a_container_needs(sandbox, public_store):
    sandbox.run("rm", "/dev/fuse")
    message = sandbox.refused("kdbfs", public_store, sandbox.point)
    assert "container" in cause_and_remedy(message, "/dev/fuse")
    assert "--device" in message


def test_a_dev_fuse_that_the_user_may_not_open_is_named(sandbox, public_store):
    sandbox.run("chmod", "600", "/dev/fuse")
    message = sandbox.refused("kdbfs", public_store, sandbox.point, user=USER)
    assert "permission" in cause_and_remedy(message, "/dev/fuse").lower()
