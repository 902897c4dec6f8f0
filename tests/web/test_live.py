"""A real server on loopback: killed under load, and seen through Chromium."""

import itertools
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

import posterity as po

TOKEN = "open-sesame"
HOSTILE = "<img src=x onerror=alert(1)>"


@pytest.fixture
def server(location):
    command = [sys.executable, "-m", "posterity", "serve", "--port", "0", "--db", location]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | {"POSTERITY_TOKEN": TOKEN}) as p:
        try:
            p.address = re.search(r"http://127\.0\.0\.1:\d+/", p.stderr.readline())[0]
            yield p
        finally:
            p.kill()
        assert p.stderr.read() == ""


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("There is no chromium on PATH.")
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium)
        expect.set_options(timeout=60_000)
        yield browser.new_page(http_credentials={"username": "", "password": TOKEN})


def test_nothing_acknowledged_is_lost_when_the_server_is_killed(server, store):
    stream, ids, acknowledged = store.stream("s", "bernoulli"), itertools.count(), []

    def client(_):
        connection = HTTPConnection(urlsplit(server.address).netloc, timeout=60)
        try:
            while len(acknowledged) < 500:
                body = f'{{"value": 1, "id": "{(id := next(ids))}"}}'
                connection.request("POST", "/streams/s/observations", body, {"Authorization": f"Bearer {TOKEN}"})
                assert b'"added":1' in connection.getresponse().read()
                acknowledged.append(str(id))
            server.kill()
        except (OSError, HTTPException):
            pass
        finally:
            connection.close()

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(client, range(16)))
    stored = stream.export()["id"].to_pylist()
    assert len(stored) == len(set(stored)) >= len(acknowledged) >= 500
    assert set(acknowledged) <= set(stored)
    assert store.verify()[0].commits < len(stored)


def test_sigterm_leaves_every_commit_in_the_file_although_a_client_has_stalled(server, location):
    place, headers = urlsplit(server.address), {"Authorization": f"Bearer {TOKEN}"}
    with socket.create_connection((place.hostname, place.port)) as stalled:
        stalled.sendall(
            b"POST /streams/s/observations HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n"
            b"Authorization: Bearer %s\r\n\r\n1" % TOKEN.encode()
        )
        connection = HTTPConnection(place.netloc, timeout=60)
        for request in [("PUT", "/streams/s", "bernoulli"), *[("POST", "/streams/s/observations", "1")] * 20]:
            connection.request(*request, headers)
            connection.getresponse().read()
        server.terminate()
        assert server.wait(60) == 128 + signal.SIGTERM
    assert (server.stderr.read(), Path(f"{location}-wal").exists()) == ("Stopped.\n", False)
    with po.Store(location) as store:
        assert store["s"].posterior().observations == 20


def test_the_dashboard_follows_the_data_and_moves_back(page, server, store):
    asked, faults, answer = [], [], page.locator(".answer")
    page.on("request", lambda request: asked.append(request.url))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.goto(server.address)
    expect(answer).to_contain_text("no streams yet")

    stream = store.stream(HOSTILE, "bernoulli")
    stream.observe(1, 0, 1, key=HOSTILE, note=HOSTILE)
    page.get_by_role("link", name=HOSTILE).click()
    expect(answer).to_contain_text(f"After 3 observations of {HOSTILE}, p is about 0.6,")
    stream.observe(0, key="b")
    expect(page.get_by_role("heading", name="Comparison")).to_be_visible()
    assert (page.locator("svg").count(), page.locator("img").count()) == (3, 0)

    page.get_by_role("slider").fill("2")
    expect(answer).to_contain_text(f"After 2 observations of {HOSTILE}, p is about 0.5,")
    expect(page.locator("#state")).to_have_text("Looking back")
    assert "at=2" in page.url
    page.get_by_role("button", name="Back to now").click()
    stream.feed({"key": [f"pump-{n}" for n in range(30)], "value": [1] * 30})
    expect(page.get_by_role("heading", name="Ranking")).to_be_visible()
    page.get_by_label("Key").fill("pump-7")
    page.keyboard.press("Enter")
    expect(answer).to_contain_text("After 1 observation of pump-7")

    assert faults == []
    assert all(address.startswith((server.address, "data:")) for address in asked)
    server.kill()
    expect(page.locator("#state")).to_contain_text("Not up to date")
