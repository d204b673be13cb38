"""The commands of docs/walkthrough.md work, and print what the page shows."""

import os

import pages
from support import TOP, run

END = "=== end of step"


def test_the_walkthrough_finds_edits_and_reverts_a_kernel(kdbfs, environment, tmp_path):
    steps = pages.steps("docs/walkthrough.md")
    shown = [output for _, output in steps if output]
    assert "the original is back" in shown[-1]

    top, scratch = tmp_path / "top", tmp_path / "tmp"
    top.mkdir()
    scratch.mkdir()
    (top / "build").symlink_to(kdbfs.parent)
    (top / "tests").symlink_to(TOP / "tests")
    # The namespaces take the mount and its driver with them, wherever the script stops.
    unshare = ["unshare", "--mount", "--pid", "--kill-child", "--mount-proc"]
    if os.geteuid() != 0:
        unshare.append("--map-root-user")
    script = "".join(f"{commands}echo '{END}'\n" for commands, _ in steps)
    result = run(*unshare, "bash", "-euo", "pipefail", "-c", script, cwd=top,
                 env={**environment, "TMPDIR": str(scratch)})

    printed = result.stdout.split(f"{END}\n")
    assert [got for got, (_, output) in zip(printed, steps) if output] == shown
    assert "warning" not in result.stderr and os.listdir(scratch) == []
