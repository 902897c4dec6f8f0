"""Vaccine efficacy."""

from posterity.analysis import given
from posterity.analysis.arms import Ratio
from posterity.analysis.comparison import finished
from posterity.analysis.evidence import statistics
from posterity.analysis.lineup import Lineup
from posterity.deciding import Protecting
from posterity.errors import InputError, ModelError, quoted
from posterity.models import Bernoulli
from posterity.models.distributions.base import quiet
from posterity.models.rates import Rate
from posterity.models.summaries import Record, read_level


@quiet
def efficacy(lineup: Lineup, options: Protecting) -> list[Record]:
    """One less each arm's rate of cases over the control's."""
    lineup.check("efficacy")
    if not isinstance(lineup.family, Bernoulli | Rate):
        raise ModelError(
            "`efficacy` needs cases in person-time (poisson, exponential) or among people (bernoulli), "
            f"not the {quoted(lineup.family.kind)} model."
        )
    level = read_level(options.get("level"))
    least = 0.0 if options.get("above") is None else given.figure("above", options["above"])
    if least >= 1:
        raise InputError(f"--above {quoted(options['above'])} is not under 1. For an efficacy of 30%, give 0.3.")
    cases, found = statistics(lineup.family, lineup.found.totals)[0].tolist(), []
    for at, key in enumerate(lineup.keys):
        if at != lineup.control:
            ratio = lineup.contrast(at, Ratio)
            (mean, sd), (low, high) = ratio.moments(), ratio.interval(level)
            figures = {"mean": 1 - mean, "sd": sd, "median": 1 - ratio.median, "lower": 1 - high, "upper": 1 - low}
            figures["p_above"] = ratio.cdf(1 - least)
            against = {"control": lineup.keys[lineup.control], "control_cases": cases[lineup.control]}
            found.append(Record(key=key, cases=cases[at], **against, efficacy=finished(figures)))
    return found
