"""MIOpen's two ways into `.miopen`: its file cache's protocol, and queries on a computed store."""

import os
import secrets

from miopen import connect, md5

SELECT = ("SELECT kernel_blob, kernel_hash, uncompressed_size FROM kern_db "
          "WHERE (kernel_name = CAST(? AS TEXT)) AND (kernel_args = CAST(? AS TEXT))")
DATABASE = ".miopen/db/gfx942130.kdb"
CACHE = ".miopen/cache/gfx942"


def cache_name(kernel):
    """Relative to the arch's cache directory."""
    return f"{md5(os.fsencode(f'{kernel.arch}:{kernel.args}'))}/{kernel.name}"


def cache_path(mount, kernel):
    return mount / ".miopen/cache" / kernel.arch / cache_name(kernel)


def cache_tree_of(kernels):
    """What read_files gives for an arch's cache directory with just these kernels."""
    return {cache_name(kernel): kernel.code for kernel in kernels}


def save_to_cache(mount, kernel, prefix="", with_args=False):
    """A file-cache MIOpen's save. It never tells the args; the preloaded library does."""
    path = cache_path(mount, kernel)
    temporary = path.parent.with_name(prefix + "-".join(secrets.token_hex(2) for _ in range(4)))
    temporary.write_bytes(kernel.code)
    if with_args:
        os.setxattr(temporary, "user.kdb.args", os.fsencode(kernel.args))
    path.parent.mkdir(exist_ok=True)
    temporary.rename(path)


def select(db, kernel):
    return db.execute(SELECT, (os.fsencode(kernel.name), os.fsencode(kernel.args))).fetchone()


def raw_row(code):
    return code, md5(code), 0


def assert_intact(db):
    assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def assert_holds(path, kernels):
    """The database is intact, and has these kernels and no other, as raw blobs."""
    with connect(path, "ro") as db:
        db.execute("BEGIN")  # Spares each query its locks.
        assert_intact(db)
        for route in ("NOT INDEXED", "INDEXED BY idx_kern_db"):
            keys = db.execute(f"SELECT kernel_name, kernel_args FROM kern_db {route}").fetchall()
            assert len(keys) == len(kernels)
            assert set(keys) == {(kernel.name, kernel.args) for kernel in kernels}
        wrong = [kernel for kernel in kernels if select(db, kernel) != raw_row(kernel.code)]
        assert wrong == []
