"""A small reference backend: the whole life of a memory, in one SQLite file."""

from ebbing.store.records import Memory, StoreHit, StoreHits, StoreTombstone, Version
from ebbing.store.store import Store

__all__ = ["Memory", "Store", "StoreHit", "StoreHits", "StoreTombstone", "Version"]
