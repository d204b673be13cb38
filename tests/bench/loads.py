"""What one of MIOpen's loads costs through the mount, beside a load from the store itself."""

import os
import shutil
import tempfile
from functools import partial
from pathlib import Path

import miopen
import report
import stores
from clients import time_miopen
from mounting import BUILD, mounted
from stores import Shape

STAND_IN = BUILD / "standin/embedded-5.4-cxx11/lib/libMIOpen.so"
# With these, a generated store has about as many bytes to a row as AMD's.
ARGS_BYTES = 400
ROW_BYTES = 6500

STORE = "the store, bzip2"
DATABASE = "`.miopen/db`"
PRELOAD = "the preloaded library"
REOPENED = ", opened for each load"
TARGETS = {DATABASE: 0.35, PRELOAD: 0.25}


def raw_copy(store: Path, copy: Path) -> list[int]:
    """Writes the same kernels with no compression, and returns their sizes."""
    kernels = [miopen.Kernel(name, args, code)
               for (name, args), code in miopen.live_rows(store).items()]
    miopen.make_store(copy, kernels, codec="raw")
    return [len(kernel.code) for kernel in kernels]


def measure(store: Path, raw: Path, rounds: int) -> dict[str, report.Timing]:
    with mounted(store, f"userdb={raw.parent / 'user'},cu=304") as mount:
        (arch,) = os.listdir(mount.root)
        database = mount.root / f".miopen/db/{arch}130.kdb"
        load = partial(time_miopen, raw)
        contenders = {
            STORE: partial(load, "once", store),
            "a raw copy of the store": partial(load, "once", raw),
            DATABASE: partial(load, "once", database),
            PRELOAD: partial(load, "library", STAND_IN, arch, KDBFS_MOUNT=str(mount.root),
                             LD_PRELOAD=str(BUILD / "libkdbfs-preload.so"),
                             ASAN_OPTIONS="verify_asan_link_order=0"),
            STORE + REOPENED: partial(load, "reopen", store),
            DATABASE + REOPENED: partial(load, "reopen", database),
        }
        for warm_up in contenders.values():
            warm_up()
        return report.interleave(contenders, rounds, lambda: None)


def table_row(route: str, timing: report.Timing, baseline: float) -> dict[str, str]:
    ratio, limit = timing.median / baseline, TARGETS.get(route)
    return {
        "through": route,
        "µs": timing.text("µs"),
        "ratio": f"{ratio:.2f}",
        "limit": f"{limit}" if limit else "",
        "target": report.verdict(ratio, limit) if limit else "",
    }


def main() -> None:
    parser = report.option_parser("bench-loads", __doc__, rounds=15)
    parser.add_argument("store", nargs="?", type=Path, help="a .kdb; by default one is generated")
    parser.add_argument("--kernels", type=int, default=500, help="rows in the generated store")
    options = parser.parse_args()
    if options.store and not options.store.is_file():
        parser.error(f"{options.store}: no such file")

    source = options.store or stores.generated(
        Shape(options.kernels, ARGS_BYTES, options.kernels * ROW_BYTES))
    with tempfile.TemporaryDirectory(prefix="bench-loads-", dir=BUILD) as directory:
        store = Path(shutil.copyfile(source, Path(directory, source.name)))
        raw = Path(directory, "raw", "copy.kdb")
        sizes = raw_copy(store, raw)
        times = measure(store, raw, options.rounds)
    report.publish(options, "loads-given" if options.store else "loads", [report.Table(
        f"One warm load, of {len(sizes)} kernels with a mean of {sum(sizes) // len(sizes)} bytes: "
        f"median (range) of {options.rounds}",
        [table_row(route, timing, times[STORE].median) for route, timing in times.items()])])


if __name__ == "__main__":
    main()
