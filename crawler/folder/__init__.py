"""A built site in a folder, as a static host would serve it."""
