"""Which MIOpen a job loads and where that keeps its files, as doctor, auto and kdb run see it."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from clinic import clinic_fixture  # noqa: F401
from launcher import kdb_fixture  # noqa: F401
from miopen import make_store
from statfs import GPFS, NFS, build_statfs
from support import run

SITE = "lib/python{}.{}/site-packages".format(*sys.version_info)
WHOLE = ["MIOPEN_USER_DB_PATH", "MIOPEN_DISABLE_CACHE", "`kernel_blob` BLOB NOT NULL"]


def compile_c(output, source, *options):
    output.parent.mkdir(parents=True, exist_ok=True)
    run("cc", "-xc", "-", "-xnone", "-o", output, "-Wl,--no-as-needed", *options, input=source)
    return output


def library(path, *strings, links=()):
    """A library that holds nothing but these constants."""
    return compile_c(path, "const char text[] = {};".format(
        " ".join(f'"{text}\\0"' for text in strings or ["-"])),
        "-shared", f"-Wl,-soname,{path.name}", *links)


def release(prefix, version, *more):
    return library(prefix / "lib/libMIOpen.so.1", f", MIOpen version {version}", *WHOLE, *more)


def venv(path):
    (path / "bin").mkdir(parents=True)
    (path / "bin/python").symlink_to(sys.executable)
    (path / "pyvenv.cfg").write_text("include-system-site-packages = false\n")
    return path / SITE


def subjects(report):
    return {remark["kind"]: remark["subject"] for remark in report["notes"] + report["findings"]}


def doctor(kdb, *words, **variables):
    """Each remark's subject, by its kind. None unsets a variable."""
    env = {name: str(value) for name, value in {**kdb.env, **variables}.items()
           if value is not None}
    return subjects(json.loads(run(kdb.program, "doctor", "--json", *words, env=env,
                                   check=False).stdout))


def prefix_of(found):
    assert found["system-directory"] == str(
        Path(found["library"]).resolve().parents[1] / "share/miopen/db")
    return Path(found["library"]).parents[1]


def test_amds_wheels_are_chosen_by_family_then_by_gpu_with_or_without_torch(kdb, samples):
    site = venv(kdb.top / "venv")
    kdb.env["VIRTUAL_ENV"] = str(kdb.top / "venv")
    instinct, radeon, apu = (kdb.install("stock", site / f"_rocm_sdk_libraries_{name}")
                             for name in ("gfx94X_dcgpu", "gfx110X_all_nightly", "gfx1151"))
    (site / "rocm_sdk").mkdir()
    (site / "rocm_sdk/_dist_info.py").write_text(
        'DEFAULT_TARGET_FAMILY: str = "DEFAULT"\nDEFAULT_TARGET_FAMILY = \'gfx1151\'\n')
    assert prefix_of(doctor(kdb)) == apu
    assert prefix_of(doctor(kdb, MIOPEN_DEVICE_ARCH="gfx942")) == instinct
    (site / "torch/lib").mkdir(parents=True)
    assert prefix_of(doctor(kdb, HSA_OVERRIDE_GFX_VERSION="11.0.1")) == radeon
    assert prefix_of(doctor(kdb, MIOPEN_DEVICE_ARCH="gfx1151",
                            ROCM_SDK_TARGET_FAMILY="gfx94X-dcgpu")) == instinct

    multi_arch = kdb.install("stock", site / "_rocm_sdk_libraries")
    make_store(multi_arch / "share/miopen/db/gfx942.kdb", samples.system)
    assert kdb.finds(kdb.top / "venv/bin/python", "-c", "") == multi_arch
    assert len(kdb("ls", "auto").stdout.splitlines()) == len(samples.system)
    report = json.loads(kdb("doctor", "--json", "--expect", "gfx1100_48.kdb", check=False).stdout)
    assert [note["text"] for note in report["notes"] if note["kind"] == "other-gpus"] == [
        "has stores that are not for gfx1100: gfx942.kdb"]


def test_spack_and_conda_are_found_by_what_activates_them(kdb):
    spack, conda = kdb.install("stock", kdb.top / "miopen-hip-x7"), kdb.install("stock")
    assert prefix_of(doctor(kdb, CMAKE_PREFIX_PATH=f"{kdb.top}/.:{spack}/.")) == spack
    assert prefix_of(doctor(kdb, CONDA_PREFIX=conda)) == conda
    assert kdb.finds("nice", "-n", "1", spack / "bin/client", "gfx942", "304", "0") == spack
    assert kdb.finds("env", f"LD_PRELOAD={conda}/lib/libMIOpen.so", spack / "bin/client", "gfx942",
                     "304", "0") == conda


def test_launchers_choose_their_own_environment(kdb):
    """The launchers run nothing: the answer comes from the command line alone."""
    for name in ("uv", "conda"):
        (kdb.top / "bin").mkdir(exist_ok=True)
        (kdb.top / "bin" / name).symlink_to(shutil.which("true"))
    project = kdb.top / "project"
    own, named, active, conda = (kdb.install("stock", venv(path) / "torch") for path in (
        project / ".venv", project / "other", kdb.top / "active", kdb.top / "envs/job"))
    (project / "member").mkdir()
    for directory in (project, project / "member"):
        (directory / "pyproject.toml").touch()
    kdb.env.update(PATH=f"{kdb.top}/bin:{kdb.env['PATH']}", VIRTUAL_ENV=str(kdb.top / "active"))
    uv = ["uv", "run", "--project", project]

    assert kdb.finds(*uv, "python3", "train.py", "--active") == own
    assert kdb.finds("nice", "uv", f"--directory={project}/member", "run", "train.py") == own
    assert kdb.finds("env", "UV_PROJECT_ENVIRONMENT=other", *uv, "train.py") == named
    assert kdb.finds(*uv, "--active", "train.py") == active
    assert kdb.finds("conda", "run", "-n", "job", "python3", "train.py") == conda
    line = kdb("run", "--no-fuse", "uv", "run", "train.py", cwd=project / "member").stderr
    assert f"build {own}/" in line


def test_the_system_directory_is_two_levels_above_the_real_file(kdb):
    usr = kdb.top / "usr"
    (usr / "share/miopen/db").mkdir(parents=True)
    debian = library(usr / "lib/x86_64-linux-gnu/libMIOpen.so.1.0", "HIP.3_4_0_")
    fedora = library(usr / "lib64/libMIOpen.so.1", "HIP.3_4_0_")
    (usr / "lib/libMIOpen.so").symlink_to(debian)
    for path, prefix in [(debian, usr / "lib"), (usr / "lib/libMIOpen.so", usr / "lib"),
                         (fedora, usr)]:
        assert doctor(kdb, "--miopen", path)["system-directory"] == f"{prefix}/share/miopen/db"


def test_a_wrapper_is_known_by_the_private_library_behind_it(kdb):
    lib = kdb.top / "rocm/lib"
    for version in ("3.6.0.a", "3.6.0.b"):
        private = library(lib / "libMIOpen_private.so.1", f", MIOpen version {version}")
        wrapper = library(lib / "libMIOpen.so.1", links=[private])
        assert Path(doctor(kdb, "--miopen", wrapper)["user-cache"]).name == version
        kdb("run", "--no-fuse", "--miopen", wrapper, "true")
    assert len(os.listdir(kdb.users)) == 2


def test_the_version_is_read_from_either_string_or_else_the_header(kdb):
    path = kdb.top / "lib/libMIOpen.so.1"
    for strings, version in [
        (["HIP.fdb.txt", "HIP.3_4_H", "HIP.2_6_0_8145-rocm-rel-3.7"], "2.6.0.8145-rocm-rel-3.7"),
        ([", MIOpen version 3.00.0.f9"], "3.0.0.f9"),
        ([", MIOpen version 3.1.0./../x"], "miopen"),
    ]:
        found = doctor(kdb, "--miopen", library(path, *strings))
        assert Path(found["user-cache"]).name == version
    for directory in ("include/miopen", "share/miopen/db"):
        (kdb.top / directory).mkdir(parents=True)
    (kdb.top / "include/miopen/version.h").write_text("".join(
        f"#define MIOPEN_VERSION_{part}\n" for part in ("MAJOR 3", "MINOR 5", "PATCH 2", "TWEAK")))
    assert Path(doctor(kdb, "--miopen", path)["user-cache"]).name == "3.5.2."
    # The scan takes long strides, so try every alignment.
    banner = b", MIOpen version 3.4.0.\0"
    image = library(path, "x" * 64).read_bytes()
    for shift in range(16):
        path.write_bytes(image.replace(b"x" * 64, (b"x" * shift + banner).ljust(64, b"x")))
        assert Path(doctor(kdb, "--miopen", path)["user-cache"]).name == "3.4.0."


@pytest.mark.parametrize("variant, kinds", [
    ("file-cache", {"file-cache", "cannot-attach"}), ("no-cache", {"no-cache", "can-attach"}),
])
def test_builds_that_open_no_store_are_told_apart(kdb, variant, kinds):
    found = doctor(kdb, "--miopen", kdb.install(variant) / "lib/libMIOpen.so")
    assert kinds <= set(found) and "no-store" not in found


@pytest.mark.parametrize("version, more, custom, network, homeless", [
    ("2.20.0.", [], "", "{home}/.cache/miopen/2.20.0.", "/tmp"),
    ("2.20.0.", ["Filesystem type at '"], "", "{tmp}", "{tmp}"),
    ("3.4.0.", [], "", "{tmp}", "{tmp}"),
    ("3.5.1.", ["N6miopen17FilesystemCheckerE"], "3.5.1.", "{tmp}/.cache/miopen/3.5.1.", "{tmp}"),
    ("3.5.2.", [], "3.5.2.", "{tmp}/.cache/miopen/3.5.2.", "{tmp}"),
], ids=["5.6", "5.7", "6.4", "late-7.x", "2026"])
@pytest.mark.preloads
def test_each_era_has_its_own_cache_directory(kdb, version, more, custom, network, homeless):
    release(kdb.top / "rocm", version, *more)
    home = Path(kdb.env["HOME"])
    kdb.env.update(ROCM_PATH=str(kdb.top / "rocm"), XDG_CACHE_HOME=str(kdb.top),
                   ASAN_OPTIONS=kdb.env["ASAN_OPTIONS"] + ":verify_asan_link_order=0")
    for other in (home / ".cache/miopen/9.9.9.", home / "mine/9.9.9."):
        make_store(other / "gfx942130.ukdb")

    def cache(**variables):
        return doctor(kdb, **variables)["user-cache"]

    def on(magic):
        return build_statfs(kdb.top / f"{magic}.so", magic)

    assert cache() == cache(LD_PRELOAD=on(GPFS)) == f"{home}/.cache/miopen/{version}"
    assert cache(LD_PRELOAD=on(NFS)) == network.format(home=home, tmp=kdb.scratch)
    assert cache(MIOPEN_CUSTOM_CACHE_DIR="~/mine") == str(home / "mine" / custom)
    for nowhere in (None, "", "/"):
        assert cache(HOME=nowhere) == f"{homeless.format(tmp=kdb.scratch)}/.cache/miopen/{version}"


def test_where_the_version_leaves_the_layout_open_its_own_directory_decides(kdb):
    path, custom = release(kdb.top / "rocm", "3.5.1.x"), kdb.top / "custom"
    for made, expected in [("3.6.0.", custom), ("3.5.1.x", custom / "3.5.1.x")]:
        make_store(custom / made / "gfx942130.ukdb")
        found = doctor(kdb, "--miopen", path, MIOPEN_CUSTOM_CACHE_DIR=custom)
        assert found["user-cache"] == str(expected)


def test_a_tuning_files_newest_name_counts_cus_and_not_pairs(kdb):
    for name, cu in [("gfx110060.HIP.fdb.txt", 48), ("gfx115128.db.txt", 20),
                     ("gfx1100_48.db.txt", 48), ("gfx110060.ukdb", 96), ("gfx942130.db.txt", 304)]:
        report = json.loads(kdb("doctor", "--json", "--expect", name, check=False).stdout)
        assert report["expected"][0]["cu"] == cu, name


@pytest.mark.parametrize("variant", ["stock", "stock-2026", "embedded-5.4-oldabi"])
def test_auto_and_doctor_see_what_kdb_run_saved_for_that_library_alone(kdb, variant):
    other = kdb.install("hidden")
    assert kdb.compiles(variant, 2) == 2
    (saved,) = kdb.users.rglob("*.ukdb")
    kdb.env["ROCM_PATH"] = str(kdb.install(variant))
    assert len(kdb("ls", "auto").stdout.splitlines()) == 2
    assert doctor(kdb)["run-database"] == str(saved)
    assert kdb("ls", "auto", env={"ROCM_PATH": str(other)}, check=False).stdout == ""


def test_rocm_without_its_links_and_a_gpu_under_another_name(clinic, samples):
    for name in ("lib", "share"):
        shutil.rmtree(clinic.rocm / name)
    for name in ("core-7.9", "core-7.12"):
        clinic.install("stock", clinic.rocm / name)
    make_store(clinic.rocm / "core-7.12/share/miopen/db/gfx942130.kdb", samples.system)
    clinic.gpu(90400)
    clinic.env["HSA_OVERRIDE_GFX_VERSION"] = "9.4.2"
    report = clinic.doctor()
    assert (report["findings"], report["expected"]) == ([], [{"arch": "gfx942", "cu": 304}])
    assert subjects(report)["library"].startswith("/opt/rocm/core-7.12/lib/")
    clinic.env["ROCR_VISIBLE_DEVICES"] = ""
    report = clinic.doctor()
    assert (report["expected"], subjects(report)["gpu-hidden"]) == ([], "1 GPU")


# Where the library lies below the sandbox's top, and the variable that activates it.
LAYOUTS = {
    "classic": ("opt/rocm-7.2.0/lib", {"ROCM_PATH": "/opt/rocm-7.2.0"}),
    "arch-linux": ("opt/rocm/lib", {}),
    "therock": ("opt/rocm/core-7.12/lib", {}),
    "torch": (f"user/venv/{SITE}/torch/lib", {"VIRTUAL_ENV": "{home}/venv"}),
    "family-wheel": (f"user/venv/{SITE}/_rocm_sdk_libraries_gfx94X_dcgpu/lib",
                     {"VIRTUAL_ENV": "{home}/venv"}),
    "multi-arch-wheel": (f"user/venv/{SITE}/_rocm_sdk_libraries/lib",
                         {"VIRTUAL_ENV": "{home}/venv"}),
    "debian": ("user/usr/lib/x86_64-linux-gnu",
               {"LD_LIBRARY_PATH": "{home}/usr/lib/x86_64-linux-gnu"}),
    "fedora": ("user/usr/lib64", {"LD_LIBRARY_PATH": "{home}/usr/lib64"}),
    "spack": ("user/miopen-hip-x7/lib", {"CMAKE_PREFIX_PATH": "{home}/miopen-hip-x7"}),
    "conda": ("user/conda/lib", {"CONDA_PREFIX": "{home}/conda"}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_healthy_instinct_or_radeon_has_no_problem(clinic, samples, layout):
    directory, variables = LAYOUTS[layout]
    lib = clinic.box.top / directory
    own = (clinic.rocm / "lib/libMIOpen.so").read_bytes()
    for name in ("lib", "share"):
        shutil.rmtree(clinic.rocm / name)
    venv(clinic.home / "venv")
    lib.mkdir(parents=True)
    (lib / "libMIOpen.so.1").write_bytes(own)
    clinic.env.update({name: value.format(home=clinic.home) for name, value in variables.items()})
    if layout != "debian":
        make_store(lib.parent / "share/miopen/db/gfx942.kdb", samples.system)
    for gpu in [(90402, 1216, 4), (90500, 1024, 4), (110000, 192, 2), (110501, 80, 2)]:
        clinic.gpu(*gpu)
        report = clinic.doctor()
        assert report["findings"] == []
        assert subjects(report)["library"].endswith(f"/{directory}/libMIOpen.so.1")
        assert "sudo" not in json.dumps(report)
