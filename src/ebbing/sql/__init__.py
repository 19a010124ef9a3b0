"""Run the forget-sweep on your own SQLite or PostgreSQL table."""

from ebbing.extras import needs

with needs("sql"):
    from ebbing.sql.rows import explain, restore
    from ebbing.sql.run import sweep

__all__ = ["explain", "restore", "sweep"]
