"""Lays a crawl out as files that browse offline."""
