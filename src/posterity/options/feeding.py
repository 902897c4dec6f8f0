"""The options of `feed`."""

from collections.abc import Sequence
from typing import Annotated, Literal

from posterity.core.lists import as_list
from posterity.options.base import AS_GIVEN, Help, ReadBy, whole_from
from posterity.options.reading import ReadOptions


def _commits(given: object) -> list[object]:
    return [whole_from(1).function(each) for each in as_list(given)]


class FeedOptions(ReadOptions, total=False):
    """How those observations are committed."""

    overlap: Annotated[
        Literal["add", "replace"] | None, Help("add|replace", "What rows that overlap an earlier feed's are.")
    ]
    commit: Annotated[
        int | Sequence[int] | None, ReadBy(_commits), Help("N", "The commit that --overlap replace corrects.", list)
    ]
    scope: Annotated[
        Literal["keys", "span", "all"] | None,
        Help("keys|span|all", "What is replaced: the input's keys in its span of time, every key in it, or all."),
    ]
    again: Annotated[bool, Help("", "Feed these rows although they were fed before.", bool)]
    commit_every: Annotated[int | None, whole_from(1), Help("N", "Commit every N rows; a feed cut short resumes.", int)]
    cluster: Annotated[str | None, Help("ADDRESS", "A Dask scheduler whose workers read the files; or local.")]
    dry_run: Annotated[bool, Help("", "Show how each column is read and what would change; store nothing.", bool)]
    note: Annotated[str | None, AS_GIVEN, Help("TEXT", "A note to keep with the commit.")]
