"""Every refusal is a `PosterityError`, whose text says what is wrong, where, and what to do.

A message is written once, with options as the command line spells them, and `in_callers_terms` respells them for
Python and HTTP. A value that is no number, CAPITALS or quoted text follows an equals sign: `--overlap=add`.
"""

import json
import re
from collections.abc import Iterable
from contextvars import ContextVar
from itertools import islice
from typing import Literal, Self
from unicodedata import category

Caller = Literal["python", "command line", "http"]
caller: ContextVar[Caller] = ContextVar("caller", default="python")

_QUOTED = r'"[^"]*"'
_OPTION_OR_QUOTE = re.compile(
    rf"{_QUOTED}|`posterity [^`]*`"  # users' text and whole command lines stay as they are
    rf"|(?<![^\s(`])--(?P<name>[a-z]+(?:-[a-z]+)*)"
    rf"(?:=(?P<word>[^\s`]*[\w%])| (?P<value>{_QUOTED}|-?\d[\w%/]*(?:[.,]\d+)*|[A-Z][A-Z=]*\b))?"
)
_SPELLED_OUT = "Cc", "Cf", "Cs", "Zl", "Zp"  # Unicode's controls, invisible formats, surrogates and line separators
_JOINERS = "\u200c\u200d"  # Persian, Indic scripts and emoji are spelled with them
_KEYWORDS = {"from": "from_", "db": "location"}


class PosterityError(Exception):
    """A request that Posterity refuses."""

    def __init__(self, message: str = "") -> None:
        super().__init__(_without_passwords(message))

    @property
    def message(self) -> str:
        """As it was written. Build other messages from this, since `str` is for whoever reads it in the end."""
        return str(self.args[0])

    def __str__(self) -> str:
        return in_callers_terms(self.message)

    def reworded(self, before: str = "", after: str = "") -> Self:
        """The same error, with more said around it."""
        return type(self)(" ".join(part for part in (before, self.message, after) if part))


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


def in_callers_terms(message: str) -> str:
    """A message with each option spelled as the present `caller` gives it.

    >>> in_callers_terms('Pass --overlap=add, or leave out --half-life "7d".')
    'Pass overlap="add", or leave out half_life="7d".'
    """
    who = caller.get()

    def respelled(found: re.Match[str]) -> str:
        name, word, value = found.group("name", "word", "value")
        if name is None:
            return found[0]
        if who == "command line":
            return found[0].replace("=", " ", 1) if word else found[0]
        if word and who == "python":
            word = f'"{word}"'
        return f"{_KEYWORDS.get(name, name).replace('-', '_')}={word or value or ''}"

    return _OPTION_OR_QUOTE.sub(respelled, message)


def _without_passwords(text: str) -> str:
    """A server's address may be given by mistake where a file or a name is wanted."""
    return re.sub(r"(?<=\bpassword=)\S+", "***", re.sub(r"(:/+[^\s/@:]*:)(?!PASSWORD@)\S+@", r"\1***@", text))


def printable(text: str) -> str:
    """Users' text with its control characters spelled out, so that a terminal shows them and doesn't obey them."""
    if text.isprintable():
        return text
    return "".join(json.dumps(c)[1:-1] if category(c) in _SPELLED_OUT and c not in _JOINERS else c for c in text)


def quoted(value: object) -> str:
    """A user's value, as a message names it."""
    text = _without_passwords(str(value)[:2000])
    return f'"{printable(text if len(text) <= 80 else text[:77] + "...")}"'


def listed(values: Iterable[object], most: int = 12) -> str:
    """The first few of some names, for a message."""
    names = [quoted(value) for value in islice(values, most + 1)]
    return ", ".join(names[:most]) + (", ..." if len(names) > most else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
