"""What a watcher reports. Events are found as arrays, and become objects only as they are delivered."""

from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from posterity.analysis.results import Verdict
from posterity.core import clock
from posterity.core.totals import starts_of
from posterity.core.types import Objects
from posterity.errors import quoted
from posterity.models import Posterior, Posteriors
from posterity.storage.commits import Commit
from posterity.verbs.watching.places import Place

Kind = Literal["updated", "raised", "cleared"]
Condition = Literal["above", "below", "changed", "verdict"]

_PAGE = 1000  # posteriors whose figures are worked out together


class Found(NamedTuple):
    """Some events in order: an entry of each array for each."""

    kinds: Objects
    conditions: Objects
    posteriors: Posteriors
    commits: Mapping[int, Commit]
    verdict: Verdict | None = None


class _CommitPage:
    def __init__(self, posteriors: Posteriors) -> None:
        self.posteriors = posteriors

    @cached_property
    def json(self) -> list[dict[str, Any]]:
        return self.posteriors.to_json()


class WatchEvent:
    """The JSON's fields are its attributes. `time` is the commit's, and `posterior` is what the commit stored."""

    def __init__(self, place: Place, found: Found, index: int, page: _CommitPage) -> None:
        self.place, self._page, self._at = place, page, index % _PAGE
        self.id, self.commit, self.verdict = place.id, place.commit, found.verdict
        self.event: Kind = found.kinds[index]
        self.condition: Condition | None = found.conditions[index]
        self.key: str | None = found.posteriors.keys[index]
        self.stream = found.posteriors.stream

    @property
    def time(self) -> datetime:
        return clock.as_datetime(int(self._page.posteriors.times[self._at]))

    @cached_property
    def posterior(self) -> Posterior:
        return self._page.posteriors[self._at]

    def to_json(self) -> dict[str, Any]:
        posterior = self._page.json[self._at]
        return {
            "id": self.id,
            "event": self.event,
            **({"condition": self.condition} if self.condition else {}),
            "stream": self.stream,
            "key": self.key,
            "commit": self.commit,
            "time": posterior["time"],
            **({"verdict": self.verdict} if self.verdict else {}),
            "posterior": posterior,
        }

    def __repr__(self) -> str:
        words = [self.event, self.condition, self.key and quoted(self.key), f"at commit {self.commit}"]
        return f"<WatchEvent {' '.join(filter(None, words))}>"


def numbered(parts: list[Found], end_of: Callable[[Commit], Place]) -> Iterator[WatchEvent]:
    """The events of some whole commits, each with its place among its commit's."""
    if not parts:
        return
    commits = np.concatenate([part.posteriors.commit for part in parts])
    starts = starts_of(commits)
    counts = iter((1 + np.arange(len(commits)) - np.repeat(starts, np.diff(starts, append=len(commits)))).tolist())
    for part in parts:
        ends = {number: end_of(commit) for number, commit in part.commits.items()}
        for index, number in enumerate(part.posteriors.commit.tolist()):
            if index % _PAGE == 0:
                page = _CommitPage(part.posteriors[index : index + _PAGE])
            yield WatchEvent(ends[number]._replace(events=next(counts)), part, index, page)
