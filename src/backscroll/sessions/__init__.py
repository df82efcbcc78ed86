"""How a session's record changes: sync, import, following a host's log, and rendering a view."""
