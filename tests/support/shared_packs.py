"""An identity's directory of packs, filled as nodes fill it."""

import itertools
import os
import subprocess

import pytest
import zstandard

from miopen import connect, md5
from packs import read_pack

SCHEMA = """
PRAGMA application_id=0x6b64627a; PRAGMA user_version=1; PRAGMA synchronous=OFF;
CREATE TABLE keys(id INTEGER PRIMARY KEY, arch TEXT, name TEXT, args INT, object INT, size INT, \
md5 BLOB);
CREATE TABLE args(id INTEGER PRIMARY KEY, text TEXT);
CREATE TABLE objects(id INTEGER PRIMARY KEY, frame BLOB);
CREATE TABLE dictionary(size INT, frame BLOB);
"""


def published_name(number):
    return f"20200101T{number:06}Z-host-{number:016x}"


class PackDir:
    def __init__(self, directory):
        self.directory = directory
        self.numbers = itertools.count()
        directory.mkdir(parents=True, exist_ok=True)

    def publish(self, kernels, name=None):
        """Writes a pack by docs/formats.md, under a temporary name at first."""
        number = next(self.numbers)
        partial = self.directory / f".kdbfs-{number}.partial"
        with connect(partial, "rwc") as db:
            db.executescript(SCHEMA + "BEGIN;")
            for n, kernel in enumerate(kernels, 1):
                db.execute("INSERT INTO args VALUES(?, CAST(? AS TEXT))",
                           (n, os.fsencode(kernel.args)))
                db.execute("INSERT INTO objects VALUES(?, ?)", (n, zstandard.compress(kernel.code)))
                db.execute("INSERT INTO keys VALUES(?, ?, CAST(? AS TEXT), ?, ?, ?, ?)",
                           (n, kernel.arch, os.fsencode(kernel.name), n, n, len(kernel.code),
                            bytes.fromhex(md5(kernel.code))))
            db.execute("COMMIT")
        return partial.rename(self.directory / f"{name or f'node-{number:04}'}.kdbz")

    def publish_each(self, kernels):
        return [self.publish([kernel]) for kernel in kernels]

    def packs(self):
        return sorted(self.directory.glob("*.kdbz"))

    def tree(self, but=()):
        """Each path's bytes, from the first pack that has it."""
        return {kernel.path: kernel.code for pack in self.packs()[::-1] if pack not in but
                for kernel in read_pack(pack)}


@pytest.fixture(name="pack_dir")
def pack_dir_fixture(tmp_path):
    return PackDir(tmp_path / "shared" / "rocm-6")


@pytest.fixture(name="start_compaction")
def start_compaction_fixture(kdb, pack_dir):
    started = []

    def start(*options):
        started.append(subprocess.Popen([kdb.program, "compact", pack_dir.directory, *options],
                                        env=kdb.env, text=True, stdout=subprocess.DEVNULL,
                                        stderr=subprocess.PIPE))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()
