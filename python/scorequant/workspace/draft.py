"""Putting a workspace together from samples and what moves them."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .._base.arguments import Floats
from .schema import Modifier, SampleSpec, Spec

# A change within this share of a multiple of the yields is that multiple. It allows for float32.
_PROPORTIONAL = 1e-6


def common_rate(changes: Floats, yields: Floats) -> float | None:
    """The number that ``yields`` must be multiplied by to give ``changes``, if there is one."""
    if not yields.any():
        return None
    rate = float((changes * np.sign(yields)).sum() / np.abs(yields).sum())
    fits = np.abs(changes - rate * yields) <= _PROPORTIONAL * np.abs(rate * yields)
    return rate if fits.all() else None


def unused_name(name: str, taken: Collection[str]) -> str:
    """The name, lengthened until it is new."""
    while name in taken:
        name += "_"
    return name


class Setting(NamedTuple):
    """A parameter's start, and the widest bounds that it may have. It is fixed if they coincide."""

    start: float
    low: float = -math.inf
    high: float = math.inf


@dataclass
class SampleDraft:
    """A sample whose free factors are at one, and whose constrained parameters are at zero.

    Attributes
    ----------
    errors
        The statistical uncertainty of the yields; None if they are exact.
    factors
        The free parameters that multiply it.
    rates, shapes
        For each unit Gaussian parameter, its factors or its yields at plus and minus one.
    """

    name: str
    yields: Floats
    errors: Floats | None = None
    factors: list[str] = field(default_factory=list)
    rates: dict[str, tuple[float, float]] = field(default_factory=dict)
    shapes: dict[str, tuple[Floats, Floats]] = field(default_factory=dict)

    def vary(self, name: str, up: Floats, down: Floats) -> None:
        """Add a variation: as factors if it changes only the rate, so that it stays positive."""
        hi, lo = common_rate(up, self.yields), common_rate(down, self.yields)
        if name in self.rates or hi is None or lo is None or min(hi, lo) <= 0:
            self.shapes[name] = up, down
        else:
            self.rates[name] = hi, lo

    def at_start(self, settings: Mapping[str, Setting]) -> Floats:
        """The yields with the free factors at their starts."""
        return self.yields * math.prod(settings[name].start for name in self.factors)

    def spec(self, staterror: str) -> SampleSpec:
        modifiers = [Modifier(name, "normfactor") for name in self.factors]
        modifiers += [Modifier(name, "normsys", ends) for name, ends in self.rates.items()]
        modifiers += [
            Modifier(name, "histosys", 1 + 2 * row) for row, name in enumerate(self.shapes)
        ]
        contents = np.array(
            [self.yields, *(side for pair in self.shapes.values() for side in pair)]
        )
        if self.errors is None:
            return SampleSpec(self.name, contents, contents[:0], modifiers)
        modifiers.append(Modifier(staterror, "staterror", 0))
        return SampleSpec(self.name, contents, self.errors[None], modifiers)


def draft_spec(
    channels: Mapping[str, Sequence[SampleDraft]],
    observed: Mapping[str, Floats],
    interest: Sequence[str],
    settings: Mapping[str, Setting],
) -> Spec:
    """Return a workspace with one measurement for each parameter of interest, named after it."""
    samples = [sample for drafts in channels.values() for sample in drafts]
    taken = {name for one in samples for name in (*one.factors, *one.rates, *one.shapes)}
    specs = {}
    for channel, drafts in channels.items():
        # pyhf cuts a staterror's name at a slash.
        taken.add(staterror := unused_name(f"staterror_{channel}".replace("/", "_"), taken))
        specs[channel] = [draft.spec(staterror) for draft in drafts]
    parameters = [
        {"name": name, "inits": [start]}
        | (
            {"bounds": [[low, high]]}
            if low < high
            else {"bounds": [[low - 1, high + 1]], "fixed": True}
        )
        for name, (start, low, high) in settings.items()
    ]
    configs = {name: {"poi": name, "parameters": parameters} for name in interest}
    measurements = [{"name": name, "config": config} for name, config in configs.items()]
    return Spec(specs, dict(observed), measurements)


def reserve_lumi(spec: Spec) -> Spec:
    """Respect HistFactory's meaning of the name ``lumi``: its XML drops anything else so named.

    One rate for every sample that it is on becomes that ``lumi``, a factor of ``1 ± rate``. Any
    other parameter of that name is renamed.
    """
    modifiers = [m for samples in spec.channels.values() for s in samples for m in s.modifiers]
    uses = {(kind, data) for name, kind, data in modifiers if name == "lumi"}
    if not uses:
        return spec
    (kind, data), added = min(uses, key=str), list[dict[str, Any]]()
    is_one_rate = len(uses) == 1 and kind == "normsys" and math.isclose(data[0] * data[1], 1)
    is_set = any(p["name"] == "lumi" for p in spec.measurements[0]["config"]["parameters"])
    new: dict[str, Any] = {"name": unused_name("luminosity", {one.name for one in modifiers})}
    if is_one_rate and not is_set and 0 < (sigma := math.log(data[0])) < 0.2:
        new, bounds = {"kind": "lumi", "data": None}, [[1 - 5 * sigma, 1 + 5 * sigma]]
        added = [{"name": "lumi", "inits": [1.0], "bounds": bounds}]
        added[0] |= {"auxdata": [1.0], "sigmas": [sigma]}

    def renamed(name: str) -> str:
        return str(new.get("name", name)) if name == "lumi" else name

    def replaced(sample: SampleSpec) -> SampleSpec:
        changed = [m._replace(**new) if m.name == "lumi" else m for m in sample.modifiers]
        return sample._replace(modifiers=changed)

    measurements = []
    for measurement in spec.measurements:
        config = measurement["config"]
        parameters = [one | {"name": renamed(one["name"])} for one in config["parameters"]]
        config = {"poi": renamed(config["poi"]), "parameters": parameters + added}
        measurements.append(measurement | {"config": config})
    channels = {name: [*map(replaced, samples)] for name, samples in spec.channels.items()}
    return Spec(channels, spec.observations, measurements)
