"""When to compact, and how: leaves, merges, checks and the checkpoint. It knows no store or host."""
