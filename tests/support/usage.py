"""The records of use, as docs/formats.md has them, and stores too large to be read for nothing."""

import os
import time
from pathlib import Path

from support import noise

DAY = 86400


def use_digest(kernel):
    digest = 0xcbf29ce484222325
    for byte in os.fsencode(f"{kernel.name.removesuffix('.o')}\0{kernel.args}"):
        digest = (digest ^ byte) * 0x100000001b3 % 2**64
    return f"{digest:016x}"


def recorded(cache):
    """Each digest's last use."""
    uses = {}
    for path in (cache / ".use").glob("*.use"):
        heading, *lines = path.read_text().splitlines()
        assert heading == "kdbfs-use 1"
        for name, value in (line.split(" ", 1) for line in lines):
            if len(name) == 16:
                uses[name] = max(uses.get(name, 0), int(value))
    return uses


def let_days_pass(top, days):
    """Moves every time at or below `top` into the past."""
    def earlier(line):
        name, value = line.split(" ", 1)
        is_time = name == "time" or len(name) == 16
        return f"{name} {int(value) - days * DAY}\n" if is_time else f"{line}\n"

    for path in [*Path(top).rglob("*"), Path(top)]:
        status = path.lstat()
        if path.suffix == ".use":
            path.write_text("".join(map(earlier, path.read_text().splitlines())))
        os.utime(path, (status.st_atime, status.st_mtime - days * DAY), follow_symlinks=False)


def days_ago(seconds):
    return round((time.time() - seconds) / DAY)


def bulky(samples, count, size):
    """Kernels that no stand-in asks for, and that do not compress."""
    return [samples.conv.but(args=f" -DBULK={n} -mcpu=gfx942",
                             code=samples.conv.code + noise(size, n)) for n in range(count)]


def bytes_read(pid="self"):
    """By the process, and by all that it and they have waited for."""
    return int(Path(f"/proc/{pid}/io").read_text().split()[1])
