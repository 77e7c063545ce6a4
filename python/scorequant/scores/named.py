"""Reading values that may come with names."""

from typing import Any

import numpy as np

from .._base.arguments import Floats, Names, read_matrix, read_names, read_vector
from .._base.errors import ScoreQuantError
from ..data.processes import process_name


def read_named(values: Any, argument: str) -> tuple[Floats, Names | None]:
    """Read ``{name: number}``, a series of that kind, or plain numbers."""
    if not hasattr(values, "items"):
        return read_vector([values] if np.isscalar(values) else values, argument), None
    pairs = list(values.items())
    names = read_names([process_name(name) for name, _ in pairs], argument)
    return read_vector([value for _, value in pairs], argument), names


def read_columns(
    table: Any, argument: str, values: Any, values_argument: str
) -> tuple[Floats, Floats, Names | None]:
    """Read a table and one number for each of its columns, matched by name if both have names."""
    numbers, names = read_named(values, values_argument)
    matrix, own_names = read_matrix(table, argument, select=names)
    if matrix.shape[1] != len(numbers):
        raise ScoreQuantError(
            f"{values_argument} has {len(numbers)} entries for the {matrix.shape[1]} columns of "
            f"{argument}; give one for each column"
        )
    return matrix.astype(np.float64, copy=False), numbers, names or own_names
