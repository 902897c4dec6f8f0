"""The options of `check`."""

from collections.abc import Sequence
from typing import Annotated, TypedDict

from posterity.errors import listed
from posterity.options.base import Help, ReadBy
from posterity.options.view import View

TESTS = ("dispersion", "outliers", "change", "wear", "prior")


def _tests(given: object) -> list[str]:
    items = given if isinstance(given, list | tuple | set) else [given]
    names = [name.strip() for item in items for name in str(item).split(",")]
    if not set(names) <= set(TESTS):
        raise ValueError(f"is not among {listed(TESTS)}")
    return names


class CheckingOptions(TypedDict, total=False):
    test: Annotated[
        str | Sequence[str] | None, ReadBy(_tests), Help("|".join(TESTS), "Only this test; repeat it for more.", list)
    ]


class CheckOptions(CheckingOptions, View, total=False):
    pass
