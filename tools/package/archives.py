"""Tarballs and wheels whose bytes depend only on their files' names, contents and one date."""

import base64
import gzip
import hashlib
import io
import stat
import tarfile
import time
import zipfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

ZIP_EPOCH = 315532800  # 1980, before which a zip file has no dates


@dataclass(frozen=True)
class File:
    data: bytes
    mode: int = 0o644


Tree = dict[str, File]


def read_tree(top: Path) -> Tree:
    return {path.relative_to(top).as_posix():
            File(path.read_bytes(), 0o755 if path.stat().st_mode & stat.S_IXUSR else 0o644)
            for path in top.rglob("*") if path.is_file()}


def below(directory: str, tree: Tree) -> Tree:
    return {f"{directory}/{name}": file for name, file in tree.items()}


def write_tarball(path: Path, tree: Tree, date: int) -> None:
    directories = {str(parent) for name in tree for parent in PurePosixPath(name).parents} - {"."}
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for name in sorted({*directories, *tree}):
            file = tree.get(name, File(b"", 0o755))
            member = tarfile.TarInfo(name)
            member.type = tarfile.REGTYPE if name in tree else tarfile.DIRTYPE
            member.size, member.mode, member.mtime = len(file.data), file.mode, date
            archive.addfile(member, io.BytesIO(file.data))
    path.write_bytes(gzip.compress(packed.getvalue(), mtime=0))


def record_line(name: str, file: File) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(file.data).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(file.data)}\n"


def write_wheel(path: Path, tree: Tree, record: str, date: int) -> None:
    """`record` is the name of the RECORD file, which is added."""
    files = sorted(tree.items())
    listing = "".join(record_line(*item) for item in files) + f"{record},,\n"
    with zipfile.ZipFile(path, "w") as archive:
        for name, file in [*files, (record, File(listing.encode()))]:
            member = zipfile.ZipInfo(name, time.gmtime(max(date, ZIP_EPOCH))[:6])
            member.external_attr = (stat.S_IFREG | file.mode) << 16
            archive.writestr(member, file.data, zipfile.ZIP_DEFLATED, 9)
