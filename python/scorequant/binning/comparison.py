"""Some bins beside the usual binnings of a classifier's output."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._base.arguments import Floats, read_vector
from .._base.display import Result, Summary, show
from .._base.errors import ScoreQuantError
from .._base.threads import Call
from ..data.criteria import Criterion
from ..data.sample import ScoreSample, read_sample
from ..report.information import InformationReport, information_report

GIVEN = "these bins"
# Transformation D closes a bin only once its background is known this well.
_BACKGROUND_ERROR = 0.2


@dataclass(frozen=True, eq=False, repr=False)
class BinningComparison(Result):
    """What several binnings of the same events are worth to the same fit.

    Attributes
    ----------
    report
        The report of the given bins.
    reports
        Reports by name, the given bins first. A binning with a bin whose yield is not positive
        cannot be fitted, and has none.
    edges
        The inner edges of each binning of the classifier, for ``np.digitize``.
    """

    report: InformationReport
    reports: Mapping[str, InformationReport]
    edges: Mapping[str, Floats]

    def summary(self) -> Summary:
        report, rivals = self.report, [name for name in self.reports if name != GIVEN]
        facts: list[tuple[str, object]] = []
        for place, column in enumerate(report.interest):
            text = f"{show(report.sigma[place])}  (unbinned: {show(report.sigma_unbinned[place])}"
            if rivals:
                sigma, name = min((self.reports[name].sigma[place], name) for name in rivals)
                text += f"; {name}: {show(sigma)}"
            facts.append((f"sigma({report.column_name(column)})", text + ")"))
        problems = [
            f"With {name}, a bin has no positive yield, so it is left out. Simulate more events."
            for name in self.edges
            if name not in self.reports
        ]
        return Summary(f"{report.n_bins} bins beside the usual binnings", facts, problems)

    def table(self) -> Mapping[str, Any]:
        reports = self.reports.values()
        table: dict[str, Any] = {
            "binning": [*self.reports, "unbinned"],
            "bins": [*(int(np.count_nonzero(report.counts)) for report in reports), None],
        }
        sigmas = np.array([*(report.sigma for report in reports), self.report.sigma_unbinned])
        for column, sigma in zip(self.report.interest, sigmas.T, strict=True):
            table[f"sigma({self.report.column_name(column)})"] = sigma
        return table | {"retention": [*(report.retention for report in reports), 1.0]}


def _signal_and_background(sample: ScoreSample, column: int) -> tuple[Floats, Floats]:
    weights = np.ones(len(sample)) if sample.weights is None else sample.weights
    share = sample.scores[:, column] if sample.background is None else ~sample.background
    signal, background = weights * share, weights * (1.0 - share)
    if not (share.min() >= 0 and share.max() <= 1 and signal.sum() > 0 and background.sum() > 0):
        raise ScoreQuantError(
            "the usual binnings need both signal and background, and data does not tell them "
            "apart; pass ScoreSample(..., background=mask)"
        )
    return signal / signal.sum(), background / background.sum()


def _cuts_from_the_top(
    share: Floats, n_bins: int, background: tuple[Floats, Floats] | None = None
) -> list[int]:
    """The last value of each bin but the lowest, for values in falling order."""
    total = np.cumsum(share)
    ends: list[int] = []
    start, taken = 0, 0.0
    for left in range(n_bins, 1, -1):
        full = total[start:-1] >= taken + (1 - taken) / left - 1e-12
        if background is not None:
            yields, variances = (np.cumsum(sums[start:-1]) for sums in background)
            full &= (yields > 0) & (np.sqrt(variances) <= _BACKGROUND_ERROR * yields)
        if not full.any():
            break
        ends.append(start + int(full.argmax()))
        start, taken = ends[-1] + 1, total[ends[-1]]
    return ends


def _usual_edges(
    output: Floats, signal: Floats, background: Floats, n_bins: int
) -> dict[str, Floats]:
    values, places = np.unique(-output, return_inverse=True)
    values = -values
    signals, backgrounds, variances = (
        np.bincount(places, sums).astype(float) for sums in (signal, background, background**2)
    )
    high, low = (1, 0) if values[-1] >= 0 and values[0] <= 1 else values[[0, -1]]
    mixed = _cuts_from_the_top((signals + backgrounds) / 2, n_bins, (backgrounds, variances))
    return {
        "equal width": np.linspace(low, high, n_bins + 1)[1:-1],
        "equal signal": values[_cuts_from_the_top(signals, n_bins)][::-1],
        "transformation D": values[mixed][::-1],
    }


def compare_binnings(
    data: Any,
    labels: Any,
    *,
    classifier: Any,
    weights: Any = None,
    criterion: Criterion | None = None,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> BinningComparison:
    """Set some bins beside the unbinned limit and three usual binnings with as many bins.

    *Equal width* divides 0 to 1, or the outputs' range if they go beyond that. *Equal signal*
    gives each bin the same signal. ATLAS's *transformation D*, here with ``z_s = z_b``, gives each
    the same sum of its shares of signal and background, and widens it until its background is
    known to 20%.

    Parameters
    ----------
    data, labels, weights, criterion, n_threads, progress
        As for `information_report`. Without a ``background`` mask, the first column of interest
        must be a signal strength's score, which is each event's share of signal.
    classifier
        Each row's classifier output, larger for signal.
    """
    sample = read_sample(data, weights, classifier=classifier)
    output = read_vector(classifier, "classifier", len(sample))

    def report_on(bins: Any) -> InformationReport:
        return information_report(
            sample, bins, criterion=criterion, n_threads=n_threads, progress=False
        )

    with Call("compare_binnings", n_threads, progress) as call:
        report = report_on(labels)
        shares = _signal_and_background(sample, report.interest[0])
        edges = _usual_edges(output, *shares, report.n_bins)
        reports = {GIVEN: report}
        for done, (name, cuts) in enumerate(edges.items(), 1):
            call.update(done / (len(edges) + 1))
            bins = np.digitize(output, cuts)
            if (np.bincount(bins, sample.weights)[np.bincount(bins) > 0] > 0).all():
                reports[name] = report_on(bins)
    return BinningComparison(report, reports, edges)
