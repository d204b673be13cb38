"""The static programs, their notices, and the kit for linking them again."""

import os
import re
import shutil
import tarfile
from pathlib import Path

import pytest

from launcher import kdb_fixture  # noqa: F401
from miopen import live_rows
from released import VERSION, assert_serves, released, unpack
from sandbox import USER
from support import TOP, eventually, list_files, run

TARBALL, KIT = f"kdbfs-{VERSION}-linux-*.tar.gz", f"kdbfs-{VERSION}-relink-*.tar.gz"


@pytest.fixture
def top(tmp_path):
    return unpack(TARBALL, tmp_path / "my tools: 1")


def test_the_checksums_cover_every_file():
    directory = released("SHA256SUMS").parent
    checked = run("sha256sum", "--check", "--strict", "SHA256SUMS", cwd=directory).stdout
    assert re.findall(r"(.*): OK", checked) == sorted(
        released(pattern).name for pattern in (TARBALL, KIT, "*.whl"))


def test_it_unpacks_over_a_prefix_and_leaves_that_roots_and_closed(top):
    assert top.name + ".tar.gz" == released(TARBALL).name
    assert sorted(os.listdir(top)) == ["bin", "lib", "share"]
    assert {"share/man/man1/kdb.1", "share/man/man8/kdbfs.8", "share/zsh/site-functions/_kdb",
            "share/bash-completion/completions/kdb"} <= set(list_files(top))
    with tarfile.open(released(TARBALL)) as archive:
        assert {(member.uid, member.gid, member.mode) for member in archive} == {
            (0, 0, 0o644), (0, 0, 0o755)}


def test_the_programs_are_static_and_the_libraries_need_only_glibc_2_17(top):
    for program in ("kdb", "kdbfs"):
        headers = run("readelf", "--program-headers", "--dynamic", top / "bin" / program).stdout
        assert "LOAD" in headers and "INTERP" not in headers and "NEEDED" not in headers
    symbols = run("readelf", "--wide", "--dyn-syms", *top.glob("lib/kdbfs/*.so")).stdout
    assert max(map(int, re.findall(r"@GLIBC_2\.(\d+)", symbols))) <= 17


def test_they_run_where_they_are_unpacked_linked_or_copied(kdb, top, tmp_path):
    assert_serves(kdb, top / "bin/kdb")
    (tmp_path / "link").symlink_to(top / "bin/kdb")
    assert_serves(kdb, tmp_path / "link")
    (tmp_path / "flat").mkdir()
    for file in [*top.glob("bin/*"), *top.glob("lib/kdbfs/*")]:
        shutil.move(file, tmp_path / "flat")
    assert_serves(kdb, tmp_path / "flat/kdb")


def test_kdb_alone_still_keeps_a_jobs_kernels(kdb, top, tmp_path):
    kdb.program = Path(shutil.copy(top / "bin/kdb", tmp_path))
    assert [kdb.compiles("stock", 2) for _ in range(2)] == [2, 0]


def test_they_work_in_an_image_with_no_libc_and_no_users(sandbox, public_store, samples):
    image = unpack(TARBALL, sandbox.top / "image")
    shutil.copy(public_store, image)
    for name in ("dev", "mnt", "tmp"):
        (image / name).mkdir()
    (image / "tmp").chmod(0o1777)
    sandbox.run("mount", "--bind", "/dev", image / "dev")

    sandbox.run("chroot", image, "/bin/kdbfs", "/gfx942.kdb", "/mnt", "-o", "userdb=/cache,cu=304")
    sandbox.point = image / "mnt"
    assert sandbox.read(samples.conv) == samples.conv.code
    tuned = samples.conv.but(code=samples.tuned)
    sandbox.write(tuned)
    sandbox.unmount()
    assert live_rows(image / "cache/gfx942130.ukdb") == {(tuned.name, tuned.args): tuned.code}

    job = sandbox.run("chroot", f"--userspec={USER}:{USER}", image, "/bin/kdb", "run", "--source",
                      "/gfx942.kdb", "--", "/bin/kdb", "ls", "-l", "/gfx942.kdb",
                      env={"HOME": None})
    assert samples.conv.path in job.stdout and "serving real files" in job.stderr
    eventually(lambda: not sandbox.drivers())


def test_the_notices_have_the_terms_of_each_linked_library(top, tmp_path):
    documents, kit = top / "share/doc/kdbfs", unpack(KIT, tmp_path / "kit")
    assert (documents / "LICENSE").read_text() == (TOP / "LICENSE").read_text()
    notices = (documents / "NOTICES").read_text()
    assert (kit / "NOTICES").read_text() == notices and released(KIT).name in notices
    for name in [*os.listdir(kit / "lib"), "libc.a", "libxxhash.a"]:
        path = os.path.normpath(run("cc", f"-print-file-name={name}").stdout.strip())
        package = run("dpkg-query", "--search", path).stdout.partition(":")[0]
        assert Path("/usr/share/doc", package, "copyright").read_text() in notices
    assert Path("/usr/share/common-licenses/LGPL-2.1").read_text() in notices
    assert re.search(r"apt-get source --download-only fuse3=\S+ glibc=\S+\n", notices)


def test_the_kit_links_the_same_programs_or_ones_with_a_changed_libfuse(top, tmp_path, store):
    kit = unpack(KIT, tmp_path / "a kit")
    run(kit / "relink.sh", tmp_path / "same")
    for name in ("kdb", "kdbfs"):
        assert (tmp_path / "same" / name).read_bytes() == (top / "bin" / name).read_bytes()

    libfuse = kit / "lib/libfuse3.a"
    libfuse.write_bytes(
        libfuse.read_bytes().replace(b"FUSE library version", b"A changed libfuse of"))
    run(kit / "relink.sh", tmp_path / "changed")
    (tmp_path / "mnt").mkdir()
    result = run("unshare", "--map-root-user", "--mount", "timeout", "1",
                 tmp_path / "changed/kdbfs", "-d", store, tmp_path / "mnt", check=False)
    assert "A changed libfuse of" in result.stderr
