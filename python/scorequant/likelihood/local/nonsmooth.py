"""Maxima that derivatives cannot find: against an undeclared wall of -inf, or on a kink."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ..options import OPTIONS
from ..space import Constraint
from ..types import Floats
from .ascent import ascend
from .problem import Active, Problem, Solution
from .steps import solve_step


def along_walls(problem: Problem, stuck: Solution) -> Solution:
    """Survey each wall that blocks the ascent, and go on with it as a linear constraint."""
    fenced, solution = problem, stuck
    for _ in range(problem.free.size + 2):
        if solution.converged or solution.blocked is None:
            break
        z = solution.x[problem.free]
        if (wall := _survey(fenced, z, solution.blocked)) is not None:
            fenced = fenced.requiring(wall)
        start, value = fenced.enter(z)
        if math.isinf(value):
            break
        before, solution = solution.value, ascend(fenced, start, value, effort=2)
        if solution.value < before + OPTIONS.equal and wall is None:
            break
    if solution.value < stuck.value - OPTIONS.equal:
        return stuck
    declared, z = problem.is_equality.size, solution.x[problem.free]
    walls, converged = [], solution.converged
    found = fenced.constraints[len(problem.constraints) :]
    for wall, multiplier in zip(found, solution.multipliers[declared:], strict=False):
        if multiplier > 0 and wall.matrix is not None:
            normal = wall.matrix[0, problem.free] * problem.unit
            beyond = problem.clip(z - 1e-7 * problem.unit * normal / np.linalg.norm(normal))
            converged &= math.isinf(problem.value(beyond))  # else the wall curves away
            walls.append(Active(wall.labels[0], -float(multiplier)))
    solution.converged, solution.multipliers = converged, solution.multipliers[:declared]
    return replace(solution, walls=tuple(walls), smooth=not walls)


def _distance(problem: Problem, z: Floats, direction: Floats) -> float:
    """The share of ``direction`` that can be travelled before the likelihood stops being finite."""
    if not problem.in_bounds(z + direction) or math.isfinite(problem.value(z + direction)):
        return math.inf
    inside, outside = 0.0, 1.0
    for _ in range(42):
        middle = (inside + outside) / 2
        if math.isfinite(problem.value(z + middle * direction)):
            inside = middle
        else:
            outside = middle
    return inside


def _survey(problem: Problem, z: Floats, blocked: Floats) -> Constraint | None:
    """The plane through the points where the axes from a spot beside the wall meet it."""
    unit = problem.unit
    limits = problem.limits(z)
    margin = 1e-2 * unit  # stand clear of known limits, so that only the new wall is in sight
    slack = limits.slack - np.abs(limits.jacobian) @ margin * ~limits.is_equality
    clear = limits._replace(down=limits.down + margin, up=limits.up - margin, slack=slack)
    if (shift := solve_step(np.zeros(z.size), np.diag(unit**-2.0), clear)) is None:
        return None
    ahead = blocked / np.linalg.norm(blocked / unit)
    for back in (1e-3, 1e-2, 0.1, 1.0):
        spot = problem.clip(z + shift.direction - back * ahead)
        if math.isfinite(problem.value(spot)):
            break
    else:
        return None
    ray = problem.clip(spot + 2 * (blocked + back * ahead) + 0.1 * ahead) - spot
    if math.isinf(share := _distance(problem, spot, ray)):
        return None
    spot = spot + share * ray - 1e-6 * ahead
    normal = np.zeros(problem.template.size)
    for index, axis in zip(problem.free, np.diag(5e-3 * unit), strict=True):
        for side in (axis, -axis):
            if 0 < (share := _distance(problem, spot, side)) < math.inf:
                normal[index] = -1 / (share * side.sum())
                break
    if not normal.any():
        return None
    scale, origin = np.abs(normal).max(), problem.full(spot)
    names = ", ".join(problem.likelihood.names[i] for i in np.flatnonzero(normal))
    return Constraint(
        values=lambda x: np.array([(1 - 1e-4 + normal @ (x - origin)) / scale]),
        is_equality=np.array([False]),
        labels=(f"the edge of the likelihood's domain in {names}",),
        matrix=normal[None] / scale,
    )


def direct_search(problem: Problem, stuck: Solution) -> Solution:
    """Nelder-Mead from fresh simplices, until three in a row find nothing better."""
    from scipy.optimize import minimize

    n = problem.free.size
    if n > OPTIONS.max_simplex or stuck.value > OPTIONS.unbounded:
        return stuck
    rng = np.random.default_rng(0)
    z, value = stuck.x[problem.free], stuck.value
    tolerance = max(OPTIONS.tolerance / 10, OPTIONS.noise_factor * problem.surface.noise(value))
    basis = np.diag(problem.unit)

    def loss(offset: Floats) -> float:
        allowed, height = problem.enter(wanted := z + basis @ offset)
        return float(np.linalg.norm((wanted - allowed) / problem.unit)) - height

    settings: Any = {"xatol": 1e-6, "fatol": tolerance / 10, "maxfev": 400 * n, "adaptive": n > 2}
    n_idle = n_calls = 0
    for attempt in range(12 + 6 * n):
        edges = np.linalg.qr(rng.normal(size=(n, n)))[0] * 10.0 ** -(attempt % 3)
        settings["initial_simplex"] = np.vstack([np.zeros(n), edges])
        found = minimize(loss, np.zeros(n), method="Nelder-Mead", options=settings)
        n_idle = 0 if -found.fun > value + tolerance else n_idle + 1
        if -found.fun > value:
            z, value = problem.enter(z + basis @ found.x)
        n_calls += found.nfev
        if n_idle == 3 or n_calls > 1000 * n * (n + 1) // 2 or value > stuck.value + 1e6:
            break
    multipliers = np.zeros(problem.is_equality.size)
    converged = n_idle == 3 and not _is_pole(problem, z, value)
    return Solution(problem.full(z), value, converged, None, multipliers, np.zeros(n), smooth=False)


def _is_pole(problem: Problem, z: Floats, value: float) -> bool:
    """Whether only rounding has stopped the climb, as where a variance collapses on one point."""
    if (np.abs(z) > 1e12 * np.maximum(problem.unit, np.abs(problem.anchor))).any():
        return True
    for axis in np.diag(1e-8 * problem.reach(z)):
        sides = [problem.value(problem.clip(z + side * axis)) for side in (1, -1)]
        if max(sides) < value - 0.1:
            return True
    return False
