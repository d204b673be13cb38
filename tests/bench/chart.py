"""Draws each comparison's ratio as a bar, with a tick at its limit."""

from collections.abc import Sequence
from html import escape

from report import Comparison

WIDTH, LEFT, TOP, ROW = 800, 370, 62, 24
# A longer bar is cut off here; its label still has the figure.
LONGEST = 3
PIXELS = 105
MET, MISSED, INK, FAINT = "#2b7bba", "#d9631e", "#222222", "#cccccc"


def across(ratio: float) -> int:
    return LEFT + round(min(ratio, LONGEST) * PIXELS)


def text(x: int, y: int, words: str, anchor: str = "start") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{INK}">{escape(words)}</text>'


def box(x: int, y: int, width: int, height: int, colour: str) -> str:
    return f'<rect x="{x}" y="{y}" width="{width}" height="{height}" fill="{colour}"/>'


def draw(comparisons: Sequence[Comparison]) -> str:
    bars = [(row, row.ratio) for row in comparisons if row.ratio is not None]
    bottom = TOP + ROW * len(bars)
    shapes = [box(0, 0, WIDTH, bottom + 12, "#ffffff"),
              text(12, 22, "kdbfs's time as a multiple of its peer's. Shorter is faster; "
                           "the black tick is the limit.")]
    for mark in range(LONGEST + 1):
        shapes += [box(across(mark), TOP - 6, 1, bottom - TOP + 6, FAINT),
                   text(across(mark), TOP - 12, str(mark), "middle")]
    for number, (row, ratio) in enumerate(bars):
        y, met = TOP + ROW * number, ratio <= row.limit
        shapes += [text(LEFT - 8, y + 14, f"{row.work.replace('`', '')} / {row.peer}", "end"),
                   box(LEFT, y + 3, across(ratio) - LEFT, 14, MET if met else MISSED),
                   box(across(row.limit) - 1, y, 2, 20, INK),
                   text(across(LONGEST) + 12, y + 14, f"{ratio:.2f} {'met' if met else 'missed'}")]
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 12}" '
        'font-family="sans-serif" font-size="13">', *shapes, "</svg>\n"])
