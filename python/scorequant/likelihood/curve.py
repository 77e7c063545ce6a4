"""The profile as a growing set of solved points, each started from its neighbours."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from .ascent import ascend
from .diagnosis import conclude, margin
from .interest import Interest
from .problem import Problem, Solution
from .starts import AGREEMENT, Search, climb_from, scatter
from .steps import split_directions, whitening
from .types import Floats

Status = Literal["ok", "infeasible", "undefined", "failed"]


@dataclass
class Sample:
    """The best solution known at one value of the quantity of interest."""

    value: float
    problem: Problem
    solution: Solution
    status: Status
    heights: list[float] = field(default_factory=list)  # where each start ended
    n_nonfinite: int = 0
    n_searched: int = 1
    is_climbed: bool = False  # a joint maximisation has started or ended here
    tangent: Floats | None = None
    rivals: list[Solution] = field(default_factory=list)  # lower branches that restarts ended on

    @property
    def height(self) -> float:
        return self.solution.value

    @property
    def is_ok(self) -> bool:
        return self.status == "ok"

    @property
    def is_excluded(self) -> bool:
        """Whether bounds or constraints rule this value out, rather than the likelihood."""
        return self.status == "infeasible" and not self.n_nonfinite


def covariance_of(problem: Problem, solution: Solution) -> Floats:
    """The inverse curvature, with no variance across the limits that hold the solution."""
    if solution.curvature is None:
        return np.diag(problem.unit**2)
    normals = problem.normals(solution.x[problem.free], solution.multipliers, solution.push)
    basis = np.diag(problem.unit)
    basis = basis @ split_directions(normals, basis)[1]
    if basis.size:
        basis = basis @ whitening(basis.T @ solution.curvature @ basis)
    return basis @ basis.T


class Curve:
    """Profile ``problem`` along ``interest``. ``n_improved`` counts heights that were raised."""

    def __init__(self, problem: Problem, interest: Interest, search: Search) -> None:
        self.problem, self.interest, self.search = problem, interest, search
        self.samples: list[Sample] = []
        self.n_improved = 0
        self.runaway: Solution | None = (
            None  # the highest restart that passed a maximum but found none
        )
        self._reconciled: set[tuple[float, ...]] = set()
        saturation = problem.surface.saturation
        self.saturation = (
            saturation
            if saturation and saturation.index == getattr(interest, "index", None)
            else None
        )
        self._straighten = self.saturation.straighten if self.saturation else np.asarray
        self.n_fruitless = 0  # restarts in a row that have not converged

    def position(self, value: float) -> int:
        return bisect.bisect_left(self.samples, value, key=lambda sample: sample.value)

    def find(self, value: float) -> Sample | None:
        at = self.position(value)
        return next((s for s in self.samples[at : at + 1] if s.value == value), None)

    def seed(self, joint: Solution, x: Floats | None = None) -> Sample:
        """Add the point under a joint maximum, or under ``x`` near it."""
        x = joint.x if x is None else x
        value = self.interest.of(x)
        problem = self.interest.held(self.problem, value)
        kept = np.isin(self.problem.free, problem.free)
        curvature = None if joint.curvature is None else joint.curvature[kept][:, kept]
        multipliers = np.zeros(problem.is_equality.size)
        multipliers[: joint.multipliers.size] = joint.multipliers
        guide = replace(joint, curvature=curvature, multipliers=multipliers)
        sample = self._keep(self._solve(problem, value, [x], guide))
        if x is joint.x and joint.converged and sample.height < joint.value - AGREEMENT:
            # At the tip of a constraint the held problem has one point, which rounding can lose.
            push = joint.push[kept] if joint.push.size else joint.push
            sample.solution = replace(guide, push=push, information=None, examined=True)
            sample.status, sample.heights = "ok", [joint.value]
        sample.is_climbed = True
        if joint.smooth and not joint.delicate and joint.curvature is not None:
            gradient = self.interest.gradient(self.problem, x)
            direction = covariance_of(self.problem, joint) @ gradient
            if gradient @ direction > 1e-12 * np.sum((gradient * self.problem.unit) ** 2):
                sample.tangent = np.zeros(x.size)
                sample.tangent[self.problem.free] = direction / (gradient @ direction)
        return sample

    def at(self, value: float, floor: float = -math.inf) -> Sample:
        """The sample at ``value``, solved now if it is new."""
        return self.find(value) or self.solve(value, floor)

    def solve(self, value: float, floor: float = -math.inf) -> Sample:
        """Solve at ``value`` from the other samples, and keep the better of old and new.

        An ascent that stalls below ``floor`` is not worth a rescue, and fails.
        """
        problem = self.interest.held(self.problem, value)
        if math.isinf(value) or not self.interest.low <= value <= self.interest.high:
            nowhere = Solution(problem.template, -math.inf)
            return Sample(value, problem, nowhere, "infeasible")
        nodes = self._nodes(value)
        starts = _extrapolate(nodes, value, self._straighten)
        guide = nodes[0].solution if nodes else Solution(problem.surface.start, -math.inf)
        sample = self._keep(self._solve(problem, value, starts or [guide.x], guide, floor))
        # A long climb may have led to a new branch, which the neighbours should see.
        is_stiff = problem.is_saturated(sample.solution.x) and problem.is_saturated(guide.x)
        if sample.solution.n_steps > 8 and self.saturation is None and not is_stiff:
            self._spread(sample)
        return sample

    def reach(self, value: float) -> Sample:
        """As `at`, but a point that gives trouble is approached again in smaller steps."""
        sample = self.at(value)
        for _ in range(2):
            if sample.is_ok or sample.is_excluded or not (nodes := self._nodes(value)):
                break
            if not self.at((nodes[0].value + value) / 2).is_ok:
                break
            sample = self.solve(value)
        return sample

    def sweep(self, values: Floats, origin: float) -> Iterator[Sample]:
        """Solve the values in order of their distance from ``origin``."""
        for value in sorted(set(values.tolist()), key=lambda v: abs(v - origin)):
            yield self.reach(value)

    def confirm(self, sample: Sample) -> None:
        """Examine a sample with a fresh Hessian."""
        if not sample.is_ok or sample.solution.examined or not sample.solution.smooth:
            return
        solution = conclude(sample.problem, sample.solution, thorough=True)
        if solution.value > sample.height + AGREEMENT:
            sample.status = "failed"  # it was no maximum, whether or not one has now been found
        if self._offer(sample, solution, wins_ties=True):
            self._spread(sample)
        sample.solution.examined = True

    def reconcile(self) -> None:
        """Where neighbours lie on different branches, try each one's solution at the other."""
        for left, right in itertools.pairwise(self.samples):
            curvature, key = (
                left.solution.curvature,
                (left.value, right.value, left.height, right.height),
            )
            if key in self._reconciled or not (left.is_ok and right.is_ok) or curvature is None:
                continue
            self._reconciled.add(key)
            move = (right.solution.tame - left.solution.tame)[left.problem.free]
            if move @ curvature @ move > 9:
                self._spread(left, (1,))
                self._spread(right, (-1,))

    def restart(self, sample: Sample, n_starts: int, landmarks: Sequence[Floats] = ()) -> None:
        """Try the landmarks and random starts, until ``n_starts`` have been tried in all."""
        problem, count = sample.problem, n_starts - sample.n_searched
        if sample.is_excluded or not problem.free.size or (count < 1 and not landmarks):
            return
        sample.n_searched = max(n_starts, sample.n_searched)
        before = problem.likelihood.n_nonfinite
        starts = [*landmarks, *scatter(problem, sample.solution, count, self.search)]
        is_routine = count == 1 and not landmarks  # the second start that every grid value gets
        found = climb_from(problem, starts, sample.solution, self.search, warm=is_routine)
        improved = False
        for solution in sorted(found, key=lambda s: -s.value):
            is_better = solution.value > sample.height + margin(problem, solution)
            if (
                is_better
                or problem.is_saturated(solution.x)
                or not (solution.converged or sample.solution.smooth)
            ):
                solution = conclude(problem, solution, thorough=True)
                improved |= self._offer(sample, solution)
            sample.heights += [solution.value] if solution.converged else []
            self.n_fruitless = 0 if solution.converged else self.n_fruitless + 1
            if solution.converged and _is_rival(sample, solution):
                sample.rivals.append(solution)
        sample.n_nonfinite += problem.likelihood.n_nonfinite - before
        if improved:
            self._spread(sample)

    def follow_rivals(self, samples: list[Sample]) -> None:
        """Trace lower branches both ways along a grid, since they may win between restarts."""
        for ordered in (samples, samples[::-1]):
            for last, sample in itertools.pairwise(ordered):
                if len(last.rivals) > len(sample.rivals):
                    self.restart(sample, 1, [rival.x for rival in last.rivals])

    def _nodes(self, value: float) -> list[Sample]:
        """The nearest solved samples, thinned so that close pairs do not amplify their errors."""
        at = self.position(value)
        near = [s for s in self.samples[max(at - 40, 0) : at + 40] if s.is_ok and s.value != value]
        nodes: list[Sample] = []
        for sample in sorted(near, key=lambda s: abs(s.value - value)):
            spacing = 0.15 * abs(sample.value - value)
            if all(abs(sample.value - node.value) >= spacing for node in nodes):
                nodes.append(sample)
                if len(nodes) == 5:
                    break
        return nodes

    def _solve(
        self,
        problem: Problem,
        value: float,
        starts: list[Floats],
        guide: Solution,
        floor: float = -math.inf,
    ) -> Sample:
        before, impossible = problem.likelihood.n_nonfinite, problem.likelihood.n_impossible
        status: Status = "infeasible"
        solution = Solution(problem.template, -math.inf)
        best: tuple[Floats, float] | None = None
        for k, start in enumerate(self._fallbacks(problem, starts, guide)):
            if best is not None and k >= len(starts):
                break
            z = problem.restore(start, guide.curvature if k < len(starts) else None)
            if z is not None:
                status, height = "undefined", problem.value(z)
                if height > (best[1] if best else -math.inf):
                    best = z, height
        if best is not None:
            solution = ascend(problem, *best, guide, effort=4 if math.isinf(floor) else 2)
            if solution.converged or solution.value > floor:
                solution = conclude(problem, solution, thorough=guide.delicate)
            status = "ok" if solution.converged else "failed"
        n_nonfinite = problem.likelihood.n_nonfinite - before
        if status == "undefined" and problem.likelihood.n_impossible - impossible == n_nonfinite:
            status = "infeasible"  # -inf is how a likelihood says that values are not allowed
        return Sample(
            value, problem, solution, status, [solution.value] if best else [], n_nonfinite
        )

    @staticmethod
    def _fallbacks(problem: Problem, starts: list[Floats], guide: Solution) -> Iterator[Floats]:
        """The given starts, then ever wider guesses at a point that is allowed and finite."""
        yield from (start[problem.free] for start in starts)
        if problem.free.size:
            z = guide.tame[problem.free]
            yield from (z, problem.anchor)
            rng = np.random.default_rng(0)
            for width in np.geomspace(1e-3, 3, 4 if problem.constraints else 15):
                offset = width * problem.reach(z) * rng.normal(size=z.size)
                yield from (z + offset, z - offset)

    def _keep(self, sample: Sample) -> Sample:
        known = self.find(sample.value)
        if known is None:
            self.samples.insert(self.position(sample.value), sample)
            return sample
        known.n_nonfinite += sample.n_nonfinite
        if self._offer(known, sample.solution):
            known.heights += sample.heights
        return known

    def _offer(self, sample: Sample, solution: Solution, wins_ties: bool = False) -> bool:
        """Adopt a solution if it is the better one, and say whether the height changed."""
        if math.isinf(solution.value):
            return False
        gain, equal = solution.value - sample.height, margin(sample.problem, solution)
        if sample.is_ok and not solution.converged:
            if gain > AGREEMENT and (self.runaway is None or solution.value > self.runaway.value):
                self.runaway = solution
            return False
        changes = gain > equal or (solution.converged and not sample.is_ok and gain > -AGREEMENT)
        if changes or (wins_ties and gain > -equal):
            sample.solution, sample.status = solution, "ok" if solution.converged else "failed"
        if changes:
            sample.is_climbed, sample.tangent = False, None
            self.n_improved += 1
        return changes

    def _spread(self, source: Sample, sides: tuple[int, ...] = (-1, 1)) -> None:
        """Carry a solution to its neighbours on either side, for as long as it improves them."""
        for side in sides:
            at, last = self.position(source.value) + side, source
            while 0 <= at < len(self.samples) and last.is_ok:
                sample = self.samples[at]
                problem = sample.problem
                z = problem.restore(last.solution.tame[problem.free], last.solution.curvature)
                if z is None or not math.isfinite(height := problem.value(z)):
                    break
                solution = ascend(problem, z, height, last.solution)
                if solution.value <= sample.height + margin(problem, solution):
                    break
                if not self._offer(sample, conclude(problem, solution, last.solution.delicate)):
                    break
                sample.heights.append(sample.height)
                at, last = at + side, sample


def _is_rival(sample: Sample, solution: Solution) -> bool:
    """Whether a solution is on a new branch, not far below a regular maximum."""
    if sample.solution.delicate or sample.problem.is_saturated(solution.x, 0.3):
        return False
    heights = [sample.height, *(rival.value for rival in sample.rivals)]
    is_new = all(abs(solution.value - height) > 100 * AGREEMENT for height in heights)
    return is_new and len(heights) < 3 and 0 < sample.height - solution.value < 20


def _extrapolate(
    nodes: list[Sample], value: float, straighten: Callable[[Any], Any]
) -> list[Floats]:
    """Guesses at the solution: one if the series of polynomial terms has converged, or else all."""
    if not nodes:
        return []
    first = nodes[0]
    guesses = [first.solution.tame]
    if first.tangent is not None and len(nodes) < 3:
        return [guesses[0] + (value - first.value) * first.tangent]
    places, value = straighten(np.array([node.value for node in nodes])), straighten(value)
    table = np.array([node.solution.tame for node in nodes])
    free, curvature = first.problem.free, first.solution.curvature
    factor, size = 1.0, math.inf
    for order in range(1, len(nodes)):
        table = (table[1:] - table[:-1]) / (places[order:] - places[:-order])[:, None]
        factor *= value - places[order - 1]
        term = factor * table[0]
        move = term[free]
        new_size = (
            np.sum((move / first.problem.unit) ** 2)
            if curvature is None
            else move @ curvature @ move
        )
        if not new_size <= size:
            break
        guesses.append(guesses[-1] + term)
        size = float(new_size)
    if size < 0.1:
        return guesses[-1:]
    opposite = [
        n.solution.tame
        for n, place in zip(nodes, places, strict=True)
        if (place < value) != (places[0] < value)
    ]
    return guesses + opposite[:1]
