"""What every plot shares: colours, labels that stay text, and the way from axes to a file's bytes."""

from __future__ import annotations

import io
import threading
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from posterity.core.lazy import require
from posterity.errors import printable
from posterity.render.figures import clipped, clipped_all

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Panel = Callable[["Axes"], "Axes"]
"""A plot that lacks only its axes."""

# Okabe and Ito's colours, which the colour-blind can tell apart, without their yellow; then three of Paul Tol's.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#332288", "#999933", "#882255", "#222222")
FEW = len(COLOURS)
"""The most curves in one plot."""
INK, GREY, FAINT, RED = "#1f2933", "#6b7785", "#e4e7eb", "#c2352b"
FORMATS = ("png", "svg", "pdf")

_SIZE = 5.8, 3.9
_OURS = "posterity"
_SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "posterity", "text.usetex": False, "text.parse_math": True}
_DRAWING = threading.Lock()  # matplotlib's settings and font caches belong to the whole process


def label(text: object, longest: int = 28) -> str:
    """A user's name for something, short enough to fit, and never taken for a formula."""
    return "(no key)" if text is None else str(clipped(printable(str(text)), longest)).replace("$", r"\$")


def labels(names: Iterable[Any], longest: int = 28) -> list[str]:
    """`label` of each, kept apart."""
    whole = [None if name is None else printable(str(name)) for name in names]
    return [label(name, 2 * longest) for name in clipped_all(whole, longest)]


def side_by_side(count: int, pyplot: bool, wide: bool = False) -> list[Axes]:
    """New axes, two abreast. Only a figure of pyplot's shows in a window or a notebook."""
    columns, rows = min(count, 2), (count + 1) // 2
    make = require("matplotlib.pyplot", "plots").figure if pyplot else require("matplotlib.figure", "plots").Figure
    figure = make(figsize=(_SIZE[0] * (2 if wide else columns), _SIZE[1] * rows), layout="constrained")
    figure.get_layout_engine().set(w_pad=0.14, h_pad=0.1)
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
    ax.ticklabel_format(scilimits=(-5, 10), useOffset=False)
    ax.set_axisbelow(True)
    return ax


def titled(ax: Axes, title: str) -> None:
    ax.set_title(title, loc="left", fontsize=11, fontweight="bold", color=INK)


def legend(ax: Axes, entries: Sequence[tuple[Any, str]]) -> None:
    """Under the axes, where it hides nothing."""
    handles, names = zip(*entries, strict=True)
    room = ax.get_position().width * ax.figure.bbox.width / ax.figure.dpi * 15  # in letters
    fits = sum(len(name) + 7 for name in names) <= room
    columns = len(names) if fits else max(int(room // (max(map(len, names)) + 7)), 1)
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
    """Lengthen a figure of our own making for many rows. A caller's figure keeps its size."""
    figure: Any = ax.figure
    if figure.get_gid() == _OURS:
        figure.set_figheight(max(figure.get_figheight(), 1.1 + 0.16 * rows))


def fit_ticks(ax: Axes) -> None:
    """Fewer figures along the bottom, where it takes many digits to tell them apart."""
    low, high = ax.get_xlim()
    if high - low < 1e-4 * max(abs(low), abs(high)) or 1e6 < high < 1e10:
        ax.locator_params("x", nbins=4)


def blank(ax: Axes, reason: str) -> Axes:
    """Say why there is nothing to draw."""
    ax.set_axis_off()
    ax.text(0.5, 0.5, reason, transform=ax.transAxes, ha="center", va="center", color=GREY, fontsize=10)
    return ax


def drawable(values: Any) -> Any:
    """With gaps for what is infinite, or so near it that an axis's arithmetic would overflow."""
    return np.where(np.abs(values) < 1e300, values, np.nan)


def picture(panels: Sequence[Panel], form: str, wide: bool = False) -> tuple[bytes, list[Axes]]:
    """A file's bytes in one of `FORMATS`, the same each time, and the axes that were drawn."""
    file = io.BytesIO()
    with _DRAWING, require("matplotlib", "plots").rc_context(_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        axes = [draw(ax) for draw, ax in zip(panels, side_by_side(len(panels), False, wide), strict=True)]
        undated = {"svg": dict.fromkeys(("Date", "Creator", "Format", "Type")), "pdf": {"CreationDate": None}}
        figure: Any = axes[0].figure
        figure.savefig(file, format=form, dpi=150, metadata=undated.get(form))
    return file.getvalue(), axes
