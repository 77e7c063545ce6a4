"""Starting points for the search for other maxima."""

from __future__ import annotations

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

import numpy as np

from .ascent import ascend
from .problem import Problem, Solution
from .steps import whitening
from .types import Floats

AGREEMENT = 1e-4  # starts that end this close in log likelihood have found the same height


@dataclass(frozen=True)
class Sweep:
    """A parameter in which a model's maxima are known to differ, to be profiled in search of them.

    It is held at plus and minus each of ``steps``, outwards from zero, until the profile lies
    further below the highest point than it could climb back from there (``recovery``).
    """

    index: int
    steps: Floats
    recovery: Floats


@dataclass
class Search:
    """How hard to look for other maxima. Each count includes the warm start."""

    n_joint: int
    n_end: int
    n_point: int
    rng: np.random.Generator
    n_threads: int = 1
    sweep: Sweep | None = None
    n_drawn: int = field(default=0, init=False)

    @property
    def is_global(self) -> bool:
        return self.n_joint > 1 or self.sweep is not None


def scatter(problem: Problem, around: Solution, count: int, search: Search) -> list[Floats]:
    """Starts other than ``around``: peaks along the axes, then random ones at several ranges."""
    if count < 1 or not problem.free.size:
        return []
    z = around.tame[problem.free]
    starts = _axis_peaks(problem, z)[: count // 2] if count > 2 else []
    curvature = np.diag(problem.unit**-2.0) if around.curvature is None else around.curvature
    reach = problem.reach(z)
    basis = whitening(curvature + np.diag(reach**-2.0))
    is_boxed = np.isfinite(problem.high - problem.low)
    while len(starts) < count:
        kind, search.n_drawn = search.n_drawn % 5, search.n_drawn + 1
        normal, uniform = search.rng.normal(size=z.size), search.rng.uniform(size=z.size)
        if kind % 2:  # on the scale of the values themselves, which can change their signs
            offset = 1.5 * normal * np.maximum(reach, np.abs(z - problem.anchor))
            offset = np.where(
                is_boxed, problem.low + uniform * (problem.high - problem.low) - z, offset
            )
        else:
            offset = (10, 4, 30)[kind // 2] * basis @ normal
        for trial in (z + offset, z - offset)[: count - len(starts)]:
            edge = problem.clip(trial)
            starts.append(np.where(edge == trial, trial, z + (0.3 + 0.69 * uniform) * (edge - z)))
    return [problem.full(start) for start in starts]


def _axis_peaks(problem: Problem, z: Floats) -> list[Floats]:
    """Other local peaks on the lines through ``z``, highest first, narrow ones included."""
    peaks: list[tuple[float, Floats]] = []
    for k, (low, high, unit) in enumerate(
        zip(problem.low, problem.high, problem.unit, strict=True)
    ):
        far = max(100 * unit, 4 * abs(z[k]), 4 * abs(z[k] - problem.anchor[k]))
        offsets = np.geomspace(2 * unit, far, 16)
        places = np.concatenate([z[k] - offsets, z[k] + offsets])
        if math.isfinite(high - low):
            places = np.append(places, np.linspace(low, high, 34))
        places = np.unique(np.append(places[(places > low) & (places < high)], z[k]))
        trials = np.tile(z, (places.size, 1))
        trials[:, k] = places
        allowed = [problem.restore(trial) for trial in trials]
        values = np.array([-np.inf if a is None else problem.value(a) for a in allowed])
        padded = np.pad(values, 1, constant_values=-np.inf)
        is_peak = (values > padded[:-2] + 1e-6) & (values > padded[2:] + 1e-6) & (places != z[k])
        peaks += [(values[j], trials[j]) for j in np.flatnonzero(is_peak)]
    return [trial for _, trial in sorted(peaks, key=lambda peak: -peak[0])]


def climb_from(
    problem: Problem, starts: Sequence[Floats], around: Solution, search: Search, warm: bool = False
) -> list[Solution]:
    """Ascend from each start, to modest accuracy. One with no finite value nears ``around``.

    ``warm`` starts borrow the curvature of ``around``, which saves measuring their own.
    """
    is_regular = around.converged and around.smooth and not (around.delicate or around.diverging)
    home, known = around.tame[problem.free], around if is_regular else None
    guide = around if warm and is_regular else replace(around, curvature=None)

    def climb(start: Floats) -> Solution | None:
        with np.errstate(all="ignore"):
            for share in (1.0, 0.5, 0.2, 0.05):
                z = problem.restore(home + share * (start[problem.free] - home))
                if z is not None and math.isfinite(value := problem.value(z)):
                    return ascend(problem, z, value, guide, AGREEMENT / 100, effort=1, known=known)
        return None

    if search.n_threads == 1 or len(starts) < 2:
        return [solution for solution in map(climb, starts) if solution is not None]
    with ThreadPoolExecutor(search.n_threads) as pool:
        try:
            return [solution for solution in pool.map(climb, starts) if solution is not None]
        except BaseException:
            problem.likelihood.cancelled = True
            raise
