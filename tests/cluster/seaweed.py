"""A SeaweedFS server on loopback, and client mounts of it."""

import os
import socket
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

from driver import find_mount
from support import eventually, run

HOST = "127.0.0.1"
START_SECONDS = 60
PORTS = [f"{role}.port{kind}" for role in ("master", "volume", "filer") for kind in ("", ".grpc")]


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server((HOST, 0))).getsockname()[1]
                for _ in range(count)]


def launch(command, directory):
    """Starts weed with none of our environment, from which it would take settings."""
    with open(directory / "weed.log", "ab") as log:
        return subprocess.Popen(
            [str(word) for word in command], cwd=directory, stdin=subprocess.DEVNULL, stdout=log,
            stderr=log, env={"PATH": os.environ["PATH"], "HOME": str(directory)})


def await_start(process, directory, ready):
    try:
        eventually(lambda: process.poll() is not None or ready(), START_SECONDS)
        assert process.poll() is None, f"weed exited {process.returncode}"
    except AssertionError:
        print((directory / "weed.log").read_text(errors="replace")[-4000:])
        raise


class Server:
    """A master, a volume server and a filer, in one process."""

    def __init__(self, weed, directory):
        self.weed, self.directory = weed, directory
        self.ports = dict(zip(PORTS, free_ports(len(PORTS))))
        self.filer = f"{HOST}:{self.ports['filer.port']}.{self.ports['filer.port.grpc']}"
        # It puts sockets in /tmp, whatever its options say, so it gets a /tmp of its own.
        self.process = launch([
            "bwrap", "--dev-bind", "/", "/", "--tmpfs", "/tmp", "--ro-bind", weed, "/tmp/weed",
            "--bind", directory, "/tmp/data", "--chdir", "/tmp/data", "--die-with-parent",
            "/tmp/weed", "-logtostderr", "server", "-dir=/tmp/data", "-filer",
            f"-ip={HOST}", f"-ip.bind={HOST}",
            *(f"-{name}={port}" for name, port in self.ports.items()),
            "-master.telemetry=false", "-master.telemetry.url=", "-master.metrics.address=",
            "-metricsPort=0", "-master.volumeSizeLimitMB=256", "-volume.minFreeSpace=0",
            "-master.raftHashicorp", "-master.electionTimeout=1s",
        ], directory)

    def stores_a_file(self):
        url = f"http://{HOST}:{self.ports['filer.port']}/ready"
        with suppress(OSError):
            build_opener(ProxyHandler({})).open(Request(url, b"x", method="PUT"), timeout=5).close()
            return True
        return False

    def wait(self):
        await_start(self.process, self.directory, self.stores_a_file)

    def stop(self):
        self.process.kill()
        self.process.wait()


class Client:
    """One `weed mount`, with its own caches of data and metadata."""

    def __init__(self, server, directory):
        self.server, self.directory, self.point = server, directory, directory / "mnt"
        self.point.mkdir(parents=True)
        self.process = None

    def is_mounted(self):
        return find_mount(Path("/proc/self/mountinfo").read_text(), self.point) is not None

    def start(self):
        # Relative, because a socket's path has at most 107 bytes.
        self.process = launch([
            self.server.weed, "-logtostderr", "mount", f"-filer={self.server.filer}",
            f"-dir={self.point}", f"-cacheDir={self.directory}/cache", "-localSocket=weed.sock",
            "-allowOthers=false", "-umask=0",
        ], self.directory)
        await_start(self.process, self.directory, self.is_mounted)
        os.listdir(self.point)

    def kill(self):
        """Whatever it has not sent to the server is lost."""
        if self.process is None:
            return
        self.process.kill()
        self.process.wait()
        self.process = None
        if self.is_mounted():
            run("umount", "--lazy", "--no-canonicalize", self.point)
        run("rm", "-rf", self.directory / "cache")
