"""The options of `feed`."""

from collections.abc import Sequence
from typing import Annotated, Literal

from posterity.options.base import AS_GIVEN, Help, whole_from
from posterity.options.reading import ReadOptions


class FeedOptions(ReadOptions, total=False):
    """How those observations are committed."""

    overlap: Annotated[
        Literal["add", "replace"] | None, Help("add|replace", "What rows that overlap an earlier feed's are.")
    ]
    commit: Annotated[
        int | Sequence[int] | None, AS_GIVEN, Help("N", "The commit that --overlap replace corrects.", list)
    ]
    commit_every: Annotated[int | None, whole_from(1), Help("N", "Commit every N rows; a feed cut short resumes.", int)]
    cluster: Annotated[
        str | None, AS_GIVEN, Help("ADDRESS", "A Dask scheduler whose workers read the files; or local.")
    ]
    dry_run: Annotated[bool, Help("", "Show how each column is read and what would change; store nothing.", bool)]
    note: Annotated[str | None, AS_GIVEN, Help("TEXT", "A note to keep with the commit.")]
