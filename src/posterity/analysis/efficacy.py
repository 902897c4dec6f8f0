"""Vaccine efficacy."""

from posterity.analysis import given
from posterity.analysis.arms import Ratio
from posterity.analysis.comparison import finished
from posterity.analysis.experiment import Experiment
from posterity.analysis.sequential_test import statistics
from posterity.errors import InputError, ModelError, quoted
from posterity.models import Bernoulli
from posterity.models.distributions.base import quiet
from posterity.models.families.rates import Rate
from posterity.models.summaries import Record, read_level
from posterity.options.decisions import VaccineOptions


@quiet
def efficacy(experiment: Experiment, options: VaccineOptions) -> list[Record]:
    """One less each arm's rate of cases over the control's."""
    experiment.check("efficacy")
    if not isinstance(experiment.family, Bernoulli | Rate):
        raise ModelError(
            "`efficacy` needs cases in person-time (poisson, exponential) or among people (bernoulli), "
            f"not the {quoted(experiment.family.kind)} model."
        )
    level = read_level(options.get("level"))
    least = 0.0 if options.get("above") is None else given.figure("above", options["above"])
    if least >= 1:
        raise InputError(f"--above {quoted(options['above'])} is not under 1. For an efficacy of 30%, give 0.3.")
    cases, found = statistics(experiment.family, experiment.found.totals)[0].tolist(), []
    for at, key in enumerate(experiment.keys):
        if at != experiment.control:
            ratio = experiment.contrast(at, Ratio)
            (mean, sd), (low, high) = ratio.moments(), ratio.interval(level)
            figures = {"mean": 1 - mean, "sd": sd, "median": 1 - ratio.median, "lower": 1 - high, "upper": 1 - low}
            figures["p_above"] = ratio.cdf(1 - least)
            against = {"control": experiment.keys[experiment.control], "control_cases": cases[experiment.control]}
            found.append(Record(key=key, cases=cases[at], **against, efficacy=finished(figures)))
    return found
