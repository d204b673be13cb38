"""rocFFT's stores, read-only beside MIOpen's."""

import errno
import hashlib
import os
import sqlite3
from contextlib import closing

import pytest

from rocfft import NAME, save
from support import attribute, eventually


@pytest.fixture
def fft(store):
    return store.parent / "rocfft_kernel_cache.db"


def test_every_part_of_the_key_gives_a_file_of_its_own(mount, fft, samples):
    parts = [{}, {"name": "other"}, {"arch": "gfx90a"}, {"arch": "gfx942:sramecc+:xnack-"},
             {"version": 60300}, {"checksum": b"\x02"}]
    expected = {save(fft, samples.tuned + bytes([i]), **part): samples.tuned + bytes([i])
                for i, part in enumerate(parts)}
    mnt = mount(fft.parent)
    found = {str(path.relative_to(mnt / "")): path.read_bytes()
             for path in (mnt / "").glob("*/rocFFT/*")}
    assert len(expected) == len(parts) and found == expected
    assert (mnt / samples.conv).read_bytes() == samples.conv.code


def test_a_file_describes_its_row(mount, fft, samples):
    path = save(fft, samples.tuned)
    file = mount(fft) / path
    assert {name: attribute(file, name) for name in ("name", "args", "md5", "codec", "state")} == {
        "name": NAME, "args": "arch=gfx942 hip_version=60200 generator_sum=01FE",
        "md5": hashlib.md5(samples.tuned).hexdigest(), "codec": "raw", "state": "live"}
    assert file.stat().st_mode & 0o777 == 0o444


@pytest.mark.parametrize("change", [
    lambda file: file.write_bytes(b"x"), lambda file: os.truncate(file, 1), os.unlink,
    lambda file: file.rename(file.with_name("away")),
    lambda file: file.with_name("mine").rename(file),
], ids=["write", "truncate", "unlink", "rename-away", "rename-onto"])
def test_nothing_changes_a_kernel(mount, fft, ukdb, samples, change):
    path = save(fft, samples.tuned)
    before = fft.read_bytes()
    file = mount(fft, userdb=ukdb) / path
    file.with_name("mine").write_bytes(b"mine")
    with pytest.raises(OSError) as caught:
        change(file)
    assert caught.value.errno in (errno.EROFS, errno.EACCES)
    assert (file.read_bytes(), fft.read_bytes()) == (samples.tuned, before)


def test_miopen_is_not_served_them(mount, fft, samples):
    save(fft, samples.tuned)
    mnt = mount(fft)
    with closing(sqlite3.connect(f"file:{mnt / '.miopen/db/gfx942.kdb'}?mode=ro", uri=True)) as db:
        assert db.execute("SELECT count(*) FROM kern_db").fetchone() == (0,)
    assert os.listdir(mnt / ".miopen/cache/gfx942") == []


def test_what_rocfft_saves_shows_and_an_open_file_keeps_its_bytes(mount, fft, samples):
    path = save(fft, samples.tuned)
    mnt = mount(fft)
    with open(mnt / path, "rb") as old:
        save(fft, samples.tuned[::-1])
        added = save(fft, b"new", name="later")
        eventually(lambda: (mnt / added).exists())
        assert (mnt / path).read_bytes() == samples.tuned[::-1]
        assert old.read() == samples.tuned


def test_a_row_that_cannot_be_placed_or_read_costs_only_itself(mount, fft, samples):
    save(fft, b"x", arch="../up")
    bad = save(fft, 7, name="number")
    good = save(fft, samples.tuned)
    mnt = mount(fft)
    assert (mnt / good).read_bytes() == samples.tuned
    with pytest.raises(OSError, match="Input/output"):
        (mnt / bad).read_bytes()
    assert mnt.log_lines("left out 1", "../up")
