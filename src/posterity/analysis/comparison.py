"""What `compare` answers. Each figure is worked out when it is first asked for."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import cast

import numpy as np
lazy import pyarrow as pa

from posterity.analysis.arms import Difference, Growth, Ratio
from posterity.analysis.bandit import Bandit
from posterity.analysis.diagnostics import Diagnostics
from posterity.analysis.experiment import Experiment
from posterity.analysis.reasons import Reasons, no_verdict
from posterity.analysis.results import Contrast, Verdict, finite
from posterity.analysis.sample_ratio import Split
from posterity.analysis.verdict import Rule
from posterity.core.results import Result, table_of
from posterity.core.types import Floats
from posterity.errors import InputError, ModelError, counted, in_callers_terms, listed, printable, quoted
from posterity.models import Posterior
from posterity.models.distributions import Distribution
from posterity.models.distributions.base import quiet
from posterity.models.summaries import summary
from posterity.options.base import validated
from posterity.options.decisions import ComparisonOptions, FloorOption
from posterity.options.summary import LEVEL

_FIELDS = ("key", "observations", "mean", "p_best", "expected_loss", "p_beats_control", "difference", "ratio")


@dataclass(frozen=True)
class Context:
    """What the stream and the view add to a comparison's options."""

    label: str | None = None
    split_is_stored: bool = False
    partial_view: str | None = None
    """The option, if any, that leaves out or discounts part of the test."""
    arms_are_picked: bool = False


class Arm:
    """One arm's figures. Those against the control are None for the control itself."""

    def __init__(self, whole: Comparison, at: int, p_best: float, loss: float) -> None:
        self._whole, self._at, self._is_control = whole, at, at == whole.experiment.control
        self.key, self.p_best = whole.experiment.keys[at], p_best
        self.expected_loss = loss if loss < np.inf else None

    @cached_property
    def posterior(self) -> Posterior:
        """Under its own prior, and as the model has it, however much its rows vary."""
        return self._whole.experiment.own(self._at)[0]

    @property
    def observations(self) -> int:
        return int(self._whole.experiment.found.observations[self._at])

    @property
    def pending(self) -> int:
        """With --per-unit, the units whose windows are still open."""
        return self._units("pending")

    @property
    def crossed(self) -> int:
        """And those that were seen under another key too."""
        return self._units("crossed")

    def _units(self, name: str) -> int:
        counts = self._whole.experiment.found.extra
        return int(counts[name][self._at]) if name in counts else 0

    @property
    def mean(self) -> float | None:
        return finite(self._whole.shown.means[self._at])

    @cached_property
    @quiet
    def p_beats_control(self) -> float | None:
        shown = self._whole.shown
        return None if self._is_control else shown.arms.beats(self._at, shown.control, self._whole.rule.sign)

    @cached_property
    def difference(self) -> Contrast | None:
        return None if self._is_control else self._summary(self._whole.difference(self.key))

    @cached_property
    def ratio(self) -> Contrast | None:
        """None too where the two intervals reach both sides of zero."""
        shown = self._whole.shown
        if self._is_control:
            return None
        if not self._whole.logarithmic:
            ends = np.array([shown.marginal(at).interval(self._whole.level) for at in (self._at, shown.control)])
            if ends.min() < 0 <= ends.max():
                return None
        return self._summary(self._whole.ratio(self.key))

    def _summary(self, contrast: Distribution) -> Contrast:
        return Contrast(
            **{name: finite(each) for name, each in summary(contrast, {"level": self._whole.level}).items()}
        )

    def to_json(self) -> dict[str, object]:
        units = [name for name in ("pending", "crossed") if name in self._whole.experiment.found.extra]
        return {name: getattr(self, name) for name in (*_FIELDS, *units)}

    def __repr__(self) -> str:
        return f"<Arm {quoted(self.key)}: p_best {self.p_best:.4g}>"


class Comparison(Result):
    """Arms set against each other. The JSON's fields are its attributes, and `comparison[key]` is one arm."""

    number: int | None = None
    time: datetime | None = None
    """In a trajectory, those of the last observation that it takes in; or, as believed, its commit's time."""
    as_believed: bool = False

    @quiet
    def __init__(
        self, experiment: Experiment, diagnostics: Diagnostics, options: ComparisonOptions, context: Context
    ) -> None:
        """The experiment has been checked."""
        self.experiment, self._diagnostics, self._context, self.label = experiment, diagnostics, context, context.label
        self.logarithmic = experiment.family.logarithmic and experiment.on_main_parameter
        self.rule, self.level = Rule(options, self.logarithmic), options.get("level") or LEVEL
        self.control, self.parameter = experiment.keys[experiment.control], experiment.parameter
        self._split = cast("Split | None", options.get("split"))
        if self._split is not None and self._shares is None and not context.split_is_stored:
            raise InputError(f"--split must give one share for each arm: {listed(experiment.keys)}.")

        scaling = diagnostics.scaling
        self.dispersion = scaling[0] if scaling else 1.0
        """How many times the model's variance the figures allow for."""
        self.shown = experiment.widened(scaling[1]) if scaling else experiment
        """The posteriors that the figures come from."""
        self._best, self._losses = self.shown.arms.contest(self.rule.sign)
        if np.isnan(self._best.sum()):
            raise ModelError("The arms' posteriors are too narrow or too wide for floats to compare them.")
        figures = zip(self._best.tolist(), self._losses.tolist(), strict=True)
        self.arms = [Arm(self, at, *each) for at, each in enumerate(figures)]

    def __getitem__(self, key: str) -> Arm:
        return self.arms[self.experiment.position(key)]

    @quiet
    def difference(self, key: str) -> Difference:
        """The distribution of an arm's parameter less the control's."""
        return self.shown.contrast(self.experiment.position(key), Difference)

    @quiet
    def ratio(self, key: str) -> Difference:
        """The distribution of an arm's parameter over the control's."""
        return self.shown.contrast(self.experiment.position(key), Growth if self.logarithmic else Ratio)

    # The split

    @property
    def measure(self) -> str:
        """What `sizes` count."""
        return self.experiment.family.size_input or "observations"

    @property
    def sizes(self) -> list[float]:
        return [float(size) for size in self._diagnostics.sizes]

    @cached_property
    def _shares(self) -> Floats | None:
        return self._diagnostics.planned(self._split) if self._split else None

    @cached_property
    def _mismatch(self) -> str | None:
        if self._split is None or self._shares is None:
            return None
        missing = None if self._context.arms_are_picked else self._diagnostics.missing_arm(self._split)
        return missing or self._diagnostics.mismatch(self._shares)

    @property
    def warnings(self) -> list[str]:
        if self._split and self._shares is None:
            keys = listed(self.experiment.keys)
            return [f"The stream's split has no share for each of {keys}, so their sizes weren't checked against it."]
        advice = "Check the assignment and the logging before you trust this comparison."
        if self._split and not isinstance(self._split, Mapping) and len(set(self._split)) > 1:
            advice += " If the shares are in another order, name them: KEY=SHARE,KEY=SHARE."
        return [f"The arms' sizes don't fit the split: {self._mismatch}. {advice}"] if self._mismatch else []

    # The verdict

    @cached_property
    @quiet
    def verdict(self) -> Verdict:
        if objection := self._objection():
            return no_verdict(objection)
        experiment = self.experiment
        reasons = Reasons(self.rule, experiment.keys, experiment.control, self._best, self._effect)
        if self.rule.name != "always-valid":
            return reasons.on_posteriors(self._losses)
        if not experiment.on_main_parameter or (sample := self._diagnostics.sample) is None:
            return no_verdict(
                f"there is no always-valid test for {quoted(self.parameter)} in the {experiment.found.model.kind} "
                "model. At a size fixed in advance, use --rule=probability"
            )
        return reasons.on_data(sample)

    def _objection(self) -> str | None:
        if option := self._context.partial_view:
            return f"{option} leaves out or discounts part of the test, and a verdict holds only for the whole of it"
        if np.any(self.experiment.found.extra.get("changed", 0)):
            return (
                "some units' values changed after their starts, so an arm that only acts sooner could pass for a "
                "better one. Make a new stream with --within, which gives every unit the same time"
            )
        if self._mismatch:
            return f"the arms' sizes don't fit the split ({self._mismatch}), so they may not be alike in other ways"
        if drift := self._diagnostics.drift:
            return (
                f"the split has drifted ({drift}), so a change over time could pass for a difference between the "
                "arms. Start a new stream for each split"
            )
        if self.experiment.family.hazard and not self.rule.directed:
            return (
                "an event may be a death or a recovery. Say which way the hazard should go, with --lower-is-better "
                "or --higher-is-better, here or in `configure`"
            )
        return None

    def _effect(self, at: int, data_lead: float, settled: bool) -> str:
        """An arm against the control, in the table's own figures unless a prior has turned those against the data."""
        arm, no_effect = self.arms[at], float(self.logarithmic)
        name, found = ("ratio", arm.ratio) if self.logarithmic else ("difference", arm.difference)
        if found is None or found.median is None or found.lower is None or found.upper is None:
            return f"at an unknown distance from {quoted(self.control)}"
        agreement = [data_lead * (end - no_effect) for end in (found.lower, found.upper)]
        hidden = min(agreement) <= 0 if settled else max(agreement) < 0
        lead = data_lead if hidden else found.median - no_effect
        side, than = ("higher", "than") if lead > 0 else ("lower", "than") if lead < 0 else ("level", "with")
        start = f"{side}{f' in {printable(self.label)}' if self.label else ''} {than} {quoted(self.control)}"
        if hidden:
            return f"{start} in the data alone (difference {data_lead:.4g}, which the priors hide in the table)"
        interval = f"{100 * self.level:.10g}% interval {found.lower:.4g} to {found.upper:.4g}"
        return f"{start} ({name} {found.median:.4g}, {interval})"

    @cached_property
    @quiet
    def notes(self) -> list[str]:
        experiment, said = self.experiment, []
        if experiment.left_out:
            said.append("Observations without a key are left out.")
        if pending := sum(arm.pending for arm in self.arms):
            said.append(f"Pending, and so left out: {counted(pending, 'unit')}.")
        if crossed := sum(arm.crossed for arm in self.arms):
            said.append(f"Seen under two keys, and so left out: {counted(crossed, 'unit')}.")
        if keyless := int(np.max(experiment.found.extra.get("keyless", 0))):
            said.append(f"Never seen with a key, and so left out: {counted(keyless, 'unit')}.")
        if self.logarithmic:
            said.append(
                "Medians are compared, not means. The ratio is of the medians, and the other figures are of their "
                "logarithms. To compare means, such as revenue per user, use the normal model."
            )
        if self.dispersion > 1:
            said.append(
                f"The rows vary {float(f'{self.dispersion:.3g}'):,g} times as much as the {experiment.family.kind} "
                "model allows, and every figure here allows for that. `show` doesn't; see `check`."
            )
            if self._diagnostics.may_be_undated_totals:
                said.append("If these rows are daily totals, feed them with --time, so that their days are matched.")
        if self.dispersion < 1:
            said.append(
                "The arms move together from period to period, so they are compared within periods. That leaves "
                f"{100 * self.dispersion:.2g}% of the rows' variance, and every figure here allows for it."
            )
        if experiment.priors and self.rule.name == "always-valid":
            said.append("--prior shapes the table, but doesn't enter the verdict, which is from the data alone.")
        if self._leads_on_its_prior():
            leader = quoted(experiment.keys[int(self._best.argmax())])
            said.append(f"The P(best) of {leader} comes from its prior alone: its data don't put it ahead.")
        if not self._diagnostics.split_followed:
            said.append("The arms share only one period of time, so a change of split wasn't checked for.")
        return list(map(in_callers_terms, said))

    def _leads_on_its_prior(self) -> bool:
        leader = int(self._best.argmax())
        if self._best[leader] < 2 / 3 or self._context.partial_view:
            return False
        if not self.experiment.on_main_parameter or (sample := self._diagnostics.sample) is None:
            return not self.arms[leader].observations
        rates = self.rule.sign * sample.outcome / sample.size
        return bool(np.isnan(rates[leader]) or (np.delete(rates, leader) >= rates[leader]).any())

    # Thompson sampling

    def _bandit(self, floor: float | str | None) -> Bandit:
        return Bandit(self.shown, self.rule.sign, float(validated(FloorOption, {"floor": floor}).get("floor") or 0))

    def weights(self, floor: float | str | None = None) -> dict[str, float]:
        """Each arm's share of traffic: `floor` each, and the rest by the chance to be best."""
        return self._bandit(floor).weights()

    def choose(self, seed: int | np.random.Generator | None = None, floor: float | str | None = None) -> str:
        """An arm drawn at those weights."""
        return self._bandit(floor).choose(seed)

    def to_json(self) -> dict[str, object]:
        step = {}
        if self.time is not None:
            step = {"number": self.number, "time": self.time.isoformat()[:-6] + "Z", "as_believed": self.as_believed}
        arms = [arm.to_json() for arm in self.arms]
        said = {name: getattr(self, name) for name in ("parameter", "label", "dispersion", "warnings", "notes")}
        return {**step, "control": self.control, "verdict": self.verdict, "arms": arms, **said}

    def rows(self) -> list[dict[str, object]]:
        """One for each arm."""
        step = {} if self.time is None else {"number": self.number, "time": self.time, "as_believed": self.as_believed}
        return [step | arm.to_json() | {"control": self.control, "verdict": self.verdict} for arm in self.arms]

    def to_arrow(self) -> pa.Table:
        return table_of(self.rows())

    def __repr__(self) -> str:
        return f"<Comparison: {', '.join(f'{quoted(arm.key)} {arm.p_best:.4g}' for arm in self.arms[:10])}>"
