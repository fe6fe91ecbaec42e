"""The Python API. `import crawler` offers all of it."""
