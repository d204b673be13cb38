"""Writes the files in which ROCm ships device code: bundles, libraries and .kpack archives."""

import struct
import tempfile
import zlib
from pathlib import Path

import zstandard

from support import run

PREFIX = "hipv4-amdgcn-amd-amdhsa--"


def bundle(objects, *flags):
    """{target ID: code} as clang-offload-bundler packs it."""
    with tempfile.TemporaryDirectory() as top:
        inputs = [Path(top, str(number)) for number in range(len(objects))]
        for path, code in zip(inputs, objects.values()):
            path.write_bytes(code)
        targets = ",".join(["host-x86_64-unknown-linux-gnu", *(PREFIX + id for id in objects)])
        run("clang-offload-bundler-19", "--type=o", "--bundle-align=4096", f"--targets={targets}",
            "--input=/dev/null", *(f"--input={path}" for path in inputs),
            f"--output={top}/bundle", *flags)
        return Path(top, "bundle").read_bytes()


def compress_bundle(plain, version, codec="zstd"):
    """clang 19 writes only version 2."""
    method, stream = ((1, zstandard.compress(plain)) if codec == "zstd"
                      else (0, zlib.compress(plain)))
    sizes = {1: struct.pack("<I", len(plain)), 2: struct.pack("<II", 24 + len(stream), len(plain))}
    return (struct.pack("<4sHH", b"CCOB", version, method)
            + sizes.get(version, struct.pack("<QQ", 32 + len(stream), len(plain)))
            + bytes(8) + stream)


def make_library(path, bundles, section=".hip_fatbin"):
    """A real shared library, with the bundles in a row as the linker leaves them."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile() as row:
        row.write(b"".join(one + bytes(-len(one) % 4096) for one in bundles))
        row.flush()
        run("cc", "-shared", "-nostdlib", "-x", "assembler", "-o", path, "-",
            input=f'.section {section},"a"\n.balign 4096\n.incbin "{row.name}"\n')
    return path


def message(value):
    """MessagePack, always in its widest forms."""
    if isinstance(value, int):
        return struct.pack(">BQ", 0xCF, value)
    if isinstance(value, str):
        return struct.pack(">BI", 0xDB, len(value.encode())) + value.encode()
    if isinstance(value, list):
        return struct.pack(">BI", 0xDD, len(value)) + b"".join(map(message, value))
    return struct.pack(">BI", 0xDF, len(value)) + b"".join(
        message(key) + message(item) for key, item in value.items())


def kpack(binaries, scheme="zstd-per-kernel", version=1):
    """{binary: {target ID: code}} as an archive's bytes."""
    toc, objects = {}, []
    for binary, targets in binaries.items():
        for target, code in targets.items():
            toc.setdefault(binary, {})[target] = {
                "type": "hsaco", "ordinal": len(objects), "original_size": len(code)}
            objects.append(code)
    if scheme == "none":
        data = b"".join(objects)
        more = {"blobs": [{"offset": 64 + sum(map(len, objects[:i])), "size": len(code)}
                          for i, code in enumerate(objects)]}
    else:
        frames = [zstandard.compress(code) for code in objects]
        data = struct.pack("<I", len(frames)) + b"".join(
            struct.pack("<I", len(frame)) + frame for frame in frames)
        more = {"zstd_offset": 64, "zstd_size": len(data)}
    contents = {"format_version": version, "group_name": "sample", "toc": toc,
                "compression_scheme": scheme, **more}
    return struct.pack("<4sIQ48x", b"KPAK", version, 64 + len(data)) + data + message(contents)
