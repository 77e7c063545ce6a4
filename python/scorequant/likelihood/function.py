"""Calling a user's function, with errors that give the parameter values."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from .._base.errors import ScoreQuantError
from .types import Floats, UserFunction


class LikelihoodError(ScoreQuantError):
    """A user's function raised, or the likelihood could not be maximised.

    Attributes
    ----------
    parameters
        The parameter vector at which it happened. An original exception is the ``__cause__``.
    """

    parameters: Floats

    @classmethod
    def at(cls, x: Floats, names: Sequence[str], problem: str, remedy: str) -> LikelihoodError:
        """Build the error, with the parameter values in its message."""
        values = ", ".join(f"{name}={v!r}" for name, v in zip(names, x.tolist(), strict=True))
        error = cls(f"{problem} at {values}. {remedy}")
        error.parameters = x.copy()
        return error


def call_user(
    function: UserFunction,
    role: str,
    x: Floats,
    names: Sequence[str],
    shape: tuple[int, ...] | None,
    excused: Callable[[Floats, Exception], bool] | None = None,
) -> Floats:
    """Call ``function`` on a copy of ``x`` and check what it returns (any vector if no ``shape``).

    An exception gives NaN where ``excused`` holds, and so does overflow, which is how the
    ``math`` module returns infinity.
    """
    try:
        returned = function(x.copy())
    except Exception as error:
        if isinstance(error, OverflowError) or (excused is not None and excused(x, error)):
            return np.full(shape or (), np.nan)
        remedy = "If these values are not allowed, exclude them with bounds or constraints, "
        remedy += "or return -inf there."
        raise LikelihoodError.at(x, names, f"{role} raised {error!r}", remedy) from error
    if shape == () and isinstance(returned, float):  # the usual case, and by far the most frequent
        return returned  # type: ignore[return-value]
    result = np.asarray(returned)
    if result.dtype.kind not in "fiu" or (shape is not None and result.size != math.prod(shape)):
        wanted = f"shape {shape}" if shape else "real numbers" if shape is None else "one number"
        found = f"shape {result.shape} and dtype {result.dtype}" if result.ndim else repr(returned)
        raise LikelihoodError.at(x, names, f"{role} returned {found}", f"It must return {wanted}.")
    return result.astype(np.float64).reshape(-1 if shape is None else shape)
