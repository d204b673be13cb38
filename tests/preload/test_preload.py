"""libkdbfs-preload.so between the stand-ins for MIOpen and a mount."""

import os
import re
import resource
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from miopen import ignored_rows, live_rows, make_store, md5, rows
from support import MIB, list_files, noise, run

RELEASES = ["4.0-{}", "5.4-{}", "6.1-{}", "6.2-{}", "6.2-{}-ts", "6.2-{}-boost"]
EMBEDDED = [f"embedded-{form.format(abi)}" for form in RELEASES for abi in ("cxx11", "oldabi")]
WHEEL = "embedded-5.4-oldabi"
# One for each type that LoadBinary returns.
RESULT_TYPES = [WHEEL, "embedded-5.4-cxx11", "embedded-6.2-cxx11"]

# Loads each library as Python loads a wheel's, and asks each of them for a kernel from 4 threads.
PYTHON_HOST = """
import sys
from concurrent.futures import ThreadPoolExecutor
from ctypes import CDLL, Structure, byref, c_bool, c_char_p, c_size_t

class Request(Structure):
    _fields_ = list(zip("abcdefg", [c_char_p, c_size_t, c_char_p, c_char_p, c_bool, c_char_p,
                                    c_size_t]))

assert "libstdc++" not in open("/proc/self/maps").read()
for path in sys.argv[1:]:
    get = CDLL(path).miopenStandinGetKernel
    def ask(n):
        return get(byref(Request(b"gfx942", 304, b"a.cl", b"-D%d" % n, False, b"%d" % n, 1)))
    with ThreadPoolExecutor(4) as pool:
        print(*pool.map(ask, range(4)), sep="")
"""
ALL_LOADED, ALL_COMPILED = "0000", "1111"


class Client:
    """Runs a stand-in with the library preloaded. Keywords in capitals are variables."""

    def __init__(self, build, environment):
        self.standin = build / "standin"
        self.preload = build / "libkdbfs-preload.so"
        self.environment = {**environment, "LD_PRELOAD": self.preload}

    def library(self, variant):
        return self.standin / variant / "lib/libMIOpen.so"

    def execute(self, mount, *command, check=True, preexec_fn=None, **variables):
        env = {**self.environment, "KDBFS_MOUNT": mount, **variables}
        env = {name: str(value) for name, value in env.items() if value is not None}
        return run(*command, env=env, check=check, preexec_fn=preexec_fn)

    def run(self, mount, variant=WHEEL, count=3, arch="gfx942", cu=304, linked=False, **options):
        program = ([self.standin / variant / "bin/client"] if linked
                   else [self.standin / "client", self.library(variant)])
        if variant in EMBEDDED:
            options["STANDIN_CHECK_ERRNO"] = 1
        return self.execute(mount, *program, arch, cu, count, **options)

    def compiles(self, *arguments, **options):
        result = self.run(*arguments, **options)
        assert result.stderr == ""
        return int(result.stdout.removeprefix("compiles="))

    def python(self, mount, *libraries):
        return self.execute(mount, sys.executable, "-c", PYTHON_HOST, *libraries).stdout.split()


@pytest.fixture
def client(kdbfs, environment):
    return Client(kdbfs.parent, environment)


def keyed(kernels):
    return {(kernel.name, kernel.args): kernel.code for kernel in kernels}


def test_it_exports_exactly_the_stand_ins_cache_functions(client):
    def exports(path):
        lines = run("nm", "-D", "--defined-only", path).stdout.splitlines()
        return {line.split()[-1].split("@")[0] for line in lines}

    wanted = {name for variant in EMBEDDED for name in exports(client.library(variant))
              if re.match("_ZN6miopen10(Load|Save)Binary", name)}
    assert len(wanted) == 2 * len(EMBEDDED)
    assert exports(client.preload) == wanted


def test_it_needs_only_the_glibc_of_centos_7(client):
    headers = run("objdump", "-p", client.preload).stdout
    assert set(re.findall(r"NEEDED +(\S+)", headers)) == {"libc.so.6", "libdl.so.2"}
    versions = re.findall(r" (GLIBC\S+)", headers)
    assert max(int(version.split(".")[1]) for version in versions) <= 17
    # A version would tie them to libc, where they have been only since glibc 2.34.
    imports = run("nm", "-D", "--undefined-only", client.preload).stdout
    assert set(re.findall(r" dl[a-z]+\b(@?)", imports)) == {""}


def test_a_program_without_miopen_is_undisturbed(client, tmp_path):
    result = client.execute(tmp_path, "cat", "/proc/self/maps", LD_BIND_NOW=1, KDBFS_LOG=1)
    assert client.preload.name in result.stdout
    assert (result.stderr, os.listdir(tmp_path)) == ("", [])


@pytest.mark.parametrize("variant", EMBEDDED)
def test_the_second_run_compiles_nothing(client, mnt, ukdb, samples, variant):
    assert client.compiles(mnt, variant) == 3
    assert live_rows(ukdb) == keyed(samples.many(3))
    assert len(rows(ukdb)) == 3
    assert client.compiles(mnt, variant) == 0
    assert client.compiles(mnt, variant, count=5, linked=True) == 2
    assert client.compiles(mnt, variant, LD_PRELOAD=None) == 3


@pytest.mark.parametrize("variant", EMBEDDED)
@pytest.mark.parametrize("linked", [False, True], ids=["dlopen", "linked"])
def test_without_a_mount_miopens_own_cache_works(client, variant, linked):
    assert client.compiles(None, variant, linked=linked, STANDIN_PASSES=2) == 3


def test_a_directory_that_is_no_mount_is_left_alone(client, tmp_path):
    for place in (tmp_path, tmp_path / "absent", "", "/dev/null", "x" * 5000):
        assert client.compiles(place, STANDIN_PASSES=2) == 3
    assert os.listdir(tmp_path) == []


def test_a_read_only_mount_serves_hits_and_miopen_keeps_the_rest(client, mount, samples, tmp_path):
    served = mount(make_store(tmp_path / "gfx942.kdb", samples.many(2)), ro=True)
    assert client.compiles(served, count=5, STANDIN_PASSES=2) == 3


def test_a_dead_mount_is_a_miss(client, mnt):
    mnt.process.kill()
    mnt.process.wait()
    try:
        assert client.compiles(mnt, STANDIN_PASSES=2) == 3
    finally:
        mnt.reap()


@pytest.mark.parametrize("arch, cu, name", [("gfx90a", 110, "gfx90a6e.ukdb"),
                                            ("gfx1030", 36, "gfx1030_36.ukdb")])
def test_a_new_arch_is_saved_where_a_stock_build_looks(client, mount, store, ukdb, samples, arch,
                                                       cu, name):
    served = mount(store, userdb=ukdb.parent)
    gpu = {"arch": arch, "cu": cu, "STANDIN_CODE": samples.file("naive_conv", arch)}
    assert client.compiles(served, **gpu) == 3
    assert [path.name for path in ukdb.parent.glob("*.ukdb")] == [name]
    assert client.compiles(None, "stock", MIOPEN_CUSTOM_CACHE_DIR=ukdb.parent, **gpu) == 0


def test_on_a_miss_a_stock_build_still_asks_its_own_store(client, mnt, ukdb, samples, tmp_path):
    own = make_store(tmp_path / "own" / "gfx942.kdb", samples.many(2))
    assert client.compiles(mnt, "stock", MIOPEN_SYSTEM_DB_PATH=own.parent) == 1
    assert live_rows(ukdb) == keyed(samples.many(3)[2:])


@pytest.mark.parametrize("variant", ["embedded-4.0-cxx11", WHEEL])
def test_program_text_is_named_by_its_md5(client, mnt, ukdb, variant):
    text = "kernel void f() {}\n"
    for expected in (3, 0):
        assert client.compiles(mnt, variant, STANDIN_TEXT=1, STANDIN_SOURCE=text) == expected
    assert {name for name, _ in live_rows(ukdb)} == {md5(text.encode()) + ".o"}


@pytest.mark.parametrize("source", ["a/b%c\n.s", "../../x", ""])
def test_an_unusual_source_name_keeps_its_key(client, mnt, ukdb, samples, source):
    for expected in (3, 0):
        assert client.compiles(mnt, STANDIN_SOURCE=source) == expected
    assert live_rows(ukdb) == keyed(k.but(name=source + ".o") for k in samples.many(3))


def test_an_overlong_source_name_hits(client, mount, ukdb, samples, tmp_path):
    source = "n" * 300
    known = samples.many(1)[0].but(name=source + ".o")
    served = mount(make_store(tmp_path / "gfx942.kdb", [known]), userdb=ukdb.parent)
    assert [client.compiles(served, STANDIN_SOURCE=source) for _ in range(2)] == [2, 0]


@pytest.mark.parametrize("arch", ["", "..", "gfx942/x", "no-gpu", "g" * 300],
                         ids=["empty", "parent", "slash", "unknown", "long"])
def test_an_impossible_arch_is_left_to_miopen(client, mnt, ukdb, arch):
    assert client.compiles(mnt, arch=arch, STANDIN_PASSES=2) == 3
    assert list_files(ukdb.parent) == []


def test_args_too_long_for_an_attribute_make_a_draft_that_hits(client, mnt, ukdb, samples):
    args = " -DPAD" * 12000
    assert client.compiles(mnt, count=1, STANDIN_ARGS=args) == 1
    assert (live_rows(ukdb), ignored_rows(ukdb)) == ({}, [samples.many(1)[0].code])
    mnt.remount()
    assert client.compiles(mnt, count=1, STANDIN_ARGS=args) == 0


@pytest.mark.parametrize("variant", RESULT_TYPES)
@pytest.mark.parametrize("size", [0, MIB])
def test_tiny_and_large_kernels_come_back_whole(client, mnt, tmp_path, variant, size):
    code = tmp_path / "code"
    code.write_bytes(noise(size))
    assert [client.compiles(mnt, variant, 1, STANDIN_CODE=code) for _ in range(2)] == [1, 0]


def test_a_failed_save_leaves_no_temporary_file(client, mnt, ukdb):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    assert client.compiles(mnt, STANDIN_PASSES=2, preexec_fn=limit) == 3
    assert [name for name in os.listdir(mnt / ".miopen/cache/gfx942") if name[0] == "."] == []
    assert rows(ukdb) == []


def test_a_failed_rename_leaves_no_temporary_file(client, samples, tmp_path):
    kernel = samples.many(1)[0]
    directory = tmp_path / ".miopen/cache/gfx942" / md5(f"gfx942:{kernel.args}".encode())
    (directory / kernel.name).mkdir(parents=True)
    assert client.compiles(tmp_path, count=1, STANDIN_PASSES=2) == 1
    assert list_files(tmp_path) == []


@pytest.mark.concurrent
def test_processes_save_the_same_keys_at_once(client, mount, ukdb, samples, tmp_path):
    served = mount(make_store(tmp_path / "gfx90a.kdb"), userdb=ukdb.parent)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: client.run(served, count=25, KDBFS_LOG=1), range(4)))
    log = "".join(result.stderr for result in results)
    assert "not saved" not in log and log.count("saved") > 25
    assert live_rows(ukdb) == keyed(samples.many(25))
    assert len(rows(ukdb)) == 25
    assert client.compiles(served, count=25) == 0


@pytest.mark.parametrize("variant", RESULT_TYPES)
def test_python_threads_save_and_load(client, mnt, variant):
    assert client.python(mnt, client.library(variant)) == [ALL_COMPILED]
    assert client.python(mnt, client.library(variant)) == [ALL_LOADED]


def test_two_miopens_in_one_process_each_keep_their_own_cache(client, tmp_path):
    first = client.library(WHEEL)
    second = shutil.copy(first, tmp_path)
    assert client.python(None, first, second, first) == [ALL_COMPILED, ALL_COMPILED, ALL_LOADED]


def test_two_copies_of_the_library_do_not_call_each_other(client, tmp_path):
    both = f"{client.preload}:{shutil.copy(client.preload, tmp_path)}"
    assert client.compiles(None, linked=True, STANDIN_PASSES=2, LD_PRELOAD=both) == 3


def test_miopens_own_exception_reaches_its_caller(client, mnt):
    result = client.run(mnt, STANDIN_THROW=1, check=False)
    assert result.returncode == 1
    assert result.stderr == "MIOpen stand-in: the stand-in's own cache threw\n"


def test_a_file_cache_build_is_not_handed_code_for_a_path(client, mnt, tmp_path):
    assert client.compiles(mnt) == 3
    for expected in (3, 0):
        assert client.compiles(mnt, "file-cache", MIOPEN_CUSTOM_CACHE_DIR=tmp_path) == expected


def test_a_build_with_hidden_symbols_runs_as_before(client, mnt, ukdb):
    assert client.compiles(mnt, "hidden", STANDIN_PASSES=2, KDBFS_LOG=1) == 3
    assert not ukdb.exists()


@pytest.mark.parametrize("value, compiles, saved", [("1", 5, 3), ("True", 5, 3), ("0", 2, 5)])
def test_miopen_disable_cache_stops_loads_and_saves(client, mnt, ukdb, value, compiles, saved):
    assert client.compiles(mnt) == 3
    assert client.compiles(mnt, count=5, MIOPEN_DISABLE_CACHE=value) == compiles
    assert len(rows(ukdb)) == saved


def test_kdbfs_log_names_each_hit_miss_and_save(client, mnt, samples):
    client.compiles(mnt, count=1)
    old, new = (f"{mnt}/.miopen/cache/gfx942/{md5(f'gfx942:{k.args}'.encode())}/{k.name}"
                for k in samples.many(2))
    assert client.run(mnt, count=2, KDBFS_LOG=1).stderr.splitlines() == [
        f"client: kdbfs: hit {old}", f"client: kdbfs: miss {new}", f"client: kdbfs: saved {new}"]


def test_kdbfs_log_says_why_a_save_failed(client, mount, store):
    log = client.run(mount(store, ro=True), count=1, KDBFS_LOG=1).stderr
    assert re.search(r"kdbfs: not saved .*: Read-only file system\n", log)
