"""What other users may do on a mount with allow_other. Each is a real second user."""

import os
import struct
from pathlib import Path

import pytest

from miopen import load, make_store
from sandbox import AS_ROOT, ROOT, STRANGER, USER
from support import eventually, run
from views import cache_path

TEAM = 23460
VIEWS = ["tree", "elf", "cache", "image", "args"]
ALL, NONE = set(VIEWS), set()


class Shared:
    """Root's mount of the sandbox's `system` directory."""

    def __init__(self, sandbox):
        self.sandbox, self.point = sandbox, sandbox.point

    def start(self, *options):
        self.sandbox.run("kdbfs", self.sandbox.top / "system", self.point,
                         "-o", ",".join(["allow_other", "cu=304", *options]))

    def start_writable(self, *options):
        self.start(f"userdb={self.sandbox.top}/cache", *options)

    def run(self, user, *command, groups=(), **options):
        member = f"--groups={','.join(map(str, groups))}" if groups else "--clear-groups"
        return self.sandbox.run("setpriv", f"--reuid={user}", f"--regid={user}", member, *command,
                                text=False, cwd=self.point, **options)

    def member(self, user, script, **options):
        return self.run(user, "sh", "-ec", script, groups=[TEAM], **options)

    def can(self, user, *command, groups=()):
        result = self.run(user, *command, groups=groups, check=False)
        assert result.returncode == 0 or b"Permission denied" in result.stderr, result.stderr
        return result.returncode == 0

    def readable(self, kernel, user, groups=()):
        """The views through which the user gets at the kernel."""
        commands = {
            "tree": ["cat", kernel.path],
            "elf": ["cat", f".elf/{kernel.path}"],
            "cache": ["cat", cache_path(Path(), kernel)],
            "image": ["cat", ".miopen/db/gfx942130.kdb"],
            "args": ["getfattr", "-n", "user.kdb.args", kernel.path],
        }
        return {view for view in VIEWS if self.can(user, *commands[view], groups=groups)}


def as_root(*command):
    run(*AS_ROOT, *command)


@pytest.fixture
def shared(sandbox, public_store):
    return Shared(sandbox)


def test_a_public_store_looks_as_it_does_without_allow_other(shared, samples):
    shared.start_writable(f"uid={USER}", f"gid={TEAM}")
    assert shared.readable(samples.conv, STRANGER) == ALL
    shown = shared.run(STRANGER, "stat", "-c", "%a %u %g", samples.conv.path, "gfx942",
                       f".elf/{samples.conv.path}", ".miopen/db/gfx942.kdb").stdout.decode()
    assert shown.splitlines() == [f"{mode} {USER} {TEAM}" for mode in (644, 755, 444, 444)]


def test_without_allow_other_a_private_store_has_the_usual_modes(mount, store, samples):
    store.chmod(0o600)
    assert (mount(store) / samples.conv).stat().st_mode & 0o777 == 0o644


@pytest.mark.parametrize("options", ["ro", "umask=000", f"uid={STRANGER},gid={STRANGER}"])
@pytest.mark.parametrize("closed", ["store", "directory"])
def test_a_private_store_is_private_in_every_view(shared, public_store, samples, closed, options):
    as_root("chown", f"{USER}:{USER}", public_store, public_store.parent)
    as_root("chmod", "go=", public_store if closed == "store" else public_store.parent)
    (shared.start if options == "ro" else shared.start_writable)(options)
    assert shared.readable(samples.conv, ROOT) == ALL  # This fills the page cache.
    assert shared.readable(samples.conv, USER) == ALL
    assert shared.readable(samples.conv, STRANGER) == NONE
    # Appending would copy the bytes into the user database.
    assert shared.run(STRANGER, "tee", "-a", samples.conv.path, check=False).returncode != 0


def test_a_stores_owner_gains_no_right_to_write(shared, public_store, samples):
    as_root("chown", str(USER), public_store)
    as_root("chmod", "600", public_store)
    shared.start_writable()
    assert not shared.can(USER, "tee", samples.conv.path)
    assert b"not permitted" in shared.run(USER, "chmod", "666", samples.conv.path,
                                          check=False).stderr


def test_a_groups_store_is_for_that_group(shared, public_store, samples):
    as_root("chown", f"0:{TEAM}", public_store)
    as_root("chmod", "640", public_store)
    shared.start(f"gid={STRANGER}")
    assert shared.readable(samples.conv, USER, [TEAM]) == ALL
    assert shared.readable(samples.conv, STRANGER) == NONE


def test_an_acl_that_denies_a_user_holds(shared, public_store, samples):
    owner, user, group, mask, other = 0x01, 0x02, 0x04, 0x10, 0x20
    entries = [(owner, 6, -1), (user, 0, STRANGER), (group, 4, -1), (mask, 4, -1), (other, 4, -1)]
    os.setxattr(public_store, "system.posix_acl_access",
                struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *item) for item in entries))
    shared.start()
    assert shared.readable(samples.conv, STRANGER) == NONE


def test_one_private_store_closes_the_image_and_no_other_file(shared, public_store, samples):
    make_store(public_store.with_name("gfx942130.kdb"), [samples.novel]).chmod(0o600)
    shared.start()
    assert shared.readable(samples.novel, STRANGER) == NONE
    assert shared.readable(samples.conv, STRANGER) == ALL - {"image"}


@pytest.mark.parametrize("closed", ["store", "directory"])
def test_a_chmod_of_a_mounted_store_is_followed(shared, public_store, samples, closed):
    shared.start("ro")
    target = public_store if closed == "store" else public_store.parent
    assert shared.readable(samples.conv, STRANGER) == ALL
    as_root("chmod", "go=", target)
    eventually(lambda: shared.readable(samples.conv, STRANGER) == NONE, 20)
    as_root("chmod", "go=rX", target)
    eventually(lambda: shared.readable(samples.conv, STRANGER) == ALL, 20)


@pytest.mark.parametrize("closed", ["file", "cache file", "solver", "arch"])
def test_a_chmod_through_the_mount_holds_in_every_view(shared, samples, closed):
    shared.start_writable()
    kernel = samples.conv
    target = {"file": kernel.path, "cache file": cache_path(Path(), kernel),
              "solver": os.path.dirname(kernel.path), "arch": "gfx942"}[closed]
    assert shared.readable(kernel, STRANGER) == ALL
    shared.run(ROOT, "chmod", "go=", target)
    eventually(lambda: shared.readable(kernel, STRANGER) == NONE, 20)
    shared.run(ROOT, "chmod", "go=rX", target)
    eventually(lambda: shared.readable(kernel, STRANGER) == ALL, 20)


def test_a_kernel_saved_in_a_private_user_database_is_private(shared, samples):
    as_root("mkdir", "-m", "700", shared.sandbox.top / "cache")
    shared.start_writable()
    assert shared.readable(samples.conv, STRANGER) == ALL
    shared.sandbox.write(samples.conv.but(code=samples.tuned))
    eventually(lambda: shared.readable(samples.conv, STRANGER) == NONE, 20)


def test_other_files_beside_a_store_keep_their_own_readers(shared, public_store):
    for name, mode in [("public.db", 0o644), ("notes.txt", 0o600), (".token", 0o640)]:
        public_store.with_name(name).write_text("text")
        public_store.with_name(name).chmod(mode)
    shared.start()
    assert shared.can(ROOT, "cat", ".miopen/db/notes.txt", ".miopen/db/.token")
    assert shared.can(STRANGER, "cat", ".miopen/db/public.db")
    assert not shared.can(STRANGER, "cat", ".miopen/db/notes.txt")
    assert not shared.can(STRANGER, "cat", ".miopen/db/.token")
    as_root("chmod", "700", public_store.parent)
    eventually(lambda: not shared.can(STRANGER, "cat", ".miopen/db/public.db"), 20)


@pytest.mark.parametrize("userdb_mode", ["755", "750"])
def test_with_umask_a_group_shares_a_writable_mount(shared, samples, userdb_mode):
    top, kernel = shared.sandbox.top, samples.conv
    as_root("install", "-d", "-m", userdb_mode, "-g", str(TEAM), top / "cache")
    (top / "tuned.co").write_bytes(samples.tuned)
    shared.start_writable(f"gid={TEAM}", "umask=002")
    shared.member(USER, f"cp {top}/tuned.co {kernel.path}; mkdir gfx942/d; echo one >gfx942/d/a; "
                        f"cp {top}/tuned.co gfx942/d/b; install {top}/tuned.co gfx942/d/c")
    as_root("sh", "-ec", 'cp -r "$0" "$1"; chown -R "$2" "$1"', top / "cache", top / "copy",
            str(os.geteuid()))
    assert load(kernel, top / "copy/gfx942130.ukdb") == samples.tuned
    assert not shared.can(STRANGER, "tee", "gfx942/d/a")
    assert not shared.can(STRANGER, "mkdir", "gfx942/e")
    result = shared.member(STRANGER, f"cd gfx942/d; echo two >a; cp a b; sed -i s/two/3/ a; "
                                     f"mv a c; mkdir e; cat b c; rm -r ../d ../../{kernel.path}")
    assert result.stdout == b"two\n3\n"
    assert load(kernel, top / "cache/gfx942130.ukdb") is None


def test_a_members_private_file_stays_theirs(shared):
    shared.start_writable(f"gid={TEAM}", "umask=002")
    shared.member(USER, "umask 077; echo mine >gfx942/a; cat gfx942/a")
    for path in ("gfx942/a", ".elf/gfx942/a", ".miopen/cache/gfx942/a"):
        assert not shared.can(STRANGER, "cat", path, groups=[TEAM])


def test_umask_can_also_close_the_mount_to_others(shared, samples):
    shared.start(f"gid={TEAM}", "umask=027")
    assert shared.readable(samples.conv, USER, [TEAM]) == ALL
    assert not shared.can(STRANGER, "cat", shared.point / samples.conv.path)


@pytest.mark.parametrize("value", ["8", "1000", "u=rw"])
def test_a_wrong_umask_is_refused(refused, store, value):
    assert f"umask={value}: not an octal mask" in refused(store, umask=value, status=2)
