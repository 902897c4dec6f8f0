import json
from datetime import UTC, datetime

import numpy as np

from posterity.core import json_text
from posterity.models import serialize


def test_many_keys_are_stored_as_each_one_alone_would_be():
    values = np.resize([0, 1, -2.5, 1e-5, 1e10, 1e22, 1 / 3, np.nan, np.inf, 9_999_999_999], 1000)
    tree = {"a%": values, "whole": np.arange(1000.0), "deep": {"list": [values, -values[::-1]], "none": None}}
    tree |= {"matrix": np.stack([values, values], axis=1), "count": np.arange(1000), "empty": {}, "word": 'a"b'}
    assert serialize.texts(tree, 1000) == list(map(serialize.text, serialize.entries(tree, 1000)))


def test_a_terminal_is_shown_only_ascii():
    result = {"key": "é\x1b\x7f\x9b\u202e😀", "time": datetime(2026, 1, 2, tzinfo=UTC), "mean": float("nan")}
    text = json_text.for_terminal(result)
    assert text.isascii() and text.replace("\n", "").isprintable()
    assert json.loads(text) == result | {"time": "2026-01-02T00:00:00Z", "mean": None}
