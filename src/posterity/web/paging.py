"""An array is sent a page at a time. If there is more, a Link header leads to it."""

from collections.abc import Callable
from typing import Protocol, Self
from urllib.parse import quote

from fastapi import Request, Response

from posterity.models import Model
from posterity.verbs.report_data import width
from posterity.web import limits
from posterity.web.guard import as_json, route_of
from posterity.web.queries import Options


class _Sliceable(Protocol):
    def __len__(self) -> int: ...
    def __getitem__(self, part: slice, /) -> Self: ...


class Paging:
    """Takes `after` and `limit` out of a request's options. A page of a wide `model` has fewer rows."""

    def __init__(self, request: Request, options: Options, model: Model | None = None) -> None:
        self._request = request
        self.after: int = options.pop("after", 0)
        self.limit: int = options.pop("limit", limits.PAGE_ROWS)
        if model:
            self.limit = min(self.limit, max(limits.PAGE_FIGURES // width(model), 1))

    def of[Whole: _Sliceable](self, whole: Whole, to_json: Callable[[Whole], object] = lambda some: some) -> Response:
        """The page of a result that was worked out whole."""
        end = self.after + self.limit
        return self.answer(to_json(whole[self.after : end]), end if end < len(whole) else None)

    def answer(self, rows: object, following: int | None) -> Response:
        """`following` is the next page's `after`, if there is one."""
        if following is None:
            return as_json(rows)
        scope, query = self._request.scope, self._request.url.include_query_params(after=following).query
        address = f"{quote(scope.get('root_path', '').rstrip('/'))}{route_of(scope)}?{query}"
        return as_json(rows, 200, {"Link": f'<{address}>; rel="next"'})
