"""How the time and memory of `kdb merge` grow with the find and tuning records."""

import os
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import records
import report
from clients import require
from mounting import BUILD


def write_machines(top: Path, count: int) -> str:
    """Two machines that share half of their problems. A problem is two records."""
    problems = count // 4
    for number in range(2):
        sizes = range(1 + number * problems // 2, 1 + number * problems // 2 + problems)
        records.write(top / str(number),
                      [records.find_line(n, Asm=1 + (n + number) % 2, Naive=9) for n in sizes],
                      [records.perf_line(n, Asm=f"fwd,nhwc,{number}") for n in sizes])
    return f"{top}/0:{top}/1"


def merge(source: str, count: int, peaks: dict[int, int]) -> float:
    with tempfile.TemporaryDirectory(prefix="bench-merged-", dir=BUILD) as output:
        # A child of ours would start with our own peak.
        measured = Path(output, "peak")
        start = time.perf_counter()
        said = subprocess.check_output(
            ["time", "-f%M", "-o", measured, BUILD / "kdb", "merge", source, "-o", output],
            text=True, env={**os.environ, "HOME": output})
        seconds = time.perf_counter() - start
        peaks[count] = int(measured.read_text()) * 1024
    require(said.count(f": {count // 4 + count // 8} records\n") == 2, f"wrong counts: {said}")
    return seconds / count


def main() -> None:
    parser = report.option_parser("bench-merge", __doc__, rounds=3)
    parser.add_argument("--records", type=report.positive, default=1_000_000, help="the most")
    options = parser.parse_args()
    counts = [options.records // 10, options.records]
    peaks: dict[int, int] = {}
    with tempfile.TemporaryDirectory(prefix="bench-merge-", dir=BUILD) as directory:
        times = report.interleave(
            {str(count): partial(merge, write_machines(Path(directory, str(count)), count), count,
                                 peaks) for count in counts}, options.rounds, lambda: None)
    least = counts[0]
    report.publish(options, "merge", [report.Table(
        f"For each record that is merged: median (range) of {options.rounds}",
        [{"records": f"{count:,}", "µs": times[str(count)].text("µs"),
          "peak bytes": str(peaks[count] // count),
          "growth of each": f"{times[str(count)].median / times[str(least)].median:.2f}, "
                            f"{peaks[count] / count / (peaks[least] / least):.2f}"}
         for count in counts])])


if __name__ == "__main__":
    main()
