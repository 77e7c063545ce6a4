"""The profile as a growing set of solved points, each started from its neighbours."""

import bisect
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .diagnose import covariance_root, diagnose, keep_diverging
from .interest import Interest
from .local.ascent import ascend
from .local.problem import Problem, Solution
from .maximise import Maxima
from .options import OPTIONS
from .starts import climb_from, guesses, is_peaked, scatter
from .types import Floats, Status


@dataclass(eq=False)
class TracePoint:
    """The best solution known at one value of the quantity of interest."""

    value: float
    problem: Problem
    solution: Solution
    status: Status
    heights: list[float] = field(default_factory=list)  # where each start ended
    n_nonfinite: int = 0
    n_random: int = -1  # random starts made here; -1 before any search
    is_climbed: bool = False  # a joint maximisation has started or ended here
    tangent: Floats | None = None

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


class Trace:
    """Profile ``problem`` along ``interest``. ``n_improved`` counts heights that were raised."""

    def __init__(self, problem: Problem, interest: Interest, maxima: Maxima) -> None:
        self.problem, self.interest, self.maxima = problem, interest, maxima
        self.points: list[TracePoint] = []
        self.rivals: list[Floats] = []  # on lower branches, which may win elsewhere
        self.n_improved = 0
        sweep = problem.sweep
        self.sweep = sweep if sweep and sweep.index == interest.index else None
        for stage in maxima.path if self.sweep and problem is maxima.problem else ():
            value = interest.of(stage.x)
            if stage.converged:
                held = interest.held(problem, value)
                self._keep(TracePoint(value, held, stage, "ok", [stage.value], is_climbed=True))

    def position(self, value: float) -> int:
        return bisect.bisect_left(self.points, value, key=lambda point: point.value)

    def find(self, value: float) -> TracePoint | None:
        at = self.position(value)
        return next((p for p in self.points[at : at + 1] if p.value == value), None)

    def beyond(self, value: float, side: int) -> list[TracePoint]:
        """The points on one side of ``value``, nearest first."""
        return [point for point in self.points[::side] if side * (point.value - value) > 0]

    def seed(self, joint: Solution, floor: float = -math.inf) -> TracePoint:
        """Add the point under a joint maximum, or on the way to an infinite one, to ``floor``."""
        is_finite = math.isfinite(self.interest.limit(self.problem, joint))
        for x in [joint.x] if is_finite else joint.approach:
            if (point := self._seed(joint, x)).height > floor:
                break
        return point

    def _seed(self, joint: Solution, x: Floats) -> TracePoint:
        problem = self.interest.held(self.problem, value := self.interest.of(x))
        kept = np.isin(self.problem.free, problem.free)
        multipliers = np.zeros(problem.is_equality.size)
        multipliers[: joint.multipliers.size] = joint.multipliers
        guide = replace(joint, multipliers=multipliers, push=joint.push[kept], information=None)
        guide.curvature = None if joint.curvature is None else joint.curvature[kept][:, kept]
        point = self._solve(problem, value, [joint.interior], guide)
        if x is joint.x and joint.converged and point.height < joint.value - OPTIONS.agreement:
            # At the tip of a constraint the held problem has one point, which rounding can lose.
            point = TracePoint(value, problem, replace(guide, examined=True), "ok", [joint.value])
        point = self._keep(point)
        point.is_climbed = True
        if joint.smooth and not joint.delicate and joint.curvature is not None:
            gradient = self.interest.gradient(self.problem, joint.x)
            root = covariance_root(self.problem, joint)
            direction = root @ (gradient @ root)
            if gradient @ direction > 1e-12 * np.sum((gradient * self.problem.unit) ** 2):
                point.tangent = np.zeros(joint.x.size)
                point.tangent[self.problem.free] = direction / (gradient @ direction)
        return point

    def include(self, x: Floats) -> None:
        """Add the point under any allowed ``x``, which is then at least as high as that."""
        value = self.interest.of(x)
        problem = self.interest.held(self.problem, value)
        solution = diagnose(problem, ascend(problem, *problem.enter(x[problem.free])))
        status: Status = "ok" if solution.converged else "failed"
        self._spread(self._keep(TracePoint(value, problem, solution, status, [solution.value])))
        self.n_improved += 1

    def at(self, value: float, floor: float = -math.inf) -> TracePoint:
        """The point at ``value``, solved now if it is new."""
        if (point := self.find(value)) and point.solution.is_rough and point.height > floor:
            self.points.remove(point)
        return self.find(value) or self.solve(value, floor)

    def solve(self, value: float, floor: float = -math.inf) -> TracePoint:
        """Solve at ``value`` from the other points, and keep the better of old and new.

        Below ``floor`` a rough height will do, and an ascent that stalls is not carried on.
        """
        problem = self.interest.held(self.problem, value)
        if math.isinf(value) or not self.interest.low <= value <= self.interest.high:
            return TracePoint(value, problem, Solution(problem.template, -math.inf), "infeasible")
        nodes = self._nodes(value)
        starts = _extrapolate(nodes, value, self.sweep.straighten if self.sweep else np.asarray)
        guide = nodes[0].solution if nodes else Solution(problem.surface.start, -math.inf)
        point = self._keep(self._solve(problem, value, starts or [guide.x], guide, floor))
        # A long climb may have led to a new branch, which the neighbours should see.
        is_long = point.solution.n_steps > 2 * OPTIONS.plain_steps and not problem.surface.sweep
        if is_long and point.height > floor:
            self._spread(point)
        return point

    def reach(self, value: float) -> TracePoint:
        """As `at`, but a point that gives trouble is approached again in smaller steps."""
        point = self.at(value)
        for _ in range(2):
            if point.is_ok or point.is_excluded or not (nodes := self._nodes(value)):
                break
            if not self.at((nodes[0].value + value) / 2).is_ok:
                break
            point = self.solve(value)
        return point

    def through(self, values: Floats, origin: float) -> Iterator[TracePoint]:
        """Solve the values in order of their distance from ``origin``."""
        return map(self.reach, sorted(set(values.tolist()), key=lambda v: abs(v - origin)))

    def confirm(self, point: TracePoint) -> None:
        """Examine a point with probes and a fresh Hessian."""
        if not point.is_ok or point.solution.examined or not point.solution.smooth:
            return
        solution = diagnose(point.problem, point.solution, thorough=True)
        if solution.value > point.height + OPTIONS.agreement:
            point.status = "failed"  # it was no maximum, whether or not one has now been found
        if self._offer(point, solution, wins_ties=True):
            self._spread(point)
        point.solution.examined = True

    def landmarks(self, height: float) -> list[Floats]:
        """A point in each known basin that may rise above ``height``."""
        found = (
            self.maxima.found if self.maxima.is_multimodal and self.maxima.search.n_random else []
        )
        return [one.interior for one in found if one.value > height] + self.rivals

    def search(self, point: TracePoint, n_random: int) -> None:
        """Look for a higher branch: along the sweep, from each landmark, and at random."""
        problem, search = point.problem, self.maxima.search
        count = search.count(n_random) - max(point.n_random, 0)
        if not search.is_global or (point.n_random >= 0 and count < 1):
            return
        found: list[Solution] = []
        if problem.sweep and point.is_ok:
            known = [*self.maxima.path, *self.maxima.found, *self.maxima.limits]
            found = problem.sweep.across(problem, point.solution, point.height, known)[2]
        point.n_random = search.count(n_random)
        starts = scatter(problem, point.solution, count, search)
        self.restart(point, self.landmarks(point.height) + starts, found)

    def restart(
        self, point: TracePoint, starts: list[Floats], found: Sequence[Solution] = ()
    ) -> None:
        """Climb from each start, and adopt the best of those ascents and of ``found``."""
        problem, improved = point.problem, False
        if point.is_excluded or not problem.free.size:
            return
        before, fresh = problem.likelihood.n_nonfinite, len(starts) > 1 or not point.is_ok
        found = [*found, *climb_from(problem, starts, point.solution, self.maxima.search, fresh)]
        for solution in sorted(found, key=lambda s: -s.value):
            depth = point.height - solution.value
            is_stalled = not (solution.converged or point.solution.smooth)
            if depth < -problem.margin(solution) or is_stalled or problem.is_far(solution.x):
                solution = diagnose(problem, solution, thorough=True, floor=point.height)
                improved |= self._offer(point, solution)
            elif OPTIONS.distinct < depth < 2 * OPTIONS.rival and not problem.surface.sweep:
                is_new = all(abs(solution.value - h) > OPTIONS.distinct for h in point.heights)
                is_new &= len(self.rivals) + len(self.maxima.found) < 4
                self.rivals += [solution.x] if is_new and is_peaked(problem, solution) else []
            point.heights += [solution.value] if solution.converged else []
        point.n_nonfinite += problem.likelihood.n_nonfinite - before
        if improved:
            self._spread(point)

    def _nodes(self, value: float) -> list[TracePoint]:
        """The nearest solved points, thinned so that close pairs do not amplify their errors."""
        at = self.position(value)
        near = [p for p in self.points[max(at - 40, 0) : at + 40] if p.is_ok and p.value != value]
        nodes: list[TracePoint] = []
        for point in sorted(near, key=lambda p: abs(p.value - value)):
            spacing = 0.15 * abs(point.value - value)
            if all(abs(point.value - node.value) >= spacing for node in nodes):
                nodes.append(point)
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
    ) -> TracePoint:
        likelihood = problem.likelihood
        before, impossible = likelihood.n_nonfinite, likelihood.n_impossible
        mild = problem.confined()
        entries = [mild.enter(start[problem.free], guide.curvature) for start in starts]
        if problem.sweep and self.problem is self.maxima.problem:
            far = problem.sweep.between(self.maxima.path, self.interest.of, value)
            entries += [problem.enter(x[problem.free]) for x in far]
        z, height = max(entries, key=lambda entry: entry[1])
        if math.isinf(height):
            count = 4 if problem.constraints else 15  # to meet constraints is costly
            wider = map(mild.enter, guesses(problem, guide.interior[problem.free], 3, count))
            z, height = next((entry for entry in wider if math.isfinite(entry[1])), (z, height))
        if math.isinf(height):
            # -inf is how a likelihood says that values are not allowed; NaN may be a failure.
            n_nonfinite = likelihood.n_nonfinite - before
            is_void = likelihood.n_impossible - impossible == n_nonfinite
            status: Status = "infeasible" if is_void else "undefined"
            nowhere = Solution(problem.template, -math.inf)
            return TracePoint(value, problem, nowhere, status, [], n_nonfinite)
        solution = keep_diverging(problem, z, guide) if guide.diverging and guide.weak else None
        if solution is None and height < floor:
            solution = ascend(problem, z, height, guide, effort=1, floor=floor)
            z, height = solution.x[problem.free], solution.value
        if solution is None or (height > floor and not solution.examined):
            solution = _carry(problem, z, height, guide)
        status = "ok" if solution.converged else "failed"
        n_nonfinite = likelihood.n_nonfinite - before
        return TracePoint(value, problem, solution, status, [solution.value], n_nonfinite)

    def _keep(self, point: TracePoint) -> TracePoint:
        known = self.find(point.value)
        if known is None:
            self.points.insert(self.position(point.value), point)
            return point
        known.n_nonfinite += point.n_nonfinite
        if self._offer(known, point.solution):
            known.heights += point.heights
        return known

    def _offer(self, point: TracePoint, solution: Solution, wins_ties: bool = False) -> bool:
        """Adopt a solution if it is the better one, and say whether the height changed."""
        if math.isinf(solution.value):
            return False
        if point.is_ok and not solution.converged:
            self.maxima.note_runaway(solution)
            return False
        gain, equal = solution.value - point.height, point.problem.margin(solution)
        mends = solution.converged and not point.is_ok and gain > -OPTIONS.agreement
        if gain > equal or mends or (wins_ties and gain > -equal):
            point.solution, point.status = solution, "ok" if solution.converged else "failed"
        if gain > equal or mends:
            point.is_climbed, point.tangent = False, None
            self.n_improved += 1
        return gain > equal or mends

    def _spread(self, source: TracePoint) -> None:
        """Carry a solution to its neighbours on either side, for as long as it improves them."""
        for side in (-1, 1) if source.is_ok else ():
            last = source.solution
            for point in self.beyond(source.value, side):
                problem = point.problem
                z, height = problem.enter(last.interior[problem.free], last.curvature)
                if math.isinf(height) or height < point.height - OPTIONS.hopeless:
                    break
                last = _carry(problem, z, height, last, point.height + problem.margin(last))
                if not self._offer(point, last):
                    break
                point.heights.append(point.height)


def _carry(
    problem: Problem, z: Floats, height: float, guide: Solution, floor: float = -math.inf
) -> Solution:
    """Continue the branch of a neighbour from ``z``, and diagnose it if it may pass ``floor``."""
    solution = ascend(problem, z, height, guide)
    if problem.sweep and problem.is_far(guide.x) and not problem.is_far(solution.x):
        # A dip on the way out has turned the ascent back.
        tail = problem.sweep.tail(problem, Solution(problem.full(z), height), floor)
        if tail.converged and tail.value > solution.value + problem.margin(tail):
            return tail
    is_worthy = solution.value > floor or problem.is_far(solution.x)
    return diagnose(problem, solution, guide.delicate, floor) if is_worthy else solution


def _extrapolate(
    nodes: list[TracePoint], value: float, straighten: Callable[[Any], Any]
) -> list[Floats]:
    """Guesses at the solution: one if the series of polynomial terms has converged, or else all."""
    if not nodes:
        return []
    first = nodes[0]
    series = [first.solution.interior]
    if first.tangent is not None and len(nodes) < 3:
        return [series[0] + (value - first.value) * first.tangent]
    *places, value = straighten(np.array([*(node.value for node in nodes), value])).tolist()
    table, spaced = np.array([node.solution.interior for node in nodes]), np.array(places)[:, None]
    free, curvature = first.problem.free, first.problem.curvature_of(first.solution)
    factor, size = 1.0, math.inf
    for order in range(1, len(nodes)):
        table = (table[1:] - table[:-1]) / (spaced[order:] - spaced[:-order])
        factor *= value - places[order - 1]
        move = (term := factor * table[0])[free]
        if not (new_size := float(move @ curvature @ move)) <= size:
            break
        series.append(series[-1] + term)
        size = new_size
    if size < 0.1:
        return series[-1:]
    opposite = [n for n in nodes if (n.value < first.value) == (value < places[0]) and n != first]
    return series + [node.solution.interior for node in opposite[:1]]
