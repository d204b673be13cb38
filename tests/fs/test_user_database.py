"""Where writes land, under which name, and in what form."""

import bz2
import errno
import os
import shutil
import time

import pytest

from miopen import connect, layout, live_rows, load, make_store, md5, rows, save
from support import eventually, fails_with, noise, read_files, tree_of


def databases(directory):
    return sorted(path.name for path in directory.glob("*.ukdb"))


@pytest.fixture
def old_gpu(samples):
    """A kernel for a GPU that the machine under test will not have."""
    return samples.conv.but(arch="gfx701")


def test_it_is_made_at_the_first_write_in_miopens_schema_and_wal_mode(mnt, store, ukdb, samples):
    read_files(mnt)
    assert os.listdir(ukdb.parent) == []
    (mnt / samples.conv).write_bytes(samples.tuned)
    mnt.stop()
    assert os.listdir(ukdb.parent) == [ukdb.name]
    assert layout(ukdb) == layout(store)
    with connect(ukdb) as db:
        assert db.execute("PRAGMA journal_mode").fetchall() == [("wal",)]
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_a_lone_save_is_in_the_file_itself_when_close_returns(mnt, ukdb, samples, tmp_path):
    (mnt / samples.conv).write_bytes(samples.tuned)
    assert load(samples.conv, shutil.copyfile(ukdb, tmp_path / "copy.ukdb")) == samples.tuned


def test_a_pause_between_writes_is_enough_for_a_checkpoint(mnt, ukdb, samples, tmp_path):
    """The writes go on, so a checkpoint that awaited a long quiet would never come."""
    def is_in_the_file_alone(number):
        kernel = samples.conv.but(code=samples.tuned + b"%d" % number)
        (mnt / "gfx942/new").write_bytes(kernel.code)
        (mnt / "gfx942/new").rename(mnt / kernel)
        time.sleep(0.4)
        if os.stat(f"{ukdb}-wal").st_size:
            return False
        assert load(kernel, shutil.copyfile(ukdb, tmp_path / "copy.ukdb")) == kernel.code
        return True

    assert any(map(is_in_the_file_alone, range(10)))


def test_a_row_is_bzip2_even_over_a_zstd_store(mount, tmp_path, ukdb, samples):
    mnt = mount(make_store(tmp_path / "gfx942.kdb", [samples.conv], "zstd"), userdb=ukdb)
    (mnt / samples.conv).write_bytes(samples.tuned)
    ((_, name, args, blob, stored_md5, size),) = rows(ukdb)
    assert (name, args) == (samples.conv.name, samples.conv.args)
    assert (bz2.decompress(blob), stored_md5, size) == (
        samples.tuned, md5(samples.tuned), len(samples.tuned),
    )


def test_a_row_is_raw_where_bzip2_is_no_smaller(mnt, ukdb, samples):
    (mnt / samples.conv).write_bytes(noise(5000))
    ((*_, blob, stored_md5, size),) = rows(ukdb)
    assert (blob, stored_md5, size) == (noise(5000), md5(noise(5000)), 0)


def test_miopens_own_rows_are_kept_and_it_can_save_more(mount, store, ukdb, samples):
    save(ukdb, samples.novel)
    mnt = mount(store, userdb=ukdb.parent)
    (mnt / samples.conv).write_bytes(samples.conv.code)
    save(ukdb, samples.spill)
    mnt.stop()
    assert live_rows(ukdb) == {
        (k.name, k.args): k.code for k in (samples.novel, samples.conv, samples.spill)
    }


def test_an_override_replaces_the_row_in_a_database_from_before_4_1(mount, ukdb, samples):
    make_store(ukdb, [samples.conv], schema="before-4.1")
    (mount(ukdb) / samples.conv).write_bytes(samples.tuned)
    assert load(samples.conv, ukdb) == samples.tuned
    assert len(rows(ukdb)) == 1


@pytest.mark.parametrize("arch, cu, name", [
    ("gfx942", 304, "gfx942130.ukdb"),
    ("gfx90a", 110, "gfx90a6e.ukdb"),
    ("gfx90a_xnack", 104, "gfx90a_xnack68.ukdb"),
    ("gfx900", 64, "gfx900_64.ukdb"),
    ("gfx900", 65, "gfx90041.ukdb"),
    ("gfx1030", 36, "gfx1030_36.ukdb"),
])
def test_the_cu_option_gives_miopens_name(mount, tmp_path, samples, arch, cu, name):
    kernel = samples.conv.but(arch=arch)
    make_store(tmp_path / "user" / f"{arch}_8.ukdb")
    mnt = mount(make_store(tmp_path / f"{arch}_4.kdb", [kernel]), userdb=tmp_path / "user", cu=cu)
    (mnt / kernel).write_bytes(samples.tuned)
    assert load(kernel, tmp_path / "user" / name) == samples.tuned


@pytest.mark.parametrize("newest, other", [("gfx942e4", "gfx942130"), ("gfx942130", "gfx942e4")])
def test_else_the_count_is_that_of_the_newest_ukdb(mount, store, tmp_path, samples, newest, other):
    for name, written in [(newest, 2e8), (other, 1e8), ("gfx90a6e", 3e8)]:
        os.utime(make_store(tmp_path / "user" / f"{name}.ukdb"), (written, written))
    mnt = mount(store, userdb=tmp_path / "user")
    (mnt / samples.conv).write_bytes(samples.new_conv)
    assert load(samples.conv, tmp_path / "user" / f"{newest}.ukdb") == samples.new_conv
    assert not mnt.log_lines("warning")


@pytest.mark.parametrize("arch, name", [
    ("gfx942", "gfx942e4.ukdb"), ("gfx90a", "gfx90a68.ukdb"), ("gfx1030", "gfx1030_36.ukdb"),
])
def test_else_the_count_is_the_gpus(sandbox, samples, arch, name):
    nodes = [(0, 0, 0), (90402, 912, 4), (90010, 416, 4), (100300, 144, 2)]
    kfd = sandbox.top / "sys/devices/virtual/kfd"
    for number, (version, simds, simds_per_cu) in enumerate(nodes):
        node = kfd / f"kfd/topology/nodes/{number}"
        node.mkdir(parents=True)
        (node / "properties").write_text(
            f"cpu_cores_count {0 if simds else 8}\nsimd_count {simds}\n"
            f"simd_per_cu {simds_per_cu}\ngfx_target_version {version}\n"
        )
    (sandbox.top / "sys/class").mkdir()
    (sandbox.top / "sys/class/kfd").symlink_to("../devices/virtual/kfd")
    kernel = samples.kernel("spill", arch)
    store = make_store(sandbox.top / f"{arch}_4.kdb", [kernel])
    sandbox.run("kdbfs", store, sandbox.point, "-o", f"userdb={sandbox.top}/cache")
    sandbox.write(kernel)
    assert databases(sandbox.top / "cache") == [name]


def test_else_the_system_stores_count_is_a_guess_with_a_warning(mount, tmp_path, old_gpu):
    mnt = mount(make_store(tmp_path / "gfx701_44.kdb", [old_gpu]), userdb=tmp_path / "user")
    (mnt / old_gpu).write_bytes(old_gpu.code)
    assert databases(tmp_path / "user") == ["gfx701_44.ukdb"]
    assert mnt.log_lines("warning", "gfx701_44.ukdb")


@pytest.mark.parametrize("mounted", [True, False], ids=["while-mounted", "between-mounts"])
def test_with_no_count_rows_wait_for_miopens_own_file(mount, tmp_path, samples, old_gpu, mounted):
    user = tmp_path / "user"
    mnt = mount(make_store(tmp_path / "gfx701.kdb", [old_gpu]), userdb=user)
    (mnt / old_gpu).write_bytes(samples.tuned)
    (mnt / "gfx701/notes").write_bytes(b"text")
    assert databases(user) == ["gfx701.ukdb"]
    assert mnt.log_lines("warning", "gfx701.ukdb")
    theirs = samples.spill.but(arch="gfx701")
    if not mounted:
        mnt.stop()
    save(user / "gfx701_44.ukdb", theirs)
    if not mounted:
        mnt.start()
    eventually(lambda: load(old_gpu, user / "gfx701_44.ukdb") == samples.tuned)
    eventually(lambda: read_files(mnt) == {
        old_gpu.path: samples.tuned, theirs.path: theirs.code, "gfx701/notes": b"text",
    })
    mnt.stop()
    assert rows(user / "gfx701.ukdb") == []


def test_each_arch_gets_its_own_database_in_a_directory_made_for_them(mount, tmp_path, samples):
    kernels = [samples.kernel("spill", arch) for arch in ("gfx90a", "gfx942")]
    stores = [make_store(tmp_path / f"{kernel.arch}.kdb", [kernel]) for kernel in kernels]
    mnt = mount(stores, userdb=tmp_path / "a/b/c", cu=8)
    for kernel in kernels:
        (mnt / kernel).write_bytes(kernel.code)
        written = live_rows(tmp_path / f"a/b/c/{kernel.arch}_8.ukdb")
        assert written == {(kernel.name, kernel.args): kernel.code}


@pytest.mark.parametrize("by_default", [False, True], ids=["option", "default"])
def test_one_ukdb_as_userdb_leaves_other_archs_read_only(mount, store, ukdb, samples, by_default):
    other = samples.kernel("spill", "gfx90a")
    make_store(store.with_name("gfx90a6e.kdb"), [other])
    if by_default:
        mnt = mount([store.parent, make_store(ukdb)])
    else:
        mnt = mount(store.parent, userdb=ukdb)
    (mnt / samples.conv).write_bytes(samples.tuned)
    assert load(samples.conv, ukdb) == samples.tuned
    with fails_with(errno.EROFS):
        (mnt / other).write_bytes(other.code)
    assert databases(ukdb.parent) == [ukdb.name]


def test_by_default_it_is_the_directory_where_a_ukdb_was_found(mount, store, ukdb, samples):
    make_store(ukdb.with_name("gfx90a6e.ukdb"))
    (mount([store, ukdb.parent], cu=304) / samples.conv).write_bytes(samples.tuned)
    assert load(samples.conv, ukdb) == samples.tuned


def test_only_the_first_ukdb_in_source_is_written(mount, tmp_path, ukdb, samples):
    second = make_store(tmp_path / "second" / ukdb.name, [samples.conv])
    (mount([make_store(ukdb), second]) / samples.conv).write_bytes(samples.tuned)
    assert load(samples.conv, ukdb) == samples.tuned
    assert load(samples.conv, second) == samples.conv.code


def test_with_no_userdb_the_mount_is_read_only_and_says_how_to_change_that(mount, store, samples):
    mnt = mount(store)
    with fails_with(errno.EROFS):
        (mnt / samples.conv).write_bytes(samples.tuned)
    assert mnt.log_lines("read-only", "userdb=")
    assert read_files(mnt) == tree_of(samples.system)


def test_after_rm_rf_of_the_cache_the_next_write_makes_a_new_database(mnt, ukdb, samples):
    (mnt / samples.conv).write_bytes(samples.tuned)
    shutil.rmtree(ukdb.parent)
    (mnt / samples.spill).write_bytes(samples.tuned)
    assert live_rows(ukdb) == {(samples.spill.name, samples.spill.args): samples.tuned}
    eventually(lambda: (mnt / samples.conv).read_bytes() == samples.conv.code)
