"""The HTML that the report and the dashboard share. Every value is escaped; only a plot's own SVG goes in as it is."""

import json
import re
from functools import cache
from typing import Any

from posterity.core.lazy import require
from posterity.errors import counted, printable
from posterity.plots.style import Panel, picture
from posterity.render import figures


def render(template: str, /, **context: Any) -> str:
    return str(_templates().get_template(template).render(context))


@cache
def _templates() -> Any:
    jinja = require("jinja2", "plots")
    found = jinja.Environment(
        loader=jinja.PackageLoader("posterity.plots"),
        autoescape=True,
        undefined=jinja.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    found.filters.update({name: getattr(figures, name) for name in ("chance", "interval", "percent")})
    found.filters.update(counted=counted, svg=_svg, key=_key, figure=_figure)
    found.filters.update(
        whole="{:,}".format, text=printable, spec=lambda model: json.dumps(model.spec(), indent=2, ensure_ascii=False)
    )
    return found


def _svg(panel: Panel, wide: bool) -> str:
    """To stand inside HTML, which needs no prologue or namespaces, and where the viewer's fonts draw the text."""
    text = picture([panel], "svg", wide)[0].decode()
    return re.sub(r' xmlns(:xlink)?="[^"]*"', "", text[text.index("<svg") :], count=2)


def _figure(value: float | None, summary: dict[str, Any] | None = None) -> figures.Figure:
    return figures.Figure(value, figures.width(summary) if summary else None)


def _key(key: str | None) -> str:
    return "(no key)" if key is None else printable(key)
