"""Both filters in a store: whatever way the rows arrive, the posterior is that of the live ones in order of time."""

import numpy as np
import pytest

import posterity as po

SPECS = [
    "changepoint likelihood=poisson expected=20d every=day keep=4",
    "changepoint likelihood='poisson shape=2 rate=1' expected=20 keep=4",
    "local-level sigma=1 drift=0.3 per=1d",
    "local-level per=1d",
]


def answer(posterior):
    found = posterior.to_json()
    return found["summary"], found["log_evidence"], found.get("change")


@pytest.mark.parametrize("spec", SPECS)
def test_late_rows_a_retraction_and_a_merge_leave_the_posterior_of_the_live_rows(spec, tmp_path):
    rng, model = np.random.default_rng(0), po.from_spec(spec)
    values = rng.poisson(np.repeat([2, 6], 40))
    times = np.datetime64("2026-03-01T00:00", "s") + np.cumsum(rng.integers(1, 200_000, 80)).astype("m8[s]")
    batches = np.array_split(np.argsort(np.arange(80) + rng.normal(0, 6, 80)), 8)
    with po.Store(tmp_path / "a.db") as ours, po.Store(tmp_path / "b.db") as theirs:
        stream = ours.stream("s", model)
        stream.observe(500, time=times[30])
        theirs.stream("s", model).feed({"time": times[batches[3]], "value": values[batches[3]]})
        for batch in batches[:3] + batches[4:]:
            stream.feed({"time": times[batch], "value": values[batch]})
        stream.retract(number=1)
        ours.merge(tmp_path / "b.db")
        assert answer(stream.posterior()) == answer(model.update(values, time=times))
        assert answer(stream.posterior(until=times[49])) == answer(model.update(values[:50], time=times[:50]))
        assert answer(stream.posterior(since=times[9])) == answer(model.update(values[9:], time=times[9:]))
        ours.verify()


def test_a_spec_reads_back_from_its_own_words():
    for model in map(po.from_spec, SPECS):
        assert po.from_spec(str(model)) == model


def test_readings_at_one_time_give_the_drift_no_mean():
    summary = po.LocalLevel(per="1h").update([1, 2, 1.5, 3], time="2026-03-01").summary
    assert (summary["drift"]["mean"], summary["drift"]["sd"]) == (None, None)
    assert summary["level"]["mean"] == pytest.approx(1.875)
