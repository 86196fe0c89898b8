"""Lessons, their versions and origins, and what finds them."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    # The latest version of each lesson. `number` is its row in the keyword index.
    op.create_table(
        "lessons",
        sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("fingerprint", sa.Text, nullable=False),
        sa.Column("tenant", sa.Text, nullable=False),
        sa.Column("agent", sa.Text, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("content", sa.Text, nullable=False),
        sa.Column("word_count", sa.Integer, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("shared_from", sa.Text),
    )
    op.create_index("lessons_by_id", "lessons", ["id"], unique=True)
    op.create_index("lessons_by_fingerprint", "lessons", ["fingerprint"], unique=True)
    op.create_index("lessons_by_scope", "lessons", ["tenant", "agent", "status"])
    op.create_index("lessons_by_kind", "lessons", ["tenant", "agent", "kind"])
    op.create_index("lessons_by_original", "lessons", ["shared_from"])

    # Digests of ids, by which an import knows the file of a lesson that was erased.
    op.create_table("lessons_erased", sa.Column("digest", sa.Text, primary_key=True))

    op.create_table(
        "lesson_versions",
        sa.Column("lesson", sa.Text, primary_key=True),
        sa.Column("version", sa.Integer, primary_key=True),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("content", sa.Text, nullable=False),
        sa.Column("author", sa.Text, nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("evidence", sa.Text, nullable=False),
        sa.Column("at", sa.Double, nullable=False),
    )

    op.create_table(
        "lesson_origins",
        sa.Column("lesson", sa.Text, primary_key=True),
        sa.Column("run", sa.Text, primary_key=True),
        sa.Column("seq", sa.Integer, primary_key=True),
        sa.Column("gave_words", sa.Integer, nullable=False),  # 0 for one that only agrees with the owner
    )
    op.create_index("lesson_origins_by_run", "lesson_origins", ["run"])

    op.create_table(
        "lesson_vectors",
        sa.Column("lesson", sa.Text, primary_key=True),
        sa.Column("embedder", sa.Text, primary_key=True),
        sa.Column("vector", sa.LargeBinary, nullable=False),
    )

    # A stamp is replaced whenever its lessons change, which tells every process to drop its copy.
    op.create_table(
        "lesson_stamps",
        sa.Column("tenant", sa.Text, primary_key=True),
        sa.Column("agent", sa.Text, primary_key=True),
        sa.Column("status", sa.Text, primary_key=True),
        sa.Column("stamp", sa.Text, nullable=False),
    )

    if op.get_bind().dialect.name == "sqlite":
        op.execute("CREATE VIRTUAL TABLE lesson_words USING fts5(owner, words, tokenize='porter ascii')")
    else:
        op.execute("CREATE TABLE lesson_words (number bigint PRIMARY KEY, terms bigint[] NOT NULL)")
        op.execute(
            "CREATE INDEX lesson_words_by_term ON lesson_words USING gin (terms) WITH (fastupdate = off)"
        )
