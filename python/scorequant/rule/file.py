"""The saved form of a rule."""

import json
import os
import uuid
from pathlib import Path
from typing import Any

from .._base.errors import ScoreQuantError
from ..limits import MAX_RULE_BYTES
from .quantizer import Quantizer

FORMAT = "scorequant-rule"
VERSION = 1
_VECTORS = ("origin", "offsets")
_MATRICES = ("projection", "slopes")


def write_atomically(path: str | os.PathLike[str], text: str) -> None:
    """Replace a file in one step, so that a crash leaves the old one whole."""
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("x", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_rule(rule: Quantizer, path: str | os.PathLike[str]) -> None:
    """Save a rule. Its floats read back bit for bit."""
    arrays = {name: getattr(rule, name).tolist() for name in (*_VECTORS, *_MATRICES)}
    document = {"format": FORMAT, "version": VERSION, "names": rule.names, **arrays}
    write_atomically(path, json.dumps(document, allow_nan=False) + "\n")


def read_rule(path: str | os.PathLike[str]) -> Quantizer:
    """Load a rule. Nothing in the file is executed."""
    try:
        if Path(path).stat().st_size > MAX_RULE_BYTES:
            raise ValueError(f"it is past the limit of {MAX_RULE_BYTES:,} bytes")
        return _from_document(json.loads(Path(path).read_bytes()))
    except (ValueError, RecursionError) as error:
        raise ScoreQuantError(
            f"cannot load {os.fspath(path)!r} as a rule: {error}. "
            "Pass a whole file that Quantizer.save wrote"
        ) from None


def _is_list(value: Any, *kinds: type) -> bool:
    return isinstance(value, list) and all(type(entry) in kinds for entry in value)


def _from_document(document: Any) -> Quantizer:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f'it lacks "format": "{FORMAT}"')
    version = document.get("version")
    if type(version) is not int or version != VERSION:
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
    return Quantizer(names=names, **{name: document[name] for name in (*_VECTORS, *_MATRICES)})
