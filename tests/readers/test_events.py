"""What a stream of units needs of its events: a unit, perhaps no key, and how each time was given."""

from datetime import date, datetime

import pytest
from readers.test_reading import read, refusal, workbook  # noqa: F401

from posterity.models.registry import from_spec
from posterity.models.units import DATE, EXACT, UNTIMED
from posterity.readers.source import Source

# ruff: noqa: F811

MODEL = "bernoulli per_unit=max"


def rows_of(data, folder, **options):
    if isinstance(data, str | bytes):
        (folder / "a").write_bytes(data.encode() if isinstance(data, str) else data)
        data = folder / "a"
    (chunk,) = Source(data, from_spec(MODEL), {"as_value": 1} | options).chunks()
    return chunk.rows


def test_a_unit_is_read_as_an_id_is_and_a_blank_key_is_none(read, tmp_path):
    assert rows_of({"user": [7.0, " NA "]}, tmp_path, unit="user").columns["unit"].to_pylist() == ["7", "NA"]
    assert read("unit,key,value\nu,a,0\nu, ,1\n", MODEL).key == ["a", ""]
    assert 'line 2, column "unit"' in refusal(read, "unit,value\n,1\n", MODEL)
    assert "unit=" in refusal(read, "user,value\nu,1\n", MODEL)
    assert "per_unit=" in refusal(read, "user,value\nu,1\n", unit="user")


@pytest.mark.parametrize(
    ("data", "options", "timing"),
    [
        ("unit,time\nu,2026-03-01\nu,2026-03-01 00:00\n", {}, [DATE, EXACT]),
        ("unit,time\nu,46095\nu,46095.5\n", {}, [DATE, EXACT]),
        ("unit,time\nu,1/2/26\nu,1/2/26 9:00\n", {"date_format": "%d/%m/%y"}, [DATE, EXACT]),
        (workbook(a=[["unit", "time"], ["u", date(2026, 3, 1)], ["u", datetime(2026, 3, 1, 9)]]), {}, [DATE, EXACT]),
        (
            [{"unit": 1, "time": each} for each in (date(2026, 3, 1), datetime(2026, 3, 1), None)],
            {},
            [DATE, EXACT, UNTIMED],
        ),
        ("unit\nu\n", {}, [UNTIMED]),
        ("unit\nu\n", {"as_time": "2026-03-01"}, [DATE]),
    ],
    ids=range(7),
)
def test_how_each_time_was_given(tmp_path, data, options, timing):
    rows = rows_of(data, tmp_path, **options)
    assert rows.full(rows.columns["timing"]).tolist() == timing
