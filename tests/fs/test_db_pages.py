"""The pages of a computed database are valid at every size, and cost only what is read."""

import os
import random
import re
from pathlib import Path

import pytest

from miopen import Kernel, connect, create_table, encode, make_store, md5
from support import MIB, list_files, noise, opened
from views import DATABASE, assert_holds, assert_intact, raw_row, select

# From SQLite's file format, for 4 KiB pages: what an overflow page holds, the most that a table's
# cell and an index's cell hold by themselves, and the least that either keeps.
PAGE = 4096
OVERFLOW = PAGE - 4
TABLE_LOCAL = PAGE - 35
INDEX_LOCAL = (PAGE - 12) * 64 // 255 - 23
LEAST_LOCAL = (PAGE - 12) * 32 // 255 - 23
# The lengths at which a column's type grows by a byte.
TYPE_STEPS = [58, 8186]


def up_to(limits, span):
    """The sizes just below each limit, and a few past it. `span` covers the rest of a record."""
    return sorted({size for limit in limits for size in range(max(0, limit - span), limit + 3)})


def fast_store(path, kernels):
    """A zstd store in which equal objects are compressed once."""
    contents = {code: (*encode(code, "zstd" if code else "raw"), md5(code))
                for code in {kernel.code for kernel in kernels}}
    path.parent.mkdir(exist_ok=True)
    with connect(path, "rwc") as db:
        db.execute("PRAGMA synchronous=OFF")
        db.execute("BEGIN")
        create_table(db)
        db.executemany("INSERT INTO kern_db(kernel_name, kernel_args, kernel_blob, "
                       "uncompressed_size, kernel_hash) VALUES(?, ?, ?, ?, ?)",
                       ((k.name, k.args, *contents[k.code]) for k in kernels))
        db.execute("COMMIT")
    return path


def patterned(size, seed):
    """Compresses to nearly nothing. The period is a prime, so a misplaced page shows."""
    return (noise(10_007, seed) * (size // 10_007 + 1))[:size]


def peak_memory(mount):
    status = Path(f"/proc/{mount.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) * 1024


def object_sizes():
    limits = [*TYPE_STEPS, 128, 16384, TABLE_LOCAL, TABLE_LOCAL + OVERFLOW, LEAST_LOCAL + OVERFLOW,
              LEAST_LOCAL + 2 * OVERFLOW]
    return [Kernel("k.o", f"{size:05}", noise(size, size)) for size in up_to(limits, 60)]


def key_sizes():
    limits = [*TYPE_STEPS, 128, INDEX_LOCAL, INDEX_LOCAL + OVERFLOW, LEAST_LOCAL + OVERFLOW,
              TABLE_LOCAL, 16384]
    sizes = [*up_to(limits, 20), 100_000]
    return ([Kernel("k.o", "a" * size, b"%d" % size) for size in sizes]
            + [Kernel("n" * size + ".o", "", b"%d" % size) for size in sizes])


@pytest.mark.parametrize("sweep", [object_sizes, key_sizes])
def test_sizes_around_each_overflow_threshold_are_served(mount, tmp_path, sweep):
    kernels = sweep()
    assert_holds(mount(fast_store(tmp_path / "gfx942.kdb", kernels)) / DATABASE, kernels)


def test_a_damaged_kernel_of_any_size_leaves_the_pages_intact(mount, tmp_path):
    kernels = object_sizes()
    with connect(store := fast_store(tmp_path / "gfx942.kdb", kernels)) as db:
        db.execute("UPDATE kern_db SET kernel_hash = printf('%032d', 0)")
    assert_holds(mount(store) / DATABASE, [kernel.but(code=b"") for kernel in kernels])


@pytest.mark.parametrize("args_size, counts", [
    (990, [*range(32), *range(122, 128)]),  # Four keys to a page: the index gets four levels.
    (2000, [7, 8, 9, 10, 63, 64, 65, 80, 81, 82]),
    (8, [*range(212, 222), 359, 360, 361, 720, 721]),
], ids=["widest-keys", "overflowing-keys", "short-keys"])
def test_row_counts_around_page_boundaries_are_served(mount, tmp_path, args_size, counts):
    stores = {
        f"gfx{800 + n}": [Kernel("k.o", f"{i}".ljust(args_size), b"%d" % i) for i in range(count)]
        for n, count in enumerate(counts)
    }
    for arch, kernels in stores.items():
        fast_store(tmp_path / f"{arch}.kdb", kernels)
    mnt = mount(tmp_path)
    for arch, kernels in stores.items():
        assert_holds(mnt / f".miopen/db/{arch}.kdb", kernels)


@pytest.mark.stress
@pytest.mark.parametrize("seed", range(40 if os.environ.get("KDBFS_STRESS") == "1" else 2))
def test_random_keys_and_objects_are_served(mount, tmp_path, seed):
    rng = random.Random(seed)

    def text(most):
        data = bytes(rng.choices(b"ab /%\n'\x7f\x80\xc3\xa9\xff", k=int(most ** rng.random())))
        return os.fsdecode(data)

    keys = sorted({(text(400) + rng.choice([".o", ""]), text(6000)) for _ in range(400)})
    kernels = [Kernel(*key, rng.randbytes(int(30_000 ** rng.random()) - 1)) for key in keys]
    store = make_store(tmp_path / "gfx942.kdb", rng.sample(kernels, len(kernels)), codec="raw")
    assert_holds(mount(store) / DATABASE, kernels)


def test_a_blob_is_decoded_only_when_its_pages_are_read(mount, tmp_path, environment):
    kernels = [Kernel("k.o", f"{n:03}", patterned(MIB // 2, n)) for n in range(60)]
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    mnt = mount(fast_store(tmp_path / "system/gfx942.kdb", kernels), env={"TMPDIR": scratch})
    before = mnt.stats()["decodes"]
    assert (mnt / DATABASE).stat().st_size > 30 * MIB
    assert mnt.stats()["decodes"] == before
    with connect(mnt / DATABASE, "ro") as db:
        assert select(db, kernels[30]) == raw_row(kernels[30].code)
        # The kernel's read-ahead touches the first row, and the neighbours of the one asked for.
        assert 1 <= mnt.stats()["decodes"] - before <= 4
        held = [os.readlink(link) for link in Path(f"/proc/{mnt.pid}/fd").iterdir()]
    assert [name for name in held if name.endswith("(deleted)")] == []
    assert list_files(tmp_path) == ["system/gfx942.kdb"] and list_files(environment["HOME"]) == []


def test_pages_are_the_same_in_whatever_order_they_are_read(mount, tmp_path, samples):
    mnt = mount(fast_store(tmp_path / "gfx942.kdb", samples.many(100, 2000)), cache_size="64K")
    whole = (mnt / DATABASE).read_bytes()
    offsets = range(0, len(whole) + PAGE, 3001)
    with opened(mnt.remount() / DATABASE, os.O_RDONLY) as fd:
        os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_RANDOM)
        for offset in random.Random(0).sample(offsets, len(offsets)):
            assert os.pread(fd, 3001, offset) == whole[offset:offset + 3001]


@pytest.mark.slow
def test_100_000_rows_are_served(mount, tmp_path):
    kernels = [Kernel(f"k{n % 50}.o", f" -DN={n}", b"%d" % (n % 1009)) for n in range(100_000)]
    assert_holds(mount(fast_store(tmp_path / "gfx942.kdb", kernels)) / DATABASE, kernels)


@pytest.mark.slow
def test_an_object_of_100_mb_is_served(mount, tmp_path, samples):
    kernels = [*samples.system, samples.novel.but(code=patterned(100 * 10**6, 0))]
    mnt = mount(fast_store(tmp_path / "gfx942.kdb", kernels))
    with connect(mnt / DATABASE, "ro") as db:
        assert [k for k in kernels if select(db, k) != raw_row(k.code)] == []
        assert_intact(db)
    # It is larger than the cache, and must still not be decoded again for each read.
    assert mnt.stats()["decodes"] <= 3 * len(kernels)


@pytest.mark.slow
def test_a_file_over_1_gib_skips_the_lock_byte_page_in_little_memory(mount, tmp_path):
    objects = [patterned(2 * MIB + n, n) for n in range(7)]
    expected = {code: raw_row(code) for code in objects}
    kernels = [Kernel("k.o", f"{n:03}", objects[n % 7]) for n in range(520)]
    mnt = mount(fast_store(tmp_path / "gfx942.kdb", kernels), cache_size="8M")
    with opened(mnt / DATABASE, os.O_RDONLY) as fd, connect(mnt / DATABASE, "ro") as db:
        assert os.fstat(fd).st_size > 1030 * MIB
        assert [k for k in kernels if select(db, k) != expected[k.code]] == []
        assert_intact(db)
        assert os.pread(fd, PAGE, 1024 * MIB) == bytes(PAGE)
    assert peak_memory(mnt) < 128 * MIB
