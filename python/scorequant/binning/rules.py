"""`fit_quantizer` and its result."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._base.arguments import Floats, Labels, read_n_bins
from .._base.display import Result, Summary, show
from .._base.threads import Call
from ..data.criteria import Criterion, resolve
from ..data.table import Table, read_table
from ..report.information import InformationReport, build_report
from ..report.passes import completed, survey
from ..rule.quantizer import Quantizer
from .mapped import map_loss, mapped_sample, rescored, with_sample_map
from .settings import Config, Floors, Settings, read_settings
from .templates import DENOISED, for_histogram, template_source
from .validation import Validation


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


def fit_problems(report: InformationReport, copies: bool) -> list[str]:
    """What is wrong with a fit's figures, each with its remedy."""
    problems = report.problems()
    if copies:
        problems.append(
            "Rows with equal scores look like copies of one event, and were counted so. If they "
            "are independent, say which rows belong together with ScoreSample(groups=)."
        )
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
    cross_validated, denoised
        Whether ``validation_report`` comes from cross-validation, or from templates without their
        noise.
    copies
        Whether rows with equal scores were counted as copies of one event.
    method, candidates
        The kind of rule that won, and all that were tried.
    hardening_gap
        After a soft fit: the objective of the hard bins less that of the last soft ones.
    """

    quantizer: Quantizer
    validation_report: InformationReport
    train_report: InformationReport
    cross_validated: bool
    denoised: bool
    copies: bool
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

    def predict(
        self, features: Any, *, n_threads: int | None = None, progress: bool | None = None
    ) -> Labels:
        """Return each event's bin from its features. See `Quantizer.predict`."""
        return self.quantizer.predict(features, n_threads=n_threads, progress=progress)

    def summary(self) -> Summary:
        how = "cross-validated" if self.cross_validated else "on the validation sample"
        facts = held_out_facts(self.validation_report, DENOISED if self.denoised else how)
        facts += [("retention in training", self.train_report.retention), ("method", self.method)]
        if self.hardening_gap is not None:
            facts.append(("hardening gap", self.hardening_gap))
        title = f"A rule with {self.n_bins} bins, from {self.train_report.counts.sum():,} rows"
        return Summary(title, facts, fit_problems(self.validation_report, self.copies))

    def table(self) -> Mapping[str, Any]:
        return self.train_report.table()


class Fitter:
    """Fits rules to one table. Fits with different numbers of bins share the first two passes."""

    def __init__(
        self, table: Table, criterion: Criterion | None, floors: Floors, validation: Any
    ) -> None:
        self.templates = template_source(table, floors)
        self.table = table if self.templates is None else self.templates.table(self.templates.given)
        self.model = resolve(criterion, table.names, table.n_columns)
        self._frame = survey(self.table, self.model)
        self._mapped = mapped_sample(table)
        validation = rescored(validation, self._mapped, table.call)
        self._validation = (
            None if validation is None else Validation(validation, table, self._frame, self.model)
        )
        self._last: _core.RuleFit | None = None

    def run(self, settings: Settings) -> _core.RuleFit:
        """Choose bins, and measure them on all rows."""
        settings = settings if self.templates is None else for_histogram(settings)
        fit = _core.RuleFit(self._frame, settings, self._last, self.table.call)
        self._last = completed(fit, self.table)
        return fit

    def fit_rule(self, settings: Settings) -> QuantizerResult:
        """Fit one rule, and report it on all rows and on held-out ones."""
        fit, call = self.run(settings), self.table.call
        choice = fit.choice()
        rule = Quantizer(**choice["rule"], names=self.table.names)
        if self.templates is None:
            train_report = build_report(fit.report(call), self.model)._with_halves(
                self.table,
                lambda c: rule.predict_scores(c.sample, n_threads=call.n_threads, progress=False),
            )
        else:
            train_report, held_out = self.templates.reports(fit, settings, self.model)
        if self._validation is not None:
            held_out = self._validation.report(rule)
        elif self.templates is None:
            loss = map_loss(rule, self._mapped, train_report, call)
            held_out = build_report(fit.held_out_report(call, loss, loss**2 / 4), self.model)
            held_out = replace(held_out, _halves=train_report._halves)
        return QuantizerResult(
            quantizer=with_sample_map(rule, self._mapped),
            validation_report=held_out,
            train_report=train_report,
            cross_validated=self._validation is None and self.templates is None,
            denoised=self._validation is None and self.templates is not None,
            copies=choice["copies"],
            method=choice["method"],
            candidates=tuple(Candidate(**candidate) for candidate in choice["candidates"]),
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
    seed: int | None = None,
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
        number of starts, and limits its scans.
    floors
        The least that every bin must hold; by default about ten effective rows.
    validation
        Other events, in any form that ``data`` takes, to report on in place of cross-validation.
        They never steer the fit. Their weights set the yield that their ``sigma`` is for.
        If the rows of ``data`` all have one weight, these need none, and get the same yield.
        If both come from `scores.from_variations`, these are scored by the map of ``data``.
    seed
        0 by default. The same seed gives the same rule, on any number of threads.
    n_threads
        By default all cores, or ``OMP_NUM_THREADS``. The answer does not depend on it.
    progress
        Show a bar always (True), never (False), or in long interactive calls (None).
    """
    n_bins = read_n_bins(n_bins)
    with Call("fit_quantizer", n_threads, progress) as call:
        table = read_table(data, weights, call)
        settings = read_settings(n_bins, floors, config, seed, table)
        return Fitter(table, criterion, settings.floors, validation).fit_rule(settings)
