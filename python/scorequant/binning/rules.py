"""`fit_quantizer` and its result."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._base.arguments import Floats, Labels, read_n_bins
from .._base.display import Result, Summary, show
from .._base.errors import ScoreQuantError
from .._base.threads import Call
from ..data.criteria import Criterion, resolve
from ..data.table import Frame, Table, measure, read_table
from ..report.information import InformationReport
from ..rule.quantizer import Quantizer
from .engine import Fitter, assemble, cross_validated, report_on
from .settings import Config, Floors, Settings, read_settings


class Candidate(NamedTuple):
    """One rule that a fit tried."""

    method: str
    train_retention: float
    held_out_retention: float
    nuisance_to_noise: float


def held_out_facts(report: InformationReport, how: str) -> list[tuple[str, object]]:
    """The figures that a fit leads with."""
    interval = f"(95%: {show(report.retention_interval)}; {how})"
    facts: list[tuple[str, object]] = [("retention", f"{show(report.retention)}  {interval}")]
    for place, column in enumerate(report.interest):
        sigma, best = show(report.sigma[place]), show(report.sigma_unbinned[place])
        text = f"{sigma}  (95%: {show(report.sigma_interval[place])}; unbinned: {best})"
        facts.append((f"sigma({report.column_name(column)})", text))
    return facts


def fit_problems(report: InformationReport) -> list[str]:
    """A report's problems, less the advice to use the call that made it."""
    problems = [text for text in report.summary().problems if "fit_quantizer" not in text]
    if len(cancelled := np.flatnonzero((report.yields == 0) & (report.counts > 0))):
        problems.append(
            f"Bins {cancelled.tolist()} have no positive yield in the validation sample, so they "
            "count for nothing in its report. Use more validation rows, or raise the floors."
        )
    if report.retention > 0 and not report.nuisances_resolved:
        problems.append(
            "These rows are too few to show that the bins measure every nuisance, so new events "
            "may give much less. Use more rows, or constrain the nuisances with a prior."
        )
    return problems


@dataclass(frozen=True, eq=False, repr=False)
class QuantizerResult(Result):
    """A rule for new events, with what it is worth on them.

    Attributes
    ----------
    quantizer
        The rule. Its bins are numbered by rising efficient score of the first parameter of
        interest.
    validation_report
        The figures to quote. With a ``validation`` sample it is that sample's report. Otherwise it
        is ``train_report`` less the loss that cross-validation found, with wider intervals.
    train_report
        The report on the rows that the rule was fitted to, which flatters it.
    cross_validated
        Whether ``validation_report`` comes from cross-validation.
    method, candidates
        The kind of rule that won, and all that were tried.
    hardening_gap
        After a soft fit: the objective of the hard bins less that of the last soft ones.
    """

    quantizer: Quantizer
    validation_report: InformationReport
    train_report: InformationReport
    cross_validated: bool
    method: str
    candidates: tuple[Candidate, ...]
    hardening_gap: float | None
    floors: Floors

    @property
    def n_bins(self) -> int:
        """The number of bins."""
        return self.quantizer.n_bins

    @property
    def criterion(self) -> Criterion:
        """The criterion that the rule was fitted for."""
        return self.train_report.criterion

    @property
    def retention(self) -> float:
        """The share of the information that the rule keeps on held-out events."""
        return self.validation_report.retention

    @property
    def sigma(self) -> Floats:
        """The uncertainty of each parameter of interest, from `validation_report`."""
        return self.validation_report.sigma

    def predict_scores(
        self, data: Any, *, n_threads: int | None = None, progress: bool | None = None
    ) -> Labels:
        """Return each row's bin. See `Quantizer.predict_scores`."""
        return self.quantizer.predict_scores(data, n_threads=n_threads, progress=progress)

    def summary(self) -> Summary:
        how = "cross-validated" if self.cross_validated else "on the validation sample"
        facts = held_out_facts(self.validation_report, how)
        facts += [("retention in training", self.train_report.retention), ("method", self.method)]
        if self.hardening_gap is not None:
            facts.append(("hardening gap", self.hardening_gap))
        title = f"A rule with {self.n_bins} bins, from {self.train_report.counts.sum():,} rows"
        return Summary(title, facts, fit_problems(self.validation_report))

    def table(self) -> Mapping[str, Any]:
        return self.train_report.table()


def read_validation(validation: Any, fitter: Fitter) -> tuple[Table, Frame] | None:
    """Return the validation sample with the columns of the fit, in their order."""
    if validation is None:
        return None
    names, n_columns = fitter.table.names, fitter.table.n_columns
    try:
        table = read_table(validation, None, fitter.call, names)
        if table.n_columns != n_columns:
            raise ScoreQuantError(f"it has {table.n_columns} columns, and data has {n_columns}")
        frame = Frame(table.totals(), fitter.frame.model)
        _core.check_frame(frame)
        return table, frame
    except ScoreQuantError as error:
        raise ScoreQuantError(f"in validation: {error}") from None


def _validate(table: Table, frame: Frame, rule: Quantizer) -> InformationReport:
    """The report of other rows. A bin that their negative weights empty counts for nothing."""
    (sums,) = table.add_up(partial(measure, frame, rule, rule.n_bins, None))
    sums[sums[:, _core.MASS] <= 0, _core.MASS :] = 0
    _, influence = report_on(table, frame, rule, rule.n_bins, sums)
    return assemble(frame, table.marked, sums, influence)


def fit_rule(
    fitter: Fitter, settings: Settings, validation: tuple[Table, Frame] | None
) -> QuantizerResult:
    """Fit one rule, and measure it on all rows and on held-out ones."""
    table, frame = fitter.table, fitter.frame
    rule, sums, choice = fitter.fit(settings)
    measured = report_on(table, frame, rule, settings.n_bins, sums)
    if validation is None:
        held_out = cross_validated(frame, table.marked, *measured, choice)
    else:
        held_out = _validate(*validation, rule)
    return QuantizerResult(
        quantizer=rule,
        validation_report=held_out,
        train_report=assemble(frame, table.marked, *measured),
        cross_validated=validation is None,
        method=choice["method"],
        candidates=tuple(map(Candidate._make, choice["candidates"])),
        hardening_gap=choice["hardening_gap"],
        floors=settings.floors,
    )


def fit_quantizer(
    data: Any,
    *,
    n_bins: int,
    weights: Any = None,
    criterion: Criterion | None = None,
    config: Config | None = None,
    floors: Floors | None = None,
    validation: Any = None,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> QuantizerResult:
    """Fit a rule that keeps the most information on new events.

    The best bins for the rows at hand can be blind to a nuisance, and then keep next to nothing
    on new ones. So several kinds of rule are fitted, the one that does best on held-out rows is
    chosen, and its fit to all rows is returned.

    Parameters
    ----------
    data
        Scores as an array, a data frame or a `ScoreSample`, in memory or on Dask.
    n_bins
        The number of bins.
    weights
        Each row's expected yield. Negative ones are allowed.
    criterion
        `DOptimality` (the default) or `ProfiledDOptimality`.
    config
        `SoftVoronoiConfig` asks for a soft fit. A `DExchangeConfig` gives the default fit its
        seed and its number of starts.
    floors
        The least that every bin must hold; by default about ten effective rows.
    validation
        Other events, in any form that ``data`` takes, to report on in place of cross-validation.
        They never steer the fit. Their weights set the yield that their ``sigma`` is for.
    n_threads
        By default all cores, or ``OMP_NUM_THREADS``. The answer does not depend on it.
    progress
        Show a bar always (True), never (False), or in long interactive calls (None).
    """
    n_bins = read_n_bins(n_bins)
    with Call("fit_quantizer", n_threads, progress) as call:
        table = read_table(data, weights, call)
        model = resolve(criterion, table.names, table.n_columns)
        settings = read_settings(n_bins, floors, config, table.marked)
        fitter = Fitter(table, model, call)
        return fit_rule(fitter, settings, read_validation(validation, fitter))
