"""The ends of a confidence set: walk out from each maximum, then find each edge."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass

import numpy as np

from .diagnose import covariance_root
from .local.problem import Solution
from .options import OPTIONS
from .trace import Trace, TracePoint
from .types import EndKind


@dataclass(frozen=True)
class End:
    value: float
    kind: EndKind
    point: TracePoint  # the last one inside the set, or the one at the crossing
    beyond: TracePoint | None = None  # the point that a better solution would bring into the set


@dataclass(frozen=True)
class Peak:
    """A joint maximum as the profile sees it."""

    point: TracePoint
    unit: float  # a move of the interest that the likelihood notices with all else fixed
    error: float  # a move that the profile is expected to notice

    @classmethod
    def under(cls, trace: Trace, joint: Solution, floor: float) -> Peak:
        problem, point = trace.problem, trace.seed(joint, floor)
        gradient = trace.interest.gradient(problem, joint.interior)
        unit = float(np.linalg.norm(gradient * problem.unit)) or 1e-2 * max(abs(point.value), 1.0)
        error = float(np.linalg.norm(gradient @ covariance_root(problem, joint)))
        is_telling = joint.smooth and not (joint.delicate or joint.approach) and error > 1e-6 * unit
        return cls(point, unit, error if is_telling else unit)


class LevelSet:
    """Where the profile is within ``drop`` of the best maximum, which lies under ``peak``."""

    def __init__(self, trace: Trace, peak: Peak, drop: float) -> None:
        self.trace, self.peak, self.drop = trace, peak, drop
        maxima, interest = trace.maxima, trace.interest
        self.top, self.equal = maxima.best.value, trace.problem.margin(maxima.best)
        self.equal = max(self.equal, OPTIONS.flat * bool(maxima.best.flat))
        self.bounds = {-1: interest.low, 1: interest.high}
        # The set is open, from these distances on, wherever a limit inside it leads.
        self._open = dict.fromkeys((-1, 1), trace.sweep.steps[-1] if trace.sweep else math.inf)
        for one in (*maxima.found, *maxima.limits):
            at = interest.limit(trace.problem, one) if one.value >= self.top - drop else 0.0
            if math.isinf(at):
                side = 1 if at > 0 else -1
                self._open[side] = min(self._open[side], side * interest.of(one.approach[-2]))

    def contains(self, point: TracePoint) -> bool:
        # A failed point's height is a lower bound, which is enough to place it inside.
        return point.height >= self.top - self.drop

    def _room(self, point: TracePoint) -> float:
        return point.height - (self.top - self.drop)

    def _root(self, point: TracePoint) -> float:
        """The likelihood root, which is close to linear on either side of a maximum."""
        return math.sqrt(2 * max(self.top - point.height, 0.0))

    def walk(self, peak: Peak, side: int, start: TracePoint) -> None:
        """Step away from a peak until the profile leaves the set, levels off or meets a bound."""
        trace, origin, bound = self.trace, peak.point.value, self.bounds[side]
        wanted, trail = math.sqrt(2 * self.drop), [start]
        horizon = max(OPTIONS.horizon * peak.unit, OPTIONS.least_horizon, 4 * abs(origin))
        # Steps aim just past the threshold. If that keeps failing, they lengthen.
        for least in itertools.chain((1.02, 1.02, 1.02, 1.1, 1.5, 2.0), itertools.repeat(math.inf)):
            if self._ends_walk(last := trail[-1], side, len(trail)):
                return
            distance, root = abs(last.value - origin), self._root(last)
            if math.isinf(bound) and self._is_level(trail) and not self._nears_limit(trail, peak):
                if distance >= 0.99 * horizon:
                    return
                distance = min(OPTIONS.growth * distance, horizon)
            elif distance > OPTIONS.infinity * peak.unit:
                return
            else:
                growth = min(max(1.02 * wanted / max(root, 1e-9), least), OPTIONS.growth)
                distance = max(distance * growth, 0.5 * wanted * peak.error)
            stops = [side * origin + distance, side * bound, self._open[side]]
            if trace.sweep:  # no further than its next step, from where the surface is stiffer
                stops += [step for step in trace.sweep.steps if step > side * last.value][:1]
            known = next(iter(trace.beyond(last.value, side)), None)
            is_near = known is not None and abs(known.value - origin) < 1.3 * distance
            point = known if known is not None and is_near else trace.at(side * min(stops))
            if point.status == "undefined" and point.value != bound:  # perhaps 0/0 at one value
                past = trace.at(point.value + side * 100 * OPTIONS.resolution * peak.error)
                point = past if past.is_ok else point
            if point is last:
                return
            if point is not known and self.contains(point) and self._root(point) < 1.5 * root:
                self._look_between(last, point, depth=3)
            # Points much closer than a step say nothing on whether the profile has levelled off.
            if len(trail) > 1 and abs(last.value - origin) < 1.9 * abs(trail[-2].value - origin):
                trail.pop()
            trail.append(point)

    def _ends_walk(self, last: TracePoint, side: int, n_steps: int) -> bool:
        if not self.contains(last) or side * last.value >= self._open[side]:
            return True
        rounding = self.trace.problem.margin(last.solution)
        if last.height > self.top + 10 * max(self.equal, rounding) and (last.is_ok or n_steps > 8):
            return True  # the maximum is not the highest point: the caller climbs from here
        if math.isfinite(self.bounds[side]):
            return last.value == self.bounds[side]
        solved = self._solved(last, side)
        if not last.is_ok and (solved is last or self._settled(solved, side)):
            return True
        return rounding > 0.01 * self._room(last) + 10 * self.equal  # rounding would decide

    def _look_between(self, first: TracePoint, second: TracePoint, depth: int) -> None:
        """Bisect a long step inside the set while it surprises: it may have jumped over a gap."""
        differ = abs(first.height - second.height) > OPTIONS.distinct
        if depth and differ and first.is_ok and second.is_ok:
            middle = self.trace.at((first.value + second.value) / 2)
            if self.contains(middle) and middle.height < min(first.height, second.height):
                self._look_between(first, middle, depth - 1)
                self._look_between(middle, second, depth - 1)

    def _solved(self, point: TracePoint, side: int) -> TracePoint:
        """The point, or if it failed, a solved one shortly before it."""
        near = [point, *self.trace.beyond(point.value, -side)[:3]]
        return next((one for one in near if one.is_ok), point)

    def _is_level(self, trail: list[TracePoint]) -> bool:
        if len(trail) < 3:
            return False
        before, change = (abs(b.height - a.height) for a, b in itertools.pairwise(trail[-3:]))
        return change < max(self.equal, min(OPTIONS.level * self._room(trail[-1]), 0.7 * before))

    def _nears_limit(self, trail: list[TracePoint], peak: Peak) -> bool:
        """Whether a bound or constraint may yet end a ridge that has been level so far."""
        problem = self.trace.problem
        if abs(trail[-1].value - peak.point.value) > 1e8 * peak.unit:
            return False
        before, now = (point.solution.interior[problem.free] for point in trail[-2:])
        ahead = now + 1e8 * np.where(np.abs(now - before) > 0.1 * problem.unit, now - before, 0.0)
        shrinks = problem.slack(now) < 0.999999 * problem.slack(before) - 1e-9
        return bool((shrinks & ~problem.is_equality).any()) or not problem.in_bounds(ahead)

    def _settled(self, last: TracePoint, side: int) -> bool:
        """Whether the profile is rising, or has all but levelled off, far from the maximum."""
        origin = self.peak.point.value
        if side * (last.value - origin) < OPTIONS.reach * self.peak.unit:
            return False
        nearer = self.trace.at(origin + 0.7 * (last.value - origin))
        return nearer.is_ok and nearer.height - last.height < OPTIONS.level * self._room(last)

    def pieces(self, accuracy: float = OPTIONS.end_accuracy) -> list[tuple[End, End]]:
        """Each run of points inside the set, with its ends located."""
        points, pieces = list(self.trace.points), list[tuple[End, End]]()
        for side in (-1, 1):  # past where it is known to be open, only arithmetic can fail
            past = [p for p in points if side * p.value >= self._open[side] and self.contains(p)]
            last = min((side * p.value for p in past), default=math.inf)
            points = [p for p in points if side * p.value <= last]
        padded: list[TracePoint | None] = [None, *points, None]
        runs = itertools.groupby(range(len(points)), lambda k: self.contains(points[k]))
        for run in [list(run) for is_inside, run in runs if is_inside]:
            low = self._end(points[run[0]], padded[run[0]], -1, accuracy)
            high = self._end(points[run[-1]], padded[run[-1] + 2], 1, accuracy)
            if pieces and low.value - pieces[-1][1].value < 1e-6 * self.peak.error:
                low = pieces.pop()[0]  # a removable singularity, such as 0/0 at one value
            pieces.append((low, high))
        return pieces

    def _end(self, inner: TracePoint, outer: TracePoint | None, side: int, accuracy: float) -> End:
        bound = self.bounds[side]
        if outer is None and math.isinf(bound):
            return End(bound, "open", self._solved(inner, side))
        if self.contains(outer := outer or self.trace.at(bound)):
            return End(bound, "bound", outer)
        if outer.status == "failed" and math.isinf(bound) and self._settled(inner, side):
            return End(bound, "open", inner)
        is_declared = outer.is_excluded and self.trace.problem.has_limits
        end = self._locate(inner, outer, side, accuracy)
        if end.kind != "crossing" and math.isinf(bound) and not is_declared:
            # Far out, arithmetic gives out before the model does.
            is_far = end.kind == "failed" or abs(end.point.value) > 15
            if is_far and self._settled(end.point, side):
                return End(bound, "open", end.point)
        return end

    def _locate(self, inner: TracePoint, outer: TracePoint, side: int, accuracy: float) -> End:
        """Find where the likelihood root meets the threshold, or else the wall or jump."""
        from scipy.optimize import brentq

        trace, wanted = self.trace, math.sqrt(2 * self.drop)
        noise = trace.problem.surface.noise(self.top)
        accuracy = max(accuracy, OPTIONS.noise_factor * noise / wanted)
        bracket, failures = {True: inner, False: outer}, []

        def miss(value: float) -> float:
            point = trace.at(value)
            bracket[self.contains(point)] = point
            if point.is_ok:
                gap = self._root(point) - wanted
                return gap if abs(gap) > accuracy else 0.0
            failures.extend([point] * (point.status == "failed"))
            return 0.0 if len(failures) > 5 else -wanted if self.contains(point) else wanted

        if miss(inner.value) * miss(outer.value) > 0:  # a neighbour has raised one of the two
            return End(math.nan, "failed", inner)
        resolution = OPTIONS.resolution * min(self.peak.error, abs(outer.value - inner.value))
        found = brentq(miss, inner.value, outer.value, xtol=resolution, maxiter=200, disp=False)
        last, inner, outer = trace.at(found), bracket[True], bracket[False]
        if last.is_ok and abs(gap := self._root(last) - wanted) <= accuracy:
            step = (outer.value - inner.value) / (self._root(outer) - self._root(inner))
            return End(found - gap * step, "crossing", last, last)
        # The outer point may be only a poor solution, in which case the caller goes round again.
        if self.contains(trace.solve(outer.value)) or outer.status == "failed":
            return End(math.nan, "failed", inner)
        if outer.value == self.bounds[side]:
            value = outer.value
        elif inner.value * outer.value <= 0:
            value = 0.0
        else:  # a function of the parameters meets its target only up to a tolerance
            value = trace.interest.of(inner.solution.x)
        return End(value, "crossing" if outer.is_ok else "bound", inner, outer)


def piece_holding(pieces: list[tuple[End, End]], value: float) -> tuple[End, End]:
    """The piece that holds ``value``, or is nearest to it."""
    return min(pieces, key=lambda piece: distance_to(piece, value))


def distance_to(piece: tuple[End, End], value: float) -> float:
    """How far ``value`` lies outside a piece; negative inside it."""
    low, high = (end.point.value if math.isnan(end.value) else end.value for end in piece)
    return max(low - value, value - high)
