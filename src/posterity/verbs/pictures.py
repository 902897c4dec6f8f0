"""Plots and reports of a stream. What draws them loads on first use."""

import os
from datetime import datetime
from pathlib import Path
from typing import Any

lazy from matplotlib.axes import Axes

from posterity.core.files import new_file
from posterity.engine.ledger import Ledger, find
from posterity.engine.verify import Verified, verify
from posterity.errors import DamageError, InputError, quoted
from posterity.options.plots import PlotOptions
lazy from posterity.plots import style
lazy from posterity.plots.pages import render
lazy from posterity.verbs.report_data import ReportData
lazy from posterity.verbs.report_plots import page_panels, panels_of


def report_data(ledger: Ledger, key: str | None, options: PlotOptions) -> ReportData:
    return ReportData(ledger, key, options)


def plot(
    ledger: Ledger,
    output: str | os.PathLike[str] | None,
    kind: str | None,
    key: str | None,
    ax: Axes | None,
    options: PlotOptions,
) -> Any:
    form = None if output is None else Path(output).suffix.lower().removeprefix(".")
    if form is not None and form not in style.FORMATS:
        raise InputError(f"{quoted(output)} should end in one of .{', .'.join(style.FORMATS)}.")
    if ax is not None and output is not None:
        raise InputError("Give either `ax` or `output`. To save your own axes, call `ax.figure.savefig`.")
    panels = list(panels_of(report_data(ledger, key, options), kind).values())
    if ax is not None:
        return panels[-1 if kind == "compare" else 0](ax)
    if output is None:
        axes = [draw(new) for draw, new in zip(panels, style.side_by_side(len(panels), pyplot=True), strict=True)]
    else:
        content, axes = style.picture(panels, str(form))
        _write(output, content)
    return axes if len(axes) > 1 else axes[0]


def report(ledger: Ledger, output: str | os.PathLike[str] | None, key: str | None, options: PlotOptions) -> str | Path:
    if output is not None and Path(output).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{quoted(output)} should end in .html.")
    try:
        data, verified = report_data(ledger, key, options), _verified(ledger)
    except DamageError as error:
        if output is None:
            raise
        _write(output, render("damaged.html", name=ledger.name, damage=error).encode())
        raise error.reworded(after=f"The report {quoted(output)} says so.") from None
    html = render("report.html", data=data, panels=page_panels(data), verified=verified, made=datetime.now(data.zone))
    if output is None:
        return html
    _write(output, html.encode())
    return Path(output)


def _verified(ledger: Ledger) -> Verified:
    with ledger.reading() as log:
        found = verify(ledger, log.tables, ledger.row or find(log.tables.session, ledger.name))
    ledger.database.check()
    return found


def _write(path: str | os.PathLike[str], content: bytes) -> None:
    with new_file(path, replace=True) as partial:
        partial.write_bytes(content)
