"""The first schema. Its SQL is in the file beside this one."""

from pathlib import Path

from alembic import op

from crawler.store.schema import script_statements

revision = "0001"
down_revision = None


def upgrade() -> None:
    connection = op.get_bind()
    for statement in script_statements(Path(__file__).with_suffix(".sql"), connection.dialect.name):
        connection.exec_driver_sql(statement)
