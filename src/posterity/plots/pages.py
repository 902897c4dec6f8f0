"""The HTML that the report and the dashboard share. Every value is escaped; only a plot's own SVG goes in as it is."""

import json
import re
from functools import cache
from typing import NamedTuple

from rich.cells import cell_len
lazy from jinja2 import Environment
lazy from matplotlib.axes import Axes

from posterity.core.extras import require
from posterity.errors import counted, printable
from posterity.models import Model
from posterity.plots.style import BANNER, TILE, Panel, picture
from posterity.render import figures
from posterity.render.text import answers, decisions, explanation, fleets, posteriors
from posterity.render.text.grid import cell_text
from posterity.render.text.priors import prior_meaning


class Drawing(NamedTuple):
    """A plot's title stands apart from it, as text that can wrap."""

    title: str
    svg: str


class TableColumn(NamedTuple):
    header: str
    cells: list[object]
    numeric: bool


def render(template: str, /, **context: object) -> str:
    return _templates().get_template(template).render(context)


@cache
def _templates() -> Environment:
    jinja = require("jinja2", "plots")
    found: Environment = jinja.Environment(
        loader=jinja.PackageLoader("posterity.plots"),
        autoescape=True,
        undefined=jinja.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    found.globals.update(answers=answers, decisions=decisions, explanation=explanation, fleets=fleets)
    found.globals.update(posteriors=posteriors, prior_meaning=prior_meaning, drawn=_drawn, filled=_filled)
    found.filters.update(chance=figures.chance, counted=counted, cell=cell_text, whole="{:,}".format)
    found.filters.update(
        text=printable, width=cell_len, lines=str.splitlines, key=_key, spec=_spec, pair=lambda each: (each, each)
    )
    found.tests.update(name=lambda cell: isinstance(cell, figures.Name))
    return found


def _drawn(panel: Panel, banner: bool = False) -> Drawing:
    """To stand inside HTML, which needs no prologue or namespaces, and where the viewer's fonts draw the text."""
    titles = []

    def untitled(ax: Axes) -> Axes:
        titles.append(panel(ax).get_title("left").replace(r"\$", "$"))
        ax.set_title("", loc="left")
        return ax

    text = picture([untitled], "svg", BANNER if banner else TILE)[0].decode()
    return Drawing(titles[0], re.sub(r' xmlns(:xlink)?="[^"]*"|(?<=<g) id="[^"]*"', "", text[text.index("<svg") :]))


def _filled(columns: posteriors.Columns) -> list[TableColumn]:
    """As in a terminal, a column that is all blank is left out."""
    return [
        TableColumn(header, cells, any(isinstance(cell, int | float) for cell in cells))
        for header, cells in columns.items()
        if any(map(cell_text, cells))
    ]


def _key(key: str | None) -> str:
    return "(no key)" if key is None else printable(key)


def _spec(model: Model) -> str:
    return json.dumps(model.spec(), indent=2, ensure_ascii=False)
