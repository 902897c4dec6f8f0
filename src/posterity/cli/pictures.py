"""Commands that draw a stream, and the one that serves the store."""

import zlib
from typing import TYPE_CHECKING, Annotated

import typer

from posterity.cli.app import Key, StreamName, command
from posterity.cli.output import Output, message, say
from posterity.errors import quoted
from posterity.options.plots import KINDS, DrawingOptions
from posterity.options.view import View
lazy from posterity import web

if TYPE_CHECKING:
    from posterity import Store


def _beside(store: Store, stream: str, suffix: str) -> str:
    """A file in this folder, whatever the stream's name holds. A checksum keeps it from being another stream's.

    Names that differ only in case are one file on Windows and macOS.
    """
    stem = "".join(each if each.isalnum() or each in "-_" else "_" for each in stream[:60])
    if stem != stream or sum(each.stream.casefold() == stream.casefold() for each in store.list()) > 1:
        stem += f".{zlib.crc32(stream.encode(errors='replace')):08x}"
    return stem + suffix


def _written(stream: str, output: str) -> Output:
    return message({"stream": stream, "output": output}, f"Wrote {quoted(output)}.")


@command("coin", "ab --kind history --every day --output ab.svg", "fleet --kind rank --top 10", "errors --kind changes")
def plot(
    store: Store,
    stream: StreamName,
    output: Annotated[str | None, typer.Option(metavar="FILE", help="A .png, .svg or .pdf file (STREAM.png).")] = None,
    kind: Annotated[str | None, typer.Option(metavar="|".join(KINDS), help="Else, those that suit the stream.")] = None,
    key: Key = None,
    *,
    view: View,
    drawing: DrawingOptions,
) -> Output:
    """Draw the posterior, its history, a comparison, a ranking or changes."""
    store[stream].plot(output := output or _beside(store, stream, ".png"), kind=kind, key=key, **view, **drawing)
    return _written(stream, output)


@command("ab", "trial --as-of interim-2 --output interim.html")
def report(
    store: Store,
    stream: StreamName,
    output: Annotated[str | None, typer.Option(metavar="FILE", help="An .html file (STREAM.html).")] = None,
    key: Key = None,
    *,
    view: View,
    drawing: DrawingOptions,
) -> Output:
    """Write one HTML file with the answer, its plots and its audit trail."""
    store[stream].report(output := output or _beside(store, stream, ".html"), key=key, **view, **drawing)
    return _written(stream, output)


@command("", "--port 9000")
def serve(
    store: Store,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Any but loopback needs a token in POSTERITY_TOKEN.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 picks a free one.")] = 8000,
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A name that clients reach it by; may be repeated.")
    ] = None,
) -> None:
    """Serve the HTTP API and a live dashboard."""

    def ready(address: str) -> None:
        say(f"Serving {quoted(store.location)} at {address} (Ctrl-C stops it)")

    web.serve(store, host, port, allow_host=allow_host or (), ready=ready)
