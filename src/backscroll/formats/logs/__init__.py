"""The files that agents write."""
