"""For each kind of finding, the command that replays the log under a better model."""

import json
import shlex
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import combinations
from typing import Any

from posterity.analysis.changes.report import RegimeChange
from posterity.analysis.observed import Observed
from posterity.core.dates import DAY
from posterity.core.totals import starts_of
from posterity.errors import PosterityError
from posterity.models import Likelihood, Model
from posterity.models.kernels import BINOMIAL, GAUSSIAN, POISSON, STUDENT, Kernel
from posterity.models.registry import from_spec
from posterity.models.updater import Series, Updater

SpecFields = dict[str, Any]

_LOOSER: dict[Kernel | None, tuple[str, ...]] = {
    BINOMIAL: ("beta-binomial",),
    POISSON: ("negative-binomial",),
    GAUSSIAN: ("random-effects", "normal"),
    STUDENT: ("student-t",),
}
"""The kinds that allow for more scatter than a kernel does, the best first."""
_STEADY = 1.5  # times the model's variance


class Adviser:
    """Each is None where no model would do better."""

    def __init__(self, observed: Observed) -> None:
        self._observed, self._model = observed, observed.posteriors.model

    @cached_property
    def looser(self) -> str | None:
        family = self._observed.family
        kinds = ("weibull",) if family.hazard else () if family.logarithmic else _LOOSER.get(family.kernel, ())
        return self._replay([{"kind": kind} for kind in kinds])

    @cached_property
    def vaguer(self) -> str | None:
        return self._replay(list(self._without_prior()))

    def after(self, change: RegimeChange) -> str | None:
        """For a key's last change. A change-point model would take extra scatter for further changes."""
        if (change.dispersion or 1) < _STEADY and not isinstance(self._model, Updater):
            return self._moving
        if isinstance(change.latest, int):
            return None
        key = [] if change.key is None else [f"--key={change.key}"]
        command = None if isinstance(self._model, Updater) else self.looser
        since = shlex.join([*key, "--since", str(change.to_json()["latest"])])
        return f"{command or self._command('show')} {since}"

    @cached_property
    def _moving(self) -> str | None:
        """A change-point model that expects one change in a stretch as long as the log."""
        expected: str | int = max(int(self._observed.rows_of_keys.max()), 2)
        if days := self._observed.span / DAY:
            expected = f"{max(round(days * 24), 2)}h" if days < 3 else f"{round(days)}d"
        model = self._model.without_units
        inner = model.spec() if model.model_dump(exclude_defaults=True) else model.kind
        return self._replay([{"kind": "changepoint", "likelihood": inner, "expected": expected}])

    def _command(self, verb: str, *options: str) -> str:
        return shlex.join(["posterity", verb, str(self._observed.posteriors.stream), *options])

    def _without_prior(self) -> Iterator[SpecFields]:
        """The family's specs with the fewest of its fields that still describe the same observations."""
        family = self._observed.family.without_units
        fields = family.model_dump(mode="json", exclude_defaults=True)
        for count in range(min(len(fields), 2) + 1):
            for names in combinations(fields, count):
                spec = {"kind": family.kind, **{name: fields[name] for name in names}}
                if (
                    (model := _model_of(spec))
                    and model != self._model.without_units
                    and model.columns == family.columns
                ):
                    yield spec

    def _replay(self, specs: Sequence[SpecFields]) -> str | None:
        """With the first model that can take the stream's rows, and that has an answer for them."""
        sample = next(self._observed.slices())
        for spec in specs:
            try:
                model = from_spec(spec)
                rows = model.adopt(sample, self._model.without_units)
            except PosterityError:
                continue
            whole = sample.size == self._observed.rows_of_keys.sum()
            if not (
                whole and isinstance(model, Likelihood) and model.all_improper(Series(rows, starts_of(sample.keys)))
            ):
                return self._command("replay", "--model", _text(spec))
        return None


def _model_of(spec: SpecFields) -> Model | None:
    try:
        return from_spec(spec)
    except PosterityError:
        return None


def _text(spec: SpecFields) -> str:
    """In words, unless it needs JSON."""
    if any(isinstance(value, dict | list) for value in spec.values()):
        return json.dumps(spec, ensure_ascii=False)
    return " ".join([spec["kind"], *(f"{name}={value}" for name, value in spec.items() if name != "kind")])
