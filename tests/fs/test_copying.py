"""The manual's way to copy a user database, run as it is printed."""

import re
import subprocess

import pytest

from miopen import connect, live_rows
from sandbox import AS_ROOT
from support import TOP, run

ROUNDS = 12


@pytest.mark.parametrize("unmount", ["fusermount3 -u", " ".join([*AS_ROOT, "umount"])])
def test_the_copy_has_every_row(mount, store, tmp_path, samples, unmount):
    (line,) = re.findall(r"^sync k .*", (TOP / "docs/kdbfs.8").read_text(), re.MULTILINE)
    script = line.replace("fusermount3 -u", unmount)
    # More than the driver checkpoints one by one.
    kernels = [samples.conv.but(name=f"k{n}.s.o") for n in range(30)]
    for number in range(ROUNDS):
        top = tmp_path / str(number)
        (top / "out").mkdir(parents=True)
        mnt = mount(store, point=top / "k", userdb=top / "cache", cu=304)
        for kernel in kernels:
            (mnt / kernel).parent.mkdir(exist_ok=True)
            (mnt / kernel).write_bytes(kernel.code)
        run("sh", "-c", script, cwd=top)
        assert len(live_rows(top / "out/gfx942130.ukdb")) == len(kernels)
        assert mnt.reap() == 0


def test_sync_waits_for_a_reader_that_holds_up_the_checkpoint(mnt, ukdb, samples, tmp_path):
    (mnt / samples.spill).write_bytes(samples.tuned)
    with connect(ukdb) as db:
        db.execute("BEGIN")
        db.execute("SELECT count(*) FROM kern_db").fetchall()
        (mnt / samples.conv).write_bytes(samples.tuned)
        with subprocess.Popen(["sync", mnt]) as sync:
            try:
                with pytest.raises(subprocess.TimeoutExpired):
                    sync.wait(0.5)
            finally:
                db.rollback()
        assert sync.returncode == 0
        run("cp", ukdb, tmp_path / "copy.ukdb")
    assert len(live_rows(tmp_path / "copy.ukdb")) == 2
