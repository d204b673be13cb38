"""Damage costs only the files that it touches, and never gives wrong bytes."""

import bz2
import errno
import functools
import os
import random
import re
import shutil
import sqlite3
import struct
from pathlib import Path

import pytest
import zstandard

from damage import PAGE, make_loose_store, make_paged_store, spoil_page, update
from miopen import Kernel, connect, insert, live_rows, load, make_store, md5, save
from support import MIB, fails_with, list_files, noise, read_files, run, tree_of

STRESS = os.environ.get("KDBFS_STRESS") == "1"


def survey(top):
    """Each listed file's bytes, or None where reading it gives EIO."""
    def attempt(path):
        try:
            return path.read_bytes()
        except OSError as error:
            assert error.errno == errno.EIO, error
            return None

    return {name: attempt(Path(top, name)) for name in list_files(top)}


# Each change to a row, and a word of the cause that the log must give.
BAD_ROWS = {
    "kernel_hash = printf('%032d', 0)": "md5",
    "kernel_hash = substr(kernel_hash, 2)": "md5",
    "kernel_hash = NULL": "md5",
    "kernel_hash = 7": "md5",
    "uncompressed_size = uncompressed_size - 1": "longer",
    "uncompressed_size = uncompressed_size + 1": "shorter",
    "uncompressed_size = 0": "md5",
    "uncompressed_size = -1": "limit",
    "uncompressed_size = uncompressed_size + (1 << 32)": "limit",
    "uncompressed_size = NULL": "not a number",
    "uncompressed_size = 'large'": "not a number",
    "uncompressed_size = 0.5": "not a number",
    "kernel_blob = substr(kernel_blob, 1, length(kernel_blob) / 2)": "cut off",
    "kernel_blob = substr(kernel_blob, 1, length(kernel_blob) - 2)": "cut off",
    "kernel_blob = x''": "shorter",
    "kernel_blob = x'', uncompressed_size = 0": "empty",
    "kernel_blob = NULL": "null",
    "kernel_blob = 'text'": "text",
    "kernel_blob = 7": "integer",
}


@pytest.mark.parametrize("codec", ["bzip2", "zstd"])
@pytest.mark.parametrize("owner", ["system", "user"])
def test_a_bad_row_is_eio_with_one_log_line_until_replaced(mount, tmp_path, ukdb, samples, owner,
                                                           codec):
    good, *bad = samples.many(1 + len(BAD_ROWS))
    path = make_loose_store(ukdb if owner == "user" else tmp_path / "gfx942.kdb", bad, codec)
    make_store(path, [good])
    for kernel, change in zip(bad, BAD_ROWS):
        update(path, kernel, change)
    mnt = mount(path, userdb=ukdb)
    for _ in range(2):
        assert survey(mnt) == {good.path: good.code, **{kernel.path: None for kernel in bad}}
    for kernel, cause in zip(bad, BAD_ROWS.values()):
        [line] = mnt.log_lines(kernel.file_name)
        assert str(path) in line and cause in line.split(str(path))[-1]

    for kernel in bad:
        (mnt / kernel).write_bytes(kernel.code)
    assert read_files(mnt) == tree_of([good, *bad])
    assert read_files(mnt.remount()) == tree_of([good, *bad])
    assert [load(kernel, ukdb) for kernel in bad] == [kernel.code for kernel in bad]


def test_a_bad_override_is_not_appended_to_and_can_be_unlinked(mount, store, ukdb, samples):
    make_store(ukdb, [samples.conv.but(code=samples.tuned)])
    update(ukdb, samples.conv, "kernel_hash = ?", md5(b"other"))
    mnt = mount(store, userdb=ukdb)
    with fails_with(errno.EIO), open(mnt / samples.conv, "ab") as file:
        file.write(b"more")
    assert survey(mnt)[samples.conv.path] is None
    (mnt / samples.conv).unlink()
    assert live_rows(ukdb) == {}
    assert read_files(mnt.remount()) == tree_of(samples.system)


@pytest.mark.parametrize("value", ["NULL", "printf('%.*c', (1 << 20) + 1, 'x')"])
@pytest.mark.parametrize("column", ["kernel_name", "kernel_args"])
def test_a_row_with_no_usable_key_is_left_out_with_a_warning(mount, tmp_path, samples, column,
                                                             value):
    path = make_loose_store(tmp_path / "gfx942.kdb", samples.system)
    update(path, samples.conv, f"{column} = {value}")
    mnt = mount(path)
    assert read_files(mnt) == tree_of(samples.system[1:])
    assert len(mnt.log_lines(path, "left out 1 row")) == 1


@functools.cache
def zeros(codec, mebibytes):
    packer = bz2.BZ2Compressor() if codec == "bzip2" else zstandard.ZstdCompressor(1).compressobj()
    return b"".join(packer.compress(bytes(MIB)) for _ in range(mebibytes)) + packer.flush()


def assert_peak_below(mnt, mebibytes):
    peak = int(re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{mnt.pid}/status").read_text())[1])
    print(f"peak RSS: {peak / 1024:.1f} MiB")
    if not os.environ.get("KDBFS_SANITIZE"):  # A sanitizer's own memory would count.
        assert peak * 1024 < mebibytes * MIB


@pytest.mark.parametrize("codec, held, declared, cause, cap", [
    ("bzip2", 48, [1, 4096, MIB], "longer", 24),
    ("zstd", 512, [1, 4096, MIB], "longer", 24),
    ("zstd", 512, [256 * MIB + 1, 512 * MIB, 2**63 - 1], "limit", 24),
    ("zstd", 1, [256 * MIB], "shorter", 24),
    ("zstd", 512, [256 * MIB], "longer", 256 + 24),
], ids=["bzip2", "zstd", "past-the-limit", "overstated", "at-the-limit"])
def test_a_bomb_is_refused_in_bounded_memory(mount, store, samples, codec, held, declared, cause,
                                             cap):
    bombs = samples.many(len(declared))
    make_store(store, bombs)
    for bomb, size in zip(bombs, declared):
        update(store, bomb, "kernel_blob = ?, uncompressed_size = ?", zeros(codec, held), size)
    mnt = mount(store)
    for bomb in bombs:
        with fails_with(errno.EIO), open(mnt / bomb, "rb") as file:
            file.read(1)
        assert len(mnt.log_lines(bomb.file_name, cause)) == 1
    assert (mnt / samples.conv).read_bytes() == samples.conv.code
    assert_peak_below(mnt, cap)


@pytest.mark.parametrize("declared", [4096, 512 * MIB])
def test_a_bomb_inside_a_bundle_is_refused_in_bounded_memory(mount, store, samples, declared):
    stream = zeros("zstd", 512)
    header = struct.pack("<4sHHIIQ", b"CCOB", 2, 1, 24 + len(stream), declared, 0)
    bomb = samples.novel.but(code=header + stream)
    mnt = mount(make_store(store, [bomb]))
    assert (mnt / bomb).read_bytes() == bomb.code
    with fails_with(errno.EIO):
        (mnt / ".elf" / bomb.path).read_bytes()
    assert_peak_below(mnt, 24)


def try_to_write(path, code):
    try:
        path.write_bytes(code)
    except OSError as error:
        assert error.errno == errno.EIO, error
        return False
    return True


def sqlite_can_save(path, kernel):
    """A write through the mount is MIOpen's save, and a search for drafts under the file's path."""
    copy = Path(shutil.copy(path, path.parent.with_name("copy")))
    try:
        save(copy, kernel)
        with connect(copy) as db:
            db.execute("SELECT id FROM kern_db WHERE kernel_name = ?",
                       [kernel.path.partition("/")[2]]).fetchall()
    except sqlite3.DatabaseError:
        return False
    return True


@pytest.mark.parametrize("kind", ["leaf", "internal", "overflow"])
@pytest.mark.parametrize("tree", ["kern_db", "idx_kern_db"])
@pytest.mark.parametrize("owner, read_only, padding", [
    ("system", True, 0), ("system", None, 0), ("user", True, 0), ("user", None, 0),
    ("system", None, 1000), ("user", None, 1000),  # Long keys are listed from the table.
])
def test_a_bad_page_costs_only_the_rows_under_it(mount, store, ukdb, samples, owner, read_only,
                                                 padding, tree, kind):
    args = " -DPAD" * ((padding + 100) // 6)
    kernels = [Kernel("k.o", f"{args} -DN={n}", noise(1600, n)) for n in range(160)]
    path = make_paged_store(ukdb if owner == "user" else store.with_name("gfx942130.kdb"),
                            kernels, "raw")
    offset, under = spoil_page(path, tree, kind)
    assert len(under) < len(kernels) * 0.7
    spared = tree_of(samples.system + [k for n, k in enumerate(kernels) if n not in under])
    before = path.read_bytes()
    # A user database takes writes unless keys were lost, or the write needs the bad page.
    keys_lost = tree == "kern_db" and kind != "overflow"
    writable = not read_only and (owner == "system" or
                                  not keys_lost and sqlite_can_save(path, samples.conv))

    def check():
        assert {name: code for name, code in survey(mnt).items() if code is not None} == spared

    mnt = mount(store.parent, userdb=ukdb, ro=read_only)
    check()
    assert mnt.log_lines(path) or not under
    written = not read_only and try_to_write(mnt / samples.conv, samples.tuned)
    assert written == writable
    if written:
        spared[samples.conv.path] = samples.tuned
        mnt.remount()
        check()
    mnt.stop()
    if owner == "user" and written:
        assert path.read_bytes()[offset:offset + PAGE] == before[offset:offset + PAGE]
    else:
        assert path.read_bytes() == before


RUINS = {
    "noise": lambda data: noise(len(data)),
    "header": lambda data: bytes(100) + data[100:],
    "schema": lambda data: data[:100] + noise(3996) + data[4096:],
    "roots": lambda data: data[:4096] + noise(8192) + data[12288:],
    "cut": lambda data: data[:len(data) // 2],
}


@pytest.mark.parametrize("ruin", RUINS)
@pytest.mark.parametrize("named", ["directory", "file"])
def test_a_ruined_user_database_is_kept_and_the_system_kernels_stay(mount, store, ukdb, samples,
                                                                    ruin, named):
    ruined = RUINS[ruin](make_store(ukdb, samples.many(5)).read_bytes())
    ukdb.write_bytes(ruined)
    mnt = mount(store, userdb=ukdb if named == "file" else ukdb.parent, cu=304)
    assert mnt.log_lines(ukdb)
    assert not try_to_write(mnt / samples.conv, samples.tuned)
    assert read_files(mnt) == tree_of(samples.system)
    assert ukdb.read_bytes() == ruined

    ukdb.rename(ukdb.with_name("saved"))
    assert try_to_write(mnt / samples.conv, samples.tuned)
    mnt.stop()
    assert load(samples.conv, ukdb) == samples.tuned
    assert ukdb.with_name("saved").read_bytes() == ruined


def of_a_later_sqlite(ukdb):
    with open(ukdb, "r+b") as file:
        file.seek(44)  # The schema format number.
        file.write(struct.pack(">I", 5))
    return []


def on_a_failing_disk(ukdb):
    """The headers can be read, and the pages after them cannot."""
    return ["strace", "-fqq", "-o", os.devnull, "-P", ukdb, "-e", "trace=pread64",
            "-e", "inject=pread64:error=EIO:when=4+"]


@pytest.mark.parametrize("trouble", [of_a_later_sqlite, on_a_failing_disk])
def test_trouble_that_is_not_damage_costs_no_database(kdbfs, environment, store, ukdb, samples,
                                                      trouble):
    wrapper = trouble(make_store(ukdb, samples.many(3)))
    before = ukdb.read_bytes()
    environment["ASAN_OPTIONS"] += ":detect_leaks=0"  # It cannot work under strace.
    result = run(*wrapper, kdbfs.with_name("kdb"), "run", "--no-fuse", "--tag", "t", "--source",
                 store, "--userdb", ukdb.parent, "true", env=environment)
    assert "damaged" not in result.stderr
    assert ukdb.read_bytes() == before
    assert not list(ukdb.parent.glob(f"{ukdb.name}.*"))


@pytest.mark.stress
@pytest.mark.parametrize("suffix", [".kdb", ".ukdb"])
def test_a_flipped_byte_never_gives_a_crash_a_hang_or_wrong_bytes(mount, tmp_path, suffix):
    """Each flip is in its own copy of the store, under its own arch, so one mount tries many."""
    kernels = [Kernel(f"k{n}.o", f" -DN={n} -DPADDING=1", noise(60 + 50 * n, n) * (1 + n % 2))
               for n in range(16)]
    path = make_paged_store(tmp_path / f"whole{suffix}", kernels[:8], "miopen")
    with connect(path) as db:
        for kernel in kernels[8:]:
            insert(db, kernel, "zstd")
    whole = path.read_bytes()
    chance = random.Random(suffix)
    offsets = range(len(whole)) if STRESS else chance.sample(range(len(whole)), 200)
    archs = [f"gfx{number}" for number in range(900, 1000)]
    (copies := tmp_path / "copies").mkdir()
    lost = 0
    for start in range(0, len(offsets), len(archs)):
        flips = dict(zip(archs, offsets[start:]))
        for old in copies.iterdir():
            old.unlink()
        for arch, offset in flips.items():
            flipped = bytearray(whole)
            flipped[offset] ^= chance.choice([1 << chance.randrange(8), chance.randrange(1, 256)])
            (copies / f"{arch}_64{suffix}").write_bytes(flipped)
        mnt = mount(copies, userdb=copies if suffix == ".ukdb" else tmp_path / "user")
        for arch, offset in flips.items():
            print(f"{arch}: byte {offset}")
            found = survey(mnt / arch) if (mnt / arch).exists() else {}
            for kernel in kernels:
                code = found.pop(kernel.but(arch=arch).path.removeprefix(f"{arch}/"), None)
                assert code in (None, kernel.code)
                lost += code is None
            # No checksum covers a key, so a kernel can turn up whole under another name.
            assert set(found.values()) <= {None, *(kernel.code for kernel in kernels)}
        mnt.stop()
    print(f"{len(offsets)} flips cost {lost} of {len(offsets) * len(kernels)} files")
    assert 0 < lost < 2 * len(offsets)
