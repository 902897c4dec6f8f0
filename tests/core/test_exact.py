"""Exact sums, against Python's fractions."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from posterity.core.exact import Exact, sum_of_products
from posterity.core.totals import COUNTS, Slots, Totals, sum_one, sum_rows

ANY = st.floats(allow_nan=False, allow_infinity=False)
ORDINARY = st.floats(-1e6, 1e6) | st.integers(-(2**53), 2**53).map(float) | st.sampled_from([0.0, 1.0])
LAYOUT = {**COUNTS, "x": 0, "xx": 0, "by": 3}


def fractions(exact):
    return [Fraction(int(n)) * Fraction(2) ** exact.exponent for n in np.ravel(np.array(exact.ints, object))]


def nearest(fraction):
    try:
        return float(fraction)
    except OverflowError:
        return math.inf if fraction > 0 else -math.inf


@settings(max_examples=150)
@given(st.data(), st.integers(1, 4), st.sampled_from([ANY, ORDINARY]))
def test_sums_of_products_lose_nothing(data, count, numbers):
    rows = data.draw(st.lists(st.tuples(*[numbers] * count), min_size=1, max_size=8))
    total = sum_of_products(list(np.array(rows).T), lambda part: np.add.reduceat(part, [0]))
    assert (fractions(total) if total else [0]) == [sum(math.prod(map(Fraction, row)) for row in rows)]


@pytest.mark.parametrize("scale", [5e-324, 1e-300, 1e-160, 1.0, 1e160, 1e300])
def test_many_squares_at_any_scale(scale):
    values = np.random.default_rng(1).normal(1e3, 1e3, 5000) * scale
    total = sum_of_products([values, values], lambda part: np.add.reduceat(part, [0, 1234]))
    assert fractions(total) == [sum(Fraction(v) ** 2 for v in part) for part in (values[:1234], values[1234:])]


@settings(max_examples=150)
@given(st.lists(st.tuples(ANY | ORDINARY, ANY | ORDINARY), min_size=1, max_size=4))
def test_arithmetic_is_exact_and_rounds_once(pairs):
    for a, b, wanted in [(*np.array(pairs).T, pairs), (*pairs[0], pairs[:1])]:
        a, b, wanted = Exact.of(a), Exact.of(b), [(Fraction(x), Fraction(y)) for x, y in wanted]
        assert fractions(a * b - a + b) == [x * y - x + y for x, y in wanted]
        assert np.ravel((a * b + a).rounded()).tolist() == [nearest(x * y + x) for x, y in wanted]
        np.testing.assert_array_equal(np.ravel(a / b), [nearest(x / y) if y else math.nan for x, y in wanted])


def test_integers_widen_instead_of_wrapping():
    big = Exact(np.array([2**61, -(2**61)]))
    assert (big + big + big + big + big).ints.tolist() == [5 * 2**61, -5 * 2**61]
    assert Exact(np.full(9, 2**61)).summed(np.cumsum, 9).ints[-1] == 9 * 2**61


def terms(x, slot):
    return {"x": (x,), "xx": (x, x), "by": Slots(slot, (x,))}


@given(st.lists(st.tuples(ANY | ORDINARY, st.integers(0, 2), st.integers(0, 2**53)), min_size=1, max_size=6))
def test_one_row_and_many_agree_and_survive_storage(rows):
    x, slots, counts = np.array(rows, float).T
    many = sum_rows(LAYOUT, terms(x, slots), counts, len(rows), np.arange(len(rows)))
    singly = [sum_one(LAYOUT, terms(a, float(b)), float(c)) for a, b, c in rows]
    assert fractions(many["xx"]) == [Fraction(a) ** 2 * c for a, _, c in rows]
    for blobs in (many.to_blobs(), [each.to_bytes() for each in singly]):
        assert not Totals.from_blobs(LAYOUT, blobs).differs(many).any()
        assert not Totals.from_bytes(LAYOUT, blobs[0]).differs(singly[0]).any()
    assert many.differs(many + sum_one(LAYOUT, {"x": (5e-324,)}, 1.0)).all()
