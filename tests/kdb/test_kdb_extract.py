"""kdb extract."""

import os
import resource
import signal
import subprocess

from kdb_command import kdb_fixture  # noqa: F401
from miopen import connect, make_store
from support import eventually, list_files, read_files, tree_of


def attributes(top):
    return {name: {key: os.getxattr(top / name, key) for key in os.listxattr(top / name)
                   if key.startswith("user.")} for name in list_files(top)}


def test_the_files_and_attributes_are_those_of_the_mount(kdb, mnt, store, ukdb, tmp_path, samples):
    (mnt.point / samples.conv.path).write_bytes(samples.tuned[:100])
    (mnt.point / "gfx942" / "notes").write_text("plain")
    out = tmp_path / "new" / "out"
    assert kdb("extract", [store, ukdb], out).stderr == ""
    assert read_files(out) == read_files(mnt.point)
    assert attributes(out) == attributes(mnt.point)
    assert (out / samples.spill.path).stat().st_mtime_ns == store.stat().st_mtime_ns


def test_hostile_names_stay_inside(kdb, tmp_path, samples):
    names = ["../../../x.o", "/x.o", "..", ".o", "x" * 999]
    store = make_store(tmp_path / "gfx942.kdb", [samples.conv.but(name=name) for name in names])
    kdb("extract", store, tmp_path / "a" / "b" / "c")
    inside = [name for name in list_files(tmp_path) if name.startswith("a/b/c/gfx942/")]
    assert len(inside) == len(names) == len(list_files(tmp_path)) - 1


def test_links_are_never_followed(kdb, store, tmp_path, samples):
    out, elsewhere = tmp_path / "out", tmp_path / "elsewhere"
    elsewhere.mkdir()
    (elsewhere / "mine").write_text("kept")
    (out / samples.conv.path).parent.mkdir(parents=True)
    (out / samples.conv.path).symlink_to(elsewhere / "mine")
    kdb("extract", store, out, "naive*")
    assert read_files(out) == tree_of([samples.conv])
    (out / samples.spill.path).parent.symlink_to(elsewhere)
    assert "is a link" in kdb("extract", store, out, status=1).stderr
    assert read_files(elsewhere) == {"mine": b"kept"}


def test_a_store_in_source_is_never_replaced(kdb, tmp_path, samples):
    store = make_store(tmp_path / samples.conv.path, [samples.conv])
    before = store.read_bytes()
    assert "store in SOURCE" in kdb("extract", store, tmp_path, status=1).stderr
    assert store.read_bytes() == before


def test_a_damaged_kernel_is_left_out(kdb, store, tmp_path, samples):
    with connect(store) as db:
        db.execute("UPDATE kern_db SET kernel_blob = substr(kernel_blob, 1, 50) WHERE id = 1")
    assert "1 of 3" in kdb("extract", store, tmp_path / "out", status=1).stderr
    assert read_files(tmp_path / "out") == tree_of(samples.system[1:])


def test_a_failed_write_leaves_no_part_of_a_file(kdb, store, tmp_path):
    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    result = kdb("extract", store, tmp_path / "out", status=1, preexec_fn=limit)
    assert "File too large" in result.stderr and list_files(tmp_path / "out") == []


def test_an_interrupt_leaves_only_whole_files(kdb, tmp_path, samples):
    kernels, out = samples.many(3000), tmp_path / "out"
    store = make_store(tmp_path / "gfx942.kdb", kernels, codec="raw")
    with subprocess.Popen([kdb.program, "extract", store, out], env=kdb.env) as process:
        eventually(lambda: list_files(out), seconds=30)
        process.send_signal(signal.SIGINT)
    assert read_files(out).items() <= tree_of(kernels).items()
