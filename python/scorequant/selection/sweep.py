"""Holding the response effect at one step after another, out to its limits."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._base.arguments import Floats
from ..likelihood.diagnose import runs_away
from ..likelihood.local.ascent import ascend
from ..likelihood.local.problem import Problem, Solution, Sweep
from ..likelihood.options import OPTIONS
from ..likelihood.types import UserFunction

_Leg = tuple[list[Solution], Solution | None]  # the maxima at successive steps, and their limit


@dataclass(frozen=True)
class EffectSweep(Sweep):
    """With the effect held, these likelihoods are concave or nearly so, however stiff."""

    recovery: Floats  # the most that the profile can still rise beyond each step
    linear_in: Callable[[Any], Any] = np.asarray

    def straighten(self, values: Floats) -> Any:
        return self.linear_in(values)

    def between(self, path: list[Solution], of: UserFunction, value: float) -> list[Floats]:
        stages = [(stage.x, of(stage.x)) for stage in path if self.is_far(stage.x)]
        return [
            a + (b - a) * (value - near) / (far - near)
            for (a, near), (b, far) in itertools.pairwise(stages)
            if (value - near) * (value - far) <= 0 and abs(far) > 2 * abs(near)
            if b[self.index] / a[self.index] > 2
        ]

    def across(
        self, problem: Problem, origin: Solution, floor: float, known: Sequence[Solution] = ()
    ) -> tuple[list[Solution], list[Solution], list[Solution]]:
        x, index = origin.interior, self.index
        above = [one.diverging.get(index, one.x[index]) for one in known if one.value > floor]
        ends = (-min(above, default=0), max(above, default=0)) if known else (math.inf, math.inf)
        legs = [self._follow(problem, x, side, floor, ends[side > 0]) for side in (-1, 1)]
        (down, low), (up, high) = legs
        if down and up and down[0].x[index] == up[0].x[index]:
            path = [*down[::-1], *up[1:]]
        else:
            path = [*down[::-1], *([origin] if x is origin.x else []), *up]
        heights, peaks = [-math.inf, *(stage.value for stage in path), -math.inf], []
        for k, stage in enumerate(path):
            equal, limit = problem.margin(stage), high if stage.x[index] > 0 else low
            falls = [height < stage.value - equal for height in (heights[k], heights[k + 2])]
            is_level = limit is not None and abs(limit.value - stage.value) < 10 * equal
            if stage is origin or is_level or not any(falls) or stage.value < floor - OPTIONS.rival:
                continue
            if self.is_far(stage.x):  # where it is stiff, the slope misleads
                is_peak = all(falls) and 0 < k < len(path) - 1
            else:  # if the way uphill leads to a lower neighbour, a peak lies between them
                is_peak = all(falls) or falls[int(problem.likelihood.gradient(stage.x)[index] > 0)]
            if is_peak:
                peaks.append(self._release(problem, stage, [one.x for one in path]))
        peaks += [limit for stages, limit in legs if limit and _rises_to(problem, stages, limit)]
        return [*down, *up], [limit for limit in (low, high) if limit], peaks

    def tail(self, problem: Problem, solution: Solution, floor: float) -> Solution:
        side = 1 if solution.x[self.index] > 0 else -1
        path, limit = self._follow(problem, solution.x, side, max(solution.value, floor))
        best = max([*path, solution], key=lambda stage: stage.value)
        if limit is None and best.value < floor:
            return replace(solution, converged=False)
        if limit and limit.value > best.value - 10 * problem.margin(limit):
            if not _rises_to(problem, path, limit):  # level: only further in does a ridge show
                path = self._follow(problem, solution.x, -side, -math.inf, 0.0)[0][::-1] + path
            if _rises_to(problem, path, limit):
                return limit
        return self._release(problem, best, [solution.x])

    def _follow(
        self, problem: Problem, x: Floats, side: int, floor: float, last: float = math.inf
    ) -> _Leg:
        """Step on from ``x``, but not past ``last``, nor once ``floor`` is out of reach."""
        index, path, places = self.index, list[Solution](), [x]
        values = np.concatenate([-self.steps[::-1], [0.0], self.steps])
        hopes = np.concatenate([np.full(self.steps.size + 1, np.inf), self.recovery])
        ahead = values >= side * x[index]
        for value, hope in zip(values[ahead].tolist(), hopes[ahead].tolist(), strict=True):
            if value > last:
                return path, None
            held, guesses = problem.holding(index, side * value), places[-1:]
            if len(places) > 1:
                a, b, c = self.straighten(
                    np.array([p[index] for p in [*places[-2:], held.template]])
                )
                guesses.append(places[-1] + (places[-1] - places[-2]) * (c - b) / (b - a))
            z, height = max((held.enter(g[held.free]) for g in guesses), key=lambda e: e[1])
            if math.isinf(height):
                return path, None
            deep = floor - OPTIONS.leap if value < self.far else -math.inf
            path.append(ascend(held, z, height, effort=1, floor=deep))
            places = [*(p for p in places if p[index] != side * value), path[-1].x]
            if value > self.far and len(places) > 2:
                gain = path[-1].value - path[-2].value
                if abs(gain) < problem.margin(path[-1]):
                    break
                if len(path) > 2 and 0 < gain < (path[-2].value - path[-3].value) / 2:
                    hope = min(hope, 3 * gain)  # it has begun to converge
            if path[-1].value + hope < floor:
                return path, None
        return path, self._limit(problem, places, path[-1], side) if len(places) > 2 else None

    def _limit(self, problem: Problem, places: list[Floats], last: Solution, side: int) -> Solution:
        spans, (near, nearer, _) = OPTIONS.reach * problem.surface.unit, places[-3:]
        free, mild = problem.free.tolist(), self._mildest(places, last.x)
        signs = {i: runs_away(near[i], nearer[i], last.x[i], spans[i]) for i in free}
        return replace(
            last,
            converged=True,
            curvature=None,
            push=np.zeros(len(free)),
            examined=True,
            diverging={i: s * math.inf for i, s in (signs | {self.index: side}).items() if s},
            approach=(
                mild,
                *(x for x in places[:-3] if abs(x[self.index]) > self.far),
                near,
                nearer,
            ),
        )

    def _release(self, problem: Problem, stage: Solution, places: list[Floats]) -> Solution:
        """Climb with the effect free as far as its next step."""
        size = next((s for s in self.steps if s > abs(stage.x[self.index])), self.steps[-1])
        peak = ascend(problem.confined(size), stage.x[problem.free], stage.value, effort=2)
        if self.is_far(peak.x):  # merely stiff, which the probes would take for irregular
            peak.converged = peak.examined = True
            peak.approach = (self._mildest(places, peak.x),)
        return peak

    def _mildest(self, places: list[Floats], last: Floats) -> Floats:
        """The nearest place to ``last`` from which a free ascent can start."""
        mild = [x for x in places if abs(x[self.index]) <= self.far] or places[:1]
        return min(mild, key=lambda x: abs(x[self.index] - last[self.index]))


def _rises_to(problem: Problem, path: list[Solution], limit: Solution) -> bool:
    """Whether the last visible change along a path is a rise to its limit."""
    gaps, visible = [limit.value - stage.value for stage in path], 10 * problem.margin(limit)
    return next((gap > 0 for gap in gaps[::-1] if abs(gap) > visible), False)


def logistic_sweep(index: int, spread: float, n_missing: float) -> EffectSweep:
    """Values of psi from a slight effect to certainty, for an outcome of this spread."""
    steps = np.array([0.4, 0.9, 1.6, 3.0, 6.0, 12.0, 30.0, *np.geomspace(1e2, 1e11, 10)])
    # Only rows near the threshold can make the profile rise again, and they thin out.
    return EffectSweep(index, steps / spread, 12.0 / spread, True, 10 + n_missing / (1 + steps**2))


def correlation_sweep(index: int, n_seen: float) -> EffectSweep:
    """Values of atanh(rho). The other parameters near their limits linearly in arcsin(rho)."""
    steps = np.array([0.6, 1.2, 1.8, 2.4, 3.1, 4.0, 5.5, 7.5, 9.5, 12.0, 15.0, 19.0, 23.0])
    return EffectSweep(index, steps, 5.5, False, 10 + n_seen / np.cosh(steps), _arcsin_rho)


def _arcsin_rho(a: Any) -> Any:
    return 2 * np.arctan(np.tanh(a / 2))
