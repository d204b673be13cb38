"""A log gives the same answer however it was saved, or says what is wrong with it."""

import bz2
import gzip
import json
import lzma
import random
import textwrap
import zipfile

import pytest
import zstandard

from kdb_command import kdb_fixture  # noqa: F401
from miopen import make_store
from support import MIB, run

WARNING = "MIOpen(HIP): Warning [Run] Solver <Gemm>, workspace required: 4096, provided ptr: 0\n"


def each_line(change):
    return lambda text: "".join(change(line) for line in text.splitlines())


def folded(width):
    return each_line(lambda line: "".join(
        line[at:at + width] + "\n" for at in range(0, len(line), width)))


FORMS = {
    "crlf": each_line(lambda line: f"{line}\r\n"),
    "cr": each_line(lambda line: f"{line}\r"),
    "crcrlf": each_line(lambda line: f"{line}\r\r\n"),
    "no-last-newline": str.rstrip,
    "trailing-spaces": each_line(lambda line: f"{line}  \n"),
    "colours": each_line(lambda line: f"\x1b[1;36m{line}\x1b[m\x1b[K\x1b(B\n"),
    "prefix": each_line(lambda line: f"[rank3]: 2026-01-02T03:04:05Z stderr F {line}\n"),
    "suffix": each_line(lambda line: f"{line} [repeated 7x across cluster]\n"),
    "spaces-collapsed": lambda text: text.replace("  ", " "),
    "tabs": lambda text: text.replace(" ", "\t"),
    "no-break-spaces": lambda text: text.replace(" ", "\xa0"),
    "wrapped-at-words": each_line(lambda line: textwrap.fill(line, 60) + "\n"),
    "wrapped-at-80": folded(80),
    "wrapped-at-37": folded(37),
    "run-together": lambda text: text.replace("\n", ""),
    "docker": each_line(lambda line: json.dumps({"log": f"{line}\n", "stream": "stderr"}) + "\n"),
    "notebook": lambda text: json.dumps({"outputs": [{"text": text.splitlines(True)}]}, indent=1),
    "logfmt": each_line(lambda line: f"level=info msg={json.dumps(line)}\n"),
    "csv": each_line(lambda line: 'info,"' + line.replace('"', '""') + '"\n'),
    "html": lambda text: text.replace('"', "&quot;"),
    "curly-quotes": lambda text: text.replace(': "', ": \u201c").replace('";', "\u201d;"),
    "json-in-json": each_line(lambda line: json.dumps({"log": json.dumps({"msg": line})}) + "\n"),
    "one-json-string": json.dumps,
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: text.encode("utf-16-be"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "bzip2": lambda text: bz2.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode()),
    "zstd": lambda text: zstandard.compress(text.encode()),
    "gzip-twice-appended": lambda text: b"".join(
        gzip.compress(half.encode()) for half in (text[:333], text[333:])),
}


def loading(kernel):
    return (f'MIOpen(HIP): Info2 [LoadBinary] Loading binary for: "{kernel.name}"; '
            f"args: {kernel.args}\n")


@pytest.fixture
def log(samples):
    """Of two stored kernels, one that is in no store, and a warning."""
    return "".join([loading(samples.conv), WARNING, loading(samples.novel), "epoch 1: loss 0.5\n",
                    loading(samples.spill), WARNING])


def answers(kdb, store, path):
    found = kdb.json("find", store, "--log", path)
    report = kdb.json("doctor", store, "--log", path)
    said = [(note["kind"], note["text"]) for note in report["notes"]]
    return ([file["path"] for file in found["found"]], found.get("unclear"),
            [(key["name"], key["args"].split(), key["nearest"]) for key in found["missing"]], said)


@pytest.mark.parametrize("form", FORMS)
def test_a_saved_log_gives_the_clean_logs_answer(kdb, store, tmp_path, samples, log, form):
    path, saved = tmp_path / "job.log", FORMS[form](log)
    path.write_text(log)
    clean = answers(kdb, store, path)
    assert clean[0] == [samples.conv.path, samples.spill.path] and len(clean[2]) == 1
    path.write_bytes(saved if isinstance(saved, bytes) else saved.encode())
    assert answers(kdb, store, path) == clean


def test_a_line_that_is_wrapped_anywhere_still_finds_its_kernel(kdb, tmp_path, samples):
    kernels, chance = samples.many(200, padding=30), random.Random(13)
    store = make_store(tmp_path / "gfx942.kdb", kernels, codec="raw")
    log = "".join(folded(chance.randrange(20, 140))(loading(kernel)) for kernel in kernels)
    found = kdb.json("find", store, "--log", "-", input=log)
    assert (len(found["found"]), found["missing"]) == (len(kernels), [])


@pytest.mark.parametrize("spoil, cause", [
    (lambda line: line[:-20] + "\n", "cut off"),
    (each_line(lambda line: f"0: {line[:-20]}\n1: loss is 0.5\n0: {line[-20:]}\n"), "wrapped"),
    (lambda line: line[:-20] + "\u2026\n", "cut off"),
    (each_line(lambda line: f"> {line[:-20]}\n> {line[-20:]}\n"), "wrapped"),
    (lambda line: "".join(json.dumps({"log": part}) + "\n" for part in (line[:-20], line[-20:])),
     "wrapped"),
], ids=["cut", "interleaved", "ellipsis", "quoted", "split-by-docker"])
def test_a_spoilt_key_is_never_said_to_be_in_no_store(kdb, store, samples, spoil, cause):
    log = spoil(loading(samples.conv))
    message = kdb("find", store, "--log", "-", input=log, status=1).stderr
    assert cause in message and "in no store" not in message
    said = kdb("doctor", store, "--log", "-", input=log).stdout
    assert cause in said and "in no store" not in said


def test_changed_spaces_do_not_choose_between_kernels_that_differ_only_in_them(kdb, store, samples):
    make_store(store, [samples.conv.but(args=samples.conv.args.replace("  ", "   "))])
    log = loading(samples.conv).replace("  ", " ")
    report = kdb.json("find", store, "--log", "-", input=log, status=1)
    assert report["missing"] == [] and "white space" in report["unclear"][0]["cause"]


def test_a_compressed_log_that_breaks_off_is_read_that_far(kdb, store, tmp_path, samples, log):
    path = tmp_path / "job.log.gz"
    path.write_bytes(gzip.compress((log + "".join(map(str, range(9999)))).encode())[:-999])
    result = kdb("find", store, "--log", path)
    assert samples.spill.path in result.stdout
    assert f"{path}: its gzip stream is truncated" in result.stderr


def test_an_archive_of_logs_is_named_as_one(kdb, store, tmp_path, log):
    with zipfile.ZipFile(tmp_path / "logs.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("job.log", log)
    assert "a zip archive" in kdb("find", store, "--log", archive.filename, status=1).stderr


@pytest.mark.parametrize("end", ["\n", " "], ids=["lines", "one-line"])
def test_a_long_log_takes_no_more_memory_than_a_short_one(kdb, store, tmp_path, log, end):
    """By a limit, since how fast it is is the benchmarks' business."""
    block = (log + "step " * 9000 + "\n").replace("\n", end).encode()
    frame = zstandard.compress(block * (10 * MIB // len(block)))
    env = {**kdb.env, "ASAN_OPTIONS": kdb.env["ASAN_OPTIONS"] + ":quarantine_size_mb=1"}

    def peak_kib(frames):
        (tmp_path / "log").write_bytes(frame * frames)
        result = run("time", "-f", "%M", kdb.program, "doctor", store, "--log", tmp_path / "log",
                     env=env)
        assert "2 kernels loaded, 1 compiled" in result.stdout
        return int(result.stderr.split()[-1])

    assert peak_kib(12) < peak_kib(2) + 4096
