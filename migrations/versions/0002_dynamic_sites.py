"""What crawls of dynamic sites need. Its SQL is in the file beside this one."""

from pathlib import Path

from alembic import op

from crawler.store.schema import script_statements

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    connection = op.get_bind()
    for statement in script_statements(Path(__file__).with_suffix(".sql"), connection.dialect.name):
        connection.exec_driver_sql(statement)
