import sqlite3

import pytest

from crawler.config.load import build_settings, read_config
from crawler.errors import SettingsError


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("max_dept: 2", "unknown setting `max_dept` (did you mean `max_depth`?)"),
        ("max_depth: deep", "max_depth: should be a valid integer"),
        ("max_depth: yes", "should be a number"),
        ("connections: 0", "connections: should be greater than or equal to 1, not 0"),
        ("delay: .nan", "delay"),
        ("scope: site", "'prefix', 'host', 'domain' or 'any', not 'site'"),
        ("order: wide", "'breadth', 'depth'"),
        ("exclude: ['(a']", "'(a' is not a valid regular expression"),
        ("exclude: ['']", "would match every URL"),
        ("start_urls: ['ftp://x']", "not an http or https URL"),
        ("start_urls: ['http://']", "not an http or https URL"),
        ("start_urls: ['https://me:hunter2@x']", "use `auth`"),
        ("auth: [hunter2", "line 1: not valid YAML"),
        ('headers: {X: "a\\nhunter2"}', "printable ASCII"),
        ("delay: 1\ndelay: 2", "line 2: not valid YAML: `delay` is set twice"),
        ("- a", "`key: value`"),
        ("[" * 5000, "not valid YAML"),
    ],
    ids=lambda value: value[:20],
)
def test_a_wrong_config_is_explained_without_its_secrets(tmp_path, content, message):
    (tmp_path / "c.yaml").write_text(content)
    with pytest.raises(SettingsError) as raised:
        build_settings(read_config(tmp_path / "c.yaml"))
    assert message in str(raised.value)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_as_people_save_it(tmp_path, encoding):
    text = "\r\nStart_URLs: Example.COM:8080\r\n\r\nMax-Depth: '2'\r\nscope: Prefix\r\nexclude:\r\n"
    (tmp_path / "c.yaml").write_bytes(text.encode(encoding))
    assert build_settings(read_config(tmp_path / "c.yaml")).model_dump(exclude_defaults=True) == {
        "start_urls": ["https://example.com:8080/"],
        "max_depth": 2,
        "scope": "prefix",
    }


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("run", 2, "give a URL"),
        ("run --config nowhere.yaml", 2, "cannot read nowhere.yaml"),
        ("run ./nowhere", 2, "does not exist"),
        ("run . --max-dept 1", 2, "--max-depth"),
        ("run . --extract x:a[", 2, "bad selector"),
        ("run . --url-filter nowhere:x", 2, "No module named 'nowhere'"),
        ("run . --db no/such/folder.db", 1, "cannot write in its folder"),
        ("resume", 1, "crawl.db does not exist"),
        ("report", 1, "crawl.db does not exist"),
    ],
)
def test_a_wrong_command_changes_nothing(cli, arguments, status, message):
    assert message in cli(*arguments.split(), status=status).stderr
    assert list(cli.folder.iterdir()) == []


def test_an_unreachable_start_gives_one_message_and_leaves_nothing(cli, serve):
    site = serve()
    site.stop()
    run = cli("run", site.url, "--backoff", 0, status=1)
    assert run.stderr == f"Error: cannot reach {site.url} (connect: Connection refused)\n"
    assert list(cli.folder.iterdir()) == []


@pytest.mark.parametrize("kind", ["text", "foreign", "newer"])
def test_a_database_that_is_not_ours_is_left_as_it_is(cli, kind):
    cli.write("site/index.html", "")
    if kind == "text":
        cli.write("crawl.db", "my notes\n" * 100)
    else:
        if kind == "newer":
            cli("run", "./site")
        change = {"newer": "UPDATE alembic_version SET version_num = '9999'"}
        db = sqlite3.connect(cli.folder / "crawl.db", isolation_level=None)
        db.execute(change.get(kind, "CREATE TABLE mine (x)"))
        db.close()
    before = (cli.folder / "crawl.db").read_bytes()
    for command in (["run", "./site", "--fresh"], ["status"]):
        message = cli(*command, status=1).stderr
        assert ("newer crawler" if kind == "newer" else "not a crawler database") in message
    assert (cli.folder / "crawl.db").read_bytes() == before
