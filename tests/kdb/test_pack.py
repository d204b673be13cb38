"""kdb pack, and packs as stores."""

import errno
import json
import random
import shutil
from pathlib import Path

import pytest
import zstandard

import rocfft
from kdb_command import kdb_fixture  # noqa: F401
from miopen import Kernel, Throws, live_rows, load, make_store, md5
from packs import change, contents, in_order, number, read_pack
from support import attribute, eventually, fails_with, list_files, noise, read_files, run, tree_of
from views import DATABASE

DATA = Path(__file__).resolve().parents[1] / "fixtures"


@pytest.fixture
def pack_of(kdb, tmp_path):
    def make(kernels, *options, name="out.kdbz"):
        sources = tmp_path / f"{name}.sources"
        for arch in {kernel.arch for kernel in kernels}:
            make_store(sources / f"{arch}.kdb", [k for k in kernels if k.arch == arch], "raw")
        kdb("pack", sources, "-o", tmp_path / name, *options)
        return tmp_path / name

    return make


def test_a_pack_of_several_archs_mounts_as_its_sources_do(pack_of, mount, samples):
    kernels = samples.many(40) + samples.system + [samples.kernel("spill", "gfx90a")]
    pack = pack_of(kernels)

    assert read_pack(pack) == in_order(kernels)
    mnt = mount(pack.parent)
    assert read_files(mnt) == tree_of(kernels)
    assert attribute(mnt / samples.conv.path, "codec") == "zstd"
    assert load(samples.spill, mnt / DATABASE) == samples.spill.code


def test_a_pack_names_its_format_and_miopen_cannot_mistake_it(pack_of, samples):
    pack = pack_of([samples.conv])
    assert pack.read_bytes()[68:72] == b"kdbz"
    assert number(pack, "PRAGMA user_version") == 1
    assert number(pack, "PRAGMA integrity_check") == "ok"
    with pytest.raises(Throws):
        load(samples.conv, pack)


def test_pack_then_merge_gives_back_every_key_and_byte(pack_of, kdb, samples, tmp_path):
    keys = [("", ""), ("a\0b.o", " \0 "), ("\udcff/%.o", "\udcfe'\n"), ("n" * 900, "-D" * 9000),
            ("k.obj", "123"), ("1e3", " -mcpu=gfx942:xnack-")]
    codes = [b"", b"\0", noise(300_000), b"BZh91AY", zstandard.compress(b"x"), samples.tuned]
    kernels = samples.many(20) + [Kernel(*key, code) for key, code in zip(keys, codes)]
    kdb("merge", pack_of(kernels), "-o", tmp_path / "gfx942.kdb")
    assert live_rows(tmp_path / "gfx942.kdb") == contents(kernels)


@pytest.mark.parametrize("codec, schema", [("zstd", "current"), ("bzip2", "before-4.1"),
                                           ("raw", "early-2020")])
def test_any_kind_of_row_is_packed(kdb, samples, tmp_path, codec, schema):
    source = make_store(tmp_path / "gfx942.kdb", samples.system, codec, schema)
    kdb("pack", source, "-o", tmp_path / "p.kdbz")
    assert read_pack(tmp_path / "p.kdbz") == in_order(samples.system)


def test_equal_objects_and_args_are_stored_once(pack_of, samples):
    kernels = [Kernel(f"k{n}.o", f" -DN={n % 3}", noise(5000, n % 2)) for n in range(300)]
    pack = pack_of(kernels)
    assert number(pack, "SELECT count(*) FROM objects") == 2
    assert number(pack, "SELECT count(*) FROM args") == 3
    assert read_pack(pack) == in_order(kernels)


def test_there_is_a_dictionary_only_where_it_pays(pack_of, samples):
    def dictionaries(name, kernels):
        return number(pack_of(kernels, name=name), "SELECT count(*) FROM dictionary")

    assert dictionaries("alike.kdbz", samples.many(60)) == 1
    assert dictionaries("one.kdbz", [samples.conv]) == 0
    unlike = [Kernel("k.o", f"{n}", noise(4000, n)) for n in range(60)]
    assert dictionaries("unlike.kdbz", unlike) == 0


def test_the_same_kernels_give_the_same_file_in_any_order(pack_of, samples):
    kernels = samples.many(100)
    first = pack_of(kernels, name="a.kdbz")
    assert pack_of(kernels[::-1], name="b.kdbz").read_bytes() == first.read_bytes()


def test_level_trades_time_for_size(pack_of, samples):
    kernels = [samples.spill.but(code=samples.spill.code + Path(__file__).read_bytes())]
    quick = pack_of(kernels, "--level", "1", name="quick.kdbz")
    sql = "SELECT length(frame) FROM objects"
    assert number(quick, sql) > number(pack_of(kernels), sql)
    assert read_pack(quick) == kernels


def test_arch_picks_one(pack_of, samples):
    other = samples.kernel("spill", "gfx90a")
    assert read_pack(pack_of([samples.conv, other], "--arch", "gfx90a")) == [other]


def test_only_what_miopen_would_load_is_packed(kdb, mnt, store, ukdb, samples, tmp_path):
    (mnt / samples.conv.path).write_bytes(samples.tuned)
    (mnt / samples.spill.path).write_bytes(samples.spill.code[:200])
    (mnt / "gfx942/notes.txt").write_text("mine")
    rocfft.save(tmp_path / "fft.db", samples.tuned)

    result = kdb("pack", [store, ukdb, tmp_path / "fft.db"], "-o", tmp_path / "p.kdbz")
    expected = [samples.conv.but(code=samples.tuned), samples.transpose, samples.spill]
    assert read_pack(tmp_path / "p.kdbz") == in_order(expected)
    assert "1 draft and 1 plain file" in result.stderr and "1 rocFFT kernel" in result.stderr


def test_a_packed_kernel_can_be_overridden_and_reverted(pack_of, mount, samples, ukdb):
    file = mount(pack_of(samples.many(30) + [samples.conv]), userdb=ukdb.parent,
                 cu=304) / samples.conv.path
    with open(file, "ab") as stream:
        stream.write(b"more")
    assert load(samples.conv, ukdb) == samples.conv.code + b"more"
    file.unlink()
    eventually(lambda: file.read_bytes() == samples.conv.code)


def test_a_pack_that_arrives_or_is_replaced_shows(pack_of, kdb, mount, store, samples):
    mnt = mount(store.parent)
    for code in (samples.tuned, samples.spill.code):
        kernels = samples.many(30) + [samples.novel.but(code=code)]
        kdb("pack", pack_of(kernels, name=f"{len(code)}.kdbz"), "-o", store.parent / "new.kdbz")
        eventually(lambda: (mnt / samples.novel.path).read_bytes() == code)


def test_a_pack_is_never_taken_for_a_user_database(pack_of, mount, store, samples, ukdb):
    ukdb.parent.mkdir()
    before = pack_of([samples.novel]).rename(ukdb).read_bytes()
    mnt = mount(store, userdb=ukdb.parent, cu=304)
    with pytest.raises(OSError):
        (mnt / samples.conv.path).write_bytes(samples.tuned)
    assert ukdb.read_bytes() == before and mnt.log_lines("a pack")


def test_a_newer_format_is_refused_by_name(pack_of, kdb, refused, samples, tmp_path):
    pack = pack_of([samples.conv])
    change(pack, "PRAGMA user_version=7; ALTER TABLE keys RENAME TO later")
    for message in (refused(pack), kdb("merge", pack, "-o", tmp_path / "o.kdb", status=1).stderr):
        assert f"{pack}: a pack of format version 7" in message


@pytest.mark.parametrize("sql", [
    "DROP TABLE dictionary",
    "ALTER TABLE args RENAME TO real; CREATE VIEW args AS SELECT * FROM real",
    pytest.param("DROP TABLE objects; CREATE TABLE objects(id INTEGER PRIMARY KEY, "
                 "frame AS (zeroblob(9)))", marks=pytest.mark.new_sqlite),
])
def test_a_pack_with_other_tables_is_refused(pack_of, refused, samples, sql):
    pack = pack_of([samples.conv])
    change(pack, sql)
    assert "damaged pack" in refused(pack)


@pytest.mark.parametrize("sql", [
    "UPDATE objects SET frame = substr(frame, 1, length(frame) - 3) WHERE id = 1",
    "UPDATE objects SET frame = (SELECT frame FROM objects WHERE id = 2) WHERE id = 1",
    "UPDATE objects SET frame = 5 WHERE id = 1",
    "DELETE FROM objects WHERE id = 1",
    "UPDATE keys SET size = 0 WHERE id = 1",
    "UPDATE keys SET size = 1 << 40 WHERE id = 1",
    "UPDATE keys SET md5 = x'00' WHERE id = 1",
])
def test_a_damaged_object_costs_only_its_file(pack_of, mount, samples, sql):
    lost, *rest = in_order(samples.many(30))
    pack = pack_of([lost, *rest])
    change(pack, sql)
    mnt = mount(pack)
    with fails_with(errno.EIO):
        (mnt / lost.path).read_bytes()
    assert all((mnt / kernel.path).read_bytes() == kernel.code for kernel in rest)


@pytest.mark.parametrize("sql", ["size = 1 << 30", "frame = x'28b52ffd00'"])
def test_a_damaged_dictionary_is_named(pack_of, kdb, samples, tmp_path, sql):
    pack = pack_of(samples.many(60))
    change(pack, f"UPDATE dictionary SET {sql}")
    assert "dictionary" in kdb("merge", pack, "-o", tmp_path / "o.kdb", status=1).stderr


def test_random_damage_never_gives_wrong_bytes(pack_of, kdb, samples, tmp_path):
    kernels = samples.many(60)
    whole = pack_of(kernels).read_bytes()
    rng, rescued = random.Random(5), 0
    for trial in range(25):
        spoilt, out = bytearray(whole), tmp_path / f"{trial}.d"
        for _ in range(4):
            spoilt[rng.randrange(len(spoilt))] = rng.randrange(256)
        (tmp_path / "bad.kdbz").write_bytes(spoilt)
        result = run(kdb.program, "merge", tmp_path / "bad.kdbz", "--salvage", "--raw", "-o",
                     f"{out}/", env=kdb.env, check=False)
        assert result.returncode in (0, 1), result.stderr
        codes = [code for file in out.glob("*") for code in live_rows(file).values()]
        assert set(codes) <= {kernel.code for kernel in kernels}
        rescued += len(codes)
    assert rescued > 60


@pytest.mark.parametrize("name", ["version-1.kdbz", "version-1-checksums.kdbz", "gfx942130.ukdb"])
def test_every_release_opens_the_kept_files(mount, tmp_path, name):
    mnt = mount(shutil.copy(DATA / name, tmp_path))
    found = {
        path: {"md5": md5((mnt / path).read_bytes()), "state": attribute(mnt / path, "state")}
        for path in list_files(mnt)
    }
    assert found == json.loads((DATA / "expected.json").read_text())[name.replace("-checksums", "")]


@pytest.mark.parametrize("change_sql", [
    "UPDATE keys SET md5 = zeroblob(16)", "UPDATE keys SET object = 3 - object"])
def test_a_frames_checksum_vouches_only_for_its_own_key(pack_of, mount, samples, change_sql):
    kernels = [samples.conv.but(args=f" -D{n}", code=samples.conv.code + b"%d" % n) for n in (0, 1)]
    pack = pack_of(kernels)
    change(pack, change_sql)
    with fails_with(errno.EIO):
        (mount(pack) / kernels[0].path).read_bytes()


def test_the_kept_user_database_remembers_the_key_of_a_renamed_kernel(mount, samples, tmp_path):
    ukdb = Path(shutil.copy(DATA / "gfx942130.ukdb", tmp_path))
    mnt = mount(ukdb)
    aside = mnt / "gfx942/mine/aside.co"
    code = aside.read_bytes()
    assert attribute(aside, "args") == samples.transpose.args
    (mnt / samples.transpose.path).parent.mkdir(exist_ok=True)
    aside.rename(mnt / samples.transpose.path)
    assert load(samples.transpose, ukdb) == code
