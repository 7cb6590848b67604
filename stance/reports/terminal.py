"""Rows -> text in columns."""

from collections.abc import Sequence

MOST_BARS = 20


def columns(rows: Sequence[Sequence[object]], indent: str = "") -> str:
    cells = [[" ".join(str(cell).split()) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(indent + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
