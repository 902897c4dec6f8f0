"""Planning a test, which needs no store; and reading the priors that arms are given."""

from collections.abc import Mapping
from typing import Unpack, cast

from posterity.analysis import simulation
from posterity.analysis.results import Simulation
from posterity.core.lists import as_list
from posterity.core.names import as_name
from posterity.errors import InputError, quoted
from posterity.models import Model
from posterity.options.base import validated
from posterity.options.decisions import SimulateOptions
from posterity.readers.specs import Spec, load_model


def simulate(**options: Unpack[SimulateOptions]) -> Simulation:
    """For a rule, a schedule of `looks` and true `rates`: the chance of each outcome, and the expected size."""
    options = validated(SimulateOptions, options)
    model = load_model(cast(Spec, options.get("model") or "bernoulli"))
    return simulation.simulate(model, read_priors(options.get("prior")), options)


def read_priors(priors: object) -> dict[str, Model]:
    """Each arm's own prior, from a mapping or from KEY=SPEC."""
    if not priors:
        return {}
    if isinstance(priors, Model):
        raise InputError(f"The prior {quoted(priors)} needs its arm: prior={{KEY: MODEL}}.")
    if isinstance(priors, Mapping):
        pairs = list(priors.items())
    else:
        pairs = [str(each).partition("=")[::2] for each in as_list(priors)]
    found = {}
    for name, spec in pairs:
        if spec == "" or (key := as_name(name, "key")) in found:
            raise InputError(
                f"--prior {quoted(name)} must be KEY=SPEC, once for each arm: b='bernoulli alpha=2 beta=8'."
            )
        found[key] = load_model(spec)
    return found
