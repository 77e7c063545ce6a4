"""The saved form of a rule."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from .._base.arguments import Floats, Names, read_names
from .._base.errors import ScoreQuantError
from .._base.files import FilePath, write_atomically
from ..data.feature_map import Axis, FeatureMap, FeatureRule, Splines, shape_of
from ..limits import MAX_RULE_BYTES
from .forms import Forms

T = TypeVar("T")
FORMAT = "scorequant-rule"
VERSION = 2
# The arrays of every rule, and their dimensions.
_ARRAYS = {"origin": 1, "offsets": 1, "projection": 2, "slopes": 2}


def _splines_entry(splines: Splines) -> list[dict[str, Any]]:
    return [
        {
            "features": [feature for feature, _ in term],
            "values": table.reshape(*shape_of(term), -1).tolist(),
        }
        for term, table in splines.tables().items()
    ]


def _features_entry(rule: FeatureRule) -> dict[str, Any]:
    return {
        "names": rule.map.names,
        "axes": [
            {"knots": knots.tolist(), "places": places.tolist(), "categories": categories}
            for knots, places, categories in rule.map.axes
        ],
        "log_yields": _splines_entry(rule.map.log_yields),
        "means": _splines_entry(rule.map.means),
        "slopes": rule.slopes.tolist(),
        "offsets": rule.offsets.tolist(),
    }


def write_rule(forms: Forms, on_features: FeatureRule | None, path: FilePath) -> None:
    """Save a rule in the oldest version that holds it. Its floats read back bit for bit."""
    arrays = {name: getattr(forms, name).tolist() for name in _ARRAYS}
    document = {"format": FORMAT, "version": 1, "names": forms.names, **arrays}
    if on_features is not None:
        document |= {"version": 2, "features": _features_entry(on_features)}
    write_atomically(path, json.dumps(document, allow_nan=False) + "\n")


def read_rule(path: FilePath, build: Callable[..., T]) -> T:
    """Load a rule, whose fields ``build`` takes and checks. Nothing in the file is executed."""
    try:
        if Path(path).stat().st_size > MAX_RULE_BYTES:
            raise ValueError(f"it is past the limit of {MAX_RULE_BYTES:,} bytes")
        return build(**_fields(json.loads(Path(path).read_bytes())))
    except (ValueError, OverflowError, RecursionError) as error:
        raise ScoreQuantError(
            f"cannot load {os.fspath(path)!r} as a rule: {error}. "
            "Pass a whole file that Quantizer.save wrote"
        ) from None


def _entries(record: Any, key: str, *kinds: type) -> list[Any]:
    """A list in a record, with entries of these kinds only."""
    entries = record.get(key) if isinstance(record, dict) else None
    if not (isinstance(entries, list) and all(type(entry) in kinds for entry in entries)):
        raise ValueError(f'its "{key}" is missing or holds entries of the wrong kind')
    return entries


def _texts(record: dict[str, Any], key: str) -> Names | None:
    return None if record.get(key, False) is None else read_names(_entries(record, key, str), key)


def _numbers(record: dict[str, Any], key: str, n_dimensions: int) -> Floats:
    entries = np.array(record.get(key), dtype=object)
    if entries.ndim != n_dimensions or not set(map(type, entries.flat)) <= {int, float}:
        raise ValueError(f'its "{key}" is missing, or is not a table of numbers')
    if not (entries.size and np.isfinite(numbers := entries.astype(np.float64)).all()):
        raise ValueError(f'its "{key}" is empty, or holds a number that is not finite')
    return numbers


def _axis(record: dict[str, Any]) -> Axis:
    knots, places = _numbers(record, "knots", 1), _numbers(record, "places", 1)
    if not (len(knots) == len(places) > 1 and (knots[:-1] < knots[1:]).all()):
        raise ValueError("an axis needs two or more rising knots, and a place for each")
    if places.min() < 0 or places.max() > 1:
        raise ValueError("an axis has a place that is not from 0 to 1")
    return Axis(knots, places, _texts(record, "categories"))


def _splines(record: dict[str, Any], key: str, n_features: int) -> Splines:
    tables = {}
    for entry in _entries(record, key, dict):
        features = _entries(entry, "features", int, float)
        values = _numbers(entry, "values", len(features) + 1)
        known = len(features) <= 3 and set(features) <= set(range(n_features))
        if not known or 1 in values.shape[:-1]:
            raise ValueError(
                f'a term of "{key}" needs up to three features, with two nodes or more'
            )
        if (term := tuple(zip(map(int, features), values.shape, strict=False))) in tables:
            raise ValueError(f'a term of "{key}" is given twice')
        tables[term] = values.reshape(-1, values.shape[-1])
    if len({table.shape[1] for table in tables.values()}) != 1:
        raise ValueError(f'"{key}" needs terms, all with the same number of values at a node')
    return Splines(tuple(tables), np.vstack(list(tables.values())))


def _feature_rule(record: Any, n_bins: int) -> FeatureRule:
    axes = tuple(map(_axis, _entries(record, "axes", dict)))
    log_yields, means = (_splines(record, key, len(axes)) for key in ("log_yields", "means"))
    feature_map = FeatureMap(_texts(record, "names"), axes, log_yields, means)
    slopes, offsets = _numbers(record, "slopes", 2), _numbers(record, "offsets", 1)
    if not (
        len(feature_map.titles) == len(axes) > 0
        and len(slopes) == len(offsets) == n_bins
        and means.values.shape[1] == feature_map.n_processes * slopes.shape[1]
    ):
        raise ValueError('the parts of its "features" do not agree in size')
    return FeatureRule(feature_map, slopes, offsets)


def _fields(document: Any) -> dict[str, Any]:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f'it lacks "format": "{FORMAT}"')
    version: Any = document.get("version")
    # JSON has one kind of number, and some tools write 1 as 1.0.
    if not (type(version) in (int, float) and version >= 1 and version % 1 == 0):
        raise ValueError(f'its "version" is {version!r:.20}, not a whole number from 1')
    if version > VERSION:
        raise ValueError(
            f"its format version is {version!r:.20} and this release reads up to {VERSION}, "
            "so a newer file needs a newer scorequant"
        )
    fields: dict[str, Any] = {name: _numbers(document, name, n) for name, n in _ARRAYS.items()}
    if version == 2:
        fields["_on_features"] = _feature_rule(document.get("features"), len(fields["offsets"]))
    return fields | {"names": _texts(document, "names")}
