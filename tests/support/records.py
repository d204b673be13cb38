"""MIOpen's find and tuning files, and kdbfs's bundles of them, with no code of ours."""

import hashlib
import sqlite3
from contextlib import closing
from pathlib import Path

SUFFIX = "HIP.3_3_0_standin"
FIND, PERF = (f"gfx942130.{SUFFIX}.{ending}" for ending in ("ufdb.txt", "udb.txt"))
UDB = "gfx942130_1.1.0.udb"
NAIVE = "ConvDirectNaiveConvFwd"
DIRECT = "miopenConvolutionFwdAlgoDirect"

TEXTS = ["layout", "data_type", "direction"]
NUMBERS = """spatial_dim in_channels in_h in_w in_d fil_h fil_w fil_d out_channels batchsize pad_h
    pad_w pad_d conv_stride_h conv_stride_w conv_stride_d dilation_h dilation_w dilation_d bias
    group_count""".split()


def find_key(size):
    return f"16-{size}-{size}-3x3-24-{size}-{size}-2-1x1-1x1-1x1-0-NCHW-FP32-F"


def perf_key(size):
    return f"2x16x{size}x{size}x1x3x3x1x24x2x1x1x0x1x1x0x1x1x0x0x1xNCHWxFP32xF"


def find_line(size, **times):
    items = (f"{solver}:{time},0,{DIRECT}" for solver, time in (times or {"Asm": 1}).items())
    return f"{find_key(size)}={';'.join(items)}\n"


def perf_line(size, **parameters):
    return f"{perf_key(size)}={';'.join(f'{s}:{p}' for s, p in sorted(parameters.items()))}\n"


def write(directory, find=(), perf=()):
    directory.mkdir(parents=True, exist_ok=True)
    for name, lines in ((FIND, find), (PERF, perf)):
        if lines:
            (directory / name).write_text("".join(lines))
    return directory


def lines(path):
    return sorted(path.read_text().splitlines(keepends=True)) if path.exists() else []


def write_database(path, rows):
    """`rows` maps (size, solver) to parameters."""
    path.parent.mkdir(parents=True, exist_ok=True)
    columns = NUMBERS + TEXTS
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("PRAGMA journal_mode=WAL")
        db.execute("CREATE TABLE config(id INTEGER PRIMARY KEY ASC, " + ", ".join(
            f"{name} {'TEXT' if name in TEXTS else 'INT'} NOT NULL" for name in columns) + ")")
        db.execute(f"CREATE UNIQUE INDEX idx_config ON config({', '.join(columns)})")
        db.execute("CREATE TABLE perf_db(id INTEGER PRIMARY KEY ASC, solver TEXT NOT NULL, "
                   "config INTEGER NOT NULL, params TEXT NOT NULL)")
        db.execute("CREATE UNIQUE INDEX idx_perf_db ON perf_db(solver, config)")
        ids = {size: db.execute(f"INSERT INTO config({', '.join(columns)}) VALUES({'?,' * 23}?)",
                                perf_key(size).split("x")).lastrowid for size in dict(list(rows))}
        db.executemany("INSERT INTO perf_db(solver, config, params) VALUES(?, ?, ?)",
                       [(solver, ids[size], value) for (size, solver), value in rows.items()])
    return path


def read_database(path):
    """Looks each row up as MIOpen does, by typed values."""
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        found = db.execute(f"SELECT {', '.join(NUMBERS + TEXTS)}, solver, params FROM perf_db "
                           "JOIN config ON config.id = perf_db.config").fetchall()
    assert all(isinstance(n, int) for row in found for n in row[:21])
    assert all("x".join(map(str, row[:24])) == perf_key(row[2]) for row in found)
    return {(row[2], row[24]): row[25] for row in found}


def bundle(files, version=1):
    body = "".join(f"file {name}\n{''.join(text)}" for name, text in files.items()).encode()
    return f"kdbfs-tuning {version} {len(body)} {hashlib.md5(body).hexdigest()}\n".encode() + body


def read_bundle(path):
    files, data = {}, Path(path).read_bytes()
    for line in data.decode().splitlines(keepends=True)[1:]:
        if "=" not in line:
            current = files[line.removeprefix("file ").strip()] = []
        else:
            current.append(line)
    assert bundle(files) == data
    return files
