"""kdb compact, alone and beside publishers, other compactions and mounted readers."""

import os
import random
import re
import stat
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from kdb_command import kdb_fixture  # noqa: F401
from miopen import Kernel, connect, load
from packs import change, in_order, read_pack
from shared_packs import PackDir, pack_dir_fixture, start_compaction_fixture  # noqa: F401
from support import COMMAND_SECONDS, eventually, read_files, run, tree_of
from views import DATABASE, cache_path, raw_row, select

DAY = 24 * 60 * 60


def finish(process):
    """It must succeed, and take no pack that another folded for a damaged one."""
    errors = process.communicate(timeout=COMMAND_SECONDS)[1]
    assert process.returncode == 0 and "warning" not in errors, errors


def states(directory):
    return {path: (path.stat().st_ino, path.read_bytes()) for path in directory.iterdir()}


def test_each_identity_gets_one_pack_for_each_arch(kdb, pack_dir, samples):
    kernels, other_arch = samples.many(6), samples.kernel("spill", "gfx90a")
    kernels.append(Kernel("\udcff/%\n" + "n" * 400, "\udcfe'\n", b""))
    pack_dir.publish_each(kernels[1:])
    pack_dir.publish([other_arch, kernels[0]])
    other = PackDir(pack_dir.directory.with_name("rocm:7"))
    other.publish_each([kernels[0].but(code=samples.tuned), samples.spill])

    result = kdb("compact", pack_dir.directory.parent)
    assert "folded 7 packs into 2, with 8 kernels" in result.stdout
    assert sorted(map(read_pack, pack_dir.packs()), key=len) == [[other_arch], in_order(kernels)]
    assert list(map(read_pack, other.packs())) == [[kernels[0].but(code=samples.tuned),
                                                    samples.spill]]


def test_what_is_compact_is_not_touched(kdb, pack_dir, samples):
    pack_dir.publish_each([samples.conv, samples.kernel("spill", "gfx90a")])
    before = states(pack_dir.directory)
    assert "nothing to fold" in kdb("compact", pack_dir.directory).stdout
    assert states(pack_dir.directory) == before


def test_a_missing_directory_fails_and_an_empty_one_does_not(kdb, pack_dir):
    assert "no packs" in kdb("compact", pack_dir.directory).stderr
    assert "gone: cannot list" in kdb("compact", pack_dir.directory / "gone", status=1).stderr


def test_the_same_bytes_win_before_and_after_and_over_later_packs(kdb, pack_dir, samples):
    pack_dir.publish([samples.conv.but(code=samples.tuned)], "b")
    pack_dir.publish([samples.conv], "a")
    for later in ("00", "1", "A"):
        kdb("compact", pack_dir.directory)
        pack_dir.publish([samples.conv.but(code=later.encode())], later)
        shown = kdb("cat", pack_dir.directory, samples.conv.path, text=False).stdout
        assert shown == samples.conv.code


@pytest.mark.parametrize("spoil", [
    lambda pack: os.truncate(pack, 0),
    lambda pack: os.truncate(pack, pack.stat().st_size // 2),
    lambda pack: change(pack, "PRAGMA user_version=7"),
    lambda pack: change(pack, "UPDATE objects SET frame = x'00' WHERE id = 2"),
    lambda pack: change(pack, "DELETE FROM args WHERE id = 2"),
    lambda pack: change(pack, "UPDATE keys SET arch = '../x' WHERE id = 2"),
], ids=["empty", "cut-off", "newer", "object", "key", "arch"])
def test_a_bad_pack_is_skipped_with_a_warning_and_stays(kdb, pack_dir, samples, spoil):
    bad = pack_dir.publish([samples.conv, samples.spill])
    spoil(bad)
    before = bad.read_bytes()
    pack_dir.publish_each(samples.many(3))

    warnings = kdb("compact", pack_dir.directory).stderr.splitlines()
    assert len(warnings) == 1 and str(bad) in warnings[0] and "skipped" in warnings[0]
    assert len(pack_dir.packs()) == 2 and bad.read_bytes() == before
    assert pack_dir.tree(but=[bad]) == tree_of(samples.many(3))


def test_it_fails_if_no_pack_can_be_read(kdb, pack_dir):
    (pack_dir.directory / "a.kdbz").write_text("half")
    assert "none of its packs" in kdb("compact", pack_dir.directory, status=1).stderr


def test_a_failure_to_write_deletes_nothing(kdb, pack_dir, samples):
    pack_dir.publish_each(samples.many(3))
    before = states(pack_dir.directory)
    limited = type(kdb)("sh", kdb.env)
    script = 'trap "" XFSZ; ulimit -f 2; exec "$0" compact "$1"'
    assert "cannot write" in limited("-c", script, kdb.program, pack_dir.directory, status=1).stderr
    assert states(pack_dir.directory) == before


def test_a_pack_that_reads_as_gone_while_stat_is_cached_starts_it_over(kdb, pack_dir, samples,
                                                                       tmp_path):
    """So it is on a network, just after another node's compaction took the pack."""
    kernels, trace = samples.many(2), tmp_path / "trace"

    def compact(*options):
        for old in pack_dir.packs():
            old.unlink()
        pack, _ = pack_dir.publish_each(kernels)
        result = run("strace", "-o", trace, "-P", pack, "--trace=pread64", *options, kdb.program,
                     "compact", pack_dir.directory,
                     env={**kdb.env, "ASAN_OPTIONS": kdb.env["ASAN_OPTIONS"] + ":detect_leaks=0"})
        assert "warning" not in result.stderr
        assert list(map(read_pack, pack_dir.packs())) == [in_order(kernels)]

    compact()
    # The first read after each open is of the same bytes.
    reads = re.findall(r", (\d+, \d+)\) += ", trace.read_text())
    opens = [number for number, read in enumerate(reads, 1) if read == reads[0]]
    assert len(opens) >= 3
    # At the last, the pack is about to be deleted anyway.
    for number in opens[:-1]:
        compact(f"--inject=pread64:error=ENOENT:when={number}")


def test_only_temporary_files_older_than_a_day_are_swept(kdb, pack_dir):
    for name, age in {".kdbfs-a.partial": DAY + 60, ".kdbfs-b.partial": DAY - 60,
                      "notes.partial": 2 * DAY}.items():
        (pack_dir.directory / name).touch()
        os.utime(pack_dir.directory / name, (time.time() - age,) * 2)
    kdb("compact", pack_dir.directory.parent)
    assert sorted(os.listdir(pack_dir.directory)) == [".kdbfs-b.partial", "notes.partial"]


@pytest.mark.parametrize("umask", [0, 0o077])
def test_new_files_keep_the_group_and_are_not_world_writable(kdb, pack_dir, samples, umask):
    group = 1234 if os.getuid() == 0 else max(os.getgroups(), default=os.getgid())
    os.chown(pack_dir.directory, -1, group)
    pack_dir.directory.chmod(0o777)
    pack_dir.publish_each(samples.system)
    kdb("compact", pack_dir.directory, "--drop", samples.conv.path, umask=umask)
    found = [path.stat() for path in (*pack_dir.packs(), pack_dir.directory / "withdrawn")]
    assert [(s.st_gid, stat.S_IMODE(s.st_mode)) for s in found] == [(group, 0o644), (group, 0o664)]


def test_a_dropped_kernel_leaves_every_pack_and_stays_out(kdb, pack_dir, samples, mount):
    pack_dir.publish(samples.system)
    pack_dir.publish([samples.conv.but(code=samples.tuned)])
    other = PackDir(pack_dir.directory.with_name("other"))
    other.publish([samples.spill])
    mnt, rest = mount(pack_dir.directory), tree_of([samples.transpose, samples.spill])

    for typed in (mnt / samples.conv.path, samples.conv.path):
        kdb("compact", pack_dir.directory.parent, "--drop", typed)
        assert (pack_dir.directory / "withdrawn").read_text() == samples.conv.path + "\n"
        assert pack_dir.tree() == rest
    assert not (other.directory / "withdrawn").exists()
    eventually(lambda: read_files(mnt) == rest)

    pack_dir.publish([samples.conv])
    assert "dropped 1" in kdb("compact", pack_dir.directory).stdout
    assert pack_dir.tree() == rest


def test_dropping_the_last_kernel_leaves_no_pack(kdb, pack_dir, samples):
    pack_dir.publish([samples.conv])
    (pack_dir.directory / "withdrawn").write_text("typed/by/hand.co")
    kdb("compact", pack_dir.directory, "--drop", "naive_conv*")
    assert pack_dir.packs() == []
    listed = (pack_dir.directory / "withdrawn").read_text()
    assert listed == f"typed/by/hand.co\n{samples.conv.path}\n"


def test_dropping_a_damaged_kernel_frees_the_rest_of_its_pack(kdb, pack_dir, samples):
    change(pack_dir.publish([samples.conv, samples.spill]), "DELETE FROM objects WHERE id = 1")
    kdb("compact", pack_dir.directory, "--drop", samples.conv.path)
    assert pack_dir.tree() == tree_of([samples.spill])


def test_a_drop_fails_while_a_skipped_pack_serves_the_kernel(kdb, pack_dir, samples):
    bad = pack_dir.publish([samples.conv, samples.spill])
    change(bad, "DELETE FROM objects WHERE id = 1")
    result = kdb("compact", pack_dir.directory, "--drop", samples.spill.path, status=1)
    assert f"{bad}: it still serves" in result.stderr


@pytest.mark.parametrize("typed, message", [("nosuch", "no file matches"), ("gfx942", "3 files")])
def test_a_drop_that_names_no_one_kernel_changes_nothing(kdb, pack_dir, samples, typed, message):
    pack_dir.publish_each(samples.system)
    before = states(pack_dir.directory)
    assert message in kdb("compact", pack_dir.directory.parent, "--drop", typed, status=1).stderr
    assert states(pack_dir.directory) == before


def test_a_drop_holds_against_compactions_that_are_under_way(pack_dir, samples, start_compaction):
    kernels, rng = samples.many(40), random.Random(1)
    for n in range(4):
        pack_dir.publish_each(kernels[n * 10:][:10])
        running = [start_compaction(), start_compaction()]
        time.sleep(rng.uniform(0, 0.02))
        for process in [*running, start_compaction("--drop", kernels[n].path)]:
            finish(process)
        assert pack_dir.tree() == tree_of(kernels[n + 1:n * 10 + 10])


@pytest.mark.parametrize("seed", [1, 2])
def test_compactions_publishers_and_kills_lose_nothing(pack_dir, samples, start_compaction, seed):
    kernels, rng = samples.many(48), random.Random(seed)
    started = time.monotonic()
    pack_dir.publish_each(kernels[:8])
    finish(start_compaction())
    duration = time.monotonic() - started
    for done in range(8, len(kernels), 8):
        pack_dir.publish_each(kernels[done:done + 4])
        victim, *others = [start_compaction() for _ in range(rng.choice([1, 3, 4]))]
        pack_dir.publish_each(kernels[done + 4:done + 8])
        time.sleep(rng.uniform(0, duration))
        victim.kill()
        victim.wait()
        for process in others:
            finish(process)
        assert pack_dir.tree() == tree_of(kernels[:done + 8])
    finish(start_compaction())
    assert list(map(read_pack, pack_dir.packs())) == [in_order(kernels)]


READERS = [
    lambda mnt, kernel: (mnt / kernel.path).read_bytes(),
    lambda mnt, kernel: cache_path(mnt, kernel).read_bytes(),
    lambda mnt, kernel: load(kernel, mnt / DATABASE),
]


def mount_packs(mount, pack_dir, ukdb, writable):
    options = {"userdb": ukdb.parent, "cu": 304} if writable else {"ro": True}
    return mount(pack_dir.directory, cache_size=0, **options)


@pytest.mark.concurrent
@pytest.mark.parametrize("packs, writable", [(8, True), (70, False), (70, True)])
def test_a_mounted_reader_never_loses_a_kernel(pack_dir, samples, mount, ukdb, start_compaction,
                                               packs, writable):
    kernels, stop = samples.many(packs), threading.Event()
    pack_dir.publish_each(kernels)
    mnt = mount_packs(mount, pack_dir, ukdb, writable)

    def read_on(read):
        rng, count = random.Random(packs), 0
        while not stop.is_set():
            kernel = rng.choice(kernels)
            # Else the page cache would answer, and the driver would not be asked.
            with open(mnt / kernel.path, "rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            assert read(mnt, kernel) == kernel.code
            count += 1
        return count

    with ThreadPoolExecutor(len(READERS)) as pool:
        readers = [pool.submit(read_on, read) for read in READERS]
        try:
            for turn in range(3):
                for process in [start_compaction() for _ in range(1 + turn % 2)]:
                    finish(process)
                pack_dir.publish_each(kernel.but(name=f"turn{turn}.o") for kernel in kernels[:4])
        finally:
            stop.set()
        assert all(reader.result() > 0 for reader in readers)
    assert not mnt.log_lines(".kdbz")


@pytest.mark.parametrize("writable", [False, True])
def test_open_files_and_databases_outlast_their_packs(kdb, pack_dir, samples, mount, ukdb,
                                                      writable):
    kernels = samples.many(120)
    pack_dir.publish_each(kernels)
    mnt = mount_packs(mount, pack_dir, ukdb, writable)
    with ExitStack() as stack:
        files = [stack.enter_context(open(mnt / kernel.path, "rb")) for kernel in kernels[::2]]
        db = stack.enter_context(connect(mnt / DATABASE, "ro"))
        kdb("compact", pack_dir.directory)
        assert [file.read() for file in files] == [kernel.code for kernel in kernels[::2]]
        assert [select(db, kernel) for kernel in kernels] == [raw_row(k.code) for k in kernels]


def test_a_program_that_starts_as_a_pack_is_folded_finds_its_kernel(kdb, pack_dir, samples):
    pack_dir.publish_each(samples.many(60))
    pack, rng = pack_dir.publish([samples.spill], "z"), random.Random(3)
    content, started = pack.read_bytes(), time.monotonic()
    kdb("ls", pack_dir.directory)
    duration = time.monotonic() - started
    with ThreadPoolExecutor(1) as pool:
        for turn in range(20):
            (pack_dir.directory / "next").write_bytes(content)
            listing = pool.submit(kdb, "ls", pack_dir.directory)
            time.sleep(rng.uniform(0, duration / 2))
            old, pack = pack, (pack_dir.directory / "next").rename(pack.with_name(f"z{turn}.kdbz"))
            old.unlink()
            assert samples.spill.path in listing.result().stdout
