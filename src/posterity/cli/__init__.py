"""The `posterity` command. Its modules import the engine only inside a command, so that `--help` is quick."""

import gc
import os
import sys
import warnings

from posterity.cli import (  # noqa: F401  (each registers its commands)
    decisions,
    fleets,
    pictures,
    questions,
    reads,
    settings,
    signals,
    sources,
    upkeep,
    watching,
    writes,
)
from posterity.cli.app import run
from posterity.cli.output import say


class _WithoutPandas:
    """No command needs pandas, but wherever it is installed pyarrow would spend a third of a second loading it."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name, name=name)


def main() -> None:
    gc.set_threshold(100_000)  # collections during imports cost a tenth of the start-up
    # Python hides deprecations from a program's users, but some libraries get round that with a class of their own.
    warnings.filterwarnings("ignore", "(?s).*deprecat", append=True)  # last, so that `-W` still shows them
    sys.meta_path.insert(0, _WithoutPandas())
    for name in ("stdin", "stdout", "stderr"):  # one that the shell has closed
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "r" if name == "stdin" else "w"))  # noqa: SIM115
    signals.handle_sigterm()
    try:
        status = run(sys.argv[1:])
        sys.stdout.flush()
    except OSError as error:  # the output can't be written
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 141  # as under `| head`, which needs no word
        if not isinstance(error, BrokenPipeError):
            status = 1
            say(f"{error.strerror or error}, so the output is not whole.")
    gc.freeze()  # skip the collection at exit
    sys.exit(status)
