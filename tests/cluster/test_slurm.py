"""The script of docs/cluster.md, as printed, under Debian's Slurm: one node, with eight ranks."""

from slurm import KERNELS, RANKS, kernels_of
from support import COMMAND_SECONDS, eventually

# slurmctld looks at time limits every 30 seconds, and the shortest is a minute.
LIMIT_SECONDS = 150


def check_checkpoint(slurm, job, number, compiled):
    """Slurm is about to send SIGTERM. Only the mount has the old kernels."""
    job.reports(f"signal-{number}", LIMIT_SECONDS)
    eventually(lambda: set(kernels_of(compiled)) <= set(slurm.published()), COMMAND_SECONDS)
    job.release_checkpoint(number)
    assert job.reports(f"old-{number}") == ["0"] * RANKS
    assert job.compiles(f"late-{number}") >= KERNELS
    # At a time limit, Slurm itself sends a second SIGTERM.
    assert "kdb" not in job.reports(f"again-{number}")


def check_aftermath(slurm, *families):
    slurm.await_clean()
    assert slurm.published() == kernels_of(*families)
    assert slurm.run(*families) == 0
    assert slurm.published() == kernels_of(*families)
    slurm.await_clean()


def test_a_job_checkpoints_at_the_warning_and_again_at_its_time_limit(slurm):
    slurm.start()
    slurm.run("old-0", "old-1")
    job = slurm.submit("new", CHECKPOINTS=2)
    job.await_training()
    job.limit(2)
    check_checkpoint(slurm, job, 0, "new")
    assert job.state() == "RUNNING"
    job.limit(1)
    check_checkpoint(slurm, job, 1, "late-0")
    assert job.finish() == "TIMEOUT"
    check_aftermath(slurm, "old-0", "old-1", "new", "late-0", "late-1")


def test_a_job_that_ends_by_itself_publishes_each_kernel_once(slurm):
    slurm.start()
    assert slurm.run("new") >= KERNELS
    check_aftermath(slurm, "new")


def test_a_cancelled_job_loads_kernels_while_it_writes_its_checkpoint(slurm):
    slurm.start()
    slurm.run("old-0")
    job = slurm.submit("new", CHECKPOINTS=1)
    job.await_training()
    job.cancel()
    check_checkpoint(slurm, job, 0, "new")
    assert job.finish() == "CANCELLED"
    check_aftermath(slurm, "old-0", "new", "late-0")


def test_a_cancelled_job_that_dies_of_sigterm_publishes(slurm):
    slurm.start()
    job = slurm.submit("new", LINGER=1)
    job.await_training()
    assert slurm.published() == []
    job.cancel()
    assert job.finish() == "CANCELLED"
    check_aftermath(slurm, "new")


def test_the_next_job_clears_up_after_one_that_slurm_had_to_kill(slurm):
    slurm.start(kill_wait=1)
    job = slurm.submit("new", CHECKPOINTS=1)
    job.await_training()
    job.cancel()
    assert job.finish() == "CANCELLED"
    eventually(lambda: slurm.processes() == [])
    slurm.run("new")
    check_aftermath(slurm, "new")
