"""How long a command takes to start and finish, beside importing one library."""

import subprocess
import sys
from functools import partial

from harness import report, run, side_by_side


def python(*arguments):
    return partial(subprocess.run, [sys.executable, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)


def start_up(folder):
    posterity = partial(python, "-m", "posterity")
    posterity("new", "coin", "--model", "bernoulli", "--db", folder / "s.db")()
    for words, library, target in [
        ("--help", "typer", 0.5),
        ("observe coin H", "scipy.stats", 1),
        ("show coin", "scipy.stats", 1),
    ]:
        store = [] if words == "--help" else ["--db", folder / "s.db"]
        ours, theirs = side_by_side(posterity(*words.split(), *store), python("-c", f"import {library}"), rounds=15)
        report(f"`posterity {words}`", ours, f"importing {library}", theirs, target)


if __name__ == "__main__":
    run(start_up)
