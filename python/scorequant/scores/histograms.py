"""Scores from finely binned templates."""

from typing import Any, Literal

import numpy as np

from .._base.arguments import Floats, read_mapping, read_names
from .._base.errors import ScoreQuantError
from ..data.histograms import Flow, read_templates
from ..data.processes import process_index, process_name
from ..data.sample import ScoreSample
from ..limits import MAX_TEMPLATE_ENTRIES
from .rates import read_rates

# A template that states no uncertainty counts as this many simulated events.
_EXACT_EVENTS = 50_000


def _split(yields: Floats, variances: Floats, counts: Any) -> Floats:
    """Weights for ``counts`` rows of each cell, with the cell's sum and sum of squares."""
    others = np.maximum(counts - 1, 1)
    excess = np.sqrt(np.maximum(variances - yields**2 / counts, 0) / (counts * others))
    excess *= np.where(yields < 0, -1, 1) * (counts > 1)
    weights: Floats = np.repeat(yields / counts + excess, counts)
    weights[np.cumsum(counts) - 1] -= counts * excess
    return weights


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
    exact = np.abs(yields) * np.abs(yields).sum(axis=1, keepdims=True) / _EXACT_EVENTS
    variances = np.where(stated > 0, stated, exact)
    slopes = yields[:, :, None] * rate_slopes[:, None, :]
    ends = {column: np.array([yields, yields]) for column, _ in sides}
    for (column, place), (up, down) in sides.items():
        slopes[place, :, column] = (up - down) / 2
        ends[column][:, place] = up, down

    total, slope, gross = yields.sum(axis=0), slopes.sum(axis=0), np.abs(yields).sum(axis=0)
    scores = slope / np.where(gross > 0, gross, np.inf)[:, None]
    if rows == "bins":
        plain = (total == gross).all() and not slope[gross == 0].any()
        return ScoreSample(scores, total, names=names, derivatives=None if plain else slope)

    is_varied = np.any([pair.any(axis=0) for pair in ends.values()], axis=0)
    process, fine_bin = kept = np.nonzero((variances > 0) | is_varied)
    yields, variances = yields[kept], variances[kept]
    effective = yields**2 / np.where(variances > 0, variances, np.inf)
    counts = np.maximum(np.ceil(effective * (1 - 1e-12)), np.where(effective < 1 - 1e-12, 2, 1))
    if counts.sum() * len(names) > MAX_TEMPLATE_ENTRIES:
        raise ScoreQuantError(
            f"templates hold {counts.sum():,.0f} effective events, which with {len(names)} columns "
            f"is past the limit of {MAX_TEMPLATE_ENTRIES:,} entries; pass their .values(), whose "
            "statistical uncertainty is then not counted"
        )
    counts = counts.astype(np.int64)
    weights = _split(yields, variances, counts)
    cells = np.repeat(np.arange(len(counts)), counts)
    shares = np.divide(weights, yields[cells], out=1 / counts[cells], where=yields[cells] != 0)
    sample = ScoreSample(
        scores[fine_bin[cells]],
        weights,
        names=names,
        derivatives=shares[:, None] * slopes[kept][cells],
        background=rate_slopes[process[cells], 0] == 0,
    )
    vars(sample)["_fine_bins"] = (fine_bin[cells], histograms[0].shape)
    vars(sample)["variations"] = {
        names[column]: tuple(shares * side[kept][cells] for side in pair)
        for column, pair in ends.items()
    }
    return sample
