"""Everything that is done differently in SQLite and in PostgreSQL."""
