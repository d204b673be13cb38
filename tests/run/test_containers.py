"""Containers of bubblewrap, runc and Podman, with no network, use a mount made outside them."""

import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from miopen import live_rows, make_store
from sandbox import ROOT, STRANGER, USER
from sandbox_podman import IMAGE, Podman, prepare_for_runtimes
from support import eventually
from views import CACHE, cache_name

GUIDE = Path(__file__).resolve().parents[2] / "docs/containers.md"
LINKS = ("bin", "lib", "lib64")
DB = "/opt/rocm/share/miopen/db"
CLIENT = ("/opt/rocm/bin/client", "gfx942", "304")
STORED, WANTED = 3, 5
BUILDS = {"stock": "stock", "embedded": "embedded-5.4-cxx11", "file-cache": "file-cache"}

runtimes = pytest.mark.parametrize("runtime", ["bwrap", "runc"])
routes = pytest.mark.parametrize("route", BUILDS)


def blocks_of(section):
    text = GUIDE.read_text().split(f"\n## {section}\n")[1].split("\n## ")[0]
    return re.findall(r"```sh\n(.*?)```", text, re.DOTALL)


def bwrap_command(command, binds, env):
    words = ["bwrap", "--unshare-user", "--unshare-pid", "--unshare-net", "--uid", 1000,
             "--proc", "/proc", "--dev", "/dev", "--ro-bind", "/usr", "/usr"]
    for name in LINKS:
        words += ["--symlink", f"usr/{name}", f"/{name}"]
    for source, target, mode in binds:
        words += ["--bind" if mode == "rw" else "--ro-bind", source, target]
    for name, value in env.items():
        words += ["--setenv", name, value]
    return [*words, *command]


def runc_config(command, binds, env, user):
    mapping = [{"containerID": 0, "hostID": user, "size": 1}]
    return {
        "ociVersion": "1.0.2",
        "root": {"path": "rootfs", "readonly": True},
        "process": {"args": [str(word) for word in command], "cwd": "/",
                    "env": ["PATH=/usr/bin", *(f"{name}={value}" for name, value in env.items())]},
        "mounts": [
            {"destination": "/proc", "type": "proc", "source": "proc"},
            {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"},
            *({"destination": target, "source": str(source),
               "options": ["rbind", mode, "nosuid", "nodev", "rslave"]}
              for source, target, mode in [("/usr", "/usr", "ro"), *binds]),
        ],
        "linux": {"namespaces": [{"type": kind} for kind in ("user", "mount", "pid", "network")],
                  "uidMappings": mapping, "gidMappings": mapping},
    }


class Host:
    """A sandbox with a store of the client's first kernels, and what the runtimes need."""

    def __init__(self, box, build, samples):
        self.box, self.build, self.point = box, build, box.point
        self.kernels = [kernel.but(args=f" -DN={n} -mcpu=gfx942")
                        for n, kernel in enumerate(samples.many(WANTED))]
        # Its CU count is not the client's, so MIOpen alone would miss it.
        self.store = make_store(box.top / "system/gfx942e4.kdb", self.kernels[:STORED])
        self.store.with_name("gfx942130.HIP.fdb.txt").write_text("find data")
        self.userdb = box.top / "userdb"
        prepare_for_runtimes(box)

    def mount(self, *options, user=USER, owner=USER):
        self.userdb.mkdir(exist_ok=True)
        self.box.give(owner, self.userdb)
        self.box.run("kdbfs", self.store.parent, self.point, "-o",
                     ",".join([f"userdb={self.userdb}", *options]), user=user)

    def share_mounts(self):
        """As systemd does."""
        self.box.run("sh", "-ec", 'mount --bind "$0" "$0"; mount --make-rshared "$0"', self.box.top)

    def permit_allow_other(self):
        self.box.run("sh", "-ec", "echo user_allow_other > /run/fuse.conf; "
                     "mount --bind /run/fuse.conf /etc/fuse.conf")

    def app(self, route):
        """A prefix with a stand-in MIOpen and its client, where all users can read it."""
        prefix = self.box.top / route
        if not prefix.exists():
            shutil.copytree(self.build / "standin" / BUILDS[route], prefix, symlinks=True)
            if route == "embedded":
                shutil.copy(self.build / "libkdbfs-preload.so", prefix)
        return prefix

    def contain(self, runtime, *command, binds, env=None, user=USER, **options):
        """Inside, `user` is uid 1000 under bubblewrap, and root under runc."""
        if runtime == "bwrap":
            return self.box.run(*bwrap_command(command, binds, env or {}), user=user, **options)
        script = ('cd "$(mktemp -d -p /run/bundles)"; printf %s "$1" > config.json; shift; '
                  'mkdir rootfs; for name; do ln -s usr/$name rootfs; done; '
                  'runc --root "$PWD/state" run job')
        config = json.dumps(runc_config(command, binds, env or {}, user))
        return self.box.run("sh", "-ec", script, "sh", config, *LINKS, user=user, **options)

    def compiles(self, runtime, route, mode="rw", userdb=None, **options):
        """Runs the client in a new container, and returns how many kernels it compiled."""
        binds, env = {
            "stock": ([(self.point / ".miopen/db", DB, mode),
                       (userdb or self.userdb, "/userdb", "rw")],
                      {"MIOPEN_CUSTOM_CACHE_DIR": "/userdb"}),
            "embedded": ([(self.point, "/kernels", mode)],
                         {"KDBFS_MOUNT": "/kernels",
                          "LD_PRELOAD": "/opt/rocm/libkdbfs-preload.so"}),
            "file-cache": ([(self.point / CACHE, "/cache", mode)],
                           {"MIOPEN_CUSTOM_CACHE_DIR": "/cache"}),
        }[route]
        result = self.contain(runtime, *CLIENT, WANTED, env=env, **options,
                              binds=[(self.app(route), "/opt/rocm", "ro"), *binds])
        return int(result.stdout.removeprefix("compiles="))

    def read_in(self, podman, *options, above=False):
        """Reads a kernel through a bind of the mount, or of the directory above it."""
        bind = f"{self.point.parent}:/k" if above else f"{self.point}:/k/mnt"
        return podman("run", "--rm", *options, "-v", bind, IMAGE, "/bin/cat",
                      f"/k/mnt/{self.kernels[0].path}", check=False, text=False)

    def follow_guide(self, section, block, route, **env):
        """Mounts as the guide does, then runs one of its blocks twice."""
        home, command = self.box.homes[USER], [*CLIENT, str(WANTED)]
        env |= {"STORES": self.store.parent, "MNT": self.point, "USERDB": home / "userdb",
                "APP": self.app(route), "PRELOAD": self.app(route) / "libkdbfs-preload.so",
                "ARGS": json.dumps(command)}
        script = f'mkdir "$USERDB"\n{blocks_of("What to bind")[0]}{blocks_of(section)[block] * 2}'
        result = self.box.run("sh", "-ec", script, "sh", *command, user=USER, cwd=home, env=env)
        assert result.stdout == f"compiles={WANTED - STORED}\ncompiles=0\n"


@pytest.fixture
def host(sandbox, kdbfs, samples):
    return Host(sandbox, kdbfs.parent, samples)


@runtimes
def test_the_tree_an_arch_and_the_db_are_read_with_no_rocm_gpu_or_fuse(host, runtime):
    host.mount()
    kernel = host.kernels[0]
    script = f"""
        for absent in /dev/fuse /dev/kfd /dev/dri /opt/rocm/lib; do test ! -e $absent || exit; done
        cat /tree/{kernel.path} /tree/{CACHE}/{cache_name(kernel)} /arch/*/{kernel.file_name}
        cat {DB}/gfx942130.HIP.fdb.txt
        sqlite3 -readonly {DB}/gfx942130.kdb 'PRAGMA integrity_check; SELECT count(*) FROM kern_db'
    """
    binds = [(host.point, "/tree", "ro"), (host.point / "gfx942", "/arch", "ro"),
             (host.point / ".miopen/db", DB, "ro")]
    output = host.contain(runtime, "sh", "-ec", script, binds=binds, text=False).stdout
    assert output == kernel.code * 3 + b"find dataok\n%d\n" % STORED


@runtimes
@pytest.mark.parametrize("part", [".", "gfx942"], ids=["tree", "arch"])
def test_only_a_writable_bind_takes_a_write(host, samples, runtime, part):
    host.mount("cu=304")
    kernel = host.kernels[0].but(code=samples.tuned)
    target = "/k" / Path(kernel.path).relative_to(part)

    def write(mode):
        return host.contain(runtime, "dd", f"of={target}", input=kernel.code, text=False,
                            binds=[(host.point / part, "/k", mode)], check=mode == "rw")

    assert b"Read-only file system" in write("ro").stderr
    assert host.box.read(kernel, USER) == host.kernels[0].code
    write("rw")
    assert host.box.read(kernel, USER) == kernel.code


@routes
@pytest.mark.parametrize("first, second", [("bwrap", "runc"), ("runc", "bwrap")])
def test_a_kernel_saved_in_one_container_is_a_hit_in_the_next(host, route, first, second):
    host.mount()
    assert host.compiles(first, route) == WANTED - STORED
    assert host.compiles(second, route) == 0
    host.box.unmount(USER)
    if route != "file-cache":
        assert live_rows(host.userdb / "gfx942130.ukdb") == {
            (kernel.name, kernel.args): kernel.code for kernel in host.kernels[STORED:]}
    host.mount()
    # With an empty cache of its own, a stock build's hits can only come from the mount.
    assert host.compiles(second, route, "ro", userdb=host.box.homes[USER]) == 0


@runtimes
def test_an_embedded_build_loads_through_a_read_only_bind_and_saves_nothing(host, runtime):
    host.mount()
    assert [host.compiles(runtime, "embedded", "ro") for _ in range(2)] == [WANTED - STORED] * 2
    assert list(host.userdb.iterdir()) == []


@runtimes
def test_another_uid_needs_allow_other_to_read_and_uid_to_write(host, runtime):
    kernel = host.kernels[0]

    def attempt(*command):
        return host.contain(runtime, *command, binds=[(host.point, "/k", "rw")], user=STRANGER,
                            check=False)

    host.mount()
    assert "permission denied" in attempt("cat", f"/k/{kernel.path}").stderr.lower()
    host.box.unmount(USER)

    host.mount("allow_other", user=ROOT)
    assert attempt("wc", "-c", f"/k/{kernel.path}").stdout.split()[0] == str(len(kernel.code))
    assert "Permission denied" in attempt("touch", "/k/gfx942/mine").stderr
    host.box.unmount()

    host.mount("allow_other", f"uid={STRANGER}", user=ROOT, owner=STRANGER)
    assert host.compiles(runtime, "embedded", user=STRANGER) == WANTED - STORED
    assert host.compiles(runtime, "embedded", user=STRANGER) == 0
    assert host.compiles(runtime, "stock", user=STRANGER) == 0


@runtimes
def test_a_running_container_sees_a_later_mount_below_a_slave_bind(host, runtime):
    top, home = host.box.top, host.box.homes[USER]
    host.share_mounts()
    path = f"/top/mnt/{host.kernels[0].path}"
    script = (f"test ! -e {path}; touch /top/{home.name}/started; "
              f"until test -e {path}; do sleep 0.02; done; cat {path}")
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(host.contain, runtime, "sh", "-ec", script, text=False, timeout=10,
                              binds=[(top, "/top", "rw")])
        eventually(lambda: running.done() or (home / "started").exists())
        host.mount()
        assert running.result().stdout == host.kernels[0].code


@pytest.mark.parametrize("section, block, route", [
    ("bubblewrap", 0, "stock"), ("bubblewrap", 1, "embedded"), ("runc", 0, "stock")])
def test_the_guides_lines_work_as_printed(host, section, block, route):
    host.follow_guide(section, block, route)


@pytest.mark.parametrize("block, route", enumerate(["stock", "embedded", "stock"]),
                         ids=["stock", "embedded", "keep-id"])
def test_the_guides_podman_lines_work_as_printed(host, block, route):
    host.share_mounts()
    with Podman.open(host.box, USER, host.app(route)) as podman:
        host.follow_guide("Podman", block, route, **podman.env)
        assert podman("ps", "--all", "--quiet").stdout == ""


@pytest.mark.parametrize("user, as_you, as_other", [
    (USER, "--userns=keep-id", "--user=1000"), (ROOT, f"--user={USER}:{USER}", "--user=0"),
], ids=["rootless", "root"])
def test_without_allow_other_podman_needs_your_uid_and_a_bind_from_above(host, user, as_you,
                                                                         as_other):
    code = host.kernels[0].code
    host.share_mounts()
    host.permit_allow_other()
    with Podman.open(host.box, user, host.app("stock")) as podman:
        host.mount()
        assert b"permission denied" in host.read_in(podman, as_you).stderr
        assert host.read_in(podman, as_you, above=True).stdout == code
        assert b"Permission denied" in host.read_in(podman, as_other, above=True).stderr
        host.box.unmount(USER)
        host.mount("allow_other")
        assert host.read_in(podman, as_you).stdout == code
        assert host.read_in(podman, as_other).stdout == code


def test_without_propagation_rootless_podman_sees_a_new_mount_once_it_has_migrated(host):
    with Podman.open(host.box, USER, host.app("stock")) as podman:
        host.mount()
        assert b"No such file" in host.read_in(podman).stderr
        podman("system", "migrate")
        assert host.read_in(podman).stdout == host.kernels[0].code
    # Its namespace has a copy of the mount, which would keep the driver running.
    podman("system", "migrate")
