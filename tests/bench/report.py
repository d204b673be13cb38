"""Runs contenders side by side and prints their figures as Markdown."""

import os
import platform
import re
import sqlite3
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Timing:
    seconds: Sequence[float]

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    def __str__(self) -> str:
        low, high = min(self.seconds), max(self.seconds)
        return f"{self.median * 1e3:.0f} ({low * 1e3:.0f}-{high * 1e3:.0f})"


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
    return (f"{models[0] if models else platform.machine()}, "
            f"{len(os.sched_getaffinity(0))} cores, {memory / 2**30:.0f} GiB, "
            f"Linux {platform.release()}, SQLite {sqlite3.sqlite_version}, "
            f"load average {os.getloadavg()[0]:.1f}")


def print_table(title: str, rows: Sequence[Mapping[str, str]]) -> None:
    """The first row's keys are the headings."""
    widths = {key: max(len(key), *(len(row[key]) for row in rows)) for key in rows[0]}
    headings = {key: key for key in widths}
    rule = {key: "-" * width for key, width in widths.items()}
    print(f"\n{title}\n")
    for row in [headings, rule, *rows]:
        print("| " + " | ".join(row[key].ljust(width) for key, width in widths.items()) + " |")
