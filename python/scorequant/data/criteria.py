"""What the bins should be good for."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from .._base.arguments import Floats, Names, column_index, column_title, read_matrix
from .._base.errors import ScoreQuantError

# Asymmetry or a negative eigenvalue below this share of a prior's diagonal is rounding.
_PRIOR_ROUNDING = 1e-6


class _Options:
    """What both criteria do with their fields."""

    def __post_init__(self) -> None:
        for flag in ("fixed_total", "mc_uncertainty"):
            if not isinstance(value := getattr(self, flag), bool | np.bool_):
                raise ScoreQuantError(f"{flag} must be True or False, not {value!r}")
        # Results keep their criterion, so a later change to the caller's prior must not reach it.
        if isinstance(prior := vars(self)["prior"], Mapping):
            vars(self)["prior"] = dict(prior)
        elif isinstance(prior, np.ndarray):
            vars(self)["prior"] = prior.copy()

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and all(
            np.array_equal(value, getattr(other, name)) for name, value in vars(self).items()
        )

    def __hash__(self) -> int:
        return hash((type(self), getattr(self, "interest", None)))


@dataclass(frozen=True, eq=False)
class DOptimality(_Options):
    """Maximise the log determinant of the information: every parameter is of interest.

    Parameters
    ----------
    prior
        Information from constraint terms: a d by d matrix, or ``{column: sigma}``.
    fixed_total
        Condition on the number of events, so that only the shape informs.
    mc_uncertainty
        Count the statistical uncertainty of the simulated templates.
    """

    prior: Any = None
    fixed_total: bool = False
    mc_uncertainty: bool = False


@dataclass(frozen=True, eq=False)
class ProfiledDOptimality(_Options):
    """Maximise the log determinant of the information left after profiling the nuisances.

    Parameters
    ----------
    interest
        The columns that you report, by index or name. All others are nuisances.
    prior, fixed_total, mc_uncertainty
        As for `DOptimality`.
    """

    interest: Any
    prior: Any = None
    fixed_total: bool = False
    mc_uncertainty: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        given = self.interest.tolist() if hasattr(self.interest, "tolist") else self.interest
        ordered = hasattr(given, "__iter__") and not isinstance(given, str)
        columns = tuple(given) if ordered else (given,)
        if not columns:
            raise ScoreQuantError("interest is empty; name at least one column")
        for column in columns:
            if isinstance(column, bool) or not isinstance(column, str | int | np.integer):
                raise ScoreQuantError(f"interest takes column indices or names, not {column!r}")
        vars(self)["interest"] = tuple(
            str(column) if isinstance(column, str) else int(column) for column in columns
        )


Criterion: TypeAlias = DOptimality | ProfiledDOptimality


@dataclass(frozen=True, eq=False)
class Model:
    """A criterion resolved against the columns of one table.

    Under `DOptimality` every column is of interest. ``prior_root.T @ prior_root`` is the prior
    information; each of its rows is one independent unit Gaussian constraint.
    """

    criterion: Criterion
    names: Names | None
    interest: tuple[int, ...]
    nuisance: tuple[int, ...]
    prior_root: Floats
    fixed_total: bool
    mc_uncertainty: bool

    @property
    def titles(self) -> list[str]:
        """How messages name each column."""
        return [column_title(self.names, column) for column in range(self.prior_root.shape[1])]


def resolve(criterion: Criterion | None, names: Names | None, n_columns: int) -> Model:
    """Check a criterion against a table's columns. The default is `DOptimality`."""
    criterion = DOptimality() if criterion is None else criterion
    if not isinstance(criterion, DOptimality | ProfiledDOptimality):
        raise ScoreQuantError(
            f"criterion must be DOptimality() or ProfiledDOptimality(...), not {criterion!r}"
        )
    interest = tuple(range(n_columns))
    if isinstance(criterion, ProfiledDOptimality):
        interest = _distinct_columns(criterion.interest, names, n_columns, "interest")
        if len(interest) == n_columns:
            raise ScoreQuantError(
                "interest covers every column, so no nuisance is left; use DOptimality"
            )
    return Model(
        criterion=criterion,
        names=names,
        interest=interest,
        nuisance=tuple(column for column in range(n_columns) if column not in interest),
        prior_root=_prior_root(criterion.prior, names, n_columns),
        fixed_total=bool(criterion.fixed_total),
        mc_uncertainty=bool(criterion.mc_uncertainty),
    )


def _distinct_columns(
    columns: Any, names: Names | None, n_columns: int, argument: str
) -> tuple[int, ...]:
    indices = tuple(column_index(column, names, n_columns, argument) for column in columns)
    if repeated := [index for index in indices if indices.count(index) > 1]:
        raise ScoreQuantError(f"{argument} has {column_title(names, repeated[0])} twice; drop one")
    return indices


def _prior_root(prior: Any, names: Names | None, n_columns: int) -> Floats:
    if prior is None:
        return np.zeros((0, n_columns))
    if not isinstance(prior, Mapping):
        return _matrix_root(_read_prior_matrix(prior, names, n_columns), names)
    diagonal = np.zeros(n_columns)
    columns = _distinct_columns(prior, names, n_columns, "prior")
    for column, sigma in zip(columns, prior.values(), strict=True):
        if not (isinstance(sigma, numbers.Real) and float(sigma) > 1e-308):
            raise ScoreQuantError(
                f"prior gives {column_title(names, column)} a sigma of {sigma!r}; give a positive "
                "number, or remove the column from the data to fix that parameter"
            )
        diagonal[column] = 1 / float(sigma)
    return np.diag(diagonal)[diagonal > 0]


def _read_prior_matrix(prior: Any, names: Names | None, n_columns: int) -> Floats:
    matrix, own_names = read_matrix(prior, "prior")
    if matrix.shape != (n_columns, n_columns):
        raise ScoreQuantError(
            f"prior has shape {matrix.shape}; give a {n_columns} by {n_columns} information "
            "matrix, or {column: sigma}"
        )
    if names and own_names:
        order = [column_index(name, own_names, n_columns, "data, unlike prior,") for name in names]
        matrix = matrix[np.ix_(order, order)]
    return matrix.astype(np.float64)


def _matrix_root(matrix: Floats, names: Names | None) -> Floats:
    diagonal = np.diag(matrix)
    size = np.sqrt(np.abs(diagonal))
    if (uneven := np.abs(matrix - matrix.T) > _PRIOR_ROUNDING * np.outer(size, size)).any():
        row, column = np.argwhere(uneven)[0]
        raise ScoreQuantError(f"prior is not symmetric at row {row}, column {column}; fix it")
    indefinite = "prior is not positive semidefinite{}; give an inverse covariance matrix"
    if (impossible := (diagonal <= 0) & matrix.any(axis=0)).any():
        raise ScoreQuantError(
            indefinite.format(f" in {column_title(names, int(impossible.argmax()))}")
        )
    kept = size > 0
    if np.count_nonzero(matrix) == kept.sum():
        return np.diag(size)[kept]
    # On the scale of its diagonal, the rank does not depend on the columns' units.
    scaled = matrix[np.ix_(kept, kept)] / np.outer(size[kept], size[kept])
    values, vectors = np.linalg.eigh((scaled + scaled.T) / 2)
    if values[0] < -_PRIOR_ROUNDING:
        raise ScoreQuantError(indefinite.format(""))
    real = values > 4 * len(values) * np.finfo(float).eps * values[-1]
    root = np.zeros((real.sum(), len(matrix)))
    root[:, kept] = (vectors[:, real] * np.sqrt(values[real])).T * size[kept]
    return root
