"""A start costs what the job touches, and is no less careful. Bytes count, not time."""

import ctypes
import mmap
import os
import shutil
import struct
import sys
from pathlib import Path

import pytest

from damage import update
from launcher import BUILDS, ROUTES, kdb_fixture, warnings  # noqa: F401
from miopen import connect, live_rows, load, make_store, save
from support import MIB, eventually, noise, run
from usage import bulky, bytes_read, recorded, use_digest

BULK = 12 * MIB
PAGE = 4096


@pytest.fixture
def bulk(samples):
    return bulky(samples, 48, BULK // 48)


@pytest.fixture
def reads(kdb):
    """What a warm job reads beyond one that has no store to speak of."""
    def measure(*options, count=3):
        before = bytes_read()
        assert kdb.compiles("stock", count, *options) == 0
        return bytes_read() - before - least

    kdb.install("stock")
    start = bytes_read()
    kdb.compiles("stock", 3, "--userdb", kdb.top / "baseline")
    least = bytes_read() - start
    return measure


def cached_pages(file, offset, count):
    with mmap.mmap(file.fileno(), count * PAGE, mmap.MAP_PRIVATE, offset=offset) as mapped:
        address, flags = ctypes.addressof(ctypes.c_char.from_buffer(mapped)), bytearray(count)
        assert ctypes.CDLL(None).mincore(ctypes.c_void_p(address), ctypes.c_size_t(len(mapped)),
                                         (ctypes.c_char * count).from_buffer(flags)) == 0
    return sum(flag & 1 for flag in flags)


def serve(kdb, *options):
    """Starts a job that only waits. Gives it, and the store that its MIOpen would open."""
    library = kdb.install("stock") / "lib/libMIOpen.so"
    process, directory = kdb.start("--miopen", library, *options, "sh", "-c",
                                   'echo "$MIOPEN_SYSTEM_DB_PATH"; cat')
    return process, Path(directory, "gfx942130.kdb")


@pytest.mark.parametrize("place", ["system", "system without FUSE", "source", "own cache"])
def test_a_first_run_reads_keys_and_no_other_kernel(kdb, reads, samples, bulk, place):
    system = kdb.install("stock") / "share/miopen/db/gfx942.kdb"
    store = {"source": kdb.top / "gfx942.kdb", "own cache": kdb.own_cache / "gfx942130.ukdb"}
    make_store(store.get(place, system), bulk + samples.many(3), "raw")
    options = {"source": ["--source", store["source"]], "system without FUSE": ["--no-fuse"]}
    assert reads(*options.get(place, [])) < BULK / 8


def leaves_of(image):
    """Where the rows start, in an image whose table has one interior page."""
    with connect(image, "ro") as db:
        (root,) = db.execute("SELECT rootpage FROM sqlite_master WHERE type = 'table'").fetchone()
    with open(image, "rb", buffering=0) as file:
        page = os.pread(file.fileno(), PAGE, (root - 1) * PAGE)
    cells = struct.unpack_from(f">{int.from_bytes(page[3:5], 'big')}H", page, 12)
    return [(struct.unpack_from(">I", page, at)[0] - 1) * PAGE for at in (*cells, 8)]


def test_reading_a_kernels_first_page_brings_the_others_with_it(kdb, bulk):
    _, image = serve(kdb, "--source", make_store(kdb.top / "gfx942.kdb", bulk, "raw"))
    start, pages = leaves_of(image)[-1], len(bulk[0].code) // PAGE
    with open(image, "rb", buffering=0) as file:
        assert cached_pages(file, start, pages) == 0
        os.pread(file.fileno(), PAGE, start)
        assert cached_pages(file, start, pages) == pages


CROWD = """
import os, sys, threading
offsets = [int(leaf) + second for leaf in sys.argv[2:] for second in (0, 4096)]
gate = threading.Barrier(len(offsets), lambda: os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED))
fd = os.open(sys.argv[1], os.O_RDONLY)

def read(offset):
    for _ in range(10):
        gate.wait()
        assert len(os.pread(fd, 4096, offset)) == 4096
    os.write(1, b".")

for offset in offsets:
    threading.Thread(target=read, args=[offset]).start()
"""


def test_readers_of_first_and_second_pages_never_wait_for_each_other_for_good(kdb, bulk):
    _, image = serve(kdb, "--source", make_store(kdb.top / "gfx942.kdb", bulk, "raw"))
    assert run(sys.executable, "-c", CROWD, image, *leaves_of(image)).stdout == "." * 2 * len(bulk)


def test_miopen_gets_the_bare_jobs_own_store_until_there_is_more_to_serve(kdb, samples):
    first, second = samples.many(2)
    system = make_store(kdb.install("stock") / "share/miopen/db/gfx942.kdb", [first])
    make_store(kdb.top / "u/gfx942130.ukdb", [samples.novel])
    _, store = serve(kdb, "--userdb", kdb.top / "u")
    assert store.resolve() == system and "gfx942.kdb" in os.listdir(store.parent)
    make_store(system.with_name("gfx942_38.kdb"), [second])
    eventually(lambda: not store.is_symlink())
    assert [load(kernel, store) for kernel in (first, second)] == [first.code, second.code]


def test_a_large_store_serves_every_size_and_a_damaged_row_is_a_miss(kdb, samples, bulk):
    sizes = [0, 1, 3000, 4096, 8184, 70_000, 3 * MIB]
    sized = [samples.conv.but(args=f" -DSIZE={size}", code=noise(size)) for size in sizes]
    source = make_store(kdb.top / "gfx942.kdb", bulk + sized + samples.system, "raw")
    update(source, samples.spill, "kernel_blob = x'00'")
    process, store = serve(kdb, "--source", source)
    assert [load(kernel, store) or b"" for kernel in sized] == [kernel.code for kernel in sized]
    assert load(samples.spill, store) is None and load(samples.conv, store) == samples.conv.code
    with connect(store, "ro") as db:
        assert db.execute("SELECT count(*) FROM kern_db").fetchone() == (48 + len(sizes) + 3,)
    assert f"{samples.spill.path}: {source}: " in process.communicate()[1]


def test_a_store_that_is_rewritten_under_an_open_image_still_serves(kdb, samples, bulk):
    source = make_store(kdb.top / "gfx942.kdb", bulk + samples.system, "raw")
    _, store = serve(kdb, "--source", source)
    with connect(store, "ro") as db:
        shutil.copyfile(make_store(kdb.top / "new/gfx942.kdb", samples.system[::-1]), source)
        found = db.execute("SELECT kernel_blob FROM kern_db WHERE kernel_name = ?",
                           [samples.spill.name]).fetchone()
    assert found == (samples.spill.code,)


@pytest.mark.parametrize("spoil", [lambda data: data[:len(data) // 2], lambda data: b"",
                                   lambda data: data[:48] + b"\xff" * (len(data) - 48)],
                         ids=["cut", "empty", "overwritten"])
def test_an_index_is_kept_and_is_made_again_when_it_is_spoilt(kdb, samples, spoil):
    source = make_store(kdb.top / "gfx942.kdb", samples.many(3))
    assert kdb.compiles("stock", 3, "--source", source) == 0
    [index] = kdb.users.rglob("*.index")
    made, data = index.stat(), index.read_bytes()
    assert kdb.compiles("stock", 3, "--source", source) == 0
    assert index.stat().st_mtime_ns == made.st_mtime_ns
    index.write_bytes(spoil(data))
    assert kdb.compiles("stock", 3, "--source", source) == 0 and index.read_bytes() == data


@ROUTES
def test_a_large_userdb_is_read_once_and_then_only_its_new_rows(kdb, reads, samples, bulk, route):
    options = ["--userdb", kdb.top / "u", *route]
    database = make_store(kdb.top / "u/gfx942130.ukdb", bulk + samples.many(3), "raw")
    assert reads(*options) > BULK > reads(*options) * 8
    before = bytes_read()
    assert ": compiled 2 kernels" in kdb.client("stock", 5, *options).stderr
    assert bytes_read() - before < BULK / 2 and reads(*options, count=5) < BULK / 8

    damaged = samples.many(6)[5]
    save(database, damaged)
    update(database, damaged, "kernel_hash = printf('%032d', 0)")
    result = kdb.client("stock", 6, *options)
    assert result.stdout == "compiles=1\n" and "set-aside" in warnings(result.stderr)[0]


def test_damage_to_an_old_row_of_a_large_userdb_ends_one_job_at_most(kdb, samples, bulk):
    options = ["--userdb", kdb.top / "u"]
    database = make_store(kdb.top / "u/gfx942130.ukdb", bulk + samples.many(3), "raw")
    assert kdb.compiles("stock", 3, *options) == 0
    update(database, samples.many(1)[0], "kernel_hash = printf('%032d', 0)")
    kdb("run", *options, kdb.install("stock") / "bin/client", "gfx942", 304, 3, check=False)
    assert kdb.compiles("stock", 3, *options) <= 1 and len(live_rows(database)) == len(bulk) + 3


def test_df_works_on_a_mount_that_has_read_no_key_yet(kdb, samples):
    make_store(kdb.install("stock") / "share/miopen/db/gfx942.kdb", samples.system)
    _, store = serve(kdb)
    space = os.statvfs(store.parent)
    assert space.f_files - space.f_ffree == len(samples.system)


def test_the_user_database_is_held_open_only_while_the_job_loads(kdb, samples):
    database = make_store(kdb.top / "u/gfx942130.ukdb", samples.many(9))
    os.utime(database, (1e9, 1e9))
    process, _ = serve(kdb, "--userdb", database.parent)
    eventually(Path(f"{database}-shm").exists)
    save(database, samples.novel)
    eventually(lambda: not Path(f"{database}-wal").exists())
    assert len(live_rows(shutil.copyfile(database, kdb.top / "copy.ukdb"))) == 10
    process.communicate()
    assert not list(database.parent.glob("*.ukdb-*"))


@ROUTES
@pytest.mark.parametrize("variant", BUILDS)
def test_a_run_records_the_kernels_that_it_compiled_or_loaded(kdb, samples, variant, route):
    userdb, kernels = kdb.top / "u", samples.many(4)
    assert kdb.compiles(variant, 4, "--userdb", userdb, *route) == 4
    assert set(recorded(userdb / ".run")) == set(map(use_digest, kernels))
    shutil.rmtree(userdb / ".run/.use")
    assert kdb.compiles(variant, 2, "--userdb", userdb, *route) == 0
    # A build that hides its symbols loads from its own database unseen.
    seen = [] if variant == "stock-2026" else kernels[:2]
    assert set(recorded(userdb / ".run")) == set(map(use_digest, seen))


def test_noting_use_passes_an_exception_on_and_respects_a_limit_on_file_sizes(kdb, samples):
    client = kdb.install("stock") / "bin/client"
    make_store(kdb.top / "stock/share/miopen/db/gfx942.kdb", samples.many(1))
    thrown = kdb("run", client, "gfx942", 304, 1, env={"STANDIN_THROW": "1"}, check=False)
    assert thrown.returncode == 1 and "MIOpen stand-in: " in thrown.stderr
    fill = "import os; os.truncate(os.environ['KDBFS_AUDIT_RECORDS'] + '/used', 1 << 20)"
    script = f'"$0" gfx942 304 1; {sys.executable} -c "{fill}"; ulimit -f 1000; "$0" gfx942 304 1'
    result = kdb("run", "--miopen", kdb.top / "stock/lib/libMIOpen.so", "sh", "-c", script, client)
    assert result.stdout == "compiles=0\n" * 2
