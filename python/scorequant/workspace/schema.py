"""pyhf's JSON (schema 1.0.0), checked and held as arrays, and written back."""

import copy
import gzip
import json
import math
import numbers
import os
import zlib
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._base.arguments import Floats
from .._base.errors import ScoreQuantError
from ..limits import MAX_WORKSPACE_BINS

# In the order in which pyhf lists their parameters.
KINDS = ("histosys", "lumi", "normfactor", "normsys", "shapefactor", "shapesys", "staterror")
PER_BIN = ("shapefactor", "shapesys", "staterror")
SETTINGS = ("inits", "bounds", "auxdata", "factors", "sigmas")
_MODIFIER_KEYS = {"name", "type", "data"}
_SHAPE_KEYS = {"hi_data", "lo_data"}
_RATE_KEYS = {"hi", "lo"}


class Modifier(NamedTuple):
    """``data`` is a normsys's ``(hi, lo)``, or a row of the sample's ``contents`` or ``errors``."""

    name: str
    kind: str
    data: Any = None


class SampleSpec(NamedTuple):
    """``contents`` holds the nominal, then each histosys up and down."""

    name: str
    contents: Floats
    errors: Floats
    modifiers: list[Modifier]


class Spec(NamedTuple):
    """A workspace whose structure and numbers have been checked."""

    channels: dict[str, list[SampleSpec]]
    observations: dict[str, Floats]
    measurements: list[dict[str, Any]]


def _fields(value: Any, where: str, keys: Collection[str], optional: Collection[str] = ()) -> Any:
    if not isinstance(value, Mapping):
        raise ScoreQuantError(f"{where} must be an object with {sorted(keys)}, not {value!r:.60}")
    if missing := [key for key in keys if key not in value]:
        raise ScoreQuantError(f"{where} lacks {missing[0]!r}; add it")
    if unknown := [key for key in value if key not in keys and key not in optional]:
        raise ScoreQuantError(f"{where} has the key {unknown[0]!r}, which pyhf's schema does not")
    return value


def _entries(values: Any, where: str, what: str, least: int = 1) -> Iterable[tuple[str, Any]]:
    """Each entry of a list of objects with distinct names, and how to mention it."""
    if not isinstance(values, list | tuple) or len(values) < least:
        raise ScoreQuantError(f"{where} needs a list of {what}s, not {values!r:.60}")
    seen = set()
    for place, value in enumerate(values):
        name = value.get("name") if isinstance(value, Mapping) else None
        if not isinstance(name, str):
            raise ScoreQuantError(f"{what} {place} of {where} needs a name, as text")
        if name in seen:
            raise ScoreQuantError(f"{where} has two {what}s named {name!r}; rename one")
        seen.add(name)
        yield f"{what} {name!r}", value


def _is_number(value: Any) -> bool:
    return isinstance(value, float | numbers.Real) and not isinstance(value, bool)


def _numbers(values: Any, where: str, size: int | None = None) -> Floats:
    if not isinstance(values, list | tuple | np.ndarray) or not len(values):
        raise ScoreQuantError(f"{where} must be a list of numbers, not {values!r:.60}")
    if size is not None and len(values) != size:
        raise ScoreQuantError(
            f"{where} has {len(values)} values for {size} bins; give one for each"
        )
    for place, value in enumerate(values):
        if not (_is_number(value) and abs(value) < 1e150):
            raise ScoreQuantError(
                f"{where} has {value!r:.60} in bin {place}; give a finite number below 1e150"
            )
    return np.array(values, dtype=np.float64)


def _table(rows: list[Any], owners: list[str], where: str, size: int | None) -> Floats:
    """Read all of a sample's lists at once, and one by one only to name a fault."""
    try:
        table = np.array(rows)
    except ValueError:
        table = np.array(None)
    is_regular = table.dtype.kind in "iuf" and table.ndim == 2 and size in (None, table.shape[1])
    if is_regular and table.size and np.abs(table).max() < 1e150:
        return table.astype(np.float64, copy=False)
    nominal = _numbers(rows[0], f"{where}: data", size)
    others = zip(rows[1:], owners, strict=True)
    return np.array(
        [
            nominal,
            *(_numbers(row, f"{where}, modifier {name!r}", len(nominal)) for row, name in others),
        ]
    )


def _read_sample(sample: Any, where: str, size: int | None) -> SampleSpec:
    given = _fields(sample, where, ("name", "data", "modifiers"))["modifiers"]
    if not isinstance(given, list | tuple):
        raise ScoreQuantError(f"{where} needs a list of modifiers, not {given!r:.60}")
    modifiers: dict[tuple[str, str], Modifier] = {}
    shapes, errors, shape_owners, error_owners = [sample["data"]], [], list[str](), []
    for place, entry in enumerate(given):
        if type(entry) is not dict or entry.keys() != _MODIFIER_KEYS:
            label = entry.get("name", place) if isinstance(entry, Mapping) else place
            _fields(entry, f"{where}, modifier {label!r}", _MODIFIER_KEYS)
        name, kind, data, fault = entry["name"], entry["type"], entry["data"], ""
        if not isinstance(name, str):
            fault = "needs a name that is text"
        elif kind == "histosys":
            if type(data) is not dict or data.keys() != _SHAPE_KEYS:
                _fields(data, f"{where}, modifier {name!r}: data", _SHAPE_KEYS)
            shapes += (data["hi_data"], data["lo_data"])
            shape_owners += (name, name)
            data = len(shapes) - 2
        elif kind == "normsys":
            if type(data) is not dict or data.keys() != _RATE_KEYS:
                _fields(data, f"{where}, modifier {name!r}: data", _RATE_KEYS)
            hi, lo = data["hi"], data["lo"]
            if _is_number(hi) and _is_number(lo) and 0 < hi < 1e150 and 0 < lo < 1e150:
                data = (float(hi), float(lo))
            else:
                fault = f"has hi={hi!r} and lo={lo!r}; both are factors, so must be above zero"
        elif kind in ("staterror", "shapesys"):
            errors.append(data)
            error_owners.append(name)
            data = len(errors) - 1
        elif kind not in KINDS:
            fault = f"has the type {kind!r}; the types are {list(KINDS)}"
        elif data is not None:
            fault = f"is a {kind}, whose data must be null"
        elif kind == "lumi" and name != "lumi":
            fault = "has the type 'lumi', so must be named 'lumi'"
        if fault or (name, kind) in modifiers:
            fault = fault or f"appears twice as a {kind}; combine the two"
            raise ScoreQuantError(f"{where}, modifier {name!r} {fault}")
        modifiers[name, kind] = Modifier(name, kind, data)
    table = _table(shapes + errors, shape_owners + error_owners, where, size)
    contents, uncertainties = table[: len(shapes)], table[len(shapes) :]
    return SampleSpec(sample["name"], contents, uncertainties, list(modifiers.values()))


def _read_settings(given: Any, where: str) -> dict[str, Any]:
    settings = dict(_fields(given, where, ("name",), (*SETTINGS, "fixed")))
    if not isinstance(settings.get("fixed", False), bool):
        raise ScoreQuantError(f"{where}: fixed must be true or false, not {settings['fixed']!r}")
    for key in settings.keys() & SETTINGS:
        if key != "bounds":
            settings[key] = _numbers(settings[key], f"{where}: {key}").tolist()
            continue
        try:
            bounds = np.array(settings[key], dtype=np.float64)
        except (TypeError, ValueError):
            bounds = np.array(math.nan)
        if bounds.shape[1:] != (2,) or not (bounds[:, 0] <= bounds[:, 1]).all():
            raise ScoreQuantError(
                f"{where}: bounds must be a list of [low, high], not {settings[key]!r:.60}"
            )
        settings[key] = bounds.tolist()
    return settings


def _read_measurement(given: Any, where: str) -> dict[str, Any]:
    config = _fields(given, where, ("name", "config"))["config"]
    if not isinstance(_fields(config, f"{where}: config", ("poi", "parameters"))["poi"], str):
        raise ScoreQuantError(f"{where}: poi must be a parameter's name, not {config['poi']!r}")
    entries = _entries(config["parameters"], where, "parameter", least=0)
    parameters = [_read_settings(entry, f"{where}, {label}") for label, entry in entries]
    return {"name": given["name"], "config": {"poi": config["poi"], "parameters": parameters}}


def _load(path: str | os.PathLike[str]) -> Any:
    content = Path(path).read_bytes()
    try:
        return json.loads(gzip.decompress(content) if content[:2] == b"\x1f\x8b" else content)
    except (ValueError, EOFError, RecursionError, gzip.BadGzipFile, zlib.error) as error:
        raise ScoreQuantError(
            f"{os.fspath(path)} is not a workspace in pyhf's JSON ({error})"
        ) from None


def read_spec(source: Any) -> Spec:
    """Check a dict or a file, and return a copy that shares nothing with it."""
    given = _load(source) if isinstance(source, str | os.PathLike) else source
    _fields(given, "the workspace", ("channels", "observations", "measurements", "version"))
    if given["version"] != "1.0.0":
        raise ScoreQuantError(f"the workspace has version {given['version']!r}, not '1.0.0'")
    channels: dict[str, list[SampleSpec]] = {}
    sizes: dict[str, int] = {}
    for where, channel in _entries(given["channels"], "the workspace", "channel"):
        name = _fields(channel, where, ("name", "samples"))["name"]
        channels[name] = []
        for label, sample in _entries(channel["samples"], where, "sample"):
            channels[name].append(_read_sample(sample, f"{where}, {label}", sizes.get(name)))
            sizes[name] = channels[name][0].contents.shape[1]
    if (n_bins := sum(sizes.values())) > MAX_WORKSPACE_BINS:
        raise ScoreQuantError(
            f"the workspace has {n_bins:,} bins, past the limit of {MAX_WORKSPACE_BINS:,}"
        )
    observations = {}
    for where, entry in _entries(given["observations"], "the workspace", "observation"):
        name = _fields(entry, where, ("name", "data"))["name"]
        counts = observations[name] = _table([entry["data"]], [], where, sizes.get(name))[0]
        if counts.min() < 0:
            raise ScoreQuantError(
                f"{where} has {counts.min():g} in bin {counts.argmin()}; a count cannot be negative"
            )
    if missing := [name for name in channels if name not in observations]:
        raise ScoreQuantError(f"channel {missing[0]!r} has no observation; add one of that name")
    entries = _entries(given["measurements"], "the workspace", "measurement")
    return Spec(channels, observations, [_read_measurement(one, where) for where, one in entries])


def _sample_json(sample: SampleSpec) -> dict[str, Any]:
    contents, modifiers = sample.contents.tolist(), []
    for name, kind, data in sample.modifiers:
        if kind == "histosys":
            data = {"hi_data": contents[data], "lo_data": contents[data + 1]}
        elif kind == "normsys":
            data = {"hi": data[0], "lo": data[1]}
        elif data is not None:
            data = sample.errors[data].tolist()
        modifiers.append({"name": name, "type": kind, "data": data})
    return {"name": sample.name, "data": contents[0], "modifiers": modifiers}


def write_spec(spec: Spec) -> dict[str, Any]:
    """Return pyhf's JSON as new dicts and lists."""
    channels, observations = spec.channels.items(), spec.observations.items()
    return {
        "channels": [{"name": name, "samples": [*map(_sample_json, s)]} for name, s in channels],
        "observations": [{"name": name, "data": data.tolist()} for name, data in observations],
        "measurements": copy.deepcopy(spec.measurements),
        "version": "1.0.0",
    }
