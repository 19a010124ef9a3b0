"""Accesses, guarded sweeps and restores for any store that keeps a dict for each memory."""

from ebbing.backend.adapter import Adapter
from ebbing.backend.awaiting import blocking
from ebbing.backend.metadata import Edit, MetadataStore, StoredMemory

__all__ = ["Adapter", "Edit", "MetadataStore", "StoredMemory", "blocking"]
