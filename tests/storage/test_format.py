"""A store written by any release opens, whole, in this one. Running this file adds this release's store."""

import gzip
import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

import posterity as po
from posterity.storage.schema import REVISIONS, metadata

FORMATS = Path(__file__).parents[1] / "formats"
RELEASES = sorted(path.name.removesuffix(".db.gz") for path in FORMATS.glob("*.db.gz"))
VIEWS = [{}, {"at": 2}, {"as_of": "before"}, {"since": "2026-01-02"}]


def answers(store):
    found = {name: [store[name].posteriors(**view).to_json() for view in VIEWS] for name in store}
    found["settings"] = {name: store[name].configure().to_json() for name in store}
    return found | {"hashes": [each.hash for each in store.verify()]}


def leaves(node, path=()):
    if isinstance(node, dict | list):
        for name, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from leaves(child, (*path, name))
    else:
        yield path, node


@pytest.mark.parametrize("release", RELEASES)
def test_an_earlier_store_gives_the_same_answers_and_goes_on(release, tmp_path):
    (path := tmp_path / "old.db").write_bytes(gzip.decompress((FORMATS / f"{release}.db.gz").read_bytes()))
    with po.Store(path) as store:
        found = dict(leaves(answers(store)))
        for place, wanted in leaves(json.loads(gzip.decompress((FORMATS / f"{release}.json.gz").read_bytes()))):
            close = {"rel": 1e-5, "abs": 1e-8} if place[0] in STATEFUL else {"rel": 1e-10, "abs": 0}
            assert found[place] == (pytest.approx(wanted, **close) if type(wanted) is float else wanted), place
        for name in store:
            rows = store[name].export(at=4)
            assert store[name].feed(rows.filter(rows["id"].is_valid()), id="id").duplicates == 1
            assert store[name].retract(id="é-7").retracted == 1
        assert store.verify()


def test_this_release_has_a_store_with_every_model():
    held = json.loads(gzip.decompress((FORMATS / f"{po.__version__}.json.gz").read_bytes()))
    assert (
        held.keys() >= set(SPECS) >= {kind for kind, family in po.REGISTRY.items() if "posterity" in family.__module__}
    )


def test_the_migrations_build_the_schema_that_the_code_uses(store, location):
    store.stream("s", "bernoulli")
    scripts = ScriptDirectory(str(Path(__file__).parents[2] / "migrations")).walk_revisions()
    assert [script.revision for script in scripts] == list(reversed(REVISIONS))
    with sa.create_engine(f"sqlite:///{location}", poolclass=sa.NullPool).connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


COINS = {"fair": {"H": 0.5, "T": 0.5}, "bent": {"H": 0.6, "T": 0.4}}
SPECS = {
    "hypotheses": ({"kind": "hypotheses", "likelihood": COINS}, ["H", "T"], {}),
    "urn": ("urn size=4 colors=B,W", ["B", "W"], {}),
    "diagnostic": ("diagnostic prevalence=0.1 sensitivity=0.9 specificity=0.8", ["positive", "negative"], {}),
    "bernoulli": ("bernoulli alpha=0.5 beta=2", [3, 700], {"trials": 1000}),
    "categorical": ("categorical categories=a,b,c", ["a", "c"], {"count": 3}),
    "poisson": ("poisson shape=1 rate=1", [4, 300_000], {"exposure": 2.5}),
    "exponential": ("exponential shape=1 rate=1", [0.1, 7], {"event": 0}),
    "normal-mean": ("normal-mean sigma=2 mu=0 sd=3", [0.1, -7], {"sigma": 0.3}),
    "normal": ("normal", [1e9 + 0.1, 1e9 - 7], {}),
    "lognormal": ("lognormal", [0.1, 7], {}),
    "regression": ("regression features=x precision=1 alpha=1 beta=1", [0.1, 7], {"x": 0.3}),
    "mixture": ("mixture components='bernoulli alpha=4 beta=10 weight=4','bernoulli weight=1'", [0, 1], {}),
    "grid": ("grid likelihood=poisson start=1 stop=5 count=5", [2, 3], {}),
}
STATEFUL = {
    "weibull": ("weibull scale=1,1000 shape=0.5,4", [3, 70], {}),
    "negative-binomial": ("negative-binomial rate=1,20 size=0.5,10", [0, 9], {"exposure": 2}),
    "beta-binomial": ("beta-binomial p=0.1,0.9 concentration=2,50", [3, 7], {"trials": 10}),
    "student-t": ("student-t mu=-10,10 sigma=0.5,10", [0.1, -7], {}),
    "random-effects": ("random-effects mu=-10,10 tau=0.1,5", [0.1, -2], {"sigma": 1.5}),
    "logistic": ("logistic features=x x=-2,2 intercept=-2,2", [0, 1], {"x": 0.3}),
    "changepoint": ("changepoint likelihood=bernoulli expected=30d", [0, 1], {}),
    "local-level": ("local-level sigma=1 drift=0.5 per=1h", [0.1, -7], {}),
}
SPECS |= STATEFUL


def write(store):
    """Keys, ids, a tag, a retraction, evidence by weights, an inherited prior, settings, units, eras and blocks."""
    rng = np.random.default_rng(0)
    for name, (spec, values, inputs) in [*SPECS.items(), ("heir", (None, [0.5, 2], {}))]:
        stream = (
            store.stream(name, spec, timezone="Europe/Paris")
            if spec
            else store.new(name, from_="lognormal", key="a", discount=0.3)
        )
        stream.observe(values[0], key="a", time="2026-01-01", id="é-7", **inputs)
        stream.observe(*values, values[0], key="Süd", time="2026-01-03", note="a note", **inputs)
        stream.tag("before")
        stream.retract(number=2)
        stream.observe(*values * 10, time="2026-01-04", **inputs)
    store["hypotheses"].weigh({"fair": 1, "bent": 3}, key="a")
    store["normal-mean"].observe(4, time="2026-01-05")
    keys, times = rng.choice(list("aaaaaabc"), 3000), np.datetime64("2026-01-01") + np.arange(3000).astype("m8[m]")
    store["normal"].feed({"key": keys, "time": times, "value": 1e9 + rng.normal(size=3000)})
    store["bernoulli"].configure(lower_is_better=True, control="a", margin="5%")
    store["lognormal"].feed({"value": [1, 2, 3] * 5}, commit_every=1)
    for size in (300, 280):
        store["exponential"].feed({"key": np.arange(size), "value": rng.exponential(size=size)})
    units = store.stream("units", "bernoulli per_unit=max within=1d")
    units.observe(0, key="a", unit="u", time="2026-01-01", id="é-7")
    units.observe(1, unit="u", time="2026-01-01T12:00")
    units.tag("before")
    for day in (2, 5):
        units.observe(0, key="Süd", unit=day, time=f"2026-01-0{day}")
    store["poisson"].feed({"value": rng.poisson(3, 1100), "id": [None] * 1090 + list("abcdefghij")}, id="id")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, po.Store(Path(folder, "new.db")) as new:
        write(new)
        copy = new.backup(Path(folder, "copy.db"))
        for suffix, data in {"db": copy.read_bytes(), "json": json.dumps(answers(new)).encode()}.items():
            with (FORMATS / f"{po.__version__}.{suffix}.gz").open("xb") as file:
                file.write(gzip.compress(data, mtime=0))
