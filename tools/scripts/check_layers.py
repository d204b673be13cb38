"""Checks that the product's #include lines follow the layers in docs/architecture.md.

Takes the top of a source tree, by default the current directory.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A folder includes only itself and those before it. Headers are named from fs/ or tools/.
LAYERS = ["base", "object", "store", "tuning", "miopen", "source", "catalog", "image", "export",
          "share", "tree", "mount"]
SUBFOLDERS = {"store": ["store/sqlite", "store/formats"], "tree": ["tree/views"]}
KDB_PARTS = ["kdb/cache", "kdb/code", "kdb/doctor", "kdb/find", "kdb/run", "kdb/verify"]


def up_to(last: str) -> list[str]:
    return [folder for layer in LAYERS[:LAYERS.index(last) + 1]
            for folder in (layer, *SUBFOLDERS.get(layer, []))]


ALLOWED = {f"fs/{folder}": up_to(folder.split("/")[0]) for folder in up_to("mount")}
ALLOWED["fs/store/sqlite"].remove("store/formats")
ALLOWED["tools/kdb/cli"] = CLI = [*up_to("share"), "kdb/cli"]
ALLOWED |= {f"tools/{part}": [*CLI, part] for part in KDB_PARTS}
ALLOWED["tools/kdb"] = ALLOWED["tools/kdb/commands"] = [*CLI, *KDB_PARTS, "kdb/commands"]
ALLOWED["tools/kdb/run"].append("preload")
ALLOWED["tools/kdb/cache"].append("kdb/run")
ALLOWED["tools/preload"] = ["base", "preload"]

# Headers that only some folders, and their subfolders, may include.
OWNERS = {
    r"sqlite3\w*\.h": ("fs/store",),
    r"fuse3?/.*|fuse\w*\.h": ("fs/mount",),
    r"(g|lib)?elf\.h": ("fs/object",),
    r"catalog/(?!(catalog|query|edit)\.h).*": ("fs/catalog", "fs/image", "fs/tree"),
}

INCLUDE = re.compile(r'\s*#\s*include\s*([<"])([^>"]+)[>"]')


def sources(top: Path) -> list[Path]:
    return sorted(path for folder in ("fs", "tools") for path in (top / folder).rglob("*")
                  if path.suffix in (".c", ".h", ".cpp", ".hpp"))


def includes(path: Path) -> Iterator[tuple[int, str, bool]]:
    """The line number and the header of each #include, and whether it is in quotes."""
    for number, line in enumerate(path.read_text().splitlines(), 1):
        if match := INCLUDE.match(line):
            yield number, match[2], match[1] == '"'


def objection(name: Path, header: str, quoted: bool) -> str | None:
    folder = name.parent.as_posix()
    for pattern, owners in OWNERS.items():
        if re.fullmatch(pattern, header) and not any(map(name.is_relative_to, owners)):
            return f"only {', '.join(owners)} may include {header}"
    if not quoted:
        return None
    home = header.rpartition("/")[0]
    if home not in ALLOWED[folder]:
        return f"{folder} may not include {header}, which is not in a layer beneath it"
    # Otherwise a command would reach the catalog's fields through these three.
    if re.fullmatch(r"fs/catalog/(catalog|query|edit)\.h", name.as_posix()):
        return objection(Path("fs/export/client.c"), header, quoted)
    if Path(header).name == "internal.h" and not name.is_relative_to(f"fs/{home}"):
        return f"{header} is private to fs/{home}"
    return None


def findings(top: Path) -> Iterator[str]:
    for path in sources(top):
        name = path.relative_to(top)
        if name.parent.as_posix() not in ALLOWED:
            yield f"{name}: {name.parent} is not a known layer"
            continue
        for number, header, quoted in includes(path):
            if problem := objection(name, header, quoted):
                yield f"{name}:{number}: {problem}"


def main() -> int:
    problems = list(findings(Path(sys.argv[1] if len(sys.argv) > 1 else ".")))
    for problem in problems:
        print(problem, file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
