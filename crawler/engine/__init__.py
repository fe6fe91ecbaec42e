"""Runs a crawl: the supervisor, its workers, and the pacing of each host."""
