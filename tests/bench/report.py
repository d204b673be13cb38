"""Runs contenders side by side and prints their figures as Markdown."""

import argparse
import os
import platform
import re
import sqlite3
import statistics
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mounting import BUILD

PER_SECOND = {"ms": 1e3, "µs": 1e6}


@dataclass(frozen=True)
class Timing:
    seconds: Sequence[float]

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    def text(self, unit: str) -> str:
        median, low, high = (seconds * PER_SECOND[unit]
                             for seconds in (self.median, min(self.seconds), max(self.seconds)))
        digits = 1 if median < 20 else 0
        return f"{median:.{digits}f} ({low:.{digits}f}-{high:.{digits}f})"


@dataclass(frozen=True)
class Comparison:
    """`theirs` is None if the peer was left out. `limit` bounds the ratio of ours to theirs."""

    work: str
    ours: Timing
    peer: str
    theirs: Timing | None
    limit: float
    unit: str = "µs"

    @property
    def ratio(self) -> float | None:
        return self.ours.median / self.theirs.median if self.theirs else None

    def cells(self) -> dict[str, str]:
        return {
            "work": self.work,
            "unit": self.unit,
            "kdbfs": self.ours.text(self.unit),
            "peer": self.peer,
            "its time": self.theirs.text(self.unit) if self.theirs else "left out",
            "ratio": f"{self.ratio:.2f}" if self.ratio else "",
            "limit": f"{self.limit:.2f}",
            "target": verdict(self.ratio, self.limit) if self.ratio else "not judged",
        }


@dataclass(frozen=True)
class Table:
    """The first row's keys are the headings."""

    title: str
    rows: Sequence[Mapping[str, str]]

    def __str__(self) -> str:
        widths = {key: max(len(key), *(len(row[key]) for row in self.rows)) for key in self.rows[0]}
        headings = {key: key for key in widths}
        rule = {key: "-" * width for key, width in widths.items()}
        return f"{self.title}\n\n" + "".join(
            "| " + " | ".join(row[key].ljust(width) for key, width in widths.items()) + " |\n"
            for row in [headings, rule, *self.rows])


def interleave(contenders: Mapping[str, Callable[[], float]], rounds: int,
               prepare: Callable[[], None]) -> dict[str, Timing]:
    """Each contender returns its own time. The order rotates, so that drift falls on all alike."""
    names = list(contenders)
    seconds: dict[str, list[float]] = {name: [] for name in names}
    for turn in range(rounds):
        first = turn % len(names)
        for name in names[first:] + names[:first]:
            prepare()
            seconds[name].append(contenders[name]())
    return {name: Timing(times) for name, times in seconds.items()}


def verdict(figure: float, limit: float) -> str:
    return "met" if figure <= limit else "MISSED"


def machine() -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    filesystem = subprocess.check_output(["findmnt", "-fno", "FSTYPE", "-T", BUILD], text=True)
    return (f"{models[0] if models else platform.machine()}, "
            f"{len(os.sched_getaffinity(0))} cores, {memory / 2**30:.0f} GiB, "
            f"{filesystem.strip()}, Linux {platform.release()}, SQLite {sqlite3.sqlite_version}, "
            f"load average {os.getloadavg()[0]:.1f}")


def positive(word: str) -> int:
    if int(word) < 1:
        raise ValueError(word)
    return int(word)


def option_parser(goal: str, description: str | None, rounds: int) -> argparse.ArgumentParser:
    """With the options that every benchmark takes."""
    parser = argparse.ArgumentParser(prog=f"make {goal} BENCH_ARGS=...", description=description)
    parser.add_argument("--rounds", type=positive, default=rounds, help="runs of each contender")
    parser.add_argument("--output", type=Path, default=BUILD / "bench", metavar="DIR",
                        help="where the results are written")
    parser.add_argument("--docs", type=Path, metavar="PAGE", help="also put them into this page")
    return parser


def publish(options: argparse.Namespace, name: str, tables: Sequence[Table],
            versions: Sequence[str] = ()) -> None:
    """Prints the tables, keeps them in NAME.md, and puts them between the page's NAME markers."""
    text = "\n".join([", ".join([machine(), *versions]) + ".\n", *map(str, tables)])
    print(f"\n{text}", flush=True)
    options.output.mkdir(parents=True, exist_ok=True)
    (options.output / f"{name}.md").write_text(text)
    if options.docs:
        begin, end = f"<!-- begin {name} -->\n", f"<!-- end {name} -->"
        before, _, rest = options.docs.read_text().partition(begin)
        _, found, after = rest.partition(end)
        if not found:
            raise SystemExit(f"bench: {options.docs} has no markers for {name}")
        options.docs.write_text(f"{before}{begin}\n{text}\n{end}{after}")
