"""The message that replaces a span. Each of its sections has a module."""
