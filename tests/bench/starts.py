"""What `kdb run` adds to a warm job of the real MIOpen: time, reads and memory."""

import os
import re
import shutil
import sqlite3
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import miopen
import report
import stores
from clients import require
from inputs import Inputs, write_list
from mounting import BUILD
from stores import ARCH, Shape

Key = tuple[str, str]
USER_DATABASE = f"{ARCH}130.ukdb"
SUFFIX = f" -mcpu={ARCH}"
RANKS = 8
# The rows of a user's cache take about this much, as AMD's do.
ROW_BYTES = 6500
MB = 10**6


@dataclass(frozen=True)
class Job:
    """The client of one installation in one home, bare or with these options of `kdb run`."""

    prefix: Path
    home: Path
    options: Sequence[str | Path] | None = None
    one_core: bool = False

    def start(self, *problems: str) -> "subprocess.Popen[str]":
        under: list[str | Path] = []
        if self.options is not None:
            under = [BUILD / "kdb", "run", "--quiet", *self.options, "--"]
        if self.one_core:
            under = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0))), *under]
        self.home.mkdir(exist_ok=True)
        return subprocess.Popen(
            [*under, self.prefix / "bin/client", *problems], text=True, stdin=subprocess.PIPE,
            stdout=subprocess.PIPE, env={"PATH": os.environ["PATH"], "HOME": str(self.home)})

    def time(self, keys: Path) -> float:
        """A kernel that is missed cannot be compiled, so the client then fails."""
        start = time.perf_counter()
        with self.start(f"load:{keys}") as process:
            output, _ = process.communicate()
        require(process.returncode == 0 and output == f"load:{keys}\n", f"{self}: it failed")
        return time.perf_counter() - start


def bytes_read() -> int:
    """By this process, and by all that it and they have waited for."""
    return int(Path("/proc/self/io").read_text().split()[1])


def kdbs_memory(pid: int) -> int:
    """The proportional set size of a process and its descendants, without the job's own."""
    process = Path(f"/proc/{pid}")
    if (process / "comm").read_text() == "client\n":
        return 0
    size = int(re.findall(r"^Pss: *(\d+)", (process / "smaps_rollup").read_text(), re.M)[0]) * 1024
    return size + sum(kdbs_memory(int(child))
                      for child in (process / f"task/{pid}/children").read_text().split())


def keys_of(store: Path) -> list[Key]:
    with closing(sqlite3.connect(f"file:{store}?mode=ro", uri=True)) as db:
        return db.execute("SELECT kernel_name, kernel_args FROM kern_db ORDER BY id").fetchall()


class Site:
    def __init__(self, top: Path, shrink: int) -> None:
        self.top = top
        self.system = stores.generated(Shape(30_000 // shrink, 120, 600 * MB // shrink))
        self.user = stores.generated(Shape(20_000 // shrink, 400, 20_000 // shrink * ROW_BYTES))
        self.others = Inputs(None, 2000 // shrink).store
        self.prefix = self.install("rocm", self.system)
        # MIOpen makes its directory, and so tells its version.
        probe = Job(self.prefix, top / "probe")
        probe.time(self.key_list("one", keys_of(self.system)[:1]))
        (database,) = probe.home.rglob(USER_DATABASE)
        self.own_database = database.relative_to(probe.home)
        self.shared = top / "shared"
        self.shared.mkdir()
        self.publish(self.others)

    def install(self, name: str, store: Path | None) -> Path:
        prefix = Path(shutil.copytree(os.environ["KDBFS_MIOPEN"], self.top / name, symlinks=True,
                                      copy_function=os.link))
        if store:
            os.link(store, prefix / f"share/miopen/db/{ARCH}.kdb")
        return prefix

    def key_list(self, name: str, keys: Iterable[Key]) -> Path:
        return write_list(self.top / name, (f"{source.removesuffix('.o')}\t{args[:-len(SUFFIX)]}"
                                            for source, args in keys))

    def mixture(self, count: int) -> Path:
        """Keys from the system's store and from the user's in turn."""
        pairs = zip(keys_of(self.system), keys_of(self.user))
        return self.key_list(f"keys-{count}", [key for pair in pairs for key in pair][:count])

    def new_home(self, own_cache: bool = False) -> Path:
        home = Path(tempfile.mkdtemp(dir=self.top))
        if own_cache:
            (home / self.own_database).parent.mkdir(parents=True)
            shutil.copyfile(self.user, home / self.own_database)
        return home

    def with_rows(self, store: Path, *options: str | Path) -> Job:
        """A node whose userdb has the store's rows, as if its jobs had compiled them."""
        job = Job(self.prefix, self.new_home(), options)
        job.time(self.top / "one")
        (database,) = job.home.rglob(USER_DATABASE)
        shutil.copyfile(store, database)
        return job

    def publish(self, store: Path) -> None:
        self.with_rows(store, "--shared", self.shared).time(self.top / "one")


def as_bare(bare: report.Timing) -> float:
    """The limit on a ratio: 1.1 times the bare job, plus 50 ms."""
    return 1.1 + 0.05 / bare.median


def warm_starts(site: Site, rounds: int) -> Iterator[report.Comparison]:
    bare = Job(site.prefix, site.new_home(own_cache=True))
    shared: list[str | Path] = ["--shared", site.top / "busy"]
    shutil.copytree(site.shared, site.top / "busy")
    node = site.with_rows(site.user)
    jobs = {"FUSE": node, "FUSE, shared": replace(node, options=shared),
            "no FUSE": replace(node, options=["--no-fuse"]),
            "no FUSE, shared": replace(node, options=["--no-fuse", *shared]),
            "FUSE, rows in MIOpen's cache": replace(bare, options=[]),
            "no FUSE, rows in MIOpen's cache": replace(bare, options=["--no-fuse"])}
    for count in (1, 200):
        keys = site.mixture(count)
        contenders = {name: partial(job.time, keys) for name, job in {"bare": bare, **jobs}.items()}
        for _ in range(2):
            report.interleave(contenders, 1, os.sync)
        times = report.interleave(contenders, rounds, lambda: None)
        for name in jobs:
            yield report.Comparison(f"{count}: {name}", times[name], "bare", times["bare"],
                                    as_bare(times["bare"]), "ms")
    # There, a request wakes no other core.
    jobs = {name: job for name, job in jobs.items() if name.startswith("FUSE,")}
    times = report.interleave({name: partial(replace(job, one_core=True).time, keys)
                               for name, job in {"bare": bare, **jobs}.items()},
                              rounds, lambda: None)
    for name in jobs:
        yield report.Comparison(f"200: {name}, one core", times[name], "bare", times["bare"],
                                as_bare(times["bare"]), "ms")


def from_packs(site: Site, rounds: int) -> Iterator[report.Comparison]:
    """A local store with nothing to decode shows what MIOpen's own work leaves to gain."""
    keys = site.key_list("others", keys_of(site.others))
    bare = Job(site.install("bzip2", site.others), site.new_home())
    node = Job(site.install("empty", None), site.new_home(), ["--shared", site.shared])
    raw = site.top / "raw"
    miopen.make_store(raw, [miopen.Kernel(*key, code)
                            for key, code in miopen.live_rows(site.others).items()], "raw")
    jobs = {"bare": bare, "node": node, "raw": Job(site.install("plain", raw), site.new_home())}
    jobs |= {f"{name}, one core": replace(jobs[name], one_core=True) for name in ("bare", "node")}
    times = report.interleave({name: partial(job.time, keys) for name, job in jobs.items()},
                              rounds, lambda: None)
    work = f"{len(keys_of(site.others)):,}: FUSE, from packs"
    for cores, peer, title, limit in [("", "bare", "bare, bzip2", 0.6),
                                      (", one core", "bare", "bare, bzip2", 0.6),
                                      ("", "raw", "bare, raw", as_bare(times["raw"]))]:
        yield report.Comparison(work + cores, times["node" + cores], title, times[peer + cores],
                                limit, "ms")


def first_reads(site: Site) -> report.Table:
    def reads(job: Job) -> int:
        before = bytes_read()
        job.time(site.top / "one")
        return bytes_read() - before

    bare = reads(Job(site.prefix, site.new_home()))
    keys = sum(len(name) + len(args) for store in (site.system, site.user, site.others)
               for name, args in keys_of(store))
    total = sum(store.stat().st_size for store in (site.system, site.user, site.others))
    shared: list[str | Path] = ["--shared", site.shared]
    routes: list[list[str | Path]] = [[], ["--no-fuse"]]
    rows = []
    for route in routes:
        for name, job in {
            "the system's": Job(site.prefix, site.new_home(), route),
            "also MIOpen's cache and packs": Job(site.prefix, site.new_home(True), route + shared),
            "also a userdb that was copied in": site.with_rows(site.user, *route),
        }.items():
            first, _, third = (f"{(reads(job) - bare) / MB:.1f}" for _ in range(3))
            rows.append({"route": "no FUSE" if route else "FUSE", "stores": name,
                         "first run": first, "third": third})
    return report.Table(f"MB read to load one kernel, beyond the bare job's. The stores have "
                        f"{total / MB:.0f} MB, and their keys {keys / MB:.0f}", rows)


def ranks(site: Site, rounds: int) -> report.Table:
    keys = site.mixture(2)

    def cost(job: Job, count: int) -> tuple[int, int]:
        before = bytes_read()
        started = [job.start(f"load:{keys}", "-") for _ in range(count)]
        for process in started:
            require(bool(process.stdout and process.stdout.readline()), f"{job}: it failed")
        memory = sum(kdbs_memory(process.pid) for process in started)
        for process in started:
            process.communicate()
        return bytes_read() - before, memory

    def added(count: int) -> list[float]:
        costs = []
        for _ in range(rounds):
            bare = Job(site.prefix, site.new_home(own_cache=True))
            bare.time(keys)
            reads, memory = cost(replace(bare, options=["--shared", site.shared]), count)
            costs.append((reads - cost(bare, count)[0], memory))
            shutil.rmtree(bare.home)
        return [statistics.median(figures) / MB for figures in zip(*costs)]

    return report.Table("Ranks that start together on a fresh node: MB beyond the bare job's", [
        {"cost": name, "one rank": f"{one:.1f}", f"{RANKS} ranks": f"{many:.1f}",
         "ratio": f"{many / one:.2f}", "limit": "2.00", "target": report.verdict(many / one, 2)}
        for name, one, many in zip(("reads", "memory"), added(1), added(RANKS))])


def main() -> None:
    parser = report.option_parser("bench-starts", __doc__, rounds=15)
    parser.add_argument("--shrink", type=report.positive, default=1, metavar="N",
                        help="divide the stores by N, for a quick trial")
    # `make bench` hands on the options of its other parts.
    options, _ = parser.parse_known_args()
    with tempfile.TemporaryDirectory(prefix="bench-starts-", dir=BUILD) as directory:
        site = Site(Path(directory), options.shrink)
        times = [*warm_starts(site, options.rounds), *from_packs(site, options.rounds)]
        report.publish(options, "starts", [
            report.Table(f"A job, by how many kernels it loads: median (range) of {options.rounds}",
                         [row.cells() for row in times]),
            first_reads(site), ranks(site, min(3, options.rounds))])


if __name__ == "__main__":
    main()
