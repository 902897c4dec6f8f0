"""The `posterity` command. Its modules import the engine only inside a command, so that `--help` is quick."""

import gc
import os
import sys

from posterity.cli import decisions, pictures, questions, reads, sources, upkeep, writes  # noqa: F401  (each registers its commands)
from posterity.cli.app import run


class _WithoutPandas:
    """No command needs pandas, but wherever it is installed pyarrow would spend a third of a second loading it."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name, name=name)


def main() -> None:
    gc.set_threshold(100_000)  # collections during imports cost a tenth of the start-up
    sys.meta_path.insert(0, _WithoutPandas())
    try:
        status = run(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 141
    gc.freeze()  # nor is there any use in one at exit
    sys.exit(status)
