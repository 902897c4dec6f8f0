"""A store: its streams, and what concerns all of them."""

import builtins
import os
import tempfile
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from threading import Event
from typing import Self, Unpack

from posterity.core import clock
from posterity.core.files import new_file
from posterity.core.names import as_name
from posterity.core.results import Results
from posterity.engine.ledger import Ledger, find
from posterity.engine.write.change import Change
from posterity.engine.write.writer import Writer
from posterity.errors import InputError, ModelError, quoted
from posterity.models import Model
from posterity.options.base import only, validated
from posterity.options.feeding import FeedOptions
from posterity.options.settings import NewOptions
from posterity.options.units import UnitOptions
from posterity.options.view import View
from posterity.readers.specs import Spec, load_model
from posterity.storage import open_database, streams
from posterity.storage.tables import Tables
from posterity.stream import Stream
lazy from posterity.engine.merge.commits import merge
lazy from posterity.engine.purge import Purged
lazy from posterity.engine.verify import Verified, verify
lazy from posterity.render.text.upkeep import verified
lazy from posterity.verbs import listing, settings, upkeep
lazy from posterity.verbs.listing import Listing as Listing

Location = str | os.PathLike[str]


class Store:
    """A SQLite file or a PostgreSQL URL; by default `POSTERITY_DB`, else ./posterity.db.

    The first write creates it. Threads may share one, and processes may each open the same one.
    ":memory:" is a store that ends with this object.
    """

    def __init__(self, location: Location | None = None) -> None:
        default = os.environ.get("POSTERITY_DB") or "posterity.db"
        self._database = open_database(default if location is None else location)
        self._ledgers: dict[streams.StreamRow, Ledger] = {}

    @property
    def location(self) -> str:
        """The file or URL, without any password."""
        return self._database.name

    def exists(self) -> bool:
        return self._database.exists()

    def check_exists(self, stream: str | None = None) -> None:
        if not self.exists():
            raise self._database.absent("" if stream is None else f", so no stream {quoted(stream)}")

    def close(self) -> None:
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Store({self.location!r})"

    def __reduce__(self) -> tuple[type[Store], tuple[str]]:
        """Another process opens the same store. The pickle holds any password that is in its URL."""
        return Store, (self._database.address(),)

    # Streams

    def _ledger(self, row: streams.StreamRow) -> Ledger:
        """One for each stream, so that what it has cached is shared."""
        try:
            return self._ledgers.get(row) or self._ledgers.setdefault(row, Ledger.of(self._database, row))
        except ModelError as error:
            raise error.reworded(
                before=f"Stream {quoted(row.name)} can't be opened.",
                after="A store holds no code: import the module that registers its kind, or install its package.",
            ) from None

    def _rows(self) -> builtins.list[streams.StreamRow]:
        if not self.exists():
            return []
        with self._database.read() as session:
            return streams.everything(session)

    def __getitem__(self, name: str) -> Stream:
        self.check_exists(name)
        with self._database.read() as session:
            return Stream(self._ledger(find(session, as_name(name, "stream name"))))

    def __iter__(self) -> Iterator[str]:
        return (row.name for row in self._rows())

    def __contains__(self, name: object) -> bool:
        name = as_name(name, "stream name")
        if not self.exists():
            return False
        with self._database.read() as session:
            return streams.named(session, name) is not None

    def _wanted(self, name: str, model: Spec | None, timezone: str | None, units: UnitOptions) -> Ledger:
        """The stream if it exists and agrees; else one that its first write will make."""
        if timezone is not None:
            clock.zone(timezone := str(timezone))  # a ZoneInfo gives its name
        if model is None:
            ledger = self[name]._ledger
            ledger.agree(_counting(ledger.model, units, ledger.model), timezone)
            return ledger
        held = self[name].model if name in self else None
        wanted = _counting(load_model(model), units, held)
        ledger = Ledger(self._database, as_name(name, "stream name"), wanted, timezone)
        return self._ledger(ledger.row) if ledger.made() and ledger.row else ledger

    def stream(
        self, name: str, model: Spec | None = None, *, timezone: str | None = None, **units: Unpack[UnitOptions]
    ) -> Stream:
        """The stream, made if it is new. It is an error if it has another model or time zone."""
        ledger = self._wanted(name, model, timezone, validated(UnitOptions, units))
        if not ledger.row:
            with Writer(ledger):  # which makes it
                pass
        return self[name]

    def new(
        self,
        name: str,
        model: Spec | None = None,
        *,
        timezone: str | None = None,
        from_: str | Stream | None = None,
        key: str | None = None,
        discount: float | str | None = None,
        per_unit: str | None = None,
        within: str | timedelta | None = None,
        **options: Unpack[NewOptions],
    ) -> Stream:
        """`stream`; or, given `from_`, a stream whose prior is that one's posterior, weighted by `discount`."""
        options = validated(NewOptions, options)
        view, stated = only(View, options), settings.stated(options)
        units = UnitOptions(per_unit=per_unit, within=within)
        if (model is None) == (from_ is None):
            raise InputError(f"A new stream {quoted(name)} needs either --model or --from.")
        if from_ is not None:
            other = from_ if isinstance(from_, Stream) else self[from_]
            model = other.posterior(key, **view).as_prior(1.0 if discount is None else discount)
            timezone = timezone or other.timezone
        elif any(each is not None for each in (key, discount, *view.values())):
            raise InputError("--key, --discount and a view choose what --from hands on; they don't go with --model.")
        if stated:  # made and configured in one transaction
            settings.change(self._wanted(name, model, timezone, units), stated)
        return self.stream(name, model, timezone=timezone, **units)

    def feed(
        self,
        name: str,
        *inputs: object,
        model: Spec | None = None,
        timezone: str | None = None,
        stop: Event | None = None,
        per_unit: str | None = None,
        within: str | timedelta | None = None,
        **options: Unpack[FeedOptions],
    ) -> Change:
        """`Stream.feed`, making the stream with `model` if it is new. A feed that is refused makes none."""
        ledger = self._wanted(name, model, timezone, UnitOptions(per_unit=per_unit, within=within))
        if options.get("dry_run") and not self.exists():
            with tempfile.TemporaryDirectory() as folder, Store(Path(folder, "dry.db")) as scratch:
                return scratch.stream(name, ledger.model, timezone=timezone).feed(*inputs, stop=stop, **options)
        change = Stream(ledger).feed(*inputs, stop=stop, **options)
        if not ledger.made() and not options.get("dry_run"):
            self.stream(name, ledger.model, timezone=timezone)
        return change

    def list(self) -> Results[Listing]:
        """The streams, oldest first."""
        return listing.streams_of(self._database)

    def drop(self, name: str) -> None:
        """Delete a stream and its whole history, and give back its space."""
        self.check_exists(name)
        upkeep.drop(self._database, name := as_name(name, "stream name"))
        self._ledgers = {row: each for row, each in self._ledgers.items() if row.name != name}

    # The whole store

    def merge(self, other: Store | Location) -> Change:
        """Apply the commits of another store that this one lacks: all of them, or none."""
        if not isinstance(other, Store):
            with Store(other) as opened:
                return self.merge(opened)
        return merge(self._database, other._database)

    def purge(self, name: str) -> Purged:
        """Erase a stream's retracted rows, and the keys and ids that have nothing left, from the store for good."""
        return self[name].purge()

    def verify(self, *names: str) -> Results[Verified]:
        """Check these streams, or all. Raises `DamageError`, naming the first damaged commit."""
        with self._database.read() as session:
            rows = [find(session, as_name(name, "stream name")) for name in names] or streams.everything(session)
            found, unknown = [], None
            for row in rows:
                try:
                    ledger = self._ledger(row)
                except ModelError as error:
                    unknown = error
                else:
                    found.append(verify(ledger, Tables(session, row.id), row))
        self._database.check()
        if unknown:
            raise unknown.reworded(after=f"Of the others, {len(found):,} could be checked, and all are sound.")
        return Results(Verified, found, verified)

    def backup(self, file: Location) -> Path:
        """Write a whole copy to a new file, safely, even while others write."""
        self.check_exists()
        with new_file(file, replace=False) as partial:
            self._database.backup(partial)
        return Path(file)

    def restore(self, backup: Location) -> None:
        """Hold what a backup holds, and nothing else. The backup is verified first, and is left as it is."""
        upkeep.restore(self._database, backup)


def _counting(model: Model, units: UnitOptions, held: Model | None) -> Model:
    """A model with the way of counting units that is asked for; or else, like a time zone, with the stream's own."""
    per_unit = units.get("per_unit") or model.per_unit or (held.per_unit if held else None)
    within = units.get("within") or model.within or (held.within if held else None)
    return model if (per_unit, within) == (model.per_unit, model.within) else model.with_units(per_unit, within)
