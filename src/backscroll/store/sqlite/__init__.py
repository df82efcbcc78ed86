"""One local file. It needs nothing installed."""
