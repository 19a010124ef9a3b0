"""A stand-in for a Qdrant server: the local client, behind the rules that a server documents."""

import dataclasses
from collections import Counter

from qdrant_client import QdrantClient, models

from tests.integrations.stores.places import DIM

CLOUD = {"unindexed_filtering_retrieve": False, "unindexed_filtering_update": False}
MATCHED_BY = {str: {"keyword"}, int: {"integer"}, bool: {"bool"}}
RANGED_BY = {models.Range: {"integer", "float"}, models.DatetimeRange: {"datetime"}}
HELD_BY = {"keyword": str, "integer": int, "float": int | float, "bool": bool, "datetime": str}


class Refused(Exception):
    pass


@dataclasses.dataclass
class Rules:
    enabled: bool = True
    unindexed_filtering_retrieve: bool | None = None
    unindexed_filtering_update: bool | None = None
    max_query_limit: int | None = None
    filter_max_conditions: int | None = None
    condition_max_size: int | None = None
    upsert_max_batchsize: int | None = None


def each(clause):
    return clause if isinstance(clause, list) else [clause] if clause else []


def conditions_in(filter):
    for condition in [*each(filter.must), *each(filter.should), *each(filter.must_not)]:
        yield condition
        if isinstance(condition, models.Filter):
            yield from conditions_in(condition)


class HostedQdrant:
    """One collection, `memories`. With `shard_of`, a function of an id, it has custom shard keys.

    `before_write` runs once, just before the next write. `calls` counts the requests by name.
    """

    def __init__(self, indexes=(), shard_of=None, vectors=None, **rules):
        self.local = QdrantClient(":memory:")
        self.local.create_collection(
            "memories", vectors or models.VectorParams(size=DIM, distance="Cosine")
        )
        self.indexes, self.shard_of, self.rules = dict(indexes), shard_of, Rules(**rules)
        self.before_write, self.calls = None, Counter()
        self.orderings, self.consistencies = set(), set()

    def get_collection(self, name):
        info = self.local.get_collection(name)
        vars(info.config)["strict_mode_config"] = self.rules
        info.payload_schema = {
            key: models.PayloadIndexInfo(data_type=kind, points=0)
            for key, kind in self.indexes.items()
        }
        return info

    def query_points(self, name, *, limit, query_filter=None, prefetch=None, **keywords):
        self.calls["query_points"] += 1
        self._at_most(limit, "max_query_limit")
        stages = each(prefetch).copy()
        for stage in stages:
            self._at_most(stage.limit, "max_query_limit")
            self._as_indexed(stage.filter, "retrieve")
            stages += each(stage.prefetch)
        if hasattr(keywords["query"], "fusion") and keywords.get("using"):
            raise Refused("a fusion takes no using")
        seen = self._as_indexed(query_filter, "retrieve")
        found = self.local.query_points(
            name, limit=limit, query_filter=seen, prefetch=prefetch, **keywords
        )
        self._with_shard_keys(found.points)
        return found

    def scroll(self, name, *, limit, scroll_filter=None, **keywords):
        self._at_most(limit, "max_query_limit")
        seen = self._as_indexed(scroll_filter, "retrieve")
        points, offset = self.local.scroll(name, seen, limit=limit, **keywords)
        return self._with_shard_keys(points), offset

    def retrieve(self, name, ids, consistency=None, **keywords):
        self.calls["retrieve"] += 1
        self.consistencies.add(consistency)
        return self._with_shard_keys(self.local.retrieve(name, ids, **keywords))

    def upsert(self, name, points, ordering=None, shard_key_selector=None):
        self._start_write(ordering)
        self._at_most(len(points), "upsert_max_batchsize")
        self._require_points([point.id for point in points], shard_key_selector, exist=False)
        self.local.upsert(name, points)

    def delete(self, name, filter, ordering=None, shard_key_selector=None):
        self._start_write(ordering)
        self.local.delete(name, self._in_shard(filter, shard_key_selector))

    def batch_update_points(self, name, operations, ordering=None):
        self._start_write(ordering)
        for change in [operation.set_payload for operation in operations]:
            if change.filter is None:
                self._require_points(change.points, change.shard_key)
            points = change.points or self._in_shard(change.filter, change.shard_key)
            self.local.set_payload(name, change.payload, points, key=change.key)

    def _start_write(self, ordering):
        self.orderings.add(ordering)
        action, self.before_write = self.before_write, None
        if action:
            action()

    def _at_most(self, number, rule):
        limit = getattr(self.rules, rule)
        if self.rules.enabled and limit is not None and number > limit:
            raise Refused(f"{number} is over {rule}")

    def _require_points(self, ids, shard_key, exist=True):
        if self.shard_of and any(self.shard_of(id) != shard_key for id in ids):
            raise Refused("no such point under this shard key")
        if exist and len(self.local.retrieve("memories", ids)) < len(ids):
            raise Refused("no such point")

    def _with_shard_keys(self, points):
        for point in points:
            point.shard_key = self.shard_of and self.shard_of(point.id)
        return points

    def _points(self):
        return self.local.scroll("memories", limit=10**6)[0]

    def _in_shard(self, filter, shard_key):
        seen = self._as_indexed(filter, "update")
        if not self.shard_of:
            return seen
        if shard_key is None:
            raise Refused("shard key not specified")
        ids = [point.id for point in self._points() if self.shard_of(point.id) == shard_key]
        return models.Filter(must=[models.HasIdCondition(has_id=ids), seen])

    def _as_indexed(self, filter, action):
        """Check a filter, and return one that misses the values that an index leaves out."""
        if filter is None:
            return None
        conditions = list(conditions_in(filter))
        self._at_most(len(conditions), "filter_max_conditions")
        is_free = getattr(self.rules, f"unindexed_filtering_{action}") is not False
        for condition in conditions:
            if isinstance(condition, models.HasIdCondition):
                self._at_most(len(condition.has_id), "condition_max_size")
            elif self.rules.enabled and not is_free and not self._has_index(condition):
                raise Refused(f"index required for {condition}")
        return self._narrowed(filter, self._points() if self.indexes else [])

    def _has_index(self, condition):
        if isinstance(condition, models.IsEmptyCondition):
            return condition.is_empty.key in self.indexes
        if isinstance(condition, models.Filter):
            return True
        match, range = condition.match, condition.range
        kinds = MATCHED_BY[type(match.value)] if match else RANGED_BY[type(range)]
        return self.indexes.get(condition.key) in kinds

    def _narrowed(self, condition, points):
        if isinstance(condition, models.Filter):
            clauses = {name: each(clause) for name, clause in vars(condition).items() if clause}
            return models.Filter(
                **{k: [self._narrowed(c, points) for c in v] for k, v in clauses.items()}
            )
        if not isinstance(condition, models.FieldCondition) or condition.key not in self.indexes:
            return condition
        held = HELD_BY[self.indexes[condition.key]]
        ids = [each.id for each in points if isinstance(each.payload.get(condition.key), held)]
        return models.Filter(must=[condition, models.HasIdCondition(has_id=ids)])
