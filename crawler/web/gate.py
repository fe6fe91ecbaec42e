"""Applies the access rules and the size limit to every request, before any route sees it."""

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from crawler.web.access import Access
from crawler.web.jobs import Refusal

_LARGEST_BODY = 1 << 20
_ANSWER_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Gate:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_ANSWER_HEADERS)
            await send(message)

        app = self._app
        if scope["type"] == "http":
            try:
                self._check(scope["path"], Headers(scope=scope))
            except Refusal as refusal:
                app = JSONResponse({"detail": str(refusal)}, refusal.status)
        await app(scope, receive, send_guarded)

    def _check(self, path: str, headers: Headers) -> None:
        # The page itself holds no data, and must load in order to ask for the token.
        is_open = path in ("/", "/docs", "/openapi.json") or path.startswith("/static/")
        self._access.check(headers, needs_token=not is_open)
        if "transfer-encoding" in headers:
            raise Refusal(411, "a request body needs a Content-Length")
        if int(headers.get("content-length", 0)) > _LARGEST_BODY:
            raise Refusal(413, "a request body may have at most 1 MB")
