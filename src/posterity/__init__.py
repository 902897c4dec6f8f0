"""Posterity: a database for beliefs. Observations go in; exact posteriors are kept, replayed and queried."""

from importlib import import_module
from typing import TYPE_CHECKING

from posterity.errors import ConflictError as ConflictError
from posterity.errors import DamageError as DamageError
from posterity.errors import InputError as InputError
from posterity.errors import ModelError as ModelError
from posterity.errors import NotFoundError as NotFoundError
from posterity.errors import PosterityError as PosterityError
from posterity.errors import StoreError as StoreError

__version__ = "0.2.0"

_ERRORS = ConflictError, DamageError, InputError, ModelError, NotFoundError, PosterityError, StoreError
_HOMES = {
    "Store": "store",
    "Stream": "stream",
    "Change": "engine.write.change",
    "Comparison": "analysis.comparison",
    "Settings": "verbs.settings",
    "Watch": "verbs.watching.watch",
    "WatchEvent": "verbs.watching.events",
    "simulate": "verbs.simulation",
}

if TYPE_CHECKING:
    from posterity.analysis.comparison import Comparison as Comparison
    from posterity.engine.write.change import Change as Change
    from posterity.models import *  # noqa: F403
    from posterity.store import Store as Store
    from posterity.stream import Stream as Stream
    from posterity.verbs.settings import Settings as Settings
    from posterity.verbs.simulation import simulate as simulate
    from posterity.verbs.watching.events import WatchEvent as WatchEvent
    from posterity.verbs.watching.watch import Watch as Watch
else:

    def __getattr__(name: str) -> object:
        """Public names load on first use, so that the command line starts quickly."""
        if name == "__all__":
            return __dir__()
        if name in _HOMES:
            return getattr(import_module(f"posterity.{_HOMES[name]}"), name)
        if name[:1].isupper() or name in ("register", "from_spec"):
            models = import_module("posterity.models")
            if name in models.__all__:
                return getattr(models, name)
        raise AttributeError(f"module 'posterity' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*(error.__name__ for error in _ERRORS), *_HOMES, *import_module("posterity.models").__all__})
