"""One set of kernels in the form that each contender reads. The forms are kept between runs."""

import bz2
import json
import os
import random
import shutil
import sqlite3
import subprocess
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cached_property
from pathlib import Path

import zstandard

import clients
import miopen
import report
import stores
import synthetic
from clients import Tally
from mounting import BUILD, mounted

# As many kernels as AMD's gfx942.kdb has, and what `likeness` gives for that store.
SAMPLE = 323
AMD = {"store": "AMD's `gfx942.kdb`", "kernels": "323", "mean bytes": "18913",
       "name length": "110", "bzip2": "28%", "zstd": "26%", "with a dictionary": "11%",
       "squashfs": "10%"}


def kept(path: Path, make: Callable[[Path], object]) -> Path:
    """Makes a file or directory unless it is there. An interrupted attempt is never used."""
    if not path.exists():
        print(f"Generating {path}", flush=True)
        workshop = path.with_name(f"unfinished-{path.name}")
        shutil.rmtree(workshop, ignore_errors=True)
        workshop.mkdir(parents=True)
        make(workshop / path.name)
        (workshop / path.name).rename(path)
        shutil.rmtree(workshop)
        os.sync()
    return path


def write_store(path: Path, kernels: Iterable[miopen.Kernel]) -> None:
    def row(kernel: miopen.Kernel) -> tuple[tuple[str, str], stores.Content]:
        code = kernel.code
        return (kernel.name, kernel.args), (bz2.compress(code), miopen.md5(code), len(code))

    with ThreadPoolExecutor(os.cpu_count()) as pool, closing(sqlite3.connect(path)) as db:
        stores.fill(db, pool.map(row, kernels))


def write_list(path: Path, lines: Iterable[str]) -> Path:
    path.write_bytes(os.fsencode("".join(f"{line}\n" for line in lines)))
    return path


class Inputs:
    """A store of the user's or a generated one. Each other form is made when it is first used."""

    def __init__(self, given: Path | None, kernels: int) -> None:
        self.given, self.kernels = given, kernels
        label = (f"given-{miopen.md5(os.fsencode(given.name) + given.read_bytes())}" if given
                 else f"distinct-{synthetic.VERSION}-{kernels}")
        self.directory = BUILD / "bench" / label

    @cached_property
    def store(self) -> Path:
        if self.given:
            given: Path = self.given
            return kept(self.directory / "store" / given.name,
                        lambda path: shutil.copyfile(given, path))
        return kept(self.directory / "store" / f"{stores.ARCH}.kdb",
                    lambda path: write_store(path, synthetic.kernels(self.kernels)))

    def extract(self, directory: Path) -> None:
        """Only the directories' names come from kdbfs. Python decodes the bytes."""
        with mounted(self.store, "ro") as mount:
            places = {path.name: path.relative_to(mount.root) for path in mount.root.glob("*/*/*")}
        (arch,) = {place.parts[0] for place in places.values()}
        keys, checksum = {}, 0
        for (name, args), code in miopen.live_rows(self.store).items():
            place = places[miopen.Kernel(name, args, code, arch).file_name]
            file = directory / "files" / place
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(code)
            keys[str(place)] = name, args
            checksum += clients.checksum(place.name, code)
        write_list(directory / "shuffled", random.Random(0).sample(sorted(keys), len(keys)))
        (directory / "index").write_text(json.dumps({"keys": keys, "checksum": checksum}))

    @cached_property
    def extracted(self) -> Path:
        return kept(self.directory / "extracted", self.extract)

    @property
    def files(self) -> Path:
        return self.extracted / "files"

    @property
    def shuffled(self) -> Path:
        """A list of every path."""
        return self.extracted / "shuffled"

    @cached_property
    def keys(self) -> dict[str, list[str]]:
        """Each path's kernel_name and kernel_args."""
        return dict(json.loads((self.extracted / "index").read_text())["keys"])

    @cached_property
    def tally(self) -> Tally:
        """What a reader of every file must find."""
        return Tally(len(self.keys), json.loads((self.extracted / "index").read_text())["checksum"])

    @property
    def pack_path(self) -> Path:
        return self.directory / f"{self.store.stem}.kdbz"

    @cached_property
    def pack(self) -> Path:
        return kept(self.pack_path, lambda path: subprocess.check_output(
            [BUILD / "kdb", "pack", str(self.store).replace(":", r"\:"), "-o", path]))

    @cached_property
    def image(self) -> Path:
        return kept(self.directory / "zstd.squashfs", lambda path: subprocess.check_output(
            ["mksquashfs", self.files, path, "-comp", "zstd"]))

    def sample(self, count: int) -> dict[str, miopen.Kernel]:
        """The first kernels of the shuffled list, by path."""
        paths = os.fsdecode(self.shuffled.read_bytes()).split("\n")[:-1][:count]
        return {path: miopen.Kernel(*self.keys[path], (self.files / path).read_bytes())
                for path in paths}

    def likeness(self, with_image: bool) -> report.Table:
        """The store beside AMD's. The codecs are tried on a sample, each kernel alone."""
        codes = [kernel.code for kernel in self.sample(SAMPLE).values()]
        total = sum((self.files / path).stat().st_size for path in self.keys)

        def share(compress: Callable[[bytes], bytes]) -> str:
            return f"{sum(len(compress(code)) for code in codes) / sum(map(len, codes)):.0%}"

        return report.Table("The kernels, and their size when compressed", [{
            "store": f"`{self.given.name}`" if self.given else "generated",
            "kernels": str(len(self.keys)),
            "mean bytes": str(total // len(self.keys)),
            "name length": f"{sum(len(n) for n, _ in self.keys.values()) / len(self.keys):.0f}",
            "bzip2": share(bz2.compress),
            "zstd": share(zstandard.compress),
            "with a dictionary": share(trained(codes).compress),
            "squashfs": f"{self.image.stat().st_size / total:.0%}" if with_image else "",
        }, AMD])


def trained(codes: Sequence[bytes]) -> zstandard.ZstdCompressor:
    try:
        dictionary = zstandard.train_dictionary(112 << 10, list(codes), k=1024, d=8)
    except zstandard.ZstdError:  # Too few kernels to train on.
        dictionary = None
    return zstandard.ZstdCompressor(level=9, dict_data=dictionary)
