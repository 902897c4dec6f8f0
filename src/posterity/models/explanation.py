"""One step of updating, laid out as a teacher would: prior, evidence, posterior."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from posterity.core.results import ByName, Record, Result, by_name
from posterity.core.totals import Totals
from posterity.models import serialize
from posterity.models.base import Model
from posterity.models.distributions.base import quiet
from posterity.models.families.finite import Finite
from posterity.models.families.mixture import Mixture
from posterity.models.posterior import Posterior
from posterity.options.summary import LEVEL


class Interval(Record):
    lower: float | None
    upper: float | None


class ClassicalInterval(Interval):
    estimate: float | None
    method: str


class WeightedAverage(Record):
    prior_mean: float | None
    prior_weight: float | None
    estimate: float | None
    data_weight: float | None
    posterior_mean: float | None


class HypothesisStep(Record):
    name: str
    prior: float | None
    likelihood: float | None
    product: float | None
    posterior: float | None


class Explanation(Result, Record):
    """The fields after `log_evidence` are there only for the models that they apply to."""

    stream: str
    key: str | None
    model: str
    number: int
    observation: ByName[str]
    prior: ByName[Any]
    posterior: ByName[Any]
    evidence: float | None
    log_evidence: float | None
    parameter: str
    level: float
    credible: Interval
    classical: ClassicalInterval
    step: WeightedAverage
    overall: WeightedAverage
    hypotheses: list[HypothesisStep]

    def to_json(self) -> dict[str, Any]:
        return dict(self)


_PARTS = {"credible": Interval, "classical": ClassicalInterval, "step": WeightedAverage, "overall": WeightedAverage}


@quiet
def explained(
    before: Posterior, after: Posterior, number: int, observation: Mapping[str, str], level: float | None
) -> Explanation:
    """How the observation that `after` has beyond `before` moved it."""
    model, then, now = after.full_model, before.many, after.many
    step = now.totals - then.totals
    if now.basis:
        log_evidence = now.log_evidence - then.log_evidence
    else:
        log_evidence = (model.log_mass(now.whole) - model.log_mass(then.whole)).hi
    tree: dict[str, Any] = {
        "number": number,
        "observation": dict(observation),
        "prior": then.parameters,
        "posterior": now.parameters,
        "evidence": np.exp(log_evidence),
        "log_evidence": log_evidence,
    }
    if now.marginals:
        level = level or LEVEL
        lower, upper = now.interval(level)
        tree |= {"parameter": next(iter(now.marginals)), "level": level, "credible": {"lower": lower, "upper": upper}}
        if classical := model.classical(now.totals, level):
            tree["classical"] = classical._asdict()
        for name, earlier in {"step": then.totals, "overall": Totals(model.layout, 1)}.items():
            if average := _average(model, earlier, now.totals):
                tree[name] = average
    found = {"stream": after.stream, "key": after.key, "model": model.kind, **by_name(serialize.entries(tree, 1)[0])}
    found |= {name: kind(**found[name]) for name, kind in _PARTS.items() if name in found}
    if isinstance(model, Finite | Mixture):
        prior, likelihood = (
            model.probabilities(then.whole)[0],
            np.nan_to_num(np.exp(model.log_step(then.whole, step).hi[0])),
        )
        rows = {
            "name": np.array(model.names, object),
            "prior": prior,
            "likelihood": likelihood,
            "product": prior * likelihood,
        }
        steps = serialize.entries({**rows, "posterior": model.probabilities(now.whole)[0]}, len(prior))
        found["hypotheses"] = [HypothesisStep(**each) for each in steps]
    return Explanation(**found)


def _average(model: Model, then: Totals, now: Totals) -> dict[str, Any] | None:
    """The later mean, as a weighted average of the earlier one and of what the data between them say alone."""
    then, now = model.with_inherited(then), model.with_inherited(now)
    prior, posterior = model.mean_and_weight(then), model.mean_and_weight(now)
    if not (prior and posterior) or (estimate := model.estimate(then, now)) is None:
        return None
    weight = prior[1] / posterior[1]
    return {
        "prior_mean": prior[0],
        "prior_weight": weight,
        "estimate": estimate,
        "data_weight": 1 - weight,
        "posterior_mean": posterior[0],
    }
