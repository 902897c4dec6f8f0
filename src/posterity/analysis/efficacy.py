"""Vaccine efficacy."""

from posterity.analysis.arms import Ratio
from posterity.analysis.diagnostics import Diagnostics
from posterity.analysis.experiment import Experiment, named_control
from posterity.analysis.results import Efficacy, EfficacySummary, finite
from posterity.errors import InputError, ModelError, listed, quoted
from posterity.models.distributions.base import quiet
from posterity.options.decisions import VaccineOptions
from posterity.options.summary import LEVEL


@quiet
def efficacy(experiment: Experiment, diagnostics: Diagnostics, options: VaccineOptions) -> list[Efficacy]:
    """One less each arm's rate of cases over the control's. The experiment has been checked."""
    family, keys, control = experiment.family, experiment.keys, experiment.control
    if not (family.kernel and family.kernel.counts and family.reduces_to_sums):
        raise ModelError(
            "`efficacy` needs cases in person-time (poisson, exponential) or among people (bernoulli), "
            f"not the {quoted(family.kind)} model."
        )
    if not (experiment.stated_control or named_control(keys)):
        raise InputError(f"Say which arm had no vaccine, with --control KEY: {listed(keys)}.")
    if (least := options.get("above") or 0.0) >= 1:
        raise InputError(f"--above {quoted(f'{least:g}')} is not under 1. For an efficacy of 30%, give 0.3.")
    cases = family.outcome_and_size(experiment.found.totals)[0].rounded().tolist()
    shown = experiment.widened(excess.factors) if (excess := diagnostics.overdispersion) else experiment

    def summarised(at: int) -> EfficacySummary:
        ratio = shown.contrast(at, Ratio)
        (mean, sd), (low, high) = ratio.moments(), ratio.interval(options.get("level") or LEVEL)
        return EfficacySummary(
            mean=finite(1 - mean),
            sd=finite(sd),
            median=finite(1 - ratio.median),
            lower=finite(1 - high),
            upper=finite(1 - low),
            p_above=finite(ratio.cdf(1 - least)),
        )

    return [
        Efficacy(key=key, cases=cases[at], control=keys[control], control_cases=cases[control], efficacy=summarised(at))
        for at, key in enumerate(keys)
        if at != control
    ]
