"""Failures and mistakes, guards and their versions, escalations and reduced authority."""

import json
import time

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    _mistakes()
    _guards()
    _escalations()


def _mistakes() -> None:
    op.create_table(
        "mistakes",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("tenant", sa.Text, nullable=False),
        sa.Column("agent", sa.Text, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("tool", sa.Text),
        sa.Column("cause", sa.Text, nullable=False),
        sa.Column("count", sa.Integer, nullable=False),
        sa.Column("runs", sa.Integer, nullable=False),
        sa.Column("first_at", sa.Double, nullable=False),
        sa.Column("last_at", sa.Double, nullable=False),
    )
    op.create_index("mistakes_by_scope", "mistakes", ["tenant", "agent", "kind", "last_at"])
    op.create_index("mistakes_by_count", "mistakes", ["count"])
    op.create_table(
        "failures",
        sa.Column("run", sa.Text, primary_key=True),
        sa.Column("seq", sa.Integer, primary_key=True),
        sa.Column("mistake", sa.Text, nullable=False),
        sa.Column("attempt", sa.Integer, nullable=False),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("lesson", sa.Text),
        sa.Column("fix", sa.Text),
    )
    op.create_index("failures_by_mistake", "failures", ["mistake", "at"])


def _guards() -> None:
    # The latest version of each. A tenant or agent of NULL is every one.
    guards = op.create_table(
        "guards",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("tenant", sa.Text),
        sa.Column("agent", sa.Text),
        sa.Column("mistake", sa.Text),
        sa.Column("mode", sa.Text, nullable=False),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("content", sa.Text, nullable=False),
    )
    op.create_index("guards_by_mode", "guards", ["mode", "tenant"])
    versions = op.create_table(
        "guard_versions",
        sa.Column("guard", sa.Text, primary_key=True),
        sa.Column("version", sa.Integer, primary_key=True),
        sa.Column("mode", sa.Text, nullable=False),
        sa.Column("content", sa.Text, nullable=False),
        sa.Column("author", sa.Text, nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("evidence", sa.Text, nullable=False),
        sa.Column("at", sa.Double, nullable=False),
    )
    reason = "A call that has just failed for a lasting reason, repeated with nothing changed in between."
    repeat = {
        "mode": "warn",
        "version": 1,
        "content": json.dumps({"reason": reason, "drawn_from": "built in"}),
    }
    op.bulk_insert(guards, [{"id": "repeat", **repeat}])
    made = {"author": "lessonloop", "reason": "Built in.", "evidence": "{}", "at": time.time()}
    op.bulk_insert(versions, [{"guard": "repeat", **repeat, **made}])
    # Replaced whenever a guard or an authority changes, which tells every process to drop its copy.
    op.execute("INSERT INTO settings (name, value) VALUES ('restrictions', '')")


def _escalations() -> None:
    op.create_table(
        "escalations",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("mistake", sa.Text, nullable=False),
        sa.Column("tenant", sa.Text, nullable=False),
        sa.Column("agent", sa.Text, nullable=False),
        sa.Column("tool", sa.Text),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("closed_at", sa.Double),
        sa.Column("closed_by", sa.Text),
        sa.Column("note", sa.Text, nullable=False),
    )
    op.create_index("escalations_by_mistake", "escalations", ["mistake", "at"])
    op.create_index("escalations_open", "escalations", ["closed_at", "at"])
    op.create_table(
        "reductions",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("tenant", sa.Text, nullable=False),
        sa.Column("agent", sa.Text, nullable=False),
        sa.Column("tool", sa.Text, nullable=False),
        sa.Column("decision", sa.Text, nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("author", sa.Text, nullable=False),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("escalation", sa.Text),
        sa.Column("restored_at", sa.Double),
        sa.Column("restored_by", sa.Text),
    )
    op.create_index("reductions_by_scope", "reductions", ["tenant", "agent"])
