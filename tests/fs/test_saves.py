"""What another program's save costs a mount does not follow the size of its stores."""

import random

import pytest

from miopen import connect, load, make_store, save
from support import MIB, eventually
from usage import bulky, bytes_read
from views import DATABASE, assert_holds


@pytest.fixture
def bulk(samples, ukdb):
    kernels = bulky(samples, 600, 4000)
    make_store(ukdb, kernels, "raw")
    assert ukdb.stat().st_size > 4 * MIB
    return kernels


def test_a_save_is_served_without_reading_the_other_rows_again(bulk, mnt, samples, ukdb):
    assert load(bulk[0], mnt / DATABASE) == bulk[0].code
    before = bytes_read(mnt.pid)
    for kernel in samples.many(2):
        save(ukdb, kernel)
        eventually(lambda: load(kernel, mnt / DATABASE) == kernel.code)
    assert bytes_read(mnt.pid) - before < ukdb.stat().st_size / 8


def test_a_large_database_shows_replaced_and_deleted_rows_too(bulk, mnt, samples, ukdb):
    assert load(bulk[0], mnt / DATABASE) == bulk[0].code
    make_store(ukdb, [samples.novel, bulk[0].but(code=samples.tuned)])
    eventually(lambda: load(bulk[0], mnt / DATABASE) == samples.tuned)
    with connect(ukdb) as db:
        db.execute("DELETE FROM kern_db WHERE kernel_args = ?", [bulk[1].args])
    eventually(lambda: not (mnt / bulk[1].path).exists())


def test_an_image_that_has_grown_by_saves_is_an_intact_database(mnt, samples, ukdb):
    rng = random.Random(0)
    kernels = [samples.conv.but(args=f" -D{rng.random()}" * rng.choice([1, 20, 90]), code=b"%d" % n)
               for n in range(900)]
    assert_holds(mnt / DATABASE, samples.system)
    for end in (450, 900):
        make_store(ukdb, kernels[end - 450:end], "raw")
        eventually(lambda: load(kernels[end - 1], mnt / DATABASE))
        assert_holds(mnt / DATABASE, samples.system + kernels[:end])
