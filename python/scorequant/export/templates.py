"""Bin contents by process."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._base.arguments import Floats, Names, column_index, read_labels, read_vector
from .._base.display import Result, Summary
from .._base.extras import require
from ..data.criteria import Criterion
from ..data.processes import read_processes
from ..data.sample import read_sample
from ..report.information import InformationReport, information_report
from ..report.sources import report_of


@dataclass(frozen=True, eq=False, repr=False)
class Templates(Result):
    """What each process puts into each bin.

    Attributes
    ----------
    processes
        The names of the P processes.
    yields, yield_errors
        ``Σ w`` and ``√(Σ w²)``, P by K.
    slopes
        The yields' gradients, P by K by d.
    report
        What these bins are worth to the fit.
    """

    processes: Names
    yields: Floats
    yield_errors: Floats
    slopes: Floats
    report: InformationReport

    def summary(self) -> Summary:
        summary = self.report.summary()
        title = f"{len(self.processes)} processes in {self.report.n_bins} bins"
        return Summary(title, summary.facts, summary.problems)

    def table(self) -> Mapping[str, Any]:
        columns = zip(self.processes, self.yields, strict=True)
        return {"bin": np.arange(self.report.n_bins)} | {f"yield({p})": y for p, y in columns}


def fill_templates(
    data: Any,
    labels: Any,
    *,
    process: Any,
    weights: Any = None,
    criterion: Criterion | None = None,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> Templates:
    """Add up each process in each bin, for `to_pyhf`, `to_hist` or a figure.

    Parameters
    ----------
    data, labels, weights, criterion, n_threads, progress
        As for `information_report`.
    process
        Each row's process, as a name or an integer.
    """
    sample = read_sample(data, weights, labels=labels, process=process)
    names, places = read_processes(process, len(sample))
    report = information_report(
        sample, labels, criterion=criterion, n_threads=n_threads, progress=progress
    )
    cells = places * report.n_bins + read_labels(labels, "labels", len(sample))
    row_weights = np.ones(len(sample)) if sample.weights is None else sample.weights

    def totals(values: Floats) -> Floats:
        sums = np.bincount(cells, values, len(names) * report.n_bins)
        return np.asarray(sums, np.float64).reshape(len(names), -1)

    if sample.derivatives is None:
        slopes = [totals(row_weights * column) for column in sample.scores.T]
    else:
        slopes = [totals(column) for column in sample.derivatives.T]
    unit = np.abs(row_weights).max()
    errors = unit * np.sqrt(totals(np.square(row_weights / unit)))
    return Templates(names, totals(row_weights), errors, np.stack(slopes, axis=2), report)


def templates_of(source: Any, name: str = "total") -> Templates:
    """Return templates as they are, or those of a report as a single process of this name."""
    if isinstance(source, Templates):
        return source
    report = report_of(source)
    sums = (report.yields[None], report.yield_errors[None], report.slopes[None])
    return Templates((name,), *sums, report)


def yields_by_process(source: Any) -> tuple[Names, Floats, Floats]:
    """Return names, yields and their errors, split as finely as the source allows."""
    templates = templates_of(source)
    report = templates.report
    background, errors = report.background_yields, report.background_errors
    if templates is source or background is None or errors is None:
        return templates.processes, templates.yields, templates.yield_errors
    rest = np.sqrt(np.maximum(report.yield_errors**2 - errors**2, 0))
    yields = np.stack([background, report.yields - background])
    return ("background", "signal"), yields, np.stack([errors, rest])


def to_hist(source: Any, *, shift: Mapping[int | str, float] | None = None) -> Any:
    """Return the bins as a weighted `hist.Hist` with the axes ``process`` and ``bin``.

    Parameters
    ----------
    source
        `Templates`, a report, or a result that holds one. A report gives the processes
        ``background`` and ``signal`` if its sample marks them, and else ``total``.
    shift
        ``{column: step}``: give the yields with these parameters moved, to first order. A report
        then gives ``total`` alone, since it does not know which process moves.
    """
    hist = require("hist", "hist")
    names, yields, errors = yields_by_process(source)
    if shift:
        templates = templates_of(source)
        columns = (templates.report.names, templates.slopes.shape[2])
        moved = [column_index(column, *columns, "shift") for column in shift]
        steps = read_vector(list(shift.values()), "shift")
        names, errors = templates.processes, templates.yield_errors
        yields = templates.yields + templates.slopes[:, :, moved] @ steps
    filled = hist.Hist(
        hist.axis.StrCategory(names, name="process", overflow=False),
        hist.axis.Integer(0, yields.shape[1], name="bin", flow=False),
        storage=hist.storage.Weight(),
    )
    filled[...] = np.stack([yields, errors**2], axis=-1)
    return filled
