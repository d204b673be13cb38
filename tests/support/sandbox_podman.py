"""Podman over runc in a sandbox, with one image that is made here. It has no network or registry.

All that Podman stores is in the sandbox's own /run and /var, and ends with it.
"""

import re
import tarfile
from contextlib import ExitStack, contextmanager

from sandbox import ROOT, USER
from support import eventually, run

IMAGE = "localhost/job"
CONFIG = """
[containers]
netns = "none"
pids_limit = 0
default_sysctls = []
default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
log_driver = "k8s-file"
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "none"
"""
SETUP = f"""
# Rootless Podman can mount sysfs only where one is in full view.
mkdir /run/sysfs
mount -t sysfs -o ro sysfs /run/sysfs
mount -t tmpfs -o mode=755 tmpfs /var
install -d -m 1777 /var/tmp /dev/shm
install -d -m 700 -o {USER} -g {USER} /run/user/{USER}
mount -t tmpfs -o mode=755 tmpfs /etc/containers
echo '{{"default": [{{"type": "insecureAcceptAnything"}}]}}' > /etc/containers/policy.json
printf %s "$1" > /etc/containers/containers.conf
echo {USER}:100000:65536 > /run/subid
mount --bind /run/subid /etc/subuid
mount --bind /run/subid /etc/subgid
printf 'root:x:0:\\nuser:x:{USER}:\\n' > /run/group
mount --bind /run/group /etc/group
"""
# Root's Podman makes cgroups, which outlive a sandbox. So it sees only one that we remove.
OWN_CGROUP = """
mkdir /run/cgroup
unshare --cgroup mount -t cgroup2 none /run/cgroup
mkdir "$1"
mount --bind "$1" /sys/fs/cgroup
"""


def prepare_for_runtimes(box):
    box.run("sh", "-ec", "mknod -m 666 /dev/full c 1 7; mknod -m 666 /dev/random c 1 8; "
            "mknod -m 666 /dev/tty c 5 0; install -d -m 1777 /run/bundles")
    # runc wants to find a cgroup tree, though a rootless one makes no use of it.
    # Mounted from the first cgroup namespace, it would reset the options of the machine's own.
    (box.top / "sys/fs/cgroup").mkdir(parents=True)
    box.run("unshare", "--cgroup", "mount", "-t", "cgroup2", "-o", "ro", "none",
            "/sys/fs/cgroup")


class Podman:
    def __init__(self, box, user):
        self.box, self.user = box, user
        self.env = {"IMAGE": IMAGE, "STORAGE_DRIVER": "vfs"}
        if user != ROOT:
            self.env |= {"XDG_RUNTIME_DIR": f"/run/user/{user}",
                         "XDG_DATA_HOME": f"/run/user/{user}/data"}

    @classmethod
    @contextmanager
    def open(cls, box, user, prefix, more=None):
        """The image has cat, the stand-in MIOpen of `prefix` in /opt/rocm, and `more` by path."""
        with ExitStack() as cleanup:
            box.run("sh", "-ec", SETUP, "sh", CONFIG)
            if user == ROOT:
                cgroup = f"/run/cgroup/{box.top.name}"
                box.run("sh", "-ec", OWN_CGROUP, "sh", cgroup)
                cleanup.callback(eventually,
                                 lambda: box.run("find", cgroup, "-type", "d", "-delete"))
            podman = cls(box, user)
            podman("import", make_image(box.top / "image.tar", prefix, more or {}), IMAGE)
            cleanup.callback(podman, "rm", "--all", "--force", "--time=0")
            yield podman

    def __call__(self, *words, **options):
        return self.box.run("podman", *words, user=self.user, env=self.env, **options)


def make_image(archive, prefix, more):
    programs = ["/bin/cat"]
    needed = run("ldd", *programs, prefix / "bin/client", *prefix.glob("*.so")).stdout
    with tarfile.open(archive, "w", dereference=True) as tar:
        tar.add(prefix, "opt/rocm")
        for path in {*programs, *re.findall(r"\s(/(?:usr/)?lib\S+) \(", needed)}:
            tar.add(path)
        for name, path in more.items():
            tar.add(path, name)
    return archive
