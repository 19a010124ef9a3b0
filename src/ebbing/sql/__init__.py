"""Record accesses and run the forget-sweep on your own SQLite or PostgreSQL table."""

from ebbing.extras import needs

with needs("sql"):
    from ebbing.sql.calls import evict, explain, record_access, restore, sweep, tombstones

__all__ = ["evict", "explain", "record_access", "restore", "sweep", "tombstones"]
