"""The release's data opens, and its calls give the same answers.

`make compat-test` builds the release from git history, and names its directory in KDBFS_RELEASE.
"""

import bz2
import difflib
import json
import os
import re
import shutil
import stat
from pathlib import Path

import pytest
import zstandard

import records
import rocfft
from miopen import connect, live_rows, make_store, md5, rows
from packs import in_order, read_pack
from support import TOP, read_files, run, set_attribute, tree_of
from views import DATABASE, assert_holds, save_to_cache

FIXTURES = TOP / "tests/fixtures"
STANDINS = {"stock": "stock", "embedded": "embedded-5.4-oldabi"}
ROUTES = pytest.mark.parametrize("route", ["", "--no-fuse"], ids=["fuse", "no-fuse"])
ALL = "user:sys:packs"
# What is random in a path: a run's scratch directory, and a published pack's name.
RANDOM = re.compile(r"(?<=/tmp/kdb-run\.)\w+|(?<=shared/t/)[^/\s]+(?=\.kdbz)")

# What differs from the release on purpose. All else must be the same, word for word.
CHANGED = [re.compile(pattern, re.M) for pattern in (
    # kdb run's first line names more of what it chose.
    r"(?<=; )(tuning|cache) [^;]*; ",
    r"; the GPU's CU count is unknown.*",
    # Its last line counts in other terms.
    r"^kdb: (saved|published|compiled|warm:|nothing to count).*\n",
    # Errors name kdb's own options, and more forms of a store and of a log are read.
    r"(?<=no kernel store there) \(.*",
    r"(?<=MIOpen's own file appears, or with) .*",
    r", as plain text$",
    # info, ls and diff tell more of a kernel's resources.
    r"^\nOCCUPANCY .*\n( +\d+  .*\n)+",
    r',\s+"(arch_vgprs|allocated_vgprs|occupancy|occupancy_limit)": [^,}\n]*',
    r"(?<=kdb diff SOURCE SOURCE )\[GLOB\] \[--code\] ",
)]
# Words for people, as they are now and as they were.
REWORDED = {
    "take the intact rows": "take the sound rows",
    "keep the intact rows": "keep the sound rows",
    "no row is intact": "no row is sound",
    "what is intact in": "what is sound in",
    "object is intact": "object is sound",
    "naive_conv.cpp.cef1*": "naive_conv.cpp.1f0c*",
    "naive_conv_packed_fwd_nchw_float_double_float.kd\n": "naive_conv_fwd_nchw_float.kd\n",
    "[PATH] [--name NAME --args ARGS] [OPTIONS]": "--name NAME --args ARGS [--arch ARCH] [--cu N]",
    "; give the PATH of a kernel in it, as 'kdb ls' lists them": "",
}
# The release stored code that MIOpen cannot load with a warning. That now takes --force.
MISTAKE = "kdb put new/gfx90a68.ukdb tuned.co"


def unchanged(text):
    for pattern in CHANGED:
        text = pattern.sub("", text)
    for now, before in REWORDED.items():
        text = text.replace(now, before)
    return text


def read_calls():
    text = Path(__file__).with_name("last_release_calls.txt").read_text()
    _heading, *parts = re.split(r"^\[([\w-]+)\]$", text, flags=re.M)
    return {name: body.strip().splitlines() for name, body in zip(parts[::2], parts[1::2])}


CALLS = read_calls()
# Doctor's words and cures change as it learns, so only what a script would test is compared.
DOCTOR = "doctor"
# The release missed drafts, would have unpacked a file that holds no store, and took an
# installation that needs no store for a faulty one.
CORRECTED = re.compile(r"override-draft |.*/bad/gfx1032\.kdb|no-store .*/stock/share/miopen/db$")


class Programs:
    """One build's kdb and kdbfs, run in the directory `top`."""

    def __init__(self, build, top, environment, new_mount):
        self.build, self.top, self.new_mount = build, top, new_mount
        hidden = ("VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH", "LD_LIBRARY_PATH")
        self.env = {name: value for name, value in environment.items() if name not in hidden}
        self.env.update(PATH=f"{build}:{environment['PATH']}", HOME=str(top / "home"),
                        TMPDIR=str(top / "tmp"), ALL=ALL)

    def __call__(self, line, **options):
        return run("sh", "-c", line, env=self.env, cwd=self.top, **options)

    def answer(self, line):
        forced = line.startswith(MISTAKE) and "--force" in self("kdb put --help").stdout
        result = self(line + " --force" * forced, check=False)
        text = f"$ {line}\n{result.stdout}-- stderr\n{result.stderr}-- exit {result.returncode}\n"
        return RANDOM.sub("RANDOM", unchanged(text).replace(str(self.build), "BUILD"))

    def mount(self, source, **options):
        mount = self.new_mount(source, cwd=self.top, env=self.env, **options)
        mount.program = self.build / "kdbfs"
        return mount.start()

    def compiles(self, options, count, variant="stock"):
        """Runs a job that needs `count` kernels, with no warning. Gives how many it compiled."""
        result = self(f"kdb run {options} {variant}/bin/client gfx942 304 {count}")
        assert "warning" not in result.stderr
        return int(result.stdout.removeprefix("compiles="))


def make_bad_rows(path, samples):
    conv = samples.conv
    codes = {"junk": b"no code object", "cut": conv.code[:999], "empty": b"",
             "other": samples.code("spill", "gfx90a"), "md5": conv.code, "upper": conv.code,
             "size": conv.code, "blob": conv.code, "good": conv.code}
    make_store(path, [conv.but(name=f"{name}.s.o", code=code) for name, code in codes.items()])
    with connect(path) as db:
        for name, change in {"md5": f"kernel_hash = '{md5(b'other')}'",
                             "upper": "kernel_hash = upper(kernel_hash)",
                             "size": "uncompressed_size = uncompressed_size + 1",
                             "blob": "kernel_blob = substr(kernel_blob, 1, 99)"}.items():
            db.execute(f"UPDATE kern_db SET {change} WHERE kernel_name = '{name}.s.o'")


def make_bad_files(directory, store, pack):
    """`store` and `pack` are the bytes of good ones."""
    contents = {
        "gfx900.kdb": b"",
        "gfx902.kdb": b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n",
        "gfx904.kdb": b"outs:\n- md5: 0\n  path: gfx904.kdb\n",
        "gfx906.kdb": b"no database " * 99,
        "gfx1010.kdb": store[:-4096],
        "gfx1011.kdb": store[:4096] + b"\xff" * 4096 + store[8192:],
        "gfx1012.kdb": pack[:60] + b"\0\0\1\0" + pack[64:],
        "gfx1031.kdb.bz2": bz2.compress(store)[:-99],
        "gfx1032.kdb.bz2": bz2.compress(b"no database " * 99),
        "gfx1100.ukdb": b"no database " * 99,
    }
    for name, content in contents.items():
        (directory / name).write_bytes(content)
    for name, table in {"gfx908.kdb": "perf_db", "gfx909.kdb": "other"}.items():
        with connect(directory / name, "rwc") as db:
            db.execute(f"CREATE TABLE {table}(x)")
    (directory / "gfx90c.kdb").symlink_to("nowhere")
    (directory / "gfx1101.kdb").mkdir()


def make_rocfft(path, code):
    with connect(path, "rwc") as db:
        db.execute("CREATE TABLE cache_v1(kernel_name TEXT NOT NULL, arch TEXT NOT NULL, "
                   "hip_version INTEGER NOT NULL, generator_sum BLOB NOT NULL, code BLOB NOT NULL, "
                   "timestamp INTEGER NOT NULL, "
                   "PRIMARY KEY(kernel_name, arch, hip_version, generator_sum))")
        db.executemany("INSERT INTO cache_v1 VALUES(?, 'gfx942:xnack-', 60000000, x'01', ?, 0)",
                       [("fft_len64", code), ("fft_cut", code[:999])])


@pytest.fixture(scope="session")
def world(tmp_path_factory, kdbfs, samples):
    """Good and bad input of every kind, which no program of ours has touched."""
    top, conv = tmp_path_factory.mktemp("world"), samples.conv
    for name in ("home", "tmp", "empty", "bad", "user", "packs", "compressed", "rocfft"):
        (top / name).mkdir()
    store = make_store(top / "sys/gfx942.kdb", samples.system).read_bytes()
    make_store(top / "sys/gfx90a68.kdb", [samples.kernel("spill", "gfx90a")], codec="raw")
    (top / "sys/gfx942130.HIP.fdb.txt").write_text("find results\n")
    make_store(top / "with:colon/gfx942.kdb", [conv])
    make_store(top / "old/gfx942.kdb", [conv, samples.novel], schema="early-2020")
    make_store(top / "versions/3.2.0./gfx942130.ukdb", [samples.novel])
    make_store(top / "odd/gfx942.kdb", [
        conv.but(name="a/b%\x1b\udcff.obj", args=" \udcfe\n-mcpu=gfx942"),
        conv.but(name="n" * 300 + ".o", args=" -O3 -mcpu=gfx942:xnack-"),
        *(samples.kernel(name) for name in ("bundle", "bundle_compressed"))])
    pack = Path(shutil.copy(FIXTURES / "version-1.kdbz", top / "packs")).read_bytes()
    shutil.copy(FIXTURES / "gfx942130.ukdb", top / "user")
    (top / "compressed/gfx942.kdb.bz2").write_bytes(bz2.compress(store))
    (top / "compressed/gfx90a.kdb.zst").write_bytes(
        zstandard.compress((top / "sys/gfx90a68.kdb").read_bytes()))
    make_bad_rows(top / "rows/gfx942.kdb", samples)
    make_bad_files(top / "bad", store, pack)
    make_rocfft(top / "rocfft/rocfft_kernel_cache.db", conv.code)
    (top / "tuned.co").write_bytes(samples.tuned)
    (top / "job.log").write_text(f'Loading binary for: "{conv.name}"; args: {conv.args}\n'
                                 "Saving binary for: new.s.o; args: -O3\n")
    for name, variant in STANDINS.items():
        shutil.copytree(kdbfs.parent / "standin" / variant, top / name, symlinks=True)
    return top


@pytest.fixture
def top(world, tmp_path):
    return shutil.copytree(world, tmp_path / "top", symlinks=True)


@pytest.fixture
def old(top, environment, new_mount):
    if not os.environ.get("KDBFS_RELEASE"):
        pytest.fail("KDBFS_RELEASE is not set; run `make compat-test`", pytrace=False)
    return Programs(Path(os.environ["KDBFS_RELEASE"]).resolve(), top, environment, new_mount)


@pytest.fixture
def new(kdbfs, top, environment, new_mount):
    return Programs(kdbfs.parent, top, environment, new_mount)


@pytest.fixture(params=["old-then-new", "new-then-old"])
def both(request, old, new):
    """During an upgrade, and after a downgrade, either one meets the other's files."""
    return (old, new) if request.param == "old-then-new" else (new, old)


def assert_same(released, current):
    """Each is a list of texts."""
    lines = ("".join(texts).splitlines() for texts in (released, current))
    difference = list(difflib.unified_diff(*lines, "release", "now", lineterm=""))
    if difference:
        pytest.fail(ascii("\n".join(difference)).replace("\\n", "\n"), pytrace=False)


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except OSError as error:
        return error.strerror


def attributes(path):
    return {name: outcome(os.getxattr, path, name) for name in sorted(os.listxattr(path))
            if name.startswith("user.kdb.")}


def content(path):
    """A database counts by its rows, since its pages may lie in any order."""
    data = path.read_bytes()
    if not data.startswith(b"SQLite format 3"):
        return md5(data)
    with connect(path) as db:
        settings = [db.execute(f"PRAGMA {name}").fetchone()
                    for name in ("journal_mode", "application_id", "user_version", "page_size")]
        tables = db.execute("SELECT name, type, sql FROM sqlite_master ORDER BY name").fetchall()
        if path.suffix == ".kdbz":  # A compaction takes its inputs in the order of random names.
            held = [(k.path, md5(k.code)) for k in in_order(read_pack(path))]
        else:
            # The block size in a blob's header now marks what was written by hand.
            held = ascii(db.execute("SELECT * FROM kern_db").fetchall()).replace("BZh8", "BZh9")
        return settings, tables, md5(ascii(held).encode())


def changed_files(top, world):
    """What the calls made or changed, but for the state, records and caches that may be deleted."""
    found = []
    for path in top.rglob("*"):
        name = path.relative_to(top)
        if (path.is_symlink() or not path.is_file() or {".run", ".use"} & set(name.parts)
                or name.match("home/.cache/kdbfs/*")
                or name.name.endswith(("-wal", "-shm", ".miopen-identity"))):
            continue
        if outcome((world / name).read_bytes) != path.read_bytes() or Path(f"{path}-wal").exists():
            found.append(f"{RANDOM.sub('RANDOM', str(name))} {stat.filemode(path.stat().st_mode)} "
                         f"{attributes(path)} {content(path)}\n")
    return sorted(found)


@pytest.mark.parametrize("section", [name for name in CALLS if name != DOCTOR])
def test_calls_give_the_same_answers_and_files(old, new, top, world, samples, section):
    transcripts = []
    for programs in (old, new):
        programs.env["ONE"] = samples.conv.path
        transcripts.append([*map(programs.answer, CALLS[section]), *changed_files(top, world)])
        shutil.rmtree(top)
        shutil.copytree(world, top, symlinks=True)
    assert any(text.endswith("-- exit 1\n") for text in transcripts[0])
    assert_same(*transcripts)


def remarks(report, group):
    return {(remark["kind"], remark["subject"].replace("/3.3.0.standin", ""), *sorted(remark))
            for remark in report[group]
            if not CORRECTED.match(f"{remark['kind']} {remark['subject']}")}


def test_doctor_finds_the_same_problems_and_keeps_its_notes(old, new, top, world):
    calls = [call.replace(" --json", "") + " --json" for call in CALLS[DOCTOR]]
    calls += [f"kdb doctor {path} --json" for name in ("bad", "compressed")
              for path in (top / name).iterdir()]
    for call in calls:
        before, now = (programs(call, check=False) for programs in (old, new))
        if not before.stdout:
            assert (now.returncode, now.stderr) == (before.returncode, before.stderr)
            continue
        released, current = json.loads(before.stdout), json.loads(now.stdout)
        assert now.returncode == bool(current["findings"]), call
        assert current["expected"] == released["expected"], call
        assert remarks(current, "findings") == remarks(released, "findings"), call
        assert remarks(current, "notes") >= remarks(released, "notes"), call
    assert changed_files(top, world) == []


def test_help_keeps_its_lines_and_each_option_is_called_above(old, new):
    commands = re.findall(r"^  (\w+)  ", old("kdb --help").stdout, re.M)
    assert {"ls", "compact"} <= set(commands)
    for call in ["kdb --help", "kdb help", "kdb help ls", *(f"kdb {name} -h" for name in commands)]:
        assert set(old(call).stdout.splitlines()) <= set(unchanged(new(call).stdout).splitlines())
    for name in commands:
        calls = [line for lines in CALLS.values() for line in lines if f"kdb {name} " in line]
        options = set(re.findall(r"^  (?:-\w,)? +(--[\w-]+)", old(f"kdb {name} -h").stdout, re.M))
        called = set(re.findall(r"--[\w-]+", " ".join(calls)))
        assert calls and options - called <= {"--help", "--output"}


def test_each_mount_option_is_still_accepted(old, new):
    table = (old.build.parent / "fs/mount/option_table.h").read_text()
    rules = re.findall(r'\{"(\w+)", OPTION_\w+, (NULL|"\w+")', table)
    assert len(rules) == table.count('{"') > 50
    calls = [f"kdbfs missing empty -o {name}{'' if value == 'NULL' else '=1'}"
             for name, value in rules]
    assert_same(*([programs.answer(call) for call in calls] for programs in (old, new)))


def describe_mount(mount):
    """Every view: each name's status, attributes and bytes, or the error that it gives."""
    found = [f"{sorted(mount.entry()['options'])} {mount.entry()['source']}\n"]

    def visit(path):
        status = os.lstat(path)
        found.append(f"{path.relative_to(mount.point)} {stat.filemode(status.st_mode)} "
                     f"{status.st_uid}:{status.st_gid} {status.st_nlink} {status.st_size} "
                     f"{status.st_blocks} {outcome(attributes, path)}\n")
        if stat.S_ISDIR(status.st_mode):
            for name in sorted(os.listdir(path)):
                visit(path / name)
        else:
            # A computed database is as old as its snapshot.
            mtime = None if path.match(".miopen/db/*.kdb") else status.st_mtime_ns
            found.append(f"  {mtime} {outcome(lambda: md5(path.read_bytes()))}\n")

    for view in ("", ".elf", ".miopen"):
        visit(mount / view)
    return found


def assert_same_mount(old, new, source, **options):
    descriptions, counters = [], []
    for programs in (old, new):
        mount = programs.mount(source, **options)
        descriptions.append(describe_mount(mount))
        counters.append(set(mount.stats()))
        mount.stop()
    assert_same(*descriptions)
    assert counters[0] <= counters[1]


@pytest.mark.parametrize("source, options", [
    (f"{ALL}:odd:rocfft", {"ro": True}),
    ("sys:rows:old:compressed", {"userdb": "new", "cu": 304, "uid": 12, "gid": 34, "noexec": True}),
    ("bad:packs", {"ro": True, "sysdb": "sys", "fsname": "kernels", "noatime": True}),
], ids=["formats", "writable", "bad-files"])
def test_every_view_shows_the_same(old, new, source, options):
    assert_same_mount(old, new, source, **options)


def test_what_was_written_through_the_mount_opens_whole(both, old, new, top, samples):
    writer, reader = both
    override, novel = samples.conv.but(code=samples.tuned), samples.novel
    cut = samples.spill.but(code=samples.spill.code[:999])
    unkeyed, cached = (novel.but(args=f" -D{name}") for name in ("UNKEYED", "CACHED"))
    written = {**tree_of([override, novel, cut, unkeyed]), "gfx942/notes/a;b%é.txt": b"plain"}
    mount = writer.mount("sys/gfx942.kdb", userdb="new", cu=304)
    (mount / "gfx942/notes").mkdir()
    for path, code in written.items():
        (mount / path).write_bytes(code)
    set_attribute(mount / novel, "args", novel.args)
    save_to_cache(mount, cached, with_args=True)
    mount.stop()

    assert_same_mount(old, new, "sys/gfx942.kdb", userdb="new", ro=True)
    mount = reader.mount("sys/gfx942.kdb", userdb="new")
    assert read_files(mount) == {**tree_of([samples.transpose, cached]), **written}
    assert_holds(mount / DATABASE, [override, novel, cached, samples.spill, samples.transpose])
    set_attribute(mount / unkeyed, "args", unkeyed.args)
    assert live_rows(top / "new/gfx942130.ukdb") == {
        (kernel.name, kernel.args): kernel.code for kernel in (override, novel, cached, unkeyed)}


def test_what_put_merge_and_pack_wrote_opens_whole(both, samples):
    writer, reader = both
    novel = samples.novel
    writer(f"kdb put new tuned.co --name {novel.name} --args '{novel.args}' --cu 304 && "
           "kdb merge new:sys -o merged/ && kdb merge new:sys -o raw/ --raw && "
           "kdb pack new:sys -o all.kdbz")
    expected = tree_of([*samples.system, novel, samples.kernel("spill", "gfx90a")])
    for source in ("new:sys", "merged", "raw", "all.kdbz"):
        assert read_files(reader.mount(source, ro=True)) == expected
        reader(f"kdb verify {source}")


@ROUTES
@pytest.mark.parametrize("variant", STANDINS)
def test_a_run_finds_what_the_other_saved(both, top, samples, variant, route):
    first, second = both
    # The default userdb, so that both must arrive at the same place and identity.
    options = f"--source sys {route}"
    assert first.compiles(options, 3, variant) == 3
    assert second.compiles(options, 5, variant) == 2
    assert first.compiles(options, 5, variant) == 0
    (database,) = top.glob("home/.cache/kdbfs/user/*/*.ukdb")
    assert live_rows(database) == {(k.name, k.args): k.code for k in samples.many(5)}


@ROUTES
def test_bad_rows_are_set_aside_despite_the_others_record_of_checks(both, top, route):
    first, second = both
    options, database = f"--userdb new {route}", top / "new/gfx942130.ukdb"
    assert [first.compiles(options, 3), first.compiles(options, 3)] == [3, 0]
    for number, programs in enumerate(both[::-1], 1):
        with connect(database) as db:
            db.execute("UPDATE kern_db SET kernel_hash = ? WHERE id = ?", (md5(b"other"), number))
        assert "set-aside" in programs(f"kdb run {options} stock/bin/client gfx942 304 0").stderr
    assert [second.compiles(options, 3), first.compiles(options, 3)] == [2, 0]
    listing = "kdb ls new set-aside --json"
    assert len(json.loads(second(listing).stdout)) == 2 and len(rows(database)) == 5
    assert second.answer(listing) == first.answer(listing)


def test_a_run_imports_the_files_that_a_killed_one_left(both, top):
    first, second = both
    options = "--no-fuse --userdb new --miopen embedded/lib/libMIOpen.so"
    killed = first(f"kdb run {options} sh -c 'embedded/bin/client gfx942 304 3; kill -KILL $PPID'",
                   check=False)
    assert killed.stdout == "compiles=3\n" and not list(top.glob("new/*.ukdb"))
    assert second.compiles(options, 3, "embedded") == 0
    assert len(live_rows(*top.glob("new/*.ukdb"))) == 3


def test_the_release_works_beside_shared_records_and_leaves_them_alone(old, new, top, samples):
    (top / "shared").mkdir()
    records.write(top / "a/tuning", [records.find_line(8)])
    rocfft.save(top / "a/rocfft.db", samples.conv.code)
    options = "--shared shared --tag t --userdb"
    assert new.compiles(f"{options} a", 2) == 2
    before = {name: read_files(top / "shared" / name) for name in ("t/tuning", ".rocfft")}
    assert all(before.values())
    assert [old.compiles(f"{options} b", 3), old.compiles(f"{options} a", 3)] == [1, 0]
    assert "warning" not in old("kdb compact shared && kdb compact shared/t").stderr
    assert {name: read_files(top / "shared" / name) for name in before} == before
    assert new.compiles(f"{options} c", 3) == 0
    assert records.lines(top / "c/tuning" / records.FIND) == [records.find_line(8)]


def test_both_work_on_one_shared_directory(both, top, samples):
    first, second = both
    packs, kernels = top / "shared/t", samples.many(6)
    packs.parent.mkdir()

    def node(programs, name, count, route=""):
        return programs.compiles(f"--shared shared --tag t --userdb {name} {route}", count)

    def holds(programs):
        return read_files(programs.mount(f"packs={packs}"))

    assert [node(first, "a", 2), node(second, "b", 4), node(first, "c", 5)] == [2, 2, 1]
    # Neither publishes again what the other has published from the same userdb.
    published = sorted(packs.glob("*.kdbz"))
    assert [node(second, "a", 5), node(first, "b", 5)] == [0, 0]
    assert sorted(packs.glob("*.kdbz")) == published and len(published) == 3

    first(f"kdb compact shared --drop {kernels[0].path}")
    assert holds(second) == tree_of(kernels[1:5])
    # It compiles the withdrawn kernel again, and keeps it to itself.
    assert node(second, "d", 6, "--no-fuse") == 2
    assert holds(first) == tree_of(kernels[1:])
    second(f"kdb compact shared --drop {kernels[1].path}")
    assert node(first, "a", 6) == 0
    assert holds(first) == holds(second) == tree_of(kernels[2:])
    assert len(list(packs.glob("*.kdbz"))) == 1
    assert (packs / "withdrawn").read_text().split() == [kernel.path for kernel in kernels[:2]]
