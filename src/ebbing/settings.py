"""The TOML form of parameters, tables and columns."""

import dataclasses
import json
import math
import re
import tomllib
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, Self

from ebbing.inputs.fields import Columns
from ebbing.inputs.names import normalize_name
from ebbing.inputs.parameters import DAYS_OR_NEVER, WEIGHT, read_keys, read_number
from ebbing.ranking.baseline import Baseline, read_baseline
from ebbing.ranking.policy import Decay, decay_from_dict
from ebbing.ranking.table import DecayTable
from ebbing.retention.params import DecayParams
from ebbing.sweep.options import LIMIT_READERS, SweepOptions

__all__ = ["Settings"]

MAX_BYTES = 2**20
_SECTIONS = ("database", "decay", "tiers", "sweep", "columns", "ranking")
# TOML has no null, so these limits take false in its place.
_MAY_BE_OFF = ("idle_days", "max_live", "max_live_per_owner", "max_age_days")


@dataclasses.dataclass(frozen=True)
class Settings:
    """One settings file, checked. `load` reads it, and printing gives the effective TOML.

    Attributes
    ----------
    params : DecayParams, or a dict of them by tier
        From ``[decay]`` and ``[tiers.NAME]``.
    columns : Columns
    decay : curve, DecayTable, Blend or None
        From ``[ranking]``.
    sweep : dict
        The keywords of `plan_sweep` from ``[sweep]``, as far as they are given.
    database : dict
        `url`, `table`, `match` and `store`, as far as they are given.
    baseline : float or "auto"
        From ``[ranking]``, to pass along with `decay`.
    """

    params: DecayParams | dict[str, DecayParams] = dataclasses.field(default_factory=DecayParams)
    columns: Columns = dataclasses.field(default_factory=Columns)
    decay: Decay = dataclasses.field(default_factory=DecayTable)
    sweep: dict[str, Any] = dataclasses.field(default_factory=dict)
    database: dict[str, Any] = dataclasses.field(default_factory=dict, repr=False)
    baseline: Baseline = "auto"

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read a TOML file. An unknown key is refused, with the nearest valid one."""
        file = Path(path)
        if file.stat().st_size > MAX_BYTES:
            raise ValueError(f"{file} is over the limit of {MAX_BYTES:,} bytes for a settings file")
        try:
            return cls._from_dict(tomllib.loads(file.read_text(encoding="utf-8-sig")))
        except UnicodeDecodeError:
            raise ValueError(f"{file} is not UTF-8 text; save it as UTF-8") from None
        except RecursionError:
            raise ValueError(f"{file} is nested too deeply to be a settings file") from None
        except (TypeError, ValueError) as error:
            raise ValueError(f"{file}: {error}") from None

    @classmethod
    def _from_dict(cls, values: Mapping[str, Any]) -> Self:
        given = read_keys(values, "section", _SECTIONS)
        for name, section in given.items():
            if not isinstance(section, Mapping):
                raise TypeError(f"{name} must be a section, headed [{name}]")
        shared = _read_decay(given.get("decay", {}))
        tiers = given.get("tiers", {})
        tiers = read_keys(tiers, "tier", map(normalize_name, tiers))
        by_tier = {tier: DecayParams(**shared | _read_decay(own)) for tier, own in tiers.items()}
        columns = _read_columns(given.get("columns", {}))
        if by_tier and columns.tier is None:
            raise ValueError(
                "[tiers] gives parameters for each tier, but [columns] has tier = false"
            )
        ranking = dict(given.get("ranking", {}))
        baselines = [ranking.pop(key) for key in list(ranking) if normalize_name(key) == "baseline"]
        if len(baselines) > 1:
            raise ValueError("baseline is given twice")
        baseline = read_baseline(baselines[0]) if baselines else None
        return cls(
            params=by_tier or DecayParams(**shared),
            columns=columns,
            decay=_read_ranking(ranking) if ranking else DecayTable(),
            baseline="auto" if baseline is None else baseline,
            sweep=_read_sweep(given.get("sweep", {})),
            database=_read_database(given.get("database", {})),
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the effective sections, less ``[database]``, whose URL may hold a password."""
        if isinstance(self.params, DecayParams):
            retention = {"decay": decay_section(self.params)}
        else:
            retention = {"tiers": {tier: decay_section(each) for tier, each in self.params.items()}}
        limits = {name: getattr(SweepOptions, name) for name in LIMIT_READERS} | self.sweep
        if limits["idle_days"] is None:  # leaving it out would mean the default
            limits["idle_days"] = False
        return retention | {
            "sweep": {name: value for name, value in limits.items() if value is not None},
            "columns": {k: False if v is None else v for k, v in self.columns.to_dict().items()},
            "ranking": ranking_section(self.decay, self.baseline),
        }

    def __str__(self) -> str:
        return as_toml(self.to_dict())


def decay_section(params: DecayParams) -> dict[str, Any]:
    # Python needs the underscore of `lambda_`, and TOML does not.
    return {name.removesuffix("_"): value for name, value in params.to_dict().items()}


def ranking_section(decay: Decay, baseline: Baseline) -> dict[str, Any]:
    section = {"curve": "none"} if decay is None else decay.to_dict()
    return section if baseline == "auto" else section | {"baseline": baseline}


def as_toml(sections: Mapping[str, Any], path: tuple[str, ...] = ()) -> str:
    """Write nested dicts as TOML. It spells text, numbers, flags and lists as JSON does."""
    own = [f"{_key(k)} = {_value(v)}" for k, v in sections.items() if not isinstance(v, Mapping)]
    parts = ["\n".join([f"[{'.'.join(map(_key, path))}]", *own])] if own else []
    parts += [as_toml(v, (*path, k)) for k, v in sections.items() if isinstance(v, Mapping) and v]
    return "\n\n".join(parts)


def _key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else _value(name)


def _value(value: Any) -> str:
    return "inf" if value == math.inf else json.dumps(value, ensure_ascii=False, default=str)


def _read_decay(section: Any) -> dict[str, Any]:
    values = read_keys(section, "[decay] key", (*decay_section(DecayParams()), "lambda_"))
    if {"lambda", "lambda_"} <= values.keys():
        raise ValueError("lambda is given twice, with and without an underscore")
    ranges = {"hard_delete_after_days": DAYS_OR_NEVER}
    return {
        "lambda_" if key == "lambda" else key: read_number(value, key, ranges.get(key, WEIGHT))
        for key, value in values.items()
    }


def _read_columns(section: Any) -> Columns:
    places = read_keys(section, "[columns] key", Columns().to_dict())
    for key, value in places.items():
        is_parts = key == "id" and isinstance(value, list) and len(value) > 0
        if value is True or not (is_parts or isinstance(value, str | int)):
            raise TypeError(f"[columns] {key} must be a name in quotes, or false")
    return Columns.from_dict({k: None if v is False or v == "" else v for k, v in places.items()})


def _read_ranking(section: Mapping[str, Any]) -> Decay:
    given = [(normalize_name(key), normalize_name(value)) for key, value in section.items()]
    return None if given == [("curve", "none")] else decay_from_dict(section)


def _read_sweep(section: Any) -> dict[str, Any]:
    values = read_keys(section, "[sweep] key", LIMIT_READERS)
    return {
        key: None if value is False and key in _MAY_BE_OFF else LIMIT_READERS[key](value, key)
        for key, value in values.items()
    }


def _read_database(section: Any) -> dict[str, Any]:
    values = read_keys(section, "[database] key", ("url", "table", "match", "store"))
    for key, value in values.items():
        if not isinstance(value, dict if key == "match" else str):
            wanted = "a table such as {tenant = 7}" if key == "match" else "text in quotes"
            raise TypeError(f"[database] {key} must be {wanted}")
    return values
