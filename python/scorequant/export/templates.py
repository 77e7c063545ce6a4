"""Bin contents by process."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._base.arguments import Floats, Names, read_labels
from .._base.display import Result, Summary
from ..data.criteria import Criterion
from ..data.processes import read_processes
from ..data.sample import read_sample
from ..report.information import InformationReport, information_report
from ..report.sources import report_of
from ..workspace.contents import BinContents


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
    variations
        ``{column: (up, down)}``, each P by K, for the variations whose two sides the sample holds.
    """

    processes: Names
    yields: Floats
    yield_errors: Floats
    slopes: Floats
    report: InformationReport
    variations: Mapping[str, tuple[Floats, Floats]] = field(default_factory=dict)

    def _processes(self) -> tuple[Names, Floats, Floats]:
        return self.processes, self.yields, self.yield_errors

    def _contents(self) -> BinContents:
        whole = self.report._whole("total")
        bends = {
            whole.names.index(name): (up + down) / 2 - self.yields
            for name, (up, down) in self.variations.items()
        }
        sums: dict[str, Any] = {
            "yields": self.yields,
            "errors": self.yield_errors,
            "slopes": self.slopes,
        }
        return replace(whole, processes=self.processes, bends=bends, **sums)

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
    rows = read_labels(labels, "labels", len(sample))
    filled = report._whole("total").filled(sample, rows, names, places)
    sides = {
        filled.names[column]: (filled.side(column, 1), filled.side(column, -1))
        for column in filled.bends
    }
    return Templates(names, filled.yields, filled.errors, filled.slopes, report, sides)


def bins_of(source: Any) -> Templates | InformationReport:
    """Return templates as they are, or else the report that the source is or holds."""
    return source if isinstance(source, Templates) else report_of(source)


def to_hist(source: Any, *, shift: Mapping[int | str, float] | None = None) -> Any:
    """Return the bins as a weighted `hist.Hist` with the axes ``process`` and ``bin``.

    Parameters
    ----------
    source
        `Templates`, a report, or a result that holds one. A report gives the processes
        ``background`` and ``signal`` if its sample marks them, and else ``total``.
    shift
        ``{column: step}``: give the yields with these parameters moved, to first order. Steps
        of 1 and -1 give the up and down sides of `Templates`. A report then gives ``total`` alone.
    """
    bins = bins_of(source)
    if isinstance(bins, Templates):
        return bins._contents().to_hist(shift)
    return bins.to_hist(shift=shift)
