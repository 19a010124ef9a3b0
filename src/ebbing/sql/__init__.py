"""Search, record accesses and run the forget-sweep on your own SQLite or PostgreSQL table."""

from ebbing.extras import needs

with needs("sql"):
    from ebbing.sql.calls import evict, explain, record_access, restore, sweep, tombstones
    from ebbing.sql.table import Table

__all__ = ["Table", "evict", "explain", "record_access", "restore", "sweep", "tombstones"]
