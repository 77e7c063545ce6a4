"""Bins for templates, which are a histogram with noise and not events.

No rows can be held out. So bins are chosen by the smoothed scores, under floors on the contents as
given, and are reported on the smoothed contents.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import _core
from .._base.arguments import Floats, Labels
from ..data.criteria import Model
from ..data.fine_bins import Cells, FineBins
from ..data.parts import Chunk
from ..data.sample import ScoreSample
from ..data.table import MemoryTable, Table
from ..report.information import InformationReport, build_report, information_report
from ..report.passes import completed, survey
from ..rule.quantizer import Quantizer
from .settings import Floors, Settings

DENOISED = "expected without the simulation's noise"
# Pairs of bootstrap draws. The optimism is then known to a small part of the figure's own error.
_DRAWS = 6
_NORMAL_95 = 1.959963984540054


def _table(
    templates: FineBins, cells: Cells, slopes: Floats | None, like: MemoryTable, scores: Floats
) -> MemoryTable:
    """Rows for some cells, with these scores of the fine bins and these slopes of the cells."""
    cell = cells.process, cells.fine_bin
    sample = ScoreSample(
        scores[cells.fine_bin],
        cells.weights,
        names=like.names,
        derivatives=None if slopes is None else cells.shares[:, None] * slopes[cell],
        background=templates.rates[cells.process, 0] == 0,
    )
    variances = np.abs(cells.shares) * templates.variances[cell]
    return MemoryTable(Chunk(sample, variances=variances), like.call)


def _sways(information: Any, means: Floats) -> tuple[Floats, Floats]:
    """How the log determinant, and then the log of each ``1 / sigma²``, follow each fine bin.

    With G the figure's gradient in the information and μ the mean score of the bin that it is in,
    a change of its slope adds ``2 μᵀG`` times that, and one of its yield ``-μᵀG μ`` times that.
    """
    efficient, covariance = information["efficient"], np.linalg.pinv(information["schur"])
    pulls = means @ efficient.T @ covariance
    each = [
        pull[:, None] * row / covariance[at, at]
        for at, (pull, row) in enumerate(zip(pulls.T, covariance @ efficient, strict=True))
    ]
    by_slope = np.array([pulls @ efficient, *each])
    return 2 * by_slope, -(by_slope * means).sum(axis=2)


def _log_errors(given: FineBins, labels: Labels, record: Any, model: Model) -> Floats:
    """The standard errors of the log retention and of each log sigma, to first order."""
    smooth, n_interest = given.denoised, len(model.interest)
    spreads = record["yields"] + model.mc_uncertainty * record["yield_errors"] ** 2
    centre = model.fixed_total * record["slopes"].sum(axis=0) / record["yields"].sum()
    means = record["slopes"] / np.where(spreads > 0, spreads, np.inf)[:, None] - centre
    by_slope, by_yield = _sways(record["binned"], means[labels])
    for binned, unbinned in zip(
        (by_slope, by_yield), _sways(record["unbinned"], smooth.scores - centre), strict=True
    ):
        binned[0] = (binned[0] - unbinned[0]) / n_interest
        binned[1:] /= 2
    # A fluctuation of a template carries its slopes with it.
    relative = smooth.slopes / np.where(smooth.yields != 0, smooth.yields, np.inf)[:, :, None]
    sways = np.einsum("fbc,pbc->fpb", by_slope, relative) + by_yield[:, None]
    variances = (sways**2 * smooth.stated).sum(axis=(1, 2))
    for (_, column), noise in given.shift_variances.items():
        variances += by_slope[:, :, column] ** 2 @ noise
    return np.asarray(np.sqrt(variances))


def _measure(table: MemoryTable, model: Model) -> Any:
    return completed(_core.Measurement(survey(table, model), None), table).report(table.call)


def _discounted(information: Any, loss: float) -> Any:
    """The core's record of an information, with ``loss`` off each parameter's logarithm."""
    return information | {
        "schur": information["schur"] * np.exp(-loss),
        "objective": information["objective"] - loss * len(information["schur"]),
        "sigmas": information["sigmas"] * np.exp(loss / 2),
    }


@dataclass
class TemplateSource:
    """What a fit needs of a table from `from_templates`."""

    rows: MemoryTable
    given: FineBins
    bin_of_row: Labels
    floors: Floors

    def table(self, templates: FineBins) -> MemoryTable:
        """The table that bins are chosen on. Only a floor on rows needs one for each event."""
        smooth, is_empty = templates.denoised, templates.gross == 0
        # The smooth slopes, in proportion to the contents as given.
        slopes = np.abs(templates.yields)[:, :, None] * smooth.scores
        slopes += smooth.slopes * (smooth.gross == 0)[:, None]
        is_plain = templates.yields.min() >= 0 and not slopes[:, is_empty].any()
        counts = templates.effective_events() if self.floors.rows else np.ones(slopes.shape[:2])
        cells = templates.cells(counts * ((templates.variances > 0) | slopes.any(axis=2)))
        table = _table(templates, cells, None if is_plain else slopes, self.rows, smooth.scores)
        if self.rows.chunk.values is not None:
            table.chunk = table.chunk._replace(values=cells.fine_bin.astype(np.float64))
        return table

    def _labels(self, templates: FineBins, fit: _core.RuleFit) -> Labels:
        """The bin of each fine bin."""
        if self.rows.chunk.values is not None:
            return np.searchsorted(fit.choice()["edges"], np.arange(len(templates.gross)))
        rule = Quantizer(**fit.choice()["rule"])
        return rule.predict_scores(templates.denoised.scores, n_threads=1, progress=False)

    def _labelled(self, smooth: FineBins, labels: Labels) -> MemoryTable:
        cells = smooth.cells(np.where((smooth.variances > 0) | smooth.slopes.any(axis=2), 1.0, 0.0))
        table = _table(smooth, cells, smooth.slopes, self.rows, smooth.scores)
        table.chunk = table.chunk._replace(labels=labels[cells.fine_bin])
        return table

    def _optimism(self, settings: Settings, model: Model) -> Floats:
        """By how much smoothed variations flatter the binned and the unbinned information.

        This is a parametric bootstrap. The smoothed variations stand for the truth, and bins are
        chosen again under new noise. Each draw comes with both signs, to cancel its linear part.
        """
        given, smooth, excesses = self.given, self.given.denoised, []
        rng = np.random.default_rng(settings.seed)
        for _ in range(_DRAWS if given.shift_variances else 0):
            noise = {key: rng.normal(0, np.sqrt(v)) for key, v in given.shift_variances.items()}
            pair = []
            for sign in (1, -1):
                shifts = {key: smooth.shifts[key] + sign * noise[key] for key in noise}
                drawn = replace(given, shifts=given.shifts | shifts)
                table = self.table(drawn)
                fit = completed(
                    _core.RuleFit(survey(table, model), settings, None, table.call), table
                )
                labels = self._labels(drawn, fit)
                said, true = (
                    _measure(self._labelled(one, labels), model) for one in (drawn.denoised, smooth)
                )
                pair.append(
                    [
                        said[key]["objective"] - true[key]["objective"]
                        for key in ("binned", "unbinned")
                    ]
                )
            excesses.append(np.mean(pair, axis=0) / len(model.interest))
        return np.asarray(np.mean(excesses or [np.zeros(2)], axis=0))

    def reports(
        self, fit: _core.RuleFit, settings: Settings, model: Model
    ) -> tuple[InformationReport, InformationReport]:
        """The report of a fit's bins on the templates as given, and that to expect of them."""
        labels = self._labels(self.given, fit)
        options: dict[str, Any] = {
            "criterion": model.criterion,
            "n_threads": self.rows.call.n_threads,
        }
        given = information_report(
            self.rows.chunk.sample, labels[self.bin_of_row], **options, progress=False
        )
        table = self._labelled(self.given.denoised, labels)
        record = _measure(table, model)
        errors = _log_errors(
            self.given, np.minimum(labels, len(record["yields"]) - 1), record, model
        )
        binned, unbinned = self._optimism(for_histogram(settings), model)
        # Bins cannot keep more than all of the information.
        share = np.exp(min(unbinned - binned, 0.0))
        record |= {
            "binned": _discounted(record["binned"], binned),
            "unbinned": _discounted(record["unbinned"], binned + np.log(share)),
            "retention": record["retention"] * share,
            "relative_root": record["relative_root"] * np.sqrt(share),
            "log_intervals": _NORMAL_95 * np.repeat(errors[:, None], 2, axis=1),
        }
        expected = build_report(record, model)._with_halves(table, lambda chunk: chunk.labels)
        return given, replace(expected, counts=given.counts)


def template_source(table: Table, floors: Floors) -> TemplateSource | None:
    """The source of a table that is from templates."""
    if not isinstance(table, MemoryTable) or table.chunk.sample._fine_bins is None:
        return None
    return TemplateSource(table, *table.chunk.sample._fine_bins, floors)


def for_histogram(settings: Settings) -> Settings:
    """Fine bins are not events: none is held out, and no default limits how few a bin joins."""
    floors = replace(settings.floors, rows=settings.floors.rows or 0)
    return replace(settings, floors=floors, sampled=False)
