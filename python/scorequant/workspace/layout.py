"""A workspace's parameters, with pyhf's defaults and order, and its likelihood in the core."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._base.arguments import Floats, Labels, Names
from .._base.errors import ScoreQuantError
from ..limits import MAX_SHARED_PARAMETERS
from .schema import KINDS, PER_BIN, SETTINGS, SampleSpec, Spec

# The columns of a table of parameters. WIDTH is a Gaussian's sigma or a Poisson term's rate.
START, LOW, HIGH, CONSTRAINT, AUXILIARY, WIDTH = range(6)
FREE, GAUSSIAN, POISSON = range(3)
DEFAULTS = {
    "histosys": (0.0, -5.0, 5.0, GAUSSIAN, 0.0, 1.0),
    "normsys": (0.0, -5.0, 5.0, GAUSSIAN, 0.0, 1.0),
    "lumi": (np.nan, np.nan, np.nan, GAUSSIAN, np.nan, np.nan),
    "normfactor": (1.0, 0.0, 10.0, FREE, 0.0, 1.0),
    "shapefactor": (1.0, 0.0, 10.0, FREE, 0.0, 1.0),
    "shapesys": (1.0, 1e-10, 10.0, POISSON, 1.0, 1.0),
    "staterror": (1.0, 1e-10, 10.0, GAUSSIAN, 1.0, 1.0),
}
_COLUMNS: dict[str, Any] = dict(
    zip(SETTINGS, (START, [LOW, HIGH], AUXILIARY, WIDTH, WIDTH), strict=True)
)
_TAKEN_BY = {
    "auxdata": ("histosys", "normsys", "lumi", "shapesys", "staterror"),
    "sigmas": ("lumi", "staterror"),
    "factors": ("shapesys",),
}


class ParameterSet:
    """The parameters of one modifier's name.

    A per-bin modifier has ``offsets``, its first parameter in each channel, and ``sums``, the
    nominal yield that each of its parameters scales and that yield's variance.
    """

    def __init__(self, kind: str, where: str) -> None:
        self.kind, self.where, self.size = kind, where, int(kind not in PER_BIN)
        self.offsets: dict[str, int] = {}
        self.sums = _NO_SUMS
        # The bounds of a bin made by merging, which may move though none of its parts can.
        self.widest = (0.0, 0.0)

    @property
    def is_shared(self) -> bool:
        """Whether a parameter acts on more than one bin, so cannot be profiled bin by bin."""
        return not self.offsets or (self.kind == "shapefactor" and len(self.offsets) > 1)

    def cover(self, channel: str, sample: SampleSpec, errors: int | None, name: str) -> None:
        """Add a sample that this per-bin modifier is on."""
        nominal, where = sample.contents[0], _place(channel, sample.name, name)
        if self.kind == "shapesys" and self.offsets:
            raise ScoreQuantError(f"{where} is a shapesys also used by {self.where}; rename one")
        if self.kind == "shapefactor" and self.offsets and self.size != len(nominal):
            raise ScoreQuantError(
                f"{where} has {len(nominal)} bins, but {self.size} in {self.where}; "
                "channels that share a shapefactor need the same bins"
            )
        first = self.offsets.setdefault(channel, self.size * (self.kind != "shapefactor"))
        if first == self.size:
            self.size += len(nominal)
            self.sums = np.concatenate([self.sums, np.zeros((2, len(nominal)))], axis=1)
        self.sums[0, first:] += nominal
        if errors is not None:
            sizes = sample.errors[errors]
            self.sums[1, first:] += (
                np.maximum(sizes, 0) if self.kind == "shapesys" else sizes
            ) ** 2

    def table(self, settings: Mapping[str, Any], where: str) -> Floats:
        """One row for each parameter. A fixed one has both bounds at its start."""
        table, fixed = np.full((self.size, 6), DEFAULTS[self.kind]), np.zeros(self.size, bool)
        if self.kind in ("staterror", "shapesys"):
            fixed[:] = (self.sums <= 0).any(axis=0)
            nominal, variance = np.where(fixed, 1.0, self.sums)
            if self.kind == "staterror":
                table[:, WIDTH] = np.sqrt(variance) / nominal
            else:
                table[:, WIDTH] = table[:, AUXILIARY] = nominal**2 / variance
        for key in settings.keys() & SETTINGS:
            if self.kind not in _TAKEN_BY.get(key, KINDS):
                raise ScoreQuantError(
                    f"{where} is a {self.kind}, which takes no {key}; remove them"
                )
            if len(settings[key]) != self.size:
                raise ScoreQuantError(f"{where} needs {self.size} {key}, not {len(settings[key])}")
            table[:, _COLUMNS[key]] = settings[key]
        if self.kind == "lumi" and np.isnan(table).any():
            raise ScoreQuantError(f"{where} needs inits, bounds, auxdata and sigmas; add them")
        fixed[:] = settings.get("fixed", fixed)
        low, high = (START, START) if settings.get("fixed") else (LOW, HIGH)
        self.widest = table[:, low].min(), table[:, high].max()
        table[fixed, LOW] = table[fixed, HIGH] = table[fixed, START]
        if not settings:
            return table
        if table[:, WIDTH].min() <= 0 or (
            self.kind == "shapesys" and table[:, AUXILIARY].min() < 0
        ):
            raise ScoreQuantError(f"{where} has a constraint of no width or a negative count")
        for start, low, high in table[:, :CONSTRAINT].tolist():
            if not low <= start <= high:
                raise ScoreQuantError(
                    f"{where} starts at {start:g}, outside its bounds [{low:g}, {high:g}]; "
                    "change its inits or its bounds"
                )
        if "sigmas" in settings or "factors" in settings:
            relative = table[:, WIDTH] ** (2 if "sigmas" in settings else -1)
            self.sums = np.array([self.sums[0], self.sums[0] ** 2 * relative[: self.sums.shape[1]]])
        return table


_NO_SUMS: Floats = np.zeros((2, 0))


def _place(channel: str, sample: str, modifier: str) -> str:
    return f"channel {channel!r}, sample {sample!r}, modifier {modifier!r}"


def parameter_sets(spec: Spec) -> dict[str, ParameterSet]:
    """Every modifier's parameters, in pyhf's order: by type, then as met in sorted channels."""
    sets: dict[str, ParameterSet] = {}
    order: dict[str, dict[str, None]] = {kind: {} for kind in KINDS}
    for channel in sorted(spec.channels):
        for sample in sorted(spec.channels[channel], key=lambda sample: sample.name):
            for name, kind, data in sorted(sample.modifiers):
                if (known := sets.get(name)) is None:
                    known = sets[name] = ParameterSet(kind, _place(channel, sample.name, name))
                elif known.kind != kind and {kind, known.kind} != {"normsys", "histosys"}:
                    raise ScoreQuantError(
                        f"{_place(channel, sample.name, name)} is a {kind}, but a {known.kind} in "
                        f"{known.where}; rename one"
                    )
                order[kind][name] = None
                if kind in PER_BIN:
                    known.cover(channel, sample, data, name)
    order["staterror"] = dict.fromkeys(sorted(order["staterror"]))
    return {name: sets[name] for names in order.values() for name in names}


class _Template(NamedTuple):
    group: int
    contents: Floats
    errors: Floats
    linear: list[int]
    exponential: list[tuple[int, float, float]]
    shapes: list[int]
    bin_factors: list[list[int]]


class _Channel(NamedTuple):
    parameters: list[int]
    templates: list[_Template]
    groups: list[tuple[int, ...]]
    own: list[tuple[Floats, Floats]]
    counts: Floats


class Layout:
    """One measurement's likelihood.

    The core's *points* list the shared parameters, then the own factors of each channel.

    Attributes
    ----------
    names, table
        Every parameter, in pyhf's order.
    places
        Where each of those is in a point.
    shared
        The parameters that come first in a point, by their positions in ``names``.
    """

    def __init__(
        self, spec: Spec, measurement: Mapping[str, Any], keep: Collection[str] = ()
    ) -> None:
        """The modifiers of ``keep`` count as shared, as that of the parameter of interest does."""
        config, self.sets = measurement["config"], parameter_sets(spec)
        settings = {entry["name"]: entry for entry in config["parameters"]}
        self._firsts, names, rows = {}, list[str](), list[Any]()
        for name, one in self.sets.items():
            self._firsts[name] = len(names)
            names += [f"{name}[{index}]" for index in range(one.size)] if one.offsets else [name]
            if one.offsets or one.kind == "lumi" or name in settings:
                where = f"measurement {measurement['name']!r}, parameter {name!r}"
                rows += one.table(settings.get(name, {}), where).tolist()
            else:
                rows.append(DEFAULTS[one.kind])
        self.channels = {name: len(spec.observations[name]) for name in spec.channels}
        self.names: Names = tuple(names)
        self.table: Floats = np.array(rows, dtype=np.float64).reshape(-1, 6)

        self._shared_firsts, order = {}, list[int]()
        for name, one in self.sets.items():
            if one.is_shared or name == config["poi"] or name in keep:
                self._shared_firsts[name] = len(order)
                order += range(self._firsts[name], self._firsts[name] + one.size)
        if len(order) > MAX_SHARED_PARAMETERS:
            raise ScoreQuantError(
                f"the workspace has {len(order):,} shared parameters, past the limit of "
                f"{MAX_SHARED_PARAMETERS:,}; prune or combine some"
            )
        self.shared: Labels = np.array(order, dtype=np.int64)
        channels = [
            self._channel(name, samples, spec.observations[name], order)
            for name, samples in spec.channels.items()
        ]
        self.places: Labels = np.argsort(order)
        self.core = _core.BinnedLikelihood(self.table[self.shared], channels)

        poi = config["poi"]
        if poi and (poi not in self.sets or self.sets[poi].size != 1):
            raise ScoreQuantError(
                f"measurement {measurement['name']!r} has the poi {poi!r}, which is not a modifier "
                "with one parameter; name a normfactor of the model"
            )
        self.interest: int | None = self._shared_firsts.get(poi)

    def point(self, parameters: Floats) -> Floats:
        """The point that holds these values, which are in pyhf's order."""
        point = np.empty(len(self.names))
        point[self.places] = parameters
        return point

    def name_bin(self, index: int) -> str:
        """Mention a bin, counted through all channels, in a message."""
        for name, size in self.channels.items():
            if index < size:
                return f"bin {index} of channel {name!r}"
            index -= size
        raise IndexError(index)

    def _channel(
        self, channel: str, samples: list[SampleSpec], counts: Floats, order: list[int]
    ) -> _Channel:
        """Describe a channel to the core, and append its own factors to ``order``."""
        sets, firsts, n_bins = self.sets, self._shared_firsts, len(counts)
        used = dict.fromkeys(modifier.name for sample in samples for modifier in sample.modifiers)
        own = [name for name in used if name not in firsts]
        parameters, slots = list[int](), {}
        for name in sorted(used.keys() & firsts.keys(), key=firsts.__getitem__):
            slots[name], offsets = len(parameters), sets[name].offsets
            first = firsts[name] + offsets.get(channel, 0)
            parameters += range(first, first + (n_bins if offsets else 1))

        groups: dict[tuple[int, ...], int] = defaultdict(lambda: len(groups))
        templates = []
        for sample in samples:
            members, parts = [], _Template(0, sample.contents, sample.errors, [], [], [], [])
            for name, kind, data in sample.modifiers:
                if kind == "normsys":
                    parts.exponential.append((slots[name], data[0], data[1]))
                elif kind == "histosys":
                    parts.shapes.append(slots[name])
                elif kind not in PER_BIN:
                    parts.linear.append(slots[name])
                elif name in slots:
                    parts.bin_factors.append([*range(slots[name], slots[name] + n_bins)])
                else:
                    members.append(own.index(name))
            templates.append(_Template(groups[tuple(sorted(members))], *parts[1:]))

        factors = []
        for name in own:
            offset = sets[name].offsets[channel]
            first = self._firsts[name] + offset
            order += range(first, first + n_bins)
            table = self.table[first : first + n_bins]
            pattern = [1.0, *sets[name].widest, table[0, CONSTRAINT], 1, 1]
            pattern[START] = min(max(1.0, pattern[LOW]), pattern[HIGH])
            sums = sets[name].sums[:, offset : offset + n_bins]
            factors.append((np.concatenate([table, [pattern]]), sums))
        return _Channel(parameters, templates, list(groups), factors, counts)
