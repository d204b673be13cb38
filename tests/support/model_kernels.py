"""Random operations on kernels' paths, against a model of what is shown and what MIOpen loads."""

import errno
import os
import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from miopen import Kernel, ignored_rows, live_rows, load, save
from support import attribute, eventually, fails_with, list_files, opened


@dataclass
class Place:
    """A path and its rows. `ignored` is a draft, or the plain file where there is no key."""

    path: str
    key: Kernel | None = None
    system: bytes | None = None
    live: bytes | None = None
    ignored: bytes | None = None

    @property
    def shown(self):
        return next((c for c in (self.ignored, self.live, self.system) if c is not None), None)

    @property
    def has_user_row(self):
        return self.live is not None or self.ignored is not None

    @property
    def state(self):
        return "plain" if not self.key else "live" if self.ignored is None else "draft"


def in_another_thread(function, *args):
    """An unlinked system kernel is hidden for a second from the thread that unlinked it."""
    with ThreadPoolExecutor(1) as pool:
        pool.submit(function, *args).result()


class KernelModel:
    """Every file is a sample with a trailer, or the start of one, so the model can tell a cut."""

    def __init__(self, seed, mnt, store, ukdb, samples):
        self.random = random.Random(seed)
        self.mnt, self.store, self.ukdb = mnt, store, ukdb
        self.codes = [samples.tuned] + [kernel.code for kernel in samples.system]
        new_keys = [samples.conv.but(args=k.args) for k in (samples.spill, samples.transpose)]
        self.places = (
            [Place(kernel.path, kernel, kernel.code) for kernel in samples.system]
            + [Place(kernel.path, kernel) for kernel in new_keys]
            + [Place("gfx942/backup.co"), Place(samples.conv.path + ".tmp")]
        )

    def whole(self):
        return self.random.choice(self.codes) + self.random.randbytes(4)

    def rest_of(self, code):
        """What a cut-off sample lacks; nothing if it is whole."""
        if any(code.startswith(sample) for sample in self.codes):
            return b""
        return next(sample for sample in self.codes if sample.startswith(code))[len(code):]

    def store_at(self, place, code):
        if place.key and not self.rest_of(code):
            place.live, place.ignored = code, None
        else:
            place.ignored = code

    def write(self, place, code=None):
        code = self.whole() if code is None else code
        (self.mnt / place.path).write_bytes(code)
        self.store_at(place, code)

    def write_part(self, place):
        self.write(place, self.whole()[:self.random.choice([0, 3, 64, 999])])

    def append(self, place):
        before = place.shown or b""
        more = self.rest_of(before) or b"more"
        with open(self.mnt / place.path, "ab") as file:
            file.write(more)
        self.store_at(place, before + more)

    def cut(self, place):
        if place.shown:
            size = self.random.randrange(min(len(place.shown), 999))
            os.truncate(self.mnt / place.path, size)
            self.store_at(place, place.shown[:size])

    def unlink(self, place):
        if place.shown is None:
            with fails_with(errno.ENOENT):
                os.unlink(self.mnt / place.path)
            return
        with opened(self.mnt / place.path, os.O_RDONLY) as fd:
            in_another_thread(os.unlink, self.mnt / place.path)
            os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
            assert os.read(fd, 1 << 20) == place.shown
        place.live = place.ignored = None

    def reinstall(self, place):
        if place.shown is not None:
            os.unlink(self.mnt / place.path)
        code = self.whole()
        with open(self.mnt / place.path, "xb") as file:
            file.write(code)
        self.store_at(place, code)

    def rename(self, place):
        target = self.random.choice([other for other in self.places if other is not place])
        print("    to", target.path)
        if not place.has_user_row:
            with fails_with(errno.EPERM if place.system else errno.ENOENT):
                os.rename(self.mnt / place.path, self.mnt / target.path)
            return
        os.rename(self.mnt / place.path, self.mnt / target.path)
        self.store_at(target, place.shown)
        place.live = place.ignored = None

    def miopen_saves(self, place):
        """MIOpen compiles, and saves, only what it could not load."""
        if place.key and place.shown is None:
            place.live = self.whole()
            save(self.ukdb, place.key.but(code=place.live))
            eventually((self.mnt / place.path).exists)

    def step(self):
        moves = {self.write: 6, self.write_part: 6, self.append: 6, self.cut: 4, self.unlink: 6,
                 self.reinstall: 3, self.rename: 12, self.miopen_saves: 1}
        move = self.random.choices(list(moves), list(moves.values()))[0]
        place = self.random.choice(self.places)
        print(move.__name__, place.path)
        move(place)
        self.compare()

    def compare(self):
        present = [place for place in self.places if place.shown is not None]
        assert list_files(self.mnt) == sorted(place.path for place in present)
        for place in present:
            path = self.mnt / place.path
            assert (attribute(path, "state"), path.read_bytes()) == (place.state, place.shown), path

    def compare_rows(self):
        keyed = [place for place in self.places if place.key]
        assert live_rows(self.ukdb) == {(p.key.name, p.key.args): p.live for p in keyed if p.live}
        assert ignored_rows(self.ukdb) == sorted(
            place.ignored for place in self.places if place.ignored is not None
        )
        for place in keyed:
            assert load(place.key, self.ukdb, self.store) == (place.live or place.system)

    def remount(self):
        print("remount")
        self.mnt.remount()
        self.compare()
        self.compare_rows()
