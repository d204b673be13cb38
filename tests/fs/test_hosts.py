"""Other people's machines: users from LDAP or from nowhere, FUSE 2's helper, no helper, no FUSE.

`make release-test` runs these on the static programs, and names FUSE 2's own fusermount in
KDBFS_FUSERMOUNT. Otherwise a copy of fusermount3 plays it.
"""

import os
import shutil
import sysconfig

import pytest

from miopen import live_rows
from sandbox import ROOT, USER
from support import TOP, eventually, run

REMOTE, TEAM, NAMELESS = 23458, 23459, 1234


@pytest.fixture
def host(sandbox, kdbfs):
    """The sandbox, with kdb and a stand-in for MIOpen. `host.job` compiles two kernels."""
    for name in ("kdb", "libkdbfs-audit.so"):
        shutil.copy(kdbfs.with_name(name), sandbox.top / "bin")
    shutil.copytree(kdbfs.parent / "standin/stock", sandbox.top / "opt/stock", symlinks=True)
    sandbox.job = ["kdb", "run", "--", "/opt/stock/bin/client", "gfx942", "304", "2"]
    return sandbox


@pytest.fixture
def ldap(host):
    """Its users come from an NSS module too."""
    libraries, added = f"/usr/lib/{sysconfig.get_config_var('MULTIARCH')}", host.top / "lib"
    added.mkdir()
    run("cc", "-shared", "-fPIC", "-o", added / "libnss_directory.so.2",
        TOP / "tests/support/nss_directory.c")
    (host.top / "nsswitch.conf").write_text("passwd: files directory\ngroup: files directory\n")
    host.run("mount", "-t", "overlay", "-o", f"lowerdir={added}:{libraries}", "overlay", libraries)
    host.run("mount", "--bind", host.top / "nsswitch.conf", "/etc/nsswitch.conf")
    host.run("install", "-d", "-o", REMOTE, "-g", REMOTE, "/opt/remote")
    host.homes |= {REMOTE: None, NAMELESS: None}
    return host


def remove_helpers(host):
    """Returns a copy of the one that there was."""
    helper = os.path.realpath(shutil.which("fusermount3"))
    kept = shutil.copy(os.environ.get("KDBFS_FUSERMOUNT", helper), host.top / "fusermount")
    host.run("mount", "--bind", "/dev/null", helper)
    return kept


@pytest.fixture
def fuse2(host):
    host.run("install", "-m", "4755", remove_helpers(host), "/usr/local/bin/fusermount")
    return host


def test_an_ldap_user_with_no_home_variable_mounts_and_keeps_kernels_at_home(ldap):
    first, second = (ldap.run(*ldap.job, user=REMOTE, env={"HOME": None}) for _ in range(2))
    assert (first.stdout, second.stdout) == ("compiles=2\n", "compiles=0\n")
    assert "mounted on" in first.stderr and "saved in /opt/remote/.cache/kdbfs/" in first.stderr


def test_a_uid_that_nobody_knows_runs_its_job_and_doctor(ldap):
    ldap.run("mount", "-t", "tmpfs", "tmpfs", "/var/tmp")
    nameless = {"user": NAMELESS, "env": {"HOME": None, "TMPDIR": "/var/tmp"}}
    first, second = (ldap.run(*ldap.job, **nameless) for _ in range(2))
    assert (first.stdout, second.stdout) == ("compiles=2\n", "compiles=0\n")
    assert f"saved in /var/tmp/kdbfs-{NAMELESS}/" in first.stderr
    assert f"add the uid {NAMELESS} to /etc/passwd" in first.stderr
    assert "/opt/stock" in ldap.run("kdb", "doctor", "--miopen", "/opt/stock/lib/libMIOpen.so",
                                    check=False, **nameless).stdout


def test_owners_may_be_named_by_ldap(ldap, public_store, samples):
    for wrong in ("uid=nosuch", "gid=nosuch", "uid=-x", "uid=4294967296", "uid=+0"):
        assert "number or name" in ldap.refused("kdbfs", public_store, ldap.point, "-o", wrong)
    ldap.run("kdbfs", public_store, ldap.point, "-o", "uid=remote,gid=team")
    owner = ldap.run("stat", "-c", "%u %g", ldap.point / samples.conv.path).stdout
    assert owner == f"{REMOTE} {TEAM}\n"


def test_root_acts_for_an_ldap_user_with_that_users_groups(ldap, public_store, samples):
    ldap.run("install", "-d", "-o", REMOTE, "-g", REMOTE, "/opt/remote/stores")
    ldap.run("install", "-d", "-m", "750", "-g", TEAM, "/opt/team")
    ldap.run("install", "-m", "640", "-g", TEAM, public_store, "/opt/team")
    ldap.run("ln", "-s", "/opt/team/gfx942.kdb", "/opt/remote/stores", user=REMOTE)
    assert samples.conv.path in ldap.run("kdb", "ls", "/opt/remote/stores/gfx942.kdb").stdout
    ldap.run("chgrp", TEAM + 1, "/opt/team")
    assert ldap.run("kdb", "ls", "/opt/remote/stores/gfx942.kdb", check=False).returncode == 1


@pytest.mark.parametrize("user, end, options", [
    (USER, "-TERM", ""), (ROOT, "-KILL", ",auto_unmount")], ids=["user", "auto_unmount"])
def test_fuse_2s_helper_mounts_and_unmounts(fuse2, public_store, samples, user, end, options):
    userdb = fuse2.homes[USER] / "a cache"
    fuse2.run("kdbfs", public_store, fuse2.point, "-o",
              rf"userdb={userdb},cu=304,noexec,fsname=my\, stores{options}", user=user)
    entry = fuse2.entry()
    assert (entry["type"], entry["source"]) == ("fuse.kdbfs", "my, stores")
    assert {"rw", "nosuid", "nodev", "noexec", "default_permissions"} <= entry["options"]
    assert fuse2.read(samples.conv, user=user) == samples.conv.code
    tuned = samples.conv.but(code=samples.tuned)
    fuse2.write(tuned, user=user)

    fuse2.run("kill", end, *fuse2.drivers(), user=user)
    eventually(lambda: not fuse2.entry() and not fuse2.drivers())
    assert live_rows(userdb / "gfx942130.ukdb") == {(tuned.name, tuned.args): tuned.code}


def test_kdb_run_mounts_and_unmounts_through_fuse_2s_helper(fuse2):
    first, second = (fuse2.run(*fuse2.job, user=USER) for _ in range(2))
    assert (first.stdout, second.stdout) == ("compiles=2\n", "compiles=0\n")
    assert "mounted on" in first.stderr and "warning" not in first.stderr
    assert "fuse.kdbfs" not in fuse2.mount_table()


def test_a_helper_on_the_path_does_not_hide_the_systems(fuse2, public_store, samples):
    fuse2.run("install", "-D", fuse2.top / "fusermount", "/opt/conda/fusermount3")
    fuse2.run("/usr/local/bin/kdbfs", public_store, fuse2.point, user=USER,
              env={"PATH": "/opt/conda"})
    assert fuse2.read(samples.conv, user=USER) == samples.conv.code
    fuse2.run("fusermount", "-u", fuse2.point, user=USER)


@pytest.mark.parametrize("others, admitted", [("allow_other", REMOTE), ("allow_root", ROOT)])
def test_a_user_admits_others_only_where_fuse_conf_permits(fuse2, public_store, samples, others,
                                                           admitted):
    configuration = fuse2.top / "fuse.conf"
    configuration.write_text("#user_allow_other\n")
    fuse2.run("mount", "--bind", configuration, "/etc/fuse.conf")
    fuse2.homes[REMOTE] = None
    command = ["kdbfs", public_store, fuse2.point, "-o", others]
    assert "add the line 'user_allow_other'" in fuse2.refused(*command, user=USER)
    configuration.write_text("user_allow_other\n")
    fuse2.run(*command, user=USER)
    assert fuse2.read(samples.conv, user=admitted) == samples.conv.code
    entered = fuse2.run("cat", fuse2.point / samples.conv.path, user=REMOTE, check=False)
    assert (entered.returncode == 0) == (admitted == REMOTE)


def without_set_uid(host):
    host.run("install", remove_helpers(host), "/usr/local/bin/fusermount")


@pytest.mark.parametrize("hinder, cause, request_", [
    (remove_helpers, "fusermount3 is not installed", "install the fuse3 package"),
    (without_set_uid, "Operation not permitted", "fusermount3 that is set-uid root"),
    (lambda host: host.run("rm", "/dev/fuse"), "there is no FUSE device", "modprobe fuse"),
    (lambda host: host.run("chmod", "600", "/dev/fuse"), "cannot open the FUSE", "chmod 666"),
], ids=["no-helper", "no-set-uid", "no-device", "closed-device"])
def test_without_fuse_it_says_what_to_ask_for_and_kdb_run_goes_on(host, public_store, hinder, cause,
                                                                  request_):
    hinder(host)
    first, second = (host.run(*host.job, user=USER) for _ in range(2))
    assert (first.stdout, second.stdout) == ("compiles=2\n", "compiles=0\n")
    for message in (host.refused("kdbfs", public_store, host.point, user=USER), first.stderr):
        assert cause in message and request_ in message.partition("ask an administrator")[2]
