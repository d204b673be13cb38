"""Where kdb's options differ from what getopt_long does by default."""

import pytest

from kdb_command import kdb_fixture  # noqa: F401


@pytest.mark.parametrize("words, message", [
    (["--arg", "x"], "unknown option '--arg'; did you mean '--args'?"),
    (["--hel"], "unknown option '--hel'; did you mean '--help'?"),
    (["--js=1"], "unknown option '--js'"),
    (["-hx"], "unknown option '-hx'"),
    (["--json=1"], "option '--json' takes no value"),
    (["--args"], "option '--args' needs a value: --args TEXT"),
    (["--args="], "option '--args' needs a value: --args TEXT"),
    (["--args", "--"], "option '--args' needs a value: --args TEXT"),
    (["--args", "x", "--", "--json"], "one argument too many: '--json'"),
    (["--args", "x", "-"], "one argument too many: '-'"),
])
def test_a_wrong_call_gets_one_message_and_the_usage(kdb, store, words, message):
    first, usage = kdb("find", store, *words, status=2).stderr.splitlines()
    assert first.startswith(f"kdb: {message}") and usage.startswith("kdb: usage: kdb find")


def test_options_follow_operands_whatever_posixly_correct_says(kdb, store, samples):
    kdb.env["POSIXLY_CORRECT"] = "1"
    assert kdb("find", store, "--args", "-DSAMPLE=spill").stdout.split() == [samples.spill.path]


def test_the_words_after_a_commands_name_are_its_own(kdb):
    words = ["--tag", "-h", "--", "--help"]
    assert kdb("run", "--no-fuse", "printf", "%s\\n", *words).stdout.split() == words
