"""Reading scores, weights and priors without rounding them."""

import math
import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._base.arguments import (
    Floats,
    Names,
    check_aligned,
    column_index,
    named_columns,
    read_matrix,
    read_vector,
)
from .._base.errors import ScoreQuantError
from ..data.criteria import Criterion, Model, resolve
from ..data.sample import ScoreSample, read_sample, require_plain
from ..limits import MAX_EXACT_BITS_PER_COLUMN, MAX_EXACT_BITS_PER_ENTRY, MAX_EXACT_COLUMNS

_FLOAT_RANGE = 10**300


class Rationals(NamedTuple):
    """A column that floats cannot hold."""

    numerators: list[int]
    denominator: int


Column: TypeAlias = Floats | Rationals


@dataclass(frozen=True, eq=False)
class ExactTable:
    """What the core takes. The columns, the prior and the titles are in the order of ``order``."""

    model: Model
    order: tuple[int, ...]
    n_rows: int
    columns: list[Column]
    weights: Column
    prior: list[Fraction]
    n_nuisance: int
    fixed_total: bool
    titles: list[str]

    def user_columns(self, places: Iterable[int]) -> tuple[int, ...]:
        """The user's indices for the core's."""
        return tuple(self.order[place] for place in places)


def entry(column: Column, row: int) -> Fraction:
    """One entry of a column."""
    if isinstance(column, Rationals):
        return Fraction(column.numerators[row], column.denominator)
    return Fraction(column[row])


def take(column: Column, rows: NDArray[np.int64]) -> Column:
    """A copy of some rows of a column."""
    if isinstance(column, Rationals):
        return Rationals([column.numerators[row] for row in rows.tolist()], column.denominator)
    return column[rows]


def read_table(data: Any, weights: Any, criterion: Criterion | None, call: str) -> ExactTable:
    """Check the arguments that both certificates share, and read them exactly."""
    check_aligned({"data": data, "weights": weights})
    rounded_weights, given_weights = None, None
    if weights is not None:
        rounded_weights, _, (given_weights, *_) = _read_twice(weights, "weights")
    if isinstance(data, ScoreSample):
        sample = read_sample(data, rounded_weights)
        _, names, given = _read_twice(data._given[0], "data (the scores)")
        if names and sample.names and set(names) == set(sample.names):
            given = [given[names.index(name)] for name in sample.names]
        if data.weights is not None:
            given_weights = _read_twice(data._given[1], "weights")[2][0]
    else:
        rounded, names, given = _read_twice(data, "data (the scores)")
        sample = read_sample(ScoreSample(rounded, names=names), rounded_weights)
    if len(given) > MAX_EXACT_COLUMNS:
        raise ScoreQuantError(
            f"data has {len(given)} columns, past the limit of {MAX_EXACT_COLUMNS} for {call}; "
            "information_report takes more"
        )
    model = resolve(criterion, sample.names, len(given))
    require_plain(sample, model.mc_uncertainty, call)

    exact_weights: Column = np.ones(len(sample)) if sample.weights is None else sample.weights
    if given_weights is not None:
        exact_weights = _exact_column(
            given_weights, read_vector(exact_weights, "weights"), "weights"
        )
    if isinstance(exact_weights, Rationals):
        # A negative weight too small for a float has got past the check above.
        signs = np.array([(weight > 0) - (weight < 0) for weight in exact_weights.numerators])
        require_plain(ScoreSample(sample.scores, signs), False, call)

    order, titles = model.nuisance + model.interest, model.titles
    prior = _read_prior(model)
    return ExactTable(
        model=model,
        order=order,
        n_rows=len(sample),
        columns=[_exact_column(given[j], sample.scores[:, j], f"data {titles[j]}") for j in order],
        weights=exact_weights,
        prior=[prior.get((i, j), Fraction(0)) for i in order for j in order],
        n_nuisance=len(model.nuisance),
        fixed_total=model.fixed_total,
        titles=[titles[j] for j in order],
    )


def _read_twice(data: Any, argument: str) -> tuple[NDArray[Any], Names | None, list[NDArray[Any]]]:
    """Return a checked float copy of a table, its names, and its columns as they were given."""
    if (named := named_columns(data, argument)) is not None:
        names, columns = named
        if any(column.dtype == object for column in columns):
            data = np.empty(len(columns[0]), [(name, object) for name in names])
            for field, column in zip(data.dtype.names, columns, strict=True):
                data[field] = _within_float_range(column)
        return read_matrix(data, argument)[0], names, columns
    given = data
    if isinstance(data, list | tuple):
        # NumPy would round large integers that share a list with a float.
        given = np.array(data, dtype=object)
    elif not isinstance(data, np.ndarray):
        given = np.asarray(data)
    if given.dtype == object and given.ndim:
        data = _within_float_range(given).tolist()
    rounded = read_matrix(data, argument)[0]
    return rounded, None, list(np.asarray(given).reshape(rounded.shape).T)


def _within_float_range(values: NDArray[Any]) -> Any:
    def clip(value: Any) -> Any:
        return (
            max(-_FLOAT_RANGE, min(value, _FLOAT_RANGE))
            if type(value) in (int, Fraction)
            else value
        )

    return np.frompyfunc(clip, 1, 1)(values)


def _exact(value: Any) -> Fraction:
    if isinstance(value, numbers.Rational):
        return Fraction(int(value.numerator), int(value.denominator))
    return Fraction(*(float(value) if isinstance(value, np.bool_) else value).as_integer_ratio())


def _exact_column(given: NDArray[Any], rounded: NDArray[Any], argument: str) -> Column:
    """Return the floats if they lost nothing, and otherwise integers over one denominator."""
    were_floats = given.dtype.kind == "f" and given.dtype.itemsize <= 8
    # From 2^53 on, NumPy's comparison would itself round an integer.
    if were_floats or (np.abs(rounded).max() < 2**53 and (given == rounded).all()):
        return np.require(rounded, np.float64, "A")
    values = [_exact(value) for value in given.tolist()]
    limit = min(MAX_EXACT_BITS_PER_ENTRY, MAX_EXACT_BITS_PER_COLUMN // len(values))
    size = max(abs(value.numerator) // value.denominator for value in values).bit_length()
    denominator = 1
    for own in {value.denominator for value in values}:
        denominator = math.lcm(denominator, own)
        if size + denominator.bit_length() > limit:
            raise ScoreQuantError(
                f"{argument} needs more than {limit:,} bits for each entry once its denominators "
                "are cleared; round it to floats, or to a common denominator"
            )
    return Rationals([v.numerator * (denominator // v.denominator) for v in values], denominator)


def _read_prior(model: Model) -> dict[tuple[int, int], Fraction]:
    """Return the prior's entries. `resolve` has checked it."""
    prior, names = model.criterion.prior, model.names
    n_columns = len(model.interest) + len(model.nuisance)
    if prior is None:
        return {}
    if isinstance(prior, Mapping):
        sigmas = {column_index(key, names, n_columns, "prior"): prior[key] for key in prior}
        return {(j, j): _exact(sigma) ** -2 for j, sigma in sigmas.items() if sigma != math.inf}
    _, own_names, columns = _read_twice(prior, "prior")
    places = [own_names.index(name) for name in names] if names and own_names else range(n_columns)
    # Rounding may have left a computed matrix slightly asymmetric.
    return {
        (i, j): (_exact(columns[a][b]) + _exact(columns[b][a])) / 2
        for i, a in enumerate(places)
        for j, b in enumerate(places)
    }
