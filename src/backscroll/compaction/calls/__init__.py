"""What a tool call did, and how it ended. All of it is pure."""
