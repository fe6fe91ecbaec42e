"""Decides which URLs are fetched, and in what order."""
