"""Reads what the nodes have published, with none of the product's code."""

import hashlib
import sqlite3
from contextlib import closing

import zstandard


def read_pack(path):
    """{args: code}, by the format in docs/formats.md. It fails on a pack that is not whole."""
    with closing(sqlite3.connect(":memory:")) as db:
        db.deserialize(path.read_bytes())
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        decoder = zstandard.ZstdDecompressor()
        for size, frame in db.execute("SELECT size, frame FROM dictionary"):
            words = zstandard.ZstdCompressionDict(decoder.decompress(frame, size))
            decoder = zstandard.ZstdDecompressor(words)
        kernels = {}
        for args, frame, size, md5 in db.execute(
                "SELECT text, frame, size, md5 FROM keys JOIN args ON args.id = keys.args "
                "JOIN objects ON objects.id = keys.object"):
            kernels[args] = decoder.decompress(frame, size)
            assert hashlib.md5(kernels[args]).digest() == md5
        return kernels


def args_of(family, number):
    return f" -DFAMILY={family} -DN={number} -mcpu=gfx942"
