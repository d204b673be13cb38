"""The second half of `make release`: links the static programs, and packs them.

    release.py VERSION WORK OUT

WORK has kdb.o and kdbfs.o, and an installed tree in WORK/root. CC is the compiler.
"""

import hashlib
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from archives import File, Tree, below, read_tree, write_tarball, write_wheel
from notices import lgpl_sources, notices, package_of

TOP = Path(__file__).resolve().parents[2]
ARCH = platform.machine()
ARCHIVES = ["bz2", "fuse3", "jansson", "lzma", "md", "msgpack-c msgpackc", "sqlite3", "z", "zstd"]
# Compiled in from a header.
XXHASH = Path("/usr/include/xxhash.h")
GLIBC_MAX = (2, 17)
PLATFORMS = [f"manylinux_2_17_{ARCH}", f"manylinux2014_{ARCH}"]

METADATA = """\
Metadata-Version: 2.1
Name: kdbfs
Version: {version}
Summary: FUSE filesystem and command for MIOpen's GPU kernel databases
Author: the kdbfs authors
License: MIT
License-File: LICENSE
License-File: NOTICES
Classifier: License :: OSI Approved :: MIT License
Classifier: Operating System :: POSIX :: Linux
Description-Content-Type: text/markdown

"""


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def find_archive(names: str) -> Path:
    """The compiler's static library of the first of these names that it has."""
    compiler = shlex.split(os.environ.get("CC", "cc"))
    for name in names.split():
        path = Path(output(*compiler, f"-print-file-name=lib{name}.a").strip())
        if path.is_absolute():
            return Path(os.path.normpath(path))
    raise SystemExit(f"release: there is no lib{name}.a; run 'make deps'")


def check_preloadable(library: Path) -> None:
    """It loads into other people's programs, on systems far older than this one."""
    headers = output("objdump", "--private-headers", library)
    foreign = set(re.findall(r"NEEDED +(\S+)", headers)) - {"libc.so.6", "libdl.so.2"}
    newer = [name for name in re.findall(r"GLIBC_(\S+)", headers)
             if not name[0].isdigit() or tuple(map(int, name.split(".")))[:2] > GLIBC_MAX]
    if foreign or newer:
        raise SystemExit(f"release: {library} needs more than glibc 2.17: {[*foreign, *newer]}")


def make_kit(work: Path, archives: list[Path]) -> Path:
    kit = work / "kit"
    shutil.rmtree(kit, ignore_errors=True)
    (kit / "lib").mkdir(parents=True)
    for file in (work / "kdb.o", work / "kdbfs.o", TOP / "tools/package/relink.sh"):
        shutil.copy(file, kit)
    for archive in archives:
        shutil.copy(archive, kit / "lib")
    return kit


def wheel_tree(name: str, version: str, installed: Tree, legal: Tree) -> Tree:
    """Installers put `scripts` on the PATH, and `data` under the prefix that holds that bin/."""
    tags = "".join(f"Tag: py3-none-{tag}\n" for tag in PLATFORMS)
    wheel = f"Wheel-Version: 1.0\nGenerator: kdbfs\nRoot-Is-Purelib: false\n{tags}"
    metadata = METADATA.format(version=version).encode() + (TOP / "README.md").read_bytes()
    data = {re.sub("^data/bin/", "scripts/", path): file
            for path, file in below("data", installed).items()}
    return below(f"{name}.data", data) | below(
        f"{name}.dist-info", legal | {"METADATA": File(metadata), "WHEEL": File(wheel.encode())})


def main(version: str, work: Path, out: Path) -> None:
    name, date = f"kdbfs-{version}", int(os.environ["SOURCE_DATE_EPOCH"])
    tarball, kit_name = f"{name}-linux-{ARCH}", f"{name}-relink-{ARCH}"
    archives = [find_archive(names) for names in ARCHIVES]
    kit, root = make_kit(work, archives), work / "root"
    output(kit / "relink.sh", root / "bin")
    for library in root.glob("lib/kdbfs/*.so"):
        check_preloadable(library)

    packages = sorted({package_of(file) for file in [*archives, find_archive("c"), XXHASH]})
    (work / "lgpl-sources").write_text(" ".join(lgpl_sources(packages)) + "\n")
    legal = {"LICENSE": File((TOP / "LICENSE").read_bytes()),
             "NOTICES": File(notices(packages, version, f"{kit_name}.tar.gz").encode())}
    installed = read_tree(root) | below("share/doc/kdbfs", legal)

    shutil.rmtree(out, ignore_errors=True)
    out.mkdir(parents=True)
    write_tarball(out / f"{tarball}.tar.gz", below(tarball, installed), date)
    write_tarball(out / f"{kit_name}.tar.gz", below(kit_name, read_tree(kit) | legal), date)
    write_wheel(out / f"{name}-py3-none-{'.'.join(PLATFORMS)}.whl",
                wheel_tree(name, version, installed, legal), f"{name}.dist-info/RECORD", date)
    sums = "".join(f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.name}\n"
                   for path in sorted(out.iterdir()))
    (out / "SHA256SUMS").write_text(sums)
    print(*sorted(out.iterdir()), sep="\n")


if __name__ == "__main__":
    try:
        main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
    except (subprocess.CalledProcessError, OSError) as failure:
        raise SystemExit(f"release: {failure}") from failure
