"""The checks of the code's structure."""

import ast
import sys

import pytest

from support import TOP, run


def check(script, *arguments):
    return run(sys.executable, "-B", TOP / "tools/scripts" / script, *arguments, check=False)


def write(top, files):
    for name, text in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(text + "\n")


@pytest.mark.parametrize("file, include, allowed", [
    ("fs/tree/a.c", '"store/store.h"', True),
    ("fs/store/a.c", "<sqlite3.h>", True),
    ("fs/store/a.c", '"tree/tree.h"', False),
    ("fs/store/a.c", '"../tree/tree.h"', False),
    ("fs/catalog/a.h", "<sqlite3.h>", False),
    ("fs/tree/a.c", "<fuse_lowlevel.h>", False),
    ("fs/store/a.c", "<gelf.h>", False),
    ("fs/new/a.c", "<stdio.h>", False),
    ("fs/store/new/a.c", "<stdio.h>", False),
    ("fs/store/formats/a.c", '"store/sqlite/sql.h"', True),
    ("fs/store/sqlite/a.c", '"store/formats/pack.h"', False),
    ("fs/store/sqlite/a.c", '"catalog/catalog.h"', False),
    ("fs/tree/views/a.c", '"tree/internal.h"', True),
    ("fs/tree/views/a.c", '"catalog/internal.h"', False),
    ("fs/tree/views/a.c", '"catalog/entry.h"', True),
    ("fs/share/a.c", '"catalog/entry.h"', False),
    ("fs/catalog/query.h", '"catalog/entry.h"', False),
    ("tools/kdb/commands/a.c", '"catalog/query.h"', True),
    ("tools/kdb/commands/a.c", '"catalog/entry.h"', False),
    ("tools/kdb/commands/a.c", '"kdb/run/job.h"', True),
    ("tools/kdb/doctor/a.c", '"kdb/run/job.h"', False),
    ("tools/kdb/cli/a.c", '"kdb/doctor/exam.h"', False),
    ("tools/kdb/run/a.c", '"tree/tree.h"', False),
])
def test_layer_check_allows_only_downward_includes(tmp_path, file, include, allowed):
    write(tmp_path, {file: f"#include {include}"})
    result = check("check_layers.py", tmp_path)
    assert (result.returncode == 0) == allowed
    assert (file in result.stderr) != allowed


@pytest.mark.parametrize("calls, cyclic", [
    ("ab bc", ""), ("ab ac bc", ""), ("ab ba ca", "ab"), ("ab bc ca", "abc"),
])
def test_cycle_check_names_the_files_that_call_each_other(tmp_path, calls, cyclic):
    folder = "fs/store/sqlite"
    (tmp_path / "build" / folder).mkdir(parents=True)
    for name in "abc":
        body = "".join(f"{callee}();" for caller, callee in calls.split() if caller == name)
        write(tmp_path, {f"{folder}/{name}.c": f"void a(), b(), c(); void {name}() {{{body}}}"})
        run("cc", "-c", f"{folder}/{name}.c", "-o", f"build/{folder}/{name}.o", cwd=tmp_path)
    result = check("check_cycles.py", tmp_path, tmp_path / "build")
    assert result.returncode == bool(cyclic)
    assert "".join(name for name in "abc" if f"{folder}/{name}.c" in result.stderr) == cyclic


def test_cycle_check_finds_headers_that_include_each_other(tmp_path):
    write(tmp_path, {"fs/base/a.h": '#include "base/b.h"', "fs/base/b.h": '#include "base/a.h"'})
    result = check("check_cycles.py", tmp_path, tmp_path / "build")
    assert result.returncode == 1
    assert "fs/base/a.h needs fs/base/b.h" in result.stderr


def test_no_test_is_imported():
    files = sorted(TOP.glob("tests/**/*.py"))
    tests = {file.stem for file in files if file.stem.startswith("test_")}
    assert "test_lint" in tests
    for file in files:
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                assert not tests & {alias.name for alias in node.names}, file
            if isinstance(node, ast.ImportFrom):
                assert node.module not in tests, file
