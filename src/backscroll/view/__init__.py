"""Writing a view as a valid request."""
