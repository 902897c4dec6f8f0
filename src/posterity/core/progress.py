"""How long work tells whoever is watching how far it has got."""

from collections.abc import Callable
from contextvars import ContextVar

watcher: ContextVar[Callable[[str, float], None] | None] = ContextVar("watcher", default=None)
"""Called with what is being done, and the share of it that is done."""


def advance(work: str, done: float) -> None:
    if tell := watcher.get():
        tell(work, done)
