"""A stream's settings. Each change is in its commit, under the hash chain, and again in `metadata`, to be found by."""

import json
from collections.abc import Mapping
from typing import Any

from posterity.storage.tables import Tables

KIND = "settings"


def encoded(tables: Tables, changes: Mapping[str, object], time: int) -> bytes:
    """A change as its commit holds it. None clears a setting.

    It carries a time of its own, later than any other's, so that merged stores agree on which change came last.
    """
    time = max([time, *(each["time"] + 1 for each in tables.metadata_of(KIND).values())])
    return json.dumps({"time": time, "changes": changes}).encode()


def add(tables: Tables, commit: int, change: bytes) -> None:
    tables.remember(KIND, str(commit), json.loads(change))


def as_of(tables: Tables, commit: int) -> dict[str, Any]:
    made = [each for number, each in tables.metadata_of(KIND).items() if int(number) <= commit]
    found: dict[str, Any] = {}
    for each in sorted(made, key=lambda each: (each["time"], json.dumps(each["changes"]))):
        found |= each["changes"]
    return {name: value for name, value in found.items() if value is not None}
