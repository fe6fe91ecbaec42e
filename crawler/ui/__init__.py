"""The interface to a crawl: one for the HTML report and for `crawler serve`."""
