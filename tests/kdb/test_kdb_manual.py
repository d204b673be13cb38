"""kdb(1) and the completions for bash and zsh agree with kdb's own --help."""

import os
import pty
import re
import select
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from kdb_command import kdb_fixture  # noqa: F401
from miopen import make_store
from support import COMMAND_SECONDS, run

TOP = Path(__file__).resolve().parents[2]
COMPLETION = TOP / "tools/kdb/kdb.bash"


def commands(kdb):
    return re.findall(r"^  ([a-z]+)  ", kdb("--help").stdout, re.M)


def options(kdb, command):
    table = kdb(command, "--help").stdout.split("\nOptions:\n")[1].split("\nExample:\n")[0]
    return {form for pair in re.findall(r"^  (?:(-\w),)? +(--[\w-]+)", table, re.M)
            for form in pair if form}


@pytest.fixture
def shell_environment(kdb):
    return {**kdb.env, "PATH": f"{kdb.program.parent}:{kdb.env['PATH']}"}


@pytest.fixture
def offers(shell_environment, tmp_path):
    def complete(line):
        script = ('. "$0"; COMP_LINE=$1 COMP_POINT=${#1}; _kdb kdb "${1##*[ :=]}";'
                  'for reply in "${COMPREPLY[@]}"; do printf "%s\\n" "$reply"; done')
        result = run("bash", "-uc", script, COMPLETION, line, env=shell_environment, cwd=tmp_path)
        assert result.stderr == ""
        return result.stdout.splitlines()

    return complete


def test_the_manual_has_just_the_commands_and_options_that_exist(kdb):
    page = (TOP / "docs/kdb.1").read_text().split(".Sh COMMANDS\n")[1].split("\n.Sh ")[0]
    documented = {
        section.split()[0]: {"-" + form for item in re.findall(r"^\.It Fl (.*)", section, re.M)
                             for form in item.split(" Ar ")[0].split(" , ")}
        for section in page.split(".Ss ")[1:]
    }
    assert documented == {name: options(kdb, name) - {"-h", "--help"} for name in commands(kdb)}


def test_every_commands_help_has_an_example_of_it(kdb):
    assert len(commands(kdb)) > 10
    for name in commands(kdb):
        assert f"kdb {name}" in kdb(name, "--help").stdout.split("\nExample:\n")[1]


def test_commands_and_their_options_are_completed(kdb, offers):
    assert offers("kdb ") == offers("kdb help ") == commands(kdb)
    assert offers("NO_COLOR=1 kdb ve") == ["verify"]
    assert offers("kdb find auto --sy") == ["--symbol"]
    for name in commands(kdb):
        assert set(offers(f"kdb {name} -")) == options(kdb, name)


def test_tree_paths_are_completed_level_by_level(offers, store, samples):
    assert offers(f"kdb cat {store} ") == ["gfx942/"]
    assert offers(f"kdb ls -l {store} gfx942/C") == ["gfx942/ConvDirectNaiveConv/"]
    assert offers(f"kdb info --json {store} {samples.conv.path[:-5]}") == [samples.conv.path]
    assert offers(f"kdb extract {store} out gfx942/T") == ["gfx942/Transpose/"]
    assert offers(f"kdb put {store} new.co gf") == offers(f"kdb rm {store} a gf") == ["gfx942/"]


def test_a_source_may_be_a_list_quoted_or_under_home(offers, store, environment, samples):
    make_store(Path(environment["HOME"], "my kernels/gfx90a.kdb"),
               [samples.kernel("spill", "gfx90a")])
    for source in (r"~/my\ kernels", '"$HOME/my kernels"', "${HOME}'/my kernels'"):
        assert offers(f"kdb dis {source}:{store} gfx9") == ["gfx90a/", "gfx942/"]


def test_files_and_values_are_left_to_bash(offers, store):
    for line in ("kdb cat ", f"kdb diff {store} ", f"kdb extract {store} ", "kdb cat gone.kdb ",
                 f"kdb find {store} --args -", "kdb run -- ls --", "kdb run ls --", "kdb nosuch "):
        assert offers(line) == []
    assert "kdbfs" in offers("kdb run --tag a -- kdb")


def test_completing_runs_nothing_from_the_line(offers, tmp_path):
    assert offers("kdb cat '$(touch ran)' ") == offers('kdb cat "$(touch ran)`touch ran`" ') == []
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("typed", ["\t\t\t", "gfx942/a:\t\t", "'gfx942/x/\t", '"gfx942/x/\t'])
def test_tab_in_a_real_bash_reaches_an_oddly_named_kernel(shell_environment, tmp_path, samples,
                                                          typed):
    solver = "x." if "/x/" in typed else ""
    kernel = samples.conv.but(name=solver + "a:b $(touch ran)`touch ran`'\"\\!x*.cl.o")
    make_store(tmp_path / "gfx942.kdb", [kernel])
    keys = (f". {shlex.quote(str(COMPLETION))}\n"
            f"kdb cat\tgfx942.k\t{typed} > out.co\nexit\n")
    ours, theirs = pty.openpty()
    with open(ours, "wb", buffering=0) as keyboard, open(theirs, "rb") as terminal:
        keyboard.write(keys.encode())
        subprocess.run(["bash", "--norc", "-i"], stdin=terminal, cwd=tmp_path, check=True,
                       env={**shell_environment, "TERM": "dumb", "INPUTRC": os.devnull},
                       timeout=COMMAND_SECONDS, start_new_session=True)
    assert (tmp_path / "out.co").read_bytes() == kernel.code
    assert not (tmp_path / "ran").exists()


@pytest.fixture
def zsh(shell_environment, tmp_path):
    """Types a line into a real zsh, and returns the words that it has become."""
    (tmp_path / "functions").mkdir()
    shutil.copy(TOP / "tools/kdb/kdb.zsh", tmp_path / "functions/_kdb")
    (tmp_path / ".zshrc").write_text("""
        PS1= fpath=($PWD/functions $fpath)
        autoload -U compinit && compinit -Du
        unsetopt autolist automenu
        show() { local all=(${(Q)${(z)BUFFER}}); print -rn -- "<<${(pj:\\0:)all}>>"; BUFFER= }
        zle -N show && bindkey -e '^T' show
        zle-line-init() { print -n '<<>>' } && zle -N zle-line-init
    """)
    ours, theirs = pty.openpty()

    def answer():
        screen = b""
        while not (found := re.search(rb"<<(.*)>>", screen, re.S)):
            assert select.select([ours], [], [], COMMAND_SECONDS)[0], screen
            screen += os.read(ours, 4096)
        return os.fsdecode(found[1]).split("\0")

    def complete(keys):
        os.write(ours, f"{keys}\x14".encode())
        return answer()

    with subprocess.Popen(["setsid", "--ctty", "zsh", "-d"], stdin=theirs, stdout=theirs,
                          stderr=theirs, cwd=tmp_path,
                          env={**shell_environment, "TERM": "vt100", "ZDOTDIR": tmp_path}) as shell:
        try:
            answer()
            yield complete
        finally:
            shell.kill()
            os.close(ours)
            os.close(theirs)


def test_zsh_completes_every_command_and_option(kdb, zsh):
    for name in commands(kdb):
        assert zsh(f"kdb {name}\tx") == ["kdb", name, "x"]
        known = options(kdb, name)
        for option in known:
            # Tab adds a space only after the one word that fits.
            if option.startswith("--") and sum(other.startswith(option) for other in known) == 1:
                assert zsh(f"kdb {name} {option}\tx") == ["kdb", name, option, "x"]
    assert zsh("kdb ve\t--js\t") == ["kdb", "verify", "--json"]
    assert zsh("kdb run --ta\ta -- kdbf\t") == ["kdb", "run", "--tag", "a", "--", "kdbfs"]
    assert zsh("kdb run -- true --qui\t")[-1] == "--qui"


def test_zsh_completes_sources_and_tree_paths(zsh, store, environment, samples):
    make_store(Path(environment["HOME"], "my kernels/gfx90a.kdb"),
               [samples.kernel("spill", "gfx90a")])
    assert zsh("kdb cat au\t") == ["kdb", "cat", "auto"]
    assert zsh("kdb info --json sys\t\t\tC\t\t")[3:] == ["system/gfx942.kdb", samples.conv.path]
    assert zsh("kdb extract system out gfx942/T\t")[-1] == "gfx942/Transpose/"
    assert zsh("kdb put system new.co gf\t")[-1] == zsh("kdb rm system a gf\t")[-1] == "gfx942/"
    for source in (r"~/my\ kernels", '"$HOME/my kernels"', "${HOME}'/my kernels'"):
        assert zsh(f"kdb dis {source}:system gfx90\t")[-1] == "gfx90a/"


def test_zsh_reaches_an_oddly_named_kernel_and_runs_nothing(zsh, tmp_path, samples):
    kernel = samples.conv.but(name="a:b $(touch ran)`touch ran`'\"\\!x*.cl.o")
    make_store(tmp_path / "gfx942.kdb", [kernel])
    assert zsh("kdb cat gfx942.k\t\t\t\t")[-1] == kernel.path
    zsh('kdb cat "$(touch ran)`touch ran`" \t')
    assert not (tmp_path / "ran").exists()
