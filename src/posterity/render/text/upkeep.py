"""What `verify` found, and what `consume` set aside, as a terminal shows them."""

from collections.abc import Sequence

from posterity.render.text.grid import grid


def verified(found: Sequence[tuple[str, int, int, int, str]]) -> str:
    rows = ((*counts, latest[:16]) for *counts, latest in found)
    table = grid(["stream", "commits", "observations", "posteriors", "latest hash"], rows)
    return f"{table}\n\nAll is as it was written."


def rejects(found: Sequence[tuple[str, str, str, list[str]]]) -> str:
    rows = ((*why, " ".join(fields)) for *why, fields in found)
    return grid(["source", "entry", "reason", "fields"], rows) if found else "Nothing was set aside."
