"""Totals written into a spec with nothing rounded away, so that a posterior can be handed on as a prior."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from posterity.core.exact import Exact
from posterity.core.totals import COUNTS, Layout, Totals
from posterity.errors import quoted

_HEX = re.compile(r"(-?0x[0-9a-f]{1,20000})p(-?\d{1,5})", re.ASCII)


def written(totals: Totals) -> dict[str, Any]:
    """Each total that isn't zero: a plain number if a float holds it, else hexadecimal text such as `0x1f3p-60`."""

    def one(ints: int, exponent: int) -> float | str:
        if not ints:
            return 0.0
        spare = (ints & -ints).bit_length() - 1
        ints, exponent = ints >> spare, exponent + spare
        return ints * 2.0**exponent if ints.bit_length() <= 53 and abs(exponent) < 900 else f"{ints:#x}p{exponent}"

    return {
        name: [one(each, term.exponent) for each in term.ints.tolist()] if width else one(term.ints, term.exponent)
        for name, width in totals.layout.items()
        if name not in COUNTS and (term := totals.terms.get(name)) and np.any(term.ints != 0)
    }


def read(layout: Layout, spec: Mapping[str, Any]) -> Totals:
    """The reverse of `written`."""

    def one(value: Any) -> Exact:
        if isinstance(value, str) and (match := _HEX.fullmatch(value)):
            return Exact(int(match[1], 16), int(match[2]))
        if not isinstance(value, float | int) or not abs(value) < 1e308:
            raise ValueError(f"{quoted(value)} is not an inherited total")
        return Exact.of(value)

    terms = {}
    for name, value in spec.items():
        if name in COUNTS or layout.get(name) != (len(value) if isinstance(value, list) else 0) or value == []:
            raise ValueError(f"the inherited total {quoted(name)} is not one of this model's")
        if isinstance(value, list):
            each = [one(entry) for entry in value]
            exponent = min(entry.exponent for entry in each)
            terms[name] = Exact(np.array([entry.ints << entry.exponent - exponent for entry in each], object), exponent)
        else:
            terms[name] = one(value)
    return Totals(layout, None, terms)
