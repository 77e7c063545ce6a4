"""The Poisson likelihood of a binning, profiled as the user's template fit would be."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._base.arguments import column_index, read_vector
from .._base.errors import ScoreQuantError
from ..likelihood.profile import profile_likelihood
from ..likelihood.results import ProfileResult
from ..likelihood.types import Floats
from ..report.information import InformationReport
from ..report.sources import read_observed, report_of


def profile_bins(
    source: Any,
    *,
    interest: Any = None,
    observed: Any = None,
    reference: Any = None,
    grid: Any = None,
    bounds: Any = None,
    level: float = 0.95,
    progress: bool | None = None,
) -> ProfileResult:
    """Profile the binned Poisson likelihood that a report describes.

    Each bin expects ``yields + slopes @ (parameters - reference)``. The criterion's prior enters as
    a Gaussian constraint, ``fixed_total`` as a free ``normalisation``, and ``mc_uncertainty`` as
    one Gaussian factor for each bin, profiled in closed form. At high yield, half the width of the
    68.27% Asimov interval is the report's ``sigma``; at low yield the interval is the better guide.
    Log likelihoods are relative to a perfect fit.

    Parameters
    ----------
    source
        A report, or the result of `fit_quantizer` or `optimize_partition`.
    interest
        A column by index or name, or a function of the parameters. By default the first column of
        interest.
    observed
        The count in each bin. By default the expected yields: the Asimov data.
    reference
        The parameters' values where the scores were taken, as a vector or a dict by column, such
        as ``{"mu": 1}``. By default zero, so that results are shifts from that point.
    grid, bounds, level, progress
        As for `profile_likelihood`.
    """
    report = report_of(source)
    model = _BinnedModel(report, read_observed(observed, report), reference)
    if not callable(interest):
        n_columns = report.slopes.shape[1]
        given = report.interest[0] if interest is None else interest
        interest = column_index(given, report.names, n_columns, "interest")
    return profile_likelihood(
        model.loglik,
        model.start,
        interest=interest,
        grid=grid,
        gradient=model.gradient,
        hessian=model.hessian,
        bounds=bounds,
        constraints=model.unobserved_yields if not model.counts.all() else None,
        level=level,
        n_starts=1,  # the yields are linear in the parameters, which leaves one maximum
        names=model.names,
        progress=progress,
    )


class _BinnedModel:
    def __init__(self, report: InformationReport, counts: Floats, reference: Any) -> None:
        used = (report.yields != 0) | report.slopes.any(axis=1)
        if (is_void := used & (report.yields <= 0)).any():
            raise ScoreQuantError(
                f"bin {is_void.argmax()} expects {report.yields[is_void.argmax()]:g} events, so it "
                "has no Poisson likelihood; merge it, or fit the bins with floors"
            )
        options, n_columns = report._model, report.slopes.shape[1]
        self.counts, self._yields, self._slopes = (
            counts[used],
            report.yields[used],
            report.slopes[used],
        )
        self._relative_variance = (
            report.yield_errors[used] / self._yields
        ) ** 2 * options.mc_uncertainty
        self._prior_root, self._is_normalised = options.prior_root, options.fixed_total
        self._reference = _read_reference(reference, report)
        self.names = [report.column_name(column) for column in range(n_columns)]
        self.start = self._reference
        if self._is_normalised:
            self.names.append("normalisation" + "_" * ("normalisation" in self.names))
            self.start = np.append(self._reference, self.counts.sum() / self._yields.sum() or 1.0)

    def _shift(self, p: Floats) -> Floats:
        return p[: self._reference.size] - self._reference

    def _templates(self, p: Floats) -> Floats:
        return np.asarray(self._yields + self._slopes @ self._shift(p))

    def _expected(self, p: Floats) -> tuple[Floats, Floats]:
        """Each bin's expectation, and the best factor on it for the simulation's uncertainty."""
        expected = self._templates(p) * (p[-1] if self._is_normalised else 1.0)
        # The positive root of a quadratic (Conway), in whichever form does not cancel.
        half, product = (
            (1 - expected * self._relative_variance) / 2,
            self.counts * self._relative_variance,
        )
        root = np.sqrt(half * half + product)
        return expected, np.where(half >= 0, half + root, product / (root + np.abs(half)))

    def _jacobian(self, p: Floats) -> Floats:
        if not self._is_normalised:
            return np.asarray(self._slopes)
        return np.column_stack([p[-1] * self._slopes, self._templates(p)])

    def unobserved_yields(self, p: Floats) -> Floats:
        """No count keeps an empty bin's expectation from going negative, so a constraint must."""
        return np.asarray(self._expected(p)[0][self.counts == 0])

    def loglik(self, p: Floats) -> float:
        expected, factors = self._expected(p)
        seen, varies = self.counts > 0, self._relative_variance > 0
        if (expected[seen] <= 0).any():
            return -np.inf
        excess, pulls = factors * expected - self.counts, self._prior_root @ self._shift(p)
        poisson = self.counts[seen] @ np.log1p(excess[seen] / self.counts[seen]) - excess.sum()
        simulation = np.sum((factors[varies] - 1) ** 2 / self._relative_variance[varies])
        return float(poisson - (simulation + pulls @ pulls) / 2)

    def _per_bin(self, p: Floats) -> tuple[Floats, Floats]:
        """The first two derivatives in each expectation, with its factor kept at its best."""
        expected, factors = self._expected(p)
        ratio = np.where(self.counts > 0, self.counts / expected, 0.0)
        spread = self._relative_variance * factors**2
        give = np.where(
            factors > 0, spread / (self.counts * self._relative_variance + factors**2), 0.0
        )
        return ratio - factors, give - np.where(self.counts > 0, ratio / expected, 0.0)

    def gradient(self, p: Floats) -> Floats:
        gradient = self._per_bin(p)[0] @ self._jacobian(p)
        gradient[: self._reference.size] -= (self._prior_root @ self._shift(p)) @ self._prior_root
        return gradient

    def hessian(self, p: Floats) -> Floats:
        (first, second), jacobian, n = self._per_bin(p), self._jacobian(p), self._reference.size
        hessian: Floats = (jacobian.T * second) @ jacobian
        hessian[:n, :n] -= self._prior_root.T @ self._prior_root
        if self._is_normalised:
            hessian[-1, :n] += first @ self._slopes
            hessian[:n, -1] = hessian[-1, :n]
        return hessian


def _read_reference(reference: Any, report: InformationReport) -> Floats:
    n_columns = report.slopes.shape[1]
    if reference is not None and not hasattr(reference, "keys"):
        values = read_vector(reference, "reference")
        if values.size != n_columns:
            raise ScoreQuantError(
                f"reference has {values.size} values; give one for each of {n_columns} columns"
            )
        return values
    values = np.zeros(n_columns)
    for column, value in dict({} if reference is None else reference).items():
        values[column_index(column, report.names, n_columns, "reference")] = read_vector(
            [value], "reference"
        )[0]
    return values
