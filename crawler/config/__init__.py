"""The settings: one model for the YAML file, the flags, the Python API and the HTTP API."""
