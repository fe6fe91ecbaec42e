"""Judges a crawled site by rules, from its graph and the facts of its pages."""
