"""The public API: `connect`, databases and sessions, sync and async."""
