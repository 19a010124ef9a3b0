"""Runs sweeps night after night, as cron would."""

from datetime import timedelta

from ebbing import SweepBraked
from ebbing.sql import backend
from ebbing.testing.rows import START


class Calendar:
    """The time, for this process and for the database."""

    def __init__(self, patch):
        self.now = START
        patch.setattr("time.time_ns", lambda: int(self.now.timestamp()) * 10**9)
        patch.setattr(backend.SqlBackend, "clock", lambda _: self.now.timestamp() * 1e6)

    def nights(self, count):
        for night in range(count):
            self.now += timedelta(1)
            yield night


def cron(place, **options):
    try:
        return place.sweep(apply=True, **options)
    except SweepBraked as braked:
        return braked.plan
