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
from ..report.sources import report_of
from ..workspace.contents import BinContents
from ..workspace.draft import SampleDraft, draft_spec, unused_name
from ..workspace.layout import Layout
from ..workspace.profile import SharedLikelihood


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
    contents = report._contents()
    model = _LinearModel(
        contents, contents.read_observed(observed), _read_reference(reference, report)
    )
    if not callable(interest):
        n_columns = report.slopes.shape[1]
        given = report.interest[0] if interest is None else interest
        interest = column_index(given, report.names, n_columns, "interest")
    names = [*map(report.column_name, range(report.slopes.shape[1]))]
    return profile_likelihood(
        model.loglik,
        model.start,
        interest=interest,
        grid=grid,
        gradient=model.gradient,
        hessian=model.hessian,
        bounds=bounds,
        constraints=model.unobserved_yields if model.is_empty.any() else None,
        level=level,
        n_starts=1,  # the yields are linear in the parameters, which leaves one maximum
        names=names + model.names[len(names) :],
        progress=progress,
    )


class _LinearModel:
    """A workspace with one sample for each slope, in the columns' units and with their prior."""

    def __init__(self, contents: BinContents, counts: Floats, reference: Floats) -> None:
        yields, slopes = contents.yields.sum(axis=0), contents.slopes.sum(axis=0)
        contents.read_observed(None)
        used = yields > 0
        if (is_void := ~used & slopes.any(axis=1)).any():
            raise ScoreQuantError(
                f"bin {is_void.argmax()} expects 0 events, so it has no Poisson likelihood; "
                "merge it, or fit the bins with floors"
            )
        yields, slopes, counts = yields[used], slopes[used], counts[used]
        # A staterror is relative to the sum of all samples, which small ones leave positive.
        steepest = np.abs(slopes / yields[:, None]).max(axis=0)
        units = 0.5 / len(steepest) / np.where(steepest > 0, steepest, 1)
        samples = [SampleDraft("yields", yields)]
        self.names, self.is_empty = list(contents.names), counts == 0
        for name, slope in zip(self.names, (slopes * units).T, strict=True):
            samples.append(SampleDraft(f"slope of {name}", slope, factors=[name]))
        if contents.model.mc_uncertainty:
            scale = np.sum([sample.yields for sample in samples], axis=0) / yields
            for sample in samples:
                sample.errors = np.zeros_like(yields)
            samples[0].errors = np.hypot.reduce(contents.errors, axis=0)[used] * scale
        self._origin = self.start = np.pad(reference, (0, len(units) - len(reference)))
        self._prior_root = contents.model.prior_root
        if contents.model.fixed_total:
            self.names.append(unused_name("normalisation", self.names))
            for sample in samples:
                sample.factors.append(self.names[-1])
            self._origin, units = np.append(self._origin, 0.0), np.append(units, 1.0)
            self.start = np.append(self.start, counts.sum() / yields.sum() or 1.0)
            self._prior_root = np.pad(self._prior_root, [(0, 0), (0, 1)])
        spec = draft_spec({"bins": samples}, {"bins": counts}, self.names[:1], {})
        layout = Layout(spec, spec.measurements[0])
        places = layout.places[[layout.names.index(name) for name in self.names]]
        self._bins, self._units = SharedLikelihood(layout, places), units

    def _factors(self, p: Floats) -> Floats:
        return np.asarray((p - self._origin) / self._units)

    def _pulls(self, p: Floats) -> Floats:
        return self._prior_root @ (p - self._origin)

    def unobserved_yields(self, p: Floats) -> Floats:
        """No count keeps an empty bin's expectation from going negative, so a constraint must."""
        return np.asarray(self._bins.yields(self._factors(p))[self.is_empty])

    def loglik(self, p: Floats) -> float:
        return self._bins.loglik(self._factors(p)) - float(np.sum(self._pulls(p) ** 2)) / 2

    def gradient(self, p: Floats) -> Floats:
        return (
            self._bins.gradient(self._factors(p)) / self._units - self._pulls(p) @ self._prior_root
        )

    def hessian(self, p: Floats) -> Floats:
        own = self._bins.hessian(self._factors(p)) / np.outer(self._units, self._units)
        return own - self._prior_root.T @ self._prior_root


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
