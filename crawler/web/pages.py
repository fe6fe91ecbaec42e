"""The web page, its files, and the API's documentation."""

from collections.abc import Iterator
from html import escape
from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse, Response

from crawler.ui.report import ASSETS
from crawler.web.jobs import Refusal

_FILES = {file.name for file in ASSETS.iterdir() if file.name.endswith((".css", ".js"))}
pages = APIRouter(include_in_schema=False)


@pages.get("/")
def home() -> Response:
    return HTMLResponse((ASSETS / "serve.html").read_bytes())


@pages.get("/static/{name}")
def static(name: str) -> Response:
    if name not in _FILES:
        raise Refusal(404, "there is no such file")
    media_type = "text/css" if name.endswith(".css") else "text/javascript"
    return Response((ASSETS / name).read_bytes(), media_type=media_type)


def _field(name: str, schema: dict[str, Any]) -> str:
    first = schema.get("anyOf", [schema])[0]
    kind = (
        " | ".join(first.get("enum", []))
        or first.get("type")
        or first.get("$ref", "").rpartition("/")[2]
    )
    meaning = escape(schema.get("description", ""))
    return (
        f'<li><code>{escape(name)}</code> <span class="muted">{escape(kind)}</span> {meaning}</li>'
    )


def _documentation(api: dict[str, Any]) -> Iterator[str]:
    yield '<!DOCTYPE html><html lang="en"><meta charset="utf-8"><title>crawler API</title>'
    yield '<link rel="stylesheet" href="static/style.css"><h1>crawler API</h1>'
    yield '<p>The same as OpenAPI: <a href="openapi.json">/openapi.json</a></p>'
    for path, operations in api["paths"].items():
        for method, operation in operations.items():
            yield f"<section><h2>{method.upper()} {path}</h2>"
            yield f"<p>{escape(operation['description'])}</p><ul>"
            yield from (
                _field(each["name"], each["schema"]) for each in operation.get("parameters", ())
            )
            success = next(iter(operation["responses"].values()))
            for role, part in (("body", operation.get("requestBody", {})), ("answer", success)):
                if content := part.get("content", {}).get("application/json"):
                    yield _field(f"({role})", content["schema"].get("items", content["schema"]))
            yield "</ul></section>"
    for name, schema in api["components"]["schemas"].items():
        if "ValidationError" not in name:
            fields = "".join(_field(*field) for field in schema["properties"].items())
            yield f"<section><h2>{name}</h2><ul>{fields}</ul></section>"


@pages.get("/docs")
def documentation(request: Request) -> Response:
    return HTMLResponse("".join(_documentation(request.app.openapi())))
