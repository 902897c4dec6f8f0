"""Consuming: each batch of entries is committed with the position that it reaches, so each entry counts once."""

from __future__ import annotations

import json
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from numbers import Integral
from threading import Event
from typing import Any, NamedTuple

from posterity.connectors.redis.broker import Arrival, Broker, Entry, Position, Unreachable, parsed, written
from posterity.connectors.redis.entries import Checked, Entries, reason_of
from posterity.core.names import as_name, checked_text
from posterity.engine.ledger import Ledger
from posterity.engine.read.log import Log
from posterity.engine.write.commit import Change, CommitBuilder, CommitInfo
from posterity.errors import ConflictError, InputError, NotFoundError, PosterityError, printable, quoted

_BATCH = 20_000
_LONGEST_PAUSE = 2.0  # seconds between attempts to reach a broker
_NAMING = "value", "key", "time", "id", "column", "event"
_KEPT = *_NAMING, "success", "where", "missing", "date_format", "decimal"

warn = logging.getLogger("posterity").warning


@dataclass
class Consumed(Change):
    """What `consume` did."""

    trimmed: int = 0
    """Entries that the broker dropped before they were read."""
    position: str | None = None
    """The id of the last entry that has been dealt with."""


class Reject(NamedTuple):
    """An entry that was set aside; or, with no fields, the place after which some were lost."""

    source: str
    entry: str
    reason: str
    fields: list[str]
    """Names and values in turn."""


def rejects(log: Log) -> list[Reject]:
    found = [Reject(*memo) for memo in log.tables.metadata_of("rejected").values()]
    return sorted(found, key=lambda each: (each.source, parsed(each.entry), not each.fields))


class _Overtaken(Exception):
    """Another consumer has dealt with these entries. Rolls the transaction back."""


Advance = Callable[[Log, Sequence[Entry]], None]
"""Notes that some entries are dealt with, within the transaction that deals with them."""


class Consumer:
    def __init__(self, ledger: Ledger, url: str, options: Mapping[str, Any], stop: Event) -> None:
        self.ledger, self.options, self.stop = ledger, options, stop
        self.broker = Broker(url, checked_text(options.get("source", ledger.name), "source"))
        self.name = as_name(options.get("name", self.broker.key), "source")
        self.stamp = CommitInfo(
            printable(f"{self.broker.url} {self.broker.key}"), checked_text(options.get("note", ""), "note")
        )
        self.most = options.get("commit_every", _BATCH)
        if not isinstance(self.most, Integral) or not 0 < int(self.most) <= 10**6:
            raise InputError(f"--commit-every {quoted(self.most)} is not a number of entries from 1 to 1,000,000.")
        if options.get("overlap", "replace") != "replace":
            raise InputError(f"--overlap {quoted(options['overlap'])} has no meaning for entries; only replace has.")
        self._stored = self._remembered()
        reused = {} if options.keys() & _NAMING else self._stored
        self._reading = reused | json.loads(json.dumps({n: options[n] for n in _KEPT if n in options}, default=str))
        if reused := {name: each for name, each in reused.items() if not options.keys() & {name, f"as_{name}"}}:
            flags = (f"--{name.replace('_', '-')} {quoted(each)}" for name, each in reused.items())
            warn(f"Reading as last time: {', '.join(flags)}.")
            options = {**reused, **options}
        self.entries = Entries(ledger.model, ledger.timezone, options)
        self.total = Consumed()
        self.position = self._position()
        self._said: str | None = None

    def run(self) -> Consumed:
        """Until `stop` is set; or, given `once`, until there is nothing more to read."""
        total = self.total
        try:
            with closing(self.broker):
                if "after" in self.options:
                    self._move(parsed(str(self.options["after"])))
                if self.options.get("retry"):
                    self._retry()
                self._follow()
        except PosterityError as error:
            kept = f" The {total.added:,} observations before that are kept, up to commit {total.commit}."
            raise error.reworded(after=kept.strip() if total.commit else "") from None
        return total

    def _remembered(self) -> Any:
        """The options under which this source was last read."""
        if not self.ledger.made():
            return {}
        with self.ledger.reading() as log:
            return log.tables.metadata_of("reading").get(f"consume {self.name}", {})

    def _position(self, log: Log | None = None) -> Position:
        if log is None and self.ledger.made():
            with self.ledger.reading() as log:
                return self._position(log)
        memo = log.tables.metadata_of("position").get(self.name) if log else None
        return Position(**memo) if memo else Position([0, 0], 0, None, "")

    def _move(self, entry_id: list[int]) -> None:
        position = Position(entry_id, None, None, self.broker.url)
        self.broker.read(position, 1)  # refuse a wrong address, or id, before the old position is lost
        with self.ledger.database.write() as session:
            self.ledger.lock_for_write(session).tables.remember("position", self.name, position._asdict())
        self.position = position

    def _follow(self) -> None:
        broker, once, pause = self.broker, self.options.get("once"), 0.0
        known = self.position.url == broker.url and not once  # an address that never answered is likely mistyped
        while not self.stop.wait(pause):
            try:
                arrival, known, pause = broker.read(self.position, self.most), True, 0.0
                if arrival is None and once:
                    raise NotFoundError(f"There is no key {broker}. Name the Redis stream with --source.")
                self._say(None if arrival else f"There is no key {broker} yet. Waiting for it.")
                if arrival:
                    self._take(arrival)
                if not (arrival and arrival.more):
                    if once:
                        break
                    broker.wait(self.position)
            except _Overtaken:
                self.position = self._position()
            except Unreachable as error:
                if not known:
                    raise
                if not pause:
                    self._say(f"{error} Waiting for it to come back.")
                pause = min(2 * pause or 0.05, _LONGEST_PAUSE)
        self.total.position = written(self.position.id)

    def _say(self, state: str | None) -> None:
        """Tell of a state once, however long it lasts."""
        if state != self._said:
            warn(state or f"Reading {self.broker}.")
        self._said = state

    def _advance(self, log: Log, position: Position) -> None:
        if self._position(log) != self.position:
            raise _Overtaken
        log.tables.remember("position", self.name, position._asdict())

    def _take(self, arrival: Arrival) -> None:
        if arrival.trimmed or arrival.rewound:
            self._note_loss(arrival)
        reached = arrival.start

        def advance(log: Log, entries: Sequence[Entry]) -> None:
            self._advance(log, reached.past(entries))

        for entries in self._commit(arrival.entries, advance):
            self.position = reached = reached.past(entries)

    def _note_loss(self, arrival: Arrival) -> None:
        last = written(self.position.id)
        reason = (
            f"{arrival.trimmed:,} of the entries that followed were trimmed or deleted before they were read."
            if arrival.trimmed
            else "the broker has lost entries, or the key was made anew. Any that it lost unread are not counted."
        )
        with self.ledger.database.write() as session:
            self._advance(log := self.ledger.lock_for_write(session), arrival.start)
            gap = Reject(self.name, last, reason, [])
            log.tables.remember("rejected", f"{self.name} {last}+{arrival.start.passed}", gap)
        self.position = arrival.start
        self.total.trimmed += arrival.trimmed
        warn(f"After entry {last} of {self.broker}: {reason}")

    def _retry(self) -> None:
        """Read the entries that were set aside again, under today's options."""

        def advance(log: Log, entries: Sequence[Entry]) -> None:
            held = log.tables.metadata_of("rejected")
            for entry_id, _ in entries:
                if f"{self.name} {entry_id}" not in held:
                    raise _Overtaken
                log.tables.forget("rejected", f"{self.name} {entry_id}")

        if self.ledger.made():
            with self.ledger.reading() as log:
                entries = [
                    (each.entry, each.fields) for each in rejects(log) if each.source == self.name and each.fields
                ]
            with suppress(_Overtaken):
                list(self._commit(entries, advance))

    def _commit(self, entries: Sequence[Entry], advance: Advance) -> Iterator[Sequence[Entry]]:
        """Deal with some entries, giving each stretch once it is durable. A refusal is narrowed down by halves."""
        if not entries:
            return
        try:
            self._write(entries, self.entries.check(entries), advance)
        except (InputError, ConflictError) as error:
            if len(entries) > 1:
                yield from self._commit(entries[: len(entries) // 2], advance)
                yield from self._commit(entries[len(entries) // 2 :], advance)
                return
            self._write(entries, Checked([], 0, {0: reason_of(error)}), advance)
        yield entries

    def _write(self, entries: Sequence[Entry], checked: Checked, advance: Advance) -> None:
        bad = [Reject(self.name, entries[at][0], reason, entries[at][1]) for at, reason in sorted(checked.bad.items())]
        with self.ledger.database.write() as session:
            advance(log := self.ledger.lock_for_write(session), entries)
            draft = CommitBuilder(log, self.stamp, replace_ids="overlap" in self.options)
            for piece in checked.pieces:
                draft.add(piece)
            change = draft.finish()
            for each in bad:
                log.tables.remember("rejected", f"{self.name} {each.entry}", each)
            if self._reading != self._stored:
                log.tables.remember("reading", f"consume {self.name}", self._reading)
        self._stored = self._reading
        change.missing, change.rejected = checked.missing, len(bad)
        self.total.absorb(change)
        if bad:
            others = f" So were {len(bad) - 1:,} more; `rejects` lists them." * (len(bad) > 1)
            warn(f"Entry {bad[0].entry} was set aside: {bad[0].reason}{others}")
