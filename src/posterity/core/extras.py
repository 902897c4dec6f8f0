"""Libraries that come only with an optional part of Posterity."""

from importlib import import_module
from typing import Any

from posterity.errors import PosterityError


def require(module: str, extra: str) -> Any:
    """Import a module that comes with an extra, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise PosterityError(
            f"This needs {error.name or module}, which is not installed. "
            f'In a clone of Posterity, run: pip install ".[{extra}]"'
        ) from None
