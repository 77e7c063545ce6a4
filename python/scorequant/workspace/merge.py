"""A workspace with neighbouring bins added up."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._base.arguments import Floats, Labels, read_vector
from .._base.errors import ScoreQuantError
from .layout import ParameterSet, parameter_sets
from .schema import SETTINGS, SampleSpec, Spec


def read_cuts(cuts: Mapping[str, Any], sizes: Mapping[str, int]) -> dict[str, Labels]:
    """Return the numbers of the edges that stay in every channel: all, where none are given."""
    if unknown := [name for name in cuts if name not in sizes]:
        raise ScoreQuantError(f"cuts names channel {unknown[0]!r}; the channels are {list(sizes)}")
    kept = {name: np.arange(size + 1) for name, size in sizes.items()}
    for name, given in cuts.items():
        edges = read_vector(given, f"cuts[{name!r}]")
        has_ends = len(edges) > 1 and edges[0] == 0 and edges[-1] == sizes[name]
        if not has_ends or (edges % 1).any() or np.diff(edges).min() <= 0:
            raise ScoreQuantError(
                f"cuts[{name!r}] must be whole numbers that rise from 0 to {sizes[name]}"
            )
        kept[name] = edges.astype(np.int64)
    return kept


def _merge_sample(sample: SampleSpec, starts: Labels) -> SampleSpec:
    errors = np.sqrt(np.add.reduceat(sample.errors**2, starts, axis=1))
    return sample._replace(contents=np.add.reduceat(sample.contents, starts, axis=1), errors=errors)


def _starts(name: str, one: ParameterSet, cuts: Mapping[str, Labels]) -> Labels:
    """The first of a per-bin modifier's parameters in each merged bin."""
    starts = [offset + cuts[channel][:-1] for channel, offset in one.offsets.items()]
    if one.kind != "shapefactor":
        return np.concatenate(starts)
    if not all(np.array_equal(other, starts[0]) for other in starts):
        raise ScoreQuantError(
            f"the channels {list(one.offsets)} share the shapefactor {name!r}, so cut them alike"
        )
    return starts[0]


def _merge_settings(settings: Mapping[str, Any], one: ParameterSet, starts: Labels) -> Any:
    """Factors are averaged by the yields that they scale, and uncertainties add in quadrature."""

    def total(values: Floats) -> Floats:
        return np.asarray(np.add.reduceat(values, starts))

    sizes, merged = np.abs(one.sums[0]), dict(settings)
    counts = np.diff(starts, append=one.size)
    sizes = np.where(np.repeat(total(sizes), counts) > 0, sizes, 1.0)
    shares = sizes / np.repeat(total(sizes), counts)
    given = {key: np.array(settings[key]) for key in settings.keys() & SETTINGS}
    if one.kind == "shapesys":
        nominal, variance = np.where((one.sums > 0).all(axis=0), one.sums, 1.0)
        rates = given.get("factors", nominal**2 / variance)
        nominal, variance = total(one.sums[0]), total(one.sums[1])
        usable = (nominal > 0) & (variance > 0)
        merged_rates = np.divide(nominal**2, variance, out=np.ones(len(starts)), where=usable)
    for key, values in given.items():
        if key == "bounds":
            ends = (
                np.minimum.reduceat(values[:, 0], starts),
                np.maximum.reduceat(values[:, 1], starts),
            )
            values = np.stack(ends, axis=1)
        elif key == "sigmas":
            values = np.sqrt(total((shares * values) ** 2))
        elif key == "factors":
            values = merged_rates
        elif key == "auxdata" and one.kind == "shapesys":
            values = merged_rates * total(shares * values / rates)
        else:
            # The clip keeps rounding from putting a start outside its bounds.
            values = np.clip(total(shares * values), values.min(), values.max())
        merged[key] = values.tolist()
    return merged


def merge_spec(spec: Spec, cuts: Mapping[str, Labels]) -> Spec:
    """Add up the bins between ``cuts``, which `read_cuts` has checked."""
    sets = parameter_sets(spec)
    starts = {name: _starts(name, one, cuts) for name, one in sets.items() if one.offsets}
    channels = {
        name: [_merge_sample(sample, cuts[name][:-1]) for sample in samples]
        for name, samples in spec.channels.items()
    }
    observations = {
        name: np.add.reduceat(counts, cuts[name][:-1]) if name in cuts else counts
        for name, counts in spec.observations.items()
    }
    measurements = []
    for measurement in spec.measurements:
        parameters = []
        for settings in measurement["config"]["parameters"]:
            if (name := settings["name"]) in starts:
                one = copy.copy(sets[name])
                one.table(settings, f"measurement {measurement['name']!r}, parameter {name!r}")
                settings = _merge_settings(settings, one, starts[name])
            parameters.append(settings)
        config = measurement["config"] | {"parameters": parameters}
        measurements.append(measurement | {"config": config})
    return Spec(channels, observations, measurements)
