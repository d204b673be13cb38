"""Seeded random operations give what a model gives. A failure prints the moves that led to it."""

import os
from contextlib import closing

import pytest

pytest.register_assert_rewrite("model_files", "model_kernels")

from model_files import FileModel  # noqa: E402
from model_kernels import KernelModel  # noqa: E402

pytestmark = pytest.mark.stress

LONG = os.environ.get("KDBFS_STRESS") == "1"


def seeds(quick, long):
    return pytest.mark.parametrize("seed", range(long if LONG else quick))


@seeds(2, 40)
def test_files_behave_as_in_an_ordinary_directory(mnt, ukdb, tmp_path, seed):
    with closing(FileModel(seed, mnt, ukdb, tmp_path / "twin")) as model:
        for _ in range(3):
            for _ in range(200):
                model.step()
            model.remount()


@seeds(1, 5)
def test_a_listing_holds_while_its_directory_changes(mnt, ukdb, tmp_path, seed):
    with closing(FileModel(seed, mnt, ukdb, tmp_path / "twin")) as model:
        model.list_while_changing(200)
        model.remount()


@seeds(2, 20)
def test_overrides_drafts_and_reverts_follow_the_model(mnt, store, ukdb, samples, seed):
    model = KernelModel(seed, mnt, store, ukdb, samples)
    for _ in range(2):
        for _ in range(5):
            for _ in range(8):
                model.step()
            model.compare_rows()
        model.remount()
