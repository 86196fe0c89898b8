"""Tokens and browser sessions, the log of actions, and what the server keeps between requests."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    _identity()
    _requests()


def _identity() -> None:
    # A tenant or agent of NULL is every one.
    op.create_table(
        "tokens",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("hash", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("role", sa.Text, nullable=False),
        sa.Column("tenant", sa.Text),
        sa.Column("agent", sa.Text),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("created_by", sa.Text, nullable=False),
        sa.Column("expires_at", sa.Double, nullable=False),
        sa.Column("revoked_at", sa.Double),
        sa.Column("revoked_by", sa.Text),
    )
    op.create_index("tokens_by_hash", "tokens", ["hash"], unique=True)
    op.create_table(
        "sessions",
        sa.Column("hash", sa.Text, primary_key=True),
        sa.Column("token", sa.Text, nullable=False),
        sa.Column("expires_at", sa.Double, nullable=False),
    )
    # Names and ids only, and never a run's or a lesson's words.
    op.create_table(
        "actions",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("author", sa.Text, nullable=False),
        sa.Column("token", sa.Text),
        sa.Column("action", sa.Text, nullable=False),
        sa.Column("outcome", sa.Text, nullable=False),
        sa.Column("target", sa.Text),
        sa.Column("tenant", sa.Text),
        sa.Column("agent", sa.Text),
    )
    op.create_index("actions_by_time", "actions", ["at"])
    op.create_index("actions_by_tenant", "actions", ["tenant", "at"])


def _requests() -> None:
    # Answers to requests that had an idempotency key. A body may quote any run or lesson, so
    # erasing anything must empty them all: UPDATE replies SET body = NULL.
    op.create_table(
        "replies",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("request", sa.Text, nullable=False),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("body", sa.Text),
    )
    op.create_index("replies_by_time", "replies", ["at"])
    # Claims on runs that the server keeps for its clients.
    op.create_table(
        "client_leases",
        sa.Column("id", sa.Text, primary_key=True),  # the run's
        sa.Column("holder", sa.Text, nullable=False),
        sa.Column("expires_at", sa.Double, nullable=False),
    )
