"""What a save by MIOpen, and the load after it, cost as the stores grow."""

import ctypes
import shutil
import sqlite3
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import miopen
import report
import stores
from clients import require
from inputs import kept
from mounting import BUILD, mounted
from session import scratch
from stores import ARCH

NAME = f"{ARCH}130"
CODE = bytes(256)
# By then the driver has seen the save, and the kernel asks it for the database's name again.
PAUSE = 1.3
LIMIT = 2


def kernel(source: str, number: int) -> miopen.Kernel:
    return miopen.Kernel(f"{source}.o", f" -DPROBLEM={number} -mcpu={ARCH}", CODE)


def generated(source: str, count: int) -> Path:
    def write(path: Path) -> None:
        content = CODE, miopen.md5(CODE), 0
        with closing(sqlite3.connect(path)) as db:
            stores.fill(db, (((row.name, row.args), content)
                             for row in map(partial(kernel, source), range(count))))
            db.execute(f"PRAGMA journal_mode={'WAL' if source == 'user' else 'DELETE'}")

    return kept(BUILD / "bench" / f"{source}-{count}" / f"{ARCH}.kdb", write)


def processor_time(pid: int) -> float:
    clock = ctypes.c_int()
    ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock))
    return time.clock_gettime(clock.value)


# Takes the system's store and the userdb. Gives the db directory and the driver's pid.
Route = Callable[[Path, Path], Iterator[tuple[Path, int]]]


def through_mount(system: Path, userdb: Path) -> Iterator[tuple[Path, int]]:
    with mounted(system, f"userdb={userdb},cu=304") as mount:
        yield mount.root / ".miopen/db", mount.driver()


def through_run(system: Path, userdb: Path) -> Iterator[tuple[Path, int]]:
    command: list[str | Path] = [
        BUILD / "kdb", "run", "--quiet", "--miopen", BUILD / "standin/stock/lib/libMIOpen.so",
        "--source", system, "--userdb", userdb, "sh", "-c", 'echo "$MIOPEN_SYSTEM_DB_PATH"; cat']
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as job:
        directory = Path(job.stdout.readline().strip() if job.stdout else "")
        yield directory, int(subprocess.check_output(
            ["pgrep", "-f", f"^kdbfs .* {directory.parents[1]}$"]))


def measure(route: Route, keys: int, rounds: int) -> dict[str, report.Timing]:
    """Half of the keys are the system's, and half the user's."""
    waits, work = [], []
    with scratch() as userdb:
        database = Path(shutil.copyfile(generated("user", keys // 2), userdb / f"{NAME}.ukdb"))
        with contextmanager(route)(generated("system", keys // 2), userdb) as (directory, driver):
            for number in range(rounds + 1):
                before, start = processor_time(driver), time.perf_counter()
                miopen.save(database, kernel("new", number))
                time.sleep(PAUSE)
                code = miopen.load(kernel("system", number), database, directory / f"{NAME}.kdb")
                waits.append(time.perf_counter() - start - PAUSE)
                work.append(processor_time(driver) - before)
                require(code == CODE, "a load missed")
    # The first load makes the image.
    return {"the job's wait": report.Timing(waits[1:]),
            "the driver's CPU": report.Timing(work[1:])}


def main() -> None:
    parser = report.option_parser("bench-saves", __doc__, rounds=7)
    parser.add_argument("--keys", type=report.positive, default=1_000_000, help="the larger size")
    options = parser.parse_args()
    rows = []
    for name, route in {"a mount": through_mount, "`kdb run`": through_run}.items():
        few, many = (measure(route, keys, options.rounds)
                     for keys in (options.keys // 100, options.keys))
        for cost in few:
            ratio = many[cost].median / few[cost].median
            rows.append({"through": name, "cost": cost,
                         f"{options.keys // 100:,} keys": few[cost].text("ms"),
                         f"{options.keys:,} keys": many[cost].text("ms"), "ratio": f"{ratio:.2f}",
                         "limit": f"{LIMIT:.2f}", "target": report.verdict(ratio, LIMIT)})
    report.publish(options, "saves", [report.Table(
        f"A save and the next load: ms, median (range) of {options.rounds}", rows)])


if __name__ == "__main__":
    main()
