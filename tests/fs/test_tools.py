"""Everyday programs work on the tree."""

import io
import os
import tarfile

import pytest

from support import read_files, run, tree_of


@pytest.fixture(params=["read-only", "writable"])
def mnt(request, mount, store, ukdb):
    """Each kind of mount, since the driver opens files differently on them."""
    return mount(store, userdb=ukdb if request.param == "writable" else None)


def test_ls_shows_exact_sizes(mnt, samples):
    result = run("ls", "-lR", mnt)
    files = [line.split() for line in result.stdout.splitlines() if line.startswith("-")]
    assert {fields[-1]: int(fields[4]) for fields in files} == {
        kernel.file_name: len(kernel.code) for kernel in samples.system
    }
    assert result.stderr == ""


def test_find_sees_each_kernel_once(mnt, samples):
    found = run("find", mnt, "-type", "f", "-printf", "%P\\n").stdout.splitlines()
    assert sorted(found) == sorted(tree_of(samples.system))


def test_du_counts_each_kernel_once(mnt, samples):
    total = sum(len(kernel.code) for kernel in samples.system)
    used = int(run("du", "-sB1", mnt).stdout.split()[0])
    assert total <= used <= total + 8 * 4096


def test_df_reports_the_mount(mnt):
    line = run("df", "--output=fstype,size,target", mnt).stdout.splitlines()[1]
    kind, size, target = line.split(maxsplit=2)
    assert (kind, target) == ("fuse.kdbfs", str(mnt))
    assert int(size) > 0
    assert os.statvfs(mnt).f_namemax == 255


def test_tar_archives_each_kernel_once(mnt, samples):
    result = run("tar", "-C", mnt, "--xattrs", "-cf", "-", ".", text=False)
    with tarfile.open(fileobj=io.BytesIO(result.stdout)) as archive:
        files = [(m.name[2:], archive.extractfile(m).read()) for m in archive if not m.isdir()]
    assert sorted(files) == sorted(tree_of(samples.system).items())
    assert result.stderr == b""


def test_cp_copies_the_tree_out(mnt, tmp_path, samples):
    run("cp", "-r", "--no-preserve=mode", mnt, tmp_path / "copy")
    assert read_files(tmp_path / "copy") == tree_of(samples.system)


def test_grep_searches_the_decoded_bytes(mnt, samples):
    assert run("grep", "-rl", "naive_conv", mnt).stdout.splitlines() == [str(mnt / samples.conv)]


@pytest.mark.parametrize("command, expected", [
    (["objdump", "-h"], ".text"),
    (["llvm-objdump-19", "-d"], "s_endpgm"),
], ids=["sections", "disassembly"])
def test_objdump_reads_a_kernel_as_it_does_the_original(mnt, samples, command, expected):
    def dump(path):
        return run(*command, path).stdout.replace(str(path), "FILE")

    output = dump(mnt / samples.conv)
    assert expected in output
    assert output == dump(samples.file("naive_conv"))


def test_getfattr_shows_the_key(mnt, samples):
    output = run("getfattr", "-d", mnt / samples.transpose).stdout.splitlines()
    assert f'user.kdb.name="{samples.transpose.name}"' in output
    assert f'user.kdb.args="{samples.transpose.args}"' in output
