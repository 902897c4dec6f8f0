"""What every plot shares: colours, labels that stay text, and the way from axes to a file's bytes."""

import io
import threading
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from rich.cells import cell_len
lazy from matplotlib.artist import Artist
lazy from matplotlib.axes import Axes
lazy from matplotlib.container import Container

from posterity.core.extras import require
from posterity.core.types import Floats
from posterity.errors import printable
from posterity.models import Posteriors
from posterity.models.distributions import Distribution
from posterity.models.distributions.mapped import EXP, Mapped
from posterity.render.figures import clipped_apart

Panel = Callable[["Axes"], "Axes"]
"""A plot that lacks only its axes."""
LegendEntry = tuple["Artist | Container", str]

# Okabe and Ito's colours, which the colour-blind can tell apart, without their yellow; then three of Paul Tol's.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#332288", "#999933", "#882255", "#222222")
FEW = len(COLOURS)
"""The most curves in one plot."""
INK, GREY, FAINT, RED = "#1f2933", "#6b7785", "#e4e7eb", "#c2352b"
FORMATS = ("png", "svg", "pdf")


class Size(NamedTuple):
    """Of one plot, in inches."""

    width: float
    height: float
    padding: float


ROOMY = Size(5.8, 3.9, 0.14)
TILE, BANNER = Size(3.4, 2.4, 0.04), Size(7.0, 2.5, 0.04)
"""A page never shrinks a plot, so that its text stays legible: a tile fits a phone, and a banner fits A4."""

_OURS = "posterity"
_SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "posterity", "text.usetex": False, "text.parse_math": True}
_DRAWING = threading.Lock()  # matplotlib's settings and font caches belong to the whole process


def label(text: object, longest: int = 28) -> str:
    """A user's name for something, short enough to fit, and never taken for a formula."""
    return labels([text], longest)[0]


def labels(names: Iterable[object], longest: int = 28) -> list[str]:
    """`label` of each, kept apart. Chinese and Japanese letters take twice the room."""
    whole = [None if name is None else printable(str(name)) for name in names]
    narrow, broad = clipped_apart(whole, longest), clipped_apart(whole, longest // 2)
    short = [(broad if name and _is_broad(name) else narrow)[name] for name in whole]
    return ["(no key)" if name is None else name.replace("$", r"\$") for name in short]


def _is_broad(name: str) -> bool:
    return cell_len(name) > 1.3 * len(name)


def shown_parameter(many: Posteriors, parameter: str | None) -> tuple[str, Distribution]:
    """The parameter to draw, and its name. One that is the logarithm of a median is drawn as that median."""
    name, found = parameter or next(iter(many.marginals)), many.marginal(parameter)
    if many.model.likelihood_model.logarithmic and name == next(iter(many.marginals)):
        return "median", Mapped(found, EXP, *np.full((2, len(many)), np.nan))  # its tails are too heavy for moments
    return label(name), found


def centre_of(found: Iterable[Distribution]) -> str:
    """A heavy tail has no mean, but it always has a median."""
    return "mean" if all(np.isfinite(each.mean[each.defined]).all() for each in found) else "median"


def side_by_side(count: int, pyplot: bool, size: Size = ROOMY) -> list[Axes]:
    """New axes, two abreast. Only a figure of pyplot's shows in a window or a notebook."""
    columns, rows = min(count, 2), (count + 1) // 2
    make = require("matplotlib.pyplot", "plots").figure if pyplot else require("matplotlib.figure", "plots").Figure
    figure = make(figsize=(size.width * columns, size.height * rows), layout="constrained")
    figure.get_layout_engine().set(w_pad=size.padding, h_pad=size.padding * 0.7)
    figure.set_gid(_OURS)
    if count == 3:
        return list(figure.subplot_mosaic("ab;cc").values())
    return [figure.add_subplot(rows, columns, at + 1) for at in range(count)]


def dressed(ax: Axes | None, title: str, x: str = "", y: str = "") -> Axes:
    """The given axes, or new ones, with titles and little else."""
    ax = side_by_side(1, pyplot=True)[0] if ax is None else ax
    titled(ax, title)
    ax.set_xlabel(x, color=GREY, fontsize=9.5)
    ax.set_ylabel(y, color=GREY, fontsize=9.5)
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.spines["bottom"].set_color(GREY)
    ax.tick_params(color=GREY, labelcolor=INK, labelsize=9, left=False)
    ax.locator_params(nbins=6, steps=[1, 2, 5, 10])
    ax.locator_params("x", nbins=ticks_for(ax))
    ax.ticklabel_format(scilimits=(-5, 10), useOffset=False)
    ax.set_axisbelow(True)
    return ax


def ticks_for(ax: Axes) -> int:
    """How many steps there is room for along the bottom."""
    return 5 if _inches(ax) < 3 else 6


def _inches(ax: Axes) -> float:
    return float(ax.get_position().width * ax.figure.bbox.width / ax.figure.dpi)


def titled(ax: Axes, title: str) -> None:
    ax.set_title(title, loc="left", fontsize=11, fontweight="bold", color=INK)


def legend(ax: Axes, entries: Sequence[LegendEntry]) -> None:
    """Under the axes, where it hides nothing."""
    handles, names = zip(*entries, strict=True)
    room = _inches(ax) * 16.5  # in letters
    fits = sum(cell_len(name) + 7 for name in names) <= room
    columns = len(names) if fits else max(int(room // (max(map(cell_len, names)) + 7)), 1)
    if len(ax.figure.axes) == 1:
        _lengthen(ax, ax.figure.bbox.height / ax.figure.dpi + 0.19 * -(-len(names) // columns))
    ax.legend(
        *(handles, names),
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        borderaxespad=3.9,
        ncols=columns,
        frameon=False,
        fontsize=9,
        labelcolor=INK,
        columnspacing=1.4,
        handlelength=1.6,
    )


def make_room(ax: Axes, rows: int) -> None:
    _lengthen(ax, 1.1 + 0.17 * rows)


def _lengthen(ax: Axes, inches: float) -> None:
    """Only a figure of our own making. A caller's figure keeps its size."""
    figure: Any = ax.figure
    if figure.get_gid() == _OURS:
        figure.set_figheight(max(figure.get_figheight(), inches))


def fit_ticks(ax: Axes) -> None:
    """Fewer figures along the bottom, where it takes many digits to tell them apart."""
    low, high = ax.get_xlim()
    if high - low < 1e-4 * max(abs(low), abs(high)) or 1e6 < high < 1e10 or 1e-5 < high - low < 2e-3:
        ax.locator_params("x", nbins=ticks_for(ax) - 2)


def blank(ax: Axes, reason: str) -> Axes:
    """Say why there is nothing to draw."""
    ax.set_axis_off()
    ax.text(0.5, 0.5, reason, transform=ax.transAxes, ha="center", va="center", color=GREY, fontsize=10)
    return ax


def drawable(values: ArrayLike) -> Floats:
    """With gaps for what is infinite, or so near it that an axis's arithmetic would overflow."""
    floats = np.asarray(values, float)
    return np.where(np.abs(floats) < 1e300, floats, np.nan)


def picture(panels: Sequence[Panel], form: str, size: Size = ROOMY) -> tuple[bytes, list[Axes]]:
    """A file's bytes in one of `FORMATS`, the same each time, and the axes that were drawn."""
    file = io.BytesIO()
    with _DRAWING, require("matplotlib", "plots").rc_context(_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        axes = [draw(ax) for draw, ax in zip(panels, side_by_side(len(panels), False, size), strict=True)]
        undated = {"svg": dict.fromkeys(("Date", "Creator", "Format", "Type")), "pdf": {"CreationDate": None}}
        figure: Any = axes[0].figure
        figure.savefig(file, format=form, dpi=150, metadata=undated.get(form))
    return file.getvalue(), axes
