"""The families by name, and specs as mappings or in one string."""

import json
import re
import shlex
from collections.abc import Mapping
from typing import Any
lazy from importlib.metadata import entry_points

from posterity.errors import ModelError, listed, quoted
from posterity.models.base import Model

REGISTRY: dict[str, type[Model]] = {}
_OTHER_NAMES = {"binomial": "bernoulli"}

LONGEST_SPEC = 16 << 20
_LONGEST_LINE = 1 << 18
_DEEPEST = 8


def register[Kind: type[Model]](family: Kind) -> Kind:
    """Make a family known by its `kind`, so that specs can name it and stores can reopen it."""
    kind = getattr(family, "kind", None)
    if not isinstance(kind, str) or not re.fullmatch(r"[a-z][a-z0-9_-]*", kind):
        raise ModelError(f'{family.__name__} needs a kind in lower case, such as kind = "geometric".')
    known = REGISTRY.get(kind, family)
    if (known.__module__, known.__qualname__) != (family.__module__, family.__qualname__):
        raise ModelError(f"The kind {quoted(kind)} already belongs to {known.__name__}. Choose another.")
    REGISTRY[kind] = family
    return family


def from_spec(spec: Model | Mapping[str, Any] | str) -> Model:
    """A model from its fields, from JSON text, or from one string such as `bernoulli alpha=2 beta=2`."""
    if isinstance(spec, Model):
        return spec
    fields = fields_of(spec)
    kind = fields.get("kind")
    if isinstance(kind, str) and kind.lower() not in REGISTRY:
        for plugin in entry_points(group="posterity.models", name=kind.lower()):
            register(plugin.load())
    if not isinstance(kind, str) or kind.lower() not in REGISTRY:
        problem = "The model's spec names no kind" if kind is None else f"There is no model of the kind {quoted(kind)}"
        raise ModelError(f"{problem}. The kinds are {listed(REGISTRY, 40)}.")
    return REGISTRY[kind.lower()](**{**fields, "kind": kind.lower()})


def fields_of(spec: Any) -> dict[str, Any]:
    """A spec in any of its forms, as a mapping."""
    if isinstance(spec, Model):
        return spec.spec()
    if isinstance(spec, str):
        spec = from_json(spec) if spec.lstrip().startswith("{") else _from_line(spec)
    if not isinstance(spec, Mapping) or not all(isinstance(name, str) for name in spec):
        raise ModelError(f"{quoted(spec)} is not a model. Give a spec such as 'bernoulli alpha=2 beta=2'.")
    level: list[Any] = [spec]
    for _ in range(_DEEPEST):
        branches = (each.values() if isinstance(each, Mapping) else each for each in level)
        level = [each for branch in branches for each in branch if isinstance(each, dict | list | tuple)]
    if level:
        raise ModelError(f"The model's spec is nested more than {_DEEPEST} deep, which no model needs.")
    kind = spec.get("kind")
    return dict(spec) | ({"kind": _OTHER_NAMES.get(kind.lower(), kind)} if isinstance(kind, str) else {})


def from_json(text: str) -> Any:
    def once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for name, value in pairs:
            _put(found, [name], value)
        return found

    if len(text) > LONGEST_SPEC:
        raise ModelError(f"The model's spec is longer than the limit of {LONGEST_SPEC >> 20} MiB.")
    try:
        return json.loads(text, object_pairs_hook=once_each)
    except ModelError:
        raise
    except (ValueError, RecursionError) as error:
        raise ModelError(f"The model's spec is not valid JSON: {error}.") from None


def _from_line(line: str) -> dict[str, Any]:
    if len(line) > _LONGEST_LINE:
        raise ModelError(f"A model in one string has at most {_LONGEST_LINE:,} characters. Put it in a file.")
    try:
        words = shlex.split(re.sub(r"\s*([,=])\s*", r"\1", " ".join(line.split())))
    except ValueError as error:
        raise ModelError(f"The model {quoted(line)} can't be read: {str(error).lower()}.") from None
    fields = {"kind": words.pop(0)} if words and "=" not in words[0] else {}
    for word in words:
        path, equals, value = word.partition("=")
        if not equals:
            raise ModelError(f"{quoted(word)} in the model {quoted(line)} is not FIELD=VALUE.")
        _put(fields, path.split(".", _DEEPEST), value)
    return fields


def _put(fields: Any, path: list[str], value: Any) -> None:
    for name in path[:-1]:
        fields = fields.setdefault(name, {}) if isinstance(fields, dict) else None
    if not isinstance(fields, dict) or path[-1] in fields:
        raise ModelError(f"The model's spec gives {quoted('.'.join(path))} twice. Keep one.")
    fields[path[-1]] = value
