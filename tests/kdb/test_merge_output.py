"""The file that kdb merge or kdb pack writes: whole or absent, and never one of the inputs."""

import os
import random
import resource
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from damage import update
from kdb_command import kdb_fixture  # noqa: F401
from miopen import Kernel, make_store
from support import eventually, list_files, read_files, tree_of


@pytest.fixture(params=["merge", "pack"])
def verb(request):
    return request.param


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out" / "result"


@pytest.fixture(scope="module")
def slow_store(tmp_path_factory):
    """It takes seconds to compress."""
    rng = random.Random(1)
    words = [rng.randbytes(4) for _ in range(200)]
    code = b"".join(rng.choices(words, k=50_000))
    kernels = [Kernel("k.o", f" -DN={n}", code[n:] + bytes([n])) for n in range(150)]
    return make_store(tmp_path_factory.mktemp("slow") / "gfx942.kdb", kernels, "raw")


def interrupt(kdb, words, directory, number):
    """Sends the signal once the command has a file open in the directory."""
    def is_writing():
        with suppress(FileNotFoundError):
            links = Path(f"/proc/{process.pid}/fd").iterdir()
            return any(os.readlink(link).startswith(f"{directory}/") for link in links)

    def heed_interrupts():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(kdb.words(words), env=kdb.env, preexec_fn=heed_interrupts) as process:
        try:
            eventually(is_writing, 30)
        finally:
            process.send_signal(number)
    assert process.returncode == -number


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_leaves_the_old_file_and_nothing_else(kdb, verb, slow_store, out, number):
    out.write_bytes(b"old")
    interrupt(kdb, [verb, slow_store, "-o", out], out.parent, number)
    assert read_files(out.parent) == {out.name: b"old"}


def test_a_filesystem_without_unnamed_files_is_left_clean(kdb, mnt, store, slow_store, mount,
                                                          samples, tmp_path):
    directory = mnt / "gfx942/out"
    directory.mkdir()
    interrupt(kdb, ["merge", slow_store, "-o", directory / "a"], directory, signal.SIGINT)
    assert list_files(directory) == []

    kdb("pack", store, "-o", directory / "b")
    assert list_files(directory) == ["b"]
    (tmp_path / "copy").write_bytes((directory / "b").read_bytes())
    assert read_files(mount(tmp_path / "copy")) == tree_of(samples.system)


def test_a_failed_write_names_its_cause_and_leaves_nothing(kdb, verb, store, out):
    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (2048, 2048))

    result = kdb(verb, store, "-o", out, status=1, preexec_fn=limit)
    assert f"{out}: cannot write it: File too large" in result.stderr
    assert os.listdir(out.parent) == []


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_an_input_is_never_the_output(kdb, verb, store, out, link):
    before = store.read_bytes()
    link(store, out)
    for source in (store, store.parent, out):
        assert "one of the inputs" in kdb(verb, source, "-o", out, status=1).stderr
    assert out.read_bytes() == store.read_bytes() == before


def test_nor_is_it_when_the_name_is_chosen_for_us(kdb, store):
    assert "one of the inputs" in kdb("merge", store, "-o", store.parent, status=1).stderr


def test_a_replaced_file_keeps_its_mode_and_its_links(kdb, verb, store, out, mount, samples):
    out.write_bytes(b"old")
    out.chmod(0o640)
    (link := out.with_name("link")).symlink_to(out.name)
    kdb(verb, store, "-o", link)
    assert link.is_symlink() and out.stat().st_mode & 0o777 == 0o640
    assert list_files(out.parent) == ["link", out.name]
    assert read_files(mount(out)) == tree_of(samples.system)


def test_what_is_no_ordinary_idle_file_is_not_replaced(kdb, verb, store, out):
    os.mkfifo(out)
    assert "not a regular file" in kdb(verb, store, "-o", out, status=1).stderr
    out.unlink()
    out.with_name("result-wal").write_bytes(b"log")
    assert "result-wal" in kdb(verb, store, "-o", out, status=1).stderr
    assert not out.exists()


def test_a_store_with_no_kernel_gives_no_file(kdb, verb, out, tmp_path):
    assert "no kernel" in kdb(verb, make_store(tmp_path / "gfx942.kdb"), "-o", out, status=1).stderr
    assert not out.exists()


def test_progress_shows_only_on_a_terminal(kdb, verb, store, out):
    assert "%" in kdb.on_terminal(verb, store, "-o", out)
    assert kdb(verb, store, "-o", out).stderr == ""


@pytest.mark.parametrize("directory", ["--salvage", "cannot write it"])
def test_the_remedy_for_damage_is_given_whatever_the_path_says(kdb, verb, out, tmp_path, samples,
                                                               directory):
    store = make_store(tmp_path / directory / "gfx942.kdb", samples.system)
    update(store, samples.conv, "kernel_blob = substr(kernel_blob, 1, 50)")
    assert "add --salvage" in kdb(verb, store, "-o", out, status=1).stderr
