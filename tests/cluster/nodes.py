"""Simulated nodes: each has its own client mount, home and user database."""

import os
import shutil
import subprocess
from pathlib import Path

from seaweed import Client
from support import COMMAND_SECONDS, eventually, run

TAG = "cluster"
STOCK, EMBEDDED = "stock", "embedded-5.4-oldabi"
# When the first process dies, all do, and their mounts go: a job can be killed like a machine.
MACHINE = ["unshare", "--mount", "--pid", "--kill-child", "--mount-proc"]
STEPS = "/^(f(data)?sync|rename(at2?)?|(un)?link(at)?)$"


class Job:
    """`kdb run` around a shell, which runs the stand-in for MIOpen when it is asked to."""

    def __init__(self, node, variant, **options):
        self.prefix = node.build / "standin" / variant
        self.process = node.launch(
            *node.run_words("--miopen", self.prefix / "lib/libMIOpen.so", "sh"), **options)

    def send(self, line):
        print(line, file=self.process.stdin, flush=True)

    def shell(self, line):
        """The one line that a command prints."""
        self.send(f"timeout {COMMAND_SECONDS} {line} || echo failed")
        return self.process.stdout.readline().strip()

    def compiles(self, family, count, code=None):
        """Asks for the first kernels of a family, and returns how many had to be compiled."""
        sample = f"STANDIN_CODE='{code}'" if code else ""
        answer = self.shell(f"env {sample} STANDIN_ARGS=' -DFAMILY={family}' "
                            f"'{self.prefix}/bin/client' gfx942 304 {count}")
        assert answer.startswith("compiles="), answer
        return int(answer.removeprefix("compiles="))

    def count_kernels(self):
        """Those that its mount lists. Reading none of them, it gives the driver no hint."""
        return int(self.shell("""sh -c 'sleep 0.2; find "$KDBFS_MOUNT" -type f | wc -l'"""))

    def finish(self):
        self.process.communicate(timeout=COMMAND_SECONDS)
        assert self.process.returncode == 0


class Node:
    def __init__(self, server, directory, build):
        self.client, self.build = Client(server, directory), build
        self.userdb, self.trace = directory / "userdb", directory / "trace"
        self.log = directory / "kdb.log"
        self.processes = []

    def enter(self, name, environment):
        """Readies it for a test that shares the directory `name`."""
        self.shared = self.client.point / name
        self.packs = self.shared / TAG
        self.env = {**environment, "HOME": str(self.client.directory)}
        self.env["TMPDIR"] = str(self.client.directory)
        self.log.write_text("")
        self.wipe()
        if not self.client.process:
            self.client.start()

    def wipe(self):
        """What a site does between jobs."""
        shutil.rmtree(self.userdb, ignore_errors=True)

    def run_words(self, *words):
        return ["run", "--shared", self.shared, "--userdb", self.userdb, "--tag", TAG, *words]

    def launch(self, *words, via=(), **variables):
        with open(self.log, "a") as log:
            self.processes.append(subprocess.Popen(
                [*MACHINE, *via, self.build / "kdb", *words], env={**self.env, **variables},
                text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log))
        return self.processes[-1]

    def kdb(self, *words):
        return run(self.build / "kdb", *words, env=self.env)

    def job(self, variant=STOCK, **variables):
        """Returns once the command runs."""
        job = Job(self, variant, **variables)
        assert job.shell("echo ready") == "ready"
        return job

    def compiles(self, families, count, variant=STOCK, code=None):
        """A whole job, on a wiped disk."""
        self.wipe()
        job = self.job(variant)
        total = sum(job.compiles(family, count, code) for family in families)
        job.finish()
        return total

    def pack_names(self):
        return sorted(name for name in os.listdir(self.packs) if name.endswith(".kdbz"))

    def crash_at(self, step, *words):
        """Runs kdb, and crashes at its `step`th sync, rename, link or unlink on the shared mount.

        strace holds each such call back for long enough. Returns the call; or None if kdb made
        fewer and exited, and then the node crashes at that.
        """
        def calls():
            lines = self.trace.read_text().splitlines()
            return [line for line in lines if str(self.client.point) in line][step - 1:]

        self.trace.write_text("")
        process = self.launch(*words, via=[
            "strace", "-f", "--detach-on=execve", "-y", "-o", self.trace, f"--trace={STEPS}",
            f"--inject={STEPS}:delay_enter=80ms"])
        eventually(lambda: calls() or process.poll() is not None, COMMAND_SECONDS)
        status = process.poll()
        self.crash()
        self.client.start()
        assert calls() or status == 0
        return calls()[0] if calls() else None

    def crash(self):
        """The mount dies first, so that closing files sends nothing more to the server."""
        if self.client.process:
            self.client.process.kill()
        self.end_jobs()
        self.client.kill()

    def end_jobs(self):
        while self.processes:
            with self.processes.pop() as process:
                process.kill()


def first_child(process):
    """The pid of the kdb that `Node.launch` started."""
    return int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text())


def settle(nodes):
    """Waits until each node has heard what the others did. The server tells them in order."""
    markers = [f"marker-{os.urandom(8).hex()}" for _ in nodes]
    for node, marker in zip(nodes, markers):
        (node.client.point / marker).mkdir()
    for node in nodes:
        eventually(lambda: set(markers) <= set(os.listdir(node.client.point)), COMMAND_SECONDS)
    for node, marker in zip(nodes, markers):
        (node.client.point / marker).rmdir()
