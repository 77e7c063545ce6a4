"""What processes put into bins, to first order in the parameters."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, Self

import numpy as np

from .._base.arguments import Floats, Labels, Names, column_index, read_vector
from .._base.errors import ScoreQuantError
from ..data.criteria import Model
from ..data.histograms import write_hist
from ..data.sample import ScoreSample
from .draft import common_rate, unused_name

# The log likelihood ratio that it takes to lay a change on the signal. Laid there in error, it
# would overstate a significance, where the opposite error understates it.
_SIGNAL_EVIDENCE = 2.0


def _signal_part(changes: Floats, signal: Floats, rest: Floats) -> Floats:
    """The signal's share of a change in ``signal + rest``, where only their sum is known.

    One rate for each explains it exactly, if any do. Otherwise the change is the signal's, the
    rest's or both's alike: whichever makes its relative sizes likeliest as draws from one Gaussian.
    """
    if not (moved := changes != 0).any():
        return changes
    total = np.where(signal + rest > 0, signal + rest, np.inf)
    parts = np.stack([signal, rest], axis=1)
    rates = np.linalg.lstsq(parts / total[:, None], changes / total)[0]
    if np.abs((parts @ rates - changes) / total).max() <= 1e-6 * np.abs(changes / total).max():
        return np.asarray(rates[0] * signal * (abs(rates[0]) > 1e-6 * abs(rates[1])))

    def surprise(sizes: Floats) -> float:
        if not (sizes := np.abs(sizes[moved])).all():
            return np.inf
        return float(np.log(sizes * np.linalg.norm(changes[moved] / sizes)).sum())

    shares = [np.zeros_like(signal), signal / total, np.ones_like(signal)]
    odds = [0.0, _SIGNAL_EVIDENCE, _SIGNAL_EVIDENCE]
    return (
        changes
        * shares[int(np.argmin(np.add(odds, [*map(surprise, (rest, signal + rest, signal))])))]
    )


@dataclass(frozen=True, eq=False)
class BinContents:
    """One channel of P processes in K bins, with d parameters.

    Attributes
    ----------
    yields, errors
        P by K.
    slopes
        P by K by d.
    bends
        For each column whose two sides are known, ``(up + down) / 2 - yields``.
    model
        The columns' names, roles and prior.
    sizes, redundant
        Each column's unbinned information to the power 1/2, and the columns that change nothing.
    """

    processes: Names
    yields: Floats
    errors: Floats
    slopes: Floats
    model: Model
    sizes: Floats
    redundant: tuple[int, ...]
    bends: Mapping[int, Floats] = field(default_factory=dict)

    @property
    def names(self) -> Names:
        """A name for each column."""
        return self.model.names or tuple(f"column_{index}" for index in range(len(self.sizes)))

    def filled(self, sample: ScoreSample, labels: Labels, processes: Names, places: Any) -> Self:
        """Return these bins filled from rows, each with its bin and its place in ``processes``."""
        shape = len(processes), self.yields.shape[1]
        cells, bends, slopes = places * shape[1] + labels, {}, []
        weights = np.ones(len(sample)) if sample.weights is None else sample.weights

        def totals(values: Floats) -> Floats:
            return np.bincount(cells, values, shape[0] * shape[1]).astype(float).reshape(shape)

        yields, unit = totals(weights), np.abs(weights).max()
        for column, name in enumerate(self.names):
            if name in (sample.variations or {}):
                up, down = map(totals, (sample.variations or {})[name])
                bends[column] = (up + down) / 2 - yields
                slopes.append((up - down) / 2)
            elif sample.derivatives is None:
                slopes.append(totals(weights * sample.scores[:, column]))
            else:
                slopes.append(totals(sample.derivatives[:, column]))
        sums = {"yields": yields, "errors": unit * np.sqrt(totals(np.square(weights / unit)))}
        return replace(self, processes=processes, slopes=np.dstack(slopes), bends=bends, **sums)

    def side(self, column: int, step: float) -> Floats:
        """The yields with one parameter moved, along the straight line to its up or down side."""
        return self.yields + step * self.slopes[..., column] + abs(step) * self.bends.get(column, 0)

    def rate(self, column: int) -> float | None:
        """The relative slope of a parameter that does nothing but scale whole processes alike."""
        moved = self.slopes[:, :, column].any(axis=1)
        rate = common_rate(self.slopes[moved, :, column], self.yields[moved])
        return None if rate is None or rate <= 0 else float(f"{rate:.7g}")

    def with_signal(self, column: int) -> Self:
        """Make this column's slope a process of its own, if it can be part of the yields."""
        signals, total = self.slopes[:, :, column], self.yields.sum(axis=0)
        slope = signals.sum(axis=0)
        is_signal = slope.sum() > 0.9 * np.abs(slope).sum() and (total > slope)[total > 0].all()
        if not is_signal or self.rate(column) is not None:
            return self

        def split(changes: Floats) -> Floats:
            parts = np.array([*map(_signal_part, changes, signals, self.yields - signals)])
            return np.vstack([changes - parts, parts.sum(axis=0)])

        slopes = np.stack([split(one) for one in np.moveaxis(self.slopes, 2, 0)], axis=2)
        slopes[:-1, :, column], slopes[-1, :, column] = 0.0, slope
        return replace(
            self,
            processes=(*self.processes, unused_name(self.names[column], self.processes)),
            yields=np.vstack([self.yields - signals, slope]),
            errors=np.vstack([self.errors, np.zeros_like(slope)]),
            slopes=slopes,
            bends={other: split(bend) for other, bend in self.bends.items()},
        )

    def with_information(self, schur: Floats, efficient_map: Floats) -> Self:
        """Return the model whose profiled information is ``schur``, a share of these sums' own.

        Cross-validation leaves such a share. The variance that it adds becomes a nuisance that
        mimics each parameter of interest, so that no yield and no estimate changes.
        """
        yields, efficient = self.yields.sum(axis=0), efficient_map[0]
        variances = yields + self.model.mc_uncertainty * (self.errors**2).sum(axis=0)
        deviations = np.sqrt(np.where(yields > 0, variances, np.inf))
        worth, total = self.slopes.sum(axis=0) @ efficient / deviations, yields / deviations
        worth -= self.model.fixed_total * total * (total @ worth) / (total @ total)
        own = np.sum(worth**2) + np.sum((self.model.prior_root @ efficient) ** 2)
        if not 0 < schur[0, 0] < (1 - 1e-6) * own:
            return self
        split = reduce(type(self).with_signal, self.model.interest, self)
        return split._with_mimics((1 - schur[0, 0] / own) * np.linalg.inv(schur))

    def _with_mimics(self, covariance: Floats) -> Self:
        interest, width, count = list(self.model.interest), len(self.sizes), len(covariance)
        root = np.linalg.cholesky(covariance)
        # They go on the largest process that the parameters of interest leave alone, if any.
        untouched = ~self.slopes[:, :, interest].any(axis=(1, 2))
        host = np.lexsort([self.yields.sum(axis=1), untouched])[-1]
        slopes = np.zeros((*self.yields.shape, count))
        slopes[host] = self.slopes[:, :, interest].sum(axis=0) @ root
        prior, names = self.model.prior_root, list(self.names)
        for column in interest:
            names.append(unused_name(f"overfit_{names[column]}", names))
        own = [np.zeros((count, width)), np.eye(count)]
        model = replace(
            self.model,
            names=tuple(names),
            nuisance=(*self.model.nuisance, *range(width, width + count)),
            prior_root=np.block([[prior, prior[:, interest] @ root], own]),
        )
        slopes, sizes = np.dstack([self.slopes, slopes]), np.append(self.sizes, np.ones(count))
        return replace(self, slopes=slopes, model=model, sizes=sizes)

    def read_observed(self, observed: Any, argument: str = "observed") -> Floats:
        """Return the count in each bin: those given, or else the expected ones."""
        yields = self.yields.sum(axis=0)
        counts = yields if observed is None else read_vector(observed, argument)
        if observed is None and yields.min() < 0:
            raise ScoreQuantError(
                f"bin {yields.argmin()} expects {yields.min():g} events, so it has no Poisson "
                "likelihood; merge it, or fit the bins with floors"
            )
        if len(counts) != len(yields) or counts.min() < 0:
            raise ScoreQuantError(
                f"{argument} must be {len(yields)} counts, none negative; "
                f"pass np.bincount(labels, minlength={len(yields)})"
            )
        if (stray := (counts > 0) & (yields <= 0)).any():
            raise ScoreQuantError(
                f"{argument} has events in bin {stray.argmax()}, where none are expected; merge it"
            )
        return np.array(counts, dtype=np.float64)

    def to_hist(self, shift: Mapping[int | str, float] | None) -> Any:
        """The yields by process, with some parameters moved."""
        yields, shift = self.yields, shift or {}
        for given, step in zip(shift, read_vector(list(shift.values()), "shift"), strict=True):
            column = column_index(given, self.model.names, len(self.sizes), "shift")
            yields = yields + (self.side(column, step) - self.yields)
        return write_hist(self.processes, yields, self.errors**2)
