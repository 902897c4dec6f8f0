"""For each kind of finding, the command that replays the log under a better model."""

import json
import shlex
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import combinations
from typing import Any

from posterity.analysis.changes.report import RegimeChange
from posterity.analysis.observed import Observed
from posterity.errors import PosterityError
from posterity.models import Model
from posterity.models.kernels import BINOMIAL, GAUSSIAN, POISSON, STUDENT, Kernel
from posterity.models.registry import from_spec
from posterity.models.updater import Updater

Spec = dict[str, Any]

_LOOSER: dict[Kernel | None, tuple[str, ...]] = {
    BINOMIAL: ("beta-binomial",),
    POISSON: ("negative-binomial",),
    GAUSSIAN: ("random-effects", "normal"),
    STUDENT: ("student-t",),
}
"""The kinds that allow for more scatter than a kernel does, the best first."""
_DAY = 86_400_000_000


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

    def moving(self, changes: Sequence[RegimeChange]) -> str | None:
        """A change-point model that expects as many changes in a key as the keys that changed have had."""
        if isinstance(self._model, Updater):
            return None
        regimes = 1 + len(changes) / len({change.key for change in changes})
        expected: str | int = max(round(self._observed.rows_of_keys.max() / regimes), 2)
        if self._observed.span:
            days = self._observed.span / _DAY / regimes
            expected = f"{max(round(days * 24), 2)}h" if days < 3 else f"{round(days)}d"
        inner = self._model.kind if self._is_default(self._model) else self._model.spec()
        return self._replay([{"kind": "changepoint", "likelihood": inner, "expected": expected}])

    @staticmethod
    def _is_default(model: Model) -> bool:
        return not model.model_dump(exclude_defaults=True)

    def _without_prior(self) -> Iterator[Spec]:
        """The family's specs with the fewest of its fields that still describe the same observations."""
        family = self._observed.family
        fields = family.model_dump(mode="json", exclude_defaults=True)
        for count in range(min(len(fields), 2) + 1):
            for names in combinations(fields, count):
                spec = {"kind": family.kind, **{name: fields[name] for name in names}}
                if (model := _model_of(spec)) and model != self._model and model.columns == family.columns:
                    yield spec

    def _replay(self, specs: Sequence[Spec]) -> str | None:
        """With the first model that can take the stream's rows."""
        sample = next(self._observed.slices())
        for spec in specs:
            try:
                from_spec(spec).adopt(sample, self._model)
            except PosterityError:
                continue
            return shlex.join(["posterity", "replay", str(self._observed.posteriors.stream), "--model", _text(spec)])
        return None


def _model_of(spec: Spec) -> Model | None:
    try:
        return from_spec(spec)
    except PosterityError:
        return None


def _text(spec: Spec) -> str:
    """In words, unless it needs JSON."""
    if any(isinstance(value, dict | list) for value in spec.values()):
        return json.dumps(spec, ensure_ascii=False)
    return " ".join([spec["kind"], *(f"{name}={value}" for name, value in spec.items() if name != "kind")])
