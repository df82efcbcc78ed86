"""The rules by which a session's stored record changes. All synchronous, and inside the caller's transaction."""
