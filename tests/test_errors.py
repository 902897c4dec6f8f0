"""A message names options as its reader gives them."""

import ast
import re
from contextvars import copy_context
from importlib import import_module
from pathlib import Path
from typing import is_typeddict

import pytest

import posterity as po
from posterity.errors import caller, in_callers_terms
from posterity.options.base import flag, helps

SOURCE = Path(po.__file__).parent
MESSAGE = 'Not "--key". Pass --overlap=add, --from "a b" or --commit 2, or name --as-key, or run `posterity a --b`.'


@pytest.mark.parametrize(
    ("who", "wanted"),
    [
        ("python", 'Pass overlap="add", from_="a b" or commit=2, or name as_key=,'),
        ("http", 'Pass overlap=add, from_="a b" or commit=2, or name as_key=,'),
        ("command line", 'Pass --overlap add, --from "a b" or --commit 2, or name --as-key,'),
    ],
)
def test_options_are_respelled_but_users_text_and_commands_are_not(who, wanted):
    context = copy_context()
    context.run(caller.set, who)
    assert context.run(in_callers_terms, MESSAGE) == f'Not "--key". {wanted} or run `posterity a --b`.'


def test_one_refusal_reaches_each_caller_in_its_own_terms(store, cli):
    store.feed("ab", {"key": ["a"], "value": [1]}, model="bernoulli")
    with pytest.raises(po.InputError, match=r'^level="2" is not between 0 and 1'):
        store["ab"].show(level=2)
    assert cli.refused("show ab --level 2").startswith('--level "2" is not between 0 and 1')


def test_messages_join_a_choice_to_its_option_so_that_it_can_be_respelled():
    modules = [import_module(f"posterity.options.{path.stem}") for path in SOURCE.glob("options/[a-z]*.py")]
    groups = [
        each
        for module in modules
        for each in vars(module).values()
        if is_typeddict(each) and each.__module__.startswith("posterity.")
    ]
    loose = {
        f"{flag(name)} {word}"
        for group in groups
        for name, described in helps(group).items()
        for word in re.findall(r"[a-z][a-z-]+", described.metavar)
    }
    assert "--overlap add" in loose
    pattern = re.compile(rf"({'|'.join(loose)})\b")
    found = [
        f"{path.name}: {node.value}"
        for path in SOURCE.rglob("*.py")
        if path.parent.name not in ("cli", "options")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and pattern.search(node.value)
    ]
    assert found == []
