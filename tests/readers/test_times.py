"""Times, one by one and in columns, against the standard library's."""

import subprocess
import sys
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from readers.test_reading import at, gather, refusal

from posterity.core.clock import duration, from_local, instant, periods, span, zone
from posterity.errors import InputError
from posterity.models.registry import from_spec
from posterity.readers.source import Source

NORMAL = from_spec("normal")


def column(cells, timezone="UTC", **options):
    return gather(Source({"time": cells, "value": [0] * len(cells)}, NORMAL, options, timezone=timezone)).time


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        ("2026-03-14", (2026, 3, 14)),
        (" 2026/3/14 9:05 ", (2026, 3, 14, 9, 5)),
        ("2026-03-14T09:05:07.25Z", (2026, 3, 14, 9, 5, 7, 250_000)),
        ("2026-03-14 09:05:07,123456789 +0530", (2026, 3, 14, 3, 35, 7, 123_456)),
        ("2026-03-14 09:05:07-08", (2026, 3, 14, 17, 5, 7)),
        ("2026-03-14 09:05 UTC", (2026, 3, 14, 9, 5)),
        ("20260314T090507Z", (2026, 3, 14, 9, 5, 7)),
        ("14.03.26", (2026, 3, 14)),
        ("3/14/69 12:05 AM", (1969, 3, 14, 0, 5)),
        ("3/14/68, 12:05\u202fp.m.", (2068, 3, 14, 12, 5)),
        ("14-Mar-26", (2026, 3, 14)),
        ("14. März 2026 09:05", (2026, 3, 14, 9, 5)),
        ("Saturday, March 14th, 2026 at 9pm", (2026, 3, 14, 21)),
        ("Sat, 14 Mar 2026 09:05:07 GMT", (2026, 3, 14, 9, 5, 7)),
        ("Sept 2026", (2026, 9, 1)),
        ("1875", (1875, 1, 1)),
        ("20260314", (2026, 3, 14)),
        ("46095.75", (2026, 3, 14, 18)),
        ("1773479107", (2026, 3, 14, 9, 5, 7)),
        ("1773479107250", (2026, 3, 14, 9, 5, 7, 250_000)),
        ("1773479107250000000", (2026, 3, 14, 9, 5, 7, 250_000)),
    ],
)
def test_a_time_means_the_same_alone_and_in_a_column(text, fields):
    assert [instant(text)] * 3 == column([text, text, "2000-01-01"])[:2] + column([text]) == [at(*fields)] * 3


@pytest.mark.parametrize(
    "text",
    [
        *("01/02/2026", "26-03-13", "2026-02-29", "2026-13-01", "2026-03-14 24:30", "2026-03-14 13:00 pm", "5"),
        *("2026-03-14 09:00 EST", "0000-01-01", "14 Jui 2026", "09:30", "yesterday", "٢٠٢٦-03-14", "", "9" * 19),
    ],
)
def test_what_is_no_time_or_may_be_two(text):
    for read in (instant, lambda text: column([text])):
        with pytest.raises(InputError, match=f'"{text}"'):
            read(text)


def test_date_formats():
    assert column(["01/02/26", "3/2/26 10:00"], date_format="%d/%m/%y") == [at(2026, 2, 1), at(2026, 2, 3, 10)]
    assert column([5, -5], date_format="%s") == [5_000_000, -5_000_000]
    assert column([14032026], date_format="%d%m%Y") == [at(2026, 3, 14)]
    assert column(["01/01/2026"]) == [at(2026, 1, 1)]
    assert 'date_format="%d/%m/%Y" or date_format="%m/%d/%Y"' in refusal(column, ["01/02/2026"])
    assert "2026-02-01" in refusal(column, ["2026-02-01"], date_format="%d/%m/%Y")
    assert "Unix seconds" in refusal(column, [1773479107, 1773479108, 1773479107250])
    for form in ("%Q", "%d/%m", "%Y%Y", "dd/mm/yyyy"):
        assert "not a format" in refusal(column, ["x"], date_format=form)


@pytest.mark.parametrize("name", ["Europe/Berlin", "America/Sao_Paulo", "Australia/Lord_Howe", "Pacific/Apia"])
def test_local_times_and_periods_through_clock_changes(name):
    local, epoch = ZoneInfo(name), datetime(1970, 1, 1, tzinfo=UTC)
    walls = [datetime(2011, 1, 1) + timedelta(minutes=47 * step) for step in range(11_500)]
    times = from_local(np.array(walls, "M8[us]").astype(np.int64), name)
    assert times.tolist() == [round(wall.replace(tzinfo=local).timestamp()) * 10**6 for wall in walls]
    assert times[::50].tolist() == [instant(wall, name) for wall in walls[::50]]

    def days(micros):
        return [(epoch + timedelta(microseconds=each)).astimezone(local).date() for each in micros.tolist()]

    ends = periods(times, "day", name)
    assert days(ends) == days(times)
    assert all(after > day for after, day in zip(days(ends + 1), days(times), strict=True))
    assert {day.weekday() for day in days(periods(times, "week", name) + 1)} == {0}


def test_spans_and_other_types():
    assert span("2026-03-29", "Europe/Berlin") == (at(2026, 3, 28, 23), at(2026, 3, 29, 22) - 1)
    assert span(date(2026, 1, 1)) == span(np.datetime64("2026-01-01")) == (at(2026, 1, 1), at(2026, 1, 2) - 1)
    assert span("2024-02") == (at(2024, 2, 1), at(2024, 3, 1) - 1)
    assert span("1880") == span(1880) == (at(1880, 1, 1), at(1881, 1, 1) - 1)
    assert span(datetime(2026, 1, 1, tzinfo=UTC), "Asia/Tokyo") == (at(2026, 1, 1),) * 2
    assert instant(46095) == instant("46095") == at(2026, 3, 14)
    assert periods(np.array([0]), "hour", "Asia/Kolkata").tolist() == [30 * 60 * 10**6 - 1]
    assert [duration(each) for each in ("1.5h", "1h 30m", timedelta(minutes=90))] == [5400 * 10**6] * 3
    for read, bad in ((duration, "0d"), (duration, "7"), (duration, "1M"), (zone, "../x"), (instant, float("nan"))):
        assert str(bad) in refusal(read, bad)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.lists(st.sampled_from([*"0123456789-/.:, TZ+", "2026", "12", "31", "Mar", "pm", "ä", "٣", "9999"])).map("".join)
)
def test_any_text_is_one_time_or_refused(text):
    def outcome(read):
        try:
            return read()
        except InputError:
            return None

    alone = outcome(lambda: [instant(text, "Europe/Berlin")])
    assert alone is None or outcome(lambda: column([text], "Europe/Berlin")) == alone


def test_the_clock_does_not_load_pyarrow():
    script = "import sys, posterity.core.clock as c; c.span('3 May 2026'); print('pyarrow' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
