"""How the rows were sampled: their weights and clusters, and the errors that follow."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._base.arguments import Floats, read_vector
from .._base.errors import ScoreQuantError
from ..likelihood.arguments import LikelihoodModel
from ..likelihood.diagnose import identified_root
from ..likelihood.interest import Interest
from ..likelihood.local.problem import Problem, Solution
from ..likelihood.types import Mask

_STEP = 1e-4  # in standard errors, for each row's score


class Sampling:
    """``weights`` multiply the rows' log likelihoods. Sampling weights are scaled to mean one."""

    def __init__(
        self, n_rows: int, weights: Any, sampling_weights: Any, clusters: Any, robust: bool
    ) -> None:
        if not isinstance(robust, bool | np.bool_):
            raise ScoreQuantError(f"robust is {robust!r}; give True or False")
        self._counts = read_weights(weights, "weights", n_rows)
        self.weights = self._counts * read_weights(sampling_weights, "sampling_weights", n_rows)
        if not self.weights.any():
            raise ScoreQuantError("every row has weight zero; give some a positive weight")
        self._n_units = float(self._counts[self.weights > 0].sum())
        self.weights *= self._n_units / self.weights.sum()
        self._clusters = None if clusters is None else _read_clusters(clusters, n_rows)
        self.is_robust = robust or sampling_weights is not None or clusters is not None
        kind = "robust" if sampling_weights is None else "robust, with sampling weights"
        if self._clusters is not None:
            self._n_units = np.unique(self._clusters[self.weights > 0]).size
            kind += f", {self._n_units:,} clusters"
        if self.is_robust and self._n_units < 2:
            raise ScoreQuantError("robust errors need two or more clusters, or units of weights")
        self.facts = (("errors", kind),) if self.is_robust else ()

    def sandwich(self, row_logliks: Callable[[Floats], Floats], p: Floats, root: Floats) -> Floats:
        """Turn a root of the inverse information into one of the sandwich covariance."""
        rises = [row_logliks(p + _STEP * step) - row_logliks(p - _STEP * step) for step in root.T]
        scores = np.array(rises) * self.weights / (2 * _STEP)
        if self._clusters is None:  # a row that stands for several units adds each one's square
            scores /= np.sqrt(np.where(self._counts > 0, self._counts, 1.0))
        else:
            scores = np.array([np.bincount(self._clusters, score) for score in scores])
        factor = np.sqrt(self._n_units / (self._n_units - 1))
        triangle = np.asarray(np.linalg.qr(factor * scores.T, mode="r"))
        return np.asarray(root @ triangle.T)


@dataclass(frozen=True)
class RobustModel(LikelihoodModel):
    """A likelihood whose errors and thresholds come from the sandwich covariance."""

    sandwich: Callable[[Floats, Floats], Floats]

    def error_root(self, problem: Problem, solution: Solution) -> tuple[Floats, Mask]:
        root, is_identified = identified_root(problem, solution)
        return self.sandwich(solution.x, root) if root.size else root, is_identified

    def design_effect(self, best: Solution, interests: Sequence[Interest]) -> float:
        """Rao and Scott's factor: the sandwich variance over the model's."""
        problem, at = self.problem, best
        root, is_identified = identified_root(problem, best)
        if not root.size:  # at a singular limit, a point on the way there must do
            at = Solution(best.interior, problem.likelihood.value(best.interior))
            at.push, at.multipliers = best.push, best.multipliers
            root = identified_root(problem, at)[0]
        slopes: Any = np.zeros((len(interests), best.x.size))
        slopes[:, problem.free] = [one.gradient(problem, best.interior) for one in interests]
        if slopes[:, ~is_identified].any():  # then the mean over all identified directions
            slopes = np.linalg.pinv(root)
        plain, robust = slopes @ root, slopes @ self.sandwich(at.x, root)
        return float(np.trace(np.linalg.solve(plain @ plain.T, robust @ robust.T)) / len(slopes))


def read_weights(weights: Any, argument: str, n_rows: int) -> Floats:
    if weights is None:
        return np.ones(n_rows)
    values = read_vector(weights, argument, n_rows)
    if (values < 0).any():
        raise ScoreQuantError(
            f"{argument} is negative at row {int(np.argmax(values < 0))}; "
            "give how many units each row stands for"
        )
    return values.copy()


def _read_clusters(clusters: Any, n_rows: int) -> Any:
    labels = np.asarray(clusters, dtype=object)
    if labels.shape != (n_rows,):
        raise ScoreQuantError(f"clusters has shape {labels.shape}; give {n_rows:,} labels")
    codes: dict[Any, int] = {}
    for row, label in enumerate(labels):
        if label is None or str(label != label) != "False":  # pandas.NA has no truth value
            raise ScoreQuantError(f"clusters has a null at row {row}; fix or remove that row")
        codes.setdefault(label, len(codes))
    return np.array([codes[label] for label in labels])
