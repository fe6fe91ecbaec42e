"""Shows a page in Chromium. The browser has no network: the caller answers all its requests."""
