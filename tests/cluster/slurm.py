"""Debian's Slurm on one node, in a sandbox, and jobs that run the script of docs/cluster.md."""

import os
import re
import shutil
from pathlib import Path

from pack_reader import args_of, read_pack
from sandbox import USER
from support import COMMAND_SECONDS, TOP, eventually

HERE = Path(__file__).parent
RANKS, KERNELS = 8, 3
# Slurm's default tracking of processes would make cgroups, which no namespace hides from the
# machine. linuxproc signals every descendant of a task, in whatever session or process group.
CONFIG = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={port}
SlurmdPort={node_port}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/false
KillWait={kill_wait}
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
StateSaveLocation=/run/slurm/state
SlurmdSpoolDir=/run/slurm/spool
SlurmctldPidFile=/run/slurm/slurmctld.pid
SlurmdPidFile=/run/slurm/slurmd.pid
SlurmctldLogFile={logs}/slurmctld.out
SlurmdLogFile={logs}/slurmd.out
GresTypes=gpu
NodeName=localhost NodeAddr=127.0.0.1 CPUs={ranks} Gres=gpu:{ranks}
PartitionName=all Nodes=localhost Default=YES
"""
START = f"""
for number in $(seq {RANKS}); do mknod -m 666 /dev/gpu$number c 1 3; done
mkdir -p /run/munge /run/slurm/spool
mungekey --keyfile=/run/munge/key
munged --key-file=/run/munge/key --seed-file=/run/munge/seed --log-file=/run/munge/log \
    --origin=127.0.0.1
slurmctld
slurmd
"""


def kernels_of(*families):
    return sorted(args_of(family, number) for family in families for number in range(KERNELS))


class Job:
    def __init__(self, slurm, families, **variables):
        self.slurm = slurm
        # No round of publishing comes by the clock, so each is one that a signal or the end caused.
        env = {"LOAD": " ".join(families), "KERNELS": KERNELS, "KDBFS_PUBLISH_SECONDS": 3600}
        self.id = slurm.call("sbatch", "--parsable", "--nodes=1", "job.sh", user=USER,
                             env={**env, **variables}).strip()

    def reports(self, step, seconds=COMMAND_SECONDS):
        """Waits until every rank has taken a step of train.py, and returns what each says."""
        def all_ranks():
            texts = [(self.slurm.home / f"{self.id}.{rank}").read_text() for rank in range(RANKS)]
            found = [re.search(rf"^{step} (.*)\n", text, re.M) for text in texts]
            return all(found) and [match[1] for match in found]

        return eventually(all_ranks, seconds)

    def compiles(self, family):
        return sum(map(int, self.reports(family)))

    def await_training(self):
        assert self.reports("training") == ["True"] * RANKS, "a rank has no mount"

    def release_checkpoint(self, number):
        (self.slurm.home / f"{self.id}.go-{number}").touch()

    def cancel(self):
        self.slurm.call("scancel", self.id, user=USER)

    def limit(self, minutes):
        self.slurm.call("scontrol", "update", f"JobId={self.id}", f"TimeLimit={minutes}")

    def state(self):
        return self.slurm.call("squeue", "-h", "--states=all", "-j", self.id, "-o", "%T").strip()

    def finish(self):
        """Waits until Slurm has freed the node, and returns the job's state."""
        eventually(lambda: self.state() not in ("PENDING", "RUNNING", "COMPLETING"),
                   2 * COMMAND_SECONDS)
        return self.state()

    def output(self):
        return (self.slurm.home / f"slurm-{self.id}.out").read_text()


class Slurm:
    def __init__(self, box, build, unpacked):
        self.box, self.home, self.shared = box, box.homes[USER], box.top / "shared/kernels"
        (script,) = re.findall(r"```sh\n(#!.*?#SBATCH.*?)```",
                               (TOP / "docs/cluster.md").read_text(), re.DOTALL)
        (self.home / "job.sh").write_text(script)
        shutil.copy(HERE / "train.py", self.home)
        for name in ("kdb", "libkdbfs-audit.so"):
            shutil.copy(build / name, box.top / "bin")
        (box.top / "bin/python").symlink_to("/usr/bin/python3")
        shutil.copytree(build / "standin/stock", box.top / "opt/rocm", symlinks=True)
        box.run("install", "-d", "-m", "2770", "-g", USER, self.shared)
        box.run(HERE / "slurm_node.sh", box.top, unpacked)

    def start(self, kill_wait=30):
        """The tests run side by side, each worker on ports of its own."""
        port = 6817 + 2 * int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
        (self.box.top / "slurm.conf").write_text(CONFIG.format(
            port=port, node_port=port + 1, kill_wait=kill_wait, ranks=RANKS, logs=self.home))
        (self.box.top / "gres.conf").write_text(f"Name=gpu File=/dev/gpu[1-{RANKS}]\n")
        # slurmd loads a cgroup plugin even if nothing uses it. This one does nothing until then.
        (self.box.top / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        self.call("sh", "-ec", START)
        eventually(lambda: self.call("sinfo", "-h", "-o", "%T") == "idle\n", COMMAND_SECONDS)

    def call(self, *command, env=None, **options):
        env = {"SLURM_CONF": self.box.top / "slurm.conf", **(env or {})}
        return self.box.run(*command, cwd=self.home, env=env, **options).stdout

    def submit(self, *families, **variables):
        return Job(self, families, **variables)

    def run(self, *families):
        """A whole job, which has a new userdb as each does. Returns how often it compiled."""
        job = self.submit(*families)
        job.await_training()
        assert job.finish() == "COMPLETED"
        assert "warning" not in job.output()
        return sum(map(job.compiles, families))

    def published(self):
        """The args of each kernel. One that two packs have is there twice."""
        return sorted(args for pack in self.shared.glob("*/*.kdbz") for args in read_pack(pack))

    def mounts(self):
        return [line for line in self.box.mount_table().splitlines() if " fuse." in line]

    def processes(self):
        """The command name of each that the jobs' user has."""
        script = f"find /proc/[0-9]*/comm -user {USER} -exec cat {{}} +"
        return self.call("sh", "-c", script, check=False).split()

    def leftovers(self):
        """All that jobs have left on the node, but for the userdbs that the script names."""
        kept = re.compile(rf"kdbfs-{USER}-\d+|{self.box.top.name}")
        files = [name for name in self.call("ls", "-A", "/tmp").split() if not kept.fullmatch(name)]
        return self.mounts() + self.processes() + files

    def await_clean(self):
        def is_clean():
            assert self.leftovers() == []
            return True

        eventually(is_clean)

    def print_logs(self):
        for log in sorted([*self.home.glob("*.out"), *self.home.glob("*.0")]):
            print(f"{log.name}:\n{log.read_text()}")
