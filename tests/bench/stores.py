"""Generates large stores in MIOpen's format. The same shape always gives the same rows."""

import bz2
import os
import random
import sqlite3
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

import miopen
from mounting import BUILD, KERNELS

ARCH = "gfx942"
SOURCES = ["naive_conv.cpp", "batched_transpose.cpp", "MIOpenConvDirUni.cl", "conv1x1u.s",
           "MIOpenBatchNormFwdTrainSpatial.cl", "MIOpenIm2d2Col.cl"]
# Compressing an object for every row would take minutes. Rows take turns with this many, which
# is still twice what the default cache holds.
DISTINCT_OBJECTS = 3500
# Instructions drawn from this many words compress to about a third, as AMD's kernels do.
VOCABULARY = 200

# kernel_blob, kernel_hash and uncompressed_size.
Content = tuple[bytes, str, int]


@dataclass(frozen=True)
class Shape:
    kernels: int
    args_bytes: int
    file_bytes: int


def keys(shape: Shape) -> Iterator[tuple[str, str]]:
    """Distinct keys, in an order that has nothing to do with the index's."""
    rng = random.Random(shape.args_bytes)
    tail = f" -mcpu={ARCH}"
    for number in rng.sample(range(shape.kernels), shape.kernels):
        args = f" -DMIOPEN_USE_FP32=1 -DPROBLEM={number}"
        while len(args) < shape.args_bytes:
            args += f" -DTILE_PARAMETER_{len(args)}={rng.randrange(256)}"
        yield rng.choice(SOURCES) + ".o", args[:shape.args_bytes - len(tail)] + tail


def content(seed: int, size: int) -> Content:
    """A sample code object, lengthened to about `size` bytes with made-up instructions."""
    rng = random.Random(seed)
    code = (KERNELS / ARCH / "naive_conv.co").read_bytes()
    words = [rng.randbytes(4) for _ in range(VOCABULARY)]
    count = max(1, round((size - len(code)) * rng.uniform(0.5, 1.5) / 4))
    code += b"".join(rng.choices(words, k=count))
    return bz2.compress(code), miopen.md5(code), len(code)


def fill(db: sqlite3.Connection, rows: Iterable[tuple[tuple[str, str], Content]]) -> int:
    """Returns the size of the database."""
    miopen.create_table(db)
    with db:
        db.executemany("INSERT INTO kern_db VALUES(NULL, ?, ?, ?, ?, ?)",
                       (key + value for key, value in rows))
    return int(db.execute("SELECT page_count * page_size FROM pragma_page_count, "
                          "pragma_page_size").fetchone()[0])


def object_size(shape: Shape) -> int:
    """Finds by trial the mean object size at which the file comes out near its wanted size."""
    trial_keys = list(islice(keys(shape), 100))
    size = 50_000
    for _ in range(3):
        contents = [content(seed, size) for seed in range(len(trial_keys))]
        with closing(sqlite3.connect(":memory:")) as db:
            row_bytes = fill(db, zip(trial_keys, contents)) / len(trial_keys)
        ratio = sum(raw for _, _, raw in contents) / sum(len(blob) for blob, _, _ in contents)
        size = max(0, round(size + (shape.file_bytes / shape.kernels - row_bytes) * ratio))
    return size


def generated(shape: Shape) -> Path:
    """The store's path under the build directory. It is kept for the next run."""
    directory = BUILD / "bench" / f"{shape.kernels}-{shape.args_bytes}-{shape.file_bytes}"
    path = directory / f"{ARCH}.kdb"
    if path.exists():
        return path

    print(f"Generating {path}", flush=True)
    size = object_size(shape)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        seeds = range(min(shape.kernels, DISTINCT_OBJECTS))
        contents = list(pool.map(lambda seed: content(seed, size), seeds))

    directory.mkdir(parents=True, exist_ok=True)
    unfinished = directory / "unfinished"
    unfinished.unlink(missing_ok=True)
    with closing(sqlite3.connect(unfinished)) as db:
        db.execute("PRAGMA journal_mode=OFF")
        fill(db, zip(keys(shape), cycle(contents)))
    return unfinished.rename(path)


def warm(path: Path) -> None:
    """Brings the whole file into the page cache."""
    with path.open("rb", buffering=0) as file:
        while file.read(1 << 20):
            pass


def evict(path: Path) -> None:
    """Drops the file from the page cache. Unlike drop_caches, this needs no privilege."""
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
