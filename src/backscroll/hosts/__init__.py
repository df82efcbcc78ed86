"""The agent programs that Backscroll plugs into, and what their adapters share."""
