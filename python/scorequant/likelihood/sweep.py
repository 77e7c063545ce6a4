"""Holding a model's swept parameter at one step after another, out to its limits."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from .local.ascent import ascend
from .local.problem import Problem, Solution, Sweep
from .options import OPTIONS
from .types import Floats


def runs_away(near: float, nearer: float, last: float, span: float) -> int:
    """The sign of a quantity's drift over three stages of an approach, or 0 if it settles."""
    first, second = nearer - near, last - nearer
    keeps_going = abs(second) > OPTIONS.drift * abs(first) > OPTIONS.loading * span
    return int(math.copysign(1, first)) if keeps_going and first * second > 0 else 0


def follow(
    problem: Problem, sweep: Sweep, x: Floats, side: int, floor: float, last: float = math.inf
) -> tuple[list[Solution], Solution | None]:
    """The maxima at each step from ``x`` on, and their limit if they reach it.

    It stops early after ``last``, or where the profile can no longer recover to ``floor``.
    """
    index, path, places = sweep.index, list[Solution](), [x]
    values = np.concatenate([-sweep.steps[::-1], [0.0], sweep.steps])
    hopes = np.concatenate([np.full(sweep.steps.size + 1, np.inf), sweep.recovery])
    for value, hope in zip(values.tolist(), hopes.tolist(), strict=True):
        if value < side * x[index]:
            continue
        if value > last:
            return path, None
        held, guesses = problem.holding(index, side * value), places[-1:]
        if len(places) > 1:
            a, b, c = sweep.straighten(np.array([*(p[index] for p in places[-2:]), side * value]))
            guesses.append(places[-1] + (places[-1] - places[-2]) * (c - b) / (b - a))
        z, height = max((held.enter(guess[held.free]) for guess in guesses), key=lambda e: e[1])
        if math.isinf(height):
            return path, None
        path.append(ascend(held, z, height, effort=1))
        places = [*(p for p in places if p[index] != side * value), path[-1].x]
        gains = np.diff([stage.value for stage in path[-3:]]).tolist()
        is_beyond = value > sweep.far and len(places) > 2 and len(path) > 1
        if is_beyond and abs(gains[-1]) < problem.margin(path[-1]):
            break
        if is_beyond and len(gains) == 2 and 0 < gains[1] < gains[0] / 2:
            hope = min(hope, 3 * gains[1])  # it has begun to converge
        if path[-1].value + hope < floor:
            return path, None
    return path, _limit(problem, sweep, places, path[-1], side) if len(places) > 2 else None


def _limit(
    problem: Problem, sweep: Sweep, places: list[Floats], last: Solution, side: int
) -> Solution:
    spans = OPTIONS.reach * problem.surface.unit
    near, nearer, _ = places[-3:]
    signs = {i: runs_away(near[i], nearer[i], last.x[i], spans[i]) for i in problem.free.tolist()}
    signs[sweep.index] = side
    return Solution(
        last.x,
        last.value,
        converged=True,
        multipliers=last.multipliers,
        push=np.zeros(problem.free.size),
        score=last.score,
        examined=True,
        diverging={i: sign * math.inf for i, sign in signs.items() if sign},
        approach=(_mildest(sweep, places, last.x), *places[-3:-1]),
    )


def sweep_from(
    problem: Problem,
    sweep: Sweep,
    origin: Solution,
    floor: float,
    span: tuple[float, float] = (-math.inf, math.inf),
) -> tuple[list[Solution], list[Solution], list[Solution]]:
    """Sweep both ways within ``span``: the path, its limits, and an ascent from each new peak."""
    x = origin.interior
    (down, low), (up, high) = (
        follow(problem, sweep, x, side, floor, side * end)
        for side, end in zip((-1, 1), span, strict=True)
    )
    if down and up and down[0].x[sweep.index] == up[0].x[sweep.index]:
        path = [*down[::-1], *up[1:]]
    else:
        path = [*down[::-1], *([origin] if x is origin.x else []), *up]
    heights = [-math.inf, *(stage.value for stage in path), -math.inf]
    peaks = []
    for k, stage in enumerate(path):
        equal = problem.margin(stage)
        falls = [height < stage.value - equal for height in (heights[k], heights[k + 2])]
        if stage is origin or not any(falls):
            continue
        # If the way uphill leads to a lower neighbour, a peak lies between them.
        uphill = int(problem.likelihood.gradient(stage.x)[sweep.index] > 0)
        is_tail = k == uphill * (len(path) - 1) and sweep.is_far(stage.x)
        limit = (low, high)[int(stage.x[sweep.index] > 0)]
        is_tail |= limit is not None and abs(limit.value - stage.value) < 10 * equal
        if (falls[uphill] or all(falls)) and not is_tail and stage.value > floor - OPTIONS.rival:
            peaks.append(climb_peak(problem, sweep, stage, [one.x for one in path]))
    for stages, limit in ((down, low), (up, high)):
        if limit is not None and is_supremum(problem, stages, limit):
            peaks.append(limit)
    return [*down, *up], [limit for limit in (low, high) if limit is not None], peaks


def climb_peak(problem: Problem, sweep: Sweep, stage: Solution, places: list[Floats]) -> Solution:
    """Release the swept parameter, as far as its next step."""
    size = next((s for s in sweep.steps if s > abs(stage.x[sweep.index])), sweep.steps[-1])
    confined = problem.confined(max(size, sweep.far))
    peak = ascend(confined, stage.x[problem.free], stage.value, effort=2)
    if sweep.is_far(peak.x):  # merely stiff, which the probes would take for irregular
        peak.converged = peak.examined = True
        peak.approach = (_mildest(sweep, places, peak.x),)
    return peak


def _mildest(sweep: Sweep, places: list[Floats], last: Floats) -> Floats:
    """The nearest place to ``last`` from which a free ascent can start."""
    mild = [x for x in places if abs(x[sweep.index]) <= sweep.far] or places[:1]
    return min(mild, key=lambda x: abs(x[sweep.index] - last[sweep.index]))


def follow_tail(problem: Problem, sweep: Sweep, solution: Solution, floor: float) -> Solution:
    """The maximum beyond where an ascent was confined; unconverged if that is below ``floor``."""
    side = 1 if solution.x[sweep.index] > 0 else -1
    path, limit = follow(problem, sweep, solution.x, side, max(solution.value, floor))
    if limit and all(abs(limit.value - s.value) < 10 * problem.margin(limit) for s in path):
        path = follow(problem, sweep, solution.x, -side, -math.inf, 0.0)[0][::-1] + path  # a ridge?
    best = max([*path, solution], key=lambda stage: stage.value)
    is_highest = limit and limit.value > best.value - 10 * problem.margin(limit)
    if limit and is_highest and is_supremum(problem, path, limit):
        return limit
    if limit is None and best.value < floor:
        return replace(solution, converged=False)
    return climb_peak(problem, sweep, best, [solution.x])


def is_supremum(problem: Problem, path: list[Solution], limit: Solution) -> bool:
    """Whether the last visible change along a path is a rise to its limit."""
    gaps = [limit.value - stage.value for stage in path]
    return next((gap > 0 for gap in gaps[::-1] if abs(gap) > 10 * problem.margin(limit)), False)
