"""What a report holds beside its leading figures, in three groups."""

from dataclasses import dataclass

import numpy as np

from .._base.arguments import Floats, Labels, Names
from ..data.criteria import Criterion


@dataclass(frozen=True, eq=False, repr=False)
class BinYields:
    """The fields of an `InformationReport` that have an entry for each bin.

    Attributes
    ----------
    counts, yields, yield_errors, slopes
        Its rows, ``Σ w``, ``√(Σ w²)`` and the yield's gradient.
    background_yields, background_errors
        The same for the background rows, if the sample marks them.
    """

    counts: Labels
    yields: Floats
    yield_errors: Floats
    slopes: Floats
    background_yields: Floats | None
    background_errors: Floats | None

    @property
    def n_bins(self) -> int:
        """The number of bins, empty ones included."""
        return len(self.counts)

    @property
    def empty_bins(self) -> tuple[int, ...]:
        """The bins that hold no row."""
        return tuple(np.flatnonzero(self.counts == 0).tolist())


@dataclass(frozen=True, eq=False, repr=False)
class InformationMatrices:
    """The fields of an `InformationReport` that its figures come from.

    Attributes
    ----------
    information_binned, information_unbinned
        The information matrices of all columns, prior included.
    schur_binned, schur_unbinned
        What is left of them for the parameters of interest after profiling.
    objective, objective_unbinned
        The log determinants of those.
    efficient_map
        ``efficient_map @ score`` is the efficient score that these bins induce.
    column_sigmas, correlation
        The fit's uncertainty of every column, and the correlations between them.
    """

    information_binned: Floats
    information_unbinned: Floats
    schur_binned: Floats
    schur_unbinned: Floats
    objective: float
    objective_unbinned: float
    efficient_map: Floats
    column_sigmas: Floats
    correlation: Floats


@dataclass(frozen=True, eq=False, repr=False)
class ColumnRoles:
    """The fields of an `InformationReport` that say what its columns are.

    Attributes
    ----------
    criterion, names
        As they were given.
    interest, nuisance
        The columns in each role.
    redundant
        Nuisance columns that are zero or a combination of earlier ones, and so change nothing.
    """

    criterion: Criterion
    names: Names | None
    interest: tuple[int, ...]
    nuisance: tuple[int, ...]
    redundant: tuple[int, ...]

    def column_name(self, column: int) -> str:
        """A column's name, or a stand-in if the data had none."""
        return f"column {column}" if self.names is None else self.names[column]
