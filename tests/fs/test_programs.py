"""Real programs write onto a system kernel, an override, a new key and a plain path.

Each also runs in an ordinary directory, which gives the bytes to expect.
"""

import os
import shlex
import sys
from pathlib import Path

import pytest

from miopen import ignored_rows, live_rows, make_store
from support import attribute, read_files, run, tree_of

GPU_CC = "clang-19 -target amdgcn-amd-amdhsa -mcpu=gfx942 -O2"
SOURCE = Path(__file__).resolve().parents[1] / "fixtures/kernels" / "batched_transpose.cl"
PLAIN = "gfx942/mine/try.co"

# The last bytes arrive after the last close, and only the exit unmaps them.
MMAP_WRITER = """
import ctypes, mmap, os, sys
code = open(sys.argv[1], "rb").read()
fd = os.open(sys.argv[2], os.O_RDWR | os.O_CREAT | os.O_TRUNC, 0o644)
os.ftruncate(fd, len(code))
libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_void_p
start = libc.mmap(None, ctypes.c_size_t(len(code)), mmap.PROT_READ | mmap.PROT_WRITE,
                  mmap.MAP_SHARED, fd, ctypes.c_long(0))
os.close(fd)
ctypes.memmove(start, code, len(code))
"""

# Shell commands. $out is the path to write, $new a kernel, and $scratch an ordinary directory.
WRITERS = {
    "cp": 'cp "$new" "$out"',
    "cp-remove-destination": 'cp --remove-destination "$new" "$out"',
    "mv-within": 'cp "$new" gfx942/staged && mv gfx942/staged "$out"',
    "mv-across": 'cp "$new" "$scratch/staged" && mv "$scratch/staged" "$out"',
    "redirect": 'cat "$new" > "$out"',
    "redirect-in-parts": '(head -c 999 "$new"; tail -c +1000 "$new") > "$out"',
    "append-the-rest": 'head -c 999 "$new" > "$out" && tail -c +1000 "$new" >> "$out"',
    "dd-notrunc": 'dd if="$new" of="$out" bs=1000 conv=notrunc,fsync status=none',
    "install": 'install -m 644 "$new" "$out"',
    "tar": 'tar -cPf - --transform "s|.*|$out|" "$new" | tar -xf -',
    "rsync": 'rsync -aI "$new" "$out"',
    "clang": f'{GPU_CC} -o "$out" "$object"',
    "ld.lld": 'ld.lld-19 -shared -o "$out" "$object"',
    "mmap": f'{shlex.quote(sys.executable)} -ISc {shlex.quote(MMAP_WRITER)} "$new" "$out"',
}

# These change a file that is already there.
EDITORS = {
    "append": 'echo trailer >> "$out"',
    "dd-patch": 'printf patch | dd of="$out" bs=1 seek=700 conv=notrunc status=none',
    "truncate": 'truncate -s +5000 "$out"',
    "sed": 'sed -i s/amdhsa/AMDHSA/g "$out"',
    "llvm-objcopy": 'llvm-objcopy-19 --add-section .extra="$new" "$out"',
    "llvm-strip": 'llvm-strip-19 "$out"',
}


class Targets:
    """The four kinds of path, in a mount and in an ordinary directory with the same files."""

    def __init__(self, mount, store, ukdb, samples, scratch):
        override = samples.transpose.but(code=samples.spill.code)
        self.kernels = [samples.conv, override, samples.spill.but(args=samples.conv.args)]
        self.paths = [kernel.path for kernel in self.kernels] + [PLAIN]
        self.ukdb = make_store(ukdb, [override])
        self.mnt = mount(store, userdb=ukdb.parent)
        self.twin = scratch / "twin"
        self.variables = {"new": samples.file("tuned"), "scratch": scratch}
        for path, code in tree_of([*samples.system, override]).items():
            (self.twin / path).parent.mkdir(parents=True, exist_ok=True)
            (self.twin / path).write_bytes(code)
        self.run('mkdir "${out%/*}"', [PLAIN])

    def run(self, command, paths):
        script = f"for out; do {command} || exit; done"
        for top in (self.twin, self.mnt):
            result = run("bash", "-o", "pipefail", "-c", script, "bash", *paths, cwd=top,
                         env={**os.environ, "LC_ALL": "C", **self.variables})
            assert result.stderr == ""

    def fill_new_paths(self):
        self.run('cp "$new" "$out"', self.paths[2:])

    def live(self):
        return {(k.name, k.args): (self.twin / k.path).read_bytes() for k in self.kernels}

    def check(self, live, ignored):
        expected = read_files(self.twin)
        assert read_files(self.mnt) == expected
        self.mnt.stop()
        assert (live_rows(self.ukdb), ignored_rows(self.ukdb)) == (live, sorted(ignored))
        assert read_files(self.mnt.start()) == expected

    def check_all_live(self):
        self.check(self.live(), [(self.twin / PLAIN).read_bytes()])
        states = [attribute(self.mnt / path, "state") for path in self.paths]
        assert states == ["live", "live", "live", "plain"]


@pytest.fixture
def targets(mount, store, ukdb, samples, tmp_path):
    before = store.read_bytes()
    yield Targets(mount, store, ukdb, samples, tmp_path)
    assert store.read_bytes() == before


@pytest.mark.parametrize("program", WRITERS)
def test_a_program_writes_each_kind_of_path(targets, tmp_path, program):
    if "$object" in WRITERS[program]:
        targets.variables["object"] = tmp_path / "kernel.o"
        run(*GPU_CC.split(), "-cl-std=CL2.0", "-nogpulib", "-DVARIANT=1", "-c", SOURCE,
            "-o", targets.variables["object"])
    targets.run(WRITERS[program], targets.paths)
    assert all(targets.live()[k.name, k.args] != k.code for k in targets.kernels)
    targets.check_all_live()


@pytest.mark.parametrize("program", EDITORS)
def test_a_program_edits_each_kind_of_path_in_place(targets, program):
    targets.fill_new_paths()
    before = targets.live()
    targets.run(EDITORS[program], targets.paths)
    assert all(code != before[key] for key, code in targets.live().items())
    targets.check_all_live()


def test_truncate_that_cuts_kernels_leaves_what_miopen_loads(targets):
    targets.fill_new_paths()
    before = live_rows(targets.ukdb)
    targets.run('truncate -s 999 "$out"', targets.paths)
    targets.check(before, [(targets.twin / path).read_bytes() for path in targets.paths])


@pytest.mark.parametrize("command", [
    "cp -a", "cp -a --remove-destination", "rsync -aXI", "rsync -aXI --inplace",
])
def test_a_copy_from_another_mount_brings_the_keys(mnt, mount, ukdb, samples, tmp_path, command):
    kernels = [
        samples.conv.but(code=samples.tuned),
        samples.transpose.but(code=samples.conv.code),
        samples.novel,
        samples.spill.but(name="unheard_of.s.o", args="-Wa,-defsym,n='1 2' -mcpu=gfx942"),
    ]
    other = mount(make_store(tmp_path / "other" / "gfx942.kdb", kernels))
    (mnt / samples.transpose).write_bytes(samples.spill.code)
    assert run(*command.split(), other / "gfx942", mnt).stderr == ""
    assert live_rows(ukdb) == {(kernel.name, kernel.args): kernel.code for kernel in kernels}
    assert ignored_rows(ukdb) == []
    assert read_files(mnt.remount()) == tree_of(samples.system + kernels)
    assert [attribute(mnt / k, "args") for k in kernels] == [k.args for k in kernels]
