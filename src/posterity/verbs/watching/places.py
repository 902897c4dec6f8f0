"""How far a watcher has got: as an event's id says it, and as the store keeps it under a name."""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from posterity.core.names import as_name
from posterity.engine.ledger import Ledger
from posterity.engine.read.log import Log
from posterity.engine.write.writer import Writer
from posterity.errors import ConflictError, InputError, quoted
from posterity.options.base import flag
from posterity.options.watching import AlertOptions
from posterity.storage.commits import Commit

KIND = "watcher"
"""Of metadata. `purge` and `backup` keep it; `merge` doesn't copy it, since commits' numbers are each store's own."""

_ID = re.compile(r"([0-9]{1,18})-([0-9]{1,18}|end)-([0-9a-f]{12})")


class Place(NamedTuple):
    commit: int
    events: int | None
    """How many of the commit's events are behind it; None if all are."""
    check: str
    """Of the commit's hash and the conditions, so that a rewritten log is noticed, and watchers' ids differ."""
    time: int | None = None
    """The commit's."""

    @property
    def id(self) -> str:
        return f"{self.commit}-{'end' if self.events is None else self.events}-{self.check}"

    @staticmethod
    def of_id(text: str) -> Place:
        if not (parts := _ID.fullmatch(text)):
            raise InputError(f"{quoted(text)} is not the id of an event. To begin after a commit, use --after.")
        return Place(int(parts[1]), None if parts[2] == "end" else int(parts[2]), parts[3])

    def has_passed(self, other: Place) -> bool:
        return other.commit == self.commit and (other.events or 0) <= (self.events or 0)


class Places:
    """Those of one key, or all, under one set of conditions."""

    def __init__(self, key: str | None, conditions: Mapping[str, object]) -> None:
        self.conditions = conditions
        self._subject = json.dumps([key, conditions], sort_keys=True).encode()

    def digest(self, salt: bytes) -> str:
        return hashlib.sha256(salt + self._subject).hexdigest()[:12]

    def end_of(self, commit: Commit) -> Place:
        if not commit.number:
            return Place(0, None, self.digest(b""))
        return Place(commit.number, None, self.digest(commit.hash), commit.time)

    def holds(self, log: Log, place: Place) -> bool:
        """Whether the log up to a place is as it was. It isn't after `purge`, nor perhaps after `restore`."""
        return place.commit <= log.head.number and self.end_of(log.commit(place.commit)).check == place.check


def last_reached(log: Log, place: Place) -> int:
    """In a rewritten log, the last commit that a watcher had wholly passed. Those made since have later times."""
    last = min(place.commit - (place.events is not None), log.head.number)
    later = log.first_commit(lambda commit: place.time is not None and commit.time > place.time)
    return min(last, later - 1)


class Bookmark:
    """A named watcher's entry in the store. Keys are in it only as a salted hash, so `purge` needn't look there."""

    def __init__(self, ledger: Ledger, name: object, places: Places, after: object) -> None:
        self._ledger, self._name, self._places = ledger, as_name(name, "watcher's name"), places
        self._after = None if after is None else str(after)

    def place(self) -> Place | None:
        """The stored one; unless there is an --after, and not the one that was given last time."""
        with self._ledger.reading() as log:
            entry = self._entry(log)
        if entry is None or self._after not in (None, entry["after"]):
            return None
        self._after = entry["after"]
        return Place(*entry["place"])

    def save(self, place: Place, reset: bool = False) -> None:
        salt = os.urandom(16)
        shown = (
            flag(name) if value is True else f"{flag(name)} {value}"
            for name, value in self._places.conditions.items()
            if name in AlertOptions.__annotations__
        )
        entry = {"salt": salt.hex(), "digest": self._places.digest(salt), "shown": " ".join(shown)}
        with Writer(self._ledger) as writer:
            if not reset:
                self._entry(writer.log)  # another process may have taken the name
            writer.log.tables.remember(KIND, self._name, entry | {"after": self._after, "place": place})

    def _entry(self, log: Log) -> dict[str, Any] | None:
        entry: dict[str, Any] | None = log.tables.metadata_of(KIND).get(self._name)
        if entry and entry["digest"] != self._places.digest(bytes.fromhex(entry["salt"])):
            raise ConflictError(
                f"The watcher {quoted(self._name)} has another key or other conditions ({entry['shown'] or 'none'}). "
                "Give the same ones, choose another name, or begin this one anew with --reset."
            )
        return entry
