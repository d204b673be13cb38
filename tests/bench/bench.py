"""Times kdbfs beside extracted files, squashfuse and MIOpen's own way, against its targets."""

import argparse
import sqlite3
import subprocess
import time
from dataclasses import replace
from pathlib import Path

import chart
import growth
import miopen
import races
import report
import squashfuse
from inputs import Inputs
from mounting import DRIVER
from session import Session

RACES = {"warm": races.warm, "order": races.directory_order, "random": races.random_order,
         "stock": races.stock, "ls": races.long_listing, "one": races.one_kernel,
         "copy": races.copy_in}
TABLES = {"scaling": growth.scaling, "memory": growth.memory}
PARTS = [*RACES, *TABLES]
NEED_SQUASHFUSE = {"warm", "order", "random", "ls"}


def parse_options() -> argparse.Namespace:
    parser = report.option_parser("bench", __doc__, rounds=3)
    parser.add_argument("store", nargs="?", type=Path, help="a .kdb; by default one is generated")
    parser.add_argument("--only", type=lambda names: names.split(","), default=PARTS,
                        metavar="NAME[,NAME]", help=f"run just these of: {', '.join(PARTS)}")
    parser.add_argument("--kdbfs", type=Path, default=DRIVER, help="another build of the driver")
    parser.add_argument("--against", type=Path, metavar="KDBFS",
                        help="make this build of the driver the peer in every part")
    parser.add_argument("--no-squashfuse", action="store_true", help="leave that peer out")
    parser.add_argument("--repack", action="store_true", help="make the pack again")
    parser.add_argument("--shrink", type=report.positive, default=1, metavar="N",
                        help="divide every size by N, from 1 to 1000, for a quick trial")
    options = parser.parse_args()
    if unknown := set(options.only) - set(PARTS):
        parser.error(f"no part is called {min(unknown)}; choose from {', '.join(PARTS)}")
    if options.shrink > 1000:
        parser.error("--shrink is at most 1000")
    for driver in (options.kdbfs, options.against):
        if driver and not driver.is_file():
            parser.error(f"{driver}: no such file")
    options.no_squashfuse |= bool(options.against)
    if options.store:
        try:
            with miopen.connect(options.store, "ro") as db:
                if not db.execute("SELECT uncompressed_size FROM kern_db").fetchone():
                    parser.error(f"{options.store}: it has no kernels")
        except sqlite3.Error as error:
            parser.error(f"{options.store}: {error}; KDB must be a store of MIOpen's")
    return options


def main() -> None:
    options = parse_options()
    wanted = NEED_SQUASHFUSE.intersection(options.only) and not options.no_squashfuse
    peer = squashfuse.find() if wanted else None
    inputs = Inputs(options.store, 10_000 // options.shrink)
    if options.repack:
        inputs.pack_path.unlink(missing_ok=True)
    session = Session(inputs, options.kdbfs.absolute(), peer, options.rounds, options.shrink)
    likeness = inputs.likeness(with_image=bool(peer))

    comparisons: list[report.Comparison] = []
    tables = []
    for name in options.only:
        start = time.perf_counter()
        if name in TABLES:
            tables.append(TABLES[name](session))
            if options.against:
                other = TABLES[name](replace(session, driver=options.against.absolute()))
                tables.append(replace(other, title="The same with the other build"))
        elif options.against:
            comparisons += races.against(RACES[name], session, options.against.absolute())
        else:
            comparisons += RACES[name](session)
        print(f"Ran {name} in {time.perf_counter() - start:.0f} s", flush=True)

    if comparisons:
        title = f"Time for each file (µs) or in all (ms): median (range) of {options.rounds}"
        tables.insert(0, report.Table(title, [row.cells() for row in comparisons]))
    versions = [f"squashfuse {'.'.join(map(str, squashfuse.version(str(peer))))}"] if peer else []
    report.publish(options, "bench-given" if options.store else "bench", [*tables, likeness],
                   versions)
    if comparisons:
        picture = chart.draw(comparisons)
        (options.output / "chart.svg").write_text(picture)
        print(f"The chart is in {options.output / 'chart.svg'}")
        if options.docs and not options.store:
            options.docs.with_suffix(".svg").write_text(picture)


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as failure:
        raise SystemExit(f"bench: {failure}") from failure
