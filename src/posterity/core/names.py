"""Keys, ids, tags, labels and streams' names: how each is stored, and how it is matched."""

import unicodedata

import numpy as np

from posterity.errors import InputError, quoted

LONGEST_NAME = 1000
"""Characters in a key, an id, a tag or a stream's name."""


def checked_text(text: object, what: str, longest: int = 100_000) -> str:
    """Text that every store can hold."""
    text = str(text)
    if len(text) > longest:
        raise InputError(f"The {what} {quoted(text)} is longer than {longest:,} characters.")
    if not text.isprintable() and ("\0" in text or any("\ud800" <= each <= "\udfff" for each in text)):
        raise InputError(f"The {what} {quoted(text)} holds a NUL, or bytes that are not text.")
    return text


def as_name(name: object, what: str) -> str:
    """A key, an id, a tag or a stream's name as it is stored: accents composed, no outer spaces."""
    if type(name) is not str and isinstance(name, float | np.floating):  # as pandas turns whole numbers, and gaps
        if name != name:
            raise InputError(f"The {what} {quoted(name)} is missing.")
        name = int(name) if name.is_integer() else name
    if not (text := tidy(checked_text(name, what, LONGEST_NAME))):
        raise InputError(f"The {what} {quoted(name)} is blank.")
    return text


def tidy(text: str) -> str:
    """A key, an id or a label as it is stored: accents composed, no outer spaces."""
    return unicodedata.normalize("NFC", text.strip())


def folded(text: str) -> str:
    """A name as it is matched: whatever its case and spacing."""
    return " ".join(tidy(text).casefold().split())
