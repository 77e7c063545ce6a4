"""Reading outcomes, design matrices and formulas for the selection models."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._base.arguments import Floats, Names, check_finite, read_matrix, read_vector
from .._base.errors import ScoreQuantError
from .._base.extras import require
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


def check_aligned(y: Any, **others: Any) -> None:
    """Refuse pandas objects that label the rows of ``y`` in another order."""
    rows: Any = getattr(y, "index", None)
    for argument, other in others.items():
        index: Any = getattr(other, "index", None)
        if not (hasattr(rows, "equals") and hasattr(index, "equals")) or rows.equals(index):
            continue
        if len(rows) == len(index) and set(rows) == set(index):
            raise ScoreQuantError(
                f"{argument} has the index of y in another order, and rows are paired by position; "
                f"pass {argument}.loc[y.index], or arrays if the positions are right"
            )


def read_design(data: Any, argument: str, needed: Mask) -> tuple[Floats, Names]:
    """A design matrix that is finite and of full rank on the ``needed`` rows, and its names."""
    matrix, names = read_matrix(data, argument, finite=False)
    if len(matrix) != needed.size:
        raise ScoreQuantError(
            f"{argument} has {len(matrix):,} rows but y has {needed.size:,}; give one for each "
            "row of y, observed or not"
        )
    matrix = np.where(needed[:, None], matrix, 0.0).astype(np.float64)
    check_finite(matrix, argument, names)
    names = names or tuple(f"{argument}{j}" for j in range(matrix.shape[1]))
    check_rank(matrix[needed], argument, names)
    return matrix, names


def check_rank(matrix: Floats, argument: str, names: Names, where: str = "") -> None:
    """Refuse the first column that the ones before it explain."""
    if len(matrix) < matrix.shape[1]:
        raise ScoreQuantError(
            f"{argument} has {matrix.shape[1]} columns for {len(matrix)} usable rows{where}; "
            "use fewer columns"
        )
    sizes = np.abs(matrix).max(axis=0)
    scaled = matrix / np.where(sizes > 0, sizes, 1.0)
    remainders = np.abs(np.diag(np.linalg.qr(scaled, mode="r")))
    if (is_repeat := remainders <= 1e-11 * np.linalg.norm(scaled, axis=0)).any():
        raise ScoreQuantError(
            f"column {names[int(is_repeat.argmax())]!r} of {argument} is zero or a combination of "
            f"earlier columns on the rows that use it{where}; remove it"
        )


def read_weights(weights: Any, n_rows: int) -> Floats:
    """How many units each row stands for."""
    if weights is None:
        return np.ones(n_rows)
    weights = read_vector(weights, "weights", n_rows).copy()
    if (weights < 0).any():
        row = int(np.argmax(weights < 0))
        raise ScoreQuantError(f"weights is negative at row {row}; give the count of each row")
    return np.asarray(weights, dtype=np.float64)


def require_both(seen: Mask, weights: Floats) -> None:
    """Refuse data in which nothing, or everything, is missing."""
    if not weights[seen].any() or not weights[~seen].any():
        which = "missing" if weights[seen].any() else "observed"
        raise ScoreQuantError(
            f"y has no {which} value, so there is no selection to model; "
            "keep all rows, and mark each outcome that was not observed with NaN"
        )


class Table:
    """A data frame against which formulas are evaluated, with every row kept."""

    def __init__(self, data: Any) -> None:
        pandas = require("pandas", "formula")
        if not isinstance(data, pandas.DataFrame | dict):
            import narwhals

            frame = narwhals.from_native(data, pass_through=True)
            if not isinstance(frame, narwhals.DataFrame):
                raise ScoreQuantError(f"data is a {type(data).__name__}; give a data frame")
            data = {column.name: column.to_numpy() for column in frame.iter_columns()}
        self.frame = pandas.DataFrame(data).reset_index(drop=True)

    def column(self, name: Any, argument: str) -> Any:
        """The column of that name; anything but a name is passed through."""
        if not isinstance(name, str):
            return name
        if name not in self.frame:
            raise ScoreQuantError(f"{argument} is {name!r}; the columns are {list(self.frame)}")
        return self.frame[name]

    def evaluate(self, formula: Any, argument: str, rows: Mask | None = None) -> tuple[Any, Any]:
        """The left side (None if there is none) and the design, with NaN outside ``rows``."""
        if not isinstance(formula, str):
            raise ScoreQuantError(f"{argument} is {formula!r}; give a formula such as 'y ~ a + b'")
        left, _, right = formula.rpartition("~")
        response = None
        if left.strip():
            response = self._matrix(f"0 + {left}", argument, rows)
            if response.shape[1] != 1:
                raise ScoreQuantError(
                    f"the left side of {argument} gives the columns {list(response)}; it must be "
                    "one numeric column, so code a binary outcome as 0 and 1, or write "
                    "I(answer == 'yes')"
                )
        return response, self._matrix(right, argument, rows)

    def null_outcomes(self, formula: str) -> Mask:
        """The rows with a null in a column that the left side reads."""
        left = require("formulaic", "formula").Formula(formula.rpartition("~")[0])
        used = [name for name in left.required_variables if name in self.frame]
        return np.asarray(self.frame[used].isna().any(axis=1))

    def _matrix(self, terms: str, argument: str, rows: Mask | None) -> Any:
        formulaic = require("formulaic", "formula")
        frame = self.frame if rows is None else self.frame[rows]
        try:
            with np.errstate(all="ignore"):
                # Rows with nulls come back as NaN, to be read as missing or refused by number.
                matrix = formulaic.model_matrix(terms, frame, na_action="drop", context={})
        except formulaic.errors.FormulaicError as error:
            raise ScoreQuantError(f"{argument} cannot be evaluated: {error}") from error
        return (
            require("pandas", "formula").DataFrame(matrix).astype(float).reindex(self.frame.index)
        )

    def response_and_design(
        self, formula: Any, argument: str, rows: Mask | None = None
    ) -> tuple[Any, Any]:
        response, design = self.evaluate(formula, argument, rows)
        if response is None:
            raise ScoreQuantError(
                f"{argument} is {formula!r}; put the outcome on its left: 'y ~ ...'"
            )
        return response, design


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
