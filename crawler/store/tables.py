"""The schema as the code sees it. `migrations/` creates it, and explains each column."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Column,
    ColumnElement,
    Double,
    FromClause,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    exists,
    literal_column,
    or_,
)
from sqlalchemy.types import TypeEngine

metadata = MetaData()
views = MetaData()
_Type = type[TypeEngine[Any]]


def _key(name: str, kind: _Type) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def _required(name: str, kind: _Type) -> Column[Any]:
    return Column(name, kind, nullable=False)


crawl = Table(
    "crawl",
    metadata,
    _key("id", Integer),
    _required("settings", Text),
    Column("mirror", Text),
    _required("phase", Text),
    _required("twins", Text),
    _required("serial", BigInteger),
    _required("cookie_serial", BigInteger),
    _required("started_at", Double),
    Column("refreshed_at", Double),
    Column("run_started_at", Double),
    Column("run_active_at", Double),
    _required("run_pages", BigInteger),
    _required("worker_seconds", Double),
    _required("cpu_seconds", Double),
    _required("database_seconds", Double),
    _required("request_seconds", Double),
    _required("pause_seconds", Double),
    _required("landings", Text),
)

hosts = Table(
    "hosts",
    metadata,
    _key("id", BigInteger),
    _required("name", Text),
    _required("has_work", Integer),
    _required("due_at", Double),
    _required("crawl_delay", Double),
    Column("throttle", Integer),
    _required("answered", Integer),
    Column("canary", Text),
    Column("first_seconds", Double),
    Column("down_since", Double),
    _required("given_up", Integer),
    Column("error", Text),
    _required("taken", BigInteger),
    _required("requests", BigInteger),
    _required("request_seconds", Double),
    Column("shut_out", Text),
    Column("limited_since", Double),
    _required("pace", Double),
    Column("let_in_at", Double),
    _required("answers_since", BigInteger),
)

frontier = Table(
    "frontier",
    metadata,
    _key("id", BigInteger),
    _required("url", Text),
    _required("host_id", BigInteger),
    _required("state", Text),
    Column("reason", Text),
    Column("detail", Text),
    _required("depth", Integer),
    _required("roles", Integer),
    _required("redirects", Integer),
    _required("priority", Double),
    _required("attempts", Integer),
    _required("crashes", Integer),
    Column("due_at", Double),
    Column("owner", Text),
    Column("status", Integer),
    Column("error", Text),
    Column("serial", BigInteger),
    _required("deferrals", Integer),
    Column("family_id", BigInteger),
    Column("leader", BigInteger),
    Column("referrer", Text),
)

pages = Table(
    "pages",
    metadata,
    _key("id", BigInteger),
    _required("status", Integer),
    Column("content_type", Text),
    Column("encoding", Text),
    Column("title", Text),
    Column("size", BigInteger),
    Column("content_hash", Text),
    Column("canonical", Text),
    _required("noindex", Integer),
    _required("nofollow", Integer),
    Column("location", Text),
    _required("in_scope", Integer),
    Column("reading_headers", Text),
    Column("etag", Text),
    Column("last_modified", Text),
    _required("fetched_at", Double),
    _required("elapsed_ms", Integer),
    Column("login_form", Text),
    Column("first_byte_ms", Integer),
    Column("response_headers", Text),
    Column("revalidated_headers", Text),
    Column("script_kind", BigInteger),
    Column("rendering", Text),
    Column("losses", Text),
    Column("payload_hash", Text),
)

edges = Table(
    "edges",
    metadata,
    _key("source_id", BigInteger),
    _key("position", Integer),
    _required("target_id", BigInteger),
    _required("kind", Text),
    Column("text", Text),
    Column("fragment", Text),
    _required("nofollow", Integer),
)

anchors = Table(
    "anchors",
    metadata,
    _key("page_id", BigInteger),
    _required("names", Text),
)

bodies = Table(
    "bodies",
    metadata,
    _key("content_hash", Text),
    _required("data", LargeBinary),
)

extractions = Table(
    "extractions",
    metadata,
    _key("page_id", BigInteger),
    _key("name", Text),
    _key("position", Integer),
    _required("value", Text),
)

failures = Table(
    "failures",
    metadata,
    _required("url_id", BigInteger),
    _required("attempt", Integer),
    _required("failed_at", Double),
    _required("error", Text),
)

robots = Table(
    "robots",
    metadata,
    _key("origin", Text),
    Column("owner", Text),
    _required("attempts", Integer),
    Column("fetched_at", Double),
    Column("body", Text),
    Column("reason", Text),
    Column("error", Text),
)

families = Table(
    "families",
    metadata,
    _key("id", BigInteger),
    _required("host_id", BigInteger),
    _required("shape", Text),
    _required("score", Double),
    _required("fetched", BigInteger),
    _required("paid", BigInteger),
    _required("dry", BigInteger),
    _required("has_waiting", Integer),
)

credits = Table(
    "credits",
    metadata,
    _key("host_id", BigInteger),
    _required("balance", BigInteger),
    _required("is_all_nofollow", Integer),
)

marks = Table(
    "marks",
    metadata,
    _key("mark", BigInteger),
    _required("serial", BigInteger),
)

cookies = Table(
    "cookies",
    metadata,
    _key("site", Text),
    _key("domain", Text),
    _key("path", Text),
    _key("name", Text),
    Column("data", Text),
    _required("serial", BigInteger),
)

workers = Table(
    "workers",
    metadata,
    _key("id", Text),
    _required("machine", Text),
    _required("supervisor", Integer),
    _required("expires_at", Double),
)

grants = Table(
    "grants",
    metadata,
    _key("host_id", BigInteger),
    _key("owner", Text),
    _required("slots", Integer),
)

previous = Table(
    "previous",
    metadata,
    _key("id", BigInteger),
    Column("status", Integer),
    Column("error", Text),
    Column("content_type", Text),
    Column("encoding", Text),
    Column("title", Text),
    Column("size", BigInteger),
    Column("content_hash", Text),
    Column("canonical", Text),
    Column("noindex", Integer),
    Column("location", Text),
)

files = Table(
    "files",
    metadata,
    _key("path", Text),
    _key("digest", Text),
    _required("page_id", BigInteger),
    _required("recipe", Text),
)

checkpoint = Table(
    "checkpoint",
    metadata,
    _key("id", Integer),
    _required("settings", Text),
    _required("phase", Text),
    _required("twins", Text),
    _required("landings", Text),
    Column("refreshed_at", Double),
)

payloads = Table(
    "payloads",
    metadata,
    _key("hash", Text),
    _key("position", Integer),
    _required("data", LargeBinary),
)

checkpoint_replaced = Table("checkpoint_replaced", metadata, _key("id", BigInteger))

# For each table that a refresh changes, the one that holds its rows from before.
CHECKPOINT_OF = {
    table: Table(f"checkpoint_{table.name}", metadata, *(Column(c.name, c.type) for c in table.c))
    for table in (frontier, pages, previous, families, credits, edges, anchors, extractions)
}

# The columns that name the page in the tables that hold parts of one.
PAGE_PARTS = (edges.c.source_id, anchors.c.page_id, extractions.c.page_id)


def _result_table(name: str, *columns: Column[Any]) -> Table:
    return Table(name, metadata, _key("page_id", BigInteger), *columns)


def _markdown_table(name: str) -> Table:
    names = ("markdown", "hash", "identity", "sections")
    return _result_table(name, *(_required(each, Text) for each in names))


analysed = Table(
    "analysed",
    metadata,
    _key("part", Text),
    _key("page_id", BigInteger),
    _required("stamp", BigInteger),
)
analysis_state = Table("analysis_state", metadata, _key("part", Text), _required("state", Text))
templates = Table(
    "templates",
    metadata,
    _key("host_id", BigInteger),
    _required("template", Text),
    _required("sample", Text),
)
texts = _result_table("texts", _required("text", Text))
markdowns = _markdown_table("markdowns")
previous_markdowns = _markdown_table("previous_markdowns")
item_rows = _result_table(
    "item_rows", _key("name", Text), _key("position", Integer), _required("fields", Text)
)
json_ld_rows = _result_table(
    "json_ld_rows",
    _key("position", Integer),
    Column("type", Text),
    Column("data", Text),
    Column("error", Text),
)
page_facts = _result_table(
    "page_facts",
    Column("description", Text),
    Column("language", Text),
    *(_required(name, Text) for name in ("headings", "hreflang", "facts")),
)
text_facts = _result_table(
    "text_facts",
    _required("words", Integer),
    _required("text_hash", Text),
    _required("sketch", Text),
)
ANALYSIS_RESULTS = (
    texts, markdowns, previous_markdowns, item_rows, json_ld_rows, page_facts, text_facts,
)  # fmt: skip
# The parts of the analysis that views show.
VIEWED_PARTS = ("texts", "markdowns", "item_rows", "json_ld_rows", "audit")
audited_pages = _result_table(
    "audited_pages",
    Column("not_indexable", Text),
    _required("pagerank", Double),
    Column("duplicate_of", BigInteger),
)
finding_rows = Table(
    "finding_rows",
    metadata,
    _required("page_id", BigInteger),
    *(_required(name, Text) for name in ("rule", "severity", "detail")),
    Column("target", Text),
)
# Each kind of database builds it in its own way, so it is never copied.
search_index = Table(
    "search_index",
    MetaData(),
    Column("rowid", BigInteger),
    Column("title", Text),
    Column("words", Text),
)


def _view(name: str, columns: str) -> Table:
    """Views are only read, so only the ids that they are searched by need a type."""
    typed = (Column(n, BigInteger) if n == "id" else Column(n) for n in columns.split())
    return Table(name, views, *typed)


urls = _view(
    "urls",
    """url host path state reason depth attempts status content_type title size content_hash
    canonical noindex nofollow inlinks fetched_at elapsed_ms error detail id""",
)
links = _view("links", "source target kind text fragment nofollow")
redirect_ends = _view("redirect_ends", "id final_id hops keeps_fragment")
redirects = _view("redirects", "source target status final_url final_status hops")
broken_urls = _view("broken_urls", "id status error")
html_assets = _view("html_assets", "id status error")
broken_links = _view("broken_links", "source target text status error")
broken_fragments = _view("broken_fragments", "source target fragment")
render_losses = _view("render_losses", "url request problem remedy")
page_text = _view("page_text", "url title text")
page_markdown = _view("page_markdown", "url title hash markdown")
items = _view("items", "url name position fields")
json_ld = _view("json_ld", "url position type data error")
page_audit = _view(
    "page_audit",
    """url title description headings language words hreflang indexable not_indexable pagerank
    duplicate_group""",
)
findings = _view("findings", "url rule severity detail")
headers = _view("headers", "url name value")
extracted = _view("extracted", "url name position value")


def constant(value: str | int) -> ColumnElement[Any]:
    """A value in the statement's text. A partial index is used only if the planner sees it."""
    return literal_column(repr(value))


def in_state(*states: str) -> ColumnElement[bool]:
    return or_(*(frontier.c.state == constant(state) for state in states))


def has_role(role: int, table: FromClause = frontier) -> ColumnElement[bool]:
    return table.c.roles.bitwise_and(role) != 0


# The conditions of the partial indexes.
IS_READY = in_state("pending") & frontier.c.due_at.is_(None)
IS_SUSPECT_LEFT = frontier.c.family_id.is_not(None) & (frontier.c.state != constant("done"))
IS_UNUSUAL = (frontier.c.status != constant(200)) | in_state("failed")
IS_REDIRECT = edges.c.kind == constant("redirect")
HAS_WORK = (hosts.c.has_work == constant(1)) & (hosts.c.given_up == constant(0))

# The `due_at` of a pending URL that waits for credit, and not for a time.
NEVER = 10**15
WAITS_FOR_CREDIT = frontier.c.due_at == constant(NEVER)
WAITS_FOR_RETRY = frontier.c.due_at < constant(NEVER)

HAS_BODY = exists().where(bodies.c.content_hash == pages.c.content_hash)
