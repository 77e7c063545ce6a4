"""Reading numbers, arrays and data frames, with errors that name what is wrong and where."""

import numbers
import sys
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..limits import MAX_BINS, MAX_COLUMNS, MAX_ROWS
from .errors import ScoreQuantError

Floats: TypeAlias = NDArray[np.float64]
Labels: TypeAlias = NDArray[np.int64]
Names: TypeAlias = tuple[str, ...]

_REMEDY = "fix or remove that row"


def read_integer(value: object, argument: str, low: int, high: int) -> int:
    """Return a whole number within ``low`` to ``high``."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise ScoreQuantError(f"{argument} must be an integer, not {value!r}")
    if not low <= int(value) <= high:
        raise ScoreQuantError(f"{argument} must be from {low} to {high:,}, not {value}")
    return int(value)


def read_mapping(value: Any, argument: str, form: str) -> Mapping[Any, Any]:
    """Return a mapping, empty for ``None``."""
    if value is not None and not isinstance(value, Mapping):
        raise ScoreQuantError(f"{argument} must be {form}, not a {type(value).__name__}")
    return value or {}


def read_n_bins(value: object) -> int:
    """Return a number of bins within the limit."""
    return read_integer(value, "n_bins", 1, MAX_BINS)


def column_title(names: Names | None, column: int) -> str:
    """Name a column in a message."""
    return f"column {column}" if names is None else f"column {names[column]!r}"


def column_index(column: object, names: Names | None, n_columns: int, argument: str) -> int:
    """Return the position of a column that is given by name or by index."""
    if not isinstance(column, str):
        return read_integer(column, f"a column index in {argument}", 0, n_columns - 1)
    if names is None:
        raise ScoreQuantError(
            f"{argument} names column {column!r}, but the data has no column names; "
            "pass a data frame or ScoreSample(names=...), or use indices"
        )
    if column not in names:
        raise ScoreQuantError(f"{argument} names column {column!r}; the columns are {list(names)}")
    return names.index(column)


def read_names(names: Sequence[object], argument: str) -> Names:
    """Return distinct column names as text."""
    texts = (names,) if isinstance(names, str) else tuple(str(name) for name in names)
    if len(set(texts)) < len(texts):
        repeated = next(name for name in texts if texts.count(name) > 1)
        raise ScoreQuantError(f"{argument} has two columns named {repeated!r}; rename one")
    return texts


def is_lazy(data: object) -> bool:
    """Whether this is a Dask collection, or a sample that holds one."""
    return hasattr(type(data), "__dask_graph__") or (
        hasattr(type(data), "_lazy") and getattr(data, "_lazy", None) is True
    )


def refuse_lazy(data: object, argument: str) -> None:
    """Refuse a Dask collection in a call that needs all rows at once."""
    if is_lazy(data):
        raise ScoreQuantError(
            f"{argument} is a lazy Dask table, and this call needs all rows in memory; "
            "use fit_quantizer or information_report, or call .compute() first"
        )


def check_aligned(arguments: Mapping[str, object]) -> Any:
    """Refuse pandas objects that label the same rows in different orders; return the first index.

    Rows are paired by position. Aligning them instead would scramble a series whose positions are
    right and whose index is only the default one, and the two cases look alike.
    """
    seen: dict[str, Any] = {}
    for argument, value in arguments.items():
        # A sample keeps the index of the data that it was made from.
        index: Any = getattr(value, "_index" if hasattr(type(value), "_index") else "index", None)
        if not hasattr(type(index), "equals") or any(map(index.equals, seen.values())):
            continue
        for first, rows in seen.items():
            if len(rows) == len(index) and index.isin(rows).all() and rows.isin(index).all():
                raise ScoreQuantError(
                    f"{argument} has the index of {first} in another order, and rows are paired "
                    "by position; reorder it with .loc, or pass arrays if the positions are right"
                )
        seen[argument] = index
    return next(iter(seen.values()), None)


def _is_instance(data: object, module: str, kind: str) -> bool:
    """`isinstance` for the type of a package that need not be installed."""
    return module in sys.modules and isinstance(data, getattr(sys.modules[module], kind))


def _columns_by_name(data: Any, argument: str) -> Mapping[Any, Any] | None:
    if isinstance(data, Mapping):
        return data
    if isinstance(data, np.ndarray) or _is_instance(data, "awkward", "Array"):
        fields = data.dtype.names if isinstance(data, np.ndarray) else data.fields
        return {field: data[field] for field in fields} if fields else None
    if not hasattr(type(data), "columns"):
        return None
    if _is_instance(data, "pandas", "DataFrame"):
        # Narwhals refuses repeated names with its own error.
        read_names(list(data.columns), argument)
    import narwhals

    frame = narwhals.from_native(data, pass_through=True)
    if not isinstance(frame, narwhals.DataFrame):
        raise ScoreQuantError(
            f"{argument} is a {type(data).__name__}; collect it into a data frame or an array"
        )
    return dict(zip(frame.columns, frame.iter_columns(), strict=True))


def as_array(values: Any, argument: str) -> NDArray[Any]:
    """Return any array or series as NumPy's, with its missing entries still marked."""
    refuse_lazy(values, argument)
    converts = _is_instance(values, "awkward", "Array") or _is_instance(
        values, "narwhals", "Series"
    )
    try:
        array: NDArray[Any] = np.asanyarray(values.to_numpy() if converts else values)
        return array
    except ValueError as error:
        raise ScoreQuantError(
            f"{argument} is ragged; give every row the same number of columns ({error})"
        ) from None


def named_columns(
    data: Any, argument: str, select: Names | None = None
) -> tuple[Names, list[NDArray[Any]]] | None:
    """Split a data frame, a dict or records into named columns; ``None`` for anything else.

    Only the columns in ``select``, if given, are read.
    """
    refuse_lazy(data, argument)
    if (table := _columns_by_name(data, argument)) is None:
        return None
    found = dict(zip(read_names(list(table), argument), table, strict=True))
    names = tuple(found) if select is None else select
    if missing := [name for name in names if name not in found]:
        raise ScoreQuantError(f"{argument} lacks the columns {missing}; it has {list(found)}")
    _check_shape((0, len(names)), argument)
    given = {f"column {name!r} of {argument}": table[found[name]] for name in names}
    check_aligned(given)
    columns = [as_array(column, title) for title, column in given.items()]
    for name, column in zip(names, columns, strict=True):
        if column.ndim > 1:
            raise ScoreQuantError(f"{argument} has lists in column {name!r}; unpack it")
        if not column.ndim or len(column) != len(columns[0]):
            raise ScoreQuantError(
                f"{argument} has shape {column.shape} in column {name!r}; give every column one "
                "entry for each row"
            )
    return names, columns


def _place(index: Sequence[int], names: Names | None) -> str:
    if len(index) > 1:
        return f"row {index[0]}, {column_title(names, index[1])}"
    return f"row {index[0]}" + (f", {column_title(names, 0)}" if names else "")


def _check_shape(shape: tuple[int, ...], argument: str) -> None:
    if len(shape) not in (1, 2):
        raise ScoreQuantError(
            f"{argument} must have one row for each event, but its shape is {shape}; "
            "pass an array of one or two dimensions, or a data frame"
        )
    if shape[0] > MAX_ROWS:
        raise ScoreQuantError(
            f"{argument} has {shape[0]:,} rows, past the limit of {MAX_ROWS:,}; "
            "pass a Dask table to fit_quantizer"
        )
    if len(shape) == 2 and not 1 <= shape[1] <= MAX_COLUMNS:
        raise ScoreQuantError(
            f"{argument} has {shape[1]:,} columns, and the limit is 1 to {MAX_COLUMNS:,}; "
            "rows are events and columns are parameters"
        )


def _as_floats(values: Any, argument: str, names: Names | None) -> NDArray[Any]:
    """Return aligned, native float32 or float64, without a copy where the input is that already."""
    array = as_array(values, argument)
    _check_shape(array.shape, argument)
    if hasattr(array, "mask") and np.ma.is_masked(array):
        place = _place(np.argwhere(np.ma.getmaskarray(array))[0], names)
        raise ScoreQuantError(f"{argument} has a masked entry at {place}; {_REMEDY}")
    array = np.asarray(array)
    if array.dtype.kind not in "biuf":
        # One text entry turns a whole list into text, so look at the entries as they came.
        entries = np.asarray(values, dtype=object) if isinstance(values, list | tuple) else array
        if array.dtype.kind == "c" and array.imag.any():
            suspects: Any = [(index := tuple(np.argwhere(array.imag)[0]), entries[index])]
        else:
            suspects = np.ndenumerate(entries)
        for index, entry in suspects:
            if isinstance(entry, np.timedelta64) or not isinstance(
                entry, numbers.Real | Decimal | np.bool_
            ):
                raise ScoreQuantError(
                    f"{argument} has {entry!r} at {_place(index, names)}, "
                    f"which is not a real number; {_REMEDY}"
                )
    try:
        array = array if array.dtype == np.float32 else array.astype(np.float64, copy=False)
    except OverflowError:
        raise ScoreQuantError(f"{argument} has a number past 1e308; change its unit") from None
    return array if array.flags.aligned else array.copy()


def check_finite(array: NDArray[Any], argument: str, names: Names | None = None) -> None:
    """Refuse the first entry that is NaN or infinite."""
    finite = np.isfinite(array)
    if not finite.all():
        index = tuple(map(int, np.unravel_index(finite.argmin(), array.shape)))
        what = "NaN or a null" if np.isnan(array[index]) else array[index]
        raise ScoreQuantError(f"{argument} has {what} at {_place(index, names)}; {_REMEDY}")


def read_matrix(
    data: Any, argument: str, *, select: Names | None = None, finite: bool = True
) -> tuple[NDArray[Any], Names | None]:
    """Return rows by columns as float32 or float64, and the columns' names if they have any.

    Named columns are matched to ``select``, if given, and any others are left unread.
    """
    names: Names | None = None
    if (named := named_columns(data, argument, select)) is None:
        matrix = _as_floats(data, argument, None)
        matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    else:
        names = named[0]
        floats = [
            _as_floats(column, argument, (name,)) for name, column in zip(*named, strict=True)
        ]
        matrix = np.stack(floats).T
    if finite:
        check_finite(matrix, argument, names)
    return matrix, names


def read_vector(values: Any, argument: str, n_rows: int | None = None) -> Floats:
    """Return one finite float64 for each row, contiguous in memory."""
    named = named_columns(values, argument)
    array = (
        _as_floats(values, argument, None) if named is None else read_matrix(values, argument)[0]
    )
    if array.ndim == 2 and array.shape[1] != 1:
        raise ScoreQuantError(f"{argument} must be one column, not {array.shape[1]}")
    if n_rows is not None and len(array) != n_rows:
        raise ScoreQuantError(
            f"{argument} has {len(array):,} entries for {n_rows:,} rows; give one for each row"
        )
    vector = np.ascontiguousarray(array.reshape(-1), dtype=np.float64)
    check_finite(vector, argument)
    return vector


def read_labels(labels: Any, argument: str, n_rows: int, n_bins: int = MAX_BINS) -> Labels:
    """Return one whole number from 0 to ``n_bins - 1`` for each row."""
    if hasattr(labels, "summary"):
        raise ScoreQuantError(
            f"{argument} is a {type(labels).__name__}; pass its labels or its predictions"
        )
    ready = type(labels) is np.ndarray and labels.dtype.kind in "iu" and labels.shape == (n_rows,)
    values = labels if ready else read_vector(labels, argument, n_rows)
    fractional = not ready and (values != np.floor(values)).any()
    if n_rows and (fractional or values.min() < 0 or values.max() >= n_bins):
        row = int(np.argmax((values < 0) | (values >= n_bins) | (values != np.floor(values))))
        raise ScoreQuantError(
            f"{argument} has {values[row]:g} at row {row}; "
            f"number the bins with whole numbers from 0 to {n_bins - 1}"
        )
    return np.require(values, np.int64, ["C", "A"])
