"""Reads the store and writes text. Knows nothing of fetching."""
