"""Plots and reports of a stream. What draws them loads on first use."""

from __future__ import annotations

import os
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from posterity import formats
from posterity.drawing import Drawing
from posterity.engine.ledger import find
from posterity.engine.verify import Verified, verify
from posterity.errors import DamageError, InputError, quoted
from posterity.options import View
from posterity.stream.decisions import Decisions
from posterity.stream.records import Records

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from posterity.stream.scene import Scene


class Picturing(View, Drawing, total=False):
    """A view, and how it is drawn."""


class Pictures(Records, Decisions):
    def scene(self, key: str | None = None, **options: Unpack[Picturing]) -> Scene:
        """What `plot`, `report` and the dashboard draw from."""
        from posterity.stream.scene import Scene

        return Scene(self, key, dict(options))

    def plot(
        self,
        output: str | os.PathLike[str] | None = None,
        *,
        kind: str | None = None,
        key: str | None = None,
        ax: Axes | None = None,
        **options: Unpack[Picturing],
    ) -> Any:
        """Draw to a .png, .svg or .pdf file, on `ax`, or else in a new figure. Gives the axes, or a list of several.

        `kind` is "posterior", "history", "compare", "difference" or "rank"; by default, those that suit the stream.
        """
        from posterity.plots import style

        form = None if output is None else Path(output).suffix.lower().removeprefix(".")
        if form is not None and form not in style.FORMATS:
            raise InputError(f"{quoted(output)} should end in one of .{', .'.join(style.FORMATS)}.")
        if ax is not None and output is not None:
            raise InputError("Give either `ax` or `output`. To save your own axes, call `ax.figure.savefig`.")
        panels = list(self.scene(key, **options).panels(kind).values())
        if ax is not None:
            return panels[-1 if kind == "compare" else 0](ax)
        if output is None:
            axes = [draw(new) for draw, new in zip(panels, style.side_by_side(len(panels), pyplot=True), strict=True)]
        else:
            content, axes = style.picture(panels, str(form))
            _write(output, content)
        return axes if len(axes) > 1 else axes[0]

    def report(
        self, output: str | os.PathLike[str] | None = None, *, key: str | None = None, **options: Unpack[Picturing]
    ) -> str | Path:
        """Write one self-contained HTML file; or give its text. It runs `verify`, and says what that found.

        If the stream is damaged, the file says only that, and `DamageError` is raised.
        """
        from posterity.plots.pages import render

        if output is not None and Path(output).suffix.lower() not in (".html", ".htm"):
            raise InputError(f"{quoted(output)} should end in .html.")
        try:
            scene, verified = self.scene(key, **options), self._verified()
        except DamageError as error:
            if output is None:
                raise
            _write(output, render("damaged.html", name=self.name, damage=error).encode())
            raise DamageError(f"{error} The report {quoted(output)} says so.") from None
        html = render("report.html", scene=scene, verified=verified, made=datetime.now(scene.zone))
        if output is None:
            return html
        _write(output, html.encode())
        return Path(output)

    def _verified(self) -> Verified:
        with self._ledger.reading() as log:
            found = verify(self._ledger, log.tables, self._ledger.row or find(log.tables.session, self.name))
        self._ledger.database.check()
        return found


def _write(path: str | os.PathLike[str], content: bytes) -> None:
    with formats.new_file(path, replace=True) as partial:
        partial.write_bytes(content)
