"""Scores from finely binned templates."""

from typing import Any, Literal

import numpy as np

from .._base.arguments import read_mapping, read_names
from .._base.errors import ScoreQuantError
from ..data.fine_bins import FineBins
from ..data.histograms import Flow, read_templates
from ..data.processes import process_index, process_name
from ..data.sample import ScoreSample
from ..limits import MAX_TEMPLATE_ENTRIES
from .rates import read_rates


def from_templates(
    templates: Any,
    *,
    signal: Any,
    rates: Any = None,
    variations: Any = None,
    rows: Literal["events", "bins"] = "events",
    flow: Flow = "refuse",
) -> ScoreSample:
    """Return the scores of a signal strength ``mu`` and its nuisances, from fine histograms.

    The scores, which say where a fine bin goes, are those of the templates without their noise.
    The yields and their slopes, which say what a bin is worth, are as given.

    Parameters
    ----------
    templates
        ``{process: histogram}``: as for `Workspace.from_histograms`, all binned alike, of any
        dimension.
    signal, rates
        As for `from_variations`.
    variations
        ``{parameter: {process: (up, down)}}``: histograms at plus and minus one unit. A down
        side of None mirrors the up side.
    rows
        ``"events"`` gives as many rows as each fine bin has effective events, with its ``Σ w`` and
        ``Σ w²``, so that floors, intervals and ``mc_uncertainty`` mean what they would for the
        simulation itself. ``"bins"`` gives one row for each fine bin, in C order. Use those to look
        up where a rule sends each fine bin, and for `optimize_partition`.
    flow
        As for `Workspace.from_histograms`.
    """
    if rows not in ("events", "bins"):
        raise ScoreQuantError(f"rows must be 'events' or 'bins', not {rows!r}")
    templates = read_mapping(templates, "templates", "{process: histogram}")
    variations = read_mapping(variations, "variations", "{parameter: {process: (up, down)}}")
    processes = read_names([process_name(label) for label in templates], "templates")
    names, rate_slopes = read_rates(processes, signal, rates, variations)
    varied = []
    for name, by_process in variations.items():
        title = f"variations[{name!r}]"
        for label, pair in read_mapping(by_process, title, "{process: (up, down)}").items():
            place = process_index(label, processes, title)
            varied.append(((names.index(str(name)), place), place, f"{title}[{label!r}]", pair))
    nominal = [(f"templates[{label!r}]", one) for label, one in templates.items()]
    histograms, sides, _ = read_templates(nominal, varied, flow)
    yields = np.array([one.values for one in histograms])
    stated = np.array(
        [0 * one.values if one.variances is None else one.variances for one in histograms]
    )
    shifts = {(place, column): (up - down) / 2 for (column, place), (up, down) in sides.items()}
    fine = FineBins(histograms[0].shape, yields, stated, rate_slopes, shifts)
    if rows == "bins":
        total, slope = yields.sum(axis=0), fine.slopes.sum(axis=0)
        plain = (total == fine.gross).all() and not slope[fine.gross == 0].any()
        derivatives = None if plain else slope
        sample = ScoreSample(fine.denoised.scores, total, names=names, derivatives=derivatives)
        if stated.any():
            vars(sample)["_fine_bins"] = (fine, np.arange(len(total)))
        return sample

    ends = {column: np.array([yields, yields]) for column, _ in sides}
    for (column, place), pair in sides.items():
        ends[column][:, place] = pair
    is_varied = np.any([pair.any(axis=0) for pair in ends.values()], axis=0)
    counts = fine.effective_events() * ((fine.variances > 0) | is_varied)
    if counts.sum() * len(names) > MAX_TEMPLATE_ENTRIES:
        raise ScoreQuantError(
            f"templates hold {counts.sum():,.0f} effective events, which with {len(names)} columns "
            f"is past the limit of {MAX_TEMPLATE_ENTRIES:,} entries; pass their .values(), whose "
            "statistical uncertainty is then not counted"
        )
    process, fine_bin, weights, shares = fine.cells(counts)
    sample = ScoreSample(
        fine.denoised.scores[fine_bin],
        weights,
        names=names,
        derivatives=shares[:, None] * fine.slopes[process, fine_bin],
        background=rate_slopes[process, 0] == 0,
    )
    vars(sample)["_fine_bins"] = (fine, fine_bin)
    vars(sample)["variations"] = {
        names[column]: tuple(shares * side[process, fine_bin] for side in pair)
        for column, pair in ends.items()
    }
    return sample
