"""The exact global optimum."""

import math
import numbers
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Literal

import numpy as np

from .. import _core
from .._base.arguments import Labels, read_integer
from .._base.display import Summary
from .._base.errors import ScoreQuantError
from .._base.threads import Call
from ..data.criteria import Criterion
from ..limits import (
    MAX_RUNNER_UP_LABELS,
    MAX_RUNNERS_UP,
    MAX_SEARCH_BINS,
    MAX_SEARCH_DISTINCT_ROWS,
)
from ._certificate import Certificate, describe, frozen, shared_fields
from ._table import read_table


@dataclass(frozen=True, eq=False, repr=False)
class Labelling:
    """A runner-up: its ``labels`` and their exact ``value``."""

    labels: Labels
    value: Fraction

    def __repr__(self) -> str:
        return f"Labelling({self.labels}, value {describe(self.value)})"


@dataclass(frozen=True, eq=False, repr=False)
class PartitionCertificate(Certificate):
    """What `certify_partition` proves.

    Attributes
    ----------
    status
        ``"optimal"`` if no partition has a higher value and the runners-up are the true ones;
        ``"budget_exhausted"`` if time ran out first.
    labels
        The best labels found, numbered by first appearance.
    value, unbinned_value
        The determinant, not its logarithm, of ``I`` or of the profiled ``S``: for these labels,
        and with no binning. `objective` and `retention` are floats derived from them.
    upper_bound
        A value that no partition exceeds, whatever the status. It equals `value` when optimal.
    runners_up
        The next best partitions, best first, each a `Labelling`.
    cell_weights, cell_score_means
        Each cell's weight and mean, in NumPy arrays of `Fraction` objects.
    n_bins, n_distinct_rows
        The size of the problem. Only rows with weight count.
    redundant
        Nuisance columns that add nothing to the others.
    criterion, names, interest
        The problem that was certified.
    """

    status: Literal["optimal", "budget_exhausted"]
    upper_bound: Fraction
    runners_up: tuple[Labelling, ...]
    n_bins: int
    n_distinct_rows: int

    @property
    def lead(self) -> Fraction | None:
        """The value less that of the first runner-up, if there is one. Zero means a tie."""
        return self.value - self.runners_up[0].value if self.runners_up else None

    @property
    def retention_bound(self) -> float:
        """The retention that `upper_bound` stands for."""
        return self._retention_of(self.upper_bound)

    @property
    def n_labellings(self) -> int:
        """How many partitions the certificate covers: a Stirling number of the second kind."""
        cells, rows = self.n_bins, self.n_distinct_rows
        terms = ((-1) ** j * math.comb(cells, j) * (cells - j) ** rows for j in range(cells))
        return int(sum(terms)) // math.factorial(cells)

    def summary(self) -> Summary:
        facts: list[tuple[str, object]] = [
            ("status", self.status),
            ("value", describe(self.value)),
            ("retention", self.retention),
        ]
        problems = self._redundancy()
        if self.lead is not None:
            facts.append(("lead", describe(self.lead)))
        if self.status != "optimal":
            facts.append(("upper bound", describe(self.upper_bound)))
            facts.append(("retention at most", self.retention_bound))
            problems.append(
                "Time ran out before the proof was complete. The upper bound holds; "
                "raise time_limit to close the gap."
            )
        if not self.value:
            problems.append(
                "These cells leave a parameter of interest undetermined. Use more bins or a prior."
            )
        title = f"Exact search: {self.n_distinct_rows:,} distinct rows in {self.n_bins} bins"
        return Summary(title, facts, problems)


def certify_partition(
    data: Any,
    *,
    n_bins: int,
    weights: Any = None,
    criterion: Criterion | None = None,
    time_limit: float | None = 60.0,
    runners_up: int = 0,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> PartitionCertificate:
    """Find the best partition of a small table, and prove that it is the best.

    The search is a branch and bound over all partitions in which identical rows share a cell.
    It skips a branch only when floats with a proved error bound rule it out, and it ranks every
    remaining partition in rationals.

    Parameters
    ----------
    data
        Scores: an array, nested lists, a data frame or a `ScoreSample`. Integers, fractions and
        decimals count as they are, and floats by their binary value.
    n_bins
        The number of cells. Each gets at least one row with weight.
    weights
        Non-negative row weights, read as exactly as the scores. A row of weight zero joins its
        copies, or else the nearest cell.
    criterion
        `DOptimality`, the default, or `ProfiledDOptimality`. A prior is read exactly too.
    time_limit
        Seconds after which the search returns its best labels and an upper bound. ``None`` for
        no limit.
    runners_up
        How many of the next best partitions to find and prove as well.
    n_threads, progress
        The number of threads, which never changes a proved answer, and whether to show a bar.

    Returns
    -------
    PartitionCertificate

    Raises
    ------
    ScoreQuantError
        For bad input, for a parameter of interest that the table does not identify, and for too
        few bins to determine the parameters or more bins than distinct rows.
    """
    n_bins = read_integer(n_bins, "n_bins", 1, MAX_SEARCH_BINS)
    seconds = _read_seconds(time_limit)
    with Call("certify_partition", n_threads, progress) as call:
        table = read_table(data, weights, criterion, "certify_partition")
        most = min(MAX_RUNNERS_UP, MAX_RUNNER_UP_LABELS // table.n_rows)
        places = 1 + read_integer(runners_up, "runners_up", 0, most)
        found = _core.certify_partition(
            table, n_bins, places, MAX_SEARCH_DISTINCT_ROWS, seconds, call
        )
    best, *others = (
        Labelling(frozen(labels, np.int64), Fraction(*value)) for value, labels in found["ranking"]
    )
    return PartitionCertificate(
        labels=best.labels,
        value=best.value,
        **shared_fields(found, table),
        status="optimal" if found["proved"] else "budget_exhausted",
        upper_bound=Fraction(*found["upper_bound"]),
        runners_up=tuple(others),
        n_bins=n_bins,
        n_distinct_rows=found["n_distinct_rows"],
    )


def _read_seconds(time_limit: Any) -> float:
    if time_limit is None:
        return math.inf
    if (
        isinstance(time_limit, bool)
        or not isinstance(time_limit, numbers.Real)
        or not float(time_limit) >= 0
    ):
        raise ScoreQuantError(
            f"time_limit must be a number of seconds, zero or more, or None, not {time_limit!r}"
        )
    return float(time_limit)
