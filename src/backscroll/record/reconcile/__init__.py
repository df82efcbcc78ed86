"""Bringing a session in line with a list of messages, a file or a host's log."""
