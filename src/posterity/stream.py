"""A stream's verbs. Each validates its options, and calls one function of `verbs/`."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from threading import Event
from typing import Any, Literal, Unpack, overload

import numpy as np
lazy import pyarrow as pa
lazy from matplotlib.axes import Axes

from posterity.core.lists import as_list
from posterity.engine.ledger import Ledger, find
from posterity.errors import PosterityError
from posterity.options.base import only, validated
from posterity.options.checking import CheckOptions
from posterity.options.consuming import ConsumeOptions
from posterity.options.decisions import ChooseOptions, CompareOptions, EfficacyOptions, ForecastOptions
from posterity.options.feeding import FeedOptions
from posterity.options.pages import PageOptions
from posterity.options.plots import PlotOptions
from posterity.options.ranking import RankOptions
from posterity.options.settings import ConfigureOptions
from posterity.options.summary import ExplainOptions, HistoryOptions, ShowOptions
from posterity.options.view import Time, View
from posterity.options.watching import WatchOptions
from posterity.readers.specs import Spec, load_model
from posterity.storage import open_database
lazy from posterity.analysis.changes.report import RegimeChange
lazy from posterity.analysis.check.findings import Finding
lazy from posterity.analysis.comparison import Comparison
lazy from posterity.analysis.results import Efficacy, Forecast
lazy from posterity.connectors.redis.consumer import Consumed, Reject
lazy from posterity.core.results import Results
lazy from posterity.engine.purge import Purged, purge
lazy from posterity.engine.write.batch import Batch
lazy from posterity.engine.write.change import Change
lazy from posterity.models import Model, Posterior, Posteriors
lazy from posterity.models.draws import Samples
lazy from posterity.models.explanation import Explanation
lazy from posterity.models.predictions import Predictions
lazy from posterity.models.replays import Replays
lazy from posterity.verbs import (
    decisions,
    feeding,
    pictures,
    questions,
    records,
    results,
    settings,
    sources,
    views,
    writes,
)
lazy from posterity.verbs.report_data import ReportData
lazy from posterity.verbs.results import Comparisons, Weights
lazy from posterity.verbs.watching.watch import Watch

File = str | os.PathLike[str]
Overlap = Literal["replace"] | None
"""With "replace", an id that comes back with other content corrects the observation that had it."""


class Stream:
    """A named log of observations with one model. A `Store` gives them out; threads may share one."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    @property
    def name(self) -> str:
        return self._ledger.name

    @property
    def model(self) -> Model:
        return self._ledger.model

    @property
    def timezone(self) -> str:
        return self._ledger.timezone

    def __eq__(self, other: object) -> bool:
        """The same stream of the same `Store`. One that was dropped and made again is another."""
        return isinstance(other, Stream) and other._ledger is self._ledger

    def __hash__(self) -> int:
        return id(self._ledger)

    def __repr__(self) -> str:
        return f"<Stream {self.name!r}: {self.model}>"

    def __reduce__(self) -> tuple[Callable[[str, str], Stream], tuple[str, str]]:
        return _reopened, (self._ledger.database.address(), self.name)

    # Adding and correcting

    def observe(
        self,
        *values: object,
        key: str | None = None,
        time: Time | None = None,
        id: str | None = None,
        note: str | None = None,
        overlap: Overlap = None,
        **inputs: object,
    ) -> Posterior:
        """Commit one or more values durably, and give their key's posterior.

        `inputs` are the model's own, such as `trials=`, `count=` or a regression's features.
        """
        return writes.observe(self._ledger, values, inputs, key, time, id, note, overlap)

    def weigh(
        self,
        weights: Mapping[str, object] | None = None,
        /,
        *,
        key: str | None = None,
        time: Time | None = None,
        id: str | None = None,
        note: str | None = None,
        overlap: Overlap = None,
        **named: object,
    ) -> Posterior:
        """Commit evidence of another kind as one observation: a weight for every hypothesis, by name."""
        return writes.weigh(self._ledger, weights, named, key, time, id, note, overlap)

    def batch(self, note: str | None = None, overlap: Overlap = None) -> AbstractContextManager[Batch]:
        """Many calls of `observe` and `weigh` as one commit, made when the block ends. An exception stores none."""
        return writes.batch(self._ledger, note, overlap)

    def prepare(self, records: Iterable[object]) -> Batch:
        """Check observations given as dicts of `observe`'s keywords, for `append`. This touches no store."""
        return writes.prepare(self._ledger, records)

    def append(
        self, *batches: Batch, source: str = "append", note: str | None = None, overlap: Overlap = None
    ) -> list[Change | PosterityError]:
        """Commit several callers' batches together. Each gets its own counts, and one that is refused fails alone."""
        return writes.append(self._ledger, batches, source, note, overlap)

    def feed(self, *inputs: object, stop: Event | None = None, **options: Unpack[FeedOptions]) -> Change:
        """Commit each input: a path, a frame, an array, a mapping of columns, or a list of values or records.

        A query is an input too: a DB-API cursor, a SQLAlchemy result, or anything with Arrow's C stream.

        An open file, or "-" for standard input, is read live: lines are committed as they arrive, until it
        ends or `stop` is set.
        """
        change = feeding.feed(self._ledger, inputs, stop, validated(FeedOptions, options))
        return replace(change, noun="event") if self.model.per_unit else change

    def consume(self, url: str, *, stop: Event | None = None, **options: Unpack[ConsumeOptions]) -> Consumed:
        """Commit the entries of a Redis or Valkey stream as they arrive, each once, until `stop` is set.

        Bad entries, lost ones and outages are reported to the logger "posterity", and don't stop it.
        """
        return sources.consume(self._ledger, url, stop, validated(ConsumeOptions, options))

    def rejects(self) -> Results[Reject]:
        """The entries that `consume` has set aside, and the places where some were lost."""
        return results.rejects(self._ledger)

    def retract(
        self,
        *,
        commit: int | Sequence[int] | None = None,
        number: int | Sequence[int] | None = None,
        id: str | Sequence[str] | None = None,
        key: str | None = None,
        since: Time | None = None,
        until: Time | None = None,
        unit: str | Sequence[str] | None = None,
        note: str | None = None,
    ) -> Change:
        """Take back the observations that meet every condition given, in a new commit. `as_of` still shows them.

        `unit` takes back a unit's events, and keeps its later ones out too.
        """
        return writes.retract(self._ledger, commit, number, id, key, since, until, note, unit)

    def purge(self) -> Purged:
        """Erase retracted rows, and the keys and ids that have nothing left, from the store for good."""
        return purge(self._ledger)

    def configure(self, **options: Unpack[ConfigureOptions]) -> settings.Settings:
        """Store what the stream is for, which other verbs then use; with no option, only give its settings.

        A change is a commit. `clear` names settings to unset, and `as_of` gives those of an earlier commit.
        """
        return settings.configure(self._ledger, validated(ConfigureOptions, options))

    def tag(self, name: str) -> int:
        """Name the latest commit, for `as_of`, and give its number. A tag never moves."""
        return writes.tag(self._ledger, name)

    # Posteriors

    def posteriors(self, key: str | None = None, **options: Unpack[ShowOptions]) -> Posteriors:
        """The posterior of each key that has something in the view, in the order first seen; or only of `key`."""
        return views.posteriors(self._ledger, key, validated(ShowOptions, options))

    show = posteriors

    def posterior(self, key: str | None = None, **view: Unpack[View]) -> Posterior:
        """One key's posterior. `key` may be left out where the stream has only one, or observations without."""
        return views.posterior(self._ledger, key, validated(View, view))

    def trajectory(
        self,
        key: str | None = None,
        *,
        every: int | str | None = None,
        after: int = 0,
        limit: int | None = None,
        **options: Unpack[HistoryOptions],
    ) -> Posteriors:
        """The rows of `history`, as posteriors; or a page of them: `limit`, after the one numbered `after`."""
        page = validated(PageOptions, {"after": after, "limit": limit})
        after, limit = page.get("after", 0), page.get("limit")
        return views.trajectory(self._ledger, key, every, after, limit, validated(HistoryOptions, options))

    def outline(self, key: str | None = None, *, points: int = 200, **options: Unpack[ShowOptions]) -> Posteriors:
        """At most `points` rows of each key's history, spread over all of it. This is quick however long the log."""
        points = validated(PageOptions, {"points": points}).get("points", 200)
        return views.outline(self._ledger, key, points, validated(ShowOptions, options))

    def history(
        self, key: str | None = None, *, every: int | str | None = None, **options: Unpack[HistoryOptions]
    ) -> pa.Table:
        """An Arrow table of the posterior after each observation in the view, for that observation's key.

        `every` thins it to each key's every Nth observation and its last, or to the end of each
        "hour", "day", "week", "month", "year" or "commit". `as_believed` gives the posteriors that were stored.
        """
        return self.trajectory(key, every=every, **options).to_arrow()

    def replay(
        self,
        *models: Spec,
        model: Spec | Sequence[Spec] | None = None,
        key: str | None = None,
        into: str | None = None,
        **options: Unpack[ShowOptions],
    ) -> Replays:
        """The final posteriors from the raw log, under the stream's own model or under each of these in turn.

        `into` names a new stream that keeps the result.
        """
        chosen = [load_model(each) for each in (*models, *([] if model is None else as_list(model)))]
        return views.replay(self._ledger, chosen or [self.model], key, into, validated(ShowOptions, options))

    # Questions

    def explain(self, key: str | None = None, **options: Unpack[ExplainOptions]) -> Explanation:
        """How the view's last observation (or `key`'s last) moved its key's posterior: prior, evidence, posterior."""
        return questions.explain(self._ledger, key, validated(ExplainOptions, options))

    def predict(self, key: str | None = None, **options: object) -> Predictions:
        """Each key's next observation. Takes a view, `level`, `above`, `below`, `trials`, `exposure` and features."""
        features = {column.name for column in self.model.columns}
        view = only(View, {name: each for name, each in options.items() if name not in features})
        inputs = {name: each for name, each in options.items() if name not in view}
        return self.posteriors(key, **view).predict(**inputs)

    def sample(self, key: str | None = None, *, draws: int = 1000, seed: int = 0, **view: Unpack[View]) -> Samples:
        """Draws from each key's posterior: the same ones for the same seed, and independent between keys."""
        return self.posteriors(key, **view).sample(draws, seed)

    # Decisions

    @overload
    def compare(self, *, every: None = None, **options: Unpack[CompareOptions]) -> Comparison: ...
    @overload
    def compare(self, *, every: int | str, **options: Unpack[CompareOptions]) -> Comparisons: ...
    def compare(self, *, every: int | str | None = None, **options: Unpack[CompareOptions]) -> Comparison | Comparisons:
        """The keys as the arms of a test: which is best, by how much, and a verdict that is safe to read every day.

        `every` gives the comparison at the end of each period ("hour" to "year") or "commit", or every N observations.
        """
        if every is None:
            return decisions.comparison(self._ledger, validated(CompareOptions, options))
        return Comparisons(
            decisions.comparisons(self._ledger, every, validated(CompareOptions, options)), self.timezone
        )

    def choose(self, seed: int | np.random.Generator | None = None, **options: Unpack[ChooseOptions]) -> str:
        """The arm to try next, by Thompson sampling. `arm` names the arms, so that new ones take part."""
        return decisions.choose(self._ledger, seed, validated(ChooseOptions, options))

    def weights(self, **options: Unpack[ChooseOptions]) -> Weights:
        """The share of traffic that Thompson sampling gives each arm."""
        return Weights(decisions.weights(self._ledger, validated(ChooseOptions, options)))

    def forecast(self, key: str | None = None, **options: Unpack[ForecastOptions]) -> Results[Forecast]:
        """Each key's chance to end in success; or, given a `control`, each other arm's chance to end by beating it."""
        return results.forecast(self._ledger, key, validated(ForecastOptions, options))

    def efficacy(self, **options: Unpack[EfficacyOptions]) -> Results[Efficacy]:
        """A vaccine's efficacy: one less each arm's rate of cases over the control's."""
        return results.efficacy(self._ledger, validated(EfficacyOptions, options))

    def rank(self, **options: Unpack[RankOptions]) -> Posteriors:
        """The highest keys, or the lowest; with `fdr`, those past a threshold at that false discovery rate."""
        return results.rank(self._ledger, validated(RankOptions, options))

    def check(self, key: str | None = None, **options: Unpack[CheckOptions]) -> Results[Finding]:
        """What is wrong with the model, if anything. `test` picks from dispersion, outliers, change, wear and prior."""
        return results.check(self._ledger, key, validated(CheckOptions, options))

    def changes(self, key: str | None = None, **view: Unpack[View]) -> Results[RegimeChange]:
        """When each key's parameter changed, how sure that is, and from what to what."""
        return results.changes(self._ledger, key, validated(View, view))

    def watch(self, key: str | None = None, *, stop: Event | None = None, **options: Unpack[WatchOptions]) -> Watch:
        """The stream's events, for `for` or `async for`, until `stop` is set: each new posterior, or alerts.

        An event counts as delivered once the next is asked for, or a `with` block ends without an exception.
        """
        return Watch(self._ledger, key, stop, validated(WatchOptions, options))

    # The log

    def log(self, *, start: int = 1, limit: int | None = None, **view: Unpack[View]) -> Results[records.LogEntry]:
        """The commits up to the view's, oldest first: at most `limit`, from commit `start`.

        Here `since` and `until` go by the commits' own times.
        """
        page = validated(PageOptions, {"start": start, "limit": limit})
        return records.log(self._ledger, page.get("start", 1), page.get("limit"), validated(View, view))

    def observations(self, key: str | None = None, **view: Unpack[View]) -> Iterator[pa.RecordBatch]:
        """The view's observations in order of arrival, in Arrow batches of up to about a million."""
        return records.observations(self._ledger, key, validated(View, view))

    @overload
    def export(self, output: None = None, *, key: str | None = None, **view: Unpack[View]) -> pa.Table: ...
    @overload
    def export(self, output: File, *, key: str | None = None, **view: Unpack[View]) -> Path: ...
    def export(self, output: File | None = None, *, key: str | None = None, **view: Unpack[View]) -> pa.Table | Path:
        """Write the view's observations to a .jsonl, .parquet, .json or .csv file; or give them as an Arrow table."""
        return records.export(self._ledger, output, key, validated(View, view))

    # Pictures

    def report_data(self, key: str | None = None, **options: Unpack[PlotOptions]) -> ReportData:
        """What `plot`, `report` and the dashboard draw from."""
        return pictures.report_data(self._ledger, key, validated(PlotOptions, options))

    def plot(
        self,
        output: File | None = None,
        *,
        kind: str | None = None,
        key: str | None = None,
        ax: Axes | None = None,
        **options: Unpack[PlotOptions],
    ) -> Any:
        """Draw to a .png, .svg or .pdf file, on `ax`, or else in a new figure. Gives the axes, or a list of several.

        `kind` is "posterior", "history", "compare", "difference", "rank" or "changes"; else those that suit it.
        """
        return pictures.plot(self._ledger, output, kind, key, ax, validated(PlotOptions, options))

    def report(
        self, output: File | None = None, *, key: str | None = None, **options: Unpack[PlotOptions]
    ) -> str | Path:
        """Write one self-contained HTML file; or give its text. It runs `verify`, and says what that found.

        If the stream is damaged, the file says only that, and `DamageError` is raised.
        """
        return pictures.report(self._ledger, output, key, validated(PlotOptions, options))


def _reopened(address: str, name: str) -> Stream:
    database = open_database(address)
    with database.read() as session:
        return Stream(Ledger.of(database, find(session, name)))
