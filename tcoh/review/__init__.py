"""The review page: a local server, and its static files."""
