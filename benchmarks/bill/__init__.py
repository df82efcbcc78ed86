"""What real coding sessions cost under a prefix cache."""
