"""Adapters for agent frameworks, and the MCP server. Each needs its extra."""
