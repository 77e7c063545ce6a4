"""A workspace's best cuts beside the usual ones, under the same floors."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _core
from .._base.arguments import Floats, Labels
from .._base.display import Result, Summary, show
from .._base.errors import ScoreQuantError
from .._base.threads import Call
from ..workspace import Workspace
from ..workspace.inference import interest_of
from .rebin import TITLES, RebinResult, signal_and_background
from .request import hypotheses
from .usual import usual_cuts

OURS = "rebin"


@dataclass(frozen=True, eq=False, repr=False)
class WorkspaceComparison(Result):
    """What several binnings of one workspace give for the same goal.

    Attributes
    ----------
    found
        The result of `rebin`.
    values
        The goal's figure by name of binning, ``"rebin"`` first.
    cuts
        The cuts of each, for `Workspace.merged`.
    """

    found: RebinResult
    values: Mapping[str, float]
    cuts: Mapping[str, Mapping[str, Labels]]

    def _costs(self) -> dict[str, float]:
        ratio = self.found._request.ratio
        return {
            name: ratio(value, self.found.original_value) - 1 for name, value in self.values.items()
        }

    def summary(self) -> Summary:
        found, costs = self.found, self._costs()
        rival = min(list(costs)[1:], key=costs.__getitem__)
        others = f"fine bins: {show(found.original_value)}; {rival}: {show(self.values[rival])}"
        facts = [(TITLES[found.goal], f"{show(found.value)}  ({others})")]
        title = f"{found.n_bins} bins beside the usual binnings"
        return Summary(title, facts, found.summary().problems)

    def table(self) -> Mapping[str, Any]:
        return {
            "binning": list(self.values),
            "bins": [sum(len(ends) - 1 for ends in cuts.values()) for cuts in self.cuts.values()],
            self.found.goal: list(self.values.values()),
            "worse than the fine bins by": [f"{cost:.1%}" for cost in self._costs().values()],
        }


def _share_evenly(strips: list[dict[str, Any]], budget: int) -> list[int]:
    """One more bin for each strip in turn, while it can take one and the budget lasts."""
    counts = [strip["most"] if strip["kept"] else 1 for strip in strips]
    budget -= sum(
        count * len(strip["channels"]) for count, strip in zip(counts, strips, strict=True)
    )
    for turn in range(1, max(strip["most"] for strip in strips)):
        for place, strip in enumerate(strips):
            if counts[place] == turn < strip["most"] and len(strip["channels"]) <= budget:
                counts[place], budget = turn + 1, budget - len(strip["channels"])
    return counts


def _sums(model: Workspace) -> dict[str, Floats]:
    """Each channel's signal, its background and the variance that the background states."""
    sums, at_zero = {}, model.yields({interest_of(model._layout)[1]: 0.0})
    for name, parts in signal_and_background(model).items():
        samples = [one for one in model._spec.channels[name] if at_zero[name][one.name].any()]
        variance = sum(((one.errors**2).sum(axis=0) for one in samples), 0 * parts[0])
        sums[name] = np.array([*parts, variance])
    return sums


def compare_workspace(found: RebinResult, call: Call) -> WorkspaceComparison:
    """Give the usual binnings the same floors and budget, shared evenly among the channels."""
    if isinstance(found.workspace, list):
        raise ScoreQuantError("compare_binnings takes one workspace, not a list; compare each")
    request, model = found._request, found._request.models[0]
    strips = _core.rebin_strips(hypotheses([model]), request, call)
    names, sums = list(model.channels), _sums(model)
    by_channel = any(request.most_by_channel)
    budget = request.budget or (sum(model.channels.values()) if by_channel else found.n_bins)
    cuts: dict[str, dict[str, Labels]] = {OURS: found.cuts}
    for strip, count in zip(strips, _share_evenly(strips, budget), strict=True):
        channels = [names[place] for place in strip["channels"]]
        ours = found.cuts[channels[0]]
        widths = np.diff(model.edges.get(channels[0], np.arange(ours[-1] + 1.0)))
        total = np.sum([sums[name] for name in channels], axis=0)
        usual = usual_cuts(widths, total, strip["admitted"], 1 if strip["kept"] else count)
        for rule, ends in usual.items():
            cuts.setdefault(rule, {}).update(
                dict.fromkeys(channels, ours if strip["kept"] else ends)
            )
    cuts = {rule: {name: ends[name] for name in names} for rule, ends in cuts.items()}
    figures = request.figures([model.merged(ends) for ends in list(cuts.values())[1:]], call)
    return WorkspaceComparison(found, dict(zip(cuts, [found.value, *figures], strict=True)), cuts)
