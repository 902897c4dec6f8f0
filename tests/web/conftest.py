"""A real server, on loopback."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager

import pytest

TOKEN = "open-sesame"


@contextmanager
def serving(location):
    command = [sys.executable, "-m", "posterity", "serve", "--port", "0", "--db", location]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | {"POSTERITY_TOKEN": TOKEN}) as p:
        try:
            said = p.stderr.readline()
            assert said.startswith("Serving"), said
            p.address = re.search(r"http://127\.0\.0\.1:\d+/", said)[0]
            yield p
        finally:
            p.kill()
        assert p.stderr.read() == ""


@pytest.fixture
def server(location):
    with serving(location) as process:
        yield process
