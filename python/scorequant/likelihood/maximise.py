"""The joint maximum, and the search for others."""

import math
from collections.abc import Callable

import numpy as np

from .diagnose import diagnose, examine
from .function import LikelihoodError
from .local.ascent import ascend
from .local.problem import Problem, Solution
from .local.scales import calibrate, check_derivatives, measure_jump, measure_noise
from .options import OPTIONS
from .starts import Search, climb_from, guesses, is_peaked, mirror_images, scatter


class Maxima:
    """The distinct local maxima found so far, highest first, and the points met on the way."""

    def __init__(self, problem: Problem, search: Search, update: Callable[[float], object]) -> None:
        self.problem, self.search = problem, search
        self.found: list[Solution] = []
        self.ends: list[Solution] = []  # where each ascent ended
        self.path: list[Solution] = []  # the maxima with the swept parameter held
        self.limits: list[Solution] = []  # and with it at infinity
        self.runaway: Solution | None = None  # the highest ascent that never converged
        self._n_peaks = 0
        self.first = _climb_from_start(problem)
        self._admit(self.first)
        self._sweep(self.first)
        swept = list(self.found)
        self._restart(update)
        for other in [one for one in self.found if not any(one is known for known in swept)]:
            self._sweep(other)
        if not self.found:
            raise LikelihoodError.at(
                self.first.x,
                problem.likelihood.names,
                f"No maximum was found: the search stopped with loglik {self.first.value:.6g}",
                "If the likelihood is unbounded there, add bounds; check that loglik is not the "
                "negative log likelihood; or give a better start.",
            )

    @property
    def best(self) -> Solution:
        return self.found[0]

    @property
    def is_multimodal(self) -> bool:
        return self.search.is_global and len(self.found) > 1

    def _sweep(self, origin: Solution) -> None:
        if (sweep := self.problem.sweep) and self.search.is_global:
            floor = max(one.value for one in (origin, *self.found)) - OPTIONS.rival / 2
            path, limits, peaks = sweep.across(self.problem, origin, floor)
            self.path += path
            self.limits += limits
            for peak in peaks:
                self.consider(peak)

    def _restart(self, update: Callable[[float], object]) -> None:
        """Rounds of random starts: a short one while all agree, and more while they do not."""
        problem, search = self.problem, self.search
        count, is_default = search.count(OPTIONS.n_random), search.n_starts is None
        for number in range(OPTIONS.max_rounds if is_default else 1):
            n_peaks, work, around = self._n_peaks, 0, self.best if self.found else self.first
            is_plain = around.is_regular or len(around.weak) == len(around.diverging) > 0
            is_routine = is_default and number == 0 and is_plain
            starts = scatter(problem, around, count, search)
            for done, end in enumerate(climb_from(problem, starts, around, search, not is_routine)):
                self.consider(end)
                update((done + 1) / count)
                work += end.work
                is_routine &= not end.converged or abs(end.value - around.value) < OPTIONS.distinct
                if is_routine and work > OPTIONS.budget:
                    break
            if self._n_peaks == n_peaks:
                return
            for end in climb_from(
                problem, mirror_images(problem, self.found), around, search, True
            ):
                self.consider(end)
            count = OPTIONS.n_random

    def consider(self, solution: Solution) -> None:
        """Take in the end of a joint ascent, and diagnose it if it may matter."""
        problem = self.problem
        depth = self.best.value - solution.value if self.found else -math.inf
        is_kept = len(self.found) < OPTIONS.max_kept or solution.value > self.found[-1].value
        if matters := problem.is_far(solution.x) and not solution.examined:
            if any(abs(one.value - solution.value) < OPTIONS.agreement for one in self.path):
                return  # the sweep has followed it from there
        elif solution.converged:
            matters = is_kept and (depth < OPTIONS.rival or is_peaked(problem, solution))
        else:  # to carry on a stalled ascent is costly, and in vain if it has been before
            matters = depth < OPTIONS.agreement or (not self.best.smooth and len(self.found) < 3)
            matters &= sum(not end.converged for end in self.ends) < 3
        if matters and not self._is_known(solution):
            self._admit(_finish(problem, solution, solution.value + depth - OPTIONS.rival / 2))
        else:
            self.ends.append(solution)
            self.note_runaway(solution)

    def note_runaway(self, solution: Solution) -> None:
        if not solution.converged and (self.runaway is None or solution.value > self.runaway.value):
            self.runaway = solution

    def _equal(self, known: Solution, other: Solution) -> float:
        return max(*map(self.problem.margin, (known, other)), OPTIONS.flat * bool(known.flat))

    def _is_known(self, solution: Solution) -> bool:
        for known in self.found:
            equal, depth = self._equal(known, solution), known.value - solution.value
            if not known.is_regular:
                is_level = -equal <= depth < max(OPTIONS.agreement, equal)
                if is_level and not self._explains(solution, known):
                    return True
            elif -equal <= depth < max(OPTIONS.distinct, equal):
                move = (solution.x - known.x)[self.problem.free]
                if move @ self.problem.curvature_of(known) @ move < 10 * OPTIONS.distinct:
                    return True
        return False

    def _explains(self, solution: Solution, known: Solution) -> bool:
        """Whether ``known`` is only where an ascent gave out, on a plateau that leads here."""
        least, sweep = self._equal(known, solution), self.problem.sweep
        if sweep and sweep.index in solution.diverging.keys() - known.diverging.keys():
            least = -least  # a limit is the better account of the same height
        return not known.is_regular and least < solution.value - known.value < OPTIONS.agreement

    def _admit(self, solution: Solution) -> None:
        self.ends.append(solution)
        self.note_runaway(solution)
        if solution.converged and not self._is_known(solution):
            self.found = [known for known in self.found if not self._explains(solution, known)]
            at = sum(k.value >= solution.value - self.problem.margin(solution) for k in self.found)
            self._n_peaks += solution.is_regular or at == 0
            self.found.insert(at, solution)
            del self.found[OPTIONS.max_kept :]


def _finish(problem: Problem, solution: Solution, floor: float = -math.inf) -> Solution:
    if problem.is_far(solution.x):
        solution = diagnose(problem, solution, floor=floor)
        if problem.is_far(solution.x):
            return solution
    if problem.free.size and solution.value < OPTIONS.unbounded:
        jump = measure_jump(problem, solution.x[problem.free])
        problem.surface.measured_noise = max(problem.surface.measured_noise, jump)
    if solution.converged and problem.free.size:
        solution = examine(problem, solution, is_reported=True)
        solution.examined, solution.n_steps = False, 0  # its bounds are still to be looked at
    return diagnose(problem, solution)


def _climb_from_start(problem: Problem) -> Solution:
    """The maximum nearest to the start. On the way, the units and the noise are measured."""
    surface, names, anchor = problem.surface, problem.likelihood.names, problem.anchor
    allowed = map(problem.restore, guesses(problem, anchor, 100, 20))
    z = next((z for z in allowed if z is not None), None)
    if z is None:
        remedy = "Give a start that satisfies them, and check that they do not contradict."
        raise LikelihoodError.at(surface.start, names, "The constraints cannot be met", remedy)
    if not math.isfinite(value := problem.value(z)):
        remedy = "Give a start at which it is finite, and check the data for NaN."
        fault = "loglik is NaN or infinite at the start,"
        raise LikelihoodError.at(problem.full(z), names, fault, remedy)
    if not z.size:
        return ascend(problem, z, value)
    calibrate(problem, z, value)
    check_derivatives(problem, z)
    for _ in range(10):
        solution = ascend(problem, z, value, None, OPTIONS.rough, effort=10, recalibrate=True)
        gain, z, value = solution.value - value, solution.x[problem.free], solution.value
        # A variance that falls by orders of magnitude changes the units more than the height.
        bends = problem.curvature_of(solution).diagonal()
        has_narrowed = gain > 1 and (problem.unit**2 * bends > 1e4).any()
        if value > OPTIONS.unbounded or not (has_narrowed or surface.is_stale(value)):
            break
        calibrate(problem, z, value)
    if value < OPTIONS.unbounded:
        surface.measured_noise, surface.measured_at = measure_noise(problem, z, value), value
    solution = _finish(problem, solution)
    if solution.is_regular and solution.curvature is not None and not solution.delicate:
        widest = np.minimum(10 * problem.unit, (problem.high - problem.low) / 4)
        surface.unit[problem.free] = np.minimum(solution.curvature.diagonal() ** -0.5, widest)
    return solution
