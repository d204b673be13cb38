"""The real MIOpen's warm-up on a fresh node, beside a cold bare job and a warm one."""

import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import report
from clients import require
from mounting import BUILD

COLD, WARM = "bare, cold", "bare, warm"


class Site:
    def __init__(self, top: Path, sizes: int) -> None:
        self.top, self.shared = top, top / "shared"
        self.shared.mkdir()
        self.problems = [f"{kind}:{8 + n}" for kind in ("fp32", "fp16", "bf16")
                         for n in range(sizes)]
        self.work: dict[str, tuple[int, int]] = {}

    def new_directory(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.top))

    def job(self, name: str, under: Sequence[str | Path] = (), home: Path | None = None) -> float:
        """On a node with an empty home, unless one is given. Start and exit count."""
        events = self.new_directory()
        variables = {
            "PATH": os.environ["PATH"], "HOME": str(home or self.new_directory()),
            "TMPDIR": str(self.new_directory()), "STANDIN_EVENTS": str(events),
            "STANDIN_ALWAYS_COMPILES": "1",
            # Debian's build has no OpenCL compiler, which the GEMM solvers need.
            "MIOPEN_DEBUG_CONV_GEMM": "0"}
        client = Path(os.environ["KDBFS_MIOPEN"], "bin/client")
        start = time.perf_counter()
        result = subprocess.run([*under, client, *self.problems], env=variables, text=True,
                                capture_output=True, check=False)
        seconds = time.perf_counter() - start
        require(result.returncode == 0 and result.stdout.split() == self.problems, result.stderr)
        compilations, launches = (len(path.read_text().splitlines()) if path.exists() else 0
                                  for path in (events / "compilations", events / "launches"))
        self.work[name] = compilations, launches
        return seconds


def measure(site: Site, rounds: int) -> dict[str, report.Timing]:
    shared: list[str | Path] = [BUILD / "kdb", "run", "--shared", site.shared]
    first, warm = site.new_directory(), site.new_directory()
    # The job that follows a find record can ask for a kernel that the searching one never did.
    for _ in range(2):
        site.job("", shared, first)
        site.job("", home=warm)
    contenders = {COLD: partial(site.job, COLD), WARM: partial(site.job, WARM, home=warm)}
    routes: dict[str, list[str]] = {"fresh node, `--shared`": [],
                                    "fresh node, `--shared --no-fuse`": ["--no-fuse"]}
    for name, options in routes.items():
        under: list[str | Path] = [*shared, *options]
        contenders[name] = partial(site.job, name, under)
    return report.interleave(contenders, rounds, lambda: None)


def main() -> None:
    parser = report.option_parser("bench-warm-up", __doc__, rounds=5)
    parser.add_argument("--sizes", type=report.positive, default=12, help="shapes of each type")
    # `make bench` hands on the options of its other parts.
    options, _ = parser.parse_known_args()
    with tempfile.TemporaryDirectory(prefix="bench-warm-up-", dir=BUILD) as directory:
        site = Site(Path(directory), options.sizes)
        times = measure(site, options.rounds)
    report.publish(options, "warm-up", [report.Table(
        f"A job of {len(site.problems)} convolutions: median (range) of {options.rounds}",
        [{"job": name, "ms": timing.text("ms"), "compilations": str(site.work[name][0]),
          "launches": str(site.work[name][1]),
          "to cold": f"{timing.median / times[COLD].median:.3f}",
          "to warm": f"{timing.median / times[WARM].median:.2f}"}
         for name, timing in times.items()])])


if __name__ == "__main__":
    main()
