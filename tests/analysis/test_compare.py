"""`compare` and its verdict, the checks on the split, and Thompson sampling."""

import numpy as np
import pytest
from scipy import stats

import posterity as po

DAY = np.timedelta64(1, "D")
START = np.datetime64("2026-03-01T00:00:00")


def arms(store, model=None, name="ab", size="trials", **counts):
    stream = store.stream(name, model or po.Bernoulli())
    values, sizes = zip(*counts.values(), strict=True)
    stream.feed({"key": list(counts), "value": list(values), size: list(sizes)})
    return stream


def visitors(shares, each=2000, seed=0):
    """A row for each visitor in order of time, a day for each share of control's. Arm b is clearly better."""
    rng = np.random.default_rng(seed)
    control = rng.random(len(shares) * each) < np.repeat(shares, each)
    return {
        "time": START + np.arange(len(control)) * 86_400 // each * np.timedelta64(1, "s"),
        "key": np.where(control, "control", "b"),
        "value": (rng.random(len(control)) < np.where(control, 0.1, 0.2)) * 1,
    }


def decision(stream, **options):
    return stream.compare(**options).verdict.decision


@pytest.mark.parametrize("every", ["day", "commit", 2500])
@pytest.mark.parametrize(
    "view", [{}, {"since": "2026-03-02"}, {"until": "2026-03-04"}, {"at": 9000}, {"as_of": 3}, {"half_life": "2d"}]
)
def test_a_trajectory_that_reads_only_what_each_step_adds_equals_whole_views(store, every, view):
    stream, rows = store.stream("t", po.Bernoulli()), visitors([0.5] * 6)
    order = np.argsort(np.arange(12_000) + np.random.default_rng(1).normal(0, 1500, 12_000))  # some come late
    for part in np.split(order, [3000, 3500, 11_000]):
        stream.feed({name: cells[part] for name, cells in rows.items()})
    stream.retract(since="2026-03-03 06:00", until="2026-03-03 18:00")
    steps = stream.compare(every=every, **view)
    assert len(steps) >= 3
    for step in steps:
        whole = stream.compare(**view | ({"until": step.time} if every == "day" else {"at": step.number}))
        for key in ("control", "b"):
            assert step[key].observations == whole[key].observations
            assert step[key].mean == pytest.approx(whole[key].mean, rel=1e-13 if "half_life" in view else 0, abs=0)


def test_the_json_and_the_attributes_agree(store, cli):
    """Elmunzer et al. 2012, NEJM 366:1414: pancreatitis after indomethacin or placebo."""
    found = arms(store, treated=(27, 295), control=(52, 307)).compare(lower_is_better=True)
    assert cli("compare ab --lower-is-better") == found.to_json()
    treated, control = found.arms
    assert (found.control, found["treated"], control.difference) == ("control", treated, None)
    assert treated.p_beats_control == pytest.approx(0.9976771867708168, rel=1e-11)
    assert treated.difference.lower == pytest.approx(-0.1310556266185618, rel=1e-9)
    assert treated.ratio.upper == pytest.approx(0.832977146749845, rel=1e-9)
    assert treated.ratio.mean == pytest.approx(28 / 297 * 308 / 52)
    x, density = found.difference("treated").curve()
    assert density.sum() * (x[1] - x[0]) == pytest.approx(0.998)
    assert len(cli.text("compare ab --format csv").splitlines()) == 3


def test_an_arm_with_its_own_prior(store, cli):
    stream = arms(store, a=(5, 20), b=(9, 20))
    same = arms(store, name="same", a=(34, 118), b=(9, 20)).compare()
    assert cli("compare ab --prior 'a=bernoulli alpha=30 beta=70'")["arms"][1]["p_best"] == pytest.approx(
        same["b"].p_best
    )
    robust = po.Mixture(components=[(0.8, po.Bernoulli(alpha=30, beta=70)), (0.2, po.Bernoulli())])
    found = stream.compare(prior={"a": robust})
    weights = found["a"].posterior.parameters["weights"]
    assert found["b"].p_best == pytest.approx(np.dot(weights, [same["b"].p_best, stream.compare()["b"].p_best]))


def test_observations_without_a_key_are_no_arm(store):
    (stream := arms(store, a=(5, 20), b=(9, 20))).observe(1)
    assert (len(stream.compare().arms), stream.compare().notes[0]) == (2, "Observations without a key are left out.")


def test_a_prior_may_be_a_file(store, tmp_path):
    (file := tmp_path / "prior.toml").write_text('kind = "bernoulli"\nalpha = 50')
    stream = arms(store, a=(5, 20), b=(9, 20))
    assert stream.compare(prior=f"a={file}")["a"].p_best > 0.9


def test_lognormal_compares_medians_and_says_so(store, cli):
    stream, logs = store.stream("t", po.LogNormal()), np.linspace(-1, 1, 40)
    stream.feed({"key": ["a"] * 40 + ["b"] * 40, "value": np.exp(np.append(logs, 2 * logs + np.log(3)))})
    found = stream.compare()
    assert (found["b"].ratio.median, found.verdict.winner) == (pytest.approx(3), "b")
    assert "Medians are compared" in cli.text("compare t")


@pytest.mark.parametrize(
    ("counts", "options", "expected"),
    [
        ({"control": (1000, 20000), "b": (2000, 20000)}, {}, ("ship", "b")),
        ({"control": (1000, 20000), "b": (2000, 20000)}, {"lower_is_better": True}, ("keep", "control")),
        ({"control": (1e4, 1e5), "b": (5e3, 1e5), "c": (1e4, 1e5)}, {"margin": "5%"}, ("keep", "control")),
        ({"control": (1e4, 1e5), "b": (5e3, 1e5), "c": (1e4, 1e5)}, {"margin": "60%"}, ("equivalent", None)),
        ({"control": (1000, 10000), "b": (1000, 7000)}, {"split": "50/50"}, ("none", None)),
        ({"b": (400, 2000), "Placebo": (1800, 18000)}, {"split": "90/10"}, ("ship", "b")),
        ({"b": (400, 2000), "Placebo": (1800, 18000)}, {"split": "b=90,Placebo=10"}, ("none", None)),
        ({"control": (1110, 20000), "b": (1000, 20000)}, {"rule": "probability"}, ("keep", "control")),
        ({"control": (1000, 20000), "b": (2000, 20000), "c": (2010, 20000)}, {}, ("ship", "c")),
        ({"control": (1000, 20000), "b": (500, 20000), "c": (1010, 20000)}, {}, ("continue", None)),
        ({"control": (1000, 20000), "b": (1110, 20000)}, {}, ("continue", None)),
        ({"control": (1000, 20000), "b": (1110, 20000)}, {"rule": "probability"}, ("ship", "b")),
        ({"control": (1000, 20000), "b": (1110, 20000)}, {"loss": 1e-4}, ("ship", "b")),
        ({"control": (1000, 20000), "b": (1110, 20000)}, {"loss": 1e-7}, ("continue", None)),
        ({"control": (1000, 20000), "b": (1010, 20000)}, {"margin": "30%"}, ("equivalent", None)),
        ({"control": (1e8, 1e9), "b": (1e8, 1e9)}, {}, ("equivalent", None)),
        ({"control": (1e8, 1e9), "b": (1.003e8, 1e9)}, {}, ("ship", "b")),
        ({"control": (1e8, 1e9), "b": (1.003e8, 1e9)}, {"margin": 0.001}, ("equivalent", None)),
        ({"control": (0, 1e6), "b": (0, 1e6)}, {}, ("continue", None)),
        ({"control": (0, 0), "b": (0, 0)}, {}, ("continue", None)),
        ({"control": (0, 99000), "b": (2, 1000)}, {}, ("continue", None)),
        ({"control": (5, 20), "b": (5, 20)}, {"prior": {"b": "bernoulli alpha=900"}}, ("continue", None)),
    ],
)
def test_verdicts(store, counts, options, expected):
    found = arms(store, **counts).compare(**options).verdict
    assert (found.decision, found.winner) == expected


@pytest.mark.parametrize(("rate", "count"), [(0.1, 2), (0.1, 5), (0.0005, 2), (0.0005, 5)])
def test_false_winners_are_rare_however_often_it_is_read(rate, count):
    found = po.simulate(rates=[rate] * count, looks="150x1000", runs=1500)
    assert sum(each.probability for each in found.outcomes if each.winner) < 0.05


@pytest.mark.parametrize("view", [{"half_life": "7d"}, {"since": "2026-03-02"}])
def test_no_verdict_on_part_of_a_test(store, view):
    stream = store.stream("ab", po.Bernoulli())
    stream.feed(visitors([0.5] * 4))
    found = stream.compare(**view).verdict
    assert (decision(stream), found.decision, found.winner) == ("ship", "none", None)
    assert f"{next(iter(view))}=" in found.reason


def by_day(rows):
    days = rows["time"].astype("datetime64[D]")
    return [{name: cells[days == day] for name, cells in rows.items()} for day in np.unique(days)]


def totals(rows):
    """A row for each day and arm, the arms taking turns to come first."""
    found = [
        (day["time"][0], key, day["value"][day["key"] == key].sum(), (day["key"] == key).sum())
        for at, day in enumerate(by_day(rows))
        for key in ("control", "b")[:: (-1) ** at]
    ]
    return dict(zip(("time", "key", "value", "trials"), map(np.array, zip(*found, strict=True)), strict=True))


def untimed(rows):
    return {name: cells for name, cells in rows.items() if name != "time"}


def ordered(rows, by):
    return {name: cells[np.argsort(rows[by], kind="stable")] for name, cells in rows.items()}


def one_by_one(rows):
    return [{name: cells[at : at + 1] for name, cells in rows.items()} for at in range(len(rows["key"]))]


def by_arm(rows):
    return [{name: cells[rows["key"] == key] for name, cells in rows.items()} for key in ("control", "b")]


FORMS = {
    "one file": lambda rows: [rows],
    "one file, sorted by arm": lambda rows: [ordered(rows, "key")],
    "a file for each arm": by_arm,
    "daily totals": lambda rows: [totals(rows)],
    "daily files, sorted by arm": lambda rows: [untimed(ordered(day, "key")) for day in by_day(rows)],
    "a call for each total": lambda rows: one_by_one(totals(rows)),
}


def fed(store, parts, name="ab", model=None):
    stream = store.stream(name, model or po.Bernoulli())
    for part in parts:
        stream.feed(part, overlap="add")
    return stream


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("days", [1, 4])
def test_a_drifting_split_gets_no_verdict(store, form, days):
    assert decision(fed(store, FORMS[form](visitors([0.8] * 4 * days)), "steady")) == "ship"
    found = fed(store, FORMS[form](visitors([0.9] * days + [0.5] * days))).compare().verdict
    assert (found.decision, "split has drifted" in found.reason) == ("none", True)


@pytest.mark.parametrize("form", [by_arm, lambda rows: [ordered(rows, "key")], lambda rows: [ordered(rows, "value")]])
def test_sorting_is_no_drift(store, form):
    found = fed(store, form(untimed(visitors([0.5] * 10)))).compare()
    assert (found.verdict.decision, "wasn't checked" in found.notes[-1]) == ("ship", True)


def test_tallies_are_no_drift(store):
    rows = {"key": np.array(["control", "b"] * 2), "value": np.array([1, 1, 0, 0]), "count": [500, 1000, 9500, 9000]}
    assert decision(fed(store, [rows])) == decision(fed(store, one_by_one(rows), "calls")) == "ship"


def test_arms_that_start_late_or_run_in_turn(store):
    assert decision(fed(store, [visitors([1, 1, 0.5, 0.5])], "late")) == "none"
    assert decision(fed(store, [visitors([1, 1, 0, 0])], "turn")) == "none"


def test_a_view_or_a_retraction_can_leave_the_drift_out(store):
    stream = fed(store, by_day(visitors([0.5, 0.5, 0.5, 0.9])))
    before = stream.compare(until="2026-03-03")
    assert (decision(stream), before.verdict.decision, decision(stream, as_of=3)) == ("none", "ship", "ship")
    lazy = stream.compare()
    stream.retract(commit=4)
    assert (decision(stream), lazy.verdict.decision) == ("ship", "none")


@pytest.mark.parametrize("unit", [1e-3, 1e4])
def test_drift_in_exposure_whatever_its_unit(store, unit):
    for shares, expected in ([0.8] * 6, "ship"), ([0.9] * 3 + [0.5] * 3, "none"):
        rows = totals(visitors(shares))
        rows["exposure"] = rows.pop("trials") * unit
        assert decision(fed(store, [rows], expected, po.Poisson())) == expected


def test_the_split_warning(store, cli):
    stream = arms(store, control=(500, 10_000), b=(450, 9_000))
    assert "47.37%" in cli.raw("compare ab --split 50/50 --format json").err
    assert stream.compare(split=[1, 1]).warnings
    assert not stream.compare(split="b=47.5,control=52.5").warnings
    assert not stream.compare(split="10/9", half_life="1d").warnings


@pytest.mark.parametrize(
    ("every", "view", "steps"),
    [
        ("day", lambda at: {"until": f"2026-03-0{at}"}, 5),
        ("commit", lambda at: {"as_of": at}, 5),
        (2500, lambda at: {"at": 2500 * at}, 4),
    ],
)
def test_a_trajectory_is_the_comparison_at_each_step(store, every, view, steps):
    stream = fed(store, by_day(visitors([0.5] * 3 + [0.9] * 2)))
    found = stream.compare(every=every)
    assert len(found) == steps
    for at, step in enumerate(found, 1):
        alone = stream.compare(**view(at))
        assert (step["b"].p_best, step.verdict.decision) == (alone["b"].p_best, alone.verdict.decision)
    assert (found[0].verdict.decision, found[-1].verdict.decision, found[-1].number) == ("ship", "none", 10_000)


def test_a_trajectory_starts_once_there_is_a_comparison(store, cli):
    store.stream("t", po.Normal()).feed({"key": list("aabbab"), "value": [1, 2, 4, 6, 2, 5]})
    assert [step["number"] for step in cli("compare t --every 1")] == [4, 5, 6]
    assert "time (UTC)" in cli.text("compare t --every 1")
    assert len(cli.text("compare t --every 1 --format csv").splitlines()) == 7


def test_thompson_sampling(store, cli):
    stream = arms(store, a=(5, 20), b=(8, 20))
    best = stream.compare()["b"].p_best
    assert stream.weights(floor=0.1)["b"] == pytest.approx(0.1 + 0.8 * best)
    rng, comparison = np.random.default_rng(0), stream.compare()
    assert stats.binomtest(sum(comparison.choose(rng) == "b" for _ in range(2000)), 2000, best).pvalue > 0.01
    assert cli("choose ab --seed 3") == {"key": stream.choose(seed=3)}
    assert cli("weights ab --arm a --arm new")[1] == {"key": "new", "weight": pytest.approx(16 / 22)}


def test_a_bandit_can_start_from_nothing(store):
    stream = store.stream("new", po.Bernoulli())
    assert stream.weights(arm=["x", "y"]) == pytest.approx({"x": 0.5, "y": 0.5})


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("compare one", "at least two arms"),
        ("compare ab --at 0", "at least two arms"),
        ("compare thin", '"b" is undefined'),
        ("compare urn", "numeric parameter"),
        ("compare ab --control z", '"z"'),
        ("compare ab --arm a --arm z", '"z"'),
        ("compare ab --prior z=bernoulli", '"z"'),
        ("compare ab --prior a=poisson", '"bernoulli" data'),
        ("compare ab --prior a", "KEY=SPEC"),
        ("compare ab --prior 'a=grid likelihood=bernoulli points=0.2,0.4'", "all on grids"),
        ("compare ab --split 1/2/3", "one share for each arm"),
        ("compare ab --split 0/1", "above 0"),
        ("compare ab --rule vibes", '"vibes"'),
        ("compare ab --rule loss", "--loss"),
        ("compare ab --confidence 95", '"95"'),
        ("compare ab --margin -1", '"-1"'),
        ("compare ab --every aeon", '"aeon"'),
        ("compare ab --as-believed", "--every"),
        ("compare ab --lower-is-better --higher-is-better", "not both"),
        ("choose ab --unit u1", "--per-unit"),
        ("compare ab --every 0", '"0"'),
        ("weights ab --floor 0.6", '"0.6"'),
        ("choose ab --seed -1", '"-1"'),
    ],
)
def test_refusals_say_what_is_needed(store, cli, line, words):
    arms(store, a=(5, 20), b=(8, 20))
    arms(store, name="one", a=(5, 20))
    store.stream("thin", po.Normal()).feed({"key": list("aab"), "value": [1, 2, 3]})
    store.stream("urn", po.Urn(size=2, colors=["B", "W"])).feed({"key": list("ab"), "value": list("BW")})
    assert words in cli.refused(line)


@pytest.mark.parametrize(
    "line, kept",
    [
        ("compare ab", ["P(beats)", "median", "95% interval"]),
        ("compare ab --every 5", ["0 best)", "4 best)", "verdict"]),
        ("rank ab --above 0.1 --below 0.02", ["trials", "P(> 0.1)", "P(< 0.02)"]),
        ("show ab --above 0.1 --below 0.02 --mode", ["mode", "P(> 0.1)", "P(< 0.02)"]),
    ],
)
def test_a_wide_table_continues_below(store, cli, line, kept):
    keys = [f"landing page, spring variant {n}" for n in range(5)]
    store.stream("ab", "bernoulli").feed({"key": keys, "value": [1e10, 2e10, 3e10, 4e10, 5e10], "trials": [1e12] * 5})
    text = cli.text(line)
    assert max(map(len, text.splitlines())) <= 80
    assert all(each in text for each in kept)


def joined(*parts):
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


@pytest.mark.parametrize("form", ["one file", "daily files, sorted by arm"])
def test_a_stray_key_does_not_hide_a_drift(store, form):
    stray = {"time": np.array([START]), "key": np.array(["qa"]), "value": np.array([0])}
    for shares, expected in ([0.8] * 6, "ship"), ([0.9] * 3 + [0.5] * 3, "none"):
        assert decision(fed(store, FORMS[form](joined(stray, visitors(shares))), expected)) == expected


def test_an_arm_that_ran_after_the_others_gets_no_verdict(store):
    rows = visitors([0.5, 0.5, 0])
    rows["key"][4000:] = "c"
    assert decision(fed(store, [rows])) == "none"
    assert decision(fed(store, [visitors([1, 0])], "a day each")) == "none"


def test_drift_in_exposure_that_is_summed_by_segment(store):
    rows = {"time": np.repeat([START, START + DAY], 2), "key": np.array(["control", "b"] * 2)}
    rows |= {"value": np.array([450, 50, 750, 750]), "exposure": np.array([9000, 1000, 5000, 5000])}
    found = fed(store, [joined(rows, rows, rows)], model=po.Poisson()).compare(split="50/50")
    assert (found.verdict.decision, len(found.warnings)) == ("none", 1)


def test_equal_numbers_of_patients_with_unequal_follow_up_are_no_mismatch(store):
    rng = np.random.default_rng(0)
    rows = {"key": ["control", "b"] * 200, "exposure": rng.exponential(size=400), "value": rng.poisson(1, 400)}
    assert not fed(store, [rows], model=po.Poisson()).compare(split="50/50").warnings


def test_a_ratio_on_a_grid_can_be_exactly_zero_and_arms_may_be_named_by_number(store):
    stream = fed(store, [{"key": [1, 0], "value": [1, 0]}], model="grid likelihood=poisson points=0,1,2")
    assert (repr(stream.compare()[0].ratio.lower), stream.compare()[0].key) == ("0.0", "0")


def test_a_round_that_has_only_begun_is_no_drift(store):
    stream = store.stream("ab", "bernoulli")
    for call, key in enumerate("ABC" * 4, 1):
        stream.observe(40 if key == "C" else 10, trials=100, key=key)
        assert call < 6 or decision(stream) == "ship", call
