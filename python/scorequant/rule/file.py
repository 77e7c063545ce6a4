"""The saved form of a rule."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from .._base.errors import ScoreQuantError
from .._base.files import FilePath, write_atomically
from ..limits import MAX_RULE_BYTES
from .forms import Forms

T = TypeVar("T")
FORMAT = "scorequant-rule"
VERSION = 1
_VECTORS = ("origin", "offsets")
_MATRICES = ("projection", "slopes")


def write_rule(rule: Forms, path: FilePath) -> None:
    """Save a rule. Its floats read back bit for bit."""
    arrays = {name: getattr(rule, name).tolist() for name in (*_VECTORS, *_MATRICES)}
    document = {"format": FORMAT, "version": VERSION, "names": rule.names, **arrays}
    write_atomically(path, json.dumps(document, allow_nan=False) + "\n")


def read_rule(path: FilePath, build: Callable[..., T]) -> T:
    """Load a rule, whose fields ``build`` takes and checks. Nothing in the file is executed."""
    try:
        if Path(path).stat().st_size > MAX_RULE_BYTES:
            raise ValueError(f"it is past the limit of {MAX_RULE_BYTES:,} bytes")
        return build(**_fields(json.loads(Path(path).read_bytes())))
    except (ValueError, RecursionError) as error:
        raise ScoreQuantError(
            f"cannot load {os.fspath(path)!r} as a rule: {error}. "
            "Pass a whole file that Quantizer.save wrote"
        ) from None


def _is_list(value: Any, *kinds: type) -> bool:
    return isinstance(value, list) and all(type(entry) in kinds for entry in value)


def _fields(document: Any) -> dict[str, Any]:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f'it lacks "format": "{FORMAT}"')
    version = document.get("version")
    # JSON has one kind of number, and some tools write 1 as 1.0.
    if not (type(version) in (int, float) and version >= 1 and version % 1 == 0):
        raise ValueError(f'its "version" is {version!r:.20}, not a whole number from 1')
    if version > VERSION:
        raise ValueError(
            f"its format version is {version!r:.20} and this release reads up to {VERSION}, "
            "so a newer file needs a newer scorequant"
        )
    for name in (*_VECTORS, *_MATRICES):
        rows = document.get(name) if name in _MATRICES else [document.get(name)]
        if not (isinstance(rows, list) and all(_is_list(row, int, float) for row in rows)):
            raise ValueError(f'its "{name}" is missing or holds more than numbers')
    names = document.get("names", False)
    if names is not None and not _is_list(names, str):
        raise ValueError('its "names" is missing or holds more than text')
    return {name: document[name] for name in ("names", *_VECTORS, *_MATRICES)}
