"""Every refusal is a `PosterityError`, whose text says what is wrong, where, and what to do."""

import json
import re
from collections.abc import Iterable
from itertools import islice


class PosterityError(Exception):
    """A request that Posterity refuses."""

    def __init__(self, message: str = "") -> None:
        super().__init__(_without_passwords(message))


class InputError(PosterityError, ValueError):
    """An observation, a file or an option that can't be read as it was meant."""


class ModelError(PosterityError, ValueError):
    """A bad model spec, or a question that the model can't answer."""


class NotFoundError(PosterityError, LookupError):
    """No such store, stream, key, commit or tag."""


class ConflictError(PosterityError):
    """A write that disagrees with what is stored: another model, a reused id, an overlapping file."""


class StoreError(PosterityError):
    """The store can't be opened, read or written."""


class DamageError(StoreError):
    """Stored bytes are not the ones that were written."""


def _without_passwords(text: str) -> str:
    """A server's address may be given by mistake where a file or a name is wanted."""
    return re.sub(r"(?<=\bpassword=)\S+", "***", re.sub(r"(:/+[^\s/@:]*:)(?!PASSWORD@)\S+@", r"\1***@", text))


def printable(text: str) -> str:
    """Users' text with its control characters spelled out, so that a terminal shows them and doesn't obey them."""
    return text if text.isprintable() else "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in text)


def quoted(value: object) -> str:
    """A user's value, as a message names it."""
    text = _without_passwords(str(value)[:2000])
    return f'"{printable(text if len(text) <= 80 else text[:77] + "...")}"'


def listed(values: Iterable[object], most: int = 12) -> str:
    """The first few of some names, for a message."""
    names = [quoted(value) for value in islice(values, most + 1)]
    return ", ".join(names[:most]) + (", ..." if len(names) > most else "")
