"""Private mount and process namespaces, in which a test can be root or an ordinary user.

Inside, /dev/fuse is open to all, kdbfs is on the PATH, and the home directories, /opt and /sys are
directories below `top`. `top` has the same path inside and outside, but mounts show only inside.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from driver import EXIT_SECONDS, clean_environment, find_mount, sanitizer_reports
from support import eventually, run

AS_ROOT = [] if os.geteuid() == 0 else ["sudo", "-n"]
ROOT = 0
USER = os.geteuid() or 23456  # The developer, if there is one, so that tests can read the files.
STRANGER = 23457
PATH = "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def require_root():
    if AS_ROOT and (not shutil.which("sudo") or run(*AS_ROOT, "true", check=False).returncode):
        pytest.fail("this test needs root: run it as root, or after `sudo -v`", pytrace=False)


class Sandbox:
    def __init__(self, top):
        self.top = top
        self.kdbfs = top / "bin" / "kdbfs"
        self.point = top / "mnt"
        self.homes = {ROOT: top / "root", USER: top / "user", STRANGER: top / "stranger"}
        self.init_pid = None

    @classmethod
    @contextmanager
    def open(cls, program):
        require_root()
        with ExitStack() as cleanup:
            # Other users cannot enter pytest's directories, and perhaps not the build's.
            box = cls(Path(tempfile.mkdtemp(prefix="kdbfs-test-", dir="/tmp")).resolve())
            cleanup.callback(run, *AS_ROOT, "rm", "-rf", "--one-file-system", box.top)
            cleanup.callback(os.umask, os.umask(0o022))
            box.fill(program)
            init = cleanup.enter_context(subprocess.Popen(
                [*AS_ROOT, "unshare", "--mount", "--propagation=private", "--pid", "--kill-child",
                 sys.executable, "-IS", Path(__file__).with_name("sandbox_init.py"), box.top],
                stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
            ))
            box.init_pid = init.stdout.readline().strip()
            assert box.init_pid, "cannot make mount and process namespaces here"
            yield box
            box.finish()

    def fill(self, program):
        self.top.chmod(0o755)
        for name in ("bin", "opt", "sys", "exits", "reports", "root", "user", "stranger", "mnt"):
            (self.top / name).mkdir()
        (self.top / "reports").chmod(0o777)
        shutil.copyfile(program, self.kdbfs)
        self.kdbfs.chmod(0o755)
        (self.top / "passwd").write_text("".join(
            f"{home.name}:x:{uid}:{uid}::{home}:/bin/sh\n" for uid, home in self.homes.items()
        ))
        self.give(USER, self.homes[USER], self.point)

    def finish(self):
        try:
            if self.entry():
                self.unmount()
            eventually(lambda: not self.drivers(), EXIT_SECONDS)
        finally:
            run(*AS_ROOT, "chmod", "-R", "a+r", self.top / "reports")
            found = sanitizer_reports(self.top / "reports")
            assert not found, "\n".join(found)

    def give(self, user, *paths):
        run(*AS_ROOT, "chown", "-R", f"{user}:{user}", *paths)

    def run(self, *command, user=ROOT, cwd="/", env=None, **options):
        """Like support.run, inside. None in `env` unsets a variable."""
        clean = clean_environment(self.homes[user], self.top / "reports")
        variables = {
            name: value for name, value in clean.items()
            if name in ("HOME", "LC_ALL") or name.endswith("SAN_OPTIONS")
        }
        variables = {**variables, "PATH": PATH, **(env or {})}
        return run(
            *AS_ROOT, "nsenter", f"--target={self.init_pid}", "--mount", "--pid",
            f"--setuid={user}", f"--setgid={user}", "env", "-i", f"--chdir={cwd}",
            *(f"{name}={value}" for name, value in variables.items() if value is not None),
            *command, **options,
        )

    def read(self, name, user=ROOT):
        """The bytes of a kernel, or of a path relative to the mount point."""
        path = self.point / getattr(name, "path", name)
        return self.run("cat", path, user=user, text=False).stdout

    def write(self, kernel, user=ROOT, **options):
        return self.run("dd", f"of={self.point / kernel.path}", "bs=1M", "status=none",
                        user=user, input=kernel.code, text=False, **options)

    def mount_table(self):
        return os.fsdecode(Path(f"/proc/{self.init_pid}/mountinfo").read_bytes())

    def entry(self):
        """The mount point's line in the mount table, or None."""
        return find_mount(self.mount_table(), self.point)

    def drivers(self):
        """The process id, as seen inside, of each kdbfs."""
        found = self.run("sh", "-c", "grep -slx kdbfs /proc/[0-9]*/comm", check=False).stdout
        return [int(line.split("/")[2]) for line in found.splitlines()]

    def exit_status(self, pid):
        """Waits for a daemon to exit."""
        return int(eventually((self.top / "exits" / str(pid)).read_text, EXIT_SECONDS))

    def unmount(self, user=ROOT):
        """Unmounts as that user would. The one daemon must then exit 0."""
        (pid,) = self.drivers()
        self.run(*(["umount"] if user == ROOT else ["fusermount3", "-u"]), self.point, user=user)
        assert self.exit_status(pid) == 0
        assert not self.entry()

    def refused(self, *command, **options):
        """The command must fail and leave no mount and no driver. Returns its message."""
        result = self.run(*command, check=False, **options)
        assert result.returncode != 0
        assert not self.entry()
        eventually(lambda: not self.drivers())
        return result.stderr
