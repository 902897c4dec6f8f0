"""Columns of text."""

from collections.abc import Iterable, Sequence

lazy from rich.cells import cell_len

from posterity.errors import printable


def cell_text(cell: object) -> str:
    return f"{cell:,}" if type(cell) is int else "" if cell is None else printable(str(cell))


def grid(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Aligned columns, numbers to the right; quick at any length. A column that is all blank is left out."""
    columns = []
    for header, *cells in zip(headers, *rows, strict=True):
        texts = list(map(cell_text, cells))
        if any(texts) or not texts:
            texts = [printable(header), *texts]
            lengths = [len(text) if text.isascii() else cell_len(text) for text in texts]
            width, right = max(lengths), any(isinstance(cell, int | float) for cell in cells)
            pads = [" " * (width - length) for length in lengths]
            columns.append([pad + text if right else text + pad for text, pad in zip(texts, pads, strict=True)])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))
