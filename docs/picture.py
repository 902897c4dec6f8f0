"""Draws docs/picture.png: a simulated A/B test, with one day's rows retracted. Run `python docs/picture.py`."""

import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import posterity as po

RATES, DAILY = {"control": 0.10, "new checkout": 0.118}, 700
picture, rng = Path(__file__).with_suffix(".png"), np.random.default_rng(7)

with tempfile.TemporaryDirectory() as folder, po.Store(Path(folder, "ab.db")) as store:
    stream = store.stream("ab", po.Bernoulli())
    for day in np.arange("2026-03-01", "2026-03-29", dtype="datetime64[D]").astype(str):
        sales = rng.binomial(DAILY, list(RATES.values()))
        stream.feed({"key": list(RATES), "value": sales, "trials": [DAILY, DAILY]}, as_time=day)
        if day == "2026-03-17":
            stream.retract(since="2026-03-16", until="2026-03-16", note="bot traffic")
    stream.plot(picture, every="day")

Image.open(picture).convert("RGB").quantize(128, Image.Quantize.FASTOCTREE).save(picture, optimize=True)
