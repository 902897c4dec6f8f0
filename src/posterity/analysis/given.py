"""Reading the options' values, which come as text from a command line and as numbers from Python."""

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np

from posterity.core.names import tidy
from posterity.core.numbers import number
from posterity.errors import InputError, ModelError, quoted
from posterity.models import Model
from posterity.models.families.wrapper import PriorWrapper


def figure(name: str, value: Any) -> float:
    try:
        return number(value)
    except InputError:
        raise InputError(f"--{name} {quoted(value)} is not a finite number.") from None


def positive(name: str, value: Any) -> float:
    if (found := figure(name, value)) <= 0:
        raise InputError(f"--{name} {quoted(value)} is not more than 0.")
    return found


def chance(name: str, value: Any, default: float = 0.95) -> float:
    if value is None:
        return default
    if not 0 < (found := figure(name, value)) < 1:
        raise InputError(f"--{name} {quoted(value)} is not between 0 and 1. For 5%, give 0.05; for 95%, 0.95.")
    return found


def count(name: str, value: Any, default: int, most: int) -> int:
    if value is None:
        return default
    if not isinstance(value, Integral) or not 0 < int(value) <= most:
        raise InputError(f"--{name} {quoted(value)} is not a whole number from 1 to {most:,}.")
    return int(value)


def generator(seed: Any) -> np.random.Generator:
    if not (seed is None or isinstance(seed, np.random.Generator) or (isinstance(seed, Integral) and int(seed) >= 0)):
        raise InputError(f"The seed {quoted(seed)} is not a whole number of 0 or more.")
    return np.random.default_rng(seed)  # type: ignore[arg-type]


def each(value: Any) -> list[Any]:
    """A list's items, those of text with commas, or one value."""
    if isinstance(value, str):
        return value.split(",")
    return list(value) if isinstance(value, Iterable) else [value]


def by_arm(name: str, value: Any) -> dict[str, float] | list[float]:
    """A number for each arm: `0.1,0.2` or `a=0.1,b=0.2`, a list or a mapping."""
    if isinstance(value, Mapping):
        pairs = list(value.items())
    elif all(isinstance(item, str) and "=" in item for item in each(value)):
        pairs = [tuple(item.rsplit("=", 1)) for item in each(value)]
    else:
        return [figure(name, item) for item in each(value)]
    if len(found := {tidy(str(key)): figure(name, item) for key, item in pairs}) < len(pairs):
        raise InputError(f"--{name} {quoted(value)} names an arm twice.")
    return found


def family(model: Model) -> Model:
    """The model whose likelihood this one has: a mixture's component, a grid's kind, or itself."""
    return model.likelihood_model if isinstance(model, PriorWrapper) else model


def check_prior(key: str, prior: Model, model: Model) -> None:
    """An arm's own prior is laid over the stream's totals, so both must sum the same things."""
    ours, theirs = family(model), family(prior)
    labelled = any(column.kind == "label" for column in ours.columns) or ours.kind == "regression"
    if theirs.kind != ours.kind or prior.layout != model.layout or (labelled and theirs.columns != ours.columns):
        raise ModelError(f"The prior of {quoted(key)}, {quoted(prior)}, is not one for {quoted(ours.kind)} data.")
