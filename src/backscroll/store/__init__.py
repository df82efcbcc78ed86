"""SQLite and its migrations. There is no SQL anywhere else."""
