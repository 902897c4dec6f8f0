"""Takes docs/dashboard.png: the dashboard on samples/checkout.csv. Run `python docs/dashboard.py`, with Chromium."""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

import posterity as po

picture, sample = Path(__file__).with_suffix(".png"), Path(__file__).parents[1] / "samples" / "checkout.csv"

with tempfile.TemporaryDirectory() as folder, po.Store(Path(folder, "shop.db")) as store:
    stream = store.new("checkout", "bernoulli", higher_is_better=True, label="conversion")
    stream.feed(sample, key="variant", value="orders", trials="visitors", time="date")
    command = [sys.executable, "-m", "posterity", "serve", "--port", "0", "--db", store.location]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server, sync_playwright() as driver:
        try:
            address = re.search(r"http://\S+/", server.stderr.readline())[0]
            browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1000, "height": 800}, device_scale_factor=1.5)
            page.goto(f"{address}?stream=checkout")
            plots = page.locator("section.plots").bounding_box()
            top = {"x": 0, "y": 0, "width": 1000, "height": plots["y"] + plots["height"] + 12}
            page.screenshot(path=picture, clip=top, full_page=True)
        finally:
            server.terminate()

Image.open(picture).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(picture, optimize=True)
