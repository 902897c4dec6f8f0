"""A stream's identity in a store, and the way into a transaction on it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

from posterity.engine.read.log import Cache, Log
from posterity.engine.write.chain import now
from posterity.errors import ConflictError, NotFoundError, listed, quoted
from posterity.models import Model, from_spec
from posterity.models.updater import Updater
from posterity.storage import streams
from posterity.storage.commits import Commit, RowFormat, origin
from posterity.storage.database import Database, Session
from posterity.storage.tables import Tables


class Ledger:
    """With no `row`, the stream is yet to be made: its first write makes it, in the same transaction."""

    def __init__(self, database: Database, name: str, model: Model, timezone: str | None = None) -> None:
        self.database, self.name, self.model, self._timezone = database, name, model, timezone
        self.is_updater = isinstance(model, Updater)
        self.has_states = self.is_updater or bool(model.per_unit)
        """Whether a posterior takes more than the totals of its key's rows."""
        self.row: streams.StreamRow | None = None
        self._agreed: streams.StreamRow | None = None  # seen by a writer, so it may yet be rolled back
        self.format = RowFormat(
            [column.name for column in model.columns if column.kind != "text"],
            [column.name for column in model.columns if column.kind == "text"],
        )
        # Writers cache what they have not yet committed, which readers must not see.
        self.read_cache, self.write_cache = Cache(), Cache()

    @staticmethod
    def of(database: Database, row: streams.StreamRow) -> Ledger:
        ledger = Ledger(database, row.name, from_spec(json.loads(row.model)))
        ledger.row = row
        return ledger

    @property
    def timezone(self) -> str:
        return self.row.timezone if self.row else self._timezone or "UTC"

    def made(self) -> bool:
        """Whether the stream is in the store by now."""
        if not self.row and self.database.exists():
            with self.database.read() as session:
                self.row = self._found(session)
        return self.row is not None

    def agree(self, model: Model | None, timezone: str | None) -> None:
        """Refuse to take this stream for one with another model or time zone."""
        if model is not None and model != self.model:
            raise ConflictError(
                f"Stream {quoted(self.name)} has the model {quoted(self.model)}, not {quoted(model)}. "
                "Use another name, or `replay --model` to see its data under another model."
            )
        if timezone is not None and timezone != self.timezone:
            raise ConflictError(
                f"Stream {quoted(self.name)} has the time zone {self.timezone}, not {quoted(timezone)}."
            )

    @contextmanager
    def reading(self) -> Iterator[Log]:
        with self.database.read() as session:
            yield self.log(session)

    def log(self, session: Session) -> Log:
        """The stream as a reader's transaction sees it."""
        row = self.row or find(session, self.name)
        tables, cache = Tables(session, row.id), self.read_cache
        head = cache.head
        if head is None or head.hash != tables.head_hash():
            head, cache = self._caught_up(cache, tables, row)
            self.read_cache = cache
        return Log(self, tables, head, cache)

    def lock_for_write(self, session: Session) -> Log:
        """The stream as a writer's transaction sees it, locked, and made if it is new."""
        self.database.lock(session, self.name)
        row = self.row or self._found(session) or self._create(session)
        tables, head = Tables(session, row.id), self.write_cache.head
        if head is None or head.hash != tables.head_hash():  # another writer's commit, or our own rolled back
            head, self.write_cache = self._caught_up(self.write_cache, tables, row)
        return Log(self, tables, head, self.write_cache)

    def _found(self, session: Session) -> streams.StreamRow | None:
        if (row := streams.named(session, self.name)) and row != self._agreed:
            Ledger.of(self.database, row).agree(self.model, self._timezone)
            self._agreed = row
        return row

    def _create(self, session: Session) -> streams.StreamRow:
        return streams.create(session, self.name, json.dumps(self.model.spec()), self.timezone, now())

    def _caught_up(self, cache: Cache, tables: Tables, row: streams.StreamRow) -> tuple[Commit, Cache]:
        """The head, and a cache that is true of it.

        A cache is kept only if its own head is in this one's chain. It isn't after a rollback, a purge, or the
        database's return to an earlier copy; and then even the stream's id may have gone to another.
        """
        known, head = cache.head, tables.head()
        if known and head and 0 < known.number < head.number:
            following = known.number + 1
            child = head if head.number == following else next(tables.commits(following, following))
            if child.parent == known.hash:
                cache.totals.clear()
                cache.head, cache.erased = head, None  # a purge may leave the first commits as they were
                return head, cache
        if streams.named(tables.session, self.name) != row:
            raise NotFoundError(f"Stream {quoted(self.name)} has been dropped.")
        head = head or origin(row.id, row.model, row.timezone)
        return head, Cache(head)


def find(session: Session, name: str) -> streams.StreamRow:
    if row := streams.named(session, name):
        return row
    names = [row.name for row in streams.everything(session)]
    known = f"The streams are {listed(names)}." if names else "Make one with `new`, or `feed --model`."
    raise NotFoundError(f"There is no stream {quoted(name)}. {known}")
