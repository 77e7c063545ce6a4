"""What both certificates have in common."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.arguments import Labels, Names, column_title
from .._base.display import Result
from ..data.criteria import Criterion
from ._table import ExactTable

_LONGEST_SHOWN_BITS = 80


def _decimal(value: Fraction, digits: int) -> Decimal:
    """Round a fraction of any size, which `float` cannot."""
    return Context(digits, Emin=MIN_EMIN, Emax=MAX_EMAX).divide(value.numerator, value.denominator)


def logarithm(value: Fraction) -> float:
    """The natural logarithm of a non-negative fraction of any size."""
    return float(Context(30, Emin=MIN_EMIN, Emax=MAX_EMAX).ln(_decimal(value, 50)))


def describe(value: Fraction) -> str:
    """A fraction for people: in full if it is short, and always as a decimal."""
    if value.numerator.bit_length() + value.denominator.bit_length() > _LONGEST_SHOWN_BITS:
        return f"about {_decimal(value, 9):g}"
    return str(value) if value.denominator == 1 else f"{value} (about {_decimal(value, 6):g})"


def frozen(values: Any, dtype: Any) -> NDArray[Any]:
    """A read-only copy."""
    array = np.array(values, dtype=dtype)
    array.flags.writeable = False
    return array


@dataclass(frozen=True, eq=False, repr=False)
class Certificate(Result):
    """The exact worth of one labelling."""

    labels: Labels
    value: Fraction
    unbinned_value: Fraction
    cell_weights: NDArray[Any]
    cell_score_means: NDArray[Any]
    criterion: Criterion
    names: Names | None
    interest: tuple[int, ...]
    redundant: tuple[int, ...]

    @property
    def objective(self) -> float:
        """The logarithm of `value`, as `optimize_partition` reports it."""
        return logarithm(self.value)

    @property
    def retention(self) -> float:
        """``(value / unbinned_value) ** (1 / len(interest))``."""
        return self._retention_of(self.value)

    def table(self) -> dict[str, Any]:
        return {
            "bin": np.arange(len(self.cell_weights)),
            "rows": np.bincount(self.labels),
            "weight": np.array([float(_decimal(weight, 30)) for weight in self.cell_weights]),
        }

    def _retention_of(self, value: Fraction) -> float:
        return math.exp(logarithm(value / self.unbinned_value) / len(self.interest))

    def _titles(self, columns: Iterable[int]) -> str:
        return ", ".join(column_title(self.names, column) for column in columns)

    def _redundancy(self) -> list[str]:
        if not self.redundant:
            return []
        return [
            f"Redundant nuisance: {self._titles(self.redundant)} is zero or a combination "
            "of other nuisances. The answer is the one without it, so you can drop it."
        ]


def shared_fields(found: dict[str, Any], table: ExactTable) -> dict[str, Any]:
    """The fields of a `Certificate`, but for the labels and their value, from the core's answer."""
    sums = np.array([[Fraction(*pair) for pair in cell] for cell in found["cells"]])
    weights, slopes = sums[:, 0], sums[:, 1 + np.argsort(table.order)]
    means, occupied = np.full(slopes.shape, None), weights != 0
    means[occupied] = slopes[occupied] / weights[occupied, None]
    return {
        "unbinned_value": Fraction(*found["unbinned_value"]),
        "cell_weights": frozen(weights, object),
        "cell_score_means": frozen(means, object),
        "criterion": table.model.criterion,
        "names": table.model.names,
        "interest": table.model.interest,
        "redundant": table.user_columns(found["redundant"]),
    }
