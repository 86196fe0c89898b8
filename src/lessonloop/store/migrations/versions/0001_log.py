"""The event log and its indexes."""

import secrets

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    settings = op.create_table(
        "settings",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("value", sa.Text, nullable=False),
    )
    op.bulk_insert(settings, [{"name": "hash_key", "value": secrets.token_hex(32)}])

    # Nullable columns are those that `forget` erases.
    op.create_table(
        "runs",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("tenant", sa.Text),
        sa.Column("agent", sa.Text),
        sa.Column("ref", sa.Text),
        sa.Column("task", sa.Text),
        sa.Column("audience", sa.Text),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("started_at", sa.Double, nullable=False),
        sa.Column("to_learn", sa.Integer, nullable=False, server_default="0"),
    )
    op.create_index("runs_by_ref", "runs", ["ref", "tenant", "agent"], unique=True)
    op.create_index("runs_by_audience", "runs", ["audience"])
    op.create_index("runs_by_time", "runs", ["started_at"])
    op.create_index("runs_by_scope", "runs", ["tenant", "agent", "started_at"])
    op.create_index("runs_to_learn", "runs", ["to_learn", "agent"])

    op.create_table(
        "events",
        sa.Column("run", sa.Text, primary_key=True),
        sa.Column("seq", sa.Integer, primary_key=True),
        sa.Column("type", sa.Text, nullable=False),
        sa.Column("attempt", sa.Integer, nullable=False),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("hash", sa.Text, nullable=False),
        sa.Column("tenant", sa.Text),
        sa.Column("agent", sa.Text),
        sa.Column("author", sa.Text),
        sa.Column("salt", sa.Text),
        sa.Column("payload", sa.Text),
    )

    op.create_table(
        "chain",
        sa.Column("seq", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("run", sa.Text, nullable=False),
        sa.Column("run_seq", sa.Integer, nullable=False),
        sa.Column("run_hash", sa.Text, nullable=False),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("hash", sa.Text, nullable=False),
    )
    op.create_index("chain_by_run", "chain", ["run"])

    op.create_table(
        "reflections",
        sa.Column("run", sa.Text, primary_key=True),
        sa.Column("seq", sa.Integer, primary_key=True),
        sa.Column("audience", sa.Text, nullable=False),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("expires_at", sa.Double, nullable=False),
    )
    op.create_index("reflections_by_audience", "reflections", ["audience", "at"])

    op.create_table(
        "approvals",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("run", sa.Text, nullable=False),
        sa.Column("call", sa.Integer),
        sa.Column("open", sa.Integer, nullable=False),
        sa.Column("expires_at", sa.Double),
    )
    op.create_index("approvals_by_run", "approvals", ["run"])
    op.create_index("approvals_open", "approvals", ["open"])
