"""Checks that the product's #include lines follow the layers in docs/architecture.md.

Takes the top of a source tree, by default the current directory.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A folder includes only itself and those before it.
LAYERS = ["base", "object", "store", "miopen", "source", "catalog", "image", "export", "share",
          "tree", "mount"]
ALLOWED = {f"fs/{layer}": LAYERS[:index + 1] for index, layer in enumerate(LAYERS)}
ALLOWED["tools/kdb"] = [*LAYERS[:LAYERS.index("mount")], "kdb"]
ALLOWED["tools/preload"] = ["base", "preload"]

# Libraries that one folder alone knows.
OWNERS = {
    r"sqlite3\w*\.h": "fs/store",
    r"fuse3?/.*|fuse\w*\.h": "fs/mount",
    r"libelf\.h|gelf\.h|elfutils/.*": "fs/object",
}

INCLUDE = re.compile(r'\s*#\s*include\s*([<"])([^>"]+)[>"]')


def objection(folder: str, header: str, quoted: bool) -> str | None:
    for pattern, owner in OWNERS.items():
        if re.fullmatch(pattern, header):
            return None if folder == owner else f"only {owner} may include {header}"
    if not quoted:
        return None
    parts = header.split("/")
    if ".." in parts or parts[0] not in [*LAYERS, "kdb", "preload"]:
        return f'write "{header}" as "layer/name.h"'
    if parts[0] not in ALLOWED[folder]:
        return f"{folder} may not include {header}, which is in a higher layer"
    return None


def findings(top: Path) -> Iterator[str]:
    for path in sorted([*top.glob("fs/**/*.[ch]"), *top.glob("tools/**/*.[ch]"),
                        *top.glob("tools/**/*.[ch]pp")]):
        name = path.relative_to(top)
        folder = "/".join(name.parts[:2])
        if folder not in ALLOWED:
            yield f"{name}: {folder} is not a known layer"
            continue
        for number, line in enumerate(path.read_text().splitlines(), 1):
            match = INCLUDE.match(line)
            if match and (problem := objection(folder, match[2], match[1] == '"')):
                yield f"{name}:{number}: {problem}"


def main() -> int:
    problems = list(findings(Path(sys.argv[1] if len(sys.argv) > 1 else ".")))
    for problem in problems:
        print(problem, file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
