"""Another import path for `rules.refresh_url`."""

from crawler.parse.rules import refresh_url

__all__ = ["refresh_url"]
