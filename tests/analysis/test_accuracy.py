"""The quadrature against closed forms and 40-digit arithmetic."""

import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats

from posterity.analysis.arms import Difference, Ratio, lined_up
from posterity.models.distributions import Beta, Discrete, Gamma, Gaussian, Mixed, Student

SIZES = st.floats(-3, 9).map(lambda power: 10**power)


@pytest.fixture(autouse=True)
def _digits():
    with mp.workdps(40), np.errstate(all="ignore"):
        yield


def close(expected, rel=1e-9, abs=1e-280):
    return pytest.approx(np.array(expected, float).tolist(), rel=rel, abs=abs)


def made(kind, *parameters):
    return kind(*(np.array(each, float) for each in parameters))


def contest(each, sign=1):
    return lined_up([each]).contest(sign)


def contrast(kind, each):
    return kind(lined_up([each]), 1, 0, [each[1], each[0]])


@given(st.lists(SIZES, min_size=2, max_size=20), st.booleans())
def test_powers_of_uniforms(shapes, mirrored):
    """The largest of Beta(a, 1) variables is Beta(sum of a, 1), and each is the largest in proportion to its a."""
    ones, total = np.ones(len(shapes)), mp.fsum(shapes)
    best, loss = contest(made(Beta, ones, shapes), -1) if mirrored else contest(made(Beta, shapes, ones))
    assert best == close([a / total for a in shapes])
    assert loss == close([1 / (mp.mpf(a) + 1) - 1 / (total + 1) for a in shapes])


@given(st.lists(SIZES, min_size=2, max_size=20))
def test_the_least_of_exponentials(rates):
    total = mp.fsum(rates)
    best, loss = contest(made(Gamma, np.ones(len(rates)), rates), -1)
    assert best == close([rate / total for rate in rates])
    assert loss == close([1 / mp.mpf(rate) - 1 / total for rate in rates])


@given(SIZES, SIZES)
def test_any_arm_beside_one_with_no_data(alpha, beta):
    best, loss = contest(made(Beta, [1, alpha], [1, beta]))
    n = alpha + beta
    assert best == close([beta / n, alpha / n])
    assert loss == close([alpha * (alpha + 1) / n / (n + 1) / 2, beta * (beta + 1) / n / (n + 1) / 2])


def beats(a, b, c, d):
    """The chance that Beta(c, d) is above Beta(a, b), for a whole c, as a finite sum."""
    a, b, d = map(mp.mpf, (a, b, d))
    return mp.fsum(mp.beta(a + i, b + d) / (d + i) / mp.beta(1 + i, d) for i in range(c)) / mp.beta(a, b)


@pytest.mark.parametrize(
    "case",
    [(28, 269, 53, 256), (400, 600, 30, 970), (90, 10, 3, 500), (2, 1e9, 40, 1e9), (10, 1e-3, 9, 1e-3), (7, 1e9, 3, 1)],
)
def test_small_chances_keep_their_digits(case):
    a, b, c, d = case
    best, loss = contest(made(Beta, [a, c], [b, d]))
    assert best == close([beats(c, d, a, b), beats(a, b, c, d)])
    gain = c / (mp.mpf(c) + d) * beats(a, b, c + 1, d) - a / (mp.mpf(a) + b) * beats(a + 1, b, c, d)
    assert loss[0] == close(gain)


@given(st.floats(-30, 30), SIZES, st.sampled_from([0, 1e9]))
def test_two_normals(z, sd, offset):
    spread = mp.hypot(1, sd)
    loc = offset + float(z * spread)
    z = (loc - mp.mpf(offset)) / spread
    best, loss = contest(each := made(Gaussian, [offset, loc], [1, sd]))
    assert best == close([mp.ncdf(-z), mp.ncdf(z)])
    assert loss == close([spread * (mp.npdf(z) + t * mp.ncdf(t)) for t in (z, -z)])
    assert contrast(Difference, each).ppf(0.025) == close(
        spread * (z + special.ndtri(0.025)), abs=1e-10 * float(spread)
    )


def test_a_billion_a_side():
    a, b = np.array([120_000_000.0, 120_030_000]), np.array([880_000_000.0, 879_970_000])
    each = Beta(a, b)
    mean, sd = (a[1] - a[0]) / 1e9, np.hypot(*each.sd)
    # The arms' skews cancel, and what is left of the normal approximation's error is of the order of 1/n.
    assert contest(each)[0][1] == close(special.ndtr(mean / sd), 1e-8)
    assert contrast(Difference, each).isf(0.025) == close(mean + sd * special.ndtri(0.975), 1e-8)


@given(st.floats(-3, 4), st.floats(-3, 4), st.floats(-1, 1))
def test_two_gammas(first, second, tilt):
    a, b = 10**first, 10**second
    each = made(Gamma, [a, b], [a, rate := b * 1.3**tilt])
    assert contest(each)[0][0] == close(special.betainc(b, a, rate / (a + rate)))
    if min(a, b) > 0.05:
        share = stats.beta(b, a).ppf([0.025, 0.5]) / stats.beta(a, b).isf([0.025, 0.5])
        assert contrast(Ratio, each).ppf([0.025, 0.5]) == close(share * a / rate)


def test_heavy_tails():
    each = made(Student, [0, 3], [1, 0.01], [1, 1])  # a difference of Cauchy variables is Cauchy
    best, loss = contest(each)
    assert best[0] == close(stats.cauchy(3, 1.01).cdf(0))
    assert np.isnan(loss).all()
    assert contrast(Difference, each).interval(0.95) == close(stats.cauchy(3, 1.01).interval(0.95))
    # The larger of two standard t variables with 2 degrees of freedom has the mean π / (2 √2).
    assert contest(made(Student, [0, 0], [1, 1], [2, 2]))[1] == close([np.pi / 8**0.5] * 2)


def test_a_ratio_whose_divisor_may_be_negative():
    ratio = contrast(Ratio, made(Gaussian, [0, 0], [2, 3]))
    assert ratio.ppf([0.025, 0.6, 0.975]) == close(stats.cauchy(0, 1.5).ppf([0.025, 0.6, 0.975]))
    assert np.isnan(ratio.mean)


@pytest.mark.parametrize(("a", "c"), [(1e-3, 1e-3), (1e-3, 2), (0.5, 0.02), (3, 1e-3), (1e6, 1), (0.5, 1e9)])
def test_differences_and_ratios_at_the_ends_of_the_range(a, c):
    """Beta(a, 1) is exp(-E / a), for an exponential E."""
    each = made(Beta, [a, c], [1, 1])
    for r in 1e-100, 0.3, 1 - 1e-7:
        assert contrast(Ratio, each).cdf(r) == close(a / (a + c) * mp.mpf(r) ** c, abs=1e-20)
    for d in 1e-30, 1e-3, 0.4, 0.999:
        edge = -mp.log1p(-d)
        cuts = [edge + step for step in (0, *10.0 ** np.arange(-12, 1), *range(5, 120, 10), mp.inf)]
        above = mp.quad(lambda t, d=d: a * mp.exp(-a * t) * (1 - (mp.exp(-t) + d) ** c), cuts)
        assert contrast(Difference, each).sf(d) == close(above, abs=1e-20)
    difference = contrast(Difference, each)
    for end, q in zip(difference.interval(0.9), (0.05, 0.95), strict=True):
        assert difference.cdf(end - abs(end) * 1e-9 - 1e-300) <= q <= difference.cdf(end + abs(end) * 1e-9 + 1e-300)


def test_mixtures_against_plain_integration():
    weights, parts = np.array([[0.8, 0.2], [0.3, 0.7]]), made(Beta, [[60, 2], [500, 9]], [[140, 3], [900, 5]])
    each = Mixed(weights, parts)
    flat = made(Beta, [12], [20])
    arms = [each[0], each[1], flat[0]]
    best, loss = lined_up([each, flat]).contest(1)
    x = np.linspace(0, 1, 4001)
    below = np.array([arm.cdf(x) for arm in arms])
    for at, arm in enumerate(arms):
        rest = np.delete(below, at, axis=0).prod(axis=0)
        assert best[at] == close(integrate.simpson(arm.pdf(x) * rest, x=x))
        assert loss[at] == close(integrate.simpson(below[at] * (1 - rest), x=x))


def test_a_hundred_arms_far_apart_or_alike():
    best, loss = contest(made(Gaussian, np.arange(100) * 20, np.ones(100)))
    assert best[[0, -2, -1]] == close([0, special.ndtr(-20 / 2**0.5), 1], abs=0)
    assert loss[0] == 1980
    best, loss = contest(made(Beta, np.ones(100), np.ones(100)))
    assert (best, loss) == (close([0.01] * 100), close([100 / 101 - 0.5] * 100))


@pytest.mark.parametrize("sign", [1, -1])
def test_grids_against_every_combination(sign):
    points, chances = np.array([0.1, 0.2, 0.7, 0.8]), np.random.default_rng(0).dirichlet(np.ones(4), 3)
    values = sign * np.array(np.meshgrid(points, points, points, indexing="ij"))
    joint, top = np.einsum("i,j,k", *chances), values.max(axis=0)
    best, loss = contest(each := Discrete(chances, points), sign)
    assert best == close((joint * (values == top) / (values == top).sum(axis=0)).sum(axis=(1, 2, 3)))
    assert loss == close((joint * (top - values)).sum(axis=(1, 2, 3)))
    gaps = np.round(sign * (values[1] - values[0]), 9).ravel()
    assert contrast(Difference, each).cdf(0.1) == close(joint.ravel()[gaps <= 0.1].sum())
    assert contrast(Difference, each).ppf(0.3) == np.quantile(gaps, 0.3, weights=joint.ravel(), method="inverted_cdf")
