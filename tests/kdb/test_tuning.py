"""kdb tuning, and what verify, diff and merge do with find and tuning files."""

import itertools
import json
import random
import shutil
from pathlib import Path

import pytest

from kdb_command import kdb_fixture  # noqa: F401
from miopen import connect, live_rows, make_store
from records import (DIRECT, FIND, NAIVE, PERF, SUFFIX, UDB, bundle, find_key, find_line, lines,
                     perf_key, perf_line, read_database, write, write_database)
from support import MIB, TOP, read_files

OLD_LINE = (f"{find_key(9)}={DIRECT}:Asm,2.5,0,{DIRECT},16x9x9;"
            "miopenConvolutionFwdAlgoGEMM:gemm,1.5,64,rocBlas,<unused>\n")
KERNEL = "Device<256, Default: a, [1]>"


@pytest.fixture
def user(tmp_path):
    return write(tmp_path / "user", [find_line(8, Asm=0.25, **{NAIVE: 3}),
                                     find_line(7, **{NAIVE: 5000})],
                 [perf_line(8, Asm=KERNEL, Other="1,2"), perf_line(6, Asm="3,4")])


def test_each_problem_has_its_shape_solver_time_and_parameters(kdb, user):
    shape = "fwd fp32 NCHW 2x16x{0}x{0} -> 2x24x{0}x{0} filter 3x3 pad 1x1".format
    assert [" ".join(line.split()) for line in kdb("tuning", user).stdout.splitlines()] == [
        "GPU MIOPEN SHAPE SOLVER MS PARAMETERS",
        f"gfx942130 3_3_0_standin {shape(7)} {NAIVE} 5000 -",
        f"gfx942130 3_3_0_standin {shape(8)} Asm 0.25 {KERNEL}",
        f"gfx942130 3_3_0_standin {shape(6)} Asm - 3,4"]
    naive, tuned, untimed = kdb.json("tuning", user)
    assert (naive["naive"], naive["key"], naive["file"]) == (True, find_key(7), FIND)
    assert (tuned["solver"], tuned["time_ms"], tuned["parameters"]) == ("Asm", 0.25, KERNEL)
    assert [(s["solver"], s["time_ms"], s["parameters"]) for s in tuned["solvers"]] == [
        ("Asm", 0.25, KERNEL), (NAIVE, 3, None), ("Other", None, "1,2")]
    assert (untimed["key"], untimed["solver"]) == (perf_key(6), None)


def test_a_glob_and_naive_choose_problems(kdb, user):
    def keys(*words):
        return [problem["key"] for problem in kdb.json("tuning", user, *words)]

    assert keys("--naive") == keys("*Naive*") == keys("*x7x7 ->*") == [find_key(7)]
    assert keys(find_key(8), "--naive") == []
    assert "'3x3'" in kdb("tuning", user, "3x3", status=1).stderr


@pytest.mark.parametrize("key, command", [
    ("16-30-40-3x3-24-15-20-2-1x1-2x2-1x1-0-NCHW-FP32-F",
     "conv -n 2 -c 16 -H 30 -W 40 -k 24 -y 3 -x 3 -p 1 -q 1 -u 2 -v 2 -l 1 -j 1 -m conv -g 1 -F 1"),
    ("24-15-20-3x3-16-30-40-2-1x1-2x2-1x1-0-NHWC-NHWC-NCHW-FP16-B_g4",
     "convfp16 -n 2 -c 16 -H 30 -W 40 -k 24 -y 3 -x 3 -p 1 -q 1 -u 2 -v 2 -l 1 -j 1 "
     "--fil_layout NHWC --out_layout NHWC -m conv -g 4 -F 2"),
    ("24-5-6-7-1x2x3-16-8-9-10-2-4x5x6-7x8x9-10x11x12-0-NCDHW-BF16-W",
     "convbfp16 -n 2 -c 16 --in_d 8 -H 9 -W 10 -k 24 --fil_d 1 -y 2 -x 3 --pad_d 4 -p 5 -q 6 "
     "--conv_stride_d 7 -u 8 -v 9 --dilation_d 10 -l 11 -j 12 --spatial_dim 3 -m conv -g 1 -F 4"),
])
def test_the_drivers_command_undoes_the_swap_of_the_backward_keys(kdb, tmp_path, key, command):
    way = {"1": "Fwd", "2": "BwdData", "4": "BwdWeights"}[command[-1]]
    write(tmp_path, [f"{key}=S:1,0,miopenConvolution{way}AlgoGEMM\n"])
    assert kdb("tuning", tmp_path, "--driver").stdout == f"MIOpenDriver {command} -t 1\n"


def test_no_command_is_made_up_or_carries_a_stores_text(kdb, tmp_path):
    write(tmp_path, [find_line(8).replace("-F=", "-F_cxTF32="),
                     find_line(9).replace("NCHW", "$(id)"), find_line(7).replace("Asm", "\x9bA")])
    result = kdb("tuning", tmp_path, "--driver")
    assert result.stdout.count("\n") == 1 and "known for 2 problems" in result.stderr
    assert "\x9b" not in kdb("tuning", tmp_path).stdout


def test_every_form_and_primitive_is_listed_under_any_name(kdb, tmp_path):
    write(tmp_path, [OLD_LINE])
    write_database(tmp_path / UDB, {(9, "gemm"): "7,7"})
    (tmp_path / f"batchnorm_{PERF}").write_text("2x8x64x5x6x1x1x0x0xNCHWxTrnxFP32x1=Bn:256\n")
    (tmp_path / FIND.replace("ufdb", "fusion.ufdb")).write_text("conv+bias=Fused:0.5,0,fusion\n")
    assert {(p["shape"].split(" filter")[0], p["solver"], p["parameters"])
            for p in kdb.json("tuning", tmp_path)} == {
        ("fwd fp32 NCHW 2x16x9x9 -> 2x24x9x9", "gemm", "7,7"), ("conv+bias", "Fused", None),
        ("batchnorm 8x64x5x6 save NCHW Trn FP32 1", None, None)}
    for name, key in ((FIND, find_key(9)), (UDB, perf_key(9))):
        copy = shutil.copy(tmp_path / name, tmp_path / "my copy (1)")
        assert [p["key"] for p in kdb.json("tuning", copy)] == [key]
        assert "0 faults in 1 record " in kdb("verify", copy).stdout


def test_a_users_line_hides_amds_and_auto_is_the_users(kdb, tmp_path):
    system = tmp_path / "gfx942130.HIP.fdb.txt"
    system.write_text(find_line(8, Amd=0.1) + find_line(9, Amd=1))
    write(Path(kdb.env["HOME"], ".config/miopen"), [find_line(8)])
    assert [p["solver"] for p in kdb.json("tuning", "auto")] == ["Asm"]
    both = kdb.json("tuning", [system, f"{kdb.env['HOME']}/.config/miopen"])
    assert sorted(p["solver"] for p in both) == ["Amd", "Asm"]


BAD = {
    "no key": ("nonsense\n", "ignored"),
    "empty": (f"{find_key(5)}=\n", "ignored"),
    "zero bytes": ("\0" * 99 + find_line(5)[1:], "ignored"),
    "zero bytes inside": (find_line(5)[:-9] + "\0" * 99 + "\n", "throws"),
    "cut algorithm": (find_line(5)[:-4] + "\n", "throws"),
    "too few fields": (f"{find_key(5)}=Asm:1\n", "throws"),
    "other direction": (find_line(5).replace("Fwd", "BwdData"), "throws"),
    "glued": (find_line(5)[:-1] + find_line(4), "throws"),
    "duplicate": (find_line(8, Later=0.1), "ignored"),
    "too long": (find_line(5, **{"A" * MIB: 1}), "ignored"),
    **{f"time {time}": (find_line(5, Asm=1, Bogus=time), "misleads")
       for time in ("0", "-1", "nan", "inf", "1e99", "1e-99", "fast", "0x10", "")},
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_line_is_named_and_costs_only_itself(kdb, tmp_path, name):
    line, effect = BAD[name]
    source = write(tmp_path / "in", [find_line(8), line, find_line(9)])
    [finding] = kdb.json("verify", source, status=1)["findings"]
    assert (finding["store"], finding["line"], finding["effect"]) == (str(source / FIND), 2, effect)
    assert f"{FIND}: line 2: " in kdb("merge", source, "-o", f"{tmp_path}/out/").stderr
    assert lines(tmp_path / "out" / FIND) == [find_line(8), find_line(9)]


def test_line_ends_cost_nothing_unless_they_hide_a_cut(kdb, tmp_path):
    source = write(tmp_path / "in", ["\ufeff", find_line(8)[:-1], "\r\n\r\n", find_line(9)[:-1]],
                   [perf_line(8, Asm="1,2")[:-1], "\r\n", perf_line(9, Asm="1,2")[:-3]])
    findings = kdb.json("verify", source, status=1)["findings"]
    assert [(f["line"], f["effect"]) for f in findings] == [
        (2, "ignored"), (1, "ignored"), (3, "throws")]
    kdb("merge", source, "-o", f"{tmp_path}/out/")
    assert read_files(tmp_path / "out") == {FIND: (find_line(8) + find_line(9)).encode(),
                                            PERF: perf_line(8, Asm="1,2").encode()}


def test_the_advice_of_verify_mends_a_directory_and_loses_nothing(kdb, tmp_path):
    bad = [BAD[name][0] for name in ("glued", "duplicate", "time 0")]
    write(tmp_path, [find_line(8), *bad])
    assert "kdb merge DIR -o DIR/" in kdb("verify", tmp_path, status=1).stderr
    kdb("merge", tmp_path, "-o", f"{tmp_path}/")
    kdb("verify", tmp_path)
    assert lines(tmp_path / FIND) == [find_line(8)]
    assert lines(tmp_path / f"{FIND}.set-aside") == sorted(bad)


def test_the_faster_line_wins_whole_and_brings_its_parameters(kdb, tmp_path):
    a = write(tmp_path / "a", [find_line(8, Asm=2, Ck=3), find_line(7)],
              [perf_line(8, Asm="a", Ck="a"), perf_line(6, Asm="b")])
    b = write(tmp_path / "b", [find_line(8, Asm=1.5)],
              [perf_line(8, Asm="z"), perf_line(6, Asm="a")])
    (b / FIND.replace("130", "6e")).write_text(find_line(8, Other=0.1))
    assert f"out/{FIND}: 2 records\n" in kdb("merge", [a, b], "-o", f"{tmp_path}/out/").stdout
    assert lines(tmp_path / "out" / FIND) == [find_line(7), find_line(8, Asm=1.5)]
    assert lines(tmp_path / "out" / PERF) == [perf_line(6, Asm="a"), perf_line(8, Asm="z", Ck="a")]
    assert len(read_files(tmp_path / "out")) == 3
    # What is in the output already is one more source.
    kdb("merge", a, "-o", f"{b}/")
    kdb("diff", b, tmp_path / "out")


@pytest.mark.parametrize("seed", range(3))
def test_a_merge_does_not_depend_on_the_order_or_on_the_directories_names(kdb, tmp_path, seed):
    dice = random.Random(seed)
    machines = [([find_line(size, **{s: dice.choice([1, 2]) for s in dice.sample("ABC", 2)})
                  for size in dice.sample(range(3, 30), 15)],
                 [perf_line(size, **{s: dice.randrange(9) for s in dice.sample("ABC", 2)})
                  for size in dice.sample(range(3, 30), 15)]) for _ in range(3)]
    results = []
    for number, order in enumerate(itertools.permutations(machines)):
        parts = [write(tmp_path / f"{number}-{n}", *files) for n, files in enumerate(order)]
        kdb("merge", parts, "-o", f"{tmp_path}/out{number}/")
        results.append(read_files(tmp_path / f"out{number}"))
    assert all(result == results[0] for result in results)
    assert set(lines(tmp_path / "out0" / FIND)) <= {line for find, _ in machines for line in find}


def test_databases_merge_by_their_columns_and_not_their_ids(kdb, tmp_path):
    write_database(tmp_path / "a" / UDB, {(8, "Asm"): "a", (7, "Asm"): "it's"})
    write_database(tmp_path / "b" / UDB, {(6, "Ck"): KERNEL, (8, "Asm"): "z", (8, "Ck"): "z"})
    write(tmp_path / "b", [find_line(8)])
    kdb("merge", [tmp_path / "a", tmp_path / "b"], "-o", f"{tmp_path}/a/")
    assert read_database(tmp_path / "a" / UDB) == {
        (8, "Asm"): "z", (8, "Ck"): "z", (7, "Asm"): "it's", (6, "Ck"): KERNEL}
    kdb("merge", tmp_path / "a" / UDB, "-o", f"{tmp_path}/new/")
    assert read_database(tmp_path / "new" / UDB) == read_database(tmp_path / "a" / UDB)


@pytest.mark.parametrize("change, words", [
    ("ALTER TABLE config RENAME COLUMN in_d TO depth", "lack a column"),
    ("UPDATE perf_db SET params = 'a' || char(10) || 'b=c:d' WHERE id = 1", "line 1: "),
    ("DELETE FROM config WHERE id = 1", "line 1: "),
])
def test_a_database_of_the_wrong_shape_is_named(kdb, tmp_path, change, words):
    with connect(write_database(tmp_path / UDB, {(8, "Asm"): "a", (7, "Asm"): "b"})) as db:
        db.execute(change)
    output = kdb("verify", tmp_path, status=1).stdout
    assert f"{UDB}: " in output and words in output and "1 fault in" in output


def test_a_file_that_cannot_be_read_stops_a_merge_unless_it_salvages(kdb, user, tmp_path):
    (user / UDB).write_text("no database")
    assert UDB in kdb("merge", user, "-o", f"{tmp_path}/out/", status=1).stderr
    assert not (tmp_path / "out").exists()
    kdb("merge", user, "-o", f"{tmp_path}/out/", "--salvage")
    assert lines(tmp_path / "out" / FIND) == lines(user / FIND)


def test_wrong_input_is_refused_by_name(kdb, user, store, tmp_path):
    huge = tmp_path / FIND
    with huge.open("w") as file:
        file.truncate(3000 * MIB)
    for path, words in ((store, "tuning tables"), (store.parent, "no find or tuning file"),
                        (tmp_path / "missing", "No such file"), (huge, "limit of 2048 MiB")):
        message = kdb("tuning", path, status=1).stderr
        assert str(path) in message and words in message
    assert "-o DIR/" in kdb("merge", user, "-o", tmp_path / "one.txt", status=1).stderr


def test_diff_compares_records_and_two_files_of_any_names(kdb, user, tmp_path):
    other = write(tmp_path / "other", [find_line(8, Asm=0.5), find_line(5)],
                  [perf_line(8, Asm=KERNEL), perf_line(6, Asm="3,4")])
    result = kdb("diff", user, other, status=1)
    assert [line.split() for line in result.stdout.splitlines()] == [
        ["removed", f"{PERF}/{perf_key(8)}/Other"], ["added", f"{FIND}/{find_key(5)}"],
        ["removed", f"{FIND}/{find_key(7)}"], ["changed", f"{FIND}/{find_key(8)}"]]
    assert "1 added, 2 removed, 1 changed, 2 the same" in result.stderr
    assert kdb.json("diff", user, other, status=1)[3]["new"]["value"] == f"Asm:0.5,0,{DIRECT}"
    kdb("diff", user / FIND, shutil.copy(user / FIND, tmp_path / "copy"))


def test_beside_stores_the_users_files_count_and_amds_do_not(kdb, store, samples, tmp_path):
    (store.parent / "gfx942130.HIP.fdb.txt").write_text(find_line(8, Asm=0))
    assert kdb("verify", store.parent).stdout == "0 faults in 3 rows of 1 store\n"
    volume = make_store(tmp_path / "volume/gfx942130.ukdb", [samples.novel]).parent
    write(volume / "tuning", [find_line(8)])
    kdb("merge", [volume, store.parent], "-o", f"{tmp_path}/out/")
    assert sorted(read_files(tmp_path / "out")) == ["gfx942.kdb", FIND]
    assert "left out the find" in kdb("merge", volume, "-o", tmp_path / "gfx942.kdb").stderr
    assert len(live_rows(tmp_path / "gfx942.kdb")) == 1


def test_only_find_records_are_carried_and_the_new_versions_own_stay(kdb, user, kdbfs):
    for name in (FIND, PERF):
        (user / name).rename(user / name.replace(SUFFIX, "HIP.2_19_0_"))
    with (user / FIND.replace(SUFFIX, "HIP.2_19_0_")).open("a") as file:
        file.write(OLD_LINE)
    write(user, [find_line(8, Own=9)])
    library = kdbfs.parent / "standin/stock/lib/libMIOpen.so"
    assert "left out 1 file" in kdb("merge", user, "--carry-to", library, "-o", f"{user}/").stderr
    assert lines(user / FIND) == [
        find_line(7, **{NAIVE: 5000}), find_line(8, Own=9),
        f"{find_key(9)}=Asm:2.5,0,{DIRECT};gemm:1.5,64,miopenConvolutionFwdAlgoGEMM\n"]
    assert not (user / PERF).exists()
    result = kdb("merge", user, "--carry-to", "HIP.2_18_0_", "-o", f"{user}/")
    assert lines(user / FIND.replace(SUFFIX, "HIP.2_18_0_")) == [OLD_LINE]
    assert "cannot read" in result.stderr
    kdb("merge", user, "--carry-to", "HIP.3_0_0_/../x", "-o", f"{user}/", status=2)


def test_version_1_of_a_bundle_opens_whole(kdb, tmp_path):
    kdb("merge", TOP / "tests/fixtures/version-1.kdbt", "-o", f"{tmp_path}/")
    assert lines(tmp_path / FIND) == [find_line(8, Asm=0.25), OLD_LINE]
    assert lines(tmp_path / PERF) == [perf_line(8, Asm=KERNEL, Other="1,2")]
    assert read_database(tmp_path / UDB) == {(9, "Asm"): "3,4"}


@pytest.mark.parametrize("data, words", [
    (bundle({FIND: [find_line(8)]})[:-9], "cut off"),
    (bundle({FIND: [find_line(8)]}).replace(b"Asm:1", b"Asm:2"), "wrong md5"),
    (bundle({FIND: [find_line(8)]}, version=2), "version 2"),
    (bundle({FIND: [find_line(8, Asm=0)]}), "no record"),
    (bundle({f"../{FIND}": [find_line(8)]}), "none of MIOpen's"),
], ids=["cut", "changed", "newer", "bogus", "path"])
def test_a_bad_bundle_is_refused_whole(kdb, tmp_path, data, words):
    (tmp_path / "a.kdbt").write_bytes(data)
    [finding] = json.loads(kdb("verify", tmp_path, "--json", status=1).stdout)["findings"]
    assert finding["effect"] == "unusable" and words in finding["cause"]


def test_an_idle_nodes_empty_directory_does_not_fail_a_merge(kdb, tmp_path):
    (tmp_path / "idle").mkdir()
    kdb("merge", [write(tmp_path / "busy", [find_line(8)]), tmp_path / "idle"], "-o",
        f"{tmp_path}/out/")
    assert (tmp_path / "out" / FIND).read_text() == find_line(8)
