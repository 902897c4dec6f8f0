"""What `Source` makes of files, frames and records."""

import gzip
import io
import json
import os
import subprocess
import sys
import threading
import zipfile
from datetime import UTC, date, datetime
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import posterity as po
from posterity.core.rows import NO_TIME, varies
from posterity.errors import InputError
from posterity.models.registry import from_spec
from posterity.readers import blocks, delimited, jsons
from posterity.readers.rejects import Rejects
from posterity.readers.source import Source


def at(*fields):
    return round(datetime(*fields, tzinfo=UTC).timestamp() * 1e6)


def gather(source):
    """A source's rows as lists, with its counts."""
    got = SimpleNamespace(source=source, missing=0, rejected=0, value=[], key=[], time=[], id=[], trials=[], event=[])
    for chunk in source.chunks():
        rows = chunk.rows
        got.missing += chunk.missing
        got.rejected += chunk.rejected
        for name in {"value", "trials", "event"} & set(rows.columns):
            getattr(got, name).extend(rows.full(rows.columns[name]).tolist())
        names = rows.names.to_pylist()
        got.key += [names[code] for code in rows.full(rows.keys)]
        got.time += rows.full(rows.times).tolist()
        got.id += rows.ids.to_pylist() if varies(rows.ids) else []
    return got


def reader(folder):
    def read(data, model="normal", *, name="a.csv", timezone="UTC", remembered=None, **options):
        if isinstance(data, str | bytes):
            (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
            data = folder / name
        return gather(Source(data, from_spec(model), options, timezone=timezone, remembered=remembered))

    return read


@pytest.fixture
def read(tmp_path):
    return reader(tmp_path)


@pytest.fixture
def small_blocks(monkeypatch):
    """So that a few hundred rows are many batches."""
    monkeypatch.setattr(blocks, "FIRST_BYTES", 200)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 300)
    monkeypatch.setattr(jsons, "_BLOCK_BYTES", 1200)


def refusal(read, *arguments, **options):
    with pytest.raises(InputError) as caught:
        read(*arguments, **options)
    return str(caught.value)


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


@pytest.mark.parametrize(
    "text",
    [
        "key,value\na,1.5\nb c,2",
        "key,value\r\na,1.5\r\nb c,2\r\n\r\n",
        "key,value\ra,1.5\rb c,2\r",
        '\ufeff"key","value"\n"a","1.5"\n"b c","2"\n',
        'key, value\n"a", "1.5"\n "b c" , 2\n',
        "sep=;\nKEY ; Value\na;1,5\n;\nb c;2\n",
        "key\tvalue\t\na\t1.5\t\nb c\t2\t\n",
        "key|value\na|1.5|\nb c|2|\n",
        "key,value,\na,1.5\nb c,2\n",
        "key    value\na        1.5\nb c        2\n",
        'key value\na 1.5\n"b c" 2\n',
        "Value, by key\nExported,2026-03-01\n\n# a comment\nkey,value\na,1.5\n# another\nb c,2\n",
        "# key,value\na,1.5\nb c,2\n",
        'key,value,note\na,1.5,"two\nlines, ""quoted"""\nb c,2,5" nail\n',
        "key,value,note\na,1.5\nb c,2,x\n",
        'key,value,note\na,1.5,x\nb c,2,"two\nlines"',
        ",key,value\n0,a,$1.50\n1,b c,2 €\n",
        '{"key":"a","value":1.5}\n\n{"Key":"b c","value":"2","more":[{}]}',
        ' [{"key":"a","value":1.5},\n {"key":"b c","value":2}]\n',
        '{\n "key": "a",\n "value": 1.5\n}\n{\n "key": "b c",\n "value": 2\n}\n',
        gzip.compress(b"key,value\na,1.5\n") + gzip.compress(b"b c,2\n"),
        pa.compress(b"key,value\na,1.5\nb c,2\n", "zstd", asbytes=True),
        workbook(notes=[["see next"]], data=[["Title"], [], ["Key", "Value"], ["a", 1.5], [], ["b c", "2"]]),
        {"Key": ["a", " b c"], "value": [1.5, "2"]},
        pd.DataFrame({"key": pd.Categorical(["a", "b c"]), "value": [Decimal("1.5"), 2]}),
        pd.DataFrame({"key": ["a", "b c"], "value": ["1,5", "2"]}).set_index("key"),
        pl.DataFrame({"key": ["a", "b c"], "value": [1.5, 2]}, schema={"key": pl.Categorical, "value": pl.Float32}),
        pa.table({"key": pa.chunked_array([["a"], ["b c"]]), "value": [Decimal("1.5"), Decimal(2)]}),
        np.array([("a", 1.5), ("b c", 2)], [("key", "U3"), ("value", ">f4")]),
        [{"key": "a", "value": 1.5}, {"KEY": "b c", "value": "2"}],
    ],
    ids=lambda text: repr(text)[:50] if isinstance(text, str) else type(text).__name__,
)
def test_one_table_in_many_forms(read, text):
    got = read(text)
    assert (got.key, got.value, got.missing) == (["a", "b c"], [1.5, 2], 0)


@pytest.mark.parametrize(
    ("text", "model", "values"),
    [
        ("", "normal", []),
        ("key,value\n", "normal", []),
        ("[]", "normal", []),
        ("28\n-44\n", "normal", [28, -44]),
        ("measured value\n1,5\n2,25\n", "normal", [1.5, 2.25]),
        ("Readings of 3 March\n\nmass;\n1;\n2;\n", "normal", [1, 2]),
        ("[1, 2.5]", "normal", [1, 2.5]),
        ("H\nT\nh\n", "bernoulli", [1, 0, 1]),
        ("T\nF\nT\n", "bernoulli", [1, 0, 1]),
        ("y\n1\n0\n", "bernoulli", [1, 0]),
        ("success\nTRUE\nfalse\n", "bernoulli", [1, 0]),
        ("success\nfailure\n", "bernoulli", [1, 0]),
        ("positive\n1\n0\n", "diagnostic prevalence=.1 sensitivity=.9 specificity=.9", [0, 1]),
        ("positive\nneutral\n", "categorical categories=positive,neutral", [0, 1]),
        ("count\n3\n", "poisson", [3]),
        ("NA\nnone\neu\n", "categorical categories=EU,NA,none", [1, 2, 0]),
        (workbook(a=[[], [None, "mass"], [None, 1], [None, 2]]), "normal", [1, 2]),
        (range(3), "normal", [0, 1, 2]),
        (np.array([True, False]), "bernoulli", [1, 0]),
        (pd.Series([1, None, 0], dtype="Int64"), "bernoulli", [1, 0]),
        (pl.Series(["yes", "no"]), "bernoulli", [1, 0]),
    ],
)
def test_a_single_column(read, text, model, values):
    assert read(text, model).value == values


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.234,5", "1.234", "-0,25"], [1234.5, 1234, -0.25]),
        (["1,234.5", "1,234", "1e3"], [1234.5, 1234, 1000]),
        (["1\u202f234,5", "1'000", "−2", "(3,5)"], [1234.5, 1000, -2, -3.5]),
        (["-$1,234.50", "$-2", "EUR 3", "1,00,000"], [-1234.5, -2, 3, 100_000]),
        (["0,123", "1,234"], [0.123, 1.234]),
        (["0.1", "5e-324", "1.7976931348623157e308"], [0.1, 5e-324, 1.7976931348623157e308]),
    ],
)
def test_numbers(read, cells, values):
    assert read("value;key\n" + "".join(f"{cell};a\n" for cell in cells)).value == values


@pytest.mark.parametrize("cell", ["1_000", "inf", "1e999", "0x10", "12%", "1.2.3", "1 2", "١٢", "--1", "1,23,4"])
def test_what_is_no_number(read, cell):
    assert f'line 3, column "value": "{cell}"' in refusal(read, f"value;key\n1;a\n{cell};a\n")


def test_an_ambiguous_number_is_refused_unless_something_settles_it(read):
    message = refusal(read, "key;value\na;7\na;1.234\n")
    assert 'line 3, column "value": "1.234" may be 1.234 or 1234' in message
    assert "decimal=" in refusal(read, 'key,value\na,"1,234"\n')
    assert "decimal=" in refusal(read, "1,5\n2,5\n")
    assert read("1,5\n2,5\n", decimal=",").value == [1.5, 2.5]
    assert read("key;value\na;1.234\n", decimal=",").value == [1234]
    assert read("key,value\na,1.234\n").value == [1.234]
    assert read('value,trials\n5,"1,234"\n', "bernoulli").trials == [1234]
    assert "1.234" in refusal(read, "key,value\na,1.234\n", "poisson")


def test_a_late_row_settles_the_whole_column(read, small_blocks):
    got = read("time;value\n" + "01/02/2026;1.234\n" * 300 + "01/13/2026;1.234,5\n")
    assert got.value == [1234] * 300 + [1234.5]
    assert got.time == [at(2026, 1, 2)] * 300 + [at(2026, 1, 13)]
    assert read("key,value\n" + "a,1.234\n" * 300 + 'a,"2,5"\n').value == [1234] * 300 + [2.5]


def test_later_blocks_may_differ_from_the_first(read, small_blocks):
    got = read("time,value\n" + "2026-03-01 10:00,1\n" * 200 + "2026-03-01T10:00+01:00,yes\n,NA\n", "bernoulli")
    assert (got.value, got.time[-2:], got.missing) == ([1] * 201, [at(2026, 3, 1, 10), at(2026, 3, 1, 9)], 1)
    got = read('{"value": 1}\n' * 500 + '{"value": 2.6, "Key": 7}\n')
    assert (got.value[-2:], got.key[-2:]) == ([1, 2.6], ["", "7"])


def test_a_column_keeps_one_convention(read):
    assert 'line 3, column "time": "01/14/2026"' in refusal(read, "time,value\n13/01/2026,1\n01/14/2026,1\n")
    assert 'line 4, column "value": "3,5" has a decimal comma' in refusal(read, "value;key\n1.5;a\n2.5;a\n3,5;a\n")


def test_keys_and_ids_are_text(read):
    got = read("key,id,value\n007,01,1\n7,1,1\nNA,NA,1\nSu\u0308d,x,1\n Süd\u00a0, y ,1\n", id="id")
    assert (got.key, got.id) == (["007", "7", "NA", "Süd", "Süd"], ["01", "1", "NA", "x", "y"])
    assert read("id,value\n1,1\n").id == []
    ids = [str(10**20 + n) for n in range(99)]
    assert read("".join(f'{{"id": {each}, "value": 1}}\n' for each in ids), id="id").id == ids
    assert read(pd.DataFrame({"key": [7, None], "value": [1, 2]})).key == ["7", ""]


def test_missing_values(read):
    text = "key,value\na,1\na,\n,\nb,NA\n\nb, n/a \nb,#N/A\nb,-\nb,NaN\n"
    assert (read(text).value, read(text).missing) == ([1], 6)
    assert (read(text, missing=0).value, read(text, missing="0").missing) == ([1] + [0] * 6, 0)
    assert read({"value": np.array([1, np.nan])}).missing == read('value\n1\n  \n""\n').missing == 1
    assert 'column "trials": "" is blank' in refusal(read, "value,trials\n1,\n", "bernoulli")
    assert "trials" in refusal(read, pd.DataFrame({"value": [1, 1], "trials": [2, None]}), "bernoulli")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Title\n\nkey,value\na,1\n\nb,maybe\n", 'a.csv, line 6, column "value": "maybe" is not 0/1'),
        ('note,value\r\n"a\r\nb",1\r\nc,2\r\n', 'line 4, column "value": "2"'),
        ("key,value\ra,1\r\rb,2\r", "line 4"),
        ('value,note\n1,fine\n0,"never closed\n1,lost\n', "line 3"),
        ('value,note\n0,"never closed\n1,lost\n1,"fine\n', "line 2"),
        ("key,value\na,1\na,1,0\na,1\n", "line 3"),
        ("key,value\na,1\nb\n", "line 3"),
        ("value,note\n1,\n1,000,\n0,\n", "line 3"),
        ("key,value\na,1\n ,1\n", 'line 3, column "key"'),
        ("key,value\na\0b,1\n", "line 2"),
        ("key,value\n" + "k" * 1001 + ",1\n", "1,000"),
        ("value,Value\n1,1\n", "2 columns"),
        ("key,outcome\na,1\n", 'value=: "key", "outcome"'),
        ("a,1\nb,0\n", "no header"),
        ("flip\nmaybe\n1\n", "line 2"),
        ('{"value":1}\n\n{"value":\n', "line 3"),
        ('{"value":1,"value":0}\n', "twice"),
        ('{"value":1,"key":[1]}\n', "single value"),
        ('[{"value":1},\n{"value":7}]', "line 2"),
        ('[{"value":1},', "never closed"),
        (b"key,value\na,1\nS\xfcd,1\n", "line 3: this is not UTF-8"),
        ("key,value\na,1\n".encode("utf-16"), "encoding="),
        ("key,value\na,1\n".encode("utf-16-le"), "encoding="),
        (gzip.compress(b"value\n" + b"1\n" * 100)[:-9], "can't be read"),
        (b"PAR1\x15\0\0", "Parquet"),
        (b"PK\3\4junk", "xlsx"),
        (workbook(a=[["value"], [1]], b=[["value"], [0]]), "sheet="),
        (workbook(a=[["value"], [1], [], ["#DIV/0!"]]), "row 4"),
        (workbook(a=[["value"], [1], ["=A2"]]), 'row 3, column "value": "=A2"'),
        ("[1, 0, 7]", "item 3"),
        ("#\n" * 1000 + "value\n1\n", "first 1,000 rows"),
        ("group,size,7d_rate\na,1,1\nb,2,0\n", '"7d_rate"'),
        ({"value": [1], "key": []}, "length"),
        (np.ones((2, 2)), "shape"),
        (5, "can't be fed"),
    ],
    ids=lambda each: each[:40] if isinstance(each, str) else type(each).__name__,
)
def test_refusals_say_what_and_where(read, text, expected):
    assert expected in refusal(read, text, "bernoulli")


def test_lines_are_counted_through_many_blocks(read, small_blocks):
    text = "Title\nnote,value\n" + '"a\nb",1\n\nc,0\n' * 200 + "d,maybe\n"
    assert "line 803," in refusal(read, text, "bernoulli")


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: gzip.compress(b"value\n" + b"1" * 2**25, 1), "16 MiB"),
        (lambda: "value" + ",x" * 20_000 + "\n", "16,384"),
        (lambda: '{"value":1,"x":' + "[" * 65 + "]" * 65 + "}", "deeper"),
        (lambda: '{"value":1}\n' * 6000 + '{"value":1,"x":' + "[" * 10**5 + "]" * 10**5 + "}\n", "deeper"),
        (lambda: "[" * 10**5, "deeper"),
    ],
)
def test_limits(read, make, expected):
    assert expected in refusal(read, make())


def test_a_workbook_that_unpacks_too_far_is_refused(read):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(65 * 2**20))
    assert "unpacks" in refusal(read, file.getvalue())


@pytest.mark.parametrize("last", ["Total,,9", "GRAND TOTAL:,x,1", ",,7", "Summe,,7\nAverage,,3.5", "All sites,x,7"])
def test_totals_are_refused(read, last):
    assert "line 4" in refusal(read, f"site,note,value\na,p,3\nb,q,4\n{last}\n\n")


def test_totals_are_found_far_down_and_above_blank_rows(read, small_blocks):
    assert "line 502" in refusal(read, "site,value\n" + "a,1\n" * 500 + ",500\n")
    assert "line 4" in refusal(read, "site,value\na,1\nb,3\nTotal,4\n" + ",\n" * 1000)
    assert "line 4" in refusal(read, "site,key,value\nx,a,1\nx,b,3\nTotal,a,1\nTotal,b,3\n")


@pytest.mark.parametrize("label", ["", "All", "Both"])
@pytest.mark.parametrize("first", [True, False])
def test_unlabelled_totals_are_found_wherever_the_batches_end(read, small_blocks, label, first):
    for size in range(3, 90):
        data, totals = "a,1,5\n" * size, f"{label},{size},{5 * size}\n"
        text = "site,value,trials\n" + (totals + data if first else data + totals) + ",,\n" * (size % 2 * 3)
        said = refusal(read, text, "bernoulli")
        assert f"line {2 if first else size + 2}:" in said and "totals" in said
        if "Take it out" in said:  # it showed only after its batch had been read
            assert refusal(read, text, "bernoulli", rejects=Rejects()) == said
        else:
            assert read(text, "bernoulli", rejects=Rejects()).value == [1] * size
        assert len(read(text, "bernoulli", keep_totals=True).value) == size + 1


def test_a_blank_label_at_the_other_end_does_not_hide_totals(read):
    assert "line 1002:" in refusal(read, "site,value\n,1\n" + "a,1\n" * 999 + ",1000\n")
    assert "line 2:" in refusal(read, "site,value\n,1000\n" + "a,1\n" * 999 + ",1\n")


def test_one_success_that_equals_the_only_other_is_no_total(read, small_blocks):
    for text in (",1\n" + "a,0\n" * 500 + "a,1\n", "a,1\n" + "a,0\n" * 500 + ",1\n"):
        assert sum(read("site,value\n" + text, "bernoulli").value) == 2


def test_totals_that_lack_a_time_are_called_totals(read):
    assert "totals" in refusal(read, "time,value\n2026-03-01,1\nTotal,1\n")


def test_what_only_resembles_totals_is_data(read):
    assert read("key,value\na,1\nb,2\nc,3\n").value == [1, 2, 3]
    assert read("key,value\ntotal,1\nb,5\ntotal,3\n", keep_totals=True).value == [1, 5, 3]
    assert read("key,value\na,1\nTotal Wine,5\n").value == [1, 5]
    assert read("key,value\na,1\nb,2\nTotal,3\n", where="key=a").value == [1]


def test_labels(read):
    assert read("value\nWon\nlost\n won\nNA\n", "bernoulli", success="won").value == [1, 0, 1]
    assert 'line 2, column "value": "lsot"' in refusal(read, "value\nlsot\nlost\nlost\n", "bernoulli", success="won")
    assert read("g,value\nb,x\na,lost\n", "bernoulli", success="won", where={"g": "A"}).value == [0]
    assert read("lost\nwon\nlost\n", "bernoulli", success="won").value == [0, 1, 0]
    assert "header" in refusal(read, "lost\nwon\n", "bernoulli", success="won")
    got = read("time,status\n5,2.0\n6,1\n7,0\n", "exponential", value="time", event="status=2")
    assert (got.value, got.event, got.time) == ([5, 6, 7], [1, 0, 0], [NO_TIME] * 3)
    assert "daed" in refusal(read, "value,s\n1,dead\n1,alive\n", "exponential", event="s=daed")


def test_options_for_a_whole_file(read):
    got = read("key,time,value\na,x,1\n", as_key=" k ", as_time="2026-03-01", timezone="Europe/Berlin")
    assert (got.key, got.time, got.source.timed) == (["k"], [at(2026, 2, 28, 23)], True)
    assert read("#1,1\nb,2\n", value="2", key="1").key == ["#1", "b"]
    assert read("a,lost\nb,won\nc,lost\n", "bernoulli", value="2", success="won").value == [0, 1, 0]
    assert read("key,value\nSüd,1\n".encode("cp1252"), encoding="cp1252").key == ["Süd"]
    assert read("key,value\nSüd,1\n".encode("utf-16"), encoding="utf-16").key == ["Süd"]
    assert read(workbook(a=[["value"], [1]], b=[["value"], [2]]), sheet="B").value == [2]
    for options in ({"encoding": "zlib"}, {"trials": "value"}, {"where": "x"}, {"as_key": " "}, {"missing": "x"}):
        assert refusal(read, "value\n1\n", **options)


def test_typed_times(read, tmp_path):
    moment = datetime(2026, 3, 1, 10)
    expected = [at(2026, 3, 1, 9)]
    pq.write_table(pa.table({"time": [moment], "value": [1]}), tmp_path / "a.parquet")
    for data in (
        tmp_path / "a.parquet",
        workbook(a=[["time", "value"], [moment, 1]]),
        pd.DataFrame({"time": [pd.Timestamp("2026-03-01 04:00", tz="America/New_York")], "value": [1]}),
        {"time": np.array([moment], "M8[ns]"), "value": [1]},
        {"time": [expected[0] // 1000], "value": [1]},
    ):
        assert read(data, timezone="Europe/Berlin").time == expected
    assert read(pl.DataFrame({"time": [date(2026, 3, 1)], "value": [1]})).time == [at(2026, 3, 1)]
    assert read({"time": [moment, "01/02/26"], "value": [1, 1]}, date_format="%d/%m/%y").time[1] == at(2026, 2, 1)


def test_memory(read):
    header = "Day;Arm;Result;Site\n"
    options = {"value": "result", "key": "arm", "time": "day", "success": "won", "where": ["site=x"]}
    monday = read(header + "13/01/2026;a;won;x\n14/01/2026;a;lost;x\n", "bernoulli", **options).source
    memory = json.loads(json.dumps(monday.memory()))
    got = read(header + "01/02/2026;b;lost;x\n01/02/2026;b;won;y\n", "bernoulli", remembered=memory)
    assert (got.key, got.value, got.time) == (["b"], [0], [at(2026, 2, 1)])
    assert all(word in got.source.reused for word in ("result", "--success", "--where", "day first"))
    assert (got.source.identity, got.source.memory()) == (monday.identity, memory)
    got = read(header + "01/02/2026;b;won;x\n01/13/2026;b;won;x\n", "bernoulli", remembered=memory)
    assert got.time == [at(2026, 1, 2), at(2026, 1, 13)]
    assert "third label" in refusal(read, header + "2026-01-01;b;1;x\n", "bernoulli", remembered=memory)
    got = read("value\n1\n", "bernoulli", remembered=memory)
    assert (got.value, "not reused" in got.source.reused) == ([1], True)
    assert "date_format=" in refusal(read, header + "01/02/2026;b;won;x\n", "bernoulli", remembered=memory, **options)


@pytest.mark.parametrize(
    ("form", "first", "second"), [("%m/%d/%Y", "01/02/2026", "03-04-2026"), ("%Y-%d-%m", "2026-02-01", "2026-04-03")]
)
def test_a_date_format_is_remembered(read, form, first, second):
    memory = read(f"time,value\n{first},1\n", date_format=form).source.memory()
    assert read(f"time,value\n{second},1\n", remembered=memory).time == [at(2026, 3, 4)]
    assert read("time,value\n2026-03-13,1\n", remembered=memory).time == [at(2026, 3, 13)]


def test_rejects_are_written_once_and_inert(read, tmp_path):
    path = tmp_path / "bad.csv"
    with Rejects(path) as rejects:
        got = read('key,value\n=a,x\nb,1\nc,"2\nd,3\n', rejects=rejects)
        assert (got.value, got.rejected, gather(got.source).value) == ([1, 3], 2, [1, 3])
    written = pd.read_csv(path)
    assert (written["line"].tolist(), written["row"].tolist()) == ([2, 4], ["'=a,x", 'c,"2'])
    with Rejects(path) as rejects:
        assert "being fed" in refusal(read, path, rejects=rejects)
    assert pd.read_csv(path).empty
    with pytest.raises(InputError, match="overwrite"), Rejects(tmp_path / "a.csv"):
        pass


def test_records_may_differ(read):
    rejects = Rejects()
    records = [{"value": "yes"}, {"value": 2, "trials": "3", "key": 7, "id": 1, "time": "2026-03-01"}, {"value": 5}, 0]
    got = read(records, "bernoulli", id="id", rejects=rejects)
    assert (got.value, got.trials, got.key, got.id) == ([1, 2, 0], [1, 3, 1], ["", "7", ""], [None, "1", None])
    assert (got.time, [position for position, _ in rejects.rows]) == ([NO_TIME, at(2026, 3, 1), NO_TIME], [3])
    assert read([{"value": 1}], id="id").id == []


def test_only_the_stated_size_is_read(tmp_path):
    (tmp_path / "a.csv").write_text("value\n1\n2\n")
    assert gather(Source(tmp_path / "a.csv", from_spec("normal"), {}, size=8)).value == [1]


@pytest.mark.parametrize(
    "lines", [(b"1\n", b"0\n"), (b"key,value\r\na,1\r\n", b"a,0\r\n"), (b'{"value":1}\n', b'{"value":0}\n')]
)
def test_a_pipe_yields_each_line_without_waiting_for_more(lines):
    out, into = os.pipe()
    stop = threading.Event()
    with open(out, "rb") as pipe, open(into, "wb", buffering=0) as writer:
        writer.write(lines[0])
        chunks = Source(pipe, from_spec("bernoulli"), {}, stop=stop).chunks()
        assert next(chunks).rows.columns["value"].tolist() == [1]
        writer.write(lines[1] + lines[1][:-1])
        assert next(chunks).rows.columns["value"].tolist() == [0]
        stop.set()
        assert list(chunks) == []  # half a line is no observation


@pytest.mark.parametrize("stream", [io.StringIO("1\n0\nmaybe\n1\n"), io.BytesIO(b"1\n0\n\xff\n1\n")])
def test_a_pipe_yields_what_came_before_a_bad_line(stream):
    chunks = Source(stream, from_spec("bernoulli"), {}).chunks()
    assert next(chunks).rows.size == 2
    with pytest.raises(InputError, match="line 3"):
        next(chunks)


def test_reading_text_does_not_import_pandas(tmp_path):
    (tmp_path / "a.csv").write_text("time;key;value\n13.01.2026;ü;1.234,5\n14.01.2026;b;NA\n")
    script = (
        "import sys; from posterity.readers.source import Source; from posterity.models.registry import from_spec\n"
        "print(sum(c.rows.size for c in Source('a.csv', from_spec('normal'), {}).chunks()), 'pandas' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "1 False\n"


def fed(store, name, path, **options):
    change = store.feed(name, path, model="normal", **options)
    return change.added, store[name].export().drop(["commit", "time"]).to_pydict()


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("odd", ["plain", "a}, {b", 'quote"d', {"nested": [1]}])
def test_a_long_json_array_reads_as_its_lines_do(store, tmp_path, monkeypatch, indent, odd):
    monkeypatch.setattr("posterity.readers.blocks.FIRST_BYTES", 2000)
    monkeypatch.setattr("posterity.readers.jsons._BLOCK_BYTES", 40_000)
    records = [{"key": f"é{n % 7}", "value": n / 7, "note": odd if n == 1500 else "x"} for n in range(3000)]
    (tmp_path / "a.json").write_text(json.dumps(records, indent=indent, ensure_ascii=False), "utf-8")
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, records)))
    assert fed(store, "array", tmp_path / "a.json") == fed(store, "lines", tmp_path / "a.jsonl")
    records[2500]["value"] = "many"
    (tmp_path / "b.json").write_text(json.dumps(records, indent=indent))
    place = f"line {12506 if isinstance(odd, dict) else 12502}" if indent else "item 2501"
    with pytest.raises(po.InputError, match=f'{place}, column "value": "many"'):
        fed(store, "bad", tmp_path / "b.json")


def test_aligned_columns_keep_single_spaces_and_true_line_numbers(store, tmp_path):
    (path := tmp_path / "a.txt").write_text("key       value\n  New York   1.5  \r\nRome\t2\n   \nRome    x\n")
    with pytest.raises(po.InputError, match="line 5"):
        fed(store, "s", path)
    path.write_text("key       value\n  New York   1.5  \r\nRome\t2\n")
    found = fed(store, "s", path)[1]
    assert (found["key"], found["value"]) == (["New York", "Rome"], [1.5, 2])


@pytest.mark.parametrize(("odd", "values", "missing"), [(None, [], 1), (7, [7], 0)])
def test_an_item_that_is_no_record_may_come_late_in_a_long_array(read, monkeypatch, odd, values, missing):
    monkeypatch.setattr("posterity.readers.blocks.FIRST_BYTES", 2000)
    got = read(json.dumps([{"value": 1}] * 900 + [odd] + [{"value": 2}] * 900), name="a.json")
    assert (got.value, got.missing) == ([1] * 900 + values + [2] * 900, missing)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("loss\nwin\nNA\nwin\n", {}),
        ("loss\n", {}),
        ("draw\nwin\n", {}),
        ("a,loss\nb,win\nb,NA\n", {"key": "1", "value": "2"}),
    ],
)
def test_a_first_line_that_may_be_a_failure_is_not_dropped_as_a_header(read, text, options):
    assert "header or a failure" in refusal(read, text, "bernoulli", success="win", **options)


@pytest.mark.parametrize(
    ("text", "options", "keys"),
    [
        ("key,1,2\na,5,6\nb,7,8\n", {"value": "2"}, ["a", "b"]),
        ("a,6,2\nb,8,2\n", {"key": "1", "value": "2"}, ["a", "b"]),
        ('"key" "value"\n"1" "a" 6\n"2" "b" 8\n', {}, ["a", "b"]),
        ('"key","value","w"\n"1","6","9",\n"2","8","9",\n', {}, ["1", "2"]),
        ("key  value\n---  -----\na    6\nb    8\n", {}, ["a", "b"]),
        ("| key | value |\n|:---|---:|\n| a | 6 |\n| b | 8 |\n", {}, ["a", "b"]),
        ("Test scores\nresult\n6\n8\n", {}, ["", ""]),
        ("₹6\n₹8\n", {}, ["", ""]),
        ("7-day retention\n6\n8\n", {}, ["", ""]),
        ("=== 2026 results ===\n\nscore\n6\n8\n", {}, ["", ""]),
    ],
)
def test_headers_that_look_like_data(read, text, options, keys):
    got = read(text, **options)
    assert (got.value, got.key) == ([6, 8], keys)


@pytest.mark.parametrize("first", ["12.5 mmHg", "3 deaths", "<5", "~12", "ca. 12\nca. 7.5"])
def test_a_first_value_that_cannot_be_read_is_no_header(read, first):
    assert "line 1" in refusal(read, f"{first}\n3\n4\n")


def test_outcomes_without_a_header_and_a_header_above_successes_alone(read):
    assert read("F\nT\nT\n", "bernoulli").value == [0, 1, 1]
    assert read("outcome\nwon\nwon\n", "bernoulli", success="won").value == [1, 1]


def test_totals_that_are_named_as_both(read):
    assert "total" in refusal(read, "key,value,trials\na,1,10\nb,2,10\nBoth,3,20", "bernoulli")


@pytest.mark.parametrize(
    "text",
    [
        "value 3 5 4 6 2  20",
        "key,value,trials A,10,100 B,20,200 C,30,300",
        "key,value,trials drug,3,20 diet,4,20 both,7,20",
    ],
)
def test_round_numbers_that_happen_to_add_up_are_observations(read, text):
    assert (
        len(read(text.replace(" ", "\n"), "bernoulli" if "trials" in text else "normal").value) == len(text.split()) - 1
    )


def test_options_that_are_not_reused_are_reported(read):
    memory = read("user,site,value\n1,n,1\n", id="user", where="site=n").source.memory()
    assert 'no column "user"' in read("site,value\ns,1\n", remembered=memory).source.reused


def test_a_remembered_decimal_comma_makes_one_column(read):
    memory = read("1,5\n2,5\n", decimal=",").source.memory()
    assert read("3,5\n4,5\n", remembered=memory).value == [3.5, 4.5]


def test_pandas_periods_and_a_series_with_its_index(read, tmp_path):
    frame = pd.DataFrame({"time": pd.period_range("2026-01-01", periods=2, freq="D"), "value": [1, 2]})
    assert read(frame).time == read(frame.set_index("time").value).time == [at(2026, 1, 1), at(2026, 1, 2)]
    frame.to_parquet(tmp_path / "a.parquet")
    assert "pandas periods" in refusal(read, tmp_path / "a.parquet")


def test_a_date_cell_matches_its_date(read):
    rows = [[datetime(2026, 1, 1), 1], [datetime(2026, 1, 2), 2]]
    for data in workbook(s=[["day", "value"], *rows]), pd.DataFrame(rows, columns=["day", "value"]):
        assert read(data, name="a.xlsx", where="day=2026-01-02").value == [2]
        assert read(data, name="a.xlsx", key="day").key == ["2026-01-01", "2026-01-02"]


def test_an_array_with_a_record_on_each_line_is_parsed_in_bulk(store, tmp_path, monkeypatch):
    monkeypatch.setattr("posterity.readers.blocks.FIRST_BYTES", 2000)
    slowly, item = [], jsons._item
    monkeypatch.setattr(jsons, "_item", lambda text, start: slowly.append(start) or item(text, start))
    (path := tmp_path / "a.json").write_text(
        "[" + ",\n ".join(json.dumps({"value": n, "more": {"note": "x" * 50}}) for n in range(50_000)) + "]"
    )
    assert fed(store, "s", path)[1]["value"] == list(range(50_000))
    assert len(slowly) < 10_000


@pytest.mark.parametrize("rows", ["value 1e9 1 -2 -2 3 1e9", "time,value 2020,5 2021,6 2022,7 2023,8 2024,9 2025,35"])
def test_a_last_row_that_equals_the_sum_by_chance_is_an_observation(store, tmp_path, rows):
    (path := tmp_path / "a.csv").write_text(rows.replace(" ", "\n"))
    assert fed(store, "s", path)[0] == 6


def test_keys_that_differ_only_in_case_are_kept_apart_and_pointed_out(store):
    change = store.feed("s", {"key": ["control", "b", "Control"], "value": [1, 2, 3]}, model="normal")
    assert list(store["s"].posteriors().keys) == ["control", "b", "Control"]
    assert '"control" and "Control"' in change.notes[0]
