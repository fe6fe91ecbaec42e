"""Measurements of the whole product, beside its peers."""
