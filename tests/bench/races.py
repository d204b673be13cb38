"""The parts of `make bench` that time kdbfs beside a peer."""

import os
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import miopen
import scale
import stores
from clients import Tally, checksum, require, time_files, time_miopen
from inputs import write_list
from mounting import serving
from report import Comparison, Timing
from session import EXT4, KDBFS, MIOPEN, SQUASHFUSE, Session, scratch

# Takes the root of a tree, and returns seconds.
Work = Callable[[Path], float]
# Two runs of one build differ by about this much.
NOISE = 1.05


def against(race: Callable[[Session], Iterator[Comparison]], session: Session,
            other: Path) -> Iterator[Comparison]:
    """Two builds of the driver take turns at a race, and each is the other's only peer."""
    times: dict[tuple[str, str], tuple[list[float], list[float]]] = {}
    for turn in range(session.rounds):
        for side in (turn % 2, 1 - turn % 2):
            single = replace(session, driver=(session.driver, other)[side], rounds=1)
            for key, row in {(row.work, row.unit): row for row in race(single)}.items():
                times.setdefault(key, ([], []))[side].append(row.ours.median)
    for (work, unit), (ours, theirs) in times.items():
        yield Comparison(work, Timing(ours), "other build", Timing(theirs), NOISE, unit)


def first_on_kdbfs(session: Session, store: Path, work: Work) -> float:
    stores.warm(store)
    with session.mount(store) as mount:
        return work(mount.root)


def first_on_squashfuse(session: Session, work: Work) -> float:
    stores.warm(session.inputs.image)
    with serving(str(session.squashfuse), str(session.inputs.image)) as mount:
        return work(mount.root)


def first_on_pack(session: Session, title: str, limit: float, work: Work) -> Comparison:
    times = session.race({KDBFS: partial(first_on_kdbfs, session, session.inputs.pack, work),
                          SQUASHFUSE: partial(first_on_squashfuse, session, work)})
    return Comparison(title, times[KDBFS], SQUASHFUSE, times.get(SQUASHFUSE), limit)


def warm(session: Session) -> Iterator[Comparison]:
    inputs = session.inputs
    with scratch() as userdb, ExitStack() as stack:
        roots = {EXT4: inputs.files,
                 "`ro`": stack.enter_context(session.mount(inputs.pack)).root,
                 "writable": stack.enter_context(session.mount(inputs.pack, userdb)).root}
        if session.squashfuse:
            roots[SQUASHFUSE] = stack.enter_context(
                serving(str(session.squashfuse), str(inputs.image))).root
        times = session.race({
            name: partial(time_files, inputs.tally, "reread", root, inputs.shuffled)
            for name, root in roots.items()})
    for access, peer, limit in [("`ro`", EXT4, 1.3), ("writable", SQUASHFUSE, 1)]:
        yield Comparison(f"warm read, {access} mount", times[access], peer, times.get(peer), limit)


@contextmanager
def on_one_core() -> Iterator[None]:
    """For the drivers and the readers that start meanwhile, as in a Slurm task."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def first_reads(session: Session, order: str, limit: float, work: Work) -> Iterator[Comparison]:
    yield first_on_pack(session, f"first read, {order}, pack", 1, work)
    with on_one_core():
        confined = first_on_pack(session, f"first read, {order}, pack, one core", limit, work)
    yield confined


def directory_order(session: Session) -> Iterator[Comparison]:
    return first_reads(session, "in order", 1 / 1.2,
                       partial(time_files, session.inputs.tally, "walk"))


def random_order(session: Session) -> Iterator[Comparison]:
    tally, paths = session.inputs.tally, session.inputs.shuffled
    return first_reads(session, "at random", 1 / 2,
                       lambda root: time_files(tally, "read", root, paths))


def stock(session: Session) -> Iterator[Comparison]:
    store = session.inputs.store

    def own_way() -> float:
        stores.warm(store)
        return time_miopen(store, "keys")

    walk = partial(time_files, session.inputs.tally, "walk")
    times = session.race({KDBFS: partial(first_on_kdbfs, session, store, walk), MIOPEN: own_way})
    yield Comparison("first read, in order, bzip2", times[KDBFS], MIOPEN, times[MIOPEN], .75)


def long_listing(session: Session) -> Iterator[Comparison]:
    def run_ls(root: Path) -> tuple[float, set[tuple[bytes, bytes]]]:
        """The seconds, and each file's size and name."""
        start = time.perf_counter()
        output = subprocess.check_output(["env", "LC_ALL=C", "ls", "-lR", root])
        seconds = time.perf_counter() - start
        files = [line.split(maxsplit=8) for line in output.splitlines() if line.startswith(b"-")]
        return seconds, {(fields[4], fields[8]) for fields in files}

    def work(root: Path) -> float:
        seconds, listed = run_ls(root)
        require(listed == expected, f"{root}: ls shows the wrong names or sizes")
        return seconds / len(expected)

    _, expected = run_ls(session.inputs.files)
    yield first_on_pack(session, "first `ls -lR`, pack", 1, work)


def mount_and_read(session: Session, store: Path, kernel: miopen.Kernel) -> float:
    with scratch() as userdb:
        start = time.perf_counter()
        with session.mount(store, userdb) as mount:
            code = (mount.root / kernel.path).read_bytes()
            seconds = time.perf_counter() - start
    require(code == kernel.code, f"{kernel.path} has the wrong bytes")
    return seconds


def one_kernel(session: Session) -> Iterator[Comparison]:
    for args_bytes in scale.ARGS_SIZES:
        shape = stores.Shape(session.scaled(30_000), args_bytes, session.scaled(600 * 10**6))
        store = stores.generated(shape)
        key = [key for key in stores.keys(shape) if key[0] == "naive_conv.cpp.o"][-1]
        kernel = miopen.Kernel(*key, miopen.load(miopen.Kernel(*key, b""), store))
        for cache, prepare in [("warm", stores.warm), ("cold", stores.evict)]:
            scans = {route: partial(scale.time_key_scan, store, shape, route)
                     for route in ("index", "table")}
            times = session.race({KDBFS: partial(mount_and_read, session, store, kernel), **scans},
                                 partial(prepare, store))
            scan = min((times[route] for route in scans), key=lambda timing: timing.median)
            yield Comparison(f"mount and read one, {args_bytes} B args, {cache}", times[KDBFS],
                             "key scan", scan, 1.5 + 0.05 / scan.median, "ms")


def copy_in(session: Session) -> Iterator[Comparison]:
    sample = session.inputs.sample(session.scaled(1000))
    kernels = list(sample.values())
    arch = Path(next(iter(sample))).parts[0]
    tally = Tally(len(sample), sum(checksum(Path(p).name, k.code) for p, k in sample.items()))

    def checked(save: Work) -> float:
        with scratch() as directory:
            ukdb = directory / f"{arch}130.ukdb"
            seconds = save(ukdb)
            require(miopen.live_rows(ukdb) == {(k.name, k.args): k.code for k in kernels},
                    "the saved kernels are not those that were copied")
            require(all(row["uncompressed_size"] for row in miopen.rows(ukdb)),
                    "a kernel was not saved as bzip2")
        return seconds

    def through_mount(ukdb: Path) -> float:
        with session.mount(system, ukdb.parent) as mount:
            for directory in {Path(path).parent for path in sample}:
                (mount.root / directory).mkdir(exist_ok=True)
            return time_files(tally, "copy", session.inputs.files, paths, mount.root)

    with scratch() as directory:
        paths = write_list(directory / "paths", sample)
        raw = miopen.make_store(directory / "raw.kdb", kernels, codec="raw")
        # A new file goes live only if the mount knows its args, so another source has them.
        system = miopen.make_store(directory / f"{arch}.kdb", [
            kernels[0].but(name="other.s.o", args=args) for args in {k.args for k in kernels}])
        times = session.race({
            KDBFS: partial(checked, through_mount),
            MIOPEN: partial(checked, lambda db: time_miopen(raw, "save", miopen.make_store(db)))})
    yield Comparison(f"copy {len(sample):,} kernels in", times[KDBFS], MIOPEN, times[MIOPEN], 1)
