"""Has a LangChain store embed a query once, however many times one search fetches."""

from contextlib import suppress
from typing import Any

from langchain_core.vectorstores import VectorStore

from ebbing.integrations._embed_once import embed_once
from ebbing.integrations._private import Overlay


def embedding_once(store: Any) -> Any:
    """Return a stand-in for a store, whose models remember each query. The store is not changed.

    The store's own search by text still runs, since searching by vector differs from store to
    store, and would bypass a hybrid search or a subclass's method.
    """
    replaced = {}
    models: dict[int, Any] = {}  # by id, since a store may hold one model under two names
    for name, value in _attributes(store).items():
        if isinstance(value, VectorStore) and value is not store:  # one that it delegates to
            replaced[name] = Overlay(value, **_remembering(_attributes(value), models))
    return Overlay(store, **replaced | _remembering(_attributes(store), models))


def _attributes(store: Any) -> dict[str, Any]:
    attributes = dict(getattr(store, "__dict__", {}))
    # A property would read its model from the store itself, and not from the stand-in.
    for name in ("embeddings", "sparse_embeddings"):
        with suppress(Exception):  # each store has its own way to say that it has no such model
            attributes[name] = getattr(store, name)
    return attributes


def _remembering(attributes: dict[str, Any], models: dict[int, Any]) -> dict[str, Any]:
    """Return a stand-in for each of the attributes that is a model."""
    return {
        name: models.setdefault(id(value), embed_once(value, "embed_query"))
        for name, value in attributes.items()
        if hasattr(type(value), "embed_query")
    }
