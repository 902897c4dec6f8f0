"""The first format."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

POSTERIORS = """
CREATE VIEW {view} AS
SELECT streams.name AS stream, NULLIF(keys.name, '') AS key, s.commit_number, s.observations, {parameters} AS parameters
FROM streams
JOIN keys ON keys.stream = streams.id
CROSS JOIN snapshots AS s
WHERE s.stream = keys.stream AND s.key = keys.code {condition}
"""
LATEST = (
    "AND s.commit_number = (SELECT max(commit_number) FROM snapshots WHERE stream = keys.stream AND key = keys.code)"
)


def _columns(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def upgrade() -> None:
    op.create_table(
        "streams",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("name", sa.Text, nullable=False, unique=True),
        *_columns(sa.Text, "model", "timezone"),
        *_columns(sa.BigInteger, "created", "crc"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "commits",
        *_columns(sa.BigInteger, "stream", "number", "time", "added", "retracted", "last_number", "all_retracted"),
        *_columns(sa.BigInteger, "key_count", "run_count", "packed_commit", "packed_number"),
        *_columns(sa.Text, "author", "source", "note"),
        *_columns(sa.LargeBinary, "uid", "parent", "digest", "rows", "hash"),
        sa.PrimaryKeyConstraint("stream", "number"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "keys",
        *_columns(sa.BigInteger, "stream"),
        *_columns(sa.Text, "name"),
        *_columns(sa.BigInteger, "code", "crc"),
        sa.PrimaryKeyConstraint("stream", "name"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "snapshots",
        *_columns(sa.BigInteger, "stream", "key", "commit_number", "observations"),
        *_columns(sa.LargeBinary, "totals"),
        *_columns(sa.Text, "parameters"),
        sa.PrimaryKeyConstraint("stream", "key", "commit_number"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "runs",
        *_columns(sa.BigInteger, "stream", "number"),
        *_columns(sa.LargeBinary, "data"),
        sa.PrimaryKeyConstraint("stream", "number"),
    )
    op.create_table(
        "blocks",
        *_columns(sa.BigInteger, "stream", "run", "field", "position"),
        *_columns(sa.LargeBinary, "data"),
        sa.PrimaryKeyConstraint("stream", "run", "field", "position"),
    )
    op.create_table(
        "id_pieces",
        *_columns(sa.BigInteger, "stream", "bucket", "first_number"),
        *_columns(sa.LargeBinary, "data"),
        sa.PrimaryKeyConstraint("stream", "bucket", "first_number"),
    )
    op.create_table(
        "memos",
        *_columns(sa.BigInteger, "stream"),
        *_columns(sa.Text, "kind", "name", "value"),
        *_columns(sa.BigInteger, "crc"),
        sa.PrimaryKeyConstraint("stream", "kind", "name"),
        sqlite_with_rowid=False,
    )
    parameters = "s.parameters"
    if op.get_bind().dialect.name == "postgresql":
        parameters = "CAST(s.parameters AS json)"
        for table in ("blocks", "id_pieces"):  # already compressed, or not worth it
            op.execute(f"ALTER TABLE {table} ALTER data SET STORAGE EXTERNAL")
    op.execute(POSTERIORS.format(view="posteriors", parameters=parameters, condition=""))
    op.execute(POSTERIORS.format(view="current_posteriors", parameters=parameters, condition=LATEST))
