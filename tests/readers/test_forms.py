"""One table, written in many forms, gives one posterior; and mangled files give a result or a refusal."""

import csv
import gzip
import io
import json
import random
import unicodedata
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from readers.test_reading import gather, reader, small_blocks, workbook  # noqa: F401

from posterity.errors import PosterityError
from posterity.models.registry import from_spec
from posterity.readers.rejects import Rejects
from posterity.readers.source import Source

TIMES = [
    *("%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M:%S+00:00", "%d.%m.%Y %H:%M:%S", "%m/%d/%y %I:%M:%S %p"),
    *("%d %b %Y %H:%M:%S", "%B %d, %Y %H:%M:%S"),
]


def table(rng):
    start = datetime(2026, 1, 1)
    times = [start + timedelta(seconds=rng.randrange(10**7)) for _ in range(rng.randrange(60))]
    keys = ["007", "7", "NA", "Süd", 'a "b", c;d']
    rows = [(time, rng.choice(keys), rng.randrange(-(10**7), 10**7) / 1000) for time in sorted(times)]
    return [*rows, (datetime(2026, 4, 25, 13), "7", 0.25)]  # which settles the order of dates and the decimal mark


def written(rows, rng):
    """The bytes of a file that holds these rows, in a form picked at random."""
    form, mark, grouped = rng.choice([*TIMES, 1, 1000]), rng.choice(".,"), rng.choice(["", ","])
    money, accents = rng.choice(["{}", "{} €"]), rng.choice(["NFC", "NFD"])

    def cells(time, key, value):
        number = format(value, grouped).translate(str.maketrans(".,", ".," if mark == "." else ",."))
        when = time.strftime(form) if form in TIMES else str(int(time.replace(tzinfo=UTC).timestamp()) * form)
        return [when, rng.choice(["", " "]) + unicodedata.normalize(accents, key), money.format(number)]

    header = [rng.choice([str.lower, str.upper, " {} ".format])(name) for name in ("time", "key", "value")]
    kind = rng.choice(["text"] * 6 + ["lines", "array", "parquet", "xlsx"])
    body = [list(row) if kind != "text" and rng.random() < 0.5 else cells(*row) for row in rows[:-1]]
    body.append(cells(*rows[-1]))
    body.insert(rng.randrange(len(body)), [*body[0][:2], rng.choice(["", "NA", "n/a", "NULL"])])
    if kind == "xlsx":
        return workbook(data=[["A title"], [], header, *body])
    if kind == "parquet":
        file = io.BytesIO()
        pq.write_table(pa.table(list(zip(*rows, strict=True)), header), file, row_group_size=20)
        return file.getvalue()
    if kind == "text":
        file, extra = io.StringIO(), rng.choice([[], [""], ["note"]])
        dialect = {"delimiter": rng.choice(",;\t|"), "lineterminator": rng.choice(["\n", "\r\n"])}
        writer = csv.writer(file, quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), **dialect)
        writer.writerows([*rng.choice([[], [["Results, 2026"], []], [["# a comment"]]]), header + extra])
        for row in body:
            note = [rng.choice(["", "two\nlines"])] if extra == ["note"] else extra
            writer.writerows([row + note, *rng.choice([[]] * 20 + [[[]], [["", "", "", *[""] * len(extra)]]])])
        text = file.getvalue()
    else:
        records = [dict(zip(header, row, strict=True)) for row in body]
        lines = "\n".join(json.dumps(record, default=str) for record in records)
        text = lines if kind == "lines" else json.dumps(records, default=str, indent=rng.choice([None, 1]))
    return (rng.choice(["", "\ufeff"]) + text).encode()


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("seed", range(10))
def test_every_form_gives_the_same_rows(tmp_path, seed):
    rng = random.Random(seed)
    rows = table(rng)
    expected = [(round(time.replace(tzinfo=UTC).timestamp() * 1e6), key, value) for time, key, value in rows]
    for _ in range(15):
        data = written(rows, rng)
        if not data.startswith((b"PK", b"PAR1")):
            data = rng.choice([data, data, gzip.compress(data), pa.compress(data, "zstd", asbytes=True)])
        got = reader(tmp_path)(data)
        assert list(zip(got.time, got.key, got.value, strict=True)) == expected


def test_every_form_gives_the_same_posteriors(tmp_path, store):
    rng = random.Random(0)
    rows, seen = table(rng), []
    for number in range(12):
        (tmp_path / "data").write_bytes(written(rows, rng))
        stream = store.stream(f"s{number}", from_spec("normal"))
        stream.feed(tmp_path / "data")
        seen.append({each.key: each.parameters for each in stream.posteriors(since="2026-02-01")})
    assert len(seen[0]) == 5
    assert seen == [seen[0]] * 12


def mangled(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 6)):
        at = rng.randrange(min(len(data), rng.choice([60, 10**6])) + 1)
        piece = rng.choice(
            [b"", b"9" * 30, b"\\ud800", b"null", b"  ", *(bytes([c]) for c in b'\0\xff"\r\n,;\t#[]{}:.-e')]
        )
        data[at : at + rng.choice([0, 0, 1, 5, 40, 10**6])] = piece
    return bytes(data)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("seed", range(10))
def test_a_mangled_file_is_read_or_refused(tmp_path, seed):
    rng, read = random.Random(seed), 0
    for _ in range(40):
        data = mangled(written(table(rng)[-12:], rng), rng)
        (tmp_path / "a").write_bytes(data)
        model = from_spec(rng.choice(["normal", "normal", "bernoulli", "categorical categories=7,NA"]))
        options = rng.choice([{}, {"id": "key"}, {"value": "key"}, {"missing": 7}, {"where": "key=7"}, {"value": "1"}])
        options |= {"rejects": rng.choice([None, Rejects()])}
        with suppress(PosterityError):
            got = gather(Source(rng.choice([tmp_path / "a", io.BytesIO(data)]), model, options))
            assert all(abs(value) < float("inf") for value in got.value)
            assert not any("\0" in key or key != key.strip() for key in got.key)
            read += 1
    assert read
