"""The raw log again, perhaps under another model."""

import numpy as np

from posterity.core.keyed import Keyed, Tally
from posterity.core.notices import warn
from posterity.engine.ledger import Ledger
from posterity.engine.merge.commits import Copy
from posterity.engine.read import views
from posterity.engine.read.log import Log
from posterity.engine.read.units import views as units
from posterity.engine.write.commit import Change, CommitInfo
from posterity.engine.write.writer import Writer
from posterity.errors import ConflictError, InputError, ModelError, quoted
from posterity.models import Model
from posterity.storage import streams
from posterity.storage.database import Session


def replayed(log: Log, window: views.Window, model: Model) -> Keyed:
    """Each key's totals under a model, from the rows alone."""
    if window.half_life:
        model.check_weighting("half-life")
    if model.per_unit and (model.per_unit, model.within) != (log.model.per_unit, log.model.within):
        raise ModelError("A replay keeps the stream's own --per-unit and --within. Export the events to change those.")
    if log.model.per_unit:
        return units.totals(log, window, model)
    found = Tally(model.layout, views.scanned(log, window, model)).result()
    if len(found.codes) and np.any(model.impossible(found.totals)):
        raise ModelError(f"The observations rule out every hypothesis of {quoted(model)}.")
    return found


def replay_into(log: Log, window: views.Window, model: Model, name: str) -> None:
    """Make a stream of the view under a model: commit for commit where the view is the whole log up to one."""
    if window.half_life:
        raise InputError("--into keeps observations, not their weights. Leave out --half-life, and ask it of the copy.")
    selection, database = window.selection, log.ledger.database
    if log.model.per_unit:
        if selection != units.events_in(selection):
            raise InputError("--into keeps events, and --since and --key pick units. Ask those of the copy.")
        model = model.with_units(log.model.per_unit, log.model.within)
    whole = selection == log.whole()._replace(commit=selection.commit, last=log.commit(selection.commit).last_number)
    if whole:
        try:
            with database.write() as session, _fresh(log, session, name, model) as writer:
                change = Copy(log, writer).run(selection.commit)
            return _warn(change)
        except InputError, ModelError:
            if not log.head.all_retracted:  # else the model may have refused a retracted row, which needn't be kept
                raise
    with database.write() as session, _fresh(log, session, name, model) as writer:
        change = Copy(log, writer).gather(selection, CommitInfo(f"replay of {log.ledger.name}"))
        if settings := log.settings(selection.commit):
            writer.configure(settings)
    return _warn(change)


def _warn(change: Change) -> None:
    for note in change.notes:
        warn(note)


def _fresh(log: Log, session: Session, name: str, model: Model) -> Writer:
    session.database.lock(session, name)
    if streams.named(session, name):
        raise ConflictError(f"Stream {quoted(name)} already exists; --into makes a new one.")
    return Writer(Ledger(session.database, name, model, log.ledger.timezone), session)
