"""The notices for the libraries in the static programs, from the Debian packages that hold them."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

COMMON_LICENSE = re.compile(r"/usr/share/common-licenses/([\w.+-]*\w)")

INTRODUCTION = """\
Notices for kdbfs {version}

kdbfs is under the MIT licence, which is in the file LICENSE. Its static programs also contain these
libraries, unchanged, from Debian's packages. Each has its own terms, which follow below.

{table}

libfuse and the GNU C Library are under the GNU Lesser General Public License, version 2.1. You may
change them, link kdb and kdbfs with your changed versions, and reverse engineer the programs to
debug those changes. {kit} has all that such a link needs.

Whoever passes these programs on must also offer that file, and the source of those two libraries.
In kdbfs's source tree, `make release-sources` fetches it:

    apt-get source --download-only {sources}
"""


@dataclass(frozen=True, order=True)
class Package:
    name: str
    source: str  # as apt-get takes it: NAME=VERSION

    @property
    def is_lgpl(self) -> bool:
        return self.source.partition("=")[0] in ("glibc", "fuse3")


def dpkg_query(*words: str | Path) -> str:
    return subprocess.run(["dpkg-query", *words], check=True, stdout=subprocess.PIPE,
                          text=True).stdout


def package_of(file: Path) -> Package:
    owner = dpkg_query("--search", file).partition(": ")[0]
    fields = dpkg_query("--show", "-f", "${Package} ${source:Package}=${source:Version}", owner)
    return Package(*fields.split())


def lgpl_sources(packages: list[Package]) -> list[str]:
    return sorted({package.source for package in packages if package.is_lgpl})


def section(title: str, file: Path) -> str:
    return f"\n{'=' * 100}\n{title}\n{'=' * 100}\n\n{file.read_text(encoding='utf-8')}"


def notices(packages: list[Package], version: str, kit: str) -> str:
    table = "\n".join(f"    {package.name:18}{package.source}" for package in packages)
    terms = "".join(section(package.name, Path("/usr/share/doc", package.name, "copyright"))
                    for package in packages)
    # Debian's notices name the common licences by their paths, which other systems lack.
    named = {Path("/usr/share/common-licenses", name).resolve()
             for name in COMMON_LICENSE.findall(terms)}
    return (INTRODUCTION.format(version=version, table=table, kit=kit,
                                sources=" ".join(lgpl_sources(packages)))
            + terms + "".join(section(str(path), path) for path in sorted(named)))
