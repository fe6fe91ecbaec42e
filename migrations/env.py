"""Alembic's entry point. The crawler passes in its connection, inside a transaction."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()
