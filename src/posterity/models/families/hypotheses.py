"""Tables of hypotheses: written out in full, or for a diagnostic test."""

import math
from collections import Counter
from functools import cached_property
from typing import Annotated

import numpy as np
from pydantic import BeforeValidator, Field

from posterity.core.types import Floats
from posterity.errors import listed, quoted
from posterity.models.columns import WEIGHED, WORDS, Column
from posterity.models.families.finite import Table
from posterity.models.fields import MOST_HYPOTHESES, MOST_OUTCOMES, Probability, Weights, pairs
from posterity.models.wide import Wide

Chances = Annotated[dict[str, Probability], BeforeValidator(pairs)]
Likelihood = Annotated[dict[str, Chances], BeforeValidator(pairs), Field(min_length=1, max_length=MOST_HYPOTHESES)]


class Hypotheses(Table):
    """An outcome whose chance each hypothesis states."""

    kind = "hypotheses"

    prior: Weights | None = None
    likelihood: Likelihood | None = None
    evidence: Annotated[dict[str, Likelihood], BeforeValidator(pairs)] | None = None
    """Further tables, one for each named kind of evidence, whose outcomes are written `KIND:OUTCOME`."""

    @cached_property
    def _tables(self) -> dict[str, dict[str, dict[str, float]]]:
        """By the prefix of their outcomes."""
        named = {f"{kind}:": table for kind, table in (self.evidence or {}).items()}
        return {"": self.likelihood, **named} if self.likelihood else named

    def check(self) -> None:
        if not self._tables:
            raise ValueError('it needs the field "likelihood", or "evidence"')
        for prefix, table in self._tables.items():
            where = f"the evidence {quoted(prefix[:-1])}" if prefix else "the likelihood"
            if odd := table.keys() ^ set(self.names):
                raise ValueError(f"{where} and the rest of the spec disagree on the hypothesis {listed(sorted(odd))}")
            for name, chances in table.items():
                if abs((total := math.fsum(chances.values())) - 1) > 0.005 + 1e-12:
                    raise ValueError(f"in {where}, the probabilities under {quoted(name)} sum to {total:g}, not 1")
        if self.prior is not None and not any(self.prior.values()):
            raise ValueError("the prior's weights are all 0")
        if len(self.outcomes) > MOST_OUTCOMES or len(self.outcomes) * len(self.names) > 10_000_000:
            raise ValueError(f"the limits are {MOST_OUTCOMES:,} outcomes, and 10,000,000 outcomes times hypotheses")
        if twice := [name for name, count in Counter((*self.outcomes, WEIGHED)).items() if count > 1]:
            raise ValueError(f"the name of the outcome {listed(twice)} is taken")

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(self.prior or next(iter(self._tables.values())))

    @cached_property
    def _sources(self) -> list[tuple[str, str]]:
        """Each outcome's prefix and its own name."""
        tables = self._tables.items()
        return list(dict.fromkeys((prefix, name) for prefix, table in tables for row in table.values() for name in row))

    @cached_property
    def outcomes(self) -> tuple[str, ...]:
        return tuple(prefix + name for prefix, name in self._sources)

    def inputs(self) -> tuple[Column, ...]:
        value, weights = super().inputs()
        uses = Counter(name for _, name in self._sources)
        bare = tuple((name, at) for at, (prefix, name) in enumerate(self._sources) if prefix and uses[name] == 1)
        return Column("value", "label", labels=value.labels, aliases=bare), weights

    def shares(self) -> Floats:
        return np.array(list(self.prior.values())) if self.prior else np.ones(len(self.names))

    @cached_property
    def chances(self) -> Wide:
        rows = [[self._tables[prefix][each].get(name, 0.0) for each in self.names] for prefix, name in self._sources]
        return Wide(np.array(rows))


class Diagnostic(Table):
    """A test's result, for a condition that is present or absent."""

    kind = "diagnostic"

    prevalence: Probability
    sensitivity: Probability
    specificity: Probability | None = None
    overall: Probability | None = None
    """The share of all results that are positive, where that is known instead of the specificity."""

    def check(self) -> None:
        if (self.specificity is None) == (self.overall is None):
            raise ValueError('it needs the field "specificity", or else "overall", but not both')
        least = self.prevalence * self.sensitivity
        most = least + 1 - self.prevalence
        if self.overall is not None and not (least - 1e-15 <= self.overall <= most + 1e-15 and self.prevalence < 1):
            raise ValueError(
                f'at that prevalence and sensitivity "overall" lies from {least:g} to {most:g}, unlike {self.overall:g}'
            )

    @cached_property
    def names(self) -> tuple[str, ...]:
        return "present", "absent"

    @cached_property
    def outcomes(self) -> tuple[str, ...]:
        return "positive", "negative"

    def inputs(self) -> tuple[Column, ...]:
        value, weights = super().inputs()
        words = {word: WORDS[word] for word in ("true", "false", "yes", "no")} | {"1": 1, "0": 0, "+": 1, "-": 0}
        aliases = tuple((word, int(not positive)) for word, positive in words.items())
        return Column("value", "label", labels=value.labels, aliases=aliases), weights

    def shares(self) -> Floats:
        return np.array([self.prevalence, 1 - self.prevalence])

    @cached_property
    def chances(self) -> Wide:
        if self.overall is None:
            assert self.specificity is not None
            alarms = -Wide(self.specificity) + 1.0
        else:
            alarms = Wide(
                min(max((self.overall - self.prevalence * self.sensitivity) / (1 - self.prevalence), 0.0), 1.0)
            )
        positive = Wide(np.array([self.sensitivity, alarms.hi]), np.array([0.0, alarms.lo]))
        return Wide.join([positive[None], (-positive + 1.0)[None]])
