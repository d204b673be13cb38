"""The commands on the manual's pages, and the output that is shown below them."""

import re

from support import TOP

STEP = re.compile(r"^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.M | re.S)


def steps(page):
    """(commands, output) for each block of commands. No other block may be on the page."""
    text = (TOP / page).read_text()
    found = STEP.findall(text)
    assert len(found) + sum(bool(output) for _, output in found) == text.count("```") // 2
    return found


def block(page, start):
    """The one block of commands that starts so."""
    (commands,) = (commands for commands, _ in STEP.findall((TOP / page).read_text())
                   if commands.startswith(start))
    return commands


def assert_shows(printed, shown):
    """The lines that are shown were printed, in that order. "..." stands for any text."""
    rest = iter(printed.splitlines())
    for line in shown.splitlines():
        pattern = ".*".join(map(re.escape, line.split("...")))
        assert any(re.fullmatch(pattern, other) for other in rest), f"no {line!r} in:\n{printed}"
