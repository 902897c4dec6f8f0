"""Files as other programs export them, and the options that say how they are laid out."""

import io
import json
import sqlite3
import zipfile
from contextlib import closing
from datetime import datetime

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sqlalchemy
import xlsxwriter
from readers.test_reading import at, read, refusal, small_blocks, workbook  # noqa: F401

import posterity as po
from posterity.readers.rejects import Rejects

# ruff: noqa: F811


@pytest.mark.parametrize(("form", "cell"), [("%Y%m%d%H", "2026030109"), ("%Y%m%d%H%M", "202603010900")])
def test_a_date_and_a_time_run_together(read, form, cell):
    text = f"time,value\n{cell},1\n{cell},2\n"
    for data in (text, text + "2026039909" + cell[10:] + ",3\n", {"time": [int(cell)], "value": [1]}):
        assert f'date_format="{form}"' in refusal(read, data)
    got = read(text, date_format=form)
    assert got.time == read(text, remembered=got.source.memory()).time == [at(2026, 3, 1, 9)] * 2
    assert read("time,value\n2026030109,1\n2026030199,1\n2026030198,1\n").time[0] == 2026030109 * 10**6


@pytest.mark.parametrize(
    "rows",
    [
        "Total,x,99 a,x,3 b,x,4",
        "a,x,3 Subtotal,x,3 b,x,4 Subtotal,x,4",
        "a,x,3 a,Total,3 b,x,4 b,Total,4",
        "a,x,3 a-Total,,3 b,x,4",
        ",,7 a,x,3 b,x,4",
        "Average,x,3.5 a,x,3 b,x,4",
    ],
)
def test_totals_anywhere(read, rows):
    text = "site,kind,value\n" + rows.replace(" ", "\n")
    assert all(word in refusal(read, text) for word in ("totals", "rejects="))
    assert read(text, rejects=Rejects()).value == [3, 4]
    assert len(read(text, keep_totals=True).value) == len(rows.split())


def test_totals_in_frames_and_sheets_and_what_is_none(read):
    assert "totals" in refusal(read, pd.DataFrame({"value": [9, 3, 4]}, index=["Total", "a", "b"]))
    assert "totals" in refusal(read, workbook(a=[["site", "value"], ["Total", 9], ["a", 3]]))
    assert read("site,value\nTotal,7\na,3\n", where="site=total").value == [7]
    assert read("key,value\naverage,1\ngood,2\naverage,4\n").value == [1, 2, 4]


def test_a_number_names_a_column_only_without_a_header(read):
    text = "batch,defects\nb1,1\nb2,0\n"
    assert "as_trials=2" in refusal(read, text, "bernoulli", value="defects", trials="2")
    assert '"#2"' in refusal(read, text, value="2")
    assert read(text, value="#2", key="#1").key == ["b1", "b2"]
    assert read("country,2024,2025\nFR,1,2\n", value=2025).value == [2]
    sheet = workbook(a=[["a", "b", "c"], [1, 3], [4, 5, 6], [7, 8, 9]])
    assert '"#3"' in refusal(read, sheet, value=3)
    assert read(sheet, value="#3").value == [6, 9]
    assert read(workbook(a=[[1, 2, 3], [4, 5, 6]]), value=3).value == [3, 6]
    assert "one name" in refusal(read, text, key=["batch", "defects"])
    assert "Two columns" in refusal(read, text, value="defects", column="value=batch")


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("between", ["\n", "\n# Events\n", "Events\n", ",\n"])
@pytest.mark.parametrize("header", ["Event name,7 day count", "Channel,value"])
def test_a_second_table_is_refused(read, between, header):
    for size in (2, 21, 22, 23):
        text = "Channel,value\n" + "Direct,3\n" * size + f"{between}{header}\n" + "scroll,400\n" * 50
        assert "second table" in refusal(read, text, rejects=Rejects())


def test_a_second_table_without_a_gap_and_files_joined_end_to_end(read):
    assert "second table" in refusal(read, "n,value\n1,2\nDay,Clicks\n3,4\n", rejects=Rejects())
    assert read("n,value\n1,2\nn,value\n3,4\n", rejects=Rejects()).value == [2, 4]


def test_a_filter_does_not_hide_a_second_table(read):
    assert "second table" in refusal(read, "site,value\na,1\n\nPlace,Clicks\na,400\n", where="site=a")


def test_rejects_are_advised_only_for_slips(read):
    assert "rejects=" in refusal(read, "key,value\na,1\na,maybe\na,0\n", "bernoulli")
    assert "rejects=" in refusal(read, "key,value\na,1\nkey,value\na,0\n", "bernoulli")
    assert "rejects=" not in refusal(read, "key,value\na,0\na,won\na,0\na,won\n", "bernoulli")
    assert "rejects=" not in refusal(read, "key,value\na,1\nEvent,Count\nscroll,400\n")
    assert read("key,value\na,1\n\nSource,the survey\n", rejects=Rejects()).value == [1]
    assert read("key,value\na,1\n\na,oops\n\na,2\n", rejects=Rejects()).value == [1, 2]


def test_formulas_that_their_writer_left_at_zero(read):
    def book(*rows):
        with xlsxwriter.Workbook(file := io.BytesIO()) as made:
            sheet = made.add_worksheet()
            for line, row in enumerate([("value",), *rows]):
                sheet.write(line, 0, *row)
        return file.getvalue()

    message = refusal(read, book((0,), ("=1+2",)))
    assert ('row 3, column "value": "=1+2"' in message, "rejects" in message) == (True, False)
    assert read(book((0,), ("=1+2", None, 3))).value == [0, 3]


def test_a_row_of_millions_of_cells_is_refused(read):
    plain, file = zipfile.ZipFile(io.BytesIO(workbook(a=[["value"], [1]]))), io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for part in plain.namelist():
            archive.writestr(part, plain.read(part).replace(b"</row>", b"<c/>" * 10**6 + b"</row>", 1))
    assert "16,384 columns" in refusal(read, file.getvalue())


def test_int96_times_are_utc_and_may_be_far_off(read, tmp_path):
    table = pa.table({"time": [datetime(2026, 3, 1, 9), datetime(1500, 1, 1)], "value": [1, 2]})
    pq.write_table(table, path := tmp_path / "a.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    assert read(path, timezone="Asia/Tokyo").time == [at(2026, 3, 1, 9), at(1500, 1, 1)]


@pytest.mark.parametrize("categorical", [False, True])
def test_periods_and_intervals_never_show_their_storage(read, tmp_path, categorical):
    years, bins = pd.period_range("2026", periods=2, freq="Y"), pd.interval_range(0, 2)
    frame = pd.DataFrame({"year": years, "bin": bins}).astype("category" if categorical else {}).assign(value=1)
    got = read(frame, time="year", key="bin")
    assert (got.time, got.key) == ([at(2026, 1, 1), at(2027, 1, 1)], ["(0, 1]", "(1, 2]"])
    pq.write_table(table := pa.table(frame.assign(year=years, bin=bins)), path := tmp_path / "a.parquet")
    if categorical:
        coded = {name: pa.DictionaryArray.from_arrays([0, 1], table[name].chunk(0)) for name in ("year", "bin")}
        table = pa.table(coded | {"value": [1, 1]})
    for data, column in ((table, "year"), (table, "bin"), (path, "year"), (path, "bin")):
        assert "pandas periods" in refusal(read, data, key=column)
        assert read(data).value == [1, 1]


@pytest.mark.parametrize(
    "text",
    [
        '"key"\t"value"\n"north bed"\t"a"\t5.5\n"south bed"\t"b c"\t6\n',
        '"key" "value"\n"north bed" "a" 5.5\n"south bed" "b c" 6\n',
        "key\tvalue\nnorth\ta\t5.5\nsouth\tb c\t6\n",
        " key | value \n-----+-------\n a   |   5.5\n b c |     6\n(2 rows)\n\n",
        "+-----+-------+\n| key | value |\n+-----+-------+\n| a   |   5.5 |\n| b c |     6 |\n+-----+-------+\n"
        "2 rows in set (0.00 sec)\n",
        "┌─────┬───────┐\n│ key │ value │\n├─────┼───────┤\n│ a   │ 5.5   │\n│ b c │ 6     │\n└─────┴───────┘\n",
        "key  value\n---  -----\na    5.5  \nb c  6    \n",
        "Time,key,Time,value\nx,a,y,5.5\nx,b c,y,6\n",
        pd.DataFrame({"odd": pd.arrays.SparseArray([0, 1]), "z": [1j, 2j], "key": ["a", "b c"], "value": [5.5, 6]}),
        pl.DataFrame({"odd": pl.Series([[1], [2]], dtype=pl.List(pl.Int128)), "key": ["a", "b c"], "value": [5.5, 6]}),
    ],
    ids=range(10),
)
def test_what_other_programs_print(read, text):
    got = read(text)
    assert (got.key, got.value, got.missing) == (["a", "b c"], [5.5, 6], 0)


@pytest.mark.parametrize(
    "text",
    [
        " n \n---\n 5\n 6\n(2 rows)\n",
        "+---+\n| n |\n+---+\n| 5 |\n| 6 |\n+---+\n",
        "n\n-----\n5\n6\n",
        '"n"\n"a" 5\n"b" 6\n',
    ],
)
def test_a_printed_table_of_one_column(read, text):
    for got in (read(text), read(text, value="n")):
        assert (got.value, got.missing) == ([5, 6], 0)


def test_constants_and_failures(read):
    text = "key,heads,tails\na,6,4\n,,\nb,0,7\n"
    assert read(text, "bernoulli", value="heads", failures="tails").trials == [10, 7]
    assert '"tails": "-1"' in refusal(read, text + "c,0,-1\n", "bernoulli", value="heads", failures="tails")
    got = read(text, "bernoulli", value="heads", as_trials=8)
    assert got.trials == read(text, "bernoulli", remembered=got.source.memory()).trials == [8, 8]
    got = read(text, "bernoulli", as_value="yes")
    assert (got.value, got.key) == ([1, 1], ["a", "b"])
    assert "header=" in refusal(read, "ann\nbob\n", "bernoulli", as_value=1)
    assert [len(read("ann\nbob\n", "bernoulli", as_value=1, header=each).value) for each in (1, "none")] == [1, 2]
    for options in ({"trials": "tails"}, {"as_trials": 9}):
        assert "not both" in refusal(read, text, "bernoulli", value="heads", failures="tails", **options)


@pytest.mark.usefixtures("small_blocks")
def test_several_columns_of_values(read):
    text, options = "key,one,two\n" + "a,T,T\nb,,T\n" * 40 + "c,F,T\n", {"value": ["one", "two"]}
    got = read(text, "bernoulli", **options)
    assert (got.value, got.key[:3], got.missing) == ([1] * 120 + [0, 1], ["a", "a", "b"], 40)
    assert read(text, "bernoulli", remembered=got.source.memory()).value == got.value
    assert 'line 83, column "two": "x"' in refusal(read, text + "d,T,x\n", "bernoulli", **options)
    got = read(text + "d,T,x\n", "bernoulli", rejects=(rejects := Rejects()), **options)
    assert (len(got.value), got.rejected, len(rejects.rows)) == (122, 1, 1)
    assert read(pa.table({"one": [1, 2], "two": [0.5, 3]}), **options).value == [1, 0.5, 2, 3]
    assert "twice" in refusal(read, text, value=["one", "#2"])
    assert "id=" in refusal(read, text, id="key", **options)


@pytest.mark.usefixtures("small_blocks")
def test_other_words_for_missing(read):
    text = "key;value\na;Unavailable\n" + "a;1,5\n" * 100 + "a;-999\na;-999,0\n"
    assert 'na="Unavailable"' in refusal(read, text)
    got = read(text, na=["unavailable", -999])
    assert (got.value, got.missing) == ([1.5] * 100, 3)
    assert read(text, remembered=got.source.memory()).missing == 3
    assert read({"value": [1, -999.0, "x"]}, na=["x", "-999"]).value == read("x\n1\n", na="x").value == [1]


def test_a_stated_header(read):
    assert read("value,key\n9,z\n\nvalue,key\n1,a\n", header=4).value == [1]
    assert read(workbook(a=[["notes"], [], [2025], [7]]), header=3).value == [7]
    assert read("loss\nwin\n", "bernoulli", success="win", header="none").value == [0, 1]
    assert read("loss\nwin\n", "bernoulli", success="win", header=1).value == [1]
    assert "header=" in refusal(read, {"value": [1]}, header=1)


@pytest.mark.usefixtures("small_blocks")
def test_nested_fields(read, tmp_path):
    records = [{"user": {"Day": "2026-03-01"}, "properties": {"cart": {"bought": n % 2}}} for n in range(99)]
    records.append({"user": {"Day": "2026-03-01"}, "properties": None})
    pq.write_table(table := pa.Table.from_pylist(records), path := tmp_path / "a.parquet")
    for data in (records, table, path, json.dumps(records), "\n".join(map(json.dumps, records))):
        got = read(data, value="properties.cart.bought", key="user.day")
        assert (sum(got.value), got.missing, set(got.key)) == (49, 1, {"2026-03-01"})
        assert '"properties.cart.bought"' in refusal(read, data, value="bought")


@pytest.mark.parametrize("start", [b"$FL2@(#) SPSS\2\0\0\0\0", bytes(12) + b"\xc2\xea\x81", b"<stata_dta>" + bytes(8)])
def test_a_binary_file_is_told_what_is_read(read, start):
    message = refusal(read, start + b"\xff\n" * 9)
    assert ("Parquet" in message, "encoding" in message) == (True, False)


@pytest.mark.parametrize("title", ["Monthly report for March", "Results, March", "Results; 2026\nBy the lab"])
@pytest.mark.parametrize("table", ["a,b,c\n1,2,3\n4,5,6\n", "a b c\n1 2 3\n4 5 6\n", "a;b;c\n1;2;3\n"])
def test_title_words_are_not_offered_as_columns(read, title, table):
    assert refusal(read, f"{title}\n\n{table}").endswith(': "a", "b", "c".')


def test_a_column_of_censoring_is_named_or_waived(read):
    for title in ("status", "Censored", "is_dead", "failed"):
        assert 'event="none"' in refusal(read, f"value,{title}\n5,0\n", "exponential")
    got = read(text := "value,cens\n5,0\n6,1\n", "exponential", event="none")
    assert got.event == read(text, "exponential", remembered=got.source.memory()).event == [1, 1]
    assert '"cens=0"' in refusal(read, text, "exponential", event="cens")
    assert read(text, "exponential", event="cens=0").event == [1, 0]
    assert read("value,status,census\n5,200,1\n", "exponential", key="status").event == [1]


def test_a_query_is_a_source(read):
    query = "SELECT 'a' AS key, 1.5 AS value UNION ALL SELECT 'b', NULL"
    engine = sqlalchemy.create_engine("sqlite://")
    with closing(sqlite3.connect(":memory:")) as connection, engine.connect() as other:
        results = [other.exec_driver_sql(query), other.exec_driver_sql(query).mappings(), connection.execute(query)]
        arrow = pa.table(duckdb.sql(query))
        for data in (*results, duckdb.sql(query), duckdb.connect().execute(query), arrow.to_reader()):
            got = read(data)
            assert (got.key, got.value, got.missing) == (["a"], [1.5], 1)
        assert "Execute a query" in refusal(read, connection.cursor())
    engine.dispose()


def test_an_open_store_is_refused_without_being_opened(tmp_path, monkeypatch):
    with po.Store(path := tmp_path / "lab.db") as store:
        stream = store.stream("s", "normal")
        stream.observe(1)
        opened, real = [], io.open
        for name in ("io.open", "builtins.open"):
            monkeypatch.setattr(name, lambda file, *rest, **more: opened.append(str(file)) or real(file, *rest, **more))
        for attempt in (
            lambda: stream.feed(path),
            lambda: stream.feed(f"{path}-shm"),
            lambda: stream.feed([1], rejects=path),
            lambda: store.stream("t", path),
        ):
            with pytest.raises(po.PosterityError, match="database"):
                attempt()
        assert not [file for file in opened if "lab.db" in file]


def test_a_column_that_postgresql_wrote_as_all_true_is_not_taken_for_tails(store, tmp_path):
    (path := tmp_path / "a.csv").write_text("value\nt\nt\n")
    with pytest.raises(po.InputError, match=r'true or tails.*success="t"'):
        store.feed("s", path, model="bernoulli")
    store.feed("s", path, model="bernoulli", success="t")
    assert store["s"].posterior().parameters == {"alpha": 3, "beta": 1}


@pytest.mark.parametrize("options", [{}, {"event": "CNSR"}])
def test_a_trials_cnsr_column_needs_its_label(store, options):
    stream, rows = store.stream("s", "exponential"), {"AVAL": [3, 5, 8], "CNSR": [0, 1, 1]}
    with pytest.raises(po.InputError, match="CNSR"):
        stream.feed(rows, value="AVAL", **options)
    stream.feed(rows, value="AVAL", event="CNSR=0")
    assert stream.posterior().parameters == {"shape": 1, "rate": 16}
