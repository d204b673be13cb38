"""How many calls a shared filesystem gets from nodes that start cold together."""

import os
import random
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import miopen
import records
import report
from clients import require
from mounting import BUILD, KERNELS
from session import scratch
from stores import ARCH

AT_ONCE = 16
SAMPLES = 10
LIMIT = 1 / 50


def kernel(number: int) -> miopen.Kernel:
    code = (KERNELS / ARCH / "naive_conv.co").read_bytes() + random.Random(number).randbytes(2000)
    return miopen.Kernel("naive_conv.cpp.o", f" -DN={number} -mcpu={ARCH}", code)


def run_node(kdb: Path, shared: Path, number: int, counts: bool = True) -> int:
    """The node has compiled two kernels that all need, and found and compiled one of its own."""
    with scratch() as home:
        miopen.make_store(home / f"userdb/{ARCH}130.ukdb", map(kernel, (-1, -2, number)))
        records.write(home / "userdb/tuning", find=[records.find_line(number + 1)])
        tracer = ["strace", "-fy", "--seccomp-bpf", "-e", "trace=%file,%desc,%statfs", "-s", "0",
                  "-o", str(home / "trace")] if counts else []
        subprocess.run([*tracer, kdb, "run", "--tag=t", "--shared", shared, "--userdb",
                        home / "userdb", "true"], check=True, stderr=subprocess.DEVNULL,
                       env={"PATH": os.environ["PATH"], "HOME": str(home)})
        calls = (home / "trace").read_text().splitlines() if counts else []
    return sum(str(shared) in call and "resumed>" not in call and "execve(" not in call
               for call in calls)


def count_ours(nodes: int) -> tuple[int, int]:
    """The calls, and the files that are left."""
    with scratch() as shared, ThreadPoolExecutor(AT_ONCE) as pool:
        calls = sum(pool.map(partial(run_node, BUILD / "kdb", shared), range(nodes)))
        listed = subprocess.check_output([BUILD / "kdb", "ls", f"packs={shared}/t"], text=True)
        require(listed.count(".co\n") == nodes + 2, "the shared directory has lost kernels")
        return calls, sum(path.is_file() for path in shared.rglob("*"))


def estimate(kdb: Path, nodes: int) -> int:
    """For a release that never folds, where the nth node meets n packs: counts a few, evenly."""
    step = max(1, nodes // SAMPLES)
    counted = []
    with scratch() as shared:
        (shared / "t").mkdir()
        for number in range(nodes):
            if number % step == step // 2:
                counted.append(run_node(kdb, shared, number))
                continue
            with scratch() as apart:
                run_node(kdb, apart, number, counts=False)
                (pack,) = (apart / "t").glob("*.kdbz")
                shutil.move(pack, shared / "t")
    return sum(counted) * nodes // len(counted)


def main() -> None:
    parser = report.option_parser("bench-nodes", __doc__, rounds=1)
    parser.add_argument("--nodes", type=report.positive, default=1000, help="the largest cluster")
    parser.add_argument("--release", type=Path, required=True, metavar="KDB", help="the peer")
    options = parser.parse_args()
    rows = []
    for nodes in (max(1, options.nodes // 10), options.nodes):
        (calls, files), theirs = count_ours(nodes), estimate(options.release, nodes)
        judged = nodes == options.nodes
        rows.append({"nodes": f"{nodes:,}", "calls": f"{calls:,}", "for each": f"{calls // nodes}",
                     "files left": str(files), "the last release": f"{theirs:,}",
                     "ratio": f"{calls / theirs:.3f}", "limit": f"{LIMIT:.3f}" if judged else "",
                     "target": report.verdict(calls / theirs, LIMIT) if judged else ""})
    report.publish(options, "nodes", [report.Table("System calls on the shared directory", rows)])


if __name__ == "__main__":
    main()
