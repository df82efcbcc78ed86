"""The DeepSeek Harness plugin: the sidecar that decides, the bundle that relays, and their installer."""
