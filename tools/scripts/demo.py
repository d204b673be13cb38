"""A tour of kdbfs in a temporary directory: mount, list, disassemble, write, unmount.

Run it with `make demo`, or `make demo KDB=file` for a store of your own, which is only read.
"""

import argparse
import hashlib
import os
import shlex
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import miopen

BUILD = Path(os.environ.get("KDBFS_BUILD", "build")).absolute()
KERNELS = Path(os.environ.get("KDBFS_KERNELS", BUILD / "kernels")).absolute()
MOUNT = Path("mnt")
USERDB = Path("cache")
WIDTH = 150


class DemoFailed(Exception):
    pass


def heading(text: str) -> None:
    bold = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    print(f"\n\033[1m== {text}\033[0m" if bold else f"\n== {text}", flush=True)


def say(line: str, width: int = WIDTH) -> None:
    """Names and args come from the store, so control characters never reach the terminal."""
    line = "".join(c if c.isprintable() else "?" for c in line.expandtabs())
    print(line if len(line) <= width else line[:width - 3] + "...", flush=True)


def run(*command: str | Path, lines: int = 12, check: bool = True) -> bool:
    """Shows a command and the start of its output. Returns whether it succeeded."""
    say("$ " + shlex.join(map(str, command)), sys.maxsize)
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    output = [line for line in done.stdout.splitlines() if line]
    for line in output[:lines]:
        say("  " + line)
    if len(output) > lines:
        say(f"  ... {len(output) - lines} more lines")
    for line in done.stderr.splitlines():
        say("  " + line, sys.maxsize)
    if check and done.returncode:
        raise DemoFailed(f"{command[0]} failed")
    return done.returncode == 0


def fingerprint(store: Path) -> str:
    """The sha256 of the store, and of its write-ahead log if it has one."""
    digest = hashlib.sha256()
    log = Path(f"{store.resolve()}-wal")
    for part in [store, log] if log.exists() else [store]:
        with part.open("rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
    return digest.hexdigest()


def build_sample_store() -> Path:
    heading("Put the sample kernels into a store in MIOpen's format")
    store = Path("gfx942.kdb")
    kernels = [
        miopen.Kernel(f"{name}.cpp.o", f" -DMIOPEN_USE_FP32=1 -DTILE={tile} -mcpu=gfx942",
                      (KERNELS / "gfx942" / f"{name}.co").read_bytes())
        for name, tile in [("naive_conv", 8), ("naive_conv", 16), ("batched_transpose", 16)]
    ]
    miopen.make_store(store, kernels)
    say(f"  {store}: {len(kernels)} bzip2 rows, {store.stat().st_size} bytes")
    return store


@contextmanager
def mounted(store: Path) -> Iterator[None]:
    heading(f"Mount it; writes will go to {USERDB}/")
    MOUNT.mkdir()
    try:
        # A real mount takes the CU count of the GPU at hand; the demo needs no GPU.
        run("kdbfs", str(store).replace(":", r"\:"), MOUNT, "-o", f"userdb={USERDB},cu=304")
        yield
        heading("Unmount")
        run("fusermount3", "-u", MOUNT)
    finally:
        # After a failure or a signal. Where nothing is mounted, this fails and does no harm.
        subprocess.run(["fusermount3", "-uz", MOUNT], stderr=subprocess.DEVNULL)


def browse() -> Path:
    """Returns the kernel that the rest of the tour uses."""
    heading("List: a directory for each arch and solver, a file for each kernel")
    files = sorted(MOUNT.glob("*/*/*.co"))
    if not files:
        raise DemoFailed("the store holds no kernels")
    kernel = next((file for file in files if file.parent.name == "Transpose"), files[0])
    run("ls", kernel.parent.parent)
    run("ls", "-l", kernel.parent, lines=6)
    say(f"  ({len(files)} kernels in all)")

    heading("A kernel's key and origin are extended attributes")
    run("getfattr", "-d", kernel)

    heading("Disassemble it")
    is_elf = kernel.read_bytes().startswith(b"\x7fELF")
    unwrapped = kernel if is_elf else MOUNT / ".elf" / kernel.relative_to(MOUNT)
    # A GPU newer than this LLVM cannot be disassembled, but the rest of the tour still works.
    run("llvm-objdump-19", "-d", "--no-leading-addr", unwrapped, lines=10, check=False)
    return kernel


def override(kernel: Path) -> tuple[str, str, bytes]:
    """Returns the kernel's name and args, and its new code."""
    heading("Replace it with a kernel of our own")
    arch = kernel.relative_to(MOUNT).parts[0].split("_")[0]
    if not (KERNELS / arch).is_dir():
        say(f"  (there is no sample for {arch}, so this writes the one for gfx942)")
        arch = "gfx942"
    tuned = Path("tuned.co")
    tuned.write_bytes((KERNELS / arch / tuned).read_bytes())
    run("cp", tuned, kernel)
    run("cmp", tuned, kernel)
    name, args = (os.fsdecode(os.getxattr(kernel, f"user.kdb.{key}")) for key in ("name", "args"))
    return name, args, tuned.read_bytes()


def show_new_row(name: str, args: str, code: bytes) -> None:
    heading("The new row, read as MIOpen reads it")
    databases = sorted(USERDB.glob("*.ukdb"))
    for database in databases:
        for row in miopen.rows(database):
            say(f"  {database}")
            for column in row.keys()[1:]:
                value = f"{len(row[column])} bytes" if column == "kernel_blob" else row[column]
                say(f"    {column:<18} {value}")
    if miopen.load(miopen.Kernel(name, args, code), *databases) != code:
        raise DemoFailed("MIOpen's query does not return the kernel that was written")
    say("  MIOpen's query, bunzip2 and md5 check give back tuned.co.")


def tour(own_store: Path | None) -> None:
    store = own_store or build_sample_store()
    before = fingerprint(store)
    with mounted(store):
        name, args, code = override(browse())
    show_new_row(name, args, code)

    heading("The store itself")
    if fingerprint(store) != before:
        raise DemoFailed(f"{store} has changed")
    say(f"  {store} is unchanged: sha256 {before}", sys.maxsize)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", nargs="?", type=lambda text: Path(text).expanduser().absolute())
    store = parser.parse_args().store

    os.environ["PATH"] = f"{BUILD}{os.pathsep}{os.environ['PATH']}"
    for ending in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    with tempfile.TemporaryDirectory(prefix="kdbfs-demo-") as directory:
        os.chdir(directory)
        # A compressed store is unpacked into the cache, which should go when the demo ends.
        os.environ["XDG_CACHE_HOME"] = f"{directory}/unpacked"
        try:
            tour(store)
        except (DemoFailed, miopen.Throws, OSError) as error:
            print(f"\ndemo: {error}", file=sys.stderr)
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
