"""The joint maximum, and the search for others."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from .ascent import ascend
from .curve import Curve
from .diagnosis import conclude, examine, margin
from .function import LikelihoodError
from .interest import Coordinate
from .problem import Problem, Solution
from .scales import calibrate, check_derivatives, measure_noise
from .starts import AGREEMENT, Search, Sweep, climb_from, scatter
from .types import Floats

MAX_KEPT = 8


class Maxima:
    """The distinct local maxima found so far, highest first."""

    def __init__(self, problem: Problem, search: Search, update: Callable[[float], object]) -> None:
        self.problem, self.search = problem, search
        self.found: list[Solution] = []
        self.heights: list[float] = []  # where each start ended
        self.runaway: Solution | None = None  # the highest ascent that never converged
        self._n_unconverged = 0
        self.swept: Curve | None = None
        self.first = self._first()
        self._admit(self.first)
        starts = scatter(problem, self.first, search.n_joint - 1, search)
        for at in range(0, len(starts), search.n_threads):
            for solution in climb_from(
                problem, starts[at : at + search.n_threads], self.first, search
            ):
                self.consider(solution)
            update((at + 1) / len(starts))
        if not self.found:
            raise LikelihoodError.at(
                self.first.x,
                problem.likelihood.names,
                f"No maximum was found: the search stopped with loglik {self.first.value:.6g}",
                "If the likelihood is unbounded there, add bounds; check that loglik is not the "
                "negative log likelihood; or give a better start.",
            )
        if search.sweep is not None:
            self._sweep(search.sweep)

    @property
    def best(self) -> Solution:
        return self.found[0]

    @property
    def is_multimodal(self) -> bool:
        return self.search.is_global and len(self.found) > 1

    def landmarks(self) -> list[Floats]:
        """Points in each basin, from which to restart points of a profile."""
        return [other.tame for other in self.found[:4]] if self.is_multimodal else []

    def _first(self) -> Solution:
        problem, surface = self.problem, self.problem.surface
        z = problem.restore(problem.anchor)
        rng = np.random.default_rng(0)
        for width in np.geomspace(0.01, 10, 30):
            if z is None:
                offset = (
                    width
                    * np.maximum(np.abs(problem.anchor), 1)
                    * rng.normal(size=problem.free.size)
                )
                z = problem.restore(problem.anchor + offset)
        names = problem.likelihood.names
        if z is None:
            remedy = "Give a start that satisfies them, and check that they do not contradict."
            raise LikelihoodError.at(surface.start, names, "The constraints cannot be met", remedy)
        if not math.isfinite(value := problem.value(z)):
            remedy = "Give a start at which it is finite, and check the data for NaN."
            raise LikelihoodError.at(
                problem.full(z), names, "loglik is NaN or infinite at the start,", remedy
            )
        if not z.size:
            return ascend(problem, z, value)
        calibrate(problem, z, value)
        check_derivatives(problem, z)
        for _ in range(10):
            solution = ascend(problem, z, value, tolerance=1e-6, recalibrate=True, effort=10)
            gain, z, value = solution.value - value, solution.x[problem.free], solution.value
            # A variance that falls by orders of magnitude changes the units more than the height.
            has_narrowed = gain > 1 and _is_narrower(problem, solution)
            if value > 1e30 or not (has_narrowed or surface.is_stale(value)):
                break
            calibrate(problem, z, value)
        if solution.converged:
            surface.measured_noise, surface.measured_at = measure_noise(problem, z, value), value
        solution = self._finish(solution)
        if (
            solution.information is not None
            and solution.curvature is not None
            and not solution.delicate
        ):
            width = (problem.high - problem.low) / 4
            unit = np.minimum(
                solution.curvature.diagonal() ** -0.5, np.minimum(10 * problem.unit, width)
            )
            surface.unit[problem.free] = unit
        return solution

    def _finish(self, solution: Solution) -> Solution:
        if solution.converged and self.problem.is_saturated(solution.x):
            return conclude(self.problem, solution)
        if solution.converged and self.problem.free.size:
            solution = examine(self.problem, solution, central=True)
            solution.n_steps = 0
        return conclude(self.problem, solution)

    def consider(self, solution: Solution) -> None:
        """Take in the end of a joint ascent."""
        if self._is_known(solution):
            self.heights.append(solution.value)
        elif not solution.converged and self._n_unconverged >= 3:  # rescues are costly, and in vain
            self._admit(solution)
        elif not self.found or solution.value > self.best.value - AGREEMENT:
            self._admit(self._finish(solution))
        elif solution.converged or (not self.best.smooth and len(self.found) < 3):
            is_kept = len(self.found) < MAX_KEPT or solution.value > self.found[-1].value
            self._admit(self._finish(solution) if is_kept else solution)
        else:
            self.heights.append(solution.value)

    def _is_known(self, solution: Solution) -> bool:
        for known in self.found:
            equal = max(margin(self.problem, one) for one in (known, solution))
            if -max(100 * AGREEMENT, equal) < solution.value - known.value <= equal:
                if known.information is None or known.curvature is None or known.delicate:
                    if known.value - solution.value < max(AGREEMENT, equal):
                        return True
                    continue
                move = (solution.x - known.x)[self.problem.free]
                if move @ known.curvature @ move < 0.1:
                    return True
        return False

    def _admit(self, solution: Solution) -> None:
        self.heights.append(solution.value)
        if not solution.converged:
            self._n_unconverged += 1
            if self.runaway is None or solution.value > self.runaway.value:
                self.runaway = solution
        elif not self._is_known(solution):
            # A lower point on a plateau is where an ascent gave out, not a maximum worth naming.
            equal = margin(self.problem, solution)
            self.found = [
                known
                for known in self.found
                if known.information is not None or not 0 < solution.value - known.value < AGREEMENT
            ]
            at = sum(known.value >= solution.value - equal for known in self.found)
            self.found.insert(at, solution)
            del self.found[MAX_KEPT:]

    def climb_peaks(
        self, curve: Curve, floor: float = -math.inf, ceiling: float = math.inf
    ) -> None:
        """Maximise jointly from each peak of a profile, and from any point above the maximum.

        A rising tail is costly to climb. It counts as a peak only if it is below ``ceiling`` and
        looks set to pass ``floor``.
        """
        if curve.runaway and (self.runaway is None or curve.runaway.value > self.runaway.value):
            self.runaway = curve.runaway
        solved = [sample for sample in curve.samples if sample.is_ok]
        heights = [-math.inf, *(sample.height for sample in solved), -math.inf]
        for at, sample in enumerate(solved):
            lower, higher = sorted((heights[at], heights[at + 2]))
            if sample.is_climbed or sample.height < higher:
                continue
            equal = margin(self.problem, sample.solution)
            is_peak = sample.height > higher + equal and self.search.is_global
            if math.isinf(lower):
                is_peak &= sample.height < ceiling and 4 * sample.height - 3 * higher > floor
            if is_peak or sample.height > self.best.value + equal:
                sample.is_climbed = True
                z = sample.solution.x[self.problem.free]
                if self.problem.is_saturated(sample.solution.x):
                    self.consider(
                        Solution(sample.solution.x, sample.height, True, push=np.zeros(z.size))
                    )
                else:
                    self.consider(ascend(self.problem, z, sample.height, tolerance=1e-6, effort=2))

    def _sweep(self, sweep: Sweep) -> None:
        interest = Coordinate("", sweep.index, -math.inf, math.inf)
        self.swept = curve = Curve(self.problem, interest, self.search)
        origin, top = curve.seed(self.best, self.best.tame).value, self.best.value
        values = np.concatenate([-sweep.steps[::-1], [0.0], sweep.steps])
        recovery = np.concatenate([sweep.recovery[::-1], [np.inf], sweep.recovery])
        for side in (1, -1):
            for value, hope in zip(values[::side].tolist(), recovery[::side], strict=True):
                if side * (value - origin) > 0.3 * sweep.steps[0]:
                    sample = curve.at(value)
                    top = max(top, sample.height)
                    if side * value > 0 and not (sample.is_ok and sample.height + hope > top):
                        break
        self.climb_peaks(curve, floor=math.inf)
        self.climb_tails(0.0)

    def climb_tails(self, depth: float) -> None:
        """Follow the ends of the sweep, if they promise to come within ``depth`` of the maximum."""
        if self.swept is not None:
            self.climb_peaks(self.swept, floor=self.best.value - depth)


def _is_narrower(problem: Problem, solution: Solution) -> bool:
    """Whether the likelihood has become far narrower than the units in some parameter."""
    curvature = solution.curvature
    return curvature is not None and bool((problem.unit**2 * curvature.diagonal() > 1e4).any())
