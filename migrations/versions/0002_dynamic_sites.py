"""What crawls of dynamic sites need. Its SQL is in the file beside this one."""

from pathlib import Path

from alembic import op
from sqlalchemy import column, select, table, update

from crawler.store.schema import script_statements
from crawler.urls import site_of

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    connection = op.get_bind()
    for statement in script_statements(Path(__file__).with_suffix(".sql"), connection.dialect.name):
        connection.exec_driver_sql(statement)

    # A cookie's site was the last two labels of its host. Now the public suffix list decides.
    cookies = table("cookies", column("site"), column("domain"))
    with_dots = select(cookies.c.domain).where(cookies.c.site.contains(".")).distinct()
    for domain in connection.scalars(with_dots).all():
        of_domain = update(cookies).where(cookies.c.domain == domain)
        connection.execute(of_domain.values(site=site_of(domain.lstrip("."))))
