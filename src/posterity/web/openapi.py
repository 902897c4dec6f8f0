"""The parts of the OpenAPI description that no signature gives: the shapes of bodies and answers."""

from collections.abc import Sequence
from typing import Any, get_type_hints

from pydantic import TypeAdapter

from posterity.core.names import LONGEST_NAME
from posterity.models import REGISTRY
from posterity.options.base import helps
from posterity.options.settings import SettingOptions
from posterity.web import queries
from posterity.web.guard import HEALTH

Schema = dict[str, Any]

_TEXT, _WHOLE, _FIGURE = {"type": "string"}, {"type": "integer"}, {"type": ["number", "null"]}
_KEY, _COMMIT = {"type": ["string", "null"]}, {"type": ["integer", "null"]}
_REFUSALS = {
    "4XX": "Refused, and nothing was stored: bad input (400), no token (401), a foreign Host or Origin (403), "
    "no such stream, key or commit (404), a conflict with what is stored (409), or too long a body (413).",
    "503": "The store can't be used just now, as when its disk is full.",
}

NAME = {
    "name": "name",
    "in": "path",
    "required": True,
    "description": "The stream's name, percent-encoded.",
    "schema": {**_TEXT, "minLength": 1, "maxLength": LONGEST_NAME},
}


def fields(*, optional: Schema | None = None, **required: Schema) -> Schema:
    return {"type": "object", "properties": required | (optional or {}), "required": list(required)}


def array(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def record(kind: type) -> Schema:
    """Of a named tuple that is sent as an object."""
    return fields(**{name: TypeAdapter(hint).json_schema() for name, hint in get_type_hints(kind).items()})


_SUMMARY = fields(**dict.fromkeys(("mean", "sd", "median", "lower", "upper"), _FIGURE), optional=None)
POSTERIOR = fields(
    stream=_TEXT,
    key=_KEY,
    model=_TEXT,
    observations={"type": "number"},
    commit=_WHOLE,
    parameters={"type": "object"},
    summary={"type": "object", "additionalProperties": _SUMMARY},
    log_evidence=_FIGURE,
    optional={"number": _WHOLE, "time": _TEXT},
)
_ARM = fields(
    key=_KEY,
    observations={"type": "number"},
    mean=_FIGURE,
    p_best=_FIGURE,
    expected_loss=_FIGURE,
    optional={"p_beats_control": _FIGURE}
    | {name: {"anyOf": [_SUMMARY, {"type": "null"}]} for name in ("difference", "ratio")},
)
_VERDICT = fields(decision={"enum": ["continue", "ship", "keep", "equivalent", "none"]}, winner=_KEY, reason=_TEXT)
_REMARKS = {"warnings": array(_TEXT), "notes": array(_TEXT)}
_COMPARISON = fields(control=_KEY, verdict=_VERDICT, arms=array(_ARM), optional=_REMARKS)
COMPARED = {"anyOf": [_COMPARISON, array(_COMPARISON)]}
CHOICE = fields(key=_KEY)
WEIGHTS = array(fields(key=_KEY, weight=_FIGURE))
FINDINGS = array(fields(key=_KEY, test=_TEXT, p_value=_FIGURE, finding=_TEXT, advice=_TEXT))
REGIME_CHANGES = array(fields(key=_KEY, number=_WHOLE, time=_TEXT, probability=_FIGURE))
OBJECT = {"type": "object"}
BY_KEY = array(fields(key=_KEY))
"""Of answers whose other fields depend on the model."""

_VALUE, _LABEL = {"type": ["number", "string", "boolean"]}, {"type": ["string", "integer", "null"]}
_LABELS = {"key": _LABEL, "id": _LABEL, "time": {"type": ["string", "number", "null"]}}
_OBSERVATION = {
    "description": "Further fields are the model's own inputs, such as `trials`, `exposure` or a feature.",
    "anyOf": [
        fields(value=_VALUE, optional={**_LABELS, "count": _WHOLE}),
        fields(weights={"type": "object", "additionalProperties": _VALUE}, optional=_LABELS),
        _VALUE,
    ],
}
CHANGE = fields(commit=_COMMIT, **dict.fromkeys(("added", "retracted", "duplicates", "missing", "rejected"), _WHOLE))


def _content(schema: Schema) -> Schema:
    return {"content": {"application/json": {"schema": schema}}}


def responses(gives: Schema) -> Schema:
    refusals = {status: {"description": text, **_content(fields(detail=_TEXT))} for status, text in _REFUSALS.items()}
    return {"200": {"description": "Done.", **_content(gives)}, **refusals}


def _options(*groups: type) -> Schema:
    return {name: {"description": each.text} for name, each in helps(*groups).items()}


def operation(path: str, groups: Sequence[type], gives: Schema, body: bool = False) -> Schema:
    """One that takes some groups of options: in its query, or given `body`, in a JSON object too."""
    parameters = queries.described(*groups)
    found = {"parameters": [NAME] * ("{name}" in path) + parameters, "responses": responses(gives)}
    if not body:
        return found
    return found | {"requestBody": _content({**fields(optional=_options(*groups)), "additionalProperties": False})}


def making(gives: Schema) -> Schema:
    """The operation that makes a stream."""
    spec = fields(kind={"enum": list(REGISTRY)}, optional={"timezone": _TEXT})
    wrapped = fields(model={"anyOf": [spec, _TEXT]}, optional={"timezone": _TEXT} | _options(SettingOptions))
    body = {"anyOf": [spec, wrapped, _TEXT], "examples": [{"kind": "bernoulli", "alpha": 2, "beta": 2}]}
    answers = responses(gives) | {"201": {"description": "The stream is new.", **_content(gives)}}
    return {"parameters": [NAME], "requestBody": {"required": True, **_content(body)}, "responses": answers}


def complete(document: Schema, guarded: bool) -> None:
    """Add what is served ahead of the framework: the intake, and the guard's token."""
    body = _content({"anyOf": [_OBSERVATION, array(_OBSERVATION)], "examples": [{"value": 1, "key": "B", "id": "e1"}]})
    body["content"]["application/jsonl"] = {"schema": _TEXT}
    document["paths"]["/streams/{name}/observations"] = {
        "post": {
            "summary": "Observe",
            "operationId": "observe",
            "description": "Add one observation, an array, or JSON Lines: all or none. The answer comes once they are "
            "durable. One whose id is stored is not counted again, so a request with ids may be sent again.",
            "parameters": [NAME, *queries.described(queries.Posting)],
            "requestBody": {"required": True, **body},
            "responses": responses(CHANGE),
        }
    }
    if guarded:
        document["components"] = {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}}
        document["security"] = [{"token": []}]
        document["paths"][HEALTH]["get"]["security"] = []
