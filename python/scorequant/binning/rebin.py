"""A binned model in a few bins, with a bound on what any others could do."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import _core
from .._base.arguments import Floats, Labels, Names, read_integer
from .._base.display import Result, Summary, show
from .._base.errors import ScoreQuantError
from .._base.threads import Call
from ..limits import MAX_WORKSPACE_BINS
from ..workspace import Workspace
from ..workspace.inference import interest_of
from .request import Goal, Request, hypotheses, read_request
from .settings import Floors

TITLES = {"sigma": "sigma", "significance": "expected significance", "limit": "expected limit"}
# A scan shows every number of bins up to about this many, and then ever wider steps.
_SCAN_POINTS = 16


def signal_and_background(model: Workspace) -> dict[str, tuple[Floats, Floats]]:
    """By channel: what a parameter of interest of one adds to each bin, and what zero leaves."""
    name = interest_of(model._layout)[1]
    one, zero = (model._core.yields(model._point({name: value})) for value in (1.0, 0.0))
    return {
        channel: ((total - background).sum(axis=0), background.sum(axis=0))
        for channel, total, background in zip(model.channels, one, zero, strict=True)
    }


@dataclass(frozen=True, eq=False, repr=False)
class RebinResult(Result):
    """The cuts that `rebin` found, and the model that they give.

    For a list of models, ``workspace`` is a list and each figure is an array.

    Attributes
    ----------
    workspace
        The model with its own templates summed between the cuts.
    cuts
        ``{channel: numbers of the old edges that stay}``, both ends included.
    edges
        The same as edges, for the channels whose edges are known.
    goal, value
        The figure that was asked for, and what ``workspace`` gives for it.
    bound
        What no binning within ``n_bins`` and the floors can beat, on the templates as given.
    gap
        The share by which ``value`` falls short of ``bound``. For a list, the share by which the
        worst of ``ratios`` may exceed the least possible.
    original_value
        The figure of the fine bins.
    denoised_value
        What to expect of these cuts without the noise of the simulation.
    ratios
        How many times worse each ``value`` is than with cuts chosen for that model alone.
    too_small
        The channels that stay one bin because even that does not meet the floors.
    """

    workspace: Any
    cuts: dict[str, Labels]
    edges: dict[str, Floats]
    goal: Goal
    value: Any
    bound: Any
    gap: float
    original_value: Any
    denoised_value: Any
    ratios: Any
    too_small: Names
    _request: Request

    @property
    def n_bins(self) -> int:
        """The bins of all channels."""
        return sum(len(cuts) - 1 for cuts in self.cuts.values())

    def scan(
        self,
        n_bins: Iterable[int] | None = None,
        *,
        n_threads: int | None = None,
        progress: bool | None = None,
    ) -> list["RebinResult"]:
        """Rebin the same models for each total of ``n_bins``: by default, up to twice this one.

        The results are in rising order, and start with the first total that is enough for a fit.
        """
        request = self._request
        if n_bins is None:
            sizes = request.models[0].channels.values()
            fewest = sum(
                size if kept else 1 for size, kept in zip(sizes, request.keep, strict=True)
            )
            spread = np.geomspace(1, min(2 * self.n_bins, sum(sizes)) - fewest + 1, _SCAN_POINTS)
            n_bins = sorted({self.n_bins, *(fewest - 1 + spread.round().astype(int)).tolist()})
        budgets = sorted(read_integer(count, "n_bins", 1, MAX_WORKSPACE_BINS) for count in n_bins)
        request = replace(request, most_by_channel=[None] * len(request.keep), tolerance=None)
        results = []
        with Call("scan", n_threads, progress) as call:
            for done, budget in enumerate(budgets):
                call.stage(done / len(budgets), (done + 1) / len(budgets))
                try:
                    results.append(solve(replace(request, budget=budget), self._is_list, call))
                except ScoreQuantError:
                    if results or budget == budgets[-1]:
                        raise
        return results

    @property
    def _is_list(self) -> bool:
        return isinstance(self.workspace, list)

    def summary(self) -> Summary:
        request = self._request
        before = sum(request.models[0].channels.values())
        facts: list[tuple[str, object]] = [
            (TITLES[self.goal], self.value),
            (f"with the {before} fine bins", self.original_value),
            ("no binning beats", self.bound),
            ("gap", f"{self.gap:.2%}"),
        ]
        if not np.array_equal(self.denoised_value, self.value):
            facts.insert(1, ("without the simulation's noise", self.denoised_value))
        if self._is_list:
            facts.insert(-1, ("ratio to each one's own best", self.ratios))
        problems = [
            f"Channel {name!r} is too small for the floors, so it stays one bin. Simulate more "
            "events, or lower the floors."
            for name in self.too_small
        ]
        title = f"{self.n_bins} bins in {len(self.cuts)} channel{'s' * (len(self.cuts) > 1)}"
        return Summary(
            title + f", for {len(request.models)} models" * self._is_list, facts, problems
        )

    def table(self) -> Mapping[str, Any]:
        expected = [
            *map(signal_and_background, self.workspace if self._is_list else [self.workspace])
        ]
        return {
            "channel": list(self.cuts),
            "before": [int(cuts[-1]) for cuts in self.cuts.values()],
            "after": [len(cuts) - 1 for cuts in self.cuts.values()],
            "least background": [
                float(min(one[name][1].min() for one in expected)) for name in self.cuts
            ],
            "edges": [show(self.edges.get(name, cuts)) for name, cuts in self.cuts.items()],
        }


def _require_background(request: Request) -> None:
    """Refuse signal on no background that no cuts can merge away: its significance is infinite."""
    for model in request.models:
        parts = signal_and_background(model)
        for name, kept in zip(request.models[0].channels, request.keep, strict=True):
            signal, background = (part if kept else part.sum() for part in parts[name])
            if np.any((background <= 0) & (signal + background > 0)):
                raise ScoreQuantError(
                    f"{'a bin of kept ' * kept}channel {name!r} expects signal but no background, "
                    "so the significance is infinite; give it some, or choose another goal"
                )


def solve(request: Request, is_list: bool, call: Call) -> RebinResult:
    """Find the cuts, and take their figures from the merged models themselves."""
    found = _core.rebin(hypotheses(request.models), request, call)
    names = request.models[0].channels
    cuts = {name: np.array(ends) for name, ends in zip(names, found["cuts"], strict=True)}
    merged = [model.merged(cuts) for model in request.models]
    values = np.array(request.figures(merged, call))
    denoised = np.array(found["denoised"], dtype=np.float64)
    ratios = request.ratio(values, found["alone"]) if len(merged) > 1 else np.ones(1)
    # The two routes to a figure differ by rounding, which must not put a value past its bound.
    bounds = np.where(request.ratio(values, found["bound"]) < 1, values, found["bound"])
    gap = (
        ratios.max() / found["least_ratio"] if len(merged) > 1 else request.ratio(values, bounds)[0]
    )

    def each(figures: Any) -> Any:
        return np.array(figures) if is_list else float(figures[0])

    return RebinResult(
        workspace=merged if is_list else merged[0],
        cuts=cuts,
        edges={name: edges.copy() for model in merged for name, edges in model.edges.items()},
        goal=request.goal,
        value=each(values),
        bound=each(bounds),
        gap=max(float(gap) - 1, 0.0),
        original_value=each(found["original"]),
        denoised_value=each(np.where(np.isnan(denoised), values, denoised)),
        ratios=each(ratios),
        too_small=tuple(
            name for name, small in zip(names, found["too_small"], strict=True) if small
        ),
        _request=request,
    )


def rebin(
    model: Any,
    *,
    n_bins: int | Mapping[str, int] | None = None,
    goal: Goal = "sigma",
    floors: Floors | None = None,
    tolerance: float = 0.01,
    denoise: bool = True,
    keep: Collection[str] = (),
    n_threads: int | None = None,
    progress: bool | None = None,
) -> RebinResult:
    """Merge the fine bins of all channels into the few that serve the fit best.

    Every nuisance is profiled across channels. Channels that share a ``shapefactor`` are cut alike.

    Parameters
    ----------
    model
        A `Workspace`, or anything that it takes. A list of them with the same bins, such as a mass
        scan, gets one binning, with the least worst ratio to each one's own best.
    n_bins
        The most bins over all channels, those of ``keep`` included. ``{channel: count}`` limits
        each, and leaves other channels alone. None asks for the fewest bins that come within
        ``tolerance`` of the best that the floors allow.
    goal
        ``"sigma"`` of the parameter of interest, the expected ``"significance"``, or the expected
        95% CLs ``"limit"``, each as `Workspace.sensitivity` gives it.
    floors
        The least that each bin must hold. By default that is 10 effective simulated events and one
        expected event: in all for sigma, and of background for the other goals. The background is
        the yield with the parameter of interest at zero, and ``rows`` counts fine bins.
    tolerance
        A share of the goal's figure.
    denoise
        Choose the cuts on smoothed templates, so that they do not follow the noise of the
        simulation. A sample with no ``staterror`` or ``shapesys`` counts as exact.
    keep
        Channels to leave as they are.
    n_threads, progress
        As for `optimize_partition`.
    """
    with Call("rebin", n_threads, progress) as call:
        request = read_request(model, n_bins, goal, floors, tolerance, denoise, keep)
        if goal == "significance":
            _require_background(request)
        return solve(request, isinstance(model, list | tuple), call)
