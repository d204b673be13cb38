"""What kdb suggests for a SOURCE that is not there."""

from kdb_command import kdb_fixture  # noqa: F401


def test_a_mistyped_source_gets_the_nearest_path(kdb, store, tmp_path):
    for typed in (store.with_name("gfx924.kdb"), tmp_path / "sytsem/gfx942.kdb"):
        assert f"did you mean '{store}'?" in kdb("ls", typed, status=1).stderr
    assert "did you mean" not in kdb("ls", store.with_name("other.kdb"), status=1).stderr
