"""One step of updating, laid out as a teacher would: prior, evidence, posterior."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from posterity.core.totals import Totals
from posterity.models import serialize
from posterity.models.base import Model
from posterity.models.distributions.base import quiet
from posterity.models.families.finite import Finite
from posterity.models.families.mixture import Mixture
from posterity.models.posterior import Posterior
from posterity.models.summaries import Record, record
from posterity.options.summary import LEVEL


@quiet
def explained(
    before: Posterior, after: Posterior, number: int, observation: Mapping[str, str], level: float | None
) -> Record:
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
    found = {"stream": after.stream, "key": after.key, "model": model.kind, **serialize.entries(tree, 1)[0]}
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
        found["hypotheses"] = serialize.entries({**rows, "posterior": model.probabilities(now.whole)[0]}, len(prior))
    result: Record = record(found)
    return result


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
