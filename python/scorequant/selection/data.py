"""Reading outcomes and design matrices for the selection models."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._base.arguments import Floats, Names, check_finite, read_matrix
from .._base.errors import ScoreQuantError
from ..likelihood.types import Mask


def read_outcomes(y: Any) -> tuple[Floats, Names | None]:
    """Rows by columns, with NaN for NaN, None, a null or a masked entry."""
    if np.ma.isMaskedArray(y):
        y = np.ma.filled(y.astype(np.float64), np.nan)
    elif hasattr(y, "isna"):
        y = y.astype(object).where(~y.isna(), np.nan)
    elif isinstance(y, list | tuple) or getattr(y, "dtype", None) == np.dtype(object):
        y = np.array(y, dtype=object)
        y[np.equal(y, np.array(None))] = np.nan
    elif hasattr(y, "to_frame"):
        y = y.to_frame()
    matrix, names = read_matrix(y, "y", finite=False)
    check_finite(np.where(np.isnan(matrix), 0.0, matrix), "y", names)
    return np.array(matrix, dtype=np.float64), names


def read_outcome(y: Any) -> tuple[Floats, Mask]:
    """One outcome for each row, and where it was observed."""
    matrix, _ = read_outcomes(y)
    if matrix.shape[1] != 1:
        raise ScoreQuantError(f"y must be one column, not {matrix.shape[1]}")
    seen = ~np.isnan(matrix[:, 0])
    return matrix[:, 0], seen


def read_design(data: Any, argument: str, needed: Mask) -> tuple[Floats, Names]:
    """A design matrix that is finite and of full rank on the ``needed`` rows, and its names."""
    matrix, names = read_matrix(data, argument, finite=False)
    if len(matrix) != needed.size:
        raise ScoreQuantError(
            f"{argument} has {len(matrix):,} rows but y has {needed.size:,}; give one for each "
            "row of y, observed or not"
        )
    matrix = matrix.astype(np.float64)
    check_finite(np.where(needed[:, None], matrix, 0.0), argument, names)
    names = names or tuple(f"{argument}{j}" for j in range(matrix.shape[1]))
    check_rank(matrix[needed], argument, names)
    return matrix, names


def find_repeats(matrix: Floats) -> Mask:
    """The columns that the ones before them explain."""
    sizes = np.abs(matrix).max(axis=0, initial=0.0)
    scaled = matrix / np.where(sizes > 0, sizes, 1.0)
    remainders = np.abs(np.diag(np.linalg.qr(scaled, mode="r")))
    remainders = np.pad(remainders, (0, matrix.shape[1] - remainders.size))
    return np.asarray(remainders <= 1e-11 * np.linalg.norm(scaled, axis=0))


def check_rank(matrix: Floats, argument: str, names: Names, where: str = "") -> None:
    """Refuse the first column that the ones before it explain."""
    if len(matrix) < matrix.shape[1]:
        raise ScoreQuantError(
            f"{argument} has {matrix.shape[1]} columns for {len(matrix)} usable rows{where}; "
            "use fewer columns"
        )
    if (is_repeat := find_repeats(matrix)).any():
        raise ScoreQuantError(
            f"column {names[int(is_repeat.argmax())]!r} of {argument} is zero or a combination of "
            f"earlier columns on the rows that use it{where}; remove it"
        )


def read_family(family: str | None, families: Names, y: Floats) -> str:
    """The outcome's family, once its observed values ``y`` are seen to belong to it."""
    if family is None and np.isin(y[~np.isnan(y)], (0, 1)).all():
        raise ScoreQuantError(
            "y is 0 or 1 throughout, but the default outcome is normal; pass family='bernoulli', "
            "or family='gaussian' for a linear probability model"
        )
    if (family := "gaussian" if family is None else family) not in families:
        raise ScoreQuantError(f"family is {family!r}; give one of {families}")
    is_wrong = (y < 0) | (y > np.floor(y)) | ((y > 1) & (family == "bernoulli"))
    if family != "gaussian" and is_wrong.any():
        row, wanted = int(is_wrong.argmax()), "0 or 1" if family == "bernoulli" else "a count"
        raise ScoreQuantError(
            f"y has {y[row]:g} at row {row}; family={family!r} needs {wanted}, or NaN where missing"
        )
    return family


def require_both(seen: Mask, weights: Floats) -> None:
    """Refuse data in which nothing, or everything, is missing."""
    if not weights[seen].any() or not weights[~seen].any():
        which = "missing" if weights[seen].any() else "observed"
        raise ScoreQuantError(
            f"y has no {which} value, so there is no selection to model; "
            "keep all rows, and mark each outcome that was not observed with NaN"
        )


def least_squares(
    x: Floats, y: Floats, weights: Floats | None = None, check: bool = True
) -> tuple[Floats, float]:
    """Coefficients and the residual deviation, for a start. ``check`` refuses a perfect fit."""
    root = np.ones(y.size) if weights is None else np.sqrt(weights / weights.mean())
    sizes = np.abs(x).max(axis=0)
    coefficients = np.linalg.lstsq(x / sizes * root[:, None], y * root, rcond=1e-14)[0] / sizes
    sd = float(np.sqrt(np.mean((root * (y - x @ coefficients)) ** 2)))
    if check and not sd > 1e-13 * np.abs(y).max():
        raise ScoreQuantError(
            "x predicts the observed y exactly, so the likelihood has no maximum; "
            "use fewer columns or more rows"
        )
    return coefficients, sd
