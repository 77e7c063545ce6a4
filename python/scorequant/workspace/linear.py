"""A workspace with the Fisher information of some bins' slopes and prior.

HistFactory offers free factors on whole samples, and unit Gaussian constraints. So a nuisance with
a constraint of its own becomes a ``normsys`` or a ``histosys``. Every other parameter becomes a
``normfactor``: on the processes that it scales, or else on a sample that holds its slope. What is
left of the prior becomes an auxiliary channel.
"""

import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._base.arguments import Floats
from .._base.errors import ScoreQuantError
from .bounds import bounded_spec
from .contents import BinContents
from .draft import SampleDraft, Setting, common_rate, unused_name
from .model import Workspace

# Enough for a Poisson count to stand for a Gaussian, and few enough that rounding spares MINUIT.
_AUXILIARY_COUNT = 1000.0


def _joint_prior(channels: Mapping[str, BinContents], names: list[str]) -> Floats:
    """The prior information. A constraint that several channels state counts once."""
    prior = np.full((len(names), len(names)), np.nan)
    for channel, contents in channels.items():
        places = [names.index(name) for name in contents.names]
        own = contents.model.prior_root.T @ contents.model.prior_root
        known, sizes = prior[np.ix_(places, places)], np.sqrt(np.diag(own))
        if (differs := np.abs(known - own) > 1e-9 * np.outer(sizes, sizes)).any():
            raise ScoreQuantError(
                f"channel {channel!r} has a new prior on {contents.names[differs.any(1).argmax()]}"
                " than the channels before it; give every channel the same one"
            )
        prior[np.ix_(places, places)] = own
    return np.where(np.isnan(prior), 0.0, prior)


def _root(prior: Floats) -> Floats:
    """Independent unit constraints, as rows, that add up to this information."""
    sizes = np.sqrt(np.where(np.diag(prior) > 0, np.diag(prior), 1))
    values, vectors = np.linalg.eigh(prior / np.outer(sizes, sizes))
    kept = values > 1e-12
    return np.asarray((vectors[:, kept] * np.sqrt(values[kept])).T * np.sqrt(np.diag(prior)))


def _flat_names(
    channels: Mapping[str, BinContents], names: list[str], prior: Floats, interest: list[str]
) -> set[str]:
    """Nuisances to hold still, because all that they do to the bins others do too."""
    # The first columns are the channels' free totals.
    blocks, sizes, n_channels = [], np.zeros(len(channels) + len(names)), len(channels)
    for index, contents in enumerate(channels.values()):
        yields = contents.yields.sum(axis=0)
        deviations = np.sqrt(yields[yields > 0])
        places = [n_channels + names.index(name) for name in contents.names]
        blocks.append(block := np.zeros((len(deviations), len(sizes))))
        block[:, index] = deviations * contents.model.fixed_total
        block[:, places] = contents.slopes.sum(axis=0)[yields > 0] / deviations[:, None]
        sizes[places] = np.hypot(sizes[places], contents.sizes)
    root = np.vstack([*blocks, np.pad(_root(prior), [(0, 0), (n_channels, 0)])])
    flat = {contents.names[column] for column in contents.redundant if n_channels == 1}
    span = np.zeros((len(root), 0))
    for name, column, size in zip([None] * n_channels + names, root.T, sizes, strict=True):
        if name in interest or name in flat:
            continue
        rest = column / (max(size, np.linalg.norm(column)) or 1.0)
        rest = rest - span @ (span.T @ rest)
        if np.linalg.norm(rest) >= 1e-9:
            span = np.column_stack([span, rest / np.linalg.norm(rest)])
        elif name is not None:
            flat.add(name)
    return flat


def _common_rate(channels: Mapping[str, BinContents], name: str) -> float | None:
    """The relative slope of a parameter that only scales whole processes, alike everywhere."""
    rates = set()
    for contents in channels.values():
        if name in contents.names and contents.slopes[:, :, contents.names.index(name)].any():
            rates.add(rate := contents.rate(contents.names.index(name)))
            # staterror adds up the samples without their factors, and needs a positive sum.
            if rate != 1 and (contents.yields < 0).any():
                return None
    return rates.pop() if len(rates) == 1 else None


def _constrain(sample: SampleDraft, name: str, odd: Floats, even: Floats | None) -> None:
    rate = common_rate(odd, sample.yields)
    # pyhf interpolates a normsys by a polynomial, whose slope drifts for large rates.
    if even is None and rate is not None and abs(rate) <= 1:
        sample.rates[name] = math.exp(rate), math.exp(-rate)
    else:
        middle = sample.yields if even is None else sample.yields + even
        sample.shapes[name] = middle + odd, middle - odd


def _samples(
    contents: BinContents, sigmas: Mapping[str, float], rates: Mapping[str, float | None]
) -> list[SampleDraft]:
    """``sigmas`` are those of the constrained parameters, and ``rates`` those of the others."""
    samples = [*map(SampleDraft, contents.processes, contents.yields)]
    scales, slope_samples = np.ones(len(samples)), list[SampleDraft]()
    for column, name in enumerate(contents.names):
        slopes = contents.slopes[:, :, column]
        if (rate := rates.get(name)) is not None:
            for process in np.flatnonzero(slopes.any(axis=1)).tolist():
                scales[process] *= rate
                samples[process].factors.append(name)
        elif name in rates:
            title = unused_name(f"{name}_slope", [one.name for one in samples + slope_samples])
            slope_samples.append(SampleDraft(title, slopes.sum(axis=0), factors=[name]))
    for sample, scale in zip(samples, scales, strict=True):
        sample.yields = sample.yields * scale
    for column, name in enumerate(contents.names):
        if name in sigmas:
            units = sigmas[name] * scales[:, None]
            odd, even = units * contents.slopes[:, :, column], contents.bends.get(column)
            moved = odd.any(axis=1) if even is None else odd.any(axis=1) | even.any(axis=1)
            for process in np.flatnonzero(moved).tolist() or [0]:
                bend = None if even is None else units[process] * even[process]
                _constrain(samples[process], name, odd[process], bend)
    if contents.model.mc_uncertainty:
        total = contents.yields.sum(axis=0)
        nominal = np.sum([sample.yields for sample in samples], axis=0)
        for sample, errors in zip(samples, contents.errors, strict=True):
            sample.errors = errors * np.divide(
                nominal, total, out=np.ones_like(total), where=total > 0
            )
    return samples + slope_samples


def _auxiliary_samples(prior: Floats, settings: Mapping[str, Setting]) -> list[SampleDraft]:
    """One bin for each constraint: a count ``N + √N r·θ`` has the information ``r rᵀ``."""
    slopes = math.sqrt(_AUXILIARY_COUNT) * _root(prior)
    base = _AUXILIARY_COUNT - slopes @ [setting.start for setting in settings.values()]
    columns = zip(settings, slopes.T, strict=True)
    samples = [SampleDraft(f"prior_{n}", slope, factors=[n]) for n, slope in columns if slope.any()]
    return [SampleDraft("prior", base), *samples]


def write_workspace(
    channels: Mapping[str, BinContents],
    observed: Mapping[str, Floats],
    nonnegative: bool,
    path: str | os.PathLike[str] | None,
) -> dict[str, Any]:
    """Return pyhf's JSON. Columns match by name, and the first channel says which to report."""
    first = next(iter(channels.values()))
    interest = [first.names[column] for column in first.model.interest]
    names = list(dict.fromkeys([*interest, *(n for one in channels.values() for n in one.names)]))
    prior = _joint_prior(channels, names)
    flat, sizes = _flat_names(channels, names, prior, interest), np.sqrt(np.diag(prior))
    is_alone = np.count_nonzero(np.abs(prior) > 1e-12 * np.outer(sizes, sizes), axis=0) == 1
    # A constrained parameter counts in units of its constraint, which a reported one must not.
    sigmas = {
        name: 1 / size
        for name, size, alone in zip(names, sizes.tolist(), is_alone, strict=True)
        if alone and (name not in interest or math.isclose(size, 1, rel_tol=1e-12))
    }
    counts = dict(observed)
    for name in (name for name in interest if name not in sigmas):
        split = {
            channel: one.with_signal(one.names.index(name)) if name in one.names else one
            for channel, one in channels.items()
        }
        channels = split if _common_rate(split, name) is not None else channels

    rates = {name: _common_rate(channels, name) for name in names if name not in sigmas}
    settings = {name: Setting(0.0) for name in interest}
    for name, rate in rates.items():
        start = 0.0 if rate is None else 1 / rate
        # A background's normalisation stops at zero. A signal may go below, as a deficit.
        low = 0.0 if rate is not None and name not in interest else -math.inf
        settings[name] = Setting(start, start, start) if name in flat else Setting(start, low)
    if nonnegative:
        settings |= {name: settings[name]._replace(low=0.0) for name in interest}
    drafts = {name: _samples(contents, sigmas, rates) for name, contents in channels.items()}
    if (left := prior[np.ix_(*[[names.index(name) for name in rates]] * 2)]).any():
        title = unused_name(f"{next(iter(channels))}_prior", channels)
        drafts[title] = _auxiliary_samples(left, {name: settings[name] for name in rates})
        counts[title] = np.full(len(drafts[title][0].yields), _AUXILIARY_COUNT)
    for name in (name for name, one in channels.items() if one.model.fixed_total):
        total = "normalisation" + f"_{name}" * (len(channels) > 1)
        settings[total := unused_name(total, names)] = Setting(1.0, 0.0)
        for sample in drafts[name]:
            sample.factors.append(total)
    model = Workspace(bounded_spec(drafts, counts, interest, settings))
    if path is not None:
        model.save(path)
    return model.spec
