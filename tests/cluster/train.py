"""A rank of a Slurm job. It says what it does in the file JOB.RANK, a line for each step.

It loads the families of kernels in LOAD. Then it writes CHECKPOINTS checkpoints, each after a
SIGTERM and once the test has made the file JOB.go-N. With LINGER, it never ends by itself.
"""

import os
import signal
import subprocess
import time

JOB, RANK = os.environ["SLURM_JOB_ID"], os.environ["SLURM_PROCID"]
CHECKPOINTS = int(os.environ.get("CHECKPOINTS", "0"))


def say(*words):
    with open(f"{JOB}.{RANK}", "a") as report:
        print(*words, file=report)


def load(family):
    client = subprocess.run(["/opt/rocm/bin/client", "gfx942", "304", os.environ["KERNELS"]],
                            env={**os.environ, "STANDIN_ARGS": f" -DFAMILY={family}"},
                            stdout=subprocess.PIPE, text=True)
    say(family, client.stdout.strip().removeprefix("compiles=") or "failed")


if CHECKPOINTS:
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
for family in os.environ["LOAD"].split():
    load(family)
say("training", os.path.ismount(os.environ.get("KDBFS_MOUNT", "")))

for number in range(CHECKPOINTS):
    signal.sigwait([signal.SIGTERM])
    say(f"signal-{number}", "taken")
    while not os.path.exists(f"{JOB}.go-{number}"):
        time.sleep(0.05)
    load(f"old-{number}")
    load(f"late-{number}")
    again = signal.sigtimedwait([signal.SIGTERM], 0)
    say(f"again-{number}", "no" if not again else "slurm" if again.si_uid == 0 else "kdb")

if "LINGER" in os.environ:
    signal.pause()
