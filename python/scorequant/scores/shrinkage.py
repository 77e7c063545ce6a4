"""Least squares on splines, with each term as smooth as its marginal likelihood asks.

A term's modes have the prior ``c ~ N(0, scale)``. In the basis where their Gram matrix is the
diagonal ``e``, what the other terms leave of the data's moments is ``e c`` plus noise of variance
``v``. So it is ``N(0, scale e² + v)``, which gives the scale, and then the posterior mean of ``c``.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from .._base.arguments import Floats
from ..data.feature_map import Term, node_ranges
from .grids import Grids

# The variance of the moments of some modes, for each function. It takes the modes' values at their
# term's nodes, the range of those nodes, and the modes' Gram diagonal.
Noise: TypeAlias = Callable[[Floats, slice, Floats], Floats]


@dataclass(frozen=True)
class ShrinkageOptions:
    """When a term is believed."""

    # A term stays if the data are this many nats likelier with it. Noise passes 1 time in 100.
    evidence: float = 2.5
    # The scales that are tried, as the first mode's ratio of signal to noise.
    ratios: tuple[float, ...] = tuple(3.0 ** np.arange(0, 24))
    # Terms are updated in turn, and those of correlated features need several turns.
    sweeps: int = 8
    # A mode this much smaller than the first lies where there are no rows.
    unseen: float = 1e-13


OPTIONS = ShrinkageOptions()


class _Modes(NamedTuple):
    """One term in its diagonal basis, at each scale that is tried: scales by modes by functions."""

    nodes: slice
    shapes: Floats
    # The log likelihood ratio is the sum of `rewards * moments²` less `costs`.
    rewards: Floats
    costs: Floats
    gains: Floats

    def fit(self, moments: Floats) -> tuple[Floats, Floats]:
        """Return the values at the nodes, and the evidence for each function."""
        moments = self.shapes.T @ moments
        likelihoods = np.einsum("smf,mf->sf", self.rewards, moments**2) - self.costs
        best, evidence = likelihoods.argmax(axis=0), likelihoods.max(axis=0)
        gains = self.gains[best, :, np.arange(len(best))].T
        return self.shapes @ (gains * moments * (evidence > OPTIONS.evidence)), evidence


class Smoother:
    """Fits functions on some terms, the first of which is the constant."""

    def __init__(self, grids: Grids, terms: Sequence[Term], gram: Floats, noise: Noise) -> None:
        # The constant is not shrunk, so it is solved for exactly and taken out.
        self._total, self._means = gram[0, 0], gram[0] / gram[0, 0]
        self._gram = gram - np.outer(gram[0], self._means)
        self._modes = []
        for term, nodes in zip(terms[1:], node_ranges(terms)[1:], strict=True):
            root = grids.prior_root(term, self._means[nodes])
            sizes, turn = np.linalg.eigh(root.T @ self._gram[nodes, nodes] @ root)
            seen = sizes > OPTIONS.unseen * max(sizes[-1], self._total)
            if seen.any():
                shapes, sizes = root @ turn[:, seen], sizes[seen, None]
                self._modes.append(_at_scales(nodes, shapes, sizes, noise(shapes, nodes, sizes)))

    def _centred(self, residuals: Floats) -> Floats:
        centred: Floats = residuals - np.outer(self._means, residuals[0])
        return centred

    def evidence(self, residuals: Floats) -> float:
        """The most that any one term explains of the residuals' moments, in nats."""
        left = self._centred(residuals)
        return max((modes.fit(left[modes.nodes])[1].max() for modes in self._modes), default=0.0)

    def improve(self, start: Floats, residuals: Floats) -> Floats:
        """Return better values than ``start``, whose residuals have these moments."""
        values, left = start.copy(), self._centred(residuals)
        for _ in range(OPTIONS.sweeps if len(self._modes) > 1 else 1):
            for modes in self._modes:
                nodes = modes.nodes
                fitted, _ = modes.fit(left[nodes] + self._gram[nodes, nodes] @ values[nodes])
                if (change := fitted - values[nodes]).any():
                    left -= self._gram[nodes].T @ change
                    values[nodes] = fitted
        values[0] += residuals[0] / self._total - self._means @ (values - start)
        return values


def _at_scales(nodes: slice, shapes: Floats, sizes: Floats, noise: Floats) -> _Modes:
    # No mode is known better than rounding, nor is one of a function that is zero.
    noise = np.maximum(noise, 1e-20 * noise.max(axis=0) + 1e-200)
    level = noise.sum(axis=0) / sizes.sum()
    signals = np.multiply.outer(OPTIONS.ratios, level * sizes**2 / sizes[-1])
    kept = signals / (signals + noise)
    costs = np.log1p(signals / noise).sum(axis=1) / 2
    return _Modes(nodes, shapes, kept / noise / 2, costs, kept / sizes)


def interactions(
    grids: Grids, trials: Sequence[Term], evidence: Callable[[Sequence[Term]], float]
) -> tuple[Term, ...]:
    """Finer terms for the trials that have ``evidence`` in the residuals, the clearest first."""
    found = {term: evidence(((), term)) for term in trials}
    shown = [term for term in found if found[term] > OPTIONS.evidence]
    return grids.refined(sorted(shown, key=found.__getitem__, reverse=True))
