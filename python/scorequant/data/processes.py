"""Reading the label that says which process each simulated event came from."""

from typing import Any

import numpy as np

from .._base.arguments import Labels, Names
from .._base.errors import ScoreQuantError


def process_name(label: Any) -> str:
    """A label as text, the same for ``1``, ``1.0`` and ``"1"``."""
    if isinstance(label, float | np.floating) and float(label).is_integer():
        return str(int(label))
    return label.decode() if isinstance(label, bytes) else str(label)


def read_processes(process: Any, n_rows: int) -> tuple[Names, Labels]:
    """Return the distinct labels in sorted order, and each row's place among them."""
    labels = np.asarray(process)
    if labels.shape != (n_rows,):
        raise ScoreQuantError(
            f"process has shape {labels.shape} for {n_rows:,} rows; give one label for each row"
        )
    missing = (
        np.ma.getmaskarray(process) if np.ma.isMaskedArray(process) else np.zeros(n_rows, bool)
    )
    if labels.dtype.kind == "f":
        missing = missing | np.isnan(labels)
    elif labels.dtype.kind == "O":
        missing = np.array([not isinstance(label, str | int | np.integer) for label in labels])
        labels = labels.astype(str)
    if missing.any():
        raise ScoreQuantError(
            f"process has no label at row {missing.argmax()}; give each row a name or an integer"
        )
    distinct, places = np.unique(labels, return_inverse=True)
    return tuple(map(process_name, distinct)), places


def process_index(label: Any, names: Names, argument: str) -> int:
    """Return the place of a process that an argument mentions."""
    if (name := process_name(label)) not in names:
        raise ScoreQuantError(f"{argument} names process {name!r}; the processes are {list(names)}")
    return names.index(name)
