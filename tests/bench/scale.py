"""How the time to mount and list, and the driver's memory, hold up on a large store."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import miopen
import report
import stores
from clients import PROGRAMS, require
from mounting import Mount, mounted
from stores import Shape

MIB = 1 << 20
ARGS_SIZES = [120, 2000]
CACHE_SIZE = 64 * MIB
MEMORY_ALLOWANCE = 64 * MIB
TIME_FACTOR = 1.5
TIME_ALLOWANCE = 0.1


@contextmanager
def writable_mount(store: Path) -> Iterator[Mount]:
    with tempfile.TemporaryDirectory(prefix="kdbfs-bench-") as userdb:
        with mounted(store, f"userdb={userdb},cu=304,cache_size={CACHE_SIZE}") as mount:
            yield mount


def time_key_scan(store: Path, shape: Shape, route: str) -> float:
    start = time.perf_counter()
    output = subprocess.check_output([PROGRAMS / "key_scan", route, store])
    seconds = time.perf_counter() - start
    require(int(output.split()[0]) == shape.kernels, f"the {route} scan missed keys")
    return seconds


def time_mount_and_list(store: Path, shape: Shape) -> float:
    start = time.perf_counter()
    with writable_mount(store) as mount:
        names = subprocess.check_output(["find", mount.root, "-name", "*.co"])
        seconds = time.perf_counter() - start
    require(len(set(names.splitlines())) == shape.kernels, "the mount did not list every kernel")
    return seconds


def listing_row(store: Path, shape: Shape, rounds: int, cache: str,
                prepare: Callable[[Path], None]) -> dict[str, str]:
    times = report.interleave({
        "index scan": lambda: time_key_scan(store, shape, "index"),
        "table scan": lambda: time_key_scan(store, shape, "table"),
        "kdbfs": lambda: time_mount_and_list(store, shape),
    }, rounds, lambda: prepare(store))
    scan = min(times["index scan"].median, times["table scan"].median)
    limit = TIME_FACTOR * scan + TIME_ALLOWANCE
    return {
        "args": f"{shape.args_bytes} B",
        "store": f"{store.stat().st_size / 1e6:.0f} MB, {cache}",
        **{name: timing.text("ms") for name, timing in times.items()},
        "kdbfs / scan": f"{times['kdbfs'].median / scan:.2f}",
        "limit": f"{limit * 1e3:.0f}",
        "target": report.verdict(times["kdbfs"].median, limit),
    }


def stored_hashes(store: Path) -> dict[str, str]:
    """The md5 of each kernel, by its file's name."""
    with miopen.connect(store, "ro") as db:
        rows = db.execute("SELECT kernel_name, kernel_args, kernel_hash FROM kern_db")
        return {miopen.Kernel(name, args, b"").file_name: md5 for name, args, md5 in rows}


def memory_row(store: Path, shape: Shape) -> dict[str, str]:
    hashes = stored_hashes(store)

    def read_and_check(path: Path) -> int:
        code = path.read_bytes()
        require(miopen.md5(code) == hashes[path.name], f"{path} has the wrong bytes")
        return len(code)

    with writable_mount(store) as mount, ThreadPoolExecutor(os.cpu_count()) as readers:
        sizes = list(readers.map(read_and_check, mount.root.glob("*/*/*.co")))
        peak = mount.peak_memory()
    require(len(sizes) == shape.kernels, "not every kernel was read")
    limit = CACHE_SIZE + MEMORY_ALLOWANCE + shape.kernels * shape.args_bytes
    return {
        "args": f"{shape.args_bytes} B",
        "read": f"{sum(sizes) / MIB:.0f}",
        "peak": f"{peak / MIB:.0f}",
        "limit": f"{limit / MIB:.0f}",
        "peak / limit": f"{peak / limit:.2f}",
        "target": report.verdict(peak, limit),
    }


def main() -> None:
    parser = report.option_parser("bench-scale", __doc__, rounds=7)
    parser.add_argument("--kernels", type=int, default=30_000, help="rows in each store")
    parser.add_argument("--megabytes", type=int, default=600, help="size of each store")
    parser.add_argument("--only", choices=["listing", "memory"], help="measure just this")
    options = parser.parse_args()

    shapes = [Shape(options.kernels, size, options.megabytes * 10**6) for size in ARGS_SIZES]
    cases = [(stores.generated(shape), shape) for shape in shapes]
    tables = []
    if options.only != "memory":
        tables.append(report.Table(
            f"Mount and list {options.kernels} names: ms, median (range) of {options.rounds}",
            [listing_row(store, shape, options.rounds, cache, prepare) for store, shape in cases
             for cache, prepare in [("warm", stores.warm), ("cold", stores.evict)]]))
    if options.only != "listing":
        tables.append(report.Table("The driver's memory after reading every kernel: MiB",
                                   [memory_row(store, shape) for store, shape in cases]))
    report.publish(options, "scale", tables)


if __name__ == "__main__":
    main()
