"""Servers' URLs, as a message or the log may show them."""

import re
from collections.abc import Sequence

from posterity.errors import InputError

_HOST = r"(?:\[[\w:.%]*\]|[\w.%-]*)(?::[0-9]*)?"
_URL = re.compile(rf"(?:([^@/?#:]*)(?::[^@/?#]*)?@)?({_HOST}(?:,{_HOST})*(?:/[^@?#]*)?)(?:\?[^@]*)?")


def public(url: str, schemes: Sequence[str], what: str) -> str:
    """The URL without its password or options. One that a driver might split elsewhere is refused unseen."""
    scheme, _, rest = url.partition("://")
    if scheme not in schemes:
        raise InputError(f"The URL of {what} must begin with {schemes[0]}://.")
    if not (parts := _URL.fullmatch(rest)):
        raise unreadable(scheme, what)
    return f"{scheme}://{parts[1] + '@' if parts[1] else ''}{parts[2]}"


def unreadable(scheme: str, what: str) -> InputError:
    return InputError(
        f"The URL of {what} can't be read; it isn't shown, since it may hold a password. Write "
        f"{scheme}://USER:PASSWORD@HOST:PORT/DATABASE, with any @ / ? # % in those as %40 %2F %3F %23 %25, "
        "and check any options after the ?."
    )
