"""Run by Alembic, on the connection that `upgrade` hands it."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], version_table="lessonloop_version")
context.run_migrations()
