"""When to compact, by one policy, and one compaction from its plan to its commit."""
