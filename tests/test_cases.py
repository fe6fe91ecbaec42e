"""Small sites on which crawlers commonly go wrong. Each file names its specification."""

from pathlib import Path

import pytest
import yaml

CASES = sorted(Path(__file__).with_name("cases").glob("*.yaml"))


@pytest.mark.parametrize("file", CASES, ids=lambda file: file.stem)
def test_case(file, cli, serve):
    case = yaml.safe_load(file.read_bytes())
    expect, site, other = case["expect"], serve(case["routes"]), serve()
    site.other = other.origin
    settings = {"start_urls": [site.origin + case["start"]], "backoff": 0.02}
    cli.write("config.yaml", yaml.safe_dump(settings | case.get("config", {})))

    cli("run", "--config", "config.yaml", status=expect.get("exit", 0))

    def whole(path):
        return site.origin + path if path.startswith("/") else site.fill(path)

    assert [target for target in expect.get("requested", []) if not site.hits[target]] == []
    assert [target for target in expect.get("never", []) if site.hits[target]] == []
    assert [target for target in expect.get("once", []) if site.hits[target] != 1] == []
    for column in ("status", "title"):
        recorded = dict(cli.sql(f"SELECT url, {column} FROM urls"))
        assert {p: recorded.get(whole(p)) for p in expect.get(column, {})} == expect.get(column, {})
    edges = {(whole(source), whole(target)) for source, target in expect.get("edges", [])}
    assert edges <= set(cli.sql("SELECT source, target FROM links"))
    assert other.seen == []
