"""The HTTP server and its dashboard. Importing this needs the extra `serve`."""

from posterity.core.extras import require

for _module in ("fastapi", "uvicorn", "jinja2", "matplotlib"):
    require(_module, "serve")

from posterity.web.server import application, serve  # noqa: E402 (after the check that says what to install)

__all__ = ["application", "serve"]
