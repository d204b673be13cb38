"""rocFFT's kernel store, written with no code of ours."""

import hashlib
import sqlite3
from contextlib import closing

SCHEMA = """CREATE TABLE IF NOT EXISTS cache_v1 (
    kernel_name TEXT NOT NULL, arch TEXT NOT NULL, hip_version INTEGER NOT NULL,
    generator_sum BLOB NOT NULL, code BLOB NOT NULL, timestamp INTEGER NOT NULL,
    PRIMARY KEY (kernel_name, arch, hip_version, generator_sum))"""

NAME = "fft_rtc_fwd_len64_sp_ip_CI"


def save(path, code, name=NAME, arch="gfx942", version=60200, checksum=b"\x01\xfe"):
    """Stores a kernel, and returns its path in the tree."""
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(SCHEMA)
        db.execute("INSERT OR REPLACE INTO cache_v1 VALUES (?, ?, ?, ?, ?, 1700000000)",
                   (name, arch, version, checksum, code))
    base = arch.split(":")[0]
    args = f"arch={arch} hip_version={version} generator_sum={checksum.hex().upper()}"
    return f"{base}/rocFFT/{name}.{hashlib.md5(f'{base}:{args}'.encode()).hexdigest()[:12]}.co"
