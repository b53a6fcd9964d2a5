"""Tables for the terminal."""

from collections.abc import Iterable, Sequence

from vx._core.text import printable

_WIDEST = 48


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """A heading that starts with ">" aligns its column to the right."""
    lines = [[heading.removeprefix(">") for heading in headings]]
    lines += [[clip(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = (
            cell.rjust(width) if heading.startswith(">") else cell.ljust(width)
            for cell, width, heading in zip(line, widths, headings, strict=True)
        )
        print("  ".join(cells).rstrip())


def clip(text: str) -> str:
    """Converters join the names of fused ops, to hundreds of characters. Both ends tell."""
    text, half = printable(text), _WIDEST // 2
    return text if len(text) <= _WIDEST else f"{text[: half - 3]}...{text[-half:]}"


def count(number: int | None) -> str:
    return "" if number is None else f"{number:,}"
