"""What processes on several machines share: leases, receipts of commits, and rate limits."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "leases",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("token", sa.Text, nullable=False),
        sa.Column("seconds", sa.Double, nullable=False),
        sa.Column("renewed_at", sa.Double, nullable=False),
    )
    op.create_table(
        "receipts",
        sa.Column("writer", sa.Text, primary_key=True),
        sa.Column("receipt", sa.Text, nullable=False),
        sa.Column("at", sa.Double, nullable=False),
    )
    op.create_table(
        "rate_limits",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("full_at", sa.Double, nullable=False),
        sa.Column("paused_until", sa.Double, nullable=False),
    )
