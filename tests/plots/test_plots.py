import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy import stats

import posterity as po
from posterity import plots
from posterity.render.figures import clipped_all
from posterity.verbs.report_plots import page_panels, panels_of

HOSTILE = ["<script>alert(1)</script>", r"$\frac{$ & $x$", "_hidden \x1b[2J", '李"><img src=x>']

EXAMPLES = {
    "hypotheses": ("hypotheses likelihood.fair=H:0.5,T:0.5 likelihood.bent=H:0.9,T:0.1", list("HHT")),
    "urn": ("urn size=40 colors=B,W", list("BWB")),
    "diagnostic": ("diagnostic prevalence=0.01 sensitivity=0.9 specificity=0.95", ["positive"] * 3),
    "bernoulli": ("bernoulli alpha=0.001 beta=0.001", [1, 1, 1]),
    "categorical": ("categorical categories=a,b,c alpha=0", list("aab")),
    "poisson": ("poisson", [0, 0, 3]),
    "exponential": ("exponential", [1e-9, 2e-9, 5e-9]),
    "normal-mean": ("normal-mean sigma=1e-9", [1e12, 1e12, 1e12]),
    "normal": ("normal", [1e150, -1e150, 3.0]),
    "lognormal": ("lognormal", [1, 1, 1]),
    "regression": ("regression features=x", {"value": [1, 2, 4, 4], "x": [0, 1, 2, 3]}),
    "mixture": ({"kind": "mixture", "components": [[1, "bernoulli alpha=40 beta=9"], [1, "bernoulli"]]}, [1, 0, 1]),
    "grid": ("grid likelihood=bernoulli points=0,0.5,1", [1, 0, 1]),
    "weibull": ("weibull", {"value": [3, 5, 8, 9], "event": [1, 1, 1, 0]}),
    "negative-binomial": ("negative-binomial rate=1,100", [0, 9, 3]),
    "beta-binomial": ("beta-binomial", {"value": [1, 9, 4], "trials": [20, 20, 20]}),
    "student-t": ("student-t mu=-10,10 sigma=0.5,10", [1, 2, 9]),
    "random-effects": ("random-effects mu=-10,10 tau=0.5,10", {"value": [1, 2, 4], "sigma": [1, 1, 2]}),
    "logistic": ("logistic features=x x=-3,3 intercept=-3,3", {"value": [0, 1, 0, 1], "x": [0, 1, 2, 3]}),
    "changepoint": ("changepoint likelihood='urn size=4 colors=B,W' expected=10", list("BWB")),
    "local-level": ("local-level sigma=1 drift=0.5", [1, 2, 4]),
}


def axes():
    return Figure().add_subplot()


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.fixture
def ab(store):
    stream = store.stream("ab", "bernoulli")
    stream.observe(30, trials=300, key="control", time="2026-03-01")
    stream.observe(90, trials=100, key="b", time="2026-03-01", note="a typo")
    stream.retract(commit=2, note="mended")
    stream.observe(45, trials=300, key="b", time="2026-03-02")
    stream.observe(31, trials=300, key="control", time="2026-03-03")
    return stream


def test_every_kind_has_an_example():
    assert EXAMPLES.keys() == po.models.REGISTRY.keys()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", EXAMPLES)
def test_every_kind_is_reported_with_one_key_and_drawn_with_two(store, kind):
    spec, values = EXAMPLES[kind]
    stream = store.stream("s", spec)
    assert stream.plot(ax=axes(), kind="history").texts[0].get_text() == "No observations yet."
    stream.feed(values, as_key="a")
    assert stream.report().count("<figure") == 2
    stream.feed(values, as_key="b")
    assert all(draw(axes()).get_title("left") for draw in panels_of(stream.report_data()).values())


def test_the_curves_are_the_prior_and_the_posterior():
    ax = axes()
    assert plots.posterior(po.Bernoulli(alpha=2, beta=2).update([1, 1, 0]), ax, level=0.8) is ax
    for line, truth in zip(ax.lines, [stats.beta(4, 3), stats.beta(2, 2)], strict=True):
        assert line.get_ydata() == pytest.approx(truth.pdf(line.get_xdata()), abs=2e-3)
    shaded = ax.collections[0].get_paths()[0].vertices[:, 0]
    assert (shaded.min(), shaded.max()) == pytest.approx(stats.beta(4, 3).interval(0.8))


def test_a_narrow_posterior_fills_the_axes_beside_a_wide_prior():
    ax = plots.posterior(po.Bernoulli().update(10**8, trials=10**9), axes())
    assert 0.0999 < ax.get_xlim()[0] < 0.1 < ax.get_xlim()[1] < 0.1001


def test_a_history_has_each_estimate_and_marks_corrections(ab):
    ax = ab.plot(ax=axes(), kind="history", every=1)
    assert ax.get_title("left").startswith("History as corrected")
    assert ax.lines[0].get_xydata() == pytest.approx(np.array([[1, 31 / 302], [4, 62 / 602]]))
    assert legend(ax) == ["control", "b", "commit 3: 1 retracted"]
    assert ax.collections[-1].get_segments()[0][0, 0] == 2
    assert legend(ab.plot(ax=axes(), kind="history", as_of=2)) == ["control", "b"]


def test_a_history_as_believed_shows_a_correction_as_a_step(ab):
    ax = ab.plot(ax=axes(), kind="history", as_believed=True)
    assert (ax.get_title("left").startswith("History as believed"), ax.get_xlabel()) == (True, "commit")
    assert ax.lines[1].get_xydata() == pytest.approx(np.array([[2, 91 / 102], [3, 1 / 2], [4, 46 / 302]]))


def test_a_history_runs_along_dates_or_else_its_key_s_own_count(ab, store):
    for every in None, "day", "month", "year":
        assert ab.plot(ax=axes(), kind="history", key="control", every=every).get_xlabel() == "time (UTC)"
    store.feed("undated", {"key": list("abcabc"), "value": [1] * 6}, model="bernoulli")
    assert list(store["undated"].plot(ax=axes(), kind="history", key="c").lines[0].get_xdata()) == [1, 2]


def test_a_lognormal_is_drawn_as_its_median(store):
    store.feed("ms", {"key": list("ab") * 20, "value": [180, 360, 200, 400] * 10}, model="lognormal")
    for ax, middle in (store["ms"].plot(ax=axes(), key="a"), 189.7), (store["ms"].plot(ax=axes(), kind="compare"), 2):
        x, y = max(ax.lines, key=lambda line: len(line.get_xdata())).get_data()
        assert ("median" in ax.get_xlabel(), x[y.argmax()]) == (True, pytest.approx(middle, rel=0.01))


@given(st.lists(st.lists(st.integers(0, 59), max_size=3), min_size=2, max_size=8))
def test_long_names_are_never_cut_alike(places):
    names = list({"".join("y" if at in changed else "x" for at in range(60 - len(changed))) for changed in places})
    assert len(set(clipped_all(names))) == len(names)


def test_long_names_keep_the_place_where_they_differ():
    names = [f"checkout-page-variant-{a}-for-returning-{b}-visitors-on-mobile" for a, b in ("AX", "BX", "BY")]
    assert clipped_all(names, 28) == [f"che…ant-{a}-for…ing-{b}-vis…ile" for a, b in ("AX", "BX", "BY")]


def test_hypotheses_start_from_the_prior(store):
    store.stream("bag", "urn size=4 colors=B,W").observe(*"BWB")
    ax = plots.history(store["bag"].trajectory(), axes())
    assert ax.lines[legend(ax).index("BBBW")].get_ydata() == pytest.approx([0.2, 0.3, 0.3, 0.45])


def test_a_key_has_one_colour_throughout(store):
    stream = store.stream("s", "bernoulli")
    stream.feed({"key": ["a", *"bc" * 300, *"a" * 600], "value": [1, *[0, 1, 1] * 400]})
    drawn = [draw(axes()) for draw in panels_of(stream.report_data()).values()]
    pairs = {pair for ax in drawn for pair in zip(legend(ax), ax.get_legend().legend_handles, strict=True)}
    assert len(drawn) == 3
    assert len({(name, line.get_color()) for name, line in pairs}) == 3


def test_the_difference_is_a_density_about_the_gap(ab):
    x, y = plots.difference(ab.compare(), axes()).lines[-1].get_data()
    assert np.trapezoid(y, x) == pytest.approx(1, abs=2e-3)
    assert np.trapezoid(x * y, x) == pytest.approx(46 / 302 - 62 / 602, abs=2e-4)


def test_the_difference_shows_the_best_of_many_arms_under_names_that_differ(store):
    keys = [f"checkout-page-variant-{letter}-mobile-returning" for letter in "ABCDEFGHIJKL"]
    store.feed("ab", {"key": keys, "value": [10] * 11 + [40], "trials": [100] * 12}, model="bernoulli")
    ax = plots.difference(store["ab"].compare(), axes())
    names = [text.get_text() for text in ax.get_legend().get_texts()]
    assert (len(set(names)), "-L-" in names[-1], "9 best of 11" in ax.get_title("left")) == (9, True, True)


def test_many_keys_are_ranked(store):
    stream = store.stream("fleet", "bernoulli")
    stream.feed({"key": [f"k{n}" for n in range(50)], "value": np.arange(50), "trials": np.full(50, 98)})
    ax = stream.plot(ax=axes(), top=3, pooled=False)
    assert [text.get_text() for text in ax.get_yticklabels()] == ["k49", "k48", "k47"]
    assert ax.lines[0].get_xdata() == pytest.approx([0.5, 0.49, 0.48])
    assert ax.collections[0].get_segments()[0][:, 0] == pytest.approx(stats.beta(50, 50).interval(0.95))
    assert "None of the 50 keys" in stream.report(fdr=0.05, above=0.99)
    with pytest.raises(po.InputError, match="there are 50"):
        stream.plot(ax=axes(), kind="history")


def test_the_command_writes_each_format(cli, tmp_path):
    cli.text("new ../coin --model bernoulli")
    assert re.fullmatch(r"___coin\.\w{8}\.png", output := cli("plot ../coin")["output"])
    assert (tmp_path / output).read_bytes().startswith(b"\x89PNG")
    cli.text("plot ../coin --kind posterior --output c.pdf")
    assert (tmp_path / "c.pdf").read_bytes().startswith(b"%PDF")


def test_no_two_streams_share_a_file(cli, store):
    names = ["a/b", "a:b", "a_b", "x" * 70 + "1", "x" * 70 + "2", "Up", "up"]
    for name in names:
        store.new(name, "normal")
    files = [cli(f"report {name}")["output"].casefold() for name in names]
    assert (len(set(files)), files[2]) == (len(names), "a_b.html")


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("plot ab --output x.gif", "x.gif"),
        ("plot ab --kind pie", "pie"),
        ("plot ab --kind posterior --output no/such/x.png", "no/such"),
        ("plot ab --parameter q", '"q"'),
        ("plot ab --kind compare --key b", '"b"'),
        ("plot ab --control z", '"z"'),
        ("plot ab --top 101", "101"),
        ("plot ab --level 95", "95"),
        ("report ab --at 9", "9"),
        ("report ab --output x.pdf", "x.pdf"),
    ],
)
def test_refusals_name_the_value(cli, ab, line, named):
    assert named in cli.refused(line)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.feed(html)
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.text += " " * (tag in ("td", "th", "p"))
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.text += data


def test_a_report_has_the_answer_and_the_audit_trail(cli, ab, store, tmp_path):
    cli.text("report ab --split 90/10")
    page, comparison = Page((tmp_path / "ab.html").read_text("utf-8")), ab.compare(split="90/10")
    for part in "bernoulli alpha=1 beta=1", "a typo", "mended", "1 row retracted", "Verified.", "Difference from":
        assert part in page.text
    for part in comparison.verdict.reason, *comparison.warnings[:1], store.verify()[0].hash:
        assert part in page.text
    assert all(address.startswith(("#", "data:")) for address in page.addresses)
    then = Page(ab.report(key="b", as_of=2, above=0.9)).text
    assert "After 100 trials of b, p is about 0.892" in then
    assert f"above 0.9 is {stats.beta(91, 11).sf(0.9):.4g}" in then
    assert "Later commits retracted 1 row" in then
    assert 'observation 2 of "b": 90, trials 100' in then
    assert (ab.log()[1].hash in then, ab.log()[-1].hash in then) == (True, False)


def test_a_report_has_the_command_line_s_words_and_figures(cli, ab):
    ab.configure(lower_is_better=True, label="errors")
    page = Page(ab.report()).text
    assert "lower is better · label: errors" in page
    assert set(cli.text("compare ab").split()) <= {word.rstrip(";") for word in page.split()} | set(page.split())


def test_a_failed_split_check_comes_before_the_plots(ab):
    html = ab.report(split="10/90")
    assert html.index("fit the split") < html.index('class="answer"') < html.index("<svg")


def test_eleven_arms_have_a_verdict_under_the_options_given(store):
    store.feed("ab", {"key": list("abcdefghijk"), "value": [200] * 10 + [20], "trials": [2000] * 11}, model="bernoulli")
    options = {"lower_is_better": True, "control": "c"}
    page = Page(store["ab"].report(above=0.1, **options)).text
    assert store["ab"].compare(**options).verdict.reason in page
    assert ('Ship "k"' in page, "P(> 0.1)" in page, "Not applied" in page) == (True, True, False)
    with pytest.raises(po.NotFoundError, match="nosuch"):
        store["ab"].report(control="nosuch")


def test_a_key_has_its_own_figure_and_its_pooled_one(store):
    fleet = store.stream("fleet", "bernoulli")
    fleet.feed({"key": [f"k{n}" for n in range(40)], "value": np.arange(40) % 9, "trials": [48] * 40})
    page = Page(fleet.report(key="k8", pooled=True, top=3)).text
    assert "After 48 trials of k8, p is about 0.18," in page
    assert f"Pooled over the fleet, p is about {fleet.rank()['k8'].mean:.4g}," in page
    assert "Not applied, since nothing in this view depends on it: top." in page


@pytest.mark.parametrize(
    ("spec", "rows", "said"),
    [
        ("lognormal", {"value": [180, 200] * 5}, "the median is about 189.7"),
        ("exponential", {"value": [5, 7, 9], "event": [1, 1, 0]}, "3 observations with 2 events, the mean life is"),
        ("poisson", {"value": [5, 7], "exposure": [900, 600]}, "2 observations over an exposure of 1,500"),
        ("changepoint likelihood=bernoulli expected=9", {"value": [5, 7], "trials": [900, 600]}, "After 1,500 trials"),
        ("poisson", {"value": [2, 3] * 30 + [20, 21] * 30}, "The model may not fit"),
        ("poisson", {"value": [2, 3] * 30 + [20, 21] * 30}, "Changes 1 change"),
    ],
)
def test_the_answer_is_in_the_data_s_own_terms(store, spec, rows, said):
    store.feed("s", rows, model=spec)
    assert said in Page(store["s"].report()).text


def test_a_wide_regression_keeps_its_intercept(store):
    features = {f"f{n}": np.eye(25)[n][:3] for n in range(25)}
    store.feed("s", {"value": [1, 2, 3], **features}, model=f"regression features={','.join(features)} precision=1")
    assert ">intercept</span>" in store["s"].report()


def test_units_that_are_not_counted_are_named(store):
    stream = store.new("s", "bernoulli", per_unit="max", within="2d")
    times = ["2026-03-01", "2026-03-01", "2026-03-01", "2026-03-02", "2026-03-09"]
    stream.feed({"unit": list("uvwwx"), "key": list("ababa"), "value": [1, 0, 0, 0, 1], "time": times}, unit="unit")
    assert all(part in Page(stream.report()).text for part in ("; 2 units", *stream.compare().notes))
    assert "Not counted: 1 unit pending, whose window is still open; 1 unit crossed" in stream.report(key="a").replace(
        "\n", " "
    )


def test_a_step_shows_what_was_observed_against_the_step_before(store):
    store.stream("coin", "bernoulli").observe(1, 1, 0, 1)
    data = store["coin"].report_data(at=3)
    prior = page_panels(data)["posterior"](axes()).lines[1]
    assert prior.get_ydata() == pytest.approx(stats.beta(3, 1).pdf(prior.get_xdata()), abs=2e-3)
    assert "Observation 3: 0 prior: alpha 3, beta 1 posterior: alpha 3, beta 2" in Page(store["coin"].report(at=3)).text


def test_spaces_joiners_and_a_note_s_lines_are_text(store):
    key = "東京\u3000a\u00a0b\u200cc"
    store.stream("s", "bernoulli").observe(1, key=key, note="one\ntwo")
    html = store["s"].report()
    assert (store["s"].posteriors().keys[0] in html, "one<br>two" in html, "\\u" in html) == (True, True, False)


def test_a_report_says_when_verification_fails(cli, ab, location, tmp_path):
    with closing(sqlite3.connect(location)) as connection, connection:
        connection.execute("UPDATE commits SET note = 'no typo' WHERE number = 2")
    assert "ab.html" in cli.refused("report ab --key control")
    text = Page((tmp_path / "ab.html").read_text("utf-8")).text
    assert "failed verification" in text
    assert "Verified." not in text


@pytest.mark.filterwarnings("error")
def test_names_keys_and_notes_stay_text(store, tmp_path):
    stream = store.stream(HOSTILE[0], "bernoulli")
    for key in HOSTILE:
        stream.observe(1, key=key, note=key)
    stream.tag(HOSTILE[3])
    shown = [key.replace("\x1b", r"\u001b") for key in HOSTILE]
    stream.plot(tmp_path / "s.svg", kind="posterior")
    assert set(shown) <= set(ElementTree.parse(tmp_path / "s.svg").getroot().itertext())
    page = Page(stream.report())
    assert not page.tags & {"script", "img"}
    assert all(key in page.text for key in shown)


@pytest.mark.parametrize(
    ("missing", "line", "extra"),
    [("matplotlib", "plot ab", "plots"), ("jinja2", "report ab", "plots"), ("fastapi", "serve", "serve")],
)
def test_a_missing_extra_gives_the_install_command(cli, ab, missing, line, extra):
    code = f"import sys; sys.modules[{missing!r}] = None; from posterity.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", code, *line.split()], capture_output=True, text=True, timeout=60)
    assert done.returncode == 1
    assert re.fullmatch(rf'This needs {missing}.* pip install "\.\[{extra}\]"\n', done.stderr)
