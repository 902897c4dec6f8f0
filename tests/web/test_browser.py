"""The dashboard and the report, as Chromium shows them."""

import os
import re
import shlex
import shutil
import signal
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from urllib.parse import urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

import posterity as po
from tests.web.conftest import TOKEN, serving

HOSTILE = "<img src=x onerror=alert(1)>"
UNREADABLE = Path(__file__).with_name("layout.js").read_text()
A4 = 680  # pixels between the margins


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("There is no chromium on PATH.")
    with sync_playwright() as driver:
        expect.set_options(timeout=60_000)
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    with browser.new_context(http_credentials={"username": "", "password": TOKEN}) as context:
        faults, page = [], context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        yield page
    assert faults == []


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """One server for the tests that leave it running. Each makes streams of its own."""
    with po.Store(tmp_path_factory.mktemp("site") / "site.db") as store, serving(store.location) as process:
        yield store, process.address


def crowded(store, name):
    """Long names, long figures, a change, a correction and a note: all that is hard to fit."""
    keys = [f"checkout-page-variant-{letter}-for-returning-visitors" for letter in "AB"]
    days = np.repeat(np.arange("2026-03-01", "2026-03-31", dtype="datetime64[D]"), 2).astype(str).tolist()
    orders = np.random.default_rng(0).binomial(10**8, np.repeat([1e-5, 2e-5], 30))
    stream = store.stream(name, "bernoulli")
    stream.feed({"key": keys * 30, "value": orders, "trials": [10**8] * 60, "time": days})
    stream.observe(0, key="東京の店舗での新しい決済ページの三番目の案", trials=10**3, time="2026-03-30")
    stream.retract(number=3, note="https://tickets.example/" + "x" * 90)
    return stream


def unreadable(page, width):
    page.set_viewport_size({"width": width, "height": 800})
    return page.evaluate(UNREADABLE)


def test_every_width_is_legible(page, site):
    store, address = site
    crowded(store, "widths")
    for query in "", "?stream=widths&step=61":
        page.goto(address + query)
        for width in 360, 390, 730, 770, 965, 1920:
            assert unreadable(page, width) == []
    expect(page.get_by_role("heading", name="Changes")).to_be_visible()
    page.add_style_tag(content="svg { width: 200px }")
    assert any(fault.endswith("px") for fault in unreadable(page, 360))


def test_a_report_prints_whole(page, store):
    page.set_content(crowded(store, "s").report())
    page.emulate_media(media="print")
    assert unreadable(page, A4) == []
    expect(page.get_by_text('"kind": "bernoulli"')).to_be_visible()
    repeats = "tables => tables.map(each => getComputedStyle(each.tHead).display)"
    assert set(page.locator("table").evaluate_all(repeats)) == {"table-header-group"}
    assert page.pdf(format="A4").startswith(b"%PDF")


def test_the_dashboard_follows_the_data_and_keeps_the_reader_s_place(page, site):
    (store, address), asked, answer = site, [], page.locator(".answer")
    page.on("request", lambda request: asked.append(request.url))
    page.goto(address)
    stream = store.stream(HOSTILE, "bernoulli")
    stream.observe(1, 0, 1, key=HOSTILE, note=HOSTILE)
    page.get_by_role("link", name=HOSTILE).click()
    expect(answer).to_contain_text(f"After 3 observations of {HOSTILE}, p is about 0.6,")
    page.get_by_label("Since").press_sequentially("2026-0")
    stream.observe(0, key="b")
    expect(page.get_by_role("heading", name="Comparison")).to_be_visible()
    expect(page.get_by_label("Since")).to_be_focused()
    expect(page.get_by_label("Since")).to_have_value("2026-0")
    page.get_by_label("Since").clear()

    (first_commit := page.get_by_role("link", name="1", exact=True)).focus()
    place = page.locator("h2", has_text="Posteriors")
    top = place.bounding_box()["y"]
    stream.observe(0, key="b")
    expect(answer).to_contain_text("5 observations")
    expect(first_commit).to_be_focused()
    assert page.evaluate("scrollY") > 0
    assert place.bounding_box()["y"] == pytest.approx(top, abs=50)
    assert page.locator("img").count() == 0
    assert all(each.startswith((address, "data:")) for each in asked)


def test_the_reader_switches_direction_and_control(page, site):
    (store, address), answer = site, page.locator(".answer")
    store.feed("errors", {"key": ["old", "new"], "value": [20, 200], "trials": [2000] * 2}, model="bernoulli")
    page.goto(f"{address}?stream=errors&utm_source=mail")
    expect(answer).not_to_contain_text("Ship")
    page.get_by_label("Better is").select_option("lower")
    expect(answer).to_contain_text('Keep "old"')
    page.get_by_label("Control").select_option("new")
    expect(answer).to_contain_text('Ship "old"')


def test_a_step_is_what_was_believed_then(page, site):
    (store, address), answer = site, page.locator(".answer")
    stream = store.stream("steps", "bernoulli")
    for value in 1, 1, 0, 0:
        stream.observe(value)
    stream.retract(number=1)
    for _ in range(11):
        stream.observe(1)
    page.goto(f"{address}?stream=steps")
    page.get_by_role("slider").fill("2")
    expect(answer).to_contain_text("After 2 observations, p is about 0.75,")
    expect(page).to_have_url(re.compile("at=2&as_of=2$"))
    expect(page.locator("#state")).to_have_text("Looking back")
    page.get_by_role("button", name="Next").click()
    expect(page.get_by_role("heading", name="Observation 3: 0")).to_be_visible()
    page.get_by_role("button", name="Back to now").click()
    expect(answer).to_contain_text("After 14 observations")
    expect(page.get_by_role("slider")).to_have_value("15")
    page.get_by_role("link", name="before it").click()
    expect(answer).to_contain_text("After 4 observations, p is about 0.5,")


def test_a_fleet_is_searched_and_back_stays_in_it(page, site):
    (store, address), answer = site, page.locator(".answer")
    pumps = {"key": [f"pump-{n}" for n in range(2700, 2750)], "value": np.arange(50), "trials": [98] * 50}
    store.feed("fleet", pumps, model="bernoulli")
    page.goto(f"{address}?stream=fleet")
    page.get_by_label("Order").select_option("lowest")
    expect(answer).to_contain_text("pump-2700, which ranks first")
    page.get_by_label("Key").fill("2722")
    page.keyboard.press("Enter")
    expect(answer).to_contain_text("After 98 trials of pump-2722")
    page.go_back()
    expect(answer).to_contain_text("pump-2700, which ranks first")
    expect(page.get_by_label("Key")).to_have_value("")


def test_a_stalled_server_is_not_live_and_the_page_catches_up(page, server, store):
    stream, state = store.stream("s", "bernoulli"), page.locator("#state")
    page.clock.install()
    page.goto(f"{server.address}?stream=s")
    expect(state).to_have_text("Live")
    server.send_signal(signal.SIGSTOP)
    page.wait_for_event("request")
    page.clock.fast_forward(50_000)
    expect(state).to_contain_text("Not up to date")
    server.send_signal(signal.SIGCONT)
    expect(state).to_have_text("Live")
    stream.observe(1)
    expect(page.locator(".answer")).to_contain_text("After 1 observation")
    server.kill()
    expect(state).to_contain_text("trying again")


@contextmanager
def proxy(address, prefix):
    """As nginx would: it takes the prefix off, passes the headers on, and marks an ETag as weak."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if not self.path.startswith(prefix):
                self.send_error(404)
                return
            with closing(HTTPConnection(urlsplit(address).netloc, timeout=60)) as connection:
                connection.request("GET", "/" + self.path.removeprefix(prefix), headers=dict(self.headers))
                answer = connection.getresponse()
                self.send_response_only(answer.status)
                for name, value in answer.getheaders():
                    self.send_header(name, f"W/{value}" if name == "etag" else value)
                self.end_headers()
                self.wfile.write(answer.read())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        Thread(target=listener.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{listener.server_port}{prefix}"
        listener.shutdown()


def test_postgresql_with_a_token_behind_a_proxy_with_a_prefix(browser, page, postgres_url, cli):
    with serving(postgres_url) as server, proxy(server.address, "/lab/stats/") as address:
        with browser.new_context() as stranger:
            assert stranger.request.get(address).status == 401
        page.goto(address)
        commands = page.locator("pre")
        expect(commands.last).to_contain_text(f'Bearer $POSTERITY_TOKEN" -X PUT {address}streams/coin')
        for command in commands.first.inner_text().splitlines():
            cli.text(shlex.join(shlex.split(command)[1:]))
        page.get_by_role("link", name="coin").click()
        expect(page.locator(".answer")).to_contain_text("After 1 observation")
        page.wait_for_event("response", lambda response: response.status == 304)
        page.get_by_role("button", name="Previous").click()
        expect(page).to_have_url(f"{address}?stream=coin&at=0&as_of=0")
        page.close()
