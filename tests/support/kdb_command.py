"""Runs the kdb command, in a pipe or on a terminal."""

import json
import os
import pty
import subprocess
from contextlib import suppress

import pytest

from driver import source_argument
from support import COMMAND_SECONDS, run


class KdbCommand:
    """A list among the words is a SOURCE."""

    def __init__(self, program, environment):
        self.program = program
        self.env = {name: value for name, value in environment.items() if name != "NO_COLOR"}

    def words(self, words):
        return [self.program, *(source_argument(w) if isinstance(w, list) else w for w in words)]

    def __call__(self, *words, status=0, **options):
        result = run(*self.words(words), env=self.env, check=False, **options)
        assert result.returncode == status, result.stdout + result.stderr
        return result

    def json(self, *words, **options):
        return json.loads(self(*words, "--json", **options).stdout)

    def on_terminal(self, *words, **variables):
        """All that it writes to either stream."""
        ours, theirs = pty.openpty()
        with subprocess.Popen(self.words(words), stdin=subprocess.DEVNULL, stdout=theirs,
                              stderr=theirs, env={**self.env, "TERM": "xterm", **variables}) as kdb:
            os.close(theirs)
            output = b""
            with open(ours, "rb", buffering=0) as terminal, suppress(OSError):
                while chunk := terminal.read(4096):
                    output += chunk
            kdb.wait(COMMAND_SECONDS)
        return output.decode()


@pytest.fixture(name="kdb")
def kdb_fixture(kdbfs, environment):
    return KdbCommand(kdbfs.parent / "kdb", environment)
