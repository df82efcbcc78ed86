"""What real coding sessions cost under a prefix cache, and whether the names that the agent uses stay in view."""
