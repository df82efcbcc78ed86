"""A PostgreSQL server, for several machines. It needs the `postgres` extra."""
