"""Consuming: each batch of entries is committed with the position that it reaches, so each entry counts once."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from threading import Event
from typing import Any, NamedTuple

from posterity.connectors.redis.broker import Arrival, Broker, Unreachable
from posterity.connectors.redis.entries import CheckedEntries, Entries, reason_of
from posterity.connectors.redis.positions import START, Entry, Position, parsed, written
from posterity.core.names import as_name, checked_text
from posterity.core.notices import warn
from posterity.engine.ingest.memory import ReadingMemory
from posterity.engine.ledger import Ledger
from posterity.engine.read.log import Log
from posterity.engine.write.chain import CommitInfo
from posterity.engine.write.commit import Change
from posterity.engine.write.outages import patiently, pauses, write_once
from posterity.engine.write.writer import Writer, by_halves
from posterity.errors import NotFoundError, PosterityError, printable, quoted
from posterity.options.base import flag
from posterity.options.consuming import BATCH, ConsumeOptions

_NAMING = "value", "key", "time", "id", "unit", "failures", "column", "event"
_KEPT = *_NAMING, "success", "where", "as_trials", "missing", "na", "date_format", "decimal"


def _words(option: object) -> list[str]:
    """A remembered option's values, as they are typed."""
    if isinstance(option, dict):
        option = [list(pair) for pair in option.items()]
    several = option if isinstance(option, list) else [option]
    return ["=".join(map(str, each)) if isinstance(each, list) else str(each) for each in several]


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
    found = [Reject(*stored) for stored in log.tables.metadata_of("rejected").values()]
    return sorted(found, key=lambda each: (each.source, parsed(each.entry), not each.fields))


class _Overtaken(Exception):
    """Another consumer has dealt with these entries. Rolls the transaction back."""


Advance = Callable[[Log, Sequence[Entry]], None]
"""Notes that some entries are dealt with, within the transaction that deals with them."""


class Consumer:
    def __init__(self, ledger: Ledger, url: str, options: ConsumeOptions, stop: Event) -> None:
        self.ledger, self.options, self.stop = ledger, options, stop
        self.broker = Broker(url, checked_text(options.get("source") or ledger.name, "source"))
        self.name = as_name(options.get("name") or self.broker.key, "source")
        note = checked_text(options.get("note") or "", "note")
        self.info = CommitInfo(printable(f"{self.broker.url} {self.broker.key}"), note)
        self.most = options.get("commit_every") or BATCH
        self._memory = ReadingMemory(f"consume {self.name}")
        self.entries = Entries(ledger.model, ledger.timezone, self._with_remembered(dict(options)))
        self.total = Consumed()
        self.position = self._read(self._stored_position)
        self._said: str | None = None

    def _with_remembered(self, options: dict[str, Any]) -> dict[str, Any]:
        """A run that names no fields reads as the last one did."""
        stored = self._read(self._memory.recall)
        reused = stored if stored and not options.keys() & _NAMING else {}
        self._reading = reused | json.loads(json.dumps({n: options[n] for n in _KEPT if n in options}, default=str))
        if reused := {name: each for name, each in reused.items() if not options.keys() & {name, f"as_{name}"}}:
            flags = (f"{flag(name)} {quoted(word)}" for name, each in reused.items() for word in _words(each))
            warn(f"Reading as last time: {', '.join(flags)}.")
        return {**reused, **options}

    def run(self) -> Consumed:
        """Until `stop` is set; or, given `once`, until there is nothing more to read."""
        total = self.total
        try:
            with closing(self.broker):
                if (after := self.options.get("after")) is not None:
                    self._move(parsed(str(after)))
                if self.options.get("retry"):
                    self._retry()
                self._follow()
        except PosterityError as error:
            kept = f"The {total.added:,} observations before that are kept, up to commit {total.commit}."
            raise error.reworded(after=kept if total.commit else "") from None
        return total

    def _read[Found](self, look: Callable[[Log], Found]) -> Found:
        def attempt() -> Found:
            with self.ledger.reading() as log:
                return look(log)

        return patiently(attempt, self.stop)

    def _stored_position(self, log: Log) -> Position:
        stored = log.tables.metadata_of("position").get(self.name)
        return Position(**stored) if stored else START

    def _store_position(self, log: Log, position: Position) -> None:
        log.tables.remember("position", self.name, position._asdict())

    def _advance(self, log: Log, position: Position) -> None:
        if self._stored_position(log) != self.position:
            raise _Overtaken
        self._store_position(log, position)

    def _move(self, entry_id: list[int]) -> None:
        position = Position(entry_id, None, None, self.broker.url)
        self.broker.read(position, 1)  # refuse a wrong address, or id, before the old position is lost
        write_once(self.ledger, lambda writer: self._store_position(writer.log, position), self.stop)
        self.position = position

    def _follow(self) -> None:
        broker, once = self.broker, self.options.get("once")
        known = broker.is_at(self.position) and not once  # an address that never answered is likely mistyped
        waits: Iterator[float] | None = None
        while not self.stop.wait(next(waits) if waits else 0):
            try:
                arrival, known = broker.read(self.position, self.most), True
                if arrival is None and once:
                    raise NotFoundError(f"There is no key {broker}. Name the Redis stream with --source.")
                if arrival:
                    self._take(arrival)
                if not (arrival and arrival.more):
                    if once:
                        break
                    broker.wait(self.position)
                waits = None
                self._say(None if arrival else f"There is no key {broker} yet. Waiting for it.")
            except _Overtaken:
                self.position = self._read(self._stored_position)
            except Unreachable as error:
                if not known:
                    raise
                if not waits:
                    waits = pauses()
                    self._say(f"{error.message} Waiting for it to come back.")
        self.total.position = written(self.position.id)

    def _say(self, state: str | None) -> None:
        """Tell of a state once, however long it lasts."""
        if state != self._said:
            warn(state or f"Reading {self.broker}.")
        self._said = state

    def _take(self, arrival: Arrival) -> None:
        if arrival.gap.reason:
            self._note_loss(arrival.start, arrival.gap.trimmed, arrival.gap.reason)
        reached = arrival.start

        def advance(log: Log, entries: Sequence[Entry]) -> None:
            self._advance(log, reached.past(entries))

        for entries in self._commit(arrival.entries, advance):
            self.position = reached = reached.past(entries)

    def _note_loss(self, position: Position, trimmed: int, reason: str) -> None:
        last = written(position.id)

        def note(writer: Writer) -> None:
            self._advance(writer.log, position)
            gap = Reject(self.name, last, reason, [])
            writer.log.tables.remember("rejected", f"{self.name} {last}+{position.passed}", gap)

        write_once(self.ledger, note, self.stop)
        self.position = position
        self.total.trimmed += trimmed
        warn(f"After entry {last} of {self.broker}: {reason}")

    def _retry(self) -> None:
        """Read the entries that were set aside again, under today's options."""

        def advance(log: Log, entries: Sequence[Entry]) -> None:
            for entry_id, _ in entries:
                if not log.tables.forget("rejected", f"{self.name} {entry_id}"):
                    raise _Overtaken

        held = [(each.entry, each.fields) for each in self._read(rejects) if each.source == self.name and each.fields]
        with suppress(_Overtaken):
            for start in range(0, len(held), self.most):
                if not self.stop.is_set():
                    list(self._commit(held[start : start + self.most], advance))

    def _commit(self, entries: Sequence[Entry], advance: Advance) -> Iterator[Sequence[Entry]]:
        """Deal with some entries, giving each stretch once it is durable. One that is refused is set aside."""
        for some, refusal in by_halves(entries, lambda some: self._write(some, self.entries.check(some), advance)):
            if refusal:
                self._write(some, CheckedEntries([], 0, {0: reason_of(refusal)}), advance)
            yield some

    def _write(self, entries: Sequence[Entry], checked: CheckedEntries, advance: Advance) -> None:
        bad = [Reject(self.name, entries[at][0], reason, entries[at][1]) for at, reason in sorted(checked.bad.items())]

        def write(writer: Writer) -> Change:
            advance(log := writer.log, entries)
            change = writer.commit(self.info, checked.pieces, replace_ids="overlap" in self.options)
            for each in bad:
                log.tables.remember("rejected", f"{self.name} {each.entry}", each)
            self._memory.keep(log, self._reading)
            return change

        change = write_once(self.ledger, write, self.stop)
        change.missing, change.rejected = checked.missing, len(bad)
        self.total.absorb(change)
        if bad:
            others = f" So were {len(bad) - 1:,} more; `rejects` lists them." * (len(bad) > 1)
            warn(f"Entry {bad[0].entry} was set aside: {bad[0].reason}{others}")
