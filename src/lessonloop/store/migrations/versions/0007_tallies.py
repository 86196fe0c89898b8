"""What keeps the review app's pages as fast with a long history as with a short one."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table("run_tallies", sa.Column("run", sa.Text, primary_key=True), *_counts())
    # A tenant or agent of '' is every one. `day` counts from 1970, in UTC.
    op.create_table(
        "day_tallies",
        sa.Column("tenant", sa.Text, primary_key=True),
        sa.Column("agent", sa.Text, primary_key=True),
        sa.Column("day", sa.Integer, primary_key=True),
        *_counts(),
    )
    op.create_index("runs_by_tenant", "runs", ["tenant", "started_at"])
    op.create_index("runs_by_agent", "runs", ["agent", "started_at"])
    op.create_index("runs_by_status", "runs", ["status", "started_at"])
    op.create_index("lesson_versions_by_time", "lesson_versions", ["status", "at"])


def _counts() -> list[sa.Column[int]]:
    names = ("runs", "judged", "passed", "repeated", "tokens", "unpriced", "microdollars")
    return [sa.Column(name, sa.Integer, nullable=False) for name in names]
