import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

import posterity as po
from posterity import plots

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
    assert stream.report().count("<svg") == 2
    stream.feed(values, as_key="b")
    assert all(draw(axes()).get_title("left") for draw in stream.report_data().panels().values())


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
    ax = ab.plot(ax=axes(), kind="history")
    assert ax.lines[0].get_xydata() == pytest.approx(np.array([[1, 31 / 302], [4, 62 / 602]]))
    assert legend(ax) == ["control", "b", "commit 3: 1 retracted"]
    assert ax.collections[-1].get_segments()[0][0, 0] == 2
    assert legend(ab.plot(ax=axes(), kind="history", as_of=2)) == ["control", "b"]
    assert ab.plot(ax=axes(), kind="history", every="day").get_xlabel() == "time (UTC)"


def test_hypotheses_start_from_the_prior(store):
    store.stream("bag", "urn size=4 colors=B,W").observe(*"BWB")
    ax = plots.history(store["bag"].trajectory(), axes())
    assert ax.lines[legend(ax).index("BBBW")].get_ydata() == pytest.approx([0.2, 0.3, 0.3, 0.45])


def test_a_key_has_one_colour_throughout(store):
    stream = store.stream("s", "bernoulli")
    stream.feed({"key": ["a", *"bc" * 300, *"a" * 600], "value": [1, *[0, 1, 1] * 400]})
    drawn = [draw(axes()) for draw in stream.report_data().panels().values()]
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
    ax = stream.plot(ax=axes(), top=3)
    assert [text.get_text() for text in ax.get_yticklabels()] == ["k49", "k48", "k47"]
    assert ax.lines[0].get_xdata() == pytest.approx([0.5, 0.49, 0.48])
    assert ax.collections[0].get_segments()[0][:, 0] == pytest.approx(stats.beta(50, 50).interval(0.95))
    assert "None of the 50 keys" in stream.report(fdr=0.05, above=0.99)
    with pytest.raises(po.InputError, match="there are 50"):
        stream.plot(ax=axes(), kind="history")


def test_the_command_writes_each_format(cli, tmp_path):
    cli.text("new ../coin --model bernoulli")
    assert cli("plot ../coin")["output"] == "___coin.png"
    assert (tmp_path / "___coin.png").read_bytes().startswith(b"\x89PNG")
    cli.text("plot ../coin --kind posterior --output c.pdf")
    assert (tmp_path / "c.pdf").read_bytes().startswith(b"%PDF")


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
    assert "After 1 observation of b, p is about 0.892" in then
    assert f"above 0.9 is {stats.beta(91, 11).sf(0.9):.4g}" in then
    assert "mended" not in then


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
