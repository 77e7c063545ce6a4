"""The parameter space: bounds and general constraints, in SciPy's notations."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._base.errors import ScoreQuantError
from .function import call_user
from .types import Floats, Mask, UserFunction


@dataclass(frozen=True)
class Constraint:
    """Rows that must be zero (``is_equality``) or else at least zero."""

    values: Callable[[Floats], Floats]
    is_equality: Mask
    labels: tuple[str, ...]
    matrix: Floats | None = None  # the Jacobian, when the rows are linear


@dataclass(frozen=True)
class Space:
    """The allowed parameter vectors."""

    low: Floats
    high: Floats
    constraints: tuple[Constraint, ...]

    def is_on_bound(self, x: Floats) -> bool:
        return bool(((x == self.low) != (x == self.high)).any())

    def excuses(self, x: Floats, error: Exception) -> bool:
        """Whether a likelihood may fail at ``x``: on a bound, as log(0) does, or past a constraint.

        Numerical differences can step just outside an active constraint.
        """
        if self.is_on_bound(x) and isinstance(error, ValueError | ArithmeticError):
            return True
        return any(not np.all(c.values(x)[~c.is_equality] >= 0) for c in self.constraints)


def parameter_index(key: object, names: Sequence[str], argument: str) -> int:
    """Resolve a parameter given by index or by name."""
    if isinstance(key, str) and key in names:
        return names.index(key)
    is_integer = isinstance(key, int | np.integer) and not isinstance(key, bool)
    if is_integer and isinstance(key, int | np.integer) and -len(names) <= key < len(names):
        return int(key) % len(names)
    raise ScoreQuantError(
        f"{argument} is {key!r}, which is not a parameter. "
        f"Give an index below {len(names)} or one of the names {', '.join(names)}."
    )


def parse_bounds(bounds: Any, names: Sequence[str]) -> tuple[Floats, Floats]:
    """Read a list of (low, high), a mapping from parameters to pairs, or SciPy's ``Bounds``."""
    low, high = np.full(len(names), -np.inf), np.full(len(names), np.inf)
    if bounds is None:
        return low, high
    if hasattr(bounds, "lb"):
        rows = np.column_stack([bounds.lb, bounds.ub])
        bounds = list(rows) * (len(names) if len(rows) == 1 else 1)
    if not isinstance(bounds, Mapping):
        pairs = list(bounds) if isinstance(bounds, Iterable) else []
        is_one_pair = len(names) == 1 and len(pairs) == 2 and not np.iterable(pairs[0])
        bounds = dict(enumerate([bounds] if is_one_pair else pairs))
        if len(bounds) != len(names):
            raise ScoreQuantError(
                f"bounds has {len(bounds)} entries for {len(names)} parameters. "
                "Give one (low, high) each, with None for no bound, or a dict by name."
            )
    for key, pair in bounds.items():
        i = parameter_index(key, names, "a key of bounds")
        try:
            lower, upper = (None, None) if pair is None else pair
            low[i] = -np.inf if lower is None else lower
            high[i] = np.inf if upper is None else upper
        except (TypeError, ValueError):
            low[i] = np.nan
        if not (low[i] <= high[i] and low[i] < np.inf and high[i] > -np.inf):
            raise ScoreQuantError(
                f"bounds for {names[i]} is {pair!r}. "
                "Give (low, high) with low <= high, and None for no bound."
            )
    return low, high


def parse_constraints(
    constraints: Any, start: Floats, names: Sequence[str]
) -> tuple[Constraint, ...]:
    """Read functions that must be non-negative, SciPy's dicts and its constraint classes."""
    if constraints is None:
        return ()
    if not isinstance(constraints, list | tuple):
        constraints = [constraints]
    return tuple(_parse(c, f"constraints[{i}]", start, names) for i, c in enumerate(constraints))


def _parse(given: Any, label: str, start: Floats, names: Sequence[str]) -> Constraint:
    if hasattr(given, "A"):
        matrix = np.atleast_2d(given.A.toarray() if hasattr(given.A, "toarray") else given.A)
        if matrix.shape[1] != start.size:
            raise ScoreQuantError(
                f"{label} has {matrix.shape[1]} columns. Give one per parameter ({start.size})."
            )
        return _between(lambda x: matrix @ x, given.lb, given.ub, label, start, names, matrix)
    if hasattr(given, "fun") and hasattr(given, "lb"):
        return _between(given.fun, given.lb, given.ub, label, start, names)
    if isinstance(given, Mapping) and given.get("type") in ("eq", "ineq") and "fun" in given:
        upper = 0.0 if given["type"] == "eq" else np.inf
        arguments = given.get("args", ())
        return _between(lambda x: given["fun"](x, *arguments), 0.0, upper, label, start, names)
    if callable(given):
        return _between(given, 0.0, np.inf, label, start, names)
    raise ScoreQuantError(
        f"{label} is {given!r}. Give a function of the parameters that must be >= 0, a dict with "
        "'type' ('eq' or 'ineq') and 'fun', or SciPy's LinearConstraint or NonlinearConstraint."
    )


def _between(
    function: UserFunction,
    lower: Any,
    upper: Any,
    label: str,
    start: Floats,
    names: Sequence[str],
    matrix: Floats | None = None,
) -> Constraint:
    """Turn ``lower <= function(x) <= upper`` into one row per finite side."""
    size = call_user(function, label, start, names, None).size
    try:
        low, high = (np.broadcast_to(np.asarray(b, dtype=float), size) for b in (lower, upper))
    except ValueError:
        low = high = np.full(1, np.nan)
    if not np.all(low <= high):
        raise ScoreQuantError(f"{label} needs lb <= ub, each one number or {size} of them.")
    below = np.flatnonzero(np.isfinite(low))
    above = np.flatnonzero(np.isfinite(high) & (low != high))
    rows = np.concatenate([below, above])
    signs = np.repeat([1.0, -1.0], [below.size, above.size])
    limits = np.concatenate([low[below], high[above]])
    return Constraint(
        values=lambda x: signs * (call_user(function, label, x, names, (size,))[rows] - limits),
        is_equality=(low == high)[rows],
        labels=tuple(label if size == 1 else f"{label}[{row}]" for row in rows),
        matrix=None if matrix is None else signs[:, None] * matrix[rows],
    )
