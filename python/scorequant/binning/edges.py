"""The best edges of a variable that the user has to keep."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._base.arguments import Floats, Labels, read_n_bins, read_vector
from .._base.display import Result, Summary
from .._base.errors import ScoreQuantError
from .._base.threads import Call
from ..data.criteria import Criterion
from ..data.histograms import edges_of, read_edges
from ..data.parts import Chunk
from ..data.sample import ScoreSample, as_given, read_sample
from ..data.table import MemoryTable
from ..report.information import InformationReport, build_report
from .rules import Fitter, fit_problems, held_out_facts
from .settings import Floors, Settings, read_settings
from .templates import DENOISED, for_histogram


@dataclass(frozen=True, eq=False, repr=False)
class EdgesResult(Result):
    """Contiguous bins of one variable, with what they are worth.

    Attributes
    ----------
    edges
        The rising inner edges: a value's bin is ``np.digitize(value, edges)``. For a histogram they
        are some of its own.
    bin_edges
        The same with both ends, for `np.histogram` or a variable axis.
    labels
        The bin of each row of the data.
    train_report, validation_report, copies, denoised
        As for `QuantizerResult`. One row of scores for each fine bin leaves nothing to hold out or
        to smooth, so its ``validation_report`` is ``None``.
    """

    edges: Floats
    bin_edges: Floats
    labels: Labels
    train_report: InformationReport
    validation_report: InformationReport | None
    copies: bool = False
    denoised: bool = False

    @property
    def retention(self) -> float:
        """The share of the information that these bins can be expected to keep."""
        return (self.validation_report or self.train_report).retention

    @property
    def sigma(self) -> Floats:
        """The uncertainty to expect of each parameter of interest."""
        return (self.validation_report or self.train_report).sigma

    def predict(self, values: Any) -> Labels:
        """Return the bin of each new value."""
        return np.digitize(read_vector(values, "values"), self.edges)

    def summary(self) -> Summary:
        report = self.validation_report or self.train_report
        how = "cross-validated" if self.validation_report else "on this histogram"
        facts = [("edges", self.edges), *held_out_facts(report, DENOISED if self.denoised else how)]
        return Summary(
            f"{len(self.edges) + 1} bins of one variable", facts, fit_problems(report, self.copies)
        )

    def table(self) -> Mapping[str, Any]:
        table = dict(self.train_report.table())
        ends = {"low": self.bin_edges[:-1], "high": self.bin_edges[1:]}
        return {"bin": table.pop("bin")} | ends | table


def _read_axis(values: Any, sample: ScoreSample) -> tuple[Floats, Floats | None]:
    """Return what orders the rows and, for a histogram, its edges."""
    edges = edges_of(values, "values")
    is_axis = edges is not None
    if is_axis or np.shape(values) != (len(sample),):
        values = np.atleast_1d(np.squeeze(values)) if edges is None else edges
    templates, fine_bins = sample._fine_bins or (None, np.arange(len(sample)))
    shape = fine_bins.shape if templates is None else templates.shape
    if shape != (len(values) - 1,):
        if len(values) == len(sample) and not (is_axis or sample._fine_bins):
            return read_vector(values, "values"), None
        raise ScoreQuantError(
            f"values has {len(values):,} entries, and data has {' by '.join(map(str, shape))} rows "
            "or fine bins; give one value for each event, or the edges of a one-dimensional "
            "histogram"
        )
    as_edges = "values, with one entry more than data has rows,"
    return fine_bins.astype(np.float64), read_edges(values, as_edges)


def _read_variances(
    variances: Any, sample: ScoreSample, settings: Settings, mc_uncertainty: bool
) -> Floats:
    """Return the ``Σ w²`` of each row of a histogram."""
    if variances is None:
        if mc_uncertainty or settings.floors.effective_rows:
            raise ScoreQuantError(
                "mc_uncertainty and a floor on effective rows need each fine bin's sum of squared "
                "weights; pass variances"
            )
        return np.zeros(len(sample))
    squares = read_vector(variances, "variances", len(sample))
    if squares.min() < 0:
        raise ScoreQuantError(f"variances is negative at row {squares.argmin()}; fix it")
    return squares


def fit_edges(
    data: Any,
    values: Any,
    *,
    n_bins: int,
    weights: Any = None,
    criterion: Criterion | None = None,
    floors: Floors | None = None,
    variances: Any = None,
    seed: int | None = None,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> EdgesResult:
    """Find the contiguous bins of one variable that keep the most information.

    A dynamic program bounds the criterion for each regression on the nuisances, and a branch and
    bound of limited length closes the gap to the best edges.

    Parameters
    ----------
    data
        The scores of events, or of the fine bins of a histogram: one row for each in rising order,
        or what `scorequant.scores.from_templates` returns.
    values
        For events, the variable. For a histogram, its edges, its axis or the histogram itself.
    variances
        For a histogram with one row for each fine bin: their sums of squared weights. Without
        them its yields count as exact.
    n_bins, weights, criterion, floors, seed, n_threads, progress
        As for `fit_quantizer`.
    """
    sample = read_sample(data, weights, values=values, variances=variances)
    if variances is not None and sample._fine_bins:
        if sample.background is not None:
            raise ScoreQuantError("variances is given twice, here and by the templates; drop it")
        sample = as_given(sample)
    order, axis = _read_axis(values, sample)
    if axis is None and variances is not None:
        raise ScoreQuantError("variances is for a histogram; pass its edges as values, or drop it")
    with Call("fit_edges", n_threads, progress) as call:
        table = MemoryTable(Chunk(sample, values=order), call)
        settings = replace(
            read_settings(read_n_bins(n_bins), floors, None, seed, table), along=True
        )
        fitter = Fitter(table, criterion, settings.floors, None)
        model, templates = fitter.model, fitter.templates
        if axis is not None and templates is None:
            variances = _read_variances(variances, sample, settings, model.mc_uncertainty)
            table.chunk, settings = (
                table.chunk._replace(variances=variances),
                for_histogram(settings),
            )
        fit = fitter.run(settings)

        # The core puts a value on a cut below it, and `np.digitize` above.
        cuts = fit.choice()["edges"]
        places = order if axis is None else np.arange(len(axis) - 1.0)
        edges = np.where(
            np.isin(cuts, places[np.isin(places, cuts)]), np.nextafter(cuts, np.inf), cuts
        )
        held_out: InformationReport | None = None
        if templates is not None:
            train, held_out = templates.reports(fit, settings, model)
        elif axis is None:
            train = build_report(fit.report(call), model)
            held_out = build_report(fit.held_out_report(call), model)
        else:
            # Resampling whole fine bins would mean nothing.
            record = fit.report(call)
            train = build_report(
                record | {"log_intervals": np.zeros_like(record["log_intervals"])}, model
            )

    labels = np.digitize(order, edges)
    train = train._with_halves(table, lambda _: labels)
    if axis is None and held_out is not None:
        held_out = replace(held_out, _halves=train._halves)
    if axis is None:
        ends = order.min(), np.nextafter(order.max(), np.inf)
    else:
        edges, ends = axis[np.ceil(edges).astype(int)], (axis[0], axis[-1])
    return EdgesResult(
        edges=edges,
        bin_edges=np.concatenate([ends[:1], edges, ends[1:]]),
        labels=labels,
        train_report=train,
        validation_report=held_out,
        copies=fit.choice()["copies"],
        denoised=templates is not None,
    )
