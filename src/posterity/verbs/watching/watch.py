"""A watcher: it follows a stream's log, and hands over each event before it moves its place past that event."""

import time
from collections.abc import Iterator
from itertools import chain, dropwhile, repeat
from threading import Event, Lock
from typing import Self
lazy import asyncio
lazy from asyncio import Future

from posterity.analysis.verdict import CONFIDENCE
from posterity.core import json_text
from posterity.core.names import as_name
from posterity.core.notices import warn
from posterity.engine.ledger import Ledger
from posterity.engine.read import views
from posterity.engine.read.log import Log
from posterity.engine.write.outages import pauses
from posterity.errors import InputError, NotFoundError, in_callers_terms, quoted
from posterity.options.base import flag, only
from posterity.options.summary import SummaryOptions
from posterity.options.view import View
from posterity.options.watching import Conditions, TestOptions, WatchOptions
from posterity.storage.database import Outage
from posterity.verbs.watching.events import WatchEvent, numbered
from posterity.verbs.watching.keys import KeyJudge
from posterity.verbs.watching.places import Bookmark, Place, Places, last_reached
from posterity.verbs.watching.verdicts import VerdictJudge
lazy from posterity.connectors import webhook

POLL = 0.05
"""Seconds between looks at the log's latest hash."""
SAVE_EVERY = 1.0
"""Seconds between writes of a named watcher's place, each of which takes a turn among the writers."""


def _conditions(key: str | None, options: WatchOptions) -> Conditions:
    """In one form, however they were spelt."""
    given = {name: value for name, value in only(Conditions, options).items() if value is not False or "better" in name}
    by_key = [flag(name) for name in ("above", "below", "changed") if name in given] + ["--key"] * (key is not None)
    if "verdict" in given and by_key:
        raise InputError(f"--verdict is of the whole test, so it doesn't go with {by_key[0]}. Run two watchers.")
    if "verdict" not in given and (of_test := list(only(TestOptions, given))):
        raise InputError(f"{flag(of_test[0])} goes with --verdict.")
    if given.keys().isdisjoint({"above", "below", "verdict"}):
        if "confidence" in given:
            raise InputError("--confidence goes with --above X, --below X or --verdict.")
        return only(Conditions, given)
    if (confidence := options.get("confidence") or CONFIDENCE) < 0.5:
        raise InputError(f"--confidence {confidence} is under a half, so it would raise what is probably not so.")
    return only(Conditions, given | {"confidence": confidence})


class Watch:
    """A stream's events, by `for` or `async for`. One is delivered once the next is asked for, or `close` is called."""

    def __init__(self, ledger: Ledger, key: str | None, stop: Event | None, options: WatchOptions) -> None:
        self._ledger, self._stop, self._lock = ledger, stop or Event(), Lock()
        self._key = key = None if key is None else as_name(key, "key")
        self._conditions = _conditions(key, options)
        # This refuses a threshold that the model can't have, and loads the libraries before an event must wait.
        ledger.model.without_units.update().to_json(**only(SummaryOptions, self._conditions))
        self._places, self._judge = Places(key, self._conditions), self._new_judge()
        self._receiver = None if (url := options.get("post")) is None else webhook.Webhook(url)
        if (name := options.get("name")) is None and options.get("reset"):
            raise InputError("--reset goes with --name.")
        after, reset = options.get("after"), bool(options.get("reset"))
        self._bookmark = None if name is None else Bookmark(ledger, name, self._places, after)
        kept = self._bookmark.place() if self._bookmark and not reset else None
        with ledger.reading() as log:
            self.place = kept or self._places.end_of(log.commit(_commit_named(log, after)))
            """The events up to here are delivered."""
            self._until = log.head.number if options.get("once") else None
            if key is not None and log.code(key) is None:
                warn(f"Stream {quoted(ledger.name)} has no key {quoted(key)} yet.")
        if self._bookmark and not kept:
            self._bookmark.save(self.place, reset)
        self._saved, self._next_save, self._found_at = self.place, 0.0, 0.0
        self._judged, self._found = self.place, iter(list[WatchEvent]())
        """How far the log has been judged, and the events up to there that are still to be given."""
        self._offered: WatchEvent | None = None
        self._given: WatchEvent | None = None
        self._stepping: Future[WatchEvent | float | None] | None = None
        self._waits: Iterator[float] | None = None
        self._closed, self.trouble = False, ""
        """Why it is waiting to try again, if it is."""

    def _new_judge(self) -> KeyJudge | VerdictJudge:
        if self._conditions.get("verdict"):
            return VerdictJudge(self._ledger, self._conditions)
        return KeyJudge(self._ledger.model, self._key, self._conditions)

    def resume(self, id: str) -> Self:
        """Before the first event: begin after the one with this id, for a caller that keeps its own place."""
        self.place = self._judged = Place.of_id(id)
        return self

    # Iterating

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> WatchEvent:
        while isinstance(step := self.step(), float):
            self._stop.wait(step)
        if step is None:
            raise StopIteration
        return self.hand_over(step)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> WatchEvent:
        while isinstance(step := await self._step_in_thread(), float):
            until = time.monotonic() + step
            while not self._stop.is_set() and (left := until - time.monotonic()) > 0:
                await asyncio.sleep(min(left, POLL))
        if step is None:
            raise StopAsyncIteration
        return self.hand_over(step)

    async def _step_in_thread(self) -> WatchEvent | float | None:
        """A thread can't be cancelled, so the next caller waits for the same step."""
        stepping = self._stepping = self._stepping or asyncio.ensure_future(asyncio.to_thread(self.step))
        await asyncio.wait([stepping])
        self._stepping = None
        return stepping.result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is not None:
            self._given = None  # it may be the one that the block failed on
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, *_: object) -> None:
        await asyncio.to_thread(self.__exit__, kind)

    def close(self) -> None:
        """End it, and store its place."""
        with self._lock:
            self._acknowledge()
            self._finish()

    # One step at a time

    def step(self) -> WatchEvent | float | None:
        """The next event, which is offered again until `hand_over`; or the seconds to wait; or None at the end."""
        with self._lock:
            self._acknowledge()
            if self._closed or self._stop.is_set():
                self._finish()
                return None
            try:
                step = self._advance()
            except Outage as outage:
                return self._back_off(outage.message, pauses())
            if self._receiver and isinstance(step, WatchEvent):
                try:
                    self._receiver.post(json_text.of_result(step.to_json()), step.id)
                except webhook.Undelivered as failure:
                    return self._back_off(failure.message, chain((0.1 * 2**n for n in range(9)), repeat(30.0)))
            if self._waits:
                warn("The watcher is going again.")
                self._waits, self.trouble = None, ""
            return step

    def hand_over(self, event: WatchEvent) -> WatchEvent:
        self._offered, self._given = None, event
        return event

    def head(self) -> bytes:
        """The log's latest hash. While that stays the same, a watcher that has caught up has nothing to do."""
        with self._ledger.reading() as log:
            return log.head.hash

    def _acknowledge(self) -> None:
        if self._given:
            self.place, self._given = self._given.place, None

    def _advance(self) -> WatchEvent | float | None:
        self._offered = self._offered or next(self._found, None)
        if not self._offered:
            self.place = self._judged
        # A save may wait for a long write, so events that are ready go first, unless they take long themselves.
        if time.monotonic() >= max(self._next_save, self._found_at + SAVE_EVERY if self._offered else 0):
            self._save()
        if self._offered:
            return self._offered
        try:
            with self._ledger.reading() as log:
                if self._read_on(log):
                    return 0.0
        except BaseException:
            self._judge = self._new_judge()  # it may have got part of the way
            raise
        if self._until is None:
            return POLL
        self._finish()
        return None

    def _read_on(self, log: Log) -> bool:
        """Judge some more commits, if there are any."""
        place = self._judged
        if not self._places.holds(log, place):
            self._recover(log)
            return True
        first = place.commit + (place.events is None)
        last = log.head.number if self._until is None else min(self._until, log.head.number)
        if first > last:
            if self._until is None:
                self._judge.prepare(log, place.commit)  # now, and not when the next commit is waiting
            return False
        found, last = self._judge.judge(log, first, last)
        self._found = dropwhile(lambda event: place.has_passed(event.place), numbered(found, self._places.end_of))
        self._judged, self._found_at = self._places.end_of(log.commit(last)), time.monotonic()
        return True

    def _recover(self, log: Log) -> None:
        """The log was rewritten. What the watcher had yet to see may be gone, so it raises again all that stands."""
        place, last = self._judged, last_reached(log, self._judged)
        self._judge, standing = self._new_judge(), dict[object, WatchEvent]()
        missed_nothing = last == place.commit < log.head.number and log.commit(last + 1).source == "purge"
        if not missed_nothing:
            warn(f"Stream {quoted(self._ledger.name)} was purged or restored. The watcher goes on after commit {last}.")
        judged = 0 if self._conditions and not missed_nothing else last
        while judged < last:
            found, judged = self._judge.judge(log, judged + 1, last)
            for event in numbered(found, self._places.end_of):
                standing.pop(subject := (event.condition, None if event.verdict else event.key), None)
                if event.event == "raised":
                    standing[subject] = event
        self._judged, self._found = self._places.end_of(log.commit(last)), iter(standing.values())

    def _back_off(self, trouble: str, waits: Iterator[float]) -> float:
        if trouble != self.trouble:
            warn(in_callers_terms(f"{trouble} The watcher keeps trying, and loses nothing."))
        self._waits, self.trouble = self._waits or waits, trouble
        return next(self._waits)

    def _save(self) -> None:
        if self._bookmark and self.place != self._saved:
            self._bookmark.save(self.place)
            self._saved, self._next_save = self.place, time.monotonic() + SAVE_EVERY

    def _finish(self) -> None:
        if not self._closed:
            self._closed = True
            if self._receiver:
                self._receiver.close()
            self._save()


def _commit_named(log: Log, after: object) -> int:
    try:
        return views.resolve(log, only(View, {"as_of": after})).commit
    except NotFoundError as error:
        raise NotFoundError(error.message.replace("--as-of", "--after", 1)) from None
