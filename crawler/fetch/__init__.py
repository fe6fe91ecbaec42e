"""Turns a URL into an answer: HTTP, folders and a browser."""
