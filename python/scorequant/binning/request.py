"""The arguments of `rebin`, checked and put as the core reads them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

from .. import _core
from .._base.arguments import read_integer
from .._base.errors import ScoreQuantError
from .._base.threads import Call
from ..limits import MAX_REBIN_RUNS, MAX_WORKSPACE_BINS
from ..workspace import Workspace
from ..workspace.inference import interest_of
from .settings import Floors, read_floors, read_number

Goal = Literal["sigma", "significance", "limit"]


def hypotheses(models: Sequence[Workspace]) -> list[tuple[_core.BinnedLikelihood, int]]:
    """Each model's likelihood, with the first one's order of channels, and its interest."""

    def ordered(model: Workspace) -> Workspace:
        if list(model.channels) == list(models[0].channels):
            return model
        channels = {name: model._spec.channels[name] for name in models[0].channels}
        return Workspace(model._spec._replace(channels=channels), measurement=model.measurement)

    return [(model._core, interest_of(model._layout)[0]) for model in map(ordered, models)]


@dataclass(frozen=True)
class Request:
    """What is asked of some models with the same bins. Lists are by channel."""

    models: Sequence[Workspace]
    goal: Goal
    floors: Floors
    budget: int | None
    most_by_channel: list[int | None]
    keep: list[bool]
    tolerance: float | None
    denoise: bool

    def figures(self, models: Sequence[Workspace], call: Call) -> list[float]:
        """The goal's figure for each of ``models``."""
        return _core.rebin_figures(hypotheses(models), self, call)

    def ratio(self, figure: Any, best: Any) -> Any:
        """How many times worse a figure is than a better one."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.divide(*((best, figure) if self.goal == "significance" else (figure, best)))


def _read_models(model: Any) -> list[Workspace]:
    sources = model if isinstance(model, list | tuple) else [model]
    models = [one if isinstance(one, Workspace) else Workspace(one) for one in sources]
    if not models:
        raise ScoreQuantError("model is an empty list; give at least one workspace")
    for place, other in enumerate(models[1:], 1):
        for name in {**models[0].channels, **other.channels}:
            sizes = [one.channels.get(name, 0) for one in (other, models[0])]
            edges = [one.edges[name] for one in (other, models[0]) if name in one.edges]
            if sizes[0] != sizes[1] or (edges and not np.allclose(edges[0], edges[-1], 1e-9, 0)):
                raise ScoreQuantError(
                    f"channel {name!r} has other bins in model[{place}] ({sizes[0]}) than in "
                    f"model[0] ({sizes[1]}); one binning needs the same fine bins in all"
                )
    return models


def read_request(
    model: Any, n_bins: Any, goal: Any, floors: Any, tolerance: Any, denoise: Any, keep: Any
) -> Request:
    """Check the arguments of `rebin`."""
    if not isinstance(goal, str) or goal not in get_args(Goal):
        raise ScoreQuantError(f"goal must be 'sigma', 'significance' or 'limit', not {goal!r}")
    if not isinstance(denoise, bool | np.bool_):
        raise ScoreQuantError(f"denoise must be True or False, not {denoise!r}")
    floors, tolerance = read_floors(floors), read_number(tolerance, "tolerance")
    models, by_channel = _read_models(model), isinstance(n_bins, Mapping)
    channels, counts = models[0].channels, dict(n_bins) if by_channel else {}
    kept = list(keep) if np.iterable(keep) and not isinstance(keep, str) else [keep]
    for argument, names in (("n_bins", counts), ("keep", kept)):
        if unknown := [name for name in names if name not in list(channels)]:
            raise ScoreQuantError(
                f"{argument} names channel {unknown[0]!r}; the channels are {list(channels)}"
            )
    for name, count in counts.items():
        counts[name] = read_integer(count, f"n_bins[{name!r}]", 1, MAX_WORKSPACE_BINS)
        if name in kept and count < channels[name]:
            raise ScoreQuantError(
                f"n_bins gives channel {name!r} {count} bins, but keep leaves it its "
                f"{channels[name]}; drop it from one of them"
            )
    keeps = [name in kept or (by_channel and name not in counts) for name in channels]
    sizes = [size for size, keep in zip(channels.values(), keeps, strict=True) if not keep]
    if (runs := sum(size * (size + 1) // 2 for size in sizes)) > MAX_REBIN_RUNS:
        raise ScoreQuantError(
            f"the channels have {runs:,} runs of neighbouring bins, past the limit of "
            f"{MAX_REBIN_RUNS:,}; thin the finest with Workspace.merged, or list it in keep"
        )
    is_total = n_bins is not None and not by_channel
    return Request(
        models,
        goal,  # type: ignore[arg-type]
        floors,
        budget=read_integer(n_bins, "n_bins", 0, MAX_WORKSPACE_BINS) if is_total else None,
        most_by_channel=[counts.get(name) for name in channels],
        keep=keeps,
        tolerance=tolerance if n_bins is None else None,
        denoise=bool(denoise),
    )
