"""Formulas evaluated on a data frame of any library, with every row kept."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._base.arguments import check_aligned
from .._base.errors import ScoreQuantError
from .._base.extras import require
from ..likelihood.types import Mask


def split_formula(formula: Any, argument: str, has_left: bool | None) -> tuple[str, str]:
    """The two sides. ``has_left`` says whether the left one is required, refused or optional."""
    if not isinstance(formula, str):
        raise ScoreQuantError(f"{argument} is {formula!r}; give a formula such as 'y ~ a + b'")
    left, _, right = (side.strip() for side in formula.rpartition("~"))
    if has_left and not left:
        raise ScoreQuantError(f"{argument} is {formula!r}; put the outcome on its left: 'y ~ ...'")
    if has_left is False and left:
        raise ScoreQuantError(
            f"{argument} takes no left side: nulls in the outcome mark the missing rows"
        )
    return left, right


class FormulaData:
    """A data frame with its categories as declared, and nulls judged in the source columns."""

    def __init__(self, data: Any) -> None:
        import narwhals

        pandas = require("pandas", "formula")
        self._source = pandas.DataFrame(data) if isinstance(data, dict) else data
        frame = narwhals.from_native(self._source, pass_through=True)
        if not isinstance(frame, narwhals.DataFrame):
            raise ScoreQuantError(f"data is a {type(data).__name__}; give a data frame")
        self.frame = pandas.DataFrame({c.name: _as_pandas(c) for c in frame.iter_columns()})
        self.all_rows: Mask = np.ones(len(self.frame), dtype=bool)

    def column(self, name: Any, argument: str) -> Any:
        """The column of that name; anything but a name is passed through."""
        if not isinstance(name, str):
            check_aligned({"data": self._source, argument: name})
            return name.reset_index(drop=True) if hasattr(name, "reset_index") else name
        if name not in self.frame:
            raise ScoreQuantError(f"{argument} is {name!r}; the columns are {list(self.frame)}")
        return self.frame[name]

    def response(self, left: str, argument: str, rows: Mask) -> Any:
        """A left side as one column, NaN outside ``rows`` and where a column that it reads is."""
        rows = rows & self.frame[self._columns(left, argument)].notna().all(axis=1).to_numpy()
        values = self._evaluate(f"0 + {left}", argument, rows)[0]
        if values.shape[1] != 1:
            raise ScoreQuantError(
                f"the left side of {argument} gives the columns {list(values)}; it must be one "
                "numeric column, so code a binary outcome as 0 and 1, or write I(answer == 'yes')"
            )
        _refuse_undefined(values, argument, rows)
        return values

    def design(self, right: str, argument: str, role: str, rows: Mask) -> tuple[Any, Any]:
        """A right side, NaN outside ``rows``, and the way to build it on other rows."""
        nulls = self.frame.loc[rows, self._columns(right, argument)].isna()
        if nulls.any(axis=None):
            row, column = np.argwhere(nulls.to_numpy())[0]
            raise ScoreQuantError(
                f"{role} has NaN or a null at row {nulls.index[row]}, column "
                f"{nulls.columns[column]!r}, which {argument} reads; fix or remove that row"
            )
        values, spec = self._evaluate(right, argument, rows)
        _refuse_undefined(values, argument, rows)
        return values, spec

    def apply(self, spec: Any, argument: str) -> Any:
        """A fitted design on these rows. It is NaN on a row with a null or an unknown category."""
        used = [name for name in spec.required_variables if name in self.frame]
        rows = self.frame[used].notna().all(axis=1).to_numpy()
        values = self._evaluate(spec, argument, rows)[0]
        for factor, (_, state) in spec.encoder_state.items():
            if "categories" in state and len(names := self._columns(f"`{factor}`", argument)) == 1:
                values[~self.frame[names[0]].isin(state["categories"])] = np.nan
        return values

    def _columns(self, terms: str, argument: str) -> list[str]:
        formulaic = require("formulaic", "formula")
        try:
            factors = [one.expr for term in formulaic.Formula(terms) for one in term.factors]
        except formulaic.errors.FormulaicError as error:
            raise ScoreQuantError(f"{argument} cannot be evaluated: {error}") from error
        read = {name for one in factors for name in ([one] if one in self.frame else _names(one))}
        return [name for name in self.frame if name in read]

    def _evaluate(self, terms: Any, argument: str, rows: Mask) -> tuple[Any, Any]:
        formulaic, pandas = require("formulaic", "formula"), require("pandas", "formula")
        frame = self.frame[rows].infer_objects()
        for name in frame.select_dtypes("category"):
            frame[name] = frame[name].cat.remove_unused_categories()
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings():
                warnings.simplefilter("ignore", formulaic.errors.DataMismatchWarning)
                matrix = formulaic.model_matrix(terms, frame, na_action="ignore", context={})
            values = pandas.DataFrame(np.asarray(matrix, dtype=float), frame.index, matrix.columns)
        except (formulaic.errors.FormulaicError, TypeError, ValueError) as error:
            raise ScoreQuantError(f"{argument} cannot be evaluated: {error}") from error
        return values.reindex(self.frame.index), matrix.model_spec


def _as_pandas(column: Any) -> Any:
    """Numbers as numbers, declared categories in their order, and the rest as Python objects."""
    import narwhals

    pandas, dtype, native = require("pandas", "formula"), column.dtype, column.to_native()
    if isinstance(getattr(native, "dtype", None), pandas.CategoricalDtype):
        return pandas.Series(native.array)
    if dtype == narwhals.Enum:
        return pandas.Series(pandas.Categorical(column.to_list(), dtype.categories, ordered=True))
    if dtype == narwhals.Categorical and not column.implementation.is_polars():
        return column.to_arrow().to_pandas()  # polars keeps its categories in no order
    if dtype.is_numeric() or dtype.is_temporal():
        column = column.cast(narwhals.Float64) if dtype.is_decimal() else column
        return pandas.Series(column.to_numpy())
    values = pandas.Series(column.to_list(), dtype=object)
    values = values.where(values.notna(), None)
    return values.astype(float) if pandas.api.types.infer_dtype(values) == "decimal" else values


def _names(expression: str) -> Iterator[str]:
    """The variables of a factor's Python code. formulaic misses those in stateful transforms."""
    try:
        nodes = list(ast.walk(ast.parse(re.sub("`(.*?)`", lambda m: f"Q({m[1]!r})", expression))))
    except SyntaxError:
        return
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    called = [call.func for call in calls]
    yield from (node.id for node in nodes if isinstance(node, ast.Name) and node not in called)
    for call in (call for call in calls if getattr(call.func, "id", "") == "Q"):
        yield from (str(one.value) for one in call.args if isinstance(one, ast.Constant))


def _refuse_undefined(values: Any, argument: str, rows: Mask) -> None:
    if (is_wrong := ~np.isfinite(values.to_numpy()) & rows[:, None]).any():
        row, column = np.argwhere(is_wrong)[0]
        raise ScoreQuantError(
            f"{values.columns[column]} in {argument} is {values.iloc[row, column]} at row {row}, "
            "where the data have no null; change the term, or fix or remove that row"
        )
