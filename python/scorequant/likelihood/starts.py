"""Starting points for the search for other maxima, and the ascents from them."""

import itertools
import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from .local.ascent import ascend
from .local.problem import Problem, Solution
from .local.steps import whitening
from .options import OPTIONS
from .types import Floats


@dataclass
class Search:
    """How hard to look for other maxima."""

    n_starts: int | None  # the user's count for the fit and for every point
    n_random: int  # without that, the most random starts in a round
    rng: np.random.Generator
    n_threads: int
    n_drawn: int = 0

    @property
    def is_global(self) -> bool:
        return self.n_starts != 1

    def count(self, wanted: int) -> int:
        """How many random starts to make where the default would make ``wanted``."""
        return min(wanted, self.n_random) if self.n_starts is None else self.n_starts - 1


def scatter(problem: Problem, around: Solution, count: int, search: Search) -> list[Floats]:
    """Starts other than ``around``: peaks along the axes, then random ones at several ranges."""
    if count < 1 or not problem.free.size:
        return []
    z = around.interior[problem.free]
    starts = _axis_peaks(problem, z)[: count // 2] if count > 2 else []
    reach = problem.reach(z)
    basis = whitening(problem.curvature_of(around) + np.diag(reach**-2.0))
    is_boxed = np.isfinite(problem.high - problem.low)
    while len(starts) < count:
        kind, search.n_drawn = search.n_drawn % (2 * len(OPTIONS.spreads) - 1), search.n_drawn + 1
        normal, uniform = search.rng.normal(size=z.size), search.rng.uniform(size=z.size)
        if kind % 2:  # on the scale of the values themselves, which can change their signs
            offset = 1.5 * normal * np.maximum(reach, np.abs(z - problem.anchor))
            anywhere = problem.low + uniform * (problem.high - problem.low)
            offset = np.where(is_boxed, anywhere - z, offset)
        else:
            offset = OPTIONS.spreads[kind // 2] * basis @ normal
        for trial in (z + offset, z - offset)[: count - len(starts)]:
            edge = problem.clip(trial)
            starts.append(np.where(edge == trial, trial, z + (0.3 + 0.69 * uniform) * (edge - z)))
    return [problem.full(start) for start in starts]


def guesses(problem: Problem, z: Floats, widest: float, count: int) -> Iterator[Floats]:
    """``z``, and then ever wider guesses at a point that is allowed and finite."""
    yield from (z, problem.anchor)
    rng, reach = np.random.default_rng(0), problem.reach(z)
    for width in np.geomspace(1e-3, widest, count) if z.size else ():
        offset = width * reach * rng.normal(size=z.size)
        yield from (z + offset, z - offset)


def _axis_peaks(problem: Problem, z: Floats) -> list[Floats]:
    """Other local peaks on the lines through ``z``, highest first, narrow ones included."""
    peaks: list[tuple[float, Floats]] = []
    for k, unit in enumerate(problem.unit):
        low, high = problem.low[k], problem.high[k]
        far = max(100 * unit, 4 * abs(z[k]), 4 * abs(z[k] - problem.anchor[k]))
        offsets = np.geomspace(2 * unit, far, OPTIONS.n_axis)
        places = np.concatenate([z[k] - offsets, z[k] + offsets])
        if math.isfinite(high - low):
            places = np.append(places, np.linspace(low, high, 2 * OPTIONS.n_axis + 2))
        places = np.unique(np.append(places[(places > low) & (places < high)], z[k]))
        trials = np.tile(z, (places.size, 1))
        trials[:, k] = places
        values = np.array([problem.enter(trial)[1] for trial in trials])
        beside = np.pad(values, 1, constant_values=-np.inf) + OPTIONS.rough
        is_peak = (values > beside[:-2]) & (values > beside[2:]) & (places != z[k])
        peaks += [(values[j], trials[j]) for j in np.flatnonzero(is_peak)]
    return [trial for _, trial in sorted(peaks, key=lambda peak: -peak[0])]


def mirror_images(problem: Problem, found: list[Solution]) -> list[Floats]:
    """Two maxima of one height show a symmetry, such as swapped labels: apply it to the others."""
    images = []
    for a, b in itertools.pairwise(found):
        if a.value - b.value < OPTIONS.agreement:
            # Each parameter has taken another's value, or else has been reflected.
            gaps = np.abs(b.x[:, None] - a.x) / (problem.surface.unit[:, None] + 1e-300)
            source, is_taken = gaps.argmin(axis=1), gaps.min(axis=1) < OPTIONS.distinct
            images += [np.where(is_taken, one.x[source], a.x + b.x - one.x) for one in found]
    new = [x for x in images if not any(np.allclose(x, one.x, rtol=1e-3) for one in found)]
    return new[: OPTIONS.max_kept]


def climb_from(
    problem: Problem, starts: Sequence[Floats], around: Solution, search: Search, fresh: bool
) -> Iterator[Solution]:
    """Ascend from each start, to modest accuracy. One with no finite value nears ``around``.

    Unless ``fresh``, they borrow the curvature of ``around``, which saves measuring their own.
    """
    is_plain = around.converged and around.smooth and not around.flat
    home, known = around.interior[problem.free], around if is_plain else None
    guide = None if fresh else around

    def climb(start: Floats) -> Solution | None:
        with np.errstate(all="ignore"):
            for share in (1.0, 0.5, 0.2, 0.05):
                z, value = problem.confined().enter(home + share * (start[problem.free] - home))
                if math.isfinite(value):
                    return ascend(problem, z, value, guide, OPTIONS.rough, effort=1, known=known)
        return None

    if search.n_threads == 1 or len(starts) < 2:
        yield from filter(None, map(climb, starts))
        return
    with ThreadPoolExecutor(search.n_threads) as pool:
        for at in range(0, len(starts), search.n_threads):
            try:
                batch = list(pool.map(climb, starts[at : at + search.n_threads]))
            except BaseException:
                problem.likelihood.cancelled = True
                raise
            yield from filter(None, batch)


def is_peaked(problem: Problem, solution: Solution) -> bool:
    """Whether an ascent has ended on a peak, rather than given out on a plateau."""
    if not solution.converged or solution.curvature is None:
        return False
    reach = problem.reach(solution.x[problem.free])
    return bool(np.linalg.eigvalsh(solution.curvature * np.outer(reach, reach))[0] > 1)
