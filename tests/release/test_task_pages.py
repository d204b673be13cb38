"""The pages on installing, notebooks and images, as printed, with a stand-in for MIOpen."""

import shutil
import sys
from pathlib import Path

import pytest
from jupyter_client.manager import start_new_kernel

import pages
from launcher import kdb_fixture  # noqa: F401
from released import assert_serves, released
from sandbox import USER
from sandbox_podman import Podman, prepare_for_runtimes
from support import COMMAND_SECONDS, eventually, run


@pytest.fixture
def paste(kdb):
    """Runs commands in a home that has the released files, in an active virtual environment."""
    home = Path(kdb.env["HOME"])
    (home / "build").mkdir()
    (home / "build/release").symlink_to(released("*.whl").parent)
    run(sys.executable, "-m", "venv", "--without-pip", "--system-site-packages", home / "env")
    (home / "env/bin/pip").write_text('#!/bin/sh\nexec python -m pip "$@"\n')
    (home / "env/bin/pip").chmod(0o755)
    # The namespace takes every process with it, wherever the script stops.
    return lambda commands, cwd=home: run(
        "unshare", "--map-root-user", "--pid", "--kill-child", "--mount-proc", "sh", "-ec",
        f". ~/env/bin/activate; out=$({commands}); echo \"$out\"", cwd=cwd,
        env={**kdb.env, "PATH": "/usr/bin:/bin", "PIP_NO_INDEX": "1"}).stdout


@pytest.mark.parametrize("start, prefix", [("pip install", "env"), ("mkdir", ".local")])
def test_one_line_installs_it(kdb, paste, start, prefix):
    paste(pages.block("docs/install.md", start), cwd=released("*.whl").parent)
    assert_serves(kdb, Path(kdb.env["HOME"], prefix, "bin/kdb"))


def test_a_notebook_is_interrupted_as_usual_and_restarts_warm(kdb, paste, monkeypatch):
    paste(pages.block("README.md", "pip install"))
    # `jupyter run` leaves its kernel behind, which must notice that and close the pipes.
    for commands, shown in pages.steps("docs/notebook.md"):
        pages.assert_shows(paste(commands), shown)

    home = Path(kdb.env["HOME"])
    (site,) = home.glob("env/lib/python3*/site-packages")
    client = kdb.install("stock", site / "torch") / "bin/client"
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(home / ".local/share/jupyter"))
    manager, cells = start_new_kernel(kernel_name="kdb", env=kdb.env)

    def execute(code, on_output=lambda: None):
        printed = []

        def receive(message):
            if message["msg_type"] == "stream":
                printed.append(message["content"]["text"])
                on_output()

        reply = cells.execute_interactive(code, output_hook=receive, timeout=COMMAND_SECONDS)
        return reply["content"].get("ename") or "".join(printed)

    try:
        job = f"import subprocess; print(subprocess.getoutput('{client} gfx942 304 2'))"
        assert execute(job) == "compiles=2\n"
        assert execute("import time\nprint(end='.', flush=True)\nwhile True: time.sleep(0.01)",
                       manager.interrupt_kernel) == "KeyboardInterrupt"
        manager.restart_kernel()
        cells.wait_for_ready(COMMAND_SECONDS)
        assert execute(job) == "compiles=0\n"
    finally:
        cells.stop_channels()
        manager.shutdown_kernel()
    assert list(kdb.users.glob("*/gfx942130.ukdb")) and not kdb.own_cache.exists()
    eventually(kdb.is_clean)


def test_a_baked_image_is_warm_for_any_uid_on_a_read_only_root(sandbox, kdbfs):
    home = sandbox.homes[USER]
    shutil.copy(released("kdbfs-*-linux-*.tar.gz"), home)
    prefix = shutil.copytree(kdbfs.parent / "standin/stock", sandbox.top / "rocm", symlinks=True)
    python = sandbox.top / "python"
    python.write_text("#!/bin/sh\nexec /opt/rocm/bin/client gfx942 304 3\n")
    python.chmod(0o755)
    prepare_for_runtimes(sandbox)
    with Podman.open(sandbox, USER, prefix, {"bin/sh": "/bin/sh", "bin/python": python}) as podman:
        printed = ""
        for commands, shown in pages.steps("docs/image.md"):
            output = sandbox.run("sh", "-ec", f"exec 2>&1; {commands}", user=USER, cwd=home,
                                 env={**podman.env, "GPU": ""}).stdout
            pages.assert_shows(output, shown)
            printed += output
    pages.assert_shows(printed, "compiles=3\ncompiles=0\ncompiles=0")
    assert "warning" not in printed
