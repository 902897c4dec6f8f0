"""Posteriors by era, updaters' states, units' events, and `memos` under the name `metadata`."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

COLUMNS = "streams.name AS stream, NULLIF(keys.name, '') AS key, s.commit_number, s.observations, {} AS parameters"
VIEWS = {
    "posteriors": """
FROM streams
JOIN keys ON keys.stream = streams.id
CROSS JOIN eras
CROSS JOIN snapshots AS s
WHERE eras.stream = keys.stream AND s.stream = keys.stream AND s.era = eras.era AND s.key = keys.code
AND s.commit_number >= eras.era
""",
    "current_posteriors": """
FROM streams
JOIN keys ON keys.stream = streams.id
CROSS JOIN snapshots AS s
WHERE s.stream = keys.stream AND s.era = (SELECT max(era) FROM eras WHERE stream = keys.stream) AND s.key = keys.code
AND s.commit_number = (
    SELECT max(commit_number) FROM snapshots
    WHERE stream = keys.stream AND era = (SELECT max(era) FROM eras WHERE stream = keys.stream) AND key = keys.code
)
""",
}


def _columns(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def upgrade() -> None:
    op.rename_table("memos", "metadata")
    op.rename_table("snapshots", "snapshots_0001")
    op.create_table(
        "eras",
        *_columns(sa.BigInteger, "stream", "era"),
        sa.PrimaryKeyConstraint("stream", "era"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "snapshots",
        *_columns(sa.BigInteger, "stream", "era", "key", "commit_number", "observations"),
        *_columns(sa.LargeBinary, "totals"),
        *_columns(sa.Text, "parameters"),
        sa.PrimaryKeyConstraint("stream", "era", "key", "commit_number", name="snapshots_by_era"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "states",
        *_columns(sa.BigInteger, "stream", "commit_number", "key"),
        *_columns(sa.LargeBinary, "data"),
        sa.PrimaryKeyConstraint("stream", "commit_number", "key"),
    )
    op.create_table(
        "unit_events",
        *_columns(sa.BigInteger, "stream", "bucket", "first_number"),
        *_columns(sa.LargeBinary, "data"),
        sa.PrimaryKeyConstraint("stream", "bucket", "first_number"),
    )
    postgres = op.get_bind().dialect.name == "postgresql"
    if postgres:  # it isn't worth compressing
        op.execute("ALTER TABLE unit_events ALTER data SET STORAGE EXTERNAL")
    op.execute("INSERT INTO eras SELECT id, 1 FROM streams WHERE EXISTS (SELECT 1 FROM keys WHERE stream = streams.id)")
    op.execute(
        "INSERT INTO snapshots "
        "SELECT stream, 1, key, commit_number, observations, totals, parameters FROM snapshots_0001"
    )
    for view, source in VIEWS.items():
        if postgres:  # replacing keeps its grants, and the views that are built on it
            op.execute(
                f"CREATE OR REPLACE VIEW {view} AS SELECT {COLUMNS.format('CAST(s.parameters AS json)')}{source}"
            )
        else:
            op.execute(f"DROP VIEW {view}")
            op.execute(f"CREATE VIEW {view} AS SELECT {COLUMNS.format('s.parameters')}{source}")
    op.drop_table("snapshots_0001")
