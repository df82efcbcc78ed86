"""Importing, watching and following the logs that agents write."""
