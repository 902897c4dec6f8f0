"""Settings are commits: the log shows them, a view undoes them, and copies carry them."""

from dataclasses import astuple

import pytest

import posterity as po
from posterity.engine.write.writer import Writer


@pytest.fixture
def stream(store):
    made = store.stream("s", "bernoulli")
    made.observe(1, key="old")
    made.configure(lower_is_better=True, control=" old", split="90/10", margin="5%", label="crashes", note="why")
    made.observe(0, key="new")
    return made


def values(settings):
    return astuple(settings)[2:]


SET = True, False, "old", [90, 10], "5%", "crashes"
UNSET = False, False, None, None, None, None


def test_a_change_is_a_commit_that_a_view_undoes(stream, store):
    entry = stream.log()[1]
    assert (entry.source, entry.added) == ("configure", 0)
    assert entry.note == "lower is better; control: old; split: 90/10; margin: 5%; label: crashes; why"
    assert stream.configure(control="old", split=[90, 10]).commit == 3
    changed = stream.configure(higher_is_better=True, split={"old": 1, "new": 2}, clear=["margin", "label"])
    assert values(changed) == values(stream.configure()) == (False, True, "old", {"old": 1, "new": 2}, None, None)
    assert values(stream.configure(clear="all")) == UNSET
    assert [values(stream.configure(as_of=commit)) for commit in (0, 1, 2, 3)] == [UNSET, UNSET, SET, SET]
    assert stream.export()["commit"].to_pylist() == [1, 3]
    assert store.verify()[0].commits == 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lower_is_better": True, "higher_is_better": True}, "only one"),
        ({"margin": "-5%"}, "more than 0"),
        ({"margin": "wide"}, "number"),
        ({"split": "100"}, "two arms"),
        ({"split": "a=1,a=2"}, "two arms"),
        ({"split": "a=1,2"}, "two arms"),
        ({"split": [1, 0]}, "above 0"),
        ({"control": " "}, "not a name"),
        ({"clear": "colour"}, "not one of"),
        ({"clear": "control", "control": "new"}, "both"),
        ({"label": "x", "as_of": 1}, "can't be changed"),
    ],
)
def test_a_bad_setting_is_refused(stream, options, message):
    with pytest.raises(po.InputError, match=message):
        stream.configure(**options)
    assert len(stream.log()) == 3


def test_new_takes_settings_and_may_be_repeated(store):
    for _ in range(2):
        made = store.new("s", "bernoulli", lower_is_better=True, margin=0.01)
    assert astuple(made.configure())[1:] == (1, True, False, None, None, 0.01, None)
    with pytest.raises(po.InputError):
        store.new("t", "bernoulli", margin=-1)
    assert "t" not in store


def test_merged_stores_agree_on_the_later_change(stream, store, tmp_path):
    with po.Store(tmp_path / "other.db") as other:
        other.merge(store)
        assert values(other["s"].configure()) == SET
        stream.configure(label="earlier", margin=0.1)
        other["s"].configure(label="later")
        for _ in range(2):
            other.merge(store)
            store.merge(other)
        for each in (store, other):
            assert values(each["s"].configure()) == (*SET[:4], 0.1, "later")
            assert each.verify()[0].commits == 5


@pytest.mark.parametrize("view", [{}, {"key": "old"}])
def test_a_replay_that_is_kept_has_the_settings(stream, store, view):
    stream.replay("bernoulli alpha=2 beta=2", into="copy", **view)
    assert values(store["copy"].configure()) == SET


def test_verify_checks_the_settings_against_the_chain(stream, store):
    with Writer(stream._ledger) as writer:
        writer.log.tables.forget("settings", "2")
    with pytest.raises(po.DamageError, match="settings"):
        store.verify()
