"""Who gets into a mount, what root's mount does in a user's directory, and unsafe places."""

import bz2
import os
import shutil
import sys

import pytest

import miopen
from miopen import load, make_store
from sandbox import ROOT, STRANGER, USER
from statfs import build_statfs
from support import eventually, read_files, run, tree_of

UKDB = "gfx942130.ukdb"


@pytest.fixture
def cache(sandbox):
    """USER's own cache directory."""
    directory = sandbox.homes[USER] / "cache"
    sandbox.run("mkdir", directory, user=USER)
    return directory


def start(sandbox, store, userdb, *options, user=ROOT):
    words = ",".join([f"userdb={userdb}", "cu=304", *options])
    return sandbox.run("kdbfs", store, sandbox.point, "-o", words, user=user, check=False)


def denied(sandbox, user, *command):
    result = sandbox.run(*command, user=user, check=False)
    return result.returncode != 0 and any(
        words in result.stderr for words in ("Permission denied", "not permitted")
    )


def miopen_saves(sandbox, ukdb):
    """Saves a row as USER, and loads it again."""
    shutil.copy(miopen.__file__, sandbox.top)
    sandbox.run(sys.executable, "-Bc", "import miopen, sys\n"
                "kernel = miopen.Kernel('own.cl.o', '-O3', b'code')\n"
                "miopen.save(sys.argv[1], kernel)\n"
                "assert miopen.load(kernel, sys.argv[1]) == kernel.code",
                ukdb, user=USER, cwd=sandbox.top)


@pytest.mark.parametrize("owner, other", [(USER, STRANGER), (USER, ROOT), (ROOT, USER)])
def test_without_allow_other_no_one_else_gets_in(sandbox, public_store, cache, samples,
                                                 owner, other):
    start(sandbox, public_store, cache, user=owner).check_returncode()
    assert sandbox.read(samples.conv, owner) == samples.conv.code
    path = sandbox.point / samples.conv.path
    for command in [("ls", sandbox.point), ("cat", path), ("cp", public_store, path)]:
        assert denied(sandbox, other, *command), command
    assert os.listdir(cache) == []


@pytest.mark.parametrize("options", [[], [f"uid={USER}"]], ids=["roots", "given-to-a-user"])
def test_with_allow_other_others_read_but_change_nothing(sandbox, public_store, cache, samples,
                                                         options):
    start(sandbox, public_store, cache, "allow_other", *options).check_returncode()
    override = samples.conv.but(code=samples.tuned)
    sandbox.write(override, USER if options else ROOT)
    path = sandbox.point / override.path
    for command in [
        ("cp", public_store, path), ("cp", public_store, path.parent), ("truncate", "-s0", path),
        ("rm", "-f", path), ("mv", path, path.with_name("moved")), ("chmod", "666", path),
        ("chown", STRANGER, path), ("touch", path), ("mkdir", sandbox.point / "gfx90a"),
        (sys.executable, "-ISc", f"import os; os.setxattr('{path}', 'user.kdb.args', b'-O3')"),
    ]:
        assert denied(sandbox, STRANGER, *command), command
    assert sandbox.read(override, STRANGER) == override.code
    assert sandbox.read(f".elf/{samples.spill.path}", STRANGER) == samples.spill.code
    sandbox.unmount()
    assert load(override, cache / UKDB) == override.code


@pytest.mark.parametrize("before", ["no-directory", "empty", "in-use", "removed"])
def test_roots_mount_leaves_the_users_miopen_able_to_write(sandbox, public_store, cache, samples,
                                                           before):
    userdb = cache / "miopen/3.2.0" if before == "no-directory" else cache
    if before == "in-use":
        miopen_saves(sandbox, userdb / UKDB)
    start(sandbox, public_store, userdb).check_returncode()
    if before == "removed":
        sandbox.write(samples.spill)
        sandbox.run("rm", "-rf", cache, user=USER)
    sandbox.write(samples.conv)
    made = [cache, *cache.rglob("*")]
    assert userdb / f"{UKDB}-wal" in made
    assert {(path.stat().st_uid, path.stat().st_gid) for path in made} == {(USER, USER)}
    miopen_saves(sandbox, userdb / UKDB)
    sandbox.unmount()
    miopen_saves(sandbox, userdb / UKDB)
    assert load(samples.conv, userdb / UKDB) == samples.conv.code


@pytest.mark.parametrize("mounted", [False, True], ids=["before-mounting", "while-mounted"])
@pytest.mark.parametrize("name, target", [
    (UKDB, UKDB), (UKDB, "absent"), (f"{UKDB}-wal", "text"), (f"{UKDB}-shm", "text"),
    (f"{UKDB}-journal", "text"), ("3.2.0", "."), (".", "."),
])
def test_roots_mount_follows_no_link_in_a_users_directory(sandbox, public_store, cache, samples,
                                                          name, target, mounted):
    """The link leads into a directory of root's, which must be neither changed nor shown."""
    private = sandbox.top / "private"
    make_store(private / UKDB, [samples.novel])
    (private / "text").write_text("root's own\n")
    before = read_files(private)
    sandbox.give(ROOT, private)
    if mounted:
        start(sandbox, public_store, cache).check_returncode()
    if name == ".":
        sandbox.run("rmdir", cache, user=USER)
    sandbox.run("ln", "-s", private / target, cache / name, user=USER)
    if not mounted and (result := start(sandbox, public_store, cache)).returncode:
        assert "link" in result.stderr and str(cache) in result.stderr
    else:
        stored = sandbox.write(samples.conv.but(code=samples.tuned), check=False).returncode == 0
        assert sandbox.read(samples.conv) == (samples.tuned if stored else samples.conv.code)
        assert samples.novel.file_name not in sandbox.run("find", sandbox.point).stdout
        sandbox.unmount()
    assert read_files(private) == before


@pytest.mark.parametrize("name, target", [
    (UKDB, UKDB), (f"{UKDB}-wal", "text"), (f"{UKDB}-shm", "text"),
])
def test_roots_mount_writes_through_no_hard_link(sandbox, public_store, cache, samples,
                                                 name, target):
    private = make_store(sandbox.top / "private" / UKDB, [samples.novel]).parent
    (private / "text").write_text("root's own\n")
    before = read_files(private)
    sandbox.give(ROOT, private)
    start(sandbox, public_store, cache).check_returncode()
    sandbox.run("ln", private / target, cache / name)
    sandbox.write(samples.conv, check=False)
    sandbox.unmount()
    assert read_files(private) == before
    assert (private / target).stat().st_uid == ROOT


def plant(sandbox, cache, kind, target):
    """Links to the store `target` as USER. Returns the SOURCE that leads there, and the link."""
    name, to, source = {
        "named file": ("named", target, cache / "named"),
        "file in a directory": (target.name, target, cache),
        "directory": ("link", target.parent, cache / "link"),
        "directory on the way": ("link", target.parent, cache / "link" / target.name),
        "version directory": ("3.2.0", target.parent, cache),
        "packs": ("link", target.parent, f"packs={cache / 'link'}"),
    }[kind]
    sandbox.run("ln", "-s", to, cache / name, user=USER)
    return source, cache / name


@pytest.mark.parametrize("private", [None, "file", "directory"])
@pytest.mark.parametrize("kind, name", [
    ("named file", "gfx942.kdb"), ("file in a directory", "gfx942.kdb"),
    ("file in a directory", "gfx942.kdb.bz2"), ("directory", "gfx942.kdb"),
    ("directory on the way", "gfx942.kdb"), ("version directory", UKDB), ("packs", "gfx942.kdbz"),
])
def test_a_users_link_in_roots_source_shows_only_what_they_can_read(
        sandbox, public_store, cache, samples, kdbfs, kind, name, private):
    target = sandbox.top / "roots" / name
    plain = make_store(target.with_name("plain") if "bz2" in name or kind == "packs" else target,
                       [samples.novel])
    if kind == "packs":
        run(kdbfs.with_name("kdb"), "pack", "-o", target, plain)
    elif "bz2" in name:
        target.write_bytes(bz2.compress(plain.read_bytes()))
    target.chmod(0o600 if private == "file" else 0o644)
    target.parent.chmod(0o700 if private == "directory" else 0o755)
    sandbox.give(ROOT, target.parent)
    source, link = plant(sandbox, cache, kind, target)
    result = start(sandbox, f"{source}:{public_store}", sandbox.homes[ROOT] / "userdb")
    shown = samples.novel.file_name in sandbox.run("find", sandbox.point).stdout
    assert shown == (not private)
    if private:
        assert f"another user's link, {link}; give the path" in result.stderr
    else:
        assert sandbox.read(samples.novel) == samples.novel.code


def test_a_users_link_in_sysdb_shows_only_what_they_can_read(sandbox, public_store, cache):
    roots = sandbox.top / "roots"
    roots.mkdir()
    for name, mode in [("open.txt", 0o644), ("secret.txt", 0o600)]:
        (roots / name).write_text(name)
        (roots / name).chmod(mode)
    sandbox.give(ROOT, roots)
    sandbox.run("ln", "-s", roots, cache / "db", user=USER)
    start(sandbox, public_store, cache, f"sysdb={cache / 'db'}").check_returncode()
    assert sandbox.read(".miopen/db/open.txt") == b"open.txt"
    assert sandbox.run("cat", sandbox.point / ".miopen/db/secret.txt", check=False).returncode


def test_root_writes_through_a_users_link_to_their_own_directory(sandbox, public_store, cache,
                                                                 samples):
    scratch = sandbox.homes[USER] / "scratch"
    sandbox.run("mkdir", scratch, user=USER)
    sandbox.run("ln", "-s", scratch, cache / "link", user=USER)
    start(sandbox, public_store, cache / "link").check_returncode()
    sandbox.write(samples.novel)
    assert {path.stat().st_uid for path in scratch.iterdir()} == {USER}


@pytest.mark.parametrize("owner", [USER, ROOT])
def test_root_keeps_the_owners_rights_in_a_userdb_that_the_owner_cannot_reach(
        sandbox, public_store, samples, owner):
    """As in a container that has a user's cache under /root."""
    userdb = sandbox.homes[ROOT] / "cache"
    make_store(userdb / UKDB)
    sandbox.give(USER, userdb)
    sandbox.give(owner, userdb / UKDB)
    sandbox.run("chown", "0:0", userdb.parent)
    sandbox.run("chmod", "700", userdb.parent)
    start(sandbox, public_store, userdb).check_returncode()
    written = sandbox.write(samples.conv.but(code=samples.tuned), check=False)
    assert (written.returncode == 0) == (owner == USER), written.stderr


def test_root_in_a_user_namespace_follows_links_as_any_user_does(sandbox, public_store, cache,
                                                                 samples, kdbfs):
    shutil.copy(kdbfs.with_name("kdb"), sandbox.top / "kdb")
    sandbox.run("ln", "-s", public_store, sandbox.top / "roots-link")
    sandbox.run("chmod", "775", cache)
    sandbox.run("ln", "-s", sandbox.top / "roots-link", cache / "gfx942.kdb", user=USER)
    listed = sandbox.run("unshare", "-r", sandbox.top / "kdb", "ls", cache, user=USER).stdout
    assert samples.conv.file_name in listed


def test_a_user_may_link_their_own_cache_elsewhere(mount, store, tmp_path, ukdb, samples):
    (tmp_path / "scratch").mkdir()
    ukdb.parent.symlink_to("scratch")
    (mount(store, userdb=ukdb.parent, cu=304) / samples.conv).write_bytes(samples.tuned)
    assert load(samples.conv, tmp_path / "scratch" / UKDB) == samples.tuned


@pytest.mark.parametrize("kind, magic", [("NFS", 0x6969), ("Lustre", 0x0BD00BD0), (None, 0xEF53)])
@pytest.mark.preloads
def test_a_userdb_on_a_network_filesystem_gets_a_warning_that_says_why(
        mount, store, tmp_path, ukdb, environment, samples, kind, magic):
    library = tmp_path / "statfs.so"
    build_statfs(library, magic)
    mnt = mount(store, userdb=ukdb.parent, cu=304, env={
        "LD_PRELOAD": library,
        "ASAN_OPTIONS": environment["ASAN_OPTIONS"] + ":verify_asan_link_order=0",
    })
    (mnt / samples.conv).write_bytes(samples.tuned)
    assert load(samples.conv, ukdb) == samples.tuned
    warnings = mnt.log_lines("warning", ukdb.parent)
    assert len(warnings) == (1 if kind else 0)
    assert warnings == mnt.log_lines(kind, "unsafe", "two machines", "local disk")


@pytest.mark.parametrize("linked", [False, True], ids=["directly", "through-a-link"])
@pytest.mark.parametrize("source, userdb", [
    ("gfx942.kdb", None), (".", None), (None, "."), (None, "new/cache"), (None, UKDB),
])
def test_a_store_or_userdb_under_the_mount_point_is_refused(refused, store, tmp_path,
                                                            source, userdb, linked):
    point = tmp_path / "point"
    make_store(point / "gfx942.kdb")
    (tmp_path / "link").symlink_to(point)
    top = tmp_path / "link" if linked else point
    message = refused(top / source if source else store, point=point,
                      userdb=userdb and top / userdb)
    assert "mount point" in message
    assert os.listdir(point) == ["gfx942.kdb"]


def test_the_mount_point_may_lie_in_the_source_and_userdb_directory(mount, store, samples):
    mnt = mount(store.parent, point=store.parent / "3.2.0", userdb=store.parent, cu=304)
    (mnt / samples.conv).write_bytes(samples.tuned)
    miopen.save(store.with_name(UKDB), samples.novel)
    eventually((mnt / samples.novel).exists)
    assert load(samples.conv, store.with_name(UKDB)) == samples.tuned


def test_links_into_the_mount_that_appear_later_hang_nothing(mount, store, ukdb, samples):
    mnt = mount(store.parent, userdb=ukdb.parent, cu=304)
    store.with_name("loop.kdb").symlink_to(mnt / samples.conv)
    ukdb.parent.rmdir()
    ukdb.parent.symlink_to(mnt / "gfx942")
    with pytest.raises(OSError):
        (mnt / samples.conv).write_bytes(samples.tuned)
    added = samples.kernel("spill", "gfx90a")
    make_store(store.with_name("gfx90a.kdb"), [added])
    eventually(lambda: read_files(mnt) == tree_of([*samples.system, added]))
    assert mnt.log_lines("mount point")
