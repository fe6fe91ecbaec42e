"""Lets `responses` answer the requests of the product's own session."""

from contextlib import contextmanager
from unittest.mock import patch

import responses
from requests.adapters import HTTPAdapter

from crawler.decoding import CHUNK_SIZE
from crawler.fetch.transport import CurlAdapter


class MockedTransfer:
    """A mocked answer, in the form in which the libcurl adapter hands over a real one."""

    first_byte_seconds = None
    has_ended = True

    def __init__(self, raw):
        self._raw = raw
        self.header_lines = list(raw.headers.items())

    def read(self):
        return self._raw.read(CHUNK_SIZE, decode_content=False)


def _send_to_mock(_adapter, request, **options):
    # `responses` intercepts the stock adapter.
    response = HTTPAdapter().send(request, **options)
    response.raw = MockedTransfer(response.raw)
    return response


@contextmanager
def mocked_web(**options):
    """Gives a `responses.RequestsMock`, which takes the options. Only the transport is replaced."""
    with patch.object(CurlAdapter, "send", _send_to_mock), responses.RequestsMock(**options) as web:
        yield web
