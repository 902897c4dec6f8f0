"""A result in Python is what the command line prints, and is at home in a notebook and a DataFrame."""

import html
import io
import json
import pickle
import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import posterity as po
from posterity.cli.app import COMMANDS

MARKUP = "<b>&x"
VERBS = {
    "show ab": lambda store: store["ab"].show(),
    "show ab --key control": lambda store: store["ab"].posterior("control"),
    "history ab --every 100": lambda store: store["ab"].trajectory(every=100),
    "replay ab": lambda store: store["ab"].replay(),
    "replay ab --model bernoulli --model 'bernoulli alpha=9'": lambda store: store["ab"].replay(
        "bernoulli", "bernoulli alpha=9"
    ),
    "compare ab --margin 0.01": lambda store: store["ab"].compare(margin=0.01),
    "compare ab --every 200 --rule probability": lambda store: store["ab"].compare(every=200, rule="probability"),
    "predict ab --trials 3 --above 1": lambda store: store["ab"].predict(trials=3, above=1),
    "explain ab": lambda store: store["ab"].explain(),
    "sample ab --draws 20": lambda store: store["ab"].sample(draws=20),
    "forecast ab --trials 500 --above 0.3": lambda store: store["ab"].forecast(trials=500, above=0.3),
    "efficacy ab": lambda store: store["ab"].efficacy(),
    "simulate --rates 0.7 --looks 20,30 --above 0.6": lambda _: po.simulate(rates=[0.7], looks=[20, 30], above=0.6),
    "weights ab": lambda store: store["ab"].weights(),
    "rank ab --no-pooled": lambda store: store["ab"].rank(pooled=False),
    "check ab --test change": lambda store: store["ab"].check(test=["change"]),
    "changes ab": lambda store: store["ab"].changes(),
    "log ab": lambda store: store["ab"].log(),
    "list": lambda store: store.list(),
    "verify": lambda store: store.verify(),
    "configure ab": lambda store: store["ab"].configure(),
}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with po.Store(tmp_path_factory.mktemp("results") / "lab.db") as store:
        values = np.random.default_rng(0).random(400) < np.repeat([0.1, 0.7], 200)
        store.new("ab", "bernoulli", label="sales").feed({"value": values, "key": ["control", MARKUP] * 200})
        yield store


@pytest.mark.parametrize("line", VERBS)
def test_a_result_is_what_its_command_prints(line, lab, cli):
    found = VERBS[line](lab)

    def printed(form):
        return cli.raw(f"{line} --db {lab.location} --format {form}").out

    assert f"{found}\n" == printed("table")
    entries = json.loads(json.dumps(found.to_json()))
    assert ([entries] if isinstance(found, po.Posterior) else entries) == json.loads(printed("json"))

    inside = re.fullmatch(r"<pre[^>]*>([^<>]*)</pre>", found._repr_html_())
    assert html.unescape(inside[1]) == str(found)

    frame, rows = found.to_pandas(), pd.read_csv(io.StringIO(printed("csv")))
    assert (list(frame), len(frame) > 0) == (list(rows), True)
    for name in frame.select_dtypes("number").dropna(axis=1):
        assert frame[name].tolist() == pytest.approx(rows[name].tolist())
    assert pa.RecordBatchReader.from_stream(found).read_all() == found.to_arrow()
    assert len(pl.DataFrame(found.to_arrow())) == len(frame)
    if not isinstance(found, list | dict):  # pyarrow takes those for columns, before it looks for a C stream
        assert pa.table(found) == found.to_arrow()


def test_a_change_prints_its_sentence(store):
    change = store.stream("c", "bernoulli").feed([1, 0, 1])
    assert (str(change), change.to_pandas().added.tolist()) == ("Commit 1: added 3 observations.", [3])
    events = store.feed("u", {"value": [1, 0], "unit": ["a", "a"]}, model="bernoulli", per_unit="max")
    assert str(events) == "Commit 1: added 2 events."


def test_a_posterior_with_no_store_prints():
    assert str(po.Bernoulli().update([1, 0])).startswith("bernoulli, 2 observations, log evidence")
    assert "probability" in str(po.Bernoulli().update([1, 0]).predict())


def test_lists_stay_lists_and_dicts_dicts(lab):
    ab = lab["ab"]
    for found in ab.log(), ab.predict(), ab.changes(), ab.efficacy(), lab.list():
        assert (isinstance(found, list), found, repr(found)) == (True, list(found), repr(list(found)))
        assert (type(found[:1]), found[:1]) == (type(found), [found[0]])
        assert len(pd.DataFrame(found)) == len(found)
        again = pickle.loads(pickle.dumps(found))
        assert (again, str(again)) == (found, str(found))
    for found in ab.weights(), ab.explain(), ab.predict()[0], ab.posterior("control").summary:
        assert (json.loads(json.dumps(found)), repr(found)) == (found, repr(dict(found)))


def test_an_empty_result_has_its_columns(store):
    coin = store.stream("c", "bernoulli")
    coin.feed([1, 0, 1])
    assert list(coin.check().to_pandas()) == ["key", "test", "p_value", "finding", "advice"]
    assert (str(coin.changes()), len(coin.changes().to_arrow())) == ("No change was found.", 0)


def test_two_updaters_with_equally_many_observations_draw_independently():
    model = po.from_spec("local-level sigma=1 drift=0.1")
    x, y = (model.update(values).sample(4000).level for values in ([1, 2, 1.5], [1.2, 2, 1.6]))
    assert abs(np.corrcoef(x, y)[0, 1]) < 0.06


@pytest.mark.parametrize(
    ("verb", "name", "value"),
    [("outline", "points", 0), ("log", "limit", "two"), ("log", "start", 1.5), ("trajectory", "after", -1)],
)
def test_a_page_is_asked_for_in_whole_numbers(lab, verb, name, value):
    with pytest.raises(po.InputError, match=f"{name}.* is not a whole number"):
        getattr(lab["ab"], verb)(**{name: value})


def test_a_star_import_gives_the_public_names():
    names = {}
    exec("from posterity import *", names)
    del names["__builtins__"]
    assert names.keys() >= {"Store", "Stream", "Change", "Posterior", "Bernoulli", "InputError", "register", "simulate"}
    assert names == {name: getattr(po, name) for name in po.__all__}
    assert names.keys() >= set(po.models.__all__)


@pytest.mark.parametrize(
    "spec",
    [
        "KIND alpha=2",
        "grid likelihood=KIND points=0.2,0.5",
        '{"kind": "changepoint", "likelihood": {"kind": "KIND", "alpha": 2}, "expected": 50}',
        "changepoint likelihood=KIND expected=50",
        '{"kind": "mixture", "components": [{"kind": "KIND", "weight": 1}, {"kind": "KIND", "weight": 2}]}',
    ],
)
def test_binomial_is_another_name_for_bernoulli(spec):
    texts = [spec.replace("KIND", kind) for kind in ("binomial", "bernoulli")]
    other, usual = (po.from_spec(json.loads(text) if text[0] == "{" else text) for text in texts)
    assert (other, other.spec()) == (usual, usual.spec())


def test_help_lists_every_command_once_under_a_job(cli):
    jobs = dict(re.findall(r"^([A-Z][a-z ]+):\n((?:  .*\n)+)", cli.raw("--help").out, re.M))
    del jobs["Options"]
    assert "Commands" not in jobs
    assert sorted(re.findall(r"^  (\w+)", "".join(jobs.values()), re.M)) == sorted(COMMANDS)
