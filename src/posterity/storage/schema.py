"""The tables as the latest migration leaves them. docs/architecture.md says what each holds."""

from typing import Any

from sqlalchemy import BigInteger, Column, Integer, LargeBinary, MetaData, Table, Text, UniqueConstraint

REVISIONS = ("0001", "0002")
"""Every format that this release can open, oldest first."""

metadata = MetaData()


def _table(name: str, primary: int, /, **columns: Any) -> Table:
    """A table whose first `primary` columns are its key."""
    made = [Column(n, kind, primary_key=i < primary, nullable=False) for i, (n, kind) in enumerate(columns.items())]
    return Table(name, metadata, *made)


Int, Blob = BigInteger, LargeBinary

streams = _table("streams", 1, id=Integer, name=Text, model=Text, timezone=Text, created=Int, crc=Int)
streams.append_constraint(UniqueConstraint("name"))
commits = _table(
    "commits",
    2,
    **dict.fromkeys(["stream", "number", "time", "added", "retracted", "last_number", "all_retracted"], Int),
    **dict.fromkeys(["key_count", "run_count", "packed_commit", "packed_number"], Int),
    **dict.fromkeys(["author", "source", "note"], Text),
    **dict.fromkeys(["uid", "parent", "digest", "rows", "hash"], Blob),
)
keys = _table("keys", 2, stream=Int, name=Text, code=Int, crc=Int)
eras = _table("eras", 2, stream=Int, era=Int)
states = _table("states", 3, stream=Int, commit_number=Int, key=Int, data=Blob)
snapshots = _table(
    "snapshots", 4, stream=Int, era=Int, key=Int, commit_number=Int, observations=Int, totals=Blob, parameters=Text
)
runs = _table("runs", 2, stream=Int, number=Int, data=Blob)
blocks = _table("blocks", 4, stream=Int, run=Int, field=Int, position=Int, data=Blob)
id_pieces = _table("id_pieces", 3, stream=Int, bucket=Int, first_number=Int, data=Blob)
unit_events = _table("unit_events", 3, stream=Int, bucket=Int, first_number=Int, data=Blob)
stream_metadata = _table("metadata", 3, stream=Int, kind=Text, name=Text, value=Text, crc=Int)
