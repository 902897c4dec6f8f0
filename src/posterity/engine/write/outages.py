"""Waiting out an outage of the store's server, for work that runs until it is told to stop."""

from collections.abc import Callable, Iterator
from itertools import chain, repeat
from threading import Event

from posterity.core.notices import warn
from posterity.engine.ledger import Ledger
from posterity.engine.read.log import Log
from posterity.engine.write.writer import Writer
from posterity.storage.commits import Commit
from posterity.storage.database import Outage


def pauses() -> Iterator[float]:
    """The seconds between attempts to reach a server."""
    return chain([0.05, 0.1, 0.2, 0.5, 1.0], repeat(2.0))


def patiently[Result](attempt: Callable[[], Result], stop: Event) -> Result:
    """Try again after each `Outage`, which is raised only once `stop` is set."""
    waits: Iterator[float] | None = None
    while True:
        try:
            result = attempt()
        except Outage as outage:
            if not waits:
                waits = pauses()
                warn(f"{outage.message} Waiting for it to come back.")
            if stop.wait(next(waits)):
                raise
        else:
            if waits:
                warn("The server is back.")
            return result


def write_once[Result](ledger: Ledger, work: Callable[[Writer], Result], stop: Event) -> Result:
    """Do some work in one transaction, `patiently`. It may be run again, so it must change nothing but the store.

    A connection may be lost after the server has committed, and before it says so. The next attempt gets the stream's
    lock only once that transaction is over, so it can tell by the hash whether the commit is there.
    """
    unconfirmed: list[tuple[Commit, Result]] = []

    def attempt() -> Result:
        with Writer(ledger) as writer:
            for commit, result in unconfirmed:
                if _holds(writer.log, commit):
                    return result
            before = writer.log.head.number
            result = work(writer)
            if writer.log.head.number > before:
                unconfirmed.append((writer.log.head, result))
            return result

    return patiently(attempt, stop)


def _holds(log: Log, commit: Commit) -> bool:
    number = commit.number
    return number <= log.head.number and next(log.tables.commits(number, number)).hash == commit.hash
