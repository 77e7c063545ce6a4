"""The exact geometry of given labels."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._base.arguments import Labels, check_aligned, read_labels
from .._base.display import Result, Summary
from .._base.errors import ScoreQuantError
from .._base.threads import Call
from ..data.criteria import Criterion
from ..data.sample import ScoreSample
from ._certificate import Certificate, describe, frozen, shared_fields
from ._table import ExactTable, read_table, take
from .margins import Margins, Misplaced


@dataclass(frozen=True, repr=False)
class Move:
    """Identical ``rows`` go from cell ``source`` to ``target``, and ``value`` is the result."""

    rows: tuple[int, ...]
    source: int
    target: int
    value: Fraction

    def __repr__(self) -> str:
        copies = f" and its {len(self.rows) - 1} copies" if len(self.rows) > 1 else ""
        return (
            f"row {self.rows[0]}{copies} from cell {self.source} to cell {self.target}, "
            f"for a value of {describe(self.value)}"
        )


@dataclass(frozen=True, eq=False, repr=False)
class GeometryCertificate(Certificate):
    """What `certify_geometry` proves. Matrices are NumPy arrays of `Fraction` objects.

    Attributes
    ----------
    value, unbinned_value
        The determinant, not its logarithm, of ``I`` or of the profiled ``S``: for these labels,
        and with no binning. `objective` and `retention` are floats derived from them.
    exchange_stable
        Whether no move of one row, with its copies, to another occupied cell raises the value.
    best_move
        The `Move` that raises the value most, or ``None`` if the labels are stable.
    information
        The binned information ``I``, with the prior.
    metric
        The criterion's gradient: the inverse of ``I`` for D, and ``L.T @ inv(S) @ L`` for D_s.
        If the value is zero there is no metric, and this and the next six fields are ``None``.
    margins
        For each row, how much farther it is from its own cell's mean than from the nearest.
    misplaced_rows
        The rows whose margin is positive.
    violating_moves
        The number of admissible moves that go to a strictly nearer cell.
    maximum_positive_violation, maximum_theoretical_bound, maximum_bound_residual
        Over admissible moves, the largest ``max(s_aa - s_bb, 0)``, the largest
        ``w q_aa (1/W_a + 1/W_b)``, and the largest excess of the first over the second.
    bound_certified
        Whether the labels are stable and no violation exceeds its bound.
    cell_weights, cell_score_means, empty_bins
        Each cell's weight and mean, and the cells without weight, whose means are ``None``.
    redundant, blind_columns
        Nuisance columns that add nothing to the others: on any row, or in these cells only.
    labels, criterion, names, interest
        The problem that was certified.
    """

    exchange_stable: bool
    best_move: Move | None
    information: NDArray[Any]
    empty_bins: tuple[int, ...]
    blind_columns: tuple[int, ...]
    metric: NDArray[Any] | None = None
    margins: Margins | None = None
    misplaced_rows: Labels | None = None
    violating_moves: int | None = None
    maximum_positive_violation: Fraction | None = None
    maximum_theoretical_bound: Fraction | None = None
    maximum_bound_residual: Fraction | None = None
    bound_certified: bool = False

    def summary(self) -> Summary:
        facts: list[tuple[str, object]] = [
            ("exchange-stable", self.exchange_stable),
            ("value", describe(self.value)),
            ("retention", self.retention),
        ]
        if self.misplaced_rows is not None:
            facts.append(
                ("misplaced rows", f"{len(self.misplaced_rows):,} of {len(self.labels):,}")
            )
        if self.maximum_positive_violation:
            facts.append(("largest violation", describe(self.maximum_positive_violation)))
        problems = self._redundancy()
        if self.best_move is not None:
            problems.append(
                f"Moving {self.best_move!r}, is an improvement. Pass these labels to "
                "optimize_partition as initial_labels."
            )
        if not self.value:
            problems.append(
                "These cells leave a parameter of interest undetermined, so there is no metric. "
                "Use more cells, other labels or a prior."
            )
        elif self.blind_columns:
            problems.append(
                f"These cells are exactly blind to {self._titles(self.blind_columns)}. The value "
                "holds for these rows only; for new events, use fit_quantizer."
            )
        if self.empty_bins:
            problems.append(
                f"Empty bins: {list(self.empty_bins)}. They add nothing, and no move into them "
                "was tried. Filling them cannot lower the value."
            )
        return Summary("Exact geometry", facts, problems)

    def table(self) -> dict[str, Any]:
        table = super().table()
        if self.misplaced_rows is not None:
            cells = self.labels[self.misplaced_rows]
            table["misplaced"] = np.bincount(cells, minlength=len(self.cell_weights))
        return table


def certify_geometry(
    data: Any,
    labels: Any,
    *,
    weights: Any = None,
    criterion: Criterion | None = None,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> GeometryCertificate:
    """Prove what given labels are worth, and whether any single move improves them.

    Floats with proved error bounds dismiss the rows that are far from any boundary, and rationals
    settle the others. So the answers are exact, at the cost of a few passes over the table.

    Parameters
    ----------
    data
        Scores: an array, nested lists, a data frame or a `ScoreSample`. Integers, fractions and
        decimals count as they are, and floats by their binary value.
    labels
        A cell number for each row, or a result of `optimize_partition` or `certify_partition`.
        Pass the data and weights of that call with it.
    weights
        Non-negative row weights, read as exactly as the scores. A row of weight zero has a
        margin, but moving it changes nothing.
    criterion
        `DOptimality` or `ProfiledDOptimality`, whose prior is read exactly too. The default is
        the criterion of the result given as ``labels``, and otherwise `DOptimality`.
    n_threads, progress
        The number of threads, which never changes the answer, and whether to show a bar.

    Returns
    -------
    GeometryCertificate

    Raises
    ------
    ScoreQuantError
        For bad input, for a parameter of interest that the table does not identify, and for too
        few cells to determine the parameters.
    """
    if isinstance(labels, Result) and hasattr(labels, "labels"):
        criterion = getattr(labels, "criterion", None) if criterion is None else criterion
        _require_weights_of(labels, data, weights)
        labels = labels.labels
    with Call("certify_geometry", n_threads, progress) as call:
        table = read_table(data, weights, criterion, "certify_geometry")
        check_aligned({"data": data, "weights": weights, "labels": labels})
        labels = frozen(read_labels(labels, "labels", table.n_rows), np.int64)
        found = _core.certify_geometry(table, labels.astype(np.uint32), labels.max() + 1, call)

    shared = shared_fields(found, table)
    best_move = None
    if found["best_move"] is not None:
        rows, target, value = found["best_move"]
        best_move = Move(tuple(rows), int(labels[rows[0]]), target, Fraction(*value))
    return GeometryCertificate(
        labels=labels,
        value=Fraction(*found["value"]),
        **shared,
        exchange_stable=best_move is None,
        best_move=best_move,
        information=_symmetric(found["information"], table),
        empty_bins=tuple(np.flatnonzero(shared["cell_weights"] == 0).tolist()),
        blind_columns=table.user_columns(found["blind_columns"]),
        **(
            _placement(found, table, labels, shared["cell_score_means"])
            if "metric" in found
            else {}
        ),
    )


def _require_weights_of(result: Any, data: Any, weights: Any) -> None:
    """A result does not keep its weights, and without them another problem would be certified."""
    given = weights is not None or (isinstance(data, ScoreSample) and data.weights is not None)
    if given or not hasattr(result, "cell_weights"):
        return
    counts = np.bincount(result.labels).tolist()
    sums = zip(result.cell_weights, counts, strict=True)
    if not all(count * (1 - 1e-9) <= weight <= count * (1 + 1e-9) for weight, count in sums):
        raise ScoreQuantError(
            "labels is the result of a weighted fit, but weights is missing; pass the same "
            "weights, or pass result.labels to certify them without"
        )


def _symmetric(pairs: list[tuple[int, int]], table: ExactTable) -> NDArray[Any]:
    size = len(table.order)
    matrix = np.empty((size, size), dtype=object)
    for i, row in enumerate(table.order):
        for j, column in enumerate(table.order[: i + 1]):
            matrix[row, column] = matrix[column, row] = Fraction(*pairs[i * size + j])
    return frozen(matrix, object)


def _placement(
    found: dict[str, Any], table: ExactTable, labels: Labels, means: NDArray[Any]
) -> dict[str, Any]:
    """The fields that need a metric."""
    metric = _symmetric(found["metric"], table)
    ascending = np.argsort(found["misplaced_rows"], kind="stable")
    rows = frozen(found["misplaced_rows"][ascending], np.int64)
    scores = [take(table.columns[place], rows) for place in np.argsort(table.order)]
    misplaced = Misplaced(rows, scores, labels[rows], found["nearest_cells"][ascending])
    violation, bound, residual = (Fraction(*pair) for pair in found["maxima"])
    return {
        "metric": metric,
        "margins": Margins(table.n_rows, misplaced, metric, means),
        "misplaced_rows": rows,
        "violating_moves": found["violating_moves"],
        "maximum_positive_violation": violation,
        "maximum_theoretical_bound": bound,
        "maximum_bound_residual": residual,
        "bound_certified": found["best_move"] is None and residual <= 0,
    }
