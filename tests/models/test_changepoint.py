"""Change points, against every segmentation summed, the forward algorithm, and data drawn from the model."""

from itertools import pairwise, product

import numpy as np
import pyarrow as pa
import pytest
from filtering import DAY, HOUR, START, believed, in_pieces, series
from scipy import special, stats

from posterity.errors import InputError, ModelError
from posterity.models import Bernoulli, Model, from_spec
from posterity.models.families.changepoint import ChangePoint
from posterity.models.filters import regimes
from posterity.models.filters.segments import Segments

RNG = np.random.default_rng(0)
SIZE = 150
LEVELS = np.repeat([1.0, 3.0, 1.5], SIZE // 3)
NUMBERS, FLIPS = RNG.normal(LEVELS), RNG.binomial(9, LEVELS / 4)
DATA = {
    "bernoulli": {"values": FLIPS, "trials": np.full(SIZE, 9)},
    "bernoulli prior=improper": {"values": FLIPS, "trials": np.full(SIZE, 9)},
    "poisson": {"values": RNG.poisson(3 * LEVELS), "exposure": RNG.uniform(1, 2, SIZE)},
    "poisson shape=2 rate=1": {"values": RNG.poisson(LEVELS), "count": RNG.integers(0, 3, SIZE)},
    "exponential": {"values": RNG.exponential(LEVELS), "event": RNG.binomial(1, 0.8, SIZE)},
    "normal": {"values": NUMBERS},
    "normal mu=1e9 kappa=0.1 alpha=2 beta=2": {"values": NUMBERS + 1e9},
    "lognormal": {"values": np.exp(NUMBERS)},
    "normal-mean sigma=1": {"values": NUMBERS},
    "regression features=x": {"values": NUMBERS, "x": RNG.normal(size=SIZE)},
    "categorical categories=0,1,2": {"values": np.minimum(FLIPS // 3, 2)},
    "urn size=4 colors=0,1": {"values": np.minimum(FLIPS // 4, 1)},
    "grid likelihood=poisson start=0 stop=9 count=10": {"values": FLIPS},
    "mixture components='poisson shape=2 rate=1 weight=1','poisson shape=9 rate=1 weight=2'": {"values": FLIPS},
}


def main(beliefs):
    return next(iter(beliefs.marginals().values()))


def change(beliefs):
    return beliefs.fields()["change"]


def unpruned(successes, trials, hazard):
    """The plain recursion over run lengths, under a flat prior: the rate's mean and sd, and the chance of a change."""
    weights, won, lost = np.ones(1), np.ones(1), np.ones(1)
    for at, (k, n) in enumerate(zip(successes, trials, strict=True)):
        if at:
            weights, won, lost = np.append(weights * (1 - hazard), hazard), np.append(won, 1), np.append(lost, 1)
        weights = weights * np.exp(special.betaln(won + k, lost + n - k) - special.betaln(won, lost))
        weights, won, lost = weights / weights.sum(), won + k, lost + n - k
    mean = weights @ (won / (won + lost))
    return mean, np.sqrt(weights @ (won * (won + 1) / (won + lost) / (won + lost + 1)) - mean**2), 1 - weights[0]


def test_every_segmentation_summed_with_empty_days_and_two_rows_in_one():
    days, won = np.array([0, 1, 2, 2, 3, 6, 7]), np.array([3, 2, 4, 1, 3, 9, 11])
    model = ChangePoint(likelihood="bernoulli alpha=2 beta=3", expected="10d", every="day")
    beliefs = believed(model, won, START + days * DAY + np.arange(7) * HOUR, trials=20)
    evidence = mean = tail = steady = 0
    for cuts in product([False, True], repeat=7):
        weight = np.prod(np.where(cuts, 0.1, 0.9)) * special.comb(20, won).prod()
        for low, high in pairwise([0, *(np.flatnonzero(cuts) + 1), 8]):
            inside = won[(days >= low) & (days < high)]
            alpha, beta = 2 + inside.sum(), 3 + (20 - inside).sum()
            weight *= special.beta(alpha, beta) / special.beta(2, 3)
        steady += weight * (not any(cuts))
        evidence, mean = evidence + weight, mean + weight * alpha / (alpha + beta)
        tail += weight * special.betainc(alpha, beta, 0.4)
    found = [main(beliefs).mean, main(beliefs).cdf(0.4), change(beliefs)["probability"], beliefs.log_evidence()]
    wanted = [mean / evidence, tail / evidence, 1 - steady / evidence, np.log(evidence)]
    assert np.ravel(found) == pytest.approx(wanted, rel=1e-12)
    assert (change(beliefs)["since"][0], change(beliefs)["pruned"][0]) == ("2026-03-07T00:00:00Z", 0)


def test_a_bag_that_may_be_swapped_follows_the_forward_algorithm():
    draws, black, prior = list("WWBWWWBBBBBB"), np.arange(5) / 4, np.full(5, 0.2)
    beliefs = believed(ChangePoint(likelihood="urn size=4 colors=B,W", expected=10), draws)
    chances, evidence = prior, 0
    for draw in draws:
        chances = (0.9 * chances + 0.1 * prior) * (black if draw == "B" else 1 - black)
        chances, evidence = chances / chances.sum(), evidence + np.log(chances.sum())
    assert np.ravel(list(beliefs.parameters().values())) == pytest.approx(chances, abs=1e-13)
    assert beliefs.log_evidence()[0] == pytest.approx(evidence, rel=1e-13)
    for ahead, stays in (None, 0.9), (0, 1), (5, 0.9**5):
        wanted = (stays * chances + (1 - stays) * prior) @ black
        assert beliefs.predictive({"ahead": ahead})["B"][0] == pytest.approx(wanted)


@pytest.mark.parametrize("likelihood", DATA)
def test_any_cutting_into_steps_gives_the_same_bits_and_draws_agree(likelihood):
    rng = np.random.default_rng(1)
    times = START + np.cumsum(rng.choice([0, HOUR, DAY, DAY, 3 * DAY], SIZE))
    for expected in "50d", 50:
        model = ChangePoint(likelihood=likelihood, expected=expected, keep=6)
        whole = series(model, times=times, starts=[0, 1, 70], **DATA[likelihood])
        states = model.fit(whole)
        one, other = model.beliefs(states), model.beliefs(in_pieces(model, whole, rng))
        np.testing.assert_equal(
            [one.parameters(), one.fields(), one.log_evidence()],
            [other.parameters(), other.fields(), other.log_evidence()],
        )
    last = model.beliefs(states.take([2]))
    draws = last.draw(rng, 4000)
    for name, marginal in last.marginals().items():
        median = marginal.median[0]
        assert np.mean(draws[name] <= median) == pytest.approx(marginal.cdf(median)[0], abs=0.03)
    predicted = last.predictive({"trials": 3.0, "exposure": 1.0, "sigma": 1.0, "x": 0.0})
    assert sum(predicted.values()) == pytest.approx(1) if isinstance(predicted, dict) else predicted.median >= 0


@pytest.mark.parametrize("likelihood", DATA)
def test_quick_log_masses_are_the_exact_ones(likelihood):
    model = from_spec(likelihood)
    running = model.total(series(model, **DATA[likelihood]).rows, np.arange(SIZE)).running(np.zeros(1, np.int64))
    end, base = np.arange(20, SIZE), np.arange(SIZE - 20) // 2
    with np.errstate(all="ignore"):
        exact = model.log_mass(running.take(end) - running.take(base)).hi
        assert Segments(running, running).log_mass(model, end, base, end > 0) == pytest.approx(exact, abs=1e-9)


@pytest.mark.parametrize("trials", [1, 20, 500])
def test_pruning_is_stated_and_moves_the_posterior_little(trials):
    rng, keys, days = np.random.default_rng(2), 12, 300
    won = rng.binomial(trials, np.where(np.arange(days) < rng.integers(0, 2 * days, (keys, 1)), 0.2, 0.26))
    model = ChangePoint(likelihood="bernoulli", expected=100)
    beliefs = believed(model, won.ravel(), starts=np.arange(keys) * days, trials=trials)
    mean, sd, changed = np.transpose([unpruned(each, [trials] * days, 0.01) for each in won])
    assert np.abs((main(beliefs).mean - mean) / sd).max() < 0.03
    assert main(beliefs).sd == pytest.approx(sd, rel=0.02)
    assert change(beliefs)["probability"] == pytest.approx(changed, abs=0.01)
    assert ((change(beliefs)["pruned"] > 0) & (change(beliefs)["pruned"] < 1)).all()
    roomy = believed(ChangePoint(likelihood="bernoulli", expected=100, keep=days), won[0], trials=trials)
    assert (main(roomy).mean[0], change(roomy)["pruned"][0]) == (pytest.approx(mean[0], rel=1e-11), 0)


def test_the_state_stops_growing():
    model = ChangePoint(likelihood="bernoulli", expected=100)
    short, long = (len(model.fit(series(model, np.arange(n) % 2)).to_blobs()[0]) for n in (300, 3000))
    assert long == short


def test_the_rate_now_is_calibrated_on_data_from_the_model():
    rng, keys, days = np.random.default_rng(3), 1000, 90
    rates = np.take_along_axis(rng.gamma(3, 1, (keys, days + 1)), np.cumsum(rng.random((keys, days)) < 1 / 30, 1), 1)
    model = ChangePoint(likelihood="poisson shape=3 rate=1", expected=30)
    beliefs = believed(model, rng.poisson(rates).ravel(), starts=np.arange(keys) * days)
    assert stats.kstest(main(beliefs).cdf(rates[:, -1]), "uniform").pvalue > 0.01


@pytest.mark.parametrize(
    ("likelihood", "name"),
    [("normal", "values"), ("lognormal", "values"), ("exponential", "values"), ("poisson", "exposure")],
)
def test_an_improper_prior_has_no_units(likelihood, name):
    model, data = ChangePoint(likelihood=likelihood, expected=50), DATA[likelihood]
    plain, scaled = believed(model, **data), believed(model, **data | {name: data[name] * 1e7 / 3})
    assert change(plain)["since"] == change(scaled)["since"]
    assert change(plain)["pruned"] == pytest.approx(change(scaled)["pruned"], abs=1e-7)
    assert np.isnan(plain.log_evidence()).all()


@pytest.mark.parametrize("likelihood", ["normal", "normal-mean sigma=1"])
@pytest.mark.parametrize("jump", [6, 1000])
def test_a_scaled_prior_does_not_hold_a_jump_back(likelihood, jump):
    values = np.random.default_rng(4).normal(np.repeat([500, 500 + jump], [60, 12]))
    beliefs = believed(ChangePoint(likelihood=likelihood, expected=100), values)
    assert main(beliefs).mean[0] == pytest.approx(500 + jump, abs=max(1, jump / 1000))
    assert change(beliefs)["probability"][0] > 0.999


def test_each_clear_change_is_counted_once():
    won = np.random.default_rng(5).binomial(200, np.repeat([0.1, 0.2, 0.05], 40))
    model = ChangePoint(likelihood="bernoulli", expected="100d")
    states, counted = model.init(1), []
    for day, value in enumerate(won):
        states = model.step(states, series(model, [value], [START + day * DAY], trials=200))
        counted.append(change(model.beliefs(states))["regime"][0])
    assert sorted(counted) == counted
    assert np.flatnonzero(np.diff(counted)) == pytest.approx([40, 80], abs=2)


def test_no_regime_is_counted_on_the_prior_alone():
    model = ChangePoint(likelihood="bernoulli", expected="10d", every="day")
    for days in np.arange(200), np.array([0, 500, 501]):
        found = change(believed(model, 0 * days, START + days * DAY, trials=0))
        assert (found["probability"][0] > 0.999, found["regime"][0]) == (True, 1)


@pytest.mark.parametrize(
    ("every", "times", "boundaries", "since"),
    [
        ("hour", ["2026-10-25T00:30", "2026-10-25T01:30"], 1, "2026-10-25T01:00:00Z"),  # the hour that is repeated
        ("day", ["2026-03-27T23:30", "2026-03-29T22:30"], 2, "2026-03-29T22:00:00Z"),
        ("week", ["2026-03-01T12:00", "2026-03-02T12:00"], 1, "2026-03-01T23:00:00Z"),
        ("month", ["2025-12-31T12:00", "2026-03-01T12:00"], 3, "2026-02-28T23:00:00Z"),
        ("year", ["1950-06-01T00:00", "2026-03-01T12:00"], 76, "2025-12-31T23:00:00Z"),
    ],
)
def test_periods_follow_the_streams_calendar(every, times, boundaries, since):
    model = ChangePoint(likelihood="bernoulli", expected="100y", every=every)
    states = model.fit(
        series(model, [0, 99], np.array(times, "M8[us]").astype(int), timezone="Europe/Berlin", trials=99)
    )
    assert (states["boundaries"][0], change(model.beliefs(states))["since"][0]) == (boundaries, since)


def test_a_count_is_so_many_observations():
    model = ChangePoint(likelihood="bernoulli", expected=10)
    counted, listed = believed(model, [1, 0, 1], count=[3, 0, 2]), believed(model, [1] * 5)
    assert counted.parameters() == listed.parameters()
    assert believed(model, [1], count=0).parameters()["mean"] == 0.5


def test_a_subclass_with_its_own_log_mass_is_not_given_its_parents_quick_one():
    class Deaf(Bernoulli):
        def log_mass(self, totals):
            return super().log_mass(totals) * 0.0

    beliefs = believed(ChangePoint(likelihood=Deaf(), expected=10), [0, 50, 0], trials=50)
    assert change(beliefs)["probability"][0] == pytest.approx(1 - 0.9**2)


def test_evidence_that_no_regime_allows_is_refused():
    model = ChangePoint(likelihood="urn size=1 colors=B,W", expected="30d")
    assert believed(model, ["B", "W"]).parameters()["W"][0] == 1
    with pytest.raises(InputError, match="rules out every hypothesis"):
        believed(model, ["B", "W", "W"], [START, START, START + DAY])


class NoEvidence(Model):
    kind = "no-evidence"

    def sums(self):
        return {}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"expected": 1}, "more than 1 observation"),
        ({"expected": "30m"}, "more than one hour"),
        ({"expected": "soon"}, "length of time"),
        ({"expected": 30, "every": "day"}, "such as 30d"),
        ({"expected": 30, "likelihood": ChangePoint(likelihood="bernoulli", expected=5)}, "a model of sums"),
        ({"expected": 30, "likelihood": NoEvidence()}, "log_mass"),
    ],
)
def test_bad_specs_are_refused(fields, message):
    with pytest.raises(ModelError, match=message):
        ChangePoint(**{"likelihood": "bernoulli"} | fields)


def test_the_default_period_is_about_a_fiftieth_and_a_half_life_is_refused():
    models = [ChangePoint(likelihood="bernoulli", expected=span) for span in ("2d", "30d", "1y", "5y", "40y")]
    assert [model.every for model in models] == ["hour", "day", "week", "month", "year"]
    assert ChangePoint(**models[1].spec()) == models[1]
    with pytest.raises(ModelError, match="already works out"):
        models[0].check_weighting("half-life")


def test_keys_that_are_shared_among_threads_get_the_same_bits(store, monkeypatch):
    rng = np.random.default_rng(3)
    rows = {"key": rng.integers(0, 11, 2000).astype(str), "value": rng.poisson(4, 2000)}

    def summaries(name):
        store.feed(name, pa.table(rows), model="changepoint likelihood=poisson expected=50")
        return [(each.key, each.summary, each.change) for each in store[name].posteriors()]

    together = summaries("together")
    monkeypatch.setattr(regimes, "_KEYS", 2)
    assert summaries("apart") == together
