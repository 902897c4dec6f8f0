# /// script
# requires-python = "==3.14.*"
# dependencies = ["changepoint>=0.4"]
# ///
"""Prints the seconds that the `changepoint` package takes to step through some series, which come as JSON.

It has no build for Python 3.15, so `filters.py` has uv run this in an environment of its own.
"""

import json
import sys
import time

import changepoint

(family, *parameters), series = json.load(sys.stdin)
prior = getattr(changepoint, family)(*parameters)
start = time.perf_counter()
for values in series:
    step = changepoint.Bocpd(prior, 100.0).step
    for value in values:
        step(value)
print(time.perf_counter() - start)
