"""How a session's log changes: appending, reconciling, pins and forgetting."""
