"""The benchmarks run at a tiny size, and notice wrong bytes. No figure is judged here."""

import re
import shutil
from pathlib import Path
from uuid import uuid4
from xml.etree import ElementTree

import pytest

from miopen import make_store
from support import TOP

TINY = "--shrink 1000 --no-squashfuse"


@pytest.fixture
def page(tmp_path):
    both = tmp_path / "performance.md"
    both.write_text("".join((TOP / "docs" / name).read_text()
                            for name in ("performance.md", "benchmarks.md")))
    return both


@pytest.fixture
def bench(make, tmp_path, page):
    def call(goal, arguments, *variables, check=True):
        common = f"--rounds 1 --output {tmp_path} --docs {page}"
        return make(goal, f"BENCH_ARGS={common} {arguments}", *variables, check=check)

    return call


def section(page, name):
    return re.search(f"<!-- begin {name} -->(.*)<!-- end {name} -->", page.read_text(), re.S)[1]


def test_bench_judges_every_row_but_those_of_a_peer_left_out(bench, page, tmp_path):
    others = section(page, "scale")
    output = bench("bench", TINY).stdout
    assert len(re.findall(r"\| squashfuse +\| left out .*\| not judged", output)) == 6
    assert len(re.findall(r"\| (met|MISSED) +\|", output)) == 12
    tables = (tmp_path / "bench.md").read_text()
    assert tables in output and section(page, "bench").strip() == tables.strip()
    assert section(page, "scale") == others
    labels = "".join(ElementTree.parse(page.with_suffix(".svg")).getroot().itertext())
    assert "warm read, ro mount / ext4" in labels


def test_bench_shows_that_another_build_is_slower(bench, kdbfs, tmp_path):
    slow = tmp_path / "slow-kdbfs"
    slow.write_text(f'#!/bin/bash\nsleep 1; exec -a "$0" "{kdbfs}" "$@"\n')
    slow.chmod(0o755)
    output = bench("bench", f"{TINY} --only one --against {slow}").stdout
    theirs = re.findall(r"\| other build +\| (\d+) ", output)
    assert len(theirs) == 4 and min(map(int, theirs)) >= 1000


def test_bench_fails_when_a_contender_has_other_bytes(bench, samples, tmp_path):
    # The name is new to each run, and so is the directory of inputs that this test spoils.
    store = make_store(tmp_path / f"gfx942-{uuid4()}.kdb", samples.system)
    output = bench("bench", f"{TINY} --only warm", f"KDB={store}").stdout
    extracted = Path(re.search(r"Generating (.*/extracted)\n", output)[1])
    try:
        (extracted / "files" / samples.conv.path).write_bytes(samples.conv.code[:-1] + b"!")
        result = bench("bench", f"{TINY} --only warm", f"KDB={store}", check=False)
    finally:
        shutil.rmtree(extracted.parent)
    assert result.returncode != 0 and "wrong bytes" in result.stderr


def test_bench_refuses_a_file_that_is_no_store(bench, page):
    result = bench("bench", TINY, f"KDB={page}", check=False)
    assert result.returncode != 0 and f"{page}: file is not a database" in result.stderr


def test_bench_scale_measures_both_stores(bench, page):
    bench("bench-scale", "--kernels 20 --megabytes 1")
    assert section(page, "scale").count("| 120 B") == section(page, "scale").count("| 2000 B") == 3
    assert "Mount and list 20 names" in section(page, "scale")


def test_bench_loads_measures_every_route(bench, page):
    bench("bench-loads", "--kernels 10")
    assert "of 10 kernels" in section(page, "loads")
    assert len(re.findall(r"\| \d+\.\d\d +\|.*\n", section(page, "loads"))) == 6


def test_bench_merge_measures_both_sizes(bench, page):
    bench("bench-merge", "--records 800")
    assert re.findall(r"^\| (\d+) ", section(page, "merge"), re.M) == ["80", "800"]


def test_bench_libraries_measures_both_sizes(bench, page):
    bench("bench-libraries", "--bytes 100")
    assert re.findall(r"^\| `libgenerated(\d+)", section(page, "libraries"), re.M) == ["1", "15"]
