"""Reads and changes packs. `read_pack` follows docs/formats.md and shares no code with us."""

import hashlib
import os

import zstandard

from miopen import Kernel, connect


def read_pack(path):
    with connect(path, "ro") as db:
        stored = db.execute("SELECT frame FROM dictionary").fetchone()
        dictionary = stored and zstandard.ZstdCompressionDict(zstandard.decompress(stored[0]))
        decoder = zstandard.ZstdDecompressor(dict_data=dictionary)
        kernels = []
        for arch, name, args, frame, size, digest in db.execute(
            "SELECT arch, name, text, frame, size, md5 FROM keys JOIN args ON args.id = keys.args "
            "JOIN objects ON objects.id = keys.object ORDER BY keys.id"
        ):
            code = decoder.decompress(frame)
            assert (len(code), hashlib.md5(code).digest()) == (size, digest)
            kernels.append(Kernel(name, args, code, arch))
        return kernels


def in_order(kernels):
    return sorted(kernels, key=lambda k: (k.arch, os.fsencode(k.name), os.fsencode(k.args)))


def contents(kernels):
    return {(kernel.name, kernel.args): kernel.code for kernel in kernels}


def number(path, sql):
    with connect(path, "ro") as db:
        return db.execute(sql).fetchone()[0]


def change(path, sql):
    with connect(path) as db:
        db.executescript(sql)
