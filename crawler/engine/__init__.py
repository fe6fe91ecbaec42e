"""Runs a crawl. `worker.py` has the steps that every URL takes: claim, fetch, parse, commit."""
