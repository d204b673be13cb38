"""Fixtures for the tests that mount kdbfs.

KDBFS_BUILD names the directory with the programs, and KDBFS_KERNELS the one with the sample code
objects. `make mount-test` sets both.
"""

import os
import signal
from contextlib import ExitStack
from pathlib import Path

import pytest

pytest.register_assert_rewrite("clinic", "driver", "pages", "released", "sandbox", "support")

from driver import Mount, clean_environment, sanitizer_reports  # noqa: E402
from miopen import Kernel, make_store  # noqa: E402
from sandbox import Sandbox  # noqa: E402


# These are about bad input, where each case takes its own path through the product.
BAD_INPUT = ("kdb/", "fs/test_damage.py", "fs/test_hostile_keys.py", "fs/test_wrong_input.py")


def pytest_configure():
    """Programs inherit an ignored signal, as from nohup or a background job, but not a handler."""
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def pytest_addoption(parser):
    parser.addoption("--first-cases", action="store_true",
                     help="run only the first case of each test, except for those on bad input")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--first-cases"):
        firsts = {item.nodeid.partition("[")[0]: item for item in reversed(items)}.values()
        chosen = {*firsts, *(item for item in items if item.nodeid.startswith(BAD_INPUT))}
        config.hook.pytest_deselected(items=[item for item in items if item not in chosen])
        items[:] = [item for item in items if item in chosen]


def directory_from(variable):
    if not os.environ.get(variable):
        pytest.fail(f"{variable} is not set; run `make mount-test`", pytrace=False)
    return Path(os.environ[variable]).resolve()


class Samples:
    """The sample code objects, and keys for them in the style of MIOpen's."""

    def __init__(self, directory):
        self.directory = directory
        self.conv = self.kernel("naive_conv")
        self.transpose = self.kernel("batched_transpose")
        self.spill = self.kernel("spill")
        self.tuned = self.code("tuned")
        self.new_conv = self.code("new_conv")  # It has the entry point of `conv`.
        self.system = [self.conv, self.transpose, self.spill]
        # A key that `system` lacks, in a solver directory that it has.
        self.novel = self.conv.but(args=" -DNOVEL=1 -mcpu=gfx942", code=self.tuned)

    def file(self, name, arch="gfx942"):
        return self.directory / arch / f"{name}.co"

    def code(self, name, arch="gfx942"):
        return self.file(name, arch).read_bytes()

    def kernel(self, name, arch="gfx942"):
        args = f" -DMIOPEN_USE_FP32=1  -DSAMPLE={name} -mcpu={arch}"
        return Kernel(f"{name}.cpp.o", args, self.code(name, arch), arch)

    def many(self, count, padding=0):
        """Kernels that differ in key, size and content, each a whole ELF file."""
        return [
            self.conv.but(
                args=f" -DN={n} {'-DPAD ' * (padding // 6)}-mcpu=gfx942",
                code=self.conv.code + b"%d." % n * (1 + n % 7),
            )
            for n in range(count)
        ]


@pytest.fixture(scope="session")
def kdbfs():
    """The driver's path."""
    program = directory_from("KDBFS_BUILD") / "kdbfs"
    if not os.access(program, os.X_OK):
        pytest.fail(f"{program} is not built; run `make`", pytrace=False)
    if not os.access("/dev/fuse", os.R_OK | os.W_OK):
        pytest.fail("the mount tests need read and write access to /dev/fuse", pytrace=False)
    return program


@pytest.fixture(scope="session")
def samples():
    return Samples(directory_from("KDBFS_KERNELS"))


@pytest.fixture
def harness_directory(tmp_path_factory):
    """For logs and mount points, so that `tmp_path` holds only what a test puts there."""
    return tmp_path_factory.mktemp("harness")


@pytest.fixture
def environment(harness_directory):
    """For any program of ours: an empty HOME, and a sanitizer's report fails the test."""
    home, reports = harness_directory / "home", harness_directory / "reports"
    home.mkdir()
    reports.mkdir()
    yield clean_environment(home, reports)
    found = sanitizer_reports(reports)
    assert not found, "\n".join(found)


@pytest.fixture
def new_mount(kdbfs, environment, harness_directory):
    """Like `mount`, but does not start the driver."""
    mounts = []

    def finish(mount):
        try:
            mount.stop()
        finally:
            if mount.log_path.exists():
                print(f"log of {mount.point}:\n{mount.log}")

    def make(source, *, point=None, env=None, cwd=None, **options):
        name = f"mnt{len(mounts)}"
        merged = {k: str(v) for k, v in {**environment, **(env or {})}.items() if v is not None}
        mounts.append(Mount(kdbfs, source, point or harness_directory / name, options, merged,
                            harness_directory / f"{name}.log", cwd))
        cleanup.callback(finish, mounts[-1])
        return mounts[-1]

    with ExitStack() as cleanup:
        yield make


@pytest.fixture
def mount(new_mount):
    """mount(source, userdb=..., cu=304, ro=True, env={...}) gives a running driver.Mount.

    `source` is a path, a list of paths, or SOURCE as a string. None in `env` unsets a variable.
    """
    return lambda source, **options: new_mount(source, **options).start()


@pytest.fixture
def refused(new_mount):
    """Takes the arguments of `mount`, which must fail cleanly, and returns the message."""
    def attempt(source, *, status=1, **options):
        mount = new_mount(source, **options)
        mount.launch()
        assert not mount.entry(), f"it is mounted:\n{mount.log}"
        assert mount.reap() == status, mount.log
        return mount.log

    return attempt


@pytest.fixture
def store(tmp_path, samples):
    """A system store that holds `samples.system`."""
    return make_store(tmp_path / "system" / "gfx942.kdb", samples.system)


@pytest.fixture
def ukdb(tmp_path):
    """Where `mnt` keeps its gfx942 rows. Neither it nor its directory exists at first."""
    return tmp_path / "user" / "gfx942130.ukdb"


@pytest.fixture
def mnt(mount, store, ukdb):
    """A writable mount of `store`, which must come out of the test untouched."""
    before = store.read_bytes()
    running = mount(store, userdb=ukdb.parent, cu=304)
    yield running
    running.stop()
    assert store.read_bytes() == before
    assert os.listdir(store.parent) == [store.name]


@pytest.fixture
def sandbox(kdbfs):
    """A private machine for tests that need root, another user, or a daemon."""
    with Sandbox.open(kdbfs) as box:
        yield box


@pytest.fixture
def public_store(sandbox, samples):
    """Like `store`, but where each of the sandbox's users can read it."""
    return make_store(sandbox.top / "system" / "gfx942.kdb", samples.system)
