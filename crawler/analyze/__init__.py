"""Stored bodies in, derived tables out: main text, Markdown, records, and the facts of a page."""
