"""The exact optimum for one column."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _core
from .._base.arguments import Floats, Labels, check_aligned, read_n_bins, read_vector
from .._base.display import Result, Summary
from .._base.errors import ScoreQuantError
from .._base.threads import Call
from ..data.sample import ScoreSample, read_sample, refuse_negative_weights, require_plain


@dataclass(frozen=True, eq=False, repr=False)
class IntervalPartition(Result):
    """Optimal intervals of one variable.

    Attributes
    ----------
    labels
        Each value's interval, ascending.
    edges
        The ``n_bins - 1`` inner edges. ``numpy.digitize(values, edges)`` gives the labels: a
        value on an edge goes up.
    cell_weights, cell_means
        Each interval's total weight and weighted mean.
    within_sum_of_squares
        The minimised ``Σ w (value - mean)²``.
    retention
        The share of the unbinned information that is kept, if the values are scores.
    """

    labels: Labels
    edges: Floats
    cell_weights: Floats
    cell_means: Floats
    within_sum_of_squares: float
    retention: float

    @property
    def n_bins(self) -> int:
        """The number of intervals. None is empty."""
        return len(self.cell_weights)

    @property
    def information(self) -> float:
        """``Σ W mean²``: the binned information, if the values are scores."""
        cells = zip(self.cell_weights.tolist(), self.cell_means.tolist(), strict=True)
        return float(sum(weight * mean * mean for weight, mean in cells))

    @property
    def sigma(self) -> Floats:
        """The uncertainty that a fit of these bins will get, if the values are scores."""
        cells = zip(self.cell_weights.tolist(), self.cell_means.tolist(), strict=True)
        root = math.hypot(*(math.sqrt(weight) * mean for weight, mean in cells))
        return np.array([1 / root if root else math.inf])

    def summary(self) -> Summary:
        facts = [
            ("retention", self.retention),
            ("sigma", self.sigma[0]),
            ("information", self.information),
            ("within sum of squares", self.within_sum_of_squares),
        ]
        return Summary(f"{len(self.labels):,} values in {self.n_bins} optimal intervals", facts)

    def table(self) -> Mapping[str, Any]:
        return {
            "bin": np.arange(self.n_bins),
            "low": np.append(-np.inf, self.edges),
            "high": np.append(self.edges, np.inf),
            "yield": self.cell_weights,
            "mean": self.cell_means,
        }


def interval_partition(
    values: Any,
    *,
    n_bins: int,
    weights: Any = None,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> IntervalPartition:
    """Cut one variable into the intervals with the least weighted sum of squares, exactly.

    For the score of a single parameter, these are the bins that keep the most information.

    Parameters
    ----------
    values
        One column, in any order.
    n_bins, weights, n_threads, progress
        As for `optimize_partition`.
    """
    n_bins = read_n_bins(n_bins)
    if isinstance(values, ScoreSample):
        sample = read_sample(values, weights)
        require_plain(sample, False, "interval_partition")
        values, weights = sample.scores, sample.weights
    check_aligned({"values": values, "weights": weights})
    values = read_vector(values, "values")
    if not len(values):
        raise ScoreQuantError("values has no rows; pass at least one")
    if weights is not None:
        weights = read_vector(weights, "weights", len(values))
    refuse_negative_weights(weights, "interval_partition")
    with Call("interval_partition", n_threads, progress) as call:
        result = IntervalPartition(**_core.interval_partition(values, weights, n_bins, call))
    if result.n_bins < n_bins:
        raise ScoreQuantError(
            f"n_bins is {n_bins}, but values has only {result.n_bins} distinct rows that carry "
            f"weight, and identical rows share a bin; use at most {result.n_bins} bins"
        )
    return result
