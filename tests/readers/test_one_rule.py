"""The law of cells: the same records, by every way in, store the same rows or are all refused."""

import asyncio
import csv
import io
import itertools
import json
import random
from datetime import date, datetime
from decimal import Decimal
from fractions import Fraction

import httpx2
import numpy as np
import pandas as pd
import pytest
from readers.test_reading import at

import posterity as po
from posterity.connectors.redis.entries import Entries
from posterity.core.arrays import strings
from posterity.core.names import optional_name
from posterity.core.numerals import under_mark
from posterity.readers.cells import tidied
from posterity.readers.numbers import numbers
from posterity.web import application

ZONE = "Europe/Berlin"
WHEN = "2026-03-14T09:00Z"
NUMBERS = itertools.count()
REFUSED = "refused"

# The model, a field, its cell, and what is stored for it.
CELLS = [
    *(("normal", "time", cell, at(2026, 3, 13, 23)) for cell in (46095, "46095", 20260314, "14.03.2026", "14-Mar-26")),
    *(("normal", "time", cell, at(2026, 3, 14, 17)) for cell in (46095.75, "46095,75", "2026-03-14 18:00")),
    *(("normal", "time", cell, at(2026, 3, 14, 9, 5, 7)) for cell in (1773479107, 1773479107.0, 1773479107000)),
    *(("normal", "time", cell, at(2026, 3, 13, 23)) for cell in (date(2026, 3, 14), np.datetime64("2026-03-14"))),
    ("normal", "time", datetime(2026, 3, 29, 2, 30), at(2026, 3, 29, 1, 30)),
    ("normal", "time", 2026, at(2025, 12, 31, 23)),
    *(
        ("normal", "time", cell, REFUSED)
        for cell in (5, -1, True, 2026030109, "202603010900", "01/02/2026", "", np.nan)
    ),
    *(("normal", "key", cell, "7") for cell in (7, 7.0, " 7\xa0", np.int8(7), b"7")),
    *(("normal", "key", *pair) for pair in [(True, "true"), (2.5, "2.5"), ("007", "007"), ("NA", "NA")]),
    *(("normal", "key", *pair) for pair in [("Su\u0308d", "Süd"), (date(2026, 3, 14), "2026-03-14"), (np.nan, None)]),
    *(("normal", name, cell, REFUSED) for name in ("key", "id") for cell in (" ", "a\0b", "k" * 1001, [1], {"a": 1})),
    *(("normal", "id", *pair) for pair in [(False, "false"), (3.0, "3"), (10**20 + 1, str(10**20 + 1))]),
    ("normal", "id", " " + "k" * 1000, "k" * 1000),
    *(("normal", "value", cell, 1234.5) for cell in (1234.5, "1,234.5", "1.234,5", "1 234,5 €", Decimal("1234.5"))),
    *(("normal", "value", *pair) for pair in [("(2)", -2), ("−1e3", -1000), ("1.234", 1.234), (Fraction(3, 4), 0.75)]),
    *(("normal", "value", cell, REFUSED) for cell in ("3/4", "1,234", "12%", "1_000", "inf", "0x10", "yes", 10**400)),
    *(("poisson", "value", *pair) for pair in [("1,234", 1234), ("2.0", 2), ("1.234", REFUSED), (-1, REFUSED)]),
    *(("poisson", "exposure", *pair) for pair in [("0,5", 0.5), ("NA", REFUSED), (np.nan, REFUSED)]),
    *(("bernoulli", "value", cell, 1) for cell in (True, "TRUE", " Yes", "h", 1.0, "1,0")),
    *(("bernoulli", "value", *pair) for pair in [("T", 0), ("F", REFUSED), (2, REFUSED), ("maybe", REFUSED)]),
    *(("categorical categories=2,true", "value", *pair) for pair in [("2.0", "2"), (2, "2"), (True, "true")]),
]


def ways_in(stream, record, folder, client):
    """Each way that can carry the record's cells."""
    labels = {name: cell for name, cell in record.items() if name != "value"}
    options = {"id": "id"} if "id" in record else {}

    def in_a_batch():
        with stream.batch() as batch:
            batch.observe(**record)

    def as_file(text):
        (path := folder / f"{len(list(folder.iterdir()))}.txt").write_text(text, "utf-8")
        stream.feed(path, **options)

    def posted(text):
        request = httpx2.Request("POST", f"http://127.0.0.1:8000/streams/{stream.name}/observations", content=text)
        if (status := asyncio.run(client.handle_async_request(request)).status_code) != 200:
            assert 400 <= status < 500
            raise po.InputError

    yield "observe", lambda: stream.observe(record["value"], **labels)
    yield "batch", in_a_batch
    yield "prepare", lambda: stream.append(stream.prepare([record]))
    yield "records", lambda: stream.feed([record], **options)
    if record.get("value") != 10**400:  # which pandas can't hold
        yield "frame", lambda: stream.feed(pd.DataFrame([record]), **options)
    if all(type(cell) in (str, int, float, bool, list, dict) for cell in record.values()):
        line = json.dumps(record)
        yield "http", lambda: posted(line)
        yield "lines", lambda: as_file(line)
        yield "many lines", lambda: as_file(line + " " * 1000)  # long enough for pyarrow to parse it
        yield "array", lambda: as_file(f"[{line}]")
    if texts := as_texts(record):
        csv.writer(file := io.StringIO()).writerows([texts, texts.values()])
        yield "csv", lambda: as_file(file.getvalue())
        yield "pipe", lambda: stream.feed(io.StringIO(file.getvalue()), **options)


def as_texts(record):
    if all(type(cell) in (str, int, float, bool) and cell == cell for cell in record.values()):
        return {
            name: cell if isinstance(cell, str) else json.dumps(cell).removesuffix(".0")
            for name, cell in record.items()
        }
    return None


@pytest.fixture(scope="module")
def served():
    with po.Store(":memory:") as store:
        yield store, httpx2.ASGITransport(application(store))


@pytest.mark.parametrize(("model", "field", "cell", "expected"), CELLS, ids=lambda each: repr(each)[:20])
def test_every_way_in_stores_the_same_row(served, tmp_path, model, field, cell, expected):
    record = {"value": 1, "time": WHEN} | {field: cell}
    (folder := tmp_path / "files").mkdir()
    (store, client), stored = served, {}
    for way, _ in ways_in(None, record, folder, client):
        stream = store.stream(f"s{next(NUMBERS)}", model, timezone=ZONE)
        try:
            dict(ways_in(stream, record, folder, client))[way]()
        except po.InputError:
            stored[way] = REFUSED
            assert not len(stream.export())
        else:
            rows = stream.export()
            (stored[way],) = (rows[field].cast("int64") if field == "time" else rows[field]).to_pylist()
    assert stored == dict.fromkeys(stored, expected)
    if texts := as_texts(record):
        entries = Entries(stream.model, ZONE, {"id": "id"} if "id" in record else {})
        assert entry_as_read(entries, texts, stream.model, field) == expected


def entry_as_read(entries, texts, model, field):
    try:
        checked = entries.check([("1-0", [part for pair in texts.items() for part in pair])])
    except po.InputError:
        return REFUSED
    if checked.bad:
        return REFUSED
    rows = checked.pieces[0].rows
    if field in ("key", "id"):
        return (rows.names[int(rows.keys[0])] if field == "key" else rows.ids[0]).as_py()
    held = rows.times[0] if field == "time" else rows.columns[field][0]
    return model.columns[0].show(held) if field == "value" and model.columns[0].kind == "label" else held


def drawn(pieces, count):
    rng = random.Random(0)
    return ["".join(rng.choices(pieces, k=rng.randint(1, 5))) for _ in range(count)]


@pytest.mark.parametrize("mark", ".,")
def test_any_text_is_the_same_number_alone_and_in_a_column(mark):
    cells = drawn([*"019.,-+−()$€e' \xa0\t", "234", "000", "12", "kr", "US$", "EUR", "inf", "٣"], 4000)
    alone = [under_mark(cell, mark) for cell in cells]
    assert sum(each is not None for each in alone) > 400
    for some, expected in [(cells, alone), *(([cell], [one]) for cell, one in zip(cells[:500], alone, strict=False))]:
        values, fits = numbers(strings(some), mark)
        assert [value if fit else None for value, fit in zip(values, fits, strict=True)] == expected


def test_any_text_is_the_same_name_alone_and_in_a_column():
    for cell in drawn([*"aü \t\x1f\x85\xa0\u2003\u3000\u200b\0\u212b", "u\u0308", "k" * 500], 500):
        names, fit = tidied(strings([cell]), nullable=False)
        try:
            assert names.to_pylist() == [optional_name(cell, "key")]
            assert fit is None or fit[0]
        except po.InputError:
            assert not fit[0]
