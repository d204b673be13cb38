"""Other people's filesystem tests, fio and stress-ng, pass on the mount."""

import json
import os
import re

import pytest

from miopen import connect, ignored_rows
from support import list_files, read_files, run, tree_of

pytestmark = pytest.mark.stress

LONG = os.environ.get("KDBFS_STRESS") == "1"
FIO_JOBS = 2
FIO_KIB = 512 if LONG else 64

# Each works only inside --temp-path. The number is its count of operations in the quick form.
STRESSORS = {
    "access": (20,),
    "chdir": (2, "--chdir-dirs", 64),
    "chmod": (5,),
    "dentry": (100, "--dentries", 32),
    "dir": (100, "--dir-dirs", 64),
    "dirmany": (50,),
    "fcntl": (20,),
    "filename": (10, "--filename-opts", "posix"),
    "flock": (100,),
    "hdd": (32, "--hdd-bytes", "1M", "--hdd-write-size", "32K", "--hdd-opts", "wr-seq,rd-rnd"),
    "lockf": (100,),
    "lockofd": (100,),
    "rename": (100,),
    "touch": (50,),
    "utime": (50,),
}


@pytest.fixture
def work(mnt):
    (mnt / "gfx942/work").mkdir()
    return mnt / "gfx942/work"


@pytest.mark.parametrize("engine", ["psync", "mmap"])
def test_fio_verifies_its_random_writes_also_after_a_remount(mnt, work, ukdb, tmp_path, engine):
    def fio(*options):
        output = run(
            "fio", "--name=verify", f"--directory={work}", f"--ioengine={engine}", "--thread",
            f"--numjobs={FIO_JOBS}", f"--size={FIO_KIB}k", "--rw=randwrite", "--bs=4k",
            "--verify=crc32c", "--verify_fatal=1", "--verify_state_save=0", "--randseed=1",
            "--fallocate=none", "--disk_util=0", "--clocksource=clock_gettime", "--group_reporting",
            "--output-format=json", *options, cwd=tmp_path,
        ).stdout
        job = json.loads(output)["jobs"][0]
        assert (job["error"], job["read"]["io_kbytes"]) == (0, FIO_JOBS * FIO_KIB)

    fio(f"--fsync={FIO_KIB // 16}")
    written = read_files(work)
    assert len(written) == FIO_JOBS
    mnt.remount()
    assert ignored_rows(ukdb) == sorted(written.values())
    fio("--verify_only")


@pytest.mark.parametrize("stressor", STRESSORS)
def test_a_stress_ng_stressor_passes_and_leaves_nothing(mnt, work, ukdb, samples, stressor):
    count, *options = STRESSORS[stressor]
    # chmod's second worker waits for a file that the first may already have removed.
    workers = 1 if stressor == "chmod" else 2
    result = run(
        "stress-ng", f"--{stressor}", workers, f"--{stressor}-ops", count * (10 if LONG else 1),
        *options, "--temp-path", work, "--verify", "--timeout", 10, "--metrics-brief", cwd=work,
    )
    output = result.stdout + result.stderr
    assert not re.search(r"fail:|error:|skip(?!ped: 0\n)", output), output
    assert re.search(rf"\] {stressor} +[1-9]\d* ", output), f"it did nothing:\n{output}"
    assert list_files(work) == []
    assert read_files(mnt.remount()) == tree_of(samples.system)
    assert ignored_rows(ukdb) == []
    if ukdb.exists():
        with connect(ukdb) as db:
            assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
