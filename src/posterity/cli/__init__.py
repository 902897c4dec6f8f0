"""The `posterity` command. Its modules import the engine only inside a command, so that `--help` is quick."""

import gc
import os
import sys

from posterity.cli import decisions, questions, reads, upkeep, writes  # noqa: F401  (each registers its commands)
from posterity.cli.app import run


def main() -> None:
    gc.set_threshold(100_000)  # collections during imports cost a tenth of the start-up
    try:
        status = run(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 141
    gc.freeze()  # nor is there any use in one at exit
    sys.exit(status)
