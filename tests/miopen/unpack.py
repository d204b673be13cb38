"""Unpacks Debian unstable's MIOpen and its compiler into a directory, apart from the system.

apt gets state directories of its own, and the archive that this machine already uses. Unstable
moves on, so the compiler's version and the GPU functions to stand in for are read from the library.
"""

import re
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
# The GPU's side, for which gpu.cpp stands in. rocBLAS alone is 280 MB.
GPU_LIBRARIES = re.compile(r"lib(amdhip64|rocblas)\.so")
GPU_FUNCTIONS = re.compile(r"U ((?:hip|rocblas_)\w+)(?:@(\S+))?")


def output(*command: str | Path, cwd: Path | None = None) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, cwd=cwd).stdout


class Apt:
    def __init__(self, top: Path) -> None:
        self.state, self.root = top / "apt", top / "root"
        self.unpacked: set[str] = set()
        for name in ("lists/partial", "cache/archives/partial", "debs", "none"):
            (self.state / name).mkdir(parents=True)
        (self.state / "status").touch()
        archives = output("apt-get", "indextargets", "--no-release-info", "--format",
                          "$(REPO_URI) $(COMPONENT) $(RELEASE)").splitlines()
        debian = [line.split()[0] for line in archives
                  if re.fullmatch(r"\S+/debian/? main \w+", line)]
        if not debian:
            raise SystemExit("unpack: apt on this machine names no Debian archive")
        (self.state / "sources.list").write_text(
            f"deb [signed-by={KEYRING}] {debian[0]} unstable main\n")
        self.call("update", "--error-on=any")

    def call(self, *words: str) -> str:
        options = {"Dir::State": "", "Dir::State::status": "status", "Dir::Cache": "cache",
                   "Dir::Etc::sourcelist": "sources.list", "Dir::Etc::sourceparts": "none"}
        return output("apt-get", "-qq", "-oAPT::Sandbox::User=root",
                      *(f"-o{name}={self.state / path}" for name, path in options.items()),
                      *words, cwd=self.state / "debs")

    def unpack(self, *packages: str) -> None:
        """These packages and all that they depend on, but for rocBLAS."""
        steps = self.call("install", "--simulate", "--no-install-recommends", *packages)
        wanted = set(re.findall(r"^Inst (?!librocblas)(\S+)", steps, re.M)) - self.unpacked
        self.call("download", *sorted(wanted))
        for deb in sorted(self.state.glob("debs/*.deb")):
            output("dpkg-deb", "-x", deb, self.root)
            deb.unlink()
        self.unpacked |= wanted


def describe_gpu(library: Path, top: Path) -> None:
    """The symbol versions of the GPU's functions, and a stub for each that gpu.cpp may lack."""
    imports = GPU_FUNCTIONS.findall(output("nm", "-Du", library))
    versions: dict[str, str] = defaultdict(str)
    for name, version in imports:
        versions[version] += f" {name};"
    (top / "gpu.map").write_text("".join(
        f"{version} {{{names} }};\n" for version, names in versions.items() if version))
    (top / "gpu.def").write_text("".join(f"IMPORT({name})\n" for name, _ in imports))


def main() -> None:
    top = Path(sys.argv[1]).absolute()
    print(f"Unpacking Debian unstable's libmiopen1 and its compiler into {top}", flush=True)
    shutil.rmtree(top, ignore_errors=True)
    apt = Apt(top)
    apt.unpack("libmiopen1", "libmiopen-dev", "libamdhip64-dev")
    (library,) = apt.root.glob("usr/lib/*/libMIOpen.so.1")
    compiler = re.search(rb"\0(/usr/bin/clang\+\+-(\d+))\0", library.read_bytes())
    if not compiler:
        raise SystemExit(f"unpack: {library} names no compiler in /usr/bin")
    apt.unpack(*(f"{name}-{int(compiler[2])}"
                 for name in ("clang", "clang-tools", "lld", "llvm", "rocm-device-libs")))
    shutil.rmtree(apt.state)
    describe_gpu(library, top)

    needed = re.findall(r"NEEDED +(\S+)", output("objdump", "-p", library))
    (loader,) = library.parent.glob("ld-linux*")
    (top / "facts.sh").write_text("".join(f"{name}='{value}'\n" for name, value in {
        "compiler": compiler[1].decode(),
        "libraries": library.parent,
        "loader": loader,
        "gpu_libraries": " ".join(filter(GPU_LIBRARIES.match, needed)),
        "other_libraries": " ".join(name for name in needed if not GPU_LIBRARIES.match(name)),
    }.items()))


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as failure:
        raise SystemExit(f"unpack: {failure}") from failure
