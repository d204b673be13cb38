"""Writes a fuzz target's first inputs: seeds.py TARGET KERNELS DIRECTORY.

A target that is not named here starts from the sample code objects.
"""

import bz2
import gzip
import json
import lzma
import struct
import sys
import tempfile
from functools import partial
from pathlib import Path

from device_code import bundle, compress_bundle, kpack, make_library


def names(objects: dict[Path, bytes]) -> list[bytes]:
    texts = ["k." + "x" * 236 + "/.o", "/" * 90, "a%2Fb%", "k.cpp.0123456789ab.co", "gfx900_64",
             "k." + "0f" * 16 + ".co", "gfx90a_sramecc_xnack6e", "Copy of GFX90a6e (1).kdb"]
    for path in objects:
        texts += [f"{path.stem}.cpp.o", f"{path.parent.name}130"]
    return [text.encode() for text in texts]


def notes(objects: dict[Path, bytes]) -> list[bytes]:
    return [
        f"a%3B/{path.name}\nkdbfs:1:path={path.parent.name}/a%3B/{path.name};flaw=not-code;"
        f"name={path.stem}.cpp.o;md5={'0f' * 16};args= -DA=%25%0A".encode()
        for path in objects
    ]


def options() -> list[bytes]:
    return [
        b'a.kdb:b\n/mnt\n-f\n-o\nuserdb=a\\,b,sysdb="c,d",cu=304,cache_size=64MiB,ro',
        b"auto\nmnt\n-s\n--options=allow_other,uid=1,gid=2,noatime,x-a=b,context=c,remount",
        b"-oallow_root,fsname=a,usrdb\n-rwd\n-t\nfuse\n--\n-a\n-b",
        b"--help",
    ]


def bundles(objects: dict[Path, bytes]) -> list[bytes]:
    found = [code for path, code in objects.items() if path.stem.startswith("bundle")]
    plain = min((code for code in found if not code.startswith(b"CCOB")), key=len)
    return found + [compress_bundle(plain, version, "zlib") for version in (1, 3)]


def stores() -> list[bytes]:
    data = Path(__file__).resolve().parents[1] / "fixtures"
    return [(data / name).read_bytes() for name in ("version-1.kdbz", "gfx942130.ukdb")]


def libraries(objects: dict[Path, bytes]) -> list[bytes]:
    plain = bundle({"gfx90a:xnack-": b"first", "gfx942": b"second"})
    row = [compress_bundle(plain, 1, "zlib"), compress_bundle(plain, 3), plain]
    with tempfile.TemporaryDirectory() as top:
        library = make_library(Path(top, "library"), row).read_bytes()
    return [library, row[0] + row[1], *row, min(objects.values(), key=len)]


def archives() -> list[bytes]:
    binaries = {"lib/liba.so.1#0": {"gfx90a:xnack-": b"first", "gfx942": b"second"},
                "bin/b": {"gfx11-generic": b"third"}}
    return [kpack(binaries), kpack(binaries, "none")]


def records() -> list[bytes]:
    shared = (Path(__file__).resolve().parents[1] / "fixtures/version-1.kdbt").read_bytes()
    solid = b"4-5-6-7-1x1x1-8-5-6-7-2-0x0x0-1x1x1-1x1x1-0-NDHWC-NDHWC-NDHWC-BF16-W_g2_cxTF32"
    return [shared, *shared.splitlines(keepends=True),
            solid + b"=S:1e-3,8,miopenConvolutionBwdWeightsAlgoGEMM\r\n"]


def state() -> list[bytes]:
    header = struct.pack("=16sQIIQ", b"kdbfs-keys 1\n", 0, 1, 2, 0)
    rows = [struct.pack("=Qq5I4B16s", 0, 1, 3, 2, origin, 1 - origin, 9, 0, 0, 1, 1, b"")
            for origin in (0, 1)]
    return [header + b"".join(rows) + b"a.o-D",
            (Path(__file__).resolve().parents[1] / "fixtures/version-1.use").read_bytes()]


def logs() -> list[bytes]:
    text = ('\x1b[1mMIOpen(HIP): Loading binary for: "a\\"b.o"; args:  -O\r\n-mcpu=gfx90a:xnack-\n'
            "Saving binary for: c size=1 ;args: -D\njob: kdbfs: hit /.miopen/cache/gfx942/0/a.o\n")
    plain = text.encode()
    return [plain, text.encode("utf-16"), json.dumps({"log": text}).encode(), gzip.compress(plain),
            bz2.compress(plain), lzma.compress(plain, preset=0)]


def main(target: str, kernels: Path, directory: Path) -> None:
    objects = {path: path.read_bytes() for path in sorted(kernels.glob("*/*.co"))}
    special = {"names": partial(names, objects), "private_key": partial(notes, objects),
               "options": options, "bundle": partial(bundles, objects), "pack": stores,
               "tuning": records, "log": logs, "fatbin": partial(libraries, objects),
               "kpack": archives, "state": state}
    old = Path(__file__).resolve().parents[1] / "fixtures/code-object-v2.co"
    seeds = special[target]() if target in special else [*objects.values(), old.read_bytes()]
    directory.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (directory / str(number)).write_bytes(seed)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
