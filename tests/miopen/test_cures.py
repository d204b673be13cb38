"""Each fault makes the real MIOpen suffer, doctor names it, and its printed cure ends that."""

import bz2
import json
import os
import shutil
import tarfile
from contextlib import ExitStack

import pytest

from damage import update
from miopen import connect, make_store
from sandbox import STRANGER
from statfs import NFS, build_statfs
from support import noise, run

PROBLEM = "fp32:32"
# A cure may choose /var/tmp. And root passes every check of a file's rights, unless it gives that
# up. It keeps the other capabilities, which the compiler's sandbox needs.
CONFINED = ('mount --bind "$0" /var/tmp && exec setpriv --inh-caps=-all '
            '--bounding-set=-dac_override,-dac_read_search,-fowner,-setuid "$@"')


class Patient:
    """A node whose job is warm."""

    def __init__(self, machine, cleanup):
        self.machine, self.home, self.cleanup = machine, machine.home, cleanup
        machine.env.update(ROCM_PATH=machine.prefix, MIOPEN_DEBUG_ENFORCE_DEVICE="gfx942",
                           MIOPEN_DEVICE_CU=304, PATH=f"{machine.kdb.parent}:{machine.env['PATH']}")
        for _ in range(2):
            machine.bare([PROBLEM])
        (self.database,) = self.home.rglob("*.ukdb")
        (self.records,) = self.home.rglob("*.ufdb.txt")
        self.kernels = machine.saved_kernels()
        self.store = machine.system_directory / "gfx942130.kdb"
        self.needs_store = False
        (machine.top / "var-tmp").mkdir()

    def call(self, *command, **variables):
        return self.machine.call("unshare", "--mount", "sh", "-c", CONFINED,
                                 self.machine.top / "var-tmp", *command, check=False, **variables)

    def job(self, problem=PROBLEM, **variables):
        """What it suffers, and its log."""
        job = self.call(self.machine.client, problem, **variables)
        # Debian's build says so in every run.
        complaints = [line for line in job.stderr.splitlines() if "Path to assembler" not in line]
        return {name for name, shows in [
            ("fails", job.returncode), ("compiles", job.compilations),
            ("searches", job.launches > 1), ("complains", complaints)] if shows}, job.stderr

    def doctor(self, *arguments):
        return json.loads(self.call("kdb", "doctor", "--json", *arguments).stdout)

    def read_log(self, text):
        (self.machine.top / "job.log").write_text(text)
        report = self.doctor("--log", self.machine.top / "job.log")
        return {remark["kind"]: remark for remark in report["findings"] + report["notes"]}

    def paste(self, cure):
        result = self.call("sh", "-c", f"{cure} && printf '\\0\\0' && env -0")
        assert result.returncode == 0, result.stderr
        settings = result.stdout.rpartition("\0\0")[2].split("\0")
        env = {name: value for name, value in self.machine.env.items() if "MIOPEN_" not in name}
        self.machine.env = env | dict(s.split("=", 1) for s in settings if s.startswith("MIOPEN_"))

    def recovers(self, kind, symptom, logged=None, problem=PROBLEM, warm=True):
        """`logged` is doctor's kind for what MIOpen prints. Unless `warm`, the cure cannot bring
        back all that the job needs, so that is first worked out once more."""
        symptoms, log = self.job(problem)
        assert symptom in symptoms, log
        said = self.read_log(log)
        assert not logged or logged in said, log
        assert not {"log-error", "log-warning"} & set(said), log
        # What the job has compiled would make up for the store.
        if self.needs_store:
            shutil.rmtree(self.home / ".cache", ignore_errors=True)
        (finding,) = self.doctor()["findings"]
        assert finding["kind"] == kind
        self.paste(finding["cure"])
        assert self.doctor()["findings"] == []
        for _ in range(0 if warm else 2):
            assert "fails" not in self.job(problem)[0]
        assert self.job(problem)[0] == set()

    def install(self, kernels=None, **options):
        """From now on only the system store has kernels."""
        shutil.rmtree(self.home / ".cache")
        self.needs_store = True
        return make_store(self.store, kernels or self.kernels, **options)

    def mount(self, *arguments):
        run("mount", *arguments)
        self.cleanup.callback(run, "umount", arguments[-1])


@pytest.fixture
def patient(machine):
    with ExitStack() as cleanup:
        yield Patient(machine, cleanup)


def test_a_warm_node_with_no_store_is_healthy_and_miopen_is_silent(patient):
    assert patient.job()[0] == set()
    report = patient.doctor()
    assert report["findings"] == []
    assert "1 problem searched, 1 ended on a naive solver" in [n["text"] for n in report["notes"]]
    patient.install().unlink()
    assert patient.job()[0] == {"compiles"}


@pytest.mark.parametrize("kind, name", [("other-cu", "gfx942e4.kdb"),
                                        ("other-name", "gfx942 .kdb")])
def test_a_store_under_another_name(patient, kind, name):
    patient.install().rename(patient.store.with_name(name))
    patient.recovers(kind, "compiles")


def test_a_store_that_is_only_there_compressed(patient):
    patient.store.with_suffix(".kdb.bz2").write_bytes(bz2.compress(patient.install().read_bytes()))
    patient.store.unlink()
    patient.recovers("only-compressed", "compiles")


@pytest.mark.parametrize("kind", ["compressed", "archive", "pack"])
def test_a_wrapped_store_under_the_stores_name(patient, kind):
    store, wrapped = patient.install(), patient.machine.top / "wrapped.kdbz"
    if kind == "compressed":
        wrapped.write_bytes(bz2.compress(store.read_bytes()))
    elif kind == "archive":
        with tarfile.open(wrapped, "w:gz") as archive:
            archive.add(store, "db/gfx942.kdb")
    else:
        patient.call("kdb", "pack", store, "-o", wrapped, "--level", 1)
    wrapped.rename(store)
    patient.recovers(kind, "fails", "log-wrong-file")


@pytest.mark.parametrize("kind", ["tuning", "not-a-store"])
def test_another_file_that_hides_the_store(patient, kind):
    patient.install().rename(patient.store.with_name("gfx942.kdb"))
    if kind == "tuning":
        with connect(patient.store, "rwc") as db:
            db.executescript("CREATE TABLE config(id); CREATE TABLE perf_db(id)")
    else:
        patient.store.write_bytes(noise(4096))
    patient.recovers(kind, "fails", "log-wrong-file")


@pytest.mark.parametrize("kind", ["too-small", "no-kernels", "windows-store", "other-arch"])
def test_a_useless_store_that_hides_the_good_one(patient, samples, kind):
    patient.install().rename(patient.store.with_name("gfx942.kdb"))
    patient.store.write_bytes(b"404" if kind == "too-small" else b"")
    if kind != "too-small":
        make_store(patient.store, {
            "no-kernels": [], "windows-store": [k.but(name=f"{k.name}bj") for k in patient.kernels],
            "other-arch": [samples.kernel("spill", "gfx90a")]}[kind])
    patient.recovers(kind, "compiles")


@pytest.mark.parametrize("kind", ["broken-link", "pointer"])
def test_a_name_with_no_store_behind_it(patient, kind):
    patient.install().rename(patient.store.with_name("gfx942e4.kdb"))
    if kind == "pointer":
        patient.store.write_text("version https://git-lfs.github.com/spec/v1\nsize 2080768\n")
    else:
        patient.store.symlink_to("gone")
    patient.recovers(kind, "compiles")


def test_a_store_with_a_bad_page(patient):
    with open(patient.install(), "r+b") as file:
        file.seek(-3 * 4096, os.SEEK_END)
        file.write(b"\xff" * 4096)
    patient.recovers("damaged", "fails", "log-bad-row", warm=False)


def test_a_ranks_cache_that_is_wiped(patient):
    cache = patient.database.parent
    rank = shutil.copytree(cache, patient.machine.scratch / "rank0" / cache.name)
    patient.install().unlink()
    patient.recovers("rank-caches", "compiles")
    shutil.rmtree(rank)
    assert patient.job()[0] == set()


def test_keys_that_end_in_a_target_id(patient):
    patient.install([kernel.but(args=f"{kernel.args}:xnack-") for kernel in patient.kernels])
    patient.recovers("target-id", "compiles")


def test_the_schema_of_early_2020(patient):
    patient.install(schema="early-2020")
    patient.recovers("old-schema", "fails", "log-wrong-table")


def test_a_store_that_cannot_be_read(patient):
    patient.install().chmod(0)
    patient.recovers("unreadable", "compiles")


def test_a_wal_store_in_a_directory_that_cannot_be_written(patient):
    patient.install(wal=True).parent.chmod(0o555)
    patient.recovers("wal", "fails", "log-unwritable")


def test_a_store_of_another_release_and_the_log_that_shows_it(patient):
    for _ in range(2):
        patient.machine.bare(["fp16:32"])
    old = [k.but(args=k.args.replace("-DMIOPEN_USE_FP32=", "-DUSE_FP32="))
           for k in patient.machine.saved_kernels()]
    patient.install(old)
    symptoms, log = patient.job(MIOPEN_LOG_LEVEL=6)
    said = patient.read_log(log)
    assert "compiles" in symptoms and said["log-keys"]["text"] == "0 kernels loaded, 1 compiled"
    assert "only the job has -DMIOPEN_USE_FP32=1; only the store has -DUSE_FP32=1" in (
        said["log-miss"]["text"])
    patient.records.unlink()
    for problem in (PROBLEM, "fp16:32"):
        assert "compiles" in patient.job(problem)[0]
    (finding,) = patient.doctor()["findings"]
    assert finding["kind"] == "stale-store" and "-DMIOPEN_USE_FP32" in finding["cause"]
    # No package fits Debian's build, so the cure only takes the store away.
    patient.paste(finding["cure"])
    assert patient.doctor()["findings"] == [] and not patient.store.exists()


def test_a_user_row_with_a_wrong_md5(patient, samples):
    make_store(patient.database, [samples.spill])
    for kernel in patient.kernels:
        update(patient.database, kernel, "kernel_hash = lower(hex(zeroblob(16)))")
    patient.recovers("cache-bad-row", "fails", "log-bad-row", warm=False)


def test_a_user_database_that_is_cut_off(patient):
    os.truncate(patient.database, 9000)
    patient.recovers("cache-damaged", "fails", "log-damaged", warm=False)


def test_an_override_in_a_file_that_miopen_never_opens(patient):
    patient.database.rename(patient.database.with_name("gfx942.ukdb"))
    patient.recovers("override-misplaced", "compiles")


@pytest.mark.parametrize("kind", ["cache-mode", "cache-owner", "tuning-mode", "tuning-owner"])
def test_a_directory_or_a_file_that_cannot_be_written(patient, kind):
    path = patient.database if kind.startswith("cache") else patient.records
    if kind.endswith("mode"):
        path.chmod(0o444)
    else:
        os.chown(path, STRANGER, STRANGER)
    patient.recovers(kind, "complains", "log-unwritable", problem="fp16:32", warm=False)
    assert patient.job()[0] == set()


def test_a_read_only_home(patient):
    patient.mount("--bind", "-o", "ro", patient.home, patient.home)
    patient.recovers("cache-read-only", "fails", "log-unwritable")


@pytest.mark.parametrize("kind", ["tuning-read-only", "tuning-full", "tuning-blocked"])
def test_a_tuning_directory_that_takes_no_record(patient, kind):
    tuning = patient.records.parent
    if kind == "tuning-read-only":
        patient.mount("--bind", "-o", "ro", tuning, tuning)
    elif kind == "tuning-full":
        patient.mount("-t", "tmpfs", "-o", "size=4k", "tmpfs", tuning)
        (tuning / "data").write_bytes(b"x")
    else:
        shutil.rmtree(tuning)
        tuning.touch()
    for _ in range(2):
        patient.job("fp32:16")
    patient.recovers(kind, "searches", problem="fp32:16", warm=False)


def test_a_home_that_cannot_be_made(patient):
    patient.machine.env["HOME"] = "/proc/nobody"
    patient.recovers("no-home", "fails", "log-unwritable", warm=False)


def test_a_file_in_the_caches_place(patient):
    shutil.rmtree(patient.home / ".cache")
    (patient.home / ".cache").touch()
    patient.recovers("cache-blocked", "fails", "log-unwritable", warm=False)


def test_a_full_disk(patient):
    kept = shutil.copytree(patient.home, patient.machine.top / "kept")
    patient.mount("-t", "tmpfs", "-o", "size=2m", "tmpfs", patient.home)
    shutil.copytree(kept, patient.home, dirs_exist_ok=True)
    run("cp", "/dev/zero", patient.home / "data", check=False)
    patient.recovers("cache-full", "fails")


def test_a_network_home_whose_stand_in_another_user_has_taken(patient):
    machine = patient.machine
    machine.env.update(LD_PRELOAD=build_statfs(machine.top / "nfs.so", NFS, patient.home),
                       ASAN_OPTIONS=machine.env["ASAN_OPTIONS"] + ":verify_asan_link_order=0")
    machine.scratch.chmod(0o1777)
    for path in (patient.database, patient.records):
        os.chown(shutil.copy(path, machine.scratch), STRANGER, STRANGER)
    patient.recovers("cache-shared", "fails", problem="fp16:32", warm=False)


@pytest.mark.parametrize("kind, symptom, name, value", [
    ("cache-disabled", "compiles", "MIOPEN_DISABLE_CACHE", 1),
    ("search-forced", "searches", "MIOPEN_FIND_ENFORCE", 3),
    ("search-forced", "searches", "MIOPEN_FIND_MODE", "NORMAL"),
    ("search-forced", "searches", "MIOPEN_DEBUG_DISABLE_FIND_DB", 1),
    ("variable-invalid", "fails", "MIOPEN_FIND_MODE", "QUICK"),
])
def test_a_harmful_variable(patient, kind, symptom, name, value):
    patient.machine.env[name] = value
    patient.recovers(kind, symptom)


def test_a_misspelt_variable(patient):
    patient.machine.env["MIOPEN_USER_DB"] = patient.records.parent.rename(patient.home / "volume")
    patient.recovers("variable-misspelt", "searches")


@pytest.mark.parametrize("spoil, symptom, warm", [
    (lambda line: bytes(700) + b"\nhalf a line\n" + line, "complains", True),
    (lambda line: line[:-9] + b"\n", "fails", False),
], ids=["junk", "cut"])
def test_bad_find_records(patient, spoil, symptom, warm):
    patient.records.write_bytes(spoil(patient.records.read_bytes()))
    patient.recovers("records-damaged", symptom, "log-bad-record", warm=warm)


@pytest.mark.parametrize("variables", [{"MIOPEN_LOG_LEVEL": 6}, {"KDBFS_LOG": 1}], ids=str)
def test_hits_under_the_preloaded_library_count(patient, mount, variables):
    mnt = mount(patient.database.rename(patient.machine.top / "gfx942.kdb"))
    job = patient.machine.bare([PROBLEM], LD_PRELOAD=patient.machine.preload,
                               KDBFS_MOUNT=mnt.point, **variables)
    assert patient.read_log(job.stderr)["log-keys"]["text"] == "1 kernel loaded, 0 compiled"
    found = patient.call("kdb", "find", mnt.source, "--log", patient.machine.top / "job.log")
    assert found.stdout.strip() in [kernel.path for kernel in patient.kernels]
