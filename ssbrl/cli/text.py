"""Printing for people."""

from collections.abc import Sequence


def print_table(header: Sequence[object], rows: Sequence[Sequence[object]]) -> None:
    """Print aligned columns: the first to the left, the rest to the right, floats to 4 places."""
    cells = [[_cell(value) for value in row] for row in (header, *rows)]
    widths = [max(len(cell) for cell in column) for column in zip(*cells, strict=True)]
    for first, *others in cells:
        rest = (cell.rjust(width) for cell, width in zip(others, widths[1:], strict=True))
        print("  ".join([first.ljust(widths[0]), *rest]).rstrip())


def _cell(value: object) -> str:
    return f"{round(value, 4) + 0.0:.4f}" if isinstance(value, float) else str(value)
