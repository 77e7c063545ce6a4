"""The efficient-score bound."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _core
from .._base.arguments import Floats, Labels, read_n_bins
from .._base.display import Result, Summary
from .._base.errors import ScoreQuantError, UnsupportedError
from .._base.threads import Call
from ..data.criteria import Criterion, Model, ProfiledDOptimality, resolve
from ..data.sample import read_sample, require_plain
from .partition import PartitionResult


@dataclass(frozen=True, eq=False, repr=False)
class EfficientScoreBound(Result):
    """A profiled objective that no labels of one table exceed.

    Attributes
    ----------
    upper_bound
        The bound, in the units of `PartitionResult.objective`. It holds for ``n_bins`` or fewer.
    retention
        The same bound as a share of the unbinned information.
    labels
        The optimal intervals of the efficient score, ascending. They make good
        ``initial_labels``.
    efficient_scores
        The interest column less its unbinned regression on the nuisances, as one column.
    """

    upper_bound: float
    retention: float
    n_bins: int
    labels: Labels
    efficient_scores: Floats
    _model: Model
    _fingerprint: int

    @property
    def sigma(self) -> Floats:
        """The same bound as the least uncertainty of the parameter of interest."""
        with np.errstate(over="ignore"):
            return np.exp([-0.5 * self.upper_bound])

    def gap_to(self, result: PartitionResult) -> float:
        """Return the most, in nats, by which ``result`` falls short of the optimum."""
        if not isinstance(result, PartitionResult):
            raise ScoreQuantError(
                f"result must come from optimize_partition, not be a {type(result).__name__}"
            )
        own, other = self._model, result.report._model
        if own.interest != other.interest or own.fixed_total != other.fixed_total:
            difference = "another criterion"
        elif result._fingerprint != self._fingerprint:
            difference = "another table or other weights"
        elif not _same_prior(own.prior_root, other.prior_root):
            difference = "another prior"
        elif result.n_bins > self.n_bins:
            difference = f"more cells ({result.n_bins} against {self.n_bins})"
        else:
            return self.upper_bound - result.objective
        raise ScoreQuantError(
            f"result has {difference}, so this bound does not cover it; compute the bound with "
            "the same arguments, or use result.gap"
        )

    def summary(self) -> Summary:
        facts = [
            ("retention at most", self.retention),
            ("sigma at least", self.sigma[0]),
            ("objective at most", self.upper_bound),
        ]
        return Summary(f"The efficient-score bound for {self.n_bins} bins", facts)


def _same_prior(left: Floats, right: Floats) -> bool:
    size = np.abs(np.vstack([left, right])).max(axis=0, initial=1e-300)
    left, right = left / size, right / size
    return np.allclose(left.T @ left, right.T @ right, rtol=0, atol=1e-12)


def efficient_score_bound(
    data: Any,
    *,
    n_bins: int,
    weights: Any = None,
    criterion: Criterion | None = None,
    interest: Any = None,
    prior: Any = None,
    fixed_total: bool = False,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> EfficientScoreBound:
    """Bound the profiled objective of every partition into ``n_bins`` cells.

    Profiling within the bins can only do worse than subtracting the unbinned regression, and the
    best bins of that one efficient score are intervals, which are found exactly.
    `PartitionResult.ceiling` is this bound at a better regression, and never higher.

    Parameters
    ----------
    data, n_bins, weights, n_threads, progress
        As for `optimize_partition`.
    criterion
        A criterion with one parameter of interest.
    interest, prior, fixed_total
        In place of ``criterion``: the arguments of a `ProfiledDOptimality`.
    """
    n_bins = read_n_bins(n_bins)
    if criterion is not None and (interest is not None or prior is not None or fixed_total):
        raise ScoreQuantError(
            "criterion already holds interest, prior and fixed_total; pass it or them, not both"
        )
    if criterion is None and interest is None:
        raise ScoreQuantError("name the parameter of interest, through criterion or interest")
    if criterion is None:
        criterion = ProfiledDOptimality(interest, prior, fixed_total)
    sample = read_sample(data, weights)
    model = resolve(criterion, sample.names, sample.scores.shape[1])
    if len(model.interest) > 1:
        raise UnsupportedError(
            "the bound needs one interest column, since only then is its own problem solved "
            "exactly; certify_partition bounds several on a small table"
        )
    require_plain(sample, model.mc_uncertainty, "efficient_score_bound")
    with Call("efficient_score_bound", n_threads, progress) as call:
        found = _core.efficient_score_bound(sample, model, n_bins, call)
    return EfficientScoreBound(
        upper_bound=found["bound"],
        retention=float(np.exp(min(found["bound"] - found["unbinned"], 0))),
        n_bins=n_bins,
        labels=found["labels"],
        efficient_scores=found["efficient"][:, None],
        _model=model,
        _fingerprint=found["fingerprint"],
    )
