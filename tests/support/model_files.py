"""Random file operations, each applied to a directory in the mount and to an ordinary one."""

import errno
import mmap
import os
import random
import stat

from miopen import ignored_rows, live_rows
from support import read_files

NAMES = ["a", "b", "c.co", "d e"]
SLOTS = 5
SIZES = [0, 1, 100, 4095, 4096, 4097, 9000, 20000]


class Side:
    """One directory and what is open in it. Each method returns all that its caller can see."""

    def __init__(self, top):
        self.top = top
        self.slots = {}

    def fd(self, slot):
        if slot not in self.slots:
            raise OSError(errno.EBADF, "nothing is open")
        return self.slots[slot]

    def open(self, slot, path, flags):
        fd = os.open(self.top / path, flags, 0o644)
        if stat.S_ISDIR(os.fstat(fd).st_mode):
            os.close(fd)
            return "directory"
        self.close(slot)
        self.slots[slot] = fd

    def close(self, slot):
        if slot in self.slots:
            os.close(self.slots.pop(slot))

    def close_all(self):
        for slot in list(self.slots):
            self.close(slot)

    def flush(self, slot):
        os.close(os.dup(self.fd(slot)))

    def fsync(self, slot):
        os.fsync(self.fd(slot))

    def write(self, slot, data):
        return os.write(self.fd(slot), data), os.lseek(self.fd(slot), 0, os.SEEK_CUR)

    def pwrite(self, slot, data, offset):
        return os.pwrite(self.fd(slot), data, offset)

    def read(self, slot, size):
        return os.read(self.fd(slot), size)

    def reread(self, slot):
        """Drops the page cache first, so that the driver has to answer."""
        os.posix_fadvise(self.fd(slot), 0, 0, os.POSIX_FADV_DONTNEED)
        return os.pread(self.fd(slot), 1 << 20, 0)

    def seek(self, slot, offset, whence):
        return os.lseek(self.fd(slot), offset, whence)

    def ftruncate(self, slot, size):
        os.ftruncate(self.fd(slot), size)

    def fstat(self, slot):
        status = os.fstat(self.fd(slot))
        return status.st_size, status.st_nlink

    def map(self, slot, data, offset, sync):
        if not os.fstat(self.fd(slot)).st_size:
            return None
        with mmap.mmap(self.fd(slot), 0) as view:
            before = view[:]
            offset %= len(view)
            view[offset:offset + len(data)] = data[:len(view) - offset]
            if sync:
                view.flush()
        return before

    def put(self, path, data):
        (self.top / path).write_bytes(data)

    def get(self, path):
        return (self.top / path).read_bytes()

    def truncate(self, path, size):
        os.truncate(self.top / path, size)

    def stat(self, path):
        status = os.stat(self.top / path)
        return "directory" if stat.S_ISDIR(status.st_mode) else status.st_size

    def list(self, path):
        return sorted((entry.name, entry.is_dir()) for entry in os.scandir(self.top / path))

    def mkdir(self, path):
        os.mkdir(self.top / path)

    def rmdir(self, path):
        os.rmdir(self.top / path)

    def unlink(self, path):
        os.unlink(self.top / path)

    def rename(self, source, target):
        os.rename(self.top / source, self.top / target)

    def outcome(self, name, *args):
        try:
            return getattr(self, name)(*args)
        except OSError as error:
            return errno.errorcode[error.errno]


class FileModel:
    """`step` makes one random move on both sides, and fails if they answer differently."""

    def __init__(self, seed, mnt, ukdb, twin):
        self.random = random.Random(seed)
        self.mnt, self.ukdb = mnt, ukdb
        self.real, self.twin = Side(mnt / "gfx942/model"), Side(twin)
        self.real.top.mkdir()
        twin.mkdir()

    def both(self, name, *args):
        print(name, *(f"<{len(arg)} bytes>" if isinstance(arg, bytes) else arg for arg in args))
        assert self.real.outcome(name, *args) == self.twin.outcome(name, *args), name

    def existing(self, wanted=lambda path: True):
        found = sorted(filter(wanted, self.twin.top.rglob("*")))
        return [str(path.relative_to(self.twin.top)) for path in found]

    def path(self, old=0.7):
        """One that exists, or a name in a directory, or now and then a name below anything."""
        pick = self.random.choice
        if (paths := self.existing()) and self.random.random() < old:
            return pick(paths)
        if self.random.random() < 0.9:
            return os.path.join(pick(["", *self.existing(os.path.isdir)]), pick(NAMES))
        return os.path.join(pick(paths + NAMES), pick(NAMES))

    def slot(self):
        return self.random.choice(sorted(self.twin.slots) or [0])

    def size(self):
        return self.random.choice(SIZES + [self.random.randrange(SIZES[-1])] * 3)

    def data(self):
        size = self.size()
        return (self.random.randbytes(61) * (size // 61 + 1))[:size]

    def flags(self):
        flags = self.random.choice([os.O_RDONLY, os.O_WRONLY, os.O_RDWR, os.O_RDWR, os.O_RDWR])
        chances = {os.O_CREAT: 0.7, os.O_EXCL: 0.1, os.O_APPEND: 0.2}
        if flags != os.O_RDONLY:
            chances[os.O_TRUNC] = 0.2
        return flags | sum(flag for flag, p in chances.items() if self.random.random() < p)

    def step(self):
        def fresh():
            return self.path(old=0.3)

        def one_of(*values):
            return lambda: self.random.choice(values)

        slot, path, size, data = self.slot, self.path, self.size, self.data
        moves = [
            (12, "open", one_of(*range(SLOTS)), path, self.flags), (3, "close", slot),
            (2, "flush", slot), (0.5, "fsync", slot), (8, "write", slot, data),
            (5, "pwrite", slot, data, size), (4, "read", slot, size), (5, "reread", slot),
            (3, "seek", slot, size, one_of(os.SEEK_SET, os.SEEK_CUR, os.SEEK_END)),
            (4, "ftruncate", slot, size), (3, "fstat", slot),
            (5, "map", slot, data, size, one_of(False, False, False, True)),
            (4, "put", fresh, data), (4, "get", path), (3, "truncate", path, size),
            (3, "stat", path), (3, "list", path), (4, "mkdir", fresh), (2, "rmdir", path),
            (4, "unlink", path), (9, "rename", path, fresh),
        ]
        _, name, *makers = self.random.choices(moves, [move[0] for move in moves])[0]
        self.both(name, *(make() for make in makers))

    def list_while_changing(self, count):
        """Names that stay must come exactly once, and no other name more than once."""
        names = [f"{n:03}{'x' * 240}" for n in range(count + count // 2)]
        self.both("mkdir", "crowd")
        for name in names[:count]:
            self.add_to_crowd(name)
        stayed, waiting, seen = set(names[:count]), names[count:], []
        with os.scandir(self.real.top / "crowd") as entries:
            for entry in entries:
                seen.append(entry.name)
                if waiting and self.random.random() < 0.5:
                    leaver = self.random.choice(sorted(stayed))
                    stayed.remove(leaver)
                    self.both("rename", f"crowd/{leaver}", f"crowd/{waiting.pop()}")
        assert len(seen) == len(set(seen))
        assert stayed <= set(seen) <= set(names)
        self.both("list", "crowd")

    def add_to_crowd(self, name):
        if self.random.random() < 0.2:
            self.both("put", f"crowd/{name}", name.encode())
        else:
            self.both("mkdir", f"crowd/{name}")

    def close(self):
        self.real.close_all()
        self.twin.close_all()

    def compare(self):
        for directory in ["", *self.existing(os.path.isdir)]:
            assert self.real.list(directory) == self.twin.list(directory)
        assert read_files(self.real.top) == read_files(self.twin.top)

    def remount(self):
        print("remount")
        self.compare()
        self.close()
        self.mnt.stop()
        files = read_files(self.twin.top)
        assert (live_rows(self.ukdb), ignored_rows(self.ukdb)) == ({}, sorted(files.values()))
        # An empty directory lasts only until unmount.
        for directory in reversed(self.existing(os.path.isdir)):
            if not self.twin.list(directory):
                self.twin.rmdir(directory)
        self.mnt.start()
        if not files:
            self.real.top.mkdir()
        self.compare()
