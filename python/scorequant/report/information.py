"""What some bins are worth to a fit."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np

from .. import _core
from .._base.arguments import Floats, Names, column_index
from .._base.display import Result, Summary, show
from .._base.errors import ScoreQuantError
from .._base.threads import Call
from ..data.criteria import Criterion, Model, resolve
from ..data.histograms import write_hist
from ..data.parts import Chunk
from ..data.sample import as_given
from ..data.table import MemoryTable, Table, read_table
from ..workspace.contents import BinContents
from ..workspace.impacts import NuisanceRanking
from ..workspace.linear import write_workspace
from .details import BinYields, ColumnRoles, InformationMatrices
from .passes import completed, survey

# Three standard errors, in units of the reach of a 95% interval.
_BEYOND_NOISE = 3 / 1.96


@dataclass(frozen=True, eq=False, repr=False)
class InformationReport(InformationMatrices, BinYields, ColumnRoles, Result):
    """The information that some bins keep, in the units of the data's columns.

    It also has the fields of `BinYields`, `InformationMatrices` and `ColumnRoles`.

    Attributes
    ----------
    retention, retention_interval
        ``(det binned / det unbinned) ** (1 / len(interest))`` after profiling, at most 1, and its
        95% interval under resampling of the events with these bins held fixed.
    sigma, sigma_interval, sigma_unbinned
        The expected uncertainty of each parameter of interest, its 95% interval (one row each),
        and what an unbinned fit would get.
    nuisance_to_noise
        The binned nuisance information over its sampling noise, in its weakest direction.
    poor_scores
        Whether the bins beat the unbinned scores by more than noise, as own derivatives can show.
    """

    retention: float
    retention_interval: tuple[float, float]
    sigma: Floats
    sigma_interval: Floats
    sigma_unbinned: Floats
    nuisance_to_noise: float
    poor_scores: bool
    _model: Model
    _relative_root: Floats
    _halves: BinContents | None = None

    @property
    def nuisances_resolved(self) -> bool:
        """Whether the bins measure the nuisances well enough for the figures to carry over."""
        return self.nuisance_to_noise >= _core.RESOLVED_NUISANCES

    @property
    def retention_by_direction(self) -> Floats:
        """Retention along each principal direction of interest, weakest first."""
        roots = np.linalg.svd(self._relative_root, compute_uv=False)
        return np.minimum(np.asarray(roots[::-1] ** 2, dtype=np.float64), 1)

    def interest_column(self, parameter: int | str | None = None) -> int:
        """The column of a parameter of interest that these bins measure, by default the first."""
        column = self.interest[0]
        if parameter is not None:
            column = column_index(parameter, self.names, len(self.column_sigmas), "parameter")
        if column not in self.interest or not np.isfinite(self.column_sigmas[column]):
            raise ScoreQuantError(
                f"parameter is {self._model.titles[column]}; choose one of interest that these "
                "bins measure"
            )
        return column

    def rank_nuisances(self, parameter: int | str | None = None) -> NuisanceRanking:
        """Rank the nuisances by their impact on a parameter of interest, by default the first."""
        column = self.interest_column(parameter)
        sigma = float(self.column_sigmas[column])
        nuisances = np.array(self.nuisance, dtype=int)
        correlations = np.clip(np.nan_to_num(self.correlation[column, nuisances]), -1, 1)
        order = np.argsort(-np.abs(correlations), kind="stable")
        return NuisanceRanking(
            parameter=self.column_name(column),
            sigma=sigma,
            names=tuple(map(self.column_name, nuisances[order])),
            nuisance_sigmas=self.column_sigmas[nuisances[order]],
            impacts=sigma * correlations[order],
            sigmas_if_fixed=sigma * np.sqrt(1 - correlations[order] ** 2),
        )

    def to_pyhf(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        observed: Any = None,
        channel: str = "bins",
        nonnegative: bool = False,
    ) -> dict[str, Any]:
        """Return a pyhf workspace whose fit gets `sigma`. See `scorequant.export.to_pyhf`."""
        contents = self._contents()
        counts = {channel: contents.read_observed(observed)}
        return write_workspace({channel: contents}, counts, nonnegative, path)

    def to_hist(self, *, shift: Mapping[int | str, float] | None = None) -> Any:
        """Return the yields as a `hist.Hist`. See `scorequant.export.to_hist`."""
        if shift:
            return self._whole("total").to_hist(shift)
        names, yields, errors = self._processes()
        return write_hist(names, yields, errors**2)

    def _whole(self, name: str) -> BinContents:
        """The bins as one process of this name."""
        sums = (self.yields[None], self.yield_errors[None], self.slopes[None])
        sizes = np.sqrt(np.diag(self.information_unbinned))
        return BinContents((name,), *sums, self._model, sizes, self.redundant)

    def _processes(self) -> tuple[Names, Floats, Floats]:
        """Names, yields and their errors: of background and signal if the sample marks them."""
        background, errors = self.background_yields, self.background_errors
        if background is None or errors is None:
            return ("total",), self.yields[None], self.yield_errors[None]
        rest = np.sqrt(np.maximum(self.yield_errors**2 - errors**2, 0))
        yields = np.stack([background, self.yields - background])
        return ("background", "signal"), yields, np.stack([errors, rest])

    def _contents(self) -> BinContents:
        """The bins as a model with this report's `sigma`."""
        contents = self._halves or self._whole("background")
        return contents.with_information(self.schur_binned, self.efficient_map)

    def _with_halves(self, table: Table, label: Callable[[Chunk], Any]) -> Self:
        """Keep what moves the signal apart from what moves the background, for `to_pyhf`.

        Only rows with their own derivatives know that. ``label`` gives their bins.
        """
        if not isinstance(table, MemoryTable) or not {"derivatives", "background"} <= table.parts:
            return self
        sample, names = table.chunk.sample, ("background", "signal")
        is_signal = np.logical_not(cast(Any, sample.background))
        halves = self._whole("total").filled(sample, label(table.chunk), names, is_signal)
        return replace(self, _halves=halves)

    def summary(self) -> Summary:
        facts: list[tuple[str, object]] = [
            ("retention", f"{show(self.retention)}  (95%: {show(self.retention_interval)})")
        ]
        for column, sigma, best in zip(self.interest, self.sigma, self.sigma_unbinned, strict=True):
            label = f"sigma({self.column_name(column)})"
            facts.append((label, f"{show(sigma)}  (unbinned: {show(best)})"))
            if self.nuisance and np.isfinite(sigma):
                ranking = self.rank_nuisances(column)
                largest = zip(ranking.names[:3], np.abs(ranking.impacts), strict=False)
                impacts = ", ".join(f"{name} {impact:.2g}" for name, impact in largest)
                facts.append(("  largest impacts", impacts))
        title = f"{self.counts.sum():,} rows in {self.n_bins} bins"
        problems = self.problems()
        if self.retention > 0 and not self.nuisances_resolved:
            problems.append(
                "These bins see a free nuisance no better than sampling noise does, so the "
                "figures hold for these rows only. Use fit_quantizer for a rule that holds on "
                "new events."
            )
        return Summary(title, facts, problems)

    def problems(self) -> list[str]:
        """What is wrong with these bins or scores, whichever call made them."""
        problems = [
            f"{self._model.titles[column]} is zero or a combination of other nuisances, so it "
            "changes nothing. You can remove it."
            for column in self.redundant
        ]
        if self.empty_bins:
            problems.append(f"Bins {list(self.empty_bins)} are empty. Leave them out of the fit.")
        if self.retention == 0:
            problems.append(
                "These bins cannot separate the parameters. Use more bins, or give a prior."
            )
        if self.poor_scores:
            problems.append(
                "The scores are poor: by the derivatives, these bins keep more than the scores say "
                "that an unbinned fit would. Sigma holds, but retention means nothing, and better "
                "scores would give better bins."
            )
        return problems

    def table(self) -> Mapping[str, Any]:
        table = {
            "bin": np.arange(self.n_bins),
            "rows": self.counts,
            "yield": self.yields,
            "yield_error": self.yield_errors,
        }
        if self.background_yields is not None:
            table["background"] = self.background_yields
        for column in self.interest:
            table[f"slope({self.column_name(column)})"] = self.slopes[:, column]
        return table


def build_report(record: Mapping[str, Any], model: Model) -> InformationReport:
    """Turn the core's record into a report."""
    binned, unbinned, background = record["binned"], record["unbinned"], record["background"]
    retention, interest = min(record["retention"], 1.0), list(model.interest)
    reaches = np.minimum(record["log_intervals"], 200)
    excess = np.log(max(record["retention"], 1.0))
    poor_scores = bool(excess > _BEYOND_NOISE * reaches[0, 1] + 1e-6)
    if not poor_scores:
        # No bins beat right scores, so the excess is luck, and sigma may well be that much larger.
        reaches[1:, 1] += excess / 2
    factors = np.exp(reaches * [-1, 1])
    low, high = (retention * factors[0]).tolist()
    sigma = binned["sigmas"][interest]
    with np.errstate(over="ignore"):
        sigma_interval = sigma[:, None] * factors[1:]
    return InformationReport(
        retention=retention,
        retention_interval=(low, min(high, 1.0)),
        poor_scores=poor_scores,
        sigma=sigma,
        sigma_interval=sigma_interval,
        sigma_unbinned=unbinned["sigmas"][interest],
        objective=binned["objective"],
        objective_unbinned=unbinned["objective"],
        criterion=model.criterion,
        names=model.names,
        interest=model.interest,
        nuisance=model.nuisance,
        information_binned=binned["matrix"],
        information_unbinned=unbinned["matrix"],
        schur_binned=binned["schur"],
        schur_unbinned=unbinned["schur"],
        efficient_map=binned["efficient"],
        column_sigmas=binned["sigmas"],
        correlation=binned["correlation"],
        nuisance_to_noise=record["nuisance_to_noise"],
        redundant=tuple(record["redundant"]),
        counts=record["counts"],
        yields=record["yields"],
        yield_errors=record["yield_errors"],
        slopes=record["slopes"],
        background_yields=None if background is None else background[:, 0],
        background_errors=None if background is None else background[:, 1],
        _model=model,
        _relative_root=record["relative_root"],
    )


def information_report(
    data: Any,
    labels: Any,
    *,
    weights: Any = None,
    criterion: Criterion | None = None,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> InformationReport:
    """Report the information that any labels keep.

    Parameters
    ----------
    data
        Scores as an array, a data frame or a `ScoreSample`, in memory or on Dask.
    labels
        Each row's bin, numbered from 0.
    weights
        Each row's expected yield. Negative ones are allowed.
    criterion
        `DOptimality` (the default) or `ProfiledDOptimality`.
    n_threads
        By default all cores, or ``OMP_NUM_THREADS``. The answer does not depend on it.
    progress
        Show a bar always (True), never (False), or in long interactive calls (None).
    """
    with Call("information_report", n_threads, progress) as call:
        table = read_table(as_given(data), weights, call, labels=labels)
        model = resolve(criterion, table.names, table.n_columns)
        measured = completed(_core.Measurement(survey(table, model), None), table)
        return build_report(measured.report(call), model)._with_halves(table, lambda c: c.labels)
