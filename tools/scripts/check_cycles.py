"""Finds files of the product that need each other, directly or through others.

A header needs those that it includes. A C file needs those that define the symbols which its
object uses, however they were declared. Takes the top of a source tree and its build directory.
"""

import subprocess
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from check_layers import includes, sources

# For each file, the files that it needs, each with the reasons why.
Graph = dict[str, dict[str, list[str]]]


def symbols(target: Path) -> tuple[set[str], set[str]]:
    """The global symbols that an object defines, and those that it needs."""
    listing = subprocess.run(["nm", "-gP", target], check=True, stdout=subprocess.PIPE, text=True)
    rows = [line.split() for line in listing.stdout.splitlines()]
    return {row[0] for row in rows if row[1] != "U"}, {row[0] for row in rows if row[1] == "U"}


def needs(top: Path, build: Path) -> Graph:
    names = [path.relative_to(top) for path in sources(top)]
    graph: Graph = {str(name): {} for name in names}
    for name in names:
        for _, header, _ in includes(top / name):
            for other in {f"fs/{header}", f"tools/{header}"} & graph.keys():
                graph[str(name)][other] = ["#include"]
    tables = {str(name): symbols(build / name.with_suffix(".o"))
              for name in names if name.suffix == ".c"}
    for user, (_, wanted) in tables.items():
        for other, (defined, _) in tables.items():
            if used := wanted & defined:
                graph[user][other] = sorted(used)
    return graph


def cycles(graph: Graph) -> Iterator[str]:
    """Describes a cycle, cuts its weakest link, and goes on until there is none."""
    while True:
        try:
            TopologicalSorter(graph).prepare()
            return
        except CycleError as error:
            files = error.args[1][::-1]
        links = list(zip(files, files[1:]))
        yield "these files need each other:\n" + "\n".join(
            f"  {user} needs {other} ({', '.join(graph[user][other][:4])})"
            for user, other in links)
        user, other = min(links, key=lambda link: len(graph[link[0]][link[1]]))
        del graph[user][other]


def main() -> int:
    top, build = map(Path, sys.argv[1:])
    problems = list(cycles(needs(top, build)))
    for problem in problems:
        print(problem, file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
