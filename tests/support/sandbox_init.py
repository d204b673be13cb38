"""Process 1 of a sandbox: hides the machine's own files, then reaps daemons until stdin closes.

It prints its process id as seen from outside. When it exits, the kernel ends every process and
mount in the sandbox.
"""

import ctypes
import os
import re
import signal
import stat
import sys

MS_BIND = 4096
MNT_DETACH = 2
DEVICES = {"null": (1, 3), "zero": (1, 5), "urandom": (1, 9), "fuse": (10, 229)}

libc = ctypes.CDLL(None, use_errno=True)


def mount(source, target, kind="", flags=0):
    names = map(os.fsencode, (source, target, kind))
    if libc.mount(*names, ctypes.c_ulong(flags), None) != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), target)


def drop_inherited_mounts():
    """Our private copy of another test's mount would keep its driver from exiting."""
    with open("/proc/self/mounts", "rb") as table:
        entries = [line.split(b" ") for line in table]
    for _, point, kind, *_ in entries:
        if kind.startswith(b"fuse."):
            path = re.sub(rb"\\([0-7]{3})", lambda match: bytes([int(match[1], 8)]), point)
            libc.umount2(path, MNT_DETACH)


def furnish(top):
    mount("proc", "/proc", "proc")
    mount("tmpfs", "/run", "tmpfs")
    mount("tmpfs", "/dev", "tmpfs")
    os.umask(0)
    for name, numbers in DEVICES.items():
        os.mknod(f"/dev/{name}", stat.S_IFCHR | 0o666, os.makedev(*numbers))
    os.symlink(f"{top}/syslog", "/dev/log")
    # mount.fuse3 sets HOME to /root, whatever the caller and /etc/passwd say.
    for name, target in [("passwd", "/etc/passwd"), ("root", "/root"), ("bin", "/usr/local/bin"),
                         ("bin", "/usr/local/sbin"), ("opt", "/opt"), ("sys", "/sys")]:
        mount(f"{top}/{name}", target, flags=MS_BIND)


def reap(top):
    try:
        while (child := os.waitpid(-1, os.WNOHANG))[0]:
            with open(f"{top}/exits/{child[0]}", "w") as note:
                print(os.waitstatus_to_exitcode(child[1]), file=note)
    except ChildProcessError:
        pass


def main(top):
    if os.getpid() != 1:
        sys.exit("this is only for sandbox.py to run, in namespaces of its own")
    outside_pid = os.readlink("/proc/self")
    drop_inherited_mounts()
    furnish(top)
    signal.signal(signal.SIGCHLD, lambda *_: reap(top))
    print(outside_pid, flush=True)
    while os.read(0, 1):
        pass


if __name__ == "__main__":
    main(sys.argv[1])
