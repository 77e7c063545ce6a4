"""Scores from finely binned templates."""

from typing import Any, Literal

import numpy as np

from .._base.arguments import Floats, read_names, read_vector
from .._base.errors import ScoreQuantError
from ..data.processes import process_index, process_name
from ..data.sample import ScoreSample
from ..limits import MAX_TEMPLATE_ENTRIES
from .rates import read_mapping, read_pair, read_rates

# A template that states no uncertainty counts as this many simulated events.
_EXACT_EVENTS = 50_000


def _layout(template: Any) -> tuple[Any, ...]:
    if hasattr(template, "axes") and hasattr(template, "variances"):
        return np.shape(template.values()), [list(axis) for axis in template.axes]
    return np.shape(template), None


def _read(template: Any, like: Any, argument: str) -> tuple[Floats, Floats]:
    """Return the values and variances of the fine bins, in C order."""
    (shape, axes), (wanted_shape, wanted_axes) = _layout(template), _layout(like)
    if shape != wanted_shape or (axes and wanted_axes and axes != wanted_axes):
        raise ScoreQuantError(f"{argument} is binned unlike the first template; bin all alike")
    values = read_vector(np.ravel(template.values() if axes else template), argument)
    if axes and np.count_nonzero(template.values(flow=True)) > np.count_nonzero(values):
        raise ScoreQuantError(
            f"{argument} has events in its underflow or overflow; widen the axis, clip the values "
            "before filling, or leave those events out with flow=False on the axis"
        )
    if axes and template.variances() is not None:
        variances = read_vector(np.ravel(template.variances()), f"the variances of {argument}")
        # Plain storage gives the values as variances, which is true of unweighted counts only.
        stated = (variances != values).any() or not (values % 1).any()
        if stated and (variances[values != 0] > 0).all():
            return values, variances
    return values, np.abs(values) * np.abs(values).sum() / _EXACT_EVENTS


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
) -> ScoreSample:
    """Return the scores of a signal strength ``mu`` and its nuisances, from fine histograms.

    Parameters
    ----------
    templates
        ``{process: histogram}``: `hist` histograms or arrays, all binned alike, of any dimension.
    signal, rates
        As for `from_variations`.
    variations
        ``{parameter: {process: (up, down)}}``: histograms at plus and minus one unit.
    rows
        ``"events"`` gives as many rows as each fine bin has effective events, with its ``Σ w`` and
        ``Σ w²``, so that floors, intervals and ``mc_uncertainty`` mean what they would for the
        simulation itself. ``"bins"`` gives one row for each fine bin, in C order. Use those to look
        up where a rule sends each fine bin, and for `optimize_partition`.
    """
    if rows not in ("events", "bins"):
        raise ScoreQuantError(f"rows must be 'events' or 'bins', not {rows!r}")
    templates = read_mapping(templates, "templates", "{process: histogram}")
    variations = read_mapping(variations, "variations", "{parameter: {process: (up, down)}}")
    processes = read_names([process_name(label) for label in templates], "templates")
    names, rate_slopes = read_rates(processes, signal, rates, variations)
    first = next(iter(templates.values()))
    contents = [_read(one, first, f"templates[{label!r}]") for label, one in templates.items()]
    yields, variances = np.stack(contents, axis=1)
    slopes = yields[:, :, None] * rate_slopes[:, None, :]
    for column, (name, varied) in enumerate(variations.items(), len(names) - len(variations)):
        title = f"variations[{name!r}]"
        for label, pair in read_mapping(varied, title, "{process: (up, down)}").items():
            argument = f"{title}[{label!r}]"
            up, down = (_read(side, first, argument)[0] for side in read_pair(pair, argument))
            slopes[process_index(label, processes, title), :, column] = (up - down) / 2

    total, slope, gross = yields.sum(axis=0), slopes.sum(axis=0), np.abs(yields).sum(axis=0)
    scores = slope / np.where(gross > 0, gross, np.inf)[:, None]
    if rows == "bins":
        plain = (total == gross).all() and not slope[gross == 0].any()
        return ScoreSample(scores, total, names=names, derivatives=None if plain else slope)

    process, fine_bin = kept = np.nonzero((yields != 0) | (variances > 0) | slopes.any(axis=2))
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
    vars(sample)["_fine_bins"] = (fine_bin[cells], _layout(first)[0])
    return sample
