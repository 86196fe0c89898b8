"""Comparisons, the gate's pairs and live trials. These tables hold ids and hashes, and no text."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "compared",
        sa.Column("comparison", sa.Text, primary_key=True),
        sa.Column("strategy", sa.Text, primary_key=True),
        sa.Column("task", sa.Text, primary_key=True),
        sa.Column("run", sa.Text, nullable=False),
    )
    op.create_table(
        "gate_members",
        sa.Column("candidate", sa.Text, primary_key=True),
        sa.Column("test", sa.Text, nullable=False),
    )
    op.create_table(
        "gate_pairs",
        sa.Column("test", sa.Text, primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("task", sa.Text, nullable=False),
        sa.Column("with_run", sa.Text, nullable=False),
        sa.Column("with_passed", sa.Integer),
        sa.Column("without_run", sa.Text, nullable=False),
        sa.Column("without_passed", sa.Integer),
    )
    op.create_table(
        "live_trials",
        sa.Column("lesson", sa.Text, primary_key=True),
        sa.Column("share", sa.Double, nullable=False),
    )
    op.create_table(
        "live_runs",
        sa.Column("run", sa.Text, primary_key=True),
        sa.Column("lesson", sa.Text, primary_key=True),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("shown", sa.Integer, nullable=False),
        sa.Column("passed", sa.Integer),
        sa.Column("arrived_at", sa.Double),
    )
    op.create_index("live_runs_by_lesson", "live_runs", ["lesson", "version", "arrived_at"])
