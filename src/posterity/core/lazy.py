"""Libraries that load on first use: each costs a tenth of a second or more, and most commands need few of them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from posterity.errors import PosterityError

__all__ = ["Lazy", "pa", "pc", "require", "special"]


class Lazy:
    """Stands in for a module. `extra` names the optional part of Posterity that installs it."""

    def __init__(self, module: str, extra: str | None = None) -> None:
        self._module, self._extra = module, extra

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        found = getattr(require(self._module, self._extra) if self._extra else import_module(self._module), name)
        setattr(self, name, found)
        return found


def require(module: str, extra: str) -> Any:
    """Import a module that comes with an extra, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise PosterityError(
            f"This needs {error.name or module}, which is not installed. "
            f'In a clone of Posterity, run: pip install ".[{extra}]"'
        ) from None


if TYPE_CHECKING:  # so that an annotation can say `pa.Array`, in a module that postpones its annotations
    import pyarrow as pa
    import pyarrow.compute as pc
    from scipy import special
else:
    pa, pc, special = Lazy("pyarrow"), Lazy("pyarrow.compute"), Lazy("scipy.special")
