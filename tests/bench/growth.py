"""The parts of `make bench` on many kernels in many stores: growth, and peak memory."""

import json
import random
import sqlite3
import statistics
import time
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import miopen
import report
import stores
from clients import Tally, checksum, time_files
from inputs import kept, write_list
from mounting import BUILD, mounted
from session import Session

# Raw and tiny, yet 300,000 of them overfill the cache.
CODE_BYTES = 256
ARGS_BYTES = 120
READ_ONE_IN = 10
GROWTH_LIMIT = 1.5
MEMORY_LIMIT = 300


@dataclass(frozen=True)
class Crowd:
    """Kernels with distinct args, dealt out over the stores of one directory."""

    kernels: int
    stores: int

    def __str__(self) -> str:
        return f"{self.kernels:,} in {self.stores:,} store{'s' * (self.stores > 1)}"

    def write(self, directory: Path) -> None:
        rng = random.Random(0)
        kernels = [miopen.Kernel(rng.choice(list(miopen.SOLVERS)) + ".o", args,
                                 rng.randbytes(CODE_BYTES))
                   for _, args in stores.keys(stores.Shape(self.kernels, ARGS_BYTES, 0))]
        (directory / "stores").mkdir(parents=True)
        for number in range(self.stores):
            path = directory / "stores" / f"{stores.ARCH}-part-{number}.kdb"
            with closing(sqlite3.connect(path)) as db:
                db.executescript("PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF")
                stores.fill(db, (((k.name, k.args), (k.code, miopen.md5(k.code), 0))
                                 for k in kernels[number::self.stores]))
        sample = rng.sample(kernels, max(1, self.kernels // READ_ONE_IN))
        write_list(directory / "sample", (kernel.path for kernel in sample))
        (directory / "tallies").write_text(json.dumps({
            name: [len(group), sum(checksum(k.file_name, k.code) for k in group)]
            for name, group in [("all", kernels), ("sample", sample)]}))

    @property
    def directory(self) -> Path:
        return kept(BUILD / "bench" / f"crowd-{self.kernels}-{self.stores}", self.write)

    def tally(self, name: str) -> Tally:
        return Tally(*json.loads((self.directory / "tallies").read_text())[name])

    def warmed(self) -> Path:
        for store in (self.directory / "stores").iterdir():
            stores.warm(store)
        return self.directory / "stores"


def scaling(session: Session) -> report.Table:
    crowds = [Crowd(session.scaled(kernels), count) for count in (1, max(2, session.scaled(1000)))
              for kernels in (30_000, 300_000)]
    reads: dict[str, list[float]] = {str(crowd): [] for crowd in crowds}
    peaks: dict[str, list[float]] = {str(crowd): [] for crowd in crowds}
    with session.mount(Crowd(1, 1).warmed()) as mount:
        idle = mount.peak_memory()

    def run(crowd: Crowd) -> float:
        source, sample = crowd.warmed(), crowd.directory / "sample"
        start = time.perf_counter()
        with session.mount(source) as mount:
            mounting = (time.perf_counter() - start) / crowd.kernels
            listing = time_files(Tally(crowd.kernels, crowd.kernels * CODE_BYTES), "stat",
                                 mount.root)
            reads[str(crowd)].append(time_files(crowd.tally("sample"), "read", mount.root, sample))
            peaks[str(crowd)].append(max(1, mount.peak_memory() - idle) / crowd.kernels)
        return mounting + listing

    listings = session.race({str(crowd): partial(run, crowd) for crowd in crowds})

    def medians(name: str) -> list[float]:
        return [listings[name].median, statistics.median(reads[name]),
                statistics.median(peaks[name])]

    rows: list[dict[str, str]] = []
    for name, listing in listings.items():
        growth = [figure / base for figure, base in zip(medians(name), medians(str(crowds[0])))]
        rows.append({
            "kernels": name,
            "mount, list, stat (µs)": listing.text("µs"),
            "read (µs)": report.Timing(reads[name]).text("µs"),
            "memory (bytes)": f"{statistics.median(peaks[name]):.0f}",
            "growth of each": ", ".join(f"{factor:.2f}" for factor in growth),
            "target": report.verdict(max(growth), GROWTH_LIMIT) if rows else "",
        })
    return report.Table(f"For each kernel, as the stores grow; the limit is {GROWTH_LIMIT} times "
                        "the first row", rows)


def memory(session: Session) -> report.Table:
    """With no cache for decoded kernels, all that grows is what the driver keeps for each."""
    def peak(crowd: Crowd, mode: str | None) -> int:
        with mounted(crowd.warmed(), "ro,cache_size=0", session.driver) as mount:
            if mode:
                time_files(crowd.tally("all"), mode, mount.root)
            return mount.peak_memory()

    rows = []
    crowd = Crowd(session.scaled(300_000), 1)
    for title, mode in {"mounted": None, "every kernel read": "walk"}.items():
        each = (peak(crowd, mode) - peak(Crowd(1, 1), mode)) / crowd.kernels - ARGS_BYTES
        rows.append({"state": title, "bytes": f"{each:.0f}", "limit": str(MEMORY_LIMIT),
                     "target": report.verdict(each, MEMORY_LIMIT)})
    return report.Table(f"Peak memory for each of {crowd.kernels:,} kernels, beyond its args", rows)
