"""How far a source has been read, and what became of the entries after that.

Redis reads past trimmed entries in silence, and a key that is made anew looks like the old one. All that tells is its
counters, the last entry that we read, and whether the server has restarted.
"""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple
from zlib import crc32

from posterity.errors import InputError, quoted

_BY_THE_CLOCK = 10**12  # ids above this are taken to be milliseconds since 1970, as Redis gives them
_FORGOT = "the broker has lost entries, or the key was made anew."


Entry = tuple[str, list[str]]
"""An id, and its fields' names and values in turn."""


def parsed(entry_id: str) -> list[int]:
    if not re.fullmatch(r"[0-9]{1,20}(-[0-9]{1,20})?", entry_id):
        raise InputError(f"{quoted(entry_id)} is not an entry's id, such as 1700000000000-0.")
    return [*map(int, entry_id.split("-")), 0][:2]


def written(entry_id: list[int]) -> str:
    return "{}-{}".format(*entry_id)


def checksum(entry: Entry) -> int:
    return crc32(json.dumps(entry).encode())


class Position(NamedTuple):
    id: list[int]
    passed: int | None
    """How many entries the broker had been given up to that one, lost ones included; None if unknown."""
    crc: int | None
    """Of that entry, by which the stream is known again at another address."""
    url: str
    run: str | None = None
    """The server's `run_id`, which changes when it restarts; None where we may not ask."""

    def past(self, entries: Sequence[Entry]) -> Position:
        passed = None if self.passed is None else self.passed + len(entries)
        return self._replace(id=parsed(entries[-1][0]), passed=passed, crc=checksum(entries[-1]))


START = Position([0, 0], 0, None, "")


class Sighting(NamedTuple):
    """A key at one instant, as seen from a position."""

    added: int
    """Entries that it has ever been given."""
    length: int
    has_earlier: bool
    """Whether it holds any entry at or before the position."""
    last_id: list[int]
    last_deleted: list[int]
    anchor: Entry | None
    """The entry at the position, if it is still there."""
    following: int | None
    """How many entries come after the position; None if more than were asked for."""
    moved: bool
    """Whether this is another address than the position's."""
    restarted: bool
    was_absent: bool
    """Whether we have seen the key missing since the position's entry was last there."""


class Gap(NamedTuple):
    passed: int | None
    """The position's count, now past any entries that were lost."""
    trimmed: int = 0
    """Entries that are known to have been lost unread."""
    reason: str | None = None


def gap_after(position: Position, seen: Sighting) -> Gap | None:
    """What lies between a position and the next entries; or None if the key holds another stream."""
    # How many entries were given before these is known at either end of the stream, and not in between.
    removed, passed = seen.added - seen.length, position.passed
    if not seen.has_earlier:
        passed = removed
    elif seen.following is not None:
        passed = seen.added - seen.following
    lost = 0 if passed is None or position.passed is None else passed - position.passed
    trimmed = Gap(passed, lost, _trimmed(lost)) if lost > 0 else Gap(passed)
    rewound = Gap(passed, 0, f"{_FORGOT} Any that it lost unread are not counted.")

    if position.crc is None:  # nothing has been read there, or its loss has been told
        if lost > 0 and seen.last_id < position.id:  # entries are being added behind the position
            return None
        return rewound if lost < 0 else trimmed
    if seen.anchor:
        return None if checksum(seen.anchor) != position.crc else rewound if lost < 0 else trimmed
    if seen.has_earlier:
        if seen.moved or seen.was_absent:
            return None
        if seen.last_deleted >= position.id:
            return rewound if lost < 0 else trimmed
        # A crash lost the latest entries: then fewer are left, and only ids from the clock are sure to go on higher.
        if position.id[0] <= _BY_THE_CLOCK or (seen.following is not None and lost >= 0):
            return None
        behind = "Those that it holds up to this id are taken as read; if they are new, pass --after 0."
        return Gap(None if seen.following is None else passed, 0, f"{_FORGOT} {behind}")
    if lost < 0 or seen.was_absent:
        if seen.moved:
            return None
        return Gap(passed, removed, f"{rewound.reason} Since then, {_trimmed(removed)}") if removed else rewound
    if seen.restarted:
        doubt = f"If it kept its data, {lost:,} entries were trimmed before they were read; if not, {removed:,}."
        return Gap(passed, lost, f"the broker has restarted, and no longer has that entry. {doubt}")
    return trimmed


def _trimmed(count: int) -> str:
    return f"{count:,} of the entries that followed were trimmed or deleted before they were read."
