"""Lists a library and reads one of its code objects: kdb, and objcopy with LLVM's bundler."""

import random
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import report
from clients import require
from mounting import BUILD, KERNELS

BUNDLER = "clang-offload-bundler-19"
PREFIX = "hipv4-amdgcn-amd-amdhsa--"
# Those of Debian's rocRAND and rocSPARSE, whose code objects have about this size.
TARGETS = ["gfx1030", "gfx803", "gfx900:xnack-", "gfx906:xnack-", "gfx908:xnack-",
           "gfx90a:xnack+", "gfx90a:xnack-"]
OBJECT_BYTES = 1_700_000


def call(*words: str | Path) -> bytes:
    return subprocess.check_output(words)


def generate(top: Path, bundles: int, size: int) -> Path:
    code = (KERNELS / "gfx1030/naive_conv.co").read_bytes() + random.Random(0).randbytes(size)
    (top / "code").write_bytes(code)
    call(BUNDLER, "--type=o", "--bundle-align=4096", f"--output={top}/bundle", "--input=/dev/null",
         "--targets=" + ",".join(["host-x86_64-unknown-linux-gnu", *(PREFIX + t for t in TARGETS)]),
         *[f"--input={top}/code"] * len(TARGETS))
    (top / "row.s").write_text('.section .hip_fatbin,"a"\n'
                               + f'.balign 4096\n.incbin "{top}/bundle"\n' * bundles)
    library = top / f"libgenerated{bundles}.so"
    call("cc", "-shared", "-nostdlib", "-o", library, top / "row.s")
    return library


def by_kdb(library: Path, found: set[bytes]) -> float:
    start = time.perf_counter()
    paths = call(BUILD / "kdb", "ls", library).decode().splitlines()
    first = next(path for path in paths if path.startswith("gfx1030/") and path.endswith(".0.co"))
    code = call(BUILD / "kdb", "cat", library, first)
    seconds = time.perf_counter() - start
    found.add(code)
    return seconds


def by_llvm(library: Path, top: Path, found: set[bytes]) -> float:
    """The bundler sees only the first bundle, so it lists less than kdb does."""
    start = time.perf_counter()
    call("objcopy", "-O", "binary", "--only-section=.hip_fatbin", library, top / "section")
    common = [BUNDLER, "--type=o", f"--input={top}/section"]
    ids = call(*common, "--list").decode().split()
    first = next(id for id in ids if id.endswith("gfx1030"))
    code = call(*common, "--unbundle", f"--targets={first}", "--output=-")
    seconds = time.perf_counter() - start
    (top / "section").unlink()
    found.add(code)
    return seconds


def race(library: Path, top: Path, rounds: int) -> dict[str, str]:
    found: set[bytes] = set()
    contenders = {"kdb": partial(by_kdb, library, found),
                  "peer": partial(by_llvm, library, top, found)}
    report.interleave(contenders, 1, lambda: None)
    times = report.interleave(contenders, rounds, lambda: None)
    require(len(found) == 1, f"{library}: the two read different bytes")
    return report.Comparison(f"`{library.name}`, {library.stat().st_size / 1e6:.0f} MB",
                             times["kdb"], "objcopy, bundler", times["peer"], 0.2, "ms").cells()


def main() -> None:
    parser = report.option_parser("bench-libraries", __doc__, rounds=7)
    parser.add_argument("--library", type=Path, action="append", default=[], metavar="FILE",
                        help="also this one, which must have code for gfx1030")
    parser.add_argument("--bytes", type=report.positive, default=OBJECT_BYTES,
                        help="of each generated code object")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="bench-libraries-", dir=BUILD) as directory:
        top = Path(directory)
        libraries = [generate(top, bundles, options.bytes) for bundles in (1, 15)]
        rows = [race(library, top, options.rounds) for library in libraries + options.library]
    report.publish(options, "libraries", [report.Table(
        f"List a library, and read one code object: median (range) of {options.rounds}", rows)])


if __name__ == "__main__":
    main()
