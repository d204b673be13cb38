"""--ready-fd: the driver tells its caller when the mount answers, or why it will not."""

import os
import subprocess
from contextlib import contextmanager

import pytest

from support import eventually, run

either_way = pytest.mark.parametrize("flags", [["-f"], []], ids=["foreground", "background"])


@pytest.fixture
def point(tmp_path):
    (tmp_path / "mnt").mkdir()
    return tmp_path / "mnt"


@pytest.fixture
def started(kdbfs, environment, point):
    """Gives the command, and the other end of its --ready-fd unless nobody is `listening`."""
    @contextmanager
    def start(source, flags, listening=True):
        reader, writer = os.pipe()
        with open(reader, "rb") as pipe:
            if not listening:
                pipe.close()
            command = [kdbfs, source, point, "--ready-fd", str(writer), *flags]
            with subprocess.Popen(command, env=environment, pass_fds=[writer]) as process:
                os.close(writer)
                try:
                    yield process, pipe
                finally:
                    run("fusermount3", "-uz", point, check=False)
                    process.terminate()

    return start


@either_way
def test_an_empty_line_comes_once_the_mount_answers(started, store, point, samples, flags):
    with started(store, flags) as (_, pipe):
        assert pipe.read() == b"\n"
        assert (point / samples.conv.path).read_bytes() == samples.conv.code


@either_way
def test_a_failure_comes_as_one_line_without_its_remedy(started, store, point, flags):
    point.rmdir()
    with started(store, flags) as (process, pipe):
        assert pipe.read().decode() == f"{point}: the mount point does not exist\n"
        assert process.wait() == 1


@either_way
def test_a_failure_to_open_a_store_is_reported_too(started, tmp_path, flags):
    with started(tmp_path / "absent.kdb", flags) as (process, pipe):
        (line,) = pipe.read().decode().splitlines()
        assert "absent.kdb" in line
        assert process.wait() == 1


@either_way
def test_no_mount_stays_if_the_caller_has_gone(started, store, point, flags):
    with started(store, flags, listening=False) as (process, _):
        process.wait(30)
        eventually(lambda: not os.path.ismount(point))


@pytest.mark.parametrize("number, status", [("99", 1), ("1", 2), ("x", 2)])
def test_a_wrong_descriptor_is_refused(kdbfs, environment, store, point, number, status):
    result = run(kdbfs, store, point, "--ready-fd", number, env=environment, check=False)
    assert result.returncode == status
    assert f"--ready-fd {number}:" in result.stderr
