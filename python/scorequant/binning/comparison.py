"""Some bins beside the usual binnings of a classifier's output."""

import os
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
from ..workspace import Workspace
from .rebin import RebinResult, rebin
from .usual import usual_edges
from .workspace_comparison import WorkspaceComparison, compare_workspace

GIVEN = "these bins"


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


def _is_workspace(data: Any) -> bool:
    is_spec = isinstance(data, Mapping) and {"channels", "measurements"} <= data.keys()
    return is_spec or isinstance(data, Workspace | RebinResult | str | os.PathLike)


def compare_binnings(
    data: Any,
    labels: Any = None,
    *,
    classifier: Any = None,
    weights: Any = None,
    criterion: Criterion | None = None,
    n_threads: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> BinningComparison | WorkspaceComparison:
    """Set some bins beside the unbinned limit and three usual binnings with as many bins.

    *Equal width* divides 0 to 1, or the outputs' range if they go beyond that. *Equal signal*
    gives each bin the same signal. ATLAS's *transformation D*, here with ``z_s = z_b``, gives each
    the same sum of its shares of signal and background, and widens it until its background is
    known to 20%.

    For a workspace, the cuts of `rebin` are set beside the same three. Those get the same floors
    and the same budget, shared evenly among the channels.

    Parameters
    ----------
    data
        Events, a workspace, or a result of `rebin`.
    options
        For a workspace: the arguments of `rebin`, such as ``n_bins`` and ``goal``.
    labels, weights, criterion, n_threads, progress
        As for `information_report`. Without a ``background`` mask, the first column of interest
        must be a signal strength's score, which is each event's share of signal.
    classifier
        Each row's classifier output, larger for signal.
    """
    if _is_workspace(data):
        found = labels if isinstance(labels, RebinResult) else data
        for_events = (None if found is labels else labels, classifier, weights, criterion)
        if any(given is not None for given in for_events):
            raise ScoreQuantError(
                "labels, classifier, weights and criterion are for events; for a workspace, give "
                "the arguments of rebin by name, such as n_bins=12"
            )
        if not isinstance(found, RebinResult):
            found = rebin(data, **options, n_threads=n_threads, progress=progress)
        elif options:
            raise ScoreQuantError(f"a result of rebin has its own {next(iter(options))}; drop it")
        with Call("compare_binnings", n_threads, progress) as call:
            return compare_workspace(found, call)
    if options:
        raise ScoreQuantError(
            f"compare_binnings takes no {next(iter(options))} for events; drop it"
        )
    if labels is None or classifier is None:
        raise ScoreQuantError("for events, give both their labels and their classifier outputs")
    sample = read_sample(data, weights, classifier=classifier)
    output = read_vector(classifier, "classifier", len(sample))

    def report_on(bins: Any) -> InformationReport:
        return information_report(
            sample, bins, criterion=criterion, n_threads=n_threads, progress=False
        )

    with Call("compare_binnings", n_threads, progress) as call:
        report = report_on(labels)
        shares = _signal_and_background(sample, report.interest[0])
        edges = usual_edges(output, *shares, report.n_bins)
        reports = {GIVEN: report}
        for done, (name, cuts) in enumerate(edges.items(), 1):
            call.update(done / (len(edges) + 1))
            bins = np.digitize(output, cuts)
            if (np.bincount(bins, sample.weights)[np.bincount(bins) > 0] > 0).all():
                reports[name] = report_on(bins)
    return BinningComparison(report, reports, edges)
