"""A model as a spec: its fields, the words in which its prior may be given, and when two are the same."""

import json
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from posterity.core.names import folded
from posterity.core.numbers import number
from posterity.errors import ModelError, listed, printable, quoted
from posterity.models.fields import explained, in_brief, items
from posterity.models.units import PerUnit, Within


class Spec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    kind: ClassVar[str]
    named_priors: ClassVar[Mapping[str, Mapping[str, float]]] = {}
    """The fields that `prior=NAME` stands for."""
    typical_word: ClassVar[str] = "mean"
    interval_word: ClassVar[str] = "between"
    """What a prior's typical value and its interval are called: `mean=0.3 worth=20`, `between=0.1,0.4`."""

    inherited: dict[str, Any] | None = None
    """Totals that count as part of the prior, from `inherit`."""
    per_unit: PerUnit | None = None
    within: Within | None = None
    """With `per_unit`, rows are events, and those of one unit up to `within` after its start are one observation."""

    def __init__(self, /, **fields: object) -> None:
        family = type(self)
        try:
            if (kind := fields.pop("kind", self.kind)) != self.kind:
                raise ValueError(f"its kind can't be {quoted(kind)}")
            super().__init__(**family._spelled_out(fields))
        except ValidationError as error:
            raise ModelError(f"Bad {self.kind} model: {explained(error, family.model_fields)}.") from None
        except ValueError as error:
            raise ModelError(f"Bad {self.kind} model: {str(error).rstrip('.')}.") from None

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.check()
        return self

    def check(self) -> None:
        """Raise a ValueError if the fields don't fit together."""

    def spec(self) -> dict[str, Any]:
        """The kind and the fields, as JSON has them. `from_spec` makes an equal model of it."""
        fields = self.model_dump(mode="json", exclude_none=True)
        inherited = fields.pop("inherited", None)
        return {"kind": self.kind, **fields, **({"inherited": inherited} if inherited else {})}

    @cached_property
    def _identity(self) -> str:
        return json.dumps(self.spec())  # text, since the order of names decides how labels are stored

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Spec) and self._identity == other._identity)

    def __hash__(self) -> int:
        return hash(self._identity)

    def __str__(self) -> str:
        fields = self.spec()
        heir = ["(with inherited totals)"] if fields.pop("inherited", None) else []
        words = [fields.pop("kind"), *(f"{name}={in_brief(each)}" for name, each in fields.items()), *heir]
        return printable(" ".join(words))

    def __repr_args__(self) -> Iterable[tuple[str | None, object]]:
        return [(name, value) for name, value in super().__repr_args__() if value is not None]

    # Priors in words

    @classmethod
    def check_words(cls, fields: Mapping[str, object]) -> None:
        """Raise a ValueError, naming what was probably meant, if the fields as typed don't say what they seem to."""

    @classmethod
    def prior_worth(cls, mean: object, worth: float, fields: Mapping[str, object]) -> Mapping[str, object]:
        """The fields of the prior that has this typical value, and is worth so many observations."""
        raise ValueError("its prior can't be given by mean and worth")

    @classmethod
    def prior_between(cls, low: float, high: float, tail: float) -> dict[str, float]:
        """The fields of the prior that leaves `tail` on each side of an interval."""
        raise ValueError("its prior can't be given by between and sure")

    @classmethod
    def _spelled_out(cls, fields: dict[str, Any]) -> dict[str, Any]:
        """The fields, with a prior that was given in words put in the family's own terms."""
        cls.check_words(fields)
        typical, interval = cls.typical_word, cls.interval_word
        given = {"prior", typical, "worth", interval, "sure"} & (fields.keys() - cls.model_fields.keys())
        if not given:
            return fields
        rest = {name: value for name, value in fields.items() if name not in given}
        if given == {"prior"} and cls.named_priors:
            if (name := folded(str(fields["prior"]))) not in cls.named_priors:
                raise ValueError(f"the prior {quoted(fields['prior'])} is not one of {listed(cls.named_priors)}")
            stated: Mapping[str, object] = cls.named_priors[name]
        elif given == {typical, "worth"}:
            if (worth := number(fields["worth"])) <= 0:
                raise ValueError(f"worth must be more than 0, not {quoted(fields['worth'])}")
            stated = cls.prior_worth(fields[typical], worth, rest)
        elif given - {"sure"} == {interval}:
            ends, sure = items(fields[interval]), number(fields.get("sure", 0.9))
            if not isinstance(ends, list | tuple) or len(ends) != 2 or number(ends[0]) >= number(ends[1]):
                other = ", or one with its worth" if interval == typical else ""
                raise ValueError(
                    f"{interval} takes two numbers, the lower first{other}, not {quoted(fields[interval])}"
                )
            if not 0 < sure < 1:
                raise ValueError(f"sure must lie between 0 and 1, not {quoted(fields['sure'])}")
            stated = cls.prior_between(number(ends[0]), number(ends[1]), (1 - sure) / 2)
        else:
            raise ValueError(
                f"{listed(sorted(given))} is not a whole way to state its prior: "
                f"give prior=NAME, or {typical} and worth, or {interval} and sure"
            )
        if clash := stated.keys() & rest.keys():
            raise ValueError(f"{listed(sorted(given))} already settles {listed(sorted(clash))}; give one or the other")
        return {**rest, **stated}
