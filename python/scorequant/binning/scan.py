"""What each number of bins is worth."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import _core
from .._base.arguments import Floats, Labels, read_n_bins
from .._base.display import Result, Summary
from .._base.errors import ScoreQuantError
from .._base.threads import Call
from ..data.criteria import Criterion, Model
from ..data.sample import ScoreSample
from ..data.table import MemoryTable, Table, read_table
from ..report.information import InformationReport, information_report
from .rules import Fitter, QuantizerResult
from .settings import Config, Floors, read_number, read_settings
from .templates import DENOISED


@dataclass(frozen=True, eq=False, repr=False)
class BinScan(Result):
    """Held-out figures for several numbers of bins, in rising order.

    Attributes
    ----------
    n_bins
        The numbers of bins for which there is a rule.
    retention, retention_interval, sigma
        From each fit's ``validation_report``, one row each.
    retention_ceiling
        A retention that no bins of these rows exceed. It is proved for one parameter of interest
        and rows in memory, without signed weights or own derivatives, and is NaN otherwise.
    target, fewest_bins
        The retention asked for, and the fewest bins that reach it; ``None`` if none do.
    fits
        The result of `fit_quantizer` for each number of bins.
    refused
        Why there is no rule for the other numbers of bins.
    """

    n_bins: Labels
    retention: Floats
    retention_interval: Floats
    sigma: Floats
    retention_ceiling: Floats
    target: float
    fewest_bins: int | None
    fits: Mapping[int, QuantizerResult]
    refused: Mapping[int, str]

    def summary(self) -> Summary:
        problems = [f"No rule with {bins} bins: {why}." for bins, why in self.refused.items()]
        if self.fewest_bins is None:
            problems.insert(0, f"No rule keeps {self.target:g}. {self._advice()}")
        facts = [(f"fewest bins that keep {self.target:g}", self.fewest_bins)]
        how = DENOISED if next(iter(self.fits.values())).denoised else "held-out"
        return Summary(f"Information by number of bins ({how})", facts, problems)

    def _advice(self) -> str:
        """What to do about a target that no rule has reached."""
        best, last = int(self.retention.argmax()), self.fits[int(self.n_bins[-1])]
        instead = f"The best is {self.retention[best]:.3g}, with {self.n_bins[best]} bins"
        if _simulation_share(last.train_report) < self.target:
            return (
                f"{instead}, and the simulation's own uncertainty keeps any number of bins from "
                "the target. Lower it, or simulate more events."
            )
        if max(self.refused, default=0) > last.n_bins:
            return f"{instead}, and these rows allow no more. Lower the target or the floors."
        if self.retention[best] > self.retention_interval[-1, 1] or self.target == 1:
            return f"{instead}, and more bins do not help. Lower the target, or use more rows."
        return "Try more bins."

    def table(self) -> Mapping[str, Any]:
        low, high = self.retention_interval.T
        table = {"n_bins": self.n_bins, "retention": self.retention, "low": low, "high": high}
        table["retention_ceiling"] = self.retention_ceiling
        report = next(iter(self.fits.values())).validation_report
        for column, sigma in zip(report.interest, self.sigma.T, strict=True):
            table[f"sigma({report.column_name(column)})"] = sigma
        return table


def _simulation_share(report: InformationReport) -> float:
    """What ``mc_uncertainty`` leaves of these bins' information. Finer bins are left no more."""
    if not report.criterion.mc_uncertainty:
        return 1.0
    exact = information_report(
        ScoreSample(report.slopes / report.yields[:, None], report.yields, names=report.names),
        np.arange(report.n_bins),
        criterion=replace(report.criterion, mc_uncertainty=False),
    )
    return float(np.exp((report.objective - exact.objective) / len(report.interest)))


def _ceilings(table: Table, model: Model, counts: list[int], call: Call) -> Floats:
    if (
        isinstance(table, MemoryTable)
        and len(model.interest) == 1
        and not table.chunk.sample._fine_bins
    ):
        sample = table.chunk.sample
        # The simulation's own uncertainty only lowers what bins keep, so the ceiling stands.
        if sample.derivatives is None and (sample.weights is None or sample.weights.min() >= 0):
            return np.array(_core.ceilings(sample, model, counts, call))
    return np.full(len(counts), np.nan)


def scan_bins(
    data: Any,
    *,
    n_bins: Iterable[int] = range(2, 13),
    target: float = 0.95,
    weights: Any = None,
    criterion: Criterion | None = None,
    config: Config | None = None,
    floors: Floors | None = None,
    validation: Any = None,
    seed: int | None = None,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> BinScan:
    """Fit a rule for each of several numbers of bins, and find the fewest that are enough.

    Parameters
    ----------
    n_bins
        The numbers of bins to try. Those that are too few for the parameters, or too many for
        the floors, are listed in ``refused``.
    target
        The held-out retention to reach.
    data, weights, criterion, config, floors, validation, seed, n_threads, progress
        As for `fit_quantizer`.
    """
    wanted = list(n_bins) if isinstance(n_bins, Iterable) else []
    if not wanted:
        raise ScoreQuantError(f"n_bins must list numbers, as range(2, 13) does, not be {n_bins!r}")
    counts = sorted(set(map(read_n_bins, wanted)))
    if not 0 < (target := read_number(target, "target")) <= 1:
        raise ScoreQuantError(f"target is a retention, so it must be in (0, 1], not {target}")
    fits, refused = {}, {}
    with Call("scan_bins", n_threads, progress) as call:
        table = read_table(data, weights, call)
        settings = read_settings(counts[0], floors, config, seed, table)
        call.stage(0, 0)
        fitter = Fitter(table, criterion, settings.floors, validation)
        for done, bins in enumerate(counts):
            call.stage(done / len(counts), (done + 1) / len(counts))
            try:
                fits[bins] = fitter.fit_rule(replace(settings, n_bins=bins))
            except ScoreQuantError as error:
                refused[bins] = str(error)
        if not fits:
            raise ScoreQuantError(refused[counts[-1]])
        ceiling = _ceilings(table, fitter.model, list(fits), call)
    reports = {bins: fit.validation_report for bins, fit in fits.items()}
    return BinScan(
        n_bins=np.array(list(fits)),
        retention=np.array([report.retention for report in reports.values()]),
        retention_interval=np.array([report.retention_interval for report in reports.values()]),
        sigma=np.array([report.sigma for report in reports.values()]),
        retention_ceiling=ceiling,
        target=target,
        fewest_bins=next((bins for bins in reports if reports[bins].retention >= target), None),
        fits=fits,
        refused=refused,
    )
