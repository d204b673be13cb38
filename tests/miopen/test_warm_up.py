"""What any run has worked out, no later run of the real MIOpen works out again."""

import json
import shutil

import pytest

from machine import PROBLEMS, lines
from records import read_bundle
from support import eventually, run

ROUTES = pytest.mark.parametrize("route", [[], ["--no-fuse"]], ids=["fuse", "no-fuse"])


@pytest.fixture
def shared(tmp_path):
    (tmp_path / "shared").mkdir()
    return tmp_path / "shared"


def assert_warm(job, problems=PROBLEMS):
    """A launch for each problem is the convolution itself."""
    assert (job.compilations, job.launches) == (0, len(problems))
    assert "kdb: warm: compiled 0 kernels, searched 0 problems" in job.stderr
    assert "warning" not in job.stderr and "Ill-formed" not in job.stderr


def fill(machine, *options, problems=PROBLEMS):
    """The job that follows a record can ask for a kernel that the searching one never did."""
    return [machine.run(*options, problems=problems) for _ in range(2)]


@ROUTES
def test_a_fresh_node_compiles_nothing_and_benchmarks_nothing(machine, new_machine, shared, route):
    report = machine.top / "report.json"
    cold = machine.run("--shared", shared, "--report", report, *route)
    assert cold.launches > 2 * len(PROBLEMS)
    assert f"compiled {cold.compilations} kernel, searched 2 problems" in cold.stderr
    assert [problem["shape"] for problem in json.loads(report.read_text())["searched"]] == [
        f"fwd fp32 NCHW 2x16x{n}x{n} -> 2x24x{n}x{n} filter 3x3 pad 1x1" for n in (32, 16)]
    machine.run("--shared", shared, *route)
    fresh = new_machine().run("--shared", shared, "--expect-warm", *route)
    assert_warm(fresh)
    assert "took 2 kernels and 2 records" in fresh.stderr


def test_a_fresh_container_with_the_old_volume(machine, new_machine, tmp_path):
    fill(machine, "--userdb", tmp_path / "volume")
    moved = shutil.move(tmp_path / "volume", tmp_path / "mounted elsewhere")
    assert_warm(new_machine().run("--userdb", moved, HOME=None))


def test_a_read_only_image_under_any_uid_with_no_home(machine, new_machine, shared):
    fill(machine, "--shared", shared)
    node = new_machine()
    events = node.new_job().events
    image = ["bwrap", "--unshare-user", "--uid", "4321", "--gid", "4321", "--ro-bind", "/", "/",
             "--dev", "/dev", "--bind", node.scratch, node.scratch, "--bind", events, events]
    job = node.bare(under=[*image, node.kdb, "run", "--shared-read-only", shared, "--no-fuse"],
                    HOME="/nonexistent", STANDIN_EVENTS=events)
    job.events = events
    assert_warm(job)


def test_two_nodes_results_add_up_and_outlast_a_compaction(machine, new_machine, shared):
    other = new_machine()
    fill(machine, "--shared", shared, problems=PROBLEMS[:1])
    fill(other, "--shared", shared, problems=PROBLEMS[1:])
    assert_warm(machine.run("--shared", shared))
    assert "folded 2 files" in machine.call(machine.kdb, "compact", shared).stdout
    assert_warm(new_machine().run("--shared", shared))


@pytest.mark.parametrize("spelling", [None, "~//records/"], ids=["default", "given"])
def test_a_running_process_gains_another_nodes_record(machine, new_machine, shared, spelling):
    fill(machine, "--shared", shared, problems=PROBLEMS[:1])
    node = new_machine()
    process, job = node.start(node.kdb, "run", "--shared", shared, node.client, "-",
                              KDBFS_PUBLISH_SECONDS=0.1, MIOPEN_USER_DB_PATH=spelling)

    def convolve(problem):
        print(problem, file=process.stdin)
        assert process.stdout.readline().strip() == problem

    convolve(PROBLEMS[0])
    [stamp] = node.home.rglob("*.ufdb.txt.time")
    before = stamp.read_text()
    machine.run("--shared", shared, problems=PROBLEMS[1:])
    eventually(lambda: stamp.read_text() != before, 30)
    convolve(PROBLEMS[1])
    assert (job.compilations, job.launches) == (0, 2)
    # kdb and MIOpen have arrived at one and the same lock.
    assert len(list(node.scratch.glob("miopen-lockfiles/*ufdb.txt.lock"))) == 1


def test_a_node_that_is_killed_at_any_step_of_publishing_loses_nothing(machine, new_machine, shared,
                                                                       tmp_path):
    fill(machine, "--shared", shared, problems=PROBLEMS[:1])
    victim, reader, kills = new_machine(), new_machine(), 0
    fill(victim, "--userdb", victim.top / "results", problems=["fp32:16", "fp16:16"])
    victim.env["ASAN_OPTIONS"] += ":detect_leaks=0"
    copy, userdb, trace = (tmp_path / name for name in ("copy", "userdb", "trace"))
    publish = [victim.kdb, "run", "--no-fuse", "--shared", copy, "--userdb", userdb, "--miopen",
               victim.library, "true"]

    def killed_at(call, step):
        """Each process of the node dies at its `step`th such call."""
        for source, target in ((shared, copy), (victim.top / "results", userdb)):
            shutil.rmtree(target, ignore_errors=True)
            shutil.copytree(source, target)
        victim.call("strace", "-f", "-o", trace, f"--trace={call}",
                    f"--inject={call}:signal=KILL:when={step}", *publish, check=False)
        return "killed by SIGKILL" in trace.read_text()

    def assert_fresh_node_is_warm(problems):
        shutil.rmtree(reader.top / "userdb", ignore_errors=True)
        assert_warm(reader.run("--shared-read-only", copy, "--userdb", reader.top / "userdb",
                               problems=problems), problems)

    # The files have no name until they are linked, so no other call leaves a trace.
    for call in ("fsync", "linkat"):
        for step in range(1, 30):
            if not killed_at(call, step):
                break
            kills += 1
            assert all(map(read_bundle, copy.glob("*/tuning/*")))
            assert_fresh_node_is_warm(PROBLEMS[:1])
            victim.call(*publish)
            (identity,) = copy.iterdir()
            assert victim.call(victim.kdb, "tuning", identity, "--driver").stdout.count("\n") == 3
    assert kills >= 8
    assert_fresh_node_is_warm([*PROBLEMS, "fp16:16"])


def test_the_setting_that_kdb_warns_of_does_benchmark_again(machine):
    fill(machine)
    job = machine.run(MIOPEN_FIND_MODE="NORMAL")
    assert job.launches > 2 * len(PROBLEMS) and "searches again in every process" in job.stderr


def test_a_line_that_fails_a_bare_job_does_not_fail_one_with_a_volume(machine):
    machine.settle()
    [records] = machine.home.rglob("*.ufdb.txt")
    records.write_text(records.read_text()[:-4])
    assert machine.call(machine.client, *PROBLEMS, check=False).returncode != 0
    assert "searched 1 problem" in machine.run("--userdb", machine.top / "volume").stderr


def test_it_follows_carried_records_of_the_old_form(machine):
    machine.settle()
    [records] = machine.home.rglob("*.ufdb.txt")
    with records.with_name("gfx942130.HIP.2_18_0_.ufdb.txt").open("w") as old:
        for line in lines(records):
            key, item = line.split(";")[0].split("=")
            solver, time, workspace, algorithm = item.replace(":", ",").split(",")
            print(f"{key}={algorithm}:{solver},{time},{workspace},{algorithm},<unused>", file=old)
    records.unlink()
    run(machine.kdb, "merge", records.parent, "--carry-to", machine.library, "-o", records.parent,
        env=machine.environment({}))
    assert machine.bare().launches == len(PROBLEMS)


def test_the_drivers_command_is_the_one_that_miopen_logs(machine):
    job = machine.bare(MIOPEN_ENABLE_LOGGING_CMD=1)
    logged = {line[line.index("MIOpenDriver"):] for line in job.stderr.splitlines()
              if "MIOpenDriver" in line}
    listed = machine.call(machine.kdb, "tuning", "auto", "--driver").stdout.splitlines()
    assert len(listed) == 2 and set(listed) == logged
