"""MIOpen's side of a kernel store, and a model of the tree's paths.

Nothing here shares code with kdbfs, so each checks the other.
"""

import bz2
import hashlib
import os
import sqlite3
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import zstandard

COLUMNS = [
    ("id", "INTEGER PRIMARY KEY ASC"),
    ("kernel_name", "TEXT NOT NULL"),
    ("kernel_args", "TEXT NOT NULL"),
    ("kernel_blob", "BLOB NOT NULL"),
    ("kernel_hash", "TEXT NOT NULL"),
    ("uncompressed_size", "INT NOT NULL"),
]
KEY = ["kernel_name", "kernel_args"]

# Each schema's columns, and those of its unique index.
SCHEMAS = {
    "current": (COLUMNS, KEY),
    "before-4.1": (COLUMNS, KEY + ["kernel_hash", "uncompressed_size"]),
    "early-2020": (COLUMNS[:4], KEY),
}

# The sources that the tests use. Any other goes under its name up to the first dot.
SOLVERS = {
    "naive_conv.cpp": "ConvDirectNaiveConv",
    "batched_transpose.cpp": "Transpose",
}
STEM_MAX = 239


class Throws(Exception):
    """MIOpen would throw here, and the user's job would die."""


def md5(data):
    return hashlib.md5(data).hexdigest()


def digest(arch, args):
    return md5(os.fsencode(f"{arch}:{args}"))[:12]


def escape(text):
    return "".join(
        f"%{ord(c):02X}" if c in "/%\x7f" or c < " " else c for c in text
    )


def stem(name):
    text = escape(name[:-2]) if name.endswith(".o") else escape(name) + "%"
    if len(os.fsencode(text)) <= STEM_MAX:
        return text
    mark = "%~" + md5(os.fsencode(name))
    return os.fsdecode(os.fsencode(text)[:STEM_MAX - len(mark)]) + mark


@dataclass(frozen=True)
class Kernel:
    """A key and its code object. Text that is not UTF-8 is spelled as by os.fsdecode."""

    name: str
    args: str
    code: bytes
    arch: str = "gfx942"

    @property
    def solver(self):
        source = self.name.removesuffix(".o")
        return SOLVERS.get(source, escape(source.split(".")[0]))

    @property
    def file_name(self):
        return f"{stem(self.name)}.{digest(self.arch, self.args)}.co"

    @property
    def path(self):
        """Relative to the mount point."""
        return f"{self.arch}/{self.solver}/{self.file_name}"

    def but(self, **changes):
        return replace(self, **changes)

    def __repr__(self):
        return f"Kernel({self.name[:40]!r}, {self.args[:40]!r}, {len(self.code)} bytes)"


def encode(code, codec):
    """The blob and its uncompressed_size. "miopen" is bzip2 unless raw is no larger."""
    if codec == "raw":
        return code, 0
    packed = zstandard.compress(code) if codec == "zstd" else bz2.compress(code)
    if codec == "miopen" and len(packed) >= len(code):
        return code, 0
    return packed, len(code)


@contextmanager
def connect(path, mode="rw"):
    """A connection in autocommit mode that waits for locks as long as MIOpen does."""
    uri = f"{Path(path).absolute().as_uri()}?mode={mode}"
    with closing(sqlite3.connect(uri, uri=True, timeout=30, isolation_level=None)) as db:
        db.text_factory = os.fsdecode
        yield db


def create_table(db, schema="current"):
    columns, index = SCHEMAS[schema]
    fields = ",".join(f"`{name}` {kind}" for name, kind in columns)
    db.execute(f"CREATE TABLE IF NOT EXISTS `kern_db` ({fields})")
    db.execute(f"CREATE UNIQUE INDEX IF NOT EXISTS `idx_kern_db` ON kern_db({', '.join(index)})")


def insert(db, kernel, codec="miopen", schema="current"):
    columns = [name for name, _ in SCHEMAS[schema][0][1:]]
    blob, size = encode(kernel.code, "raw" if schema == "early-2020" else codec)
    values = [os.fsencode(kernel.name), os.fsencode(kernel.args), blob, md5(kernel.code), size]
    slots = ["CAST(? AS TEXT)", "CAST(? AS TEXT)", "?", "?", "?"]
    db.execute(
        f"INSERT OR REPLACE INTO kern_db({', '.join(columns)}) "
        f"VALUES({', '.join(slots[:len(columns)])})",
        values[:len(columns)],
    )


def make_store(path, kernels=(), codec="miopen", schema="current", wal=None):
    """Writes a store and returns its path. By default only a .ukdb is in WAL mode."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with connect(path, "rwc") as db:
        db.execute("PRAGMA synchronous=OFF")
        if path.suffix == ".ukdb" if wal is None else wal:
            db.execute("PRAGMA journal_mode=WAL")
        db.execute("BEGIN IMMEDIATE")
        create_table(db, schema)
        for kernel in kernels:
            insert(db, kernel, codec, schema)
        db.execute("COMMIT")
    return path


def save(path, kernel):
    """Opens or makes the user database, saves one kernel, and closes it."""
    make_store(path, [kernel], wal=True)


def decode(blob, stored_md5, size):
    code = blob
    if size:
        try:
            code = bz2.decompress(blob)
        except (OSError, ValueError) as error:
            raise Throws(f"the blob has a size but is not bzip2: {error}") from error
        if len(code) > size:
            raise Throws(f"the size is {size}, but the blob holds {len(code)} bytes")
    if md5(code) != stored_md5:
        raise Throws(f"the md5 is {md5(code)}, but the row says {stored_md5}")
    return code


def load_from(path, kernel):
    try:
        with connect(path, "rw" if Path(path).suffix == ".ukdb" else "ro") as db:
            present = {row[1] for row in db.execute("PRAGMA table_info(kern_db)")}
            if not present >= {name for name, _ in COLUMNS[1:]}:
                raise Throws(f"{path}: kern_db has only the columns {sorted(present)}")
            row = db.execute(
                "SELECT kernel_blob, kernel_hash, uncompressed_size FROM kern_db "
                "WHERE (kernel_name = CAST(? AS TEXT)) AND (kernel_args = CAST(? AS TEXT))",
                (os.fsencode(kernel.name), os.fsencode(kernel.args)),
            ).fetchone()
    except sqlite3.DatabaseError as error:
        raise Throws(f"{path}: {error}") from error
    return decode(*row) if row else None


def load(kernel, *stores):
    """The code that MIOpen gets for the kernel's key, or None if it would compile it.

    Give the user database first. A store that does not exist is passed over.
    """
    for path in filter(os.path.exists, stores):
        code = load_from(path, kernel)
        if code is not None:
            return code or None
    return None


def rows(path):
    """Every row as an sqlite3.Row, oldest first; none if the file does not exist."""
    if not os.path.exists(path):
        return []
    with connect(path) as db:
        db.row_factory = sqlite3.Row
        return db.execute("SELECT * FROM kern_db ORDER BY id").fetchall()


def live_rows(path):
    """{(name, args): code} for the rows that MIOpen can ask for. Raises if it would throw."""
    return {
        (name, args): decode(*content)
        for _, name, args, *content in rows(path)
        if not args.startswith("kdbfs:")
    }


def ignored_rows(path):
    """The content of each draft and plain file, sorted."""
    return sorted(
        decode(*content) for _, _, args, *content in rows(path) if args.startswith("kdbfs:")
    )


def layout(path):
    """The columns of kern_db and its indexes, as SQLite understands them."""
    with connect(path) as db:
        indexes = {
            name: (unique, [row[2] for row in db.execute(f"PRAGMA index_info({name})")])
            for _, name, unique, *_ in db.execute("PRAGMA index_list(kern_db)").fetchall()
        }
        objects = db.execute("SELECT type, name FROM sqlite_master ORDER BY name").fetchall()
        return objects, db.execute("PRAGMA table_info(kern_db)").fetchall(), indexes
