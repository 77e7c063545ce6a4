"""One profile: find the confidence set, trace a grid, and follow any better maximum."""

import math
from collections.abc import Callable

import numpy as np

from .arguments import LikelihoodModel
from .ends import End, LevelSet, Peak, distance_to, piece_holding
from .interest import Interest
from .local.ascent import ascend
from .local.problem import Solution
from .maximise import Maxima
from .options import OPTIONS
from .trace import Trace, TracePoint
from .types import Floats


class Profiler:
    """The profile of ``interest``, and where it is within ``drop`` of the maximum."""

    def __init__(
        self, model: LikelihoodModel, maxima: Maxima, interest: Interest, drop: float
    ) -> None:
        self.model, self.maxima, self._drop = model, maxima, drop
        self.interest = interest.checked(model.problem, maxima.best.interior, model.names)
        self.trace = Trace(model.problem, self.interest, maxima)
        self._peaks: list[tuple[Solution, Peak]] = []
        self._slices: dict[bytes, float] = {}
        self._state = (-1, 0)  # that for which `pieces` was found
        self.pieces: list[tuple[End, End]] = []
        self.drop = drop

    def peak(self, joint: Solution | None = None) -> Peak:
        joint = joint or self.maxima.best
        if not any(known is joint for known, _ in self._peaks):
            self._peaks.append((joint, Peak.under(self.trace, joint, self.threshold)))
        return next(peak for known, peak in self._peaks if known is joint)

    def find_ends(self) -> None:
        """Find the confidence set, going round again whenever that turns up something better."""
        trace, maxima = self.trace, self.maxima
        for _ in range(OPTIONS.max_passes):
            self._climb_peaks()
            if self._state == (trace.n_improved, id(maxima.best)) and self._is_consistent():
                return
            best, n_found = maxima.best, len(maxima.found)
            self.drop = self._drop * self.model.design_effect(best, [self.interest])
            level_set = LevelSet(trace, self.peak(), self.drop)
            for peak in [self.peak(one) for one in maxima.found if one.value > self.threshold]:
                for side in (-1, 1):
                    level_set.walk(peak, side, peak.point)
            for side in (-1, 1):
                if maxima.search.is_global and not self.model.problem.sweep:
                    self._scan(side)
                level_set.walk(self.peak(), side, trace.points[-(side > 0)])
            self._climb_peaks()
            if maxima.best is not best or len(maxima.found) > n_found:
                continue
            self._state = trace.n_improved, id(best)
            self.pieces = level_set.pieces()
            self._check_ends()
        self.pieces = LevelSet(trace, self.peak(), self.drop).pieces()

    @property
    def threshold(self) -> float:
        return self.maxima.best.value - self.drop

    def _covers(self, value: float, slack: float = 1.0) -> bool:
        slack *= OPTIONS.agreement * self.peak().error
        return any(distance_to(piece, value) <= slack for piece in self.pieces)

    def _is_consistent(self) -> bool:
        """Whether the pieces hold every solved point that is above the threshold, and no other."""
        points, below = self.trace.points, self.threshold - OPTIONS.distinct
        if any(p.is_ok and p.height < below and self._covers(p.value, -1) for p in points):
            return False
        return all(self._covers(p.value) for p in points if p.height > self.threshold)

    def _check_ends(self) -> None:
        """Any allowed point above the threshold belongs to the set: look for one past its ends."""
        maxima = self.maxima
        for end in (end for piece in self.pieces for end in piece):
            self.trace.confirm(end.point)
            if end.beyond is not None:
                self.trace.search(end.beyond, OPTIONS.n_end if maxima.is_multimodal else 1)
        for one in (*maxima.ends, *maxima.path):
            is_inside = one.converged and one.value > self.threshold
            value = self.interest.of(one.x) if is_inside else math.nan
            if math.isfinite(value) and not self._covers(value) and not self.trace.find(value):
                self.trace.include(one.x)

    def _climb_peaks(self) -> None:
        """Maximise jointly from each peak of the profile, and from any point above the maximum."""
        problem, maxima = self.model.problem, self.maxima
        solved = [point for point in self.trace.points if point.is_ok]
        heights = [math.inf, *(point.height for point in solved), math.inf]
        for at, point in enumerate(solved):
            beside = max(heights[at], heights[at + 2]) if maxima.search.is_global else math.inf
            if point.is_climbed or point.height < min(beside, maxima.best.value):
                continue
            if point.height > min(beside, maxima.best.value) + problem.margin(point.solution):
                x = point.solution.interior if problem.sweep else point.solution.x
                point.is_climbed, z = True, x[problem.free]
                maxima.consider(ascend(problem, z, problem.value(z), None, OPTIONS.rough, effort=2))

    def _scan(self, side: int) -> None:
        """Follow the profile well past the set, and on for as long as it rises."""
        peak, low, high = self.peak(), self.interest.low, self.interest.high
        origin, top = peak.point.value, self.maxima.best.value
        start = self.interest.of(self.model.problem.surface.start)
        far = max(OPTIONS.scan * peak.error, 2.5 * abs(origin), 2 * abs(origin - start))
        distances = list(np.geomspace(4 * peak.error, far, 6)) if math.isfinite(far) else []
        if math.isfinite(high - low):
            distances += list(side * (np.linspace(low, high, OPTIONS.n_axis + 2) - origin))
        distances = sorted(distance for distance in distances if distance > 0)
        last, n_void = peak.point, 0
        for distance in distances:  # which grows at its end while the profile rises
            if not low < (value := origin + side * distance) < high:
                return
            point = self.trace.at(value, self.threshold - OPTIONS.leap)
            rise, n_void = point.height - last.height, n_void + (not point.is_ok)
            is_deep = point.is_ok and rise < 0 and point.height < top - OPTIONS.scan_depth
            if point.status == "failed" or point.height > top + 1 or n_void > 3 or is_deep:
                return
            is_promising = 0 < self.threshold - point.height < 100 * rise
            if is_promising and distance == distances[-1] < OPTIONS.infinity * peak.unit:
                distances.append(OPTIONS.growth * distance)
            last = point

    def trace_grid(self, grid: Floats, update: Callable[[float], object]) -> list[TracePoint]:
        """Solve at the reported values of a grid."""
        trace, values, points = self.trace, self.working(grid), []
        for point in trace.through(values, self.peak().point.value):
            points.append(point)
            update(0.5 * len(points) / values.size)
        points.sort(key=lambda point: point.value)
        solved = [point for point in points if point.is_ok]
        for point in solved[:1] + solved[-1:]:  # on the way out, a maximum can turn into a saddle
            if point.height < self.threshold - self.drop / 2:  # else the ends' check will do
                trace.confirm(point)
        for point in points:  # the slice is one allowed fit, so the profile cannot lie below it
            if self.slice(point.value) > point.height + OPTIONS.agreement:
                trace.restart(point, [self.maxima.best.x])
        # A better branch spreads to its neighbours, so costly searches can be spaced out.
        is_rugged = self.maxima.is_multimodal or bool(self.model.problem.sweep and not trace.sweep)
        count = OPTIONS.n_searched if is_rugged else 2
        count = len(points) if self.maxima.search.n_starts else min(count, len(points))
        for done, k in enumerate(np.linspace(0, len(points) - 1, count).round().astype(int)):
            trace.search(points[k], max(OPTIONS.n_end // len(points), 1))
            update(0.5 + 0.5 * done / count)
        for point in points if not self.model.problem.sweep else ():
            if point.n_random < 0 or trace.rivals:
                trace.restart(point, trace.landmarks(point.height))
        return [trace.at(value) for value in values.tolist()]

    def working(self, grid: Floats) -> Floats:
        """Reported values on the working scale; any outside it become -inf, never allowed."""
        values = np.asarray(self.interest.scale.work(grid), dtype=np.float64)
        return np.where(np.isfinite(values), values, -np.inf)

    def slice(self, value: float) -> float:
        """The log likelihood at ``value`` with the nuisances left at their joint estimates."""
        if self.interest.index is None:
            return math.nan
        problem, x = self.model.problem, self.maxima.best.x.copy()
        x[self.interest.index] = value
        if (key := x.tobytes()) not in self._slices:
            z = x[problem.free]
            is_allowed = math.isfinite(value) and problem.in_bounds(z)
            if is_allowed and problem.constraints:
                is_allowed = bool((problem.violation(problem.slack(z)) < 1e-9).all())
            self._slices[key] = problem.value(z) if is_allowed else -math.inf
        return self._slices[key]

    def default_grid(self, count: int, widen: float = 0.5) -> Floats:
        """Reported values over the confidence set and somewhat beyond.

        They are evenly spaced, except that a narrow main piece among others gets half of them.
        """
        report, pieces = self.interest.scale.report, self.pieces
        limits = [self._shown(*pieces[0], -1), self._shown(*pieces[-1][::-1], 1)]
        low, high = limits
        if pieces[0][0].kind == "crossing":
            low = self._widened(low, -1, widen * (min(high, pieces[0][1].value) - low) / 2)
        if pieces[-1][1].kind == "crossing":
            high = self._widened(high, 1, widen * (high - max(limits[0], pieces[-1][0].value)) / 2)
        first, last = report(limits)  # near a correlation of one, the scales differ much
        room = widen * (last - first)
        knots, shares = np.clip(report([low, high]), first - room, last + room), [0.0, 1.0]
        main = report([end.value for end in piece_holding(pieces, self.peak().point.value)])
        near = np.clip(main + np.array([-0.25, 0.25]) * np.ptp(main), *knots)
        if len(pieces) > 1 and 0 < np.ptp(near) < np.ptp(knots) / 4:
            below = (near[0] - knots[0]) / (np.ptp(knots) - np.ptp(near)) / 2
            knots, shares = np.insert(knots, 1, near), [0, below, below + 0.5, 1]
        return np.asarray(np.interp(np.linspace(0, 1, count), shares, knots))

    def _shown(self, end: End, inner: End, side: int) -> float:
        """How much of the set a grid shows: at an open end, as much as still visibly changes."""
        if end.kind != "open":
            return end.point.value if end.kind == "failed" else end.value
        origin, sweep = self.peak().point.value, self.trace.sweep
        solved = [point for point in self.trace.beyond(origin, side) if point.is_ok]
        changing = [p.value for p in solved if abs(p.height - end.point.height) > 0.1] or [origin]
        distance = min(1.5 * abs(changing[-1] - origin), abs(end.point.value - origin))
        if side * (inner.value - origin) > 0:  # of a further piece, show only the beginning
            distance = 1.3 * abs(inner.value - origin)
        limit = side * origin + max(distance, 20 * self.peak().unit)
        if sweep:  # estimates move out to where the effect is all but certain
            limit = max(min(limit, sweep.far), sweep.far / 2, 1.3 * side * inner.value)
        return side * limit

    def _widened(self, end: float, side: int, distance: float) -> float:
        """A value up to ``distance`` past an end, short of where the profile ceases to exist."""
        limit = min(max(end + side * distance, self.interest.low), self.interest.high)
        for point in self.trace.beyond(end, side):
            if not point.is_ok or side * (point.value - limit) >= 0:
                return limit if point.is_ok else end
            end = point.value
        return limit

    def flat_range(self) -> tuple[tuple[float, float] | None, list[int]]:
        """Where the profile stays at its maximum, and the nuisances that move meanwhile."""
        best, peak, problem = self.maxima.best, self.peak(), self.model.problem
        if best.is_regular or math.isinf(self.interest.limit(problem, best)):
            return None, []
        equal, origin = max(OPTIONS.flat, 10 * problem.margin(best)), peak.point.value
        probes = (self.trace.at(origin + side * 0.1 * peak.unit) for side in (-1, 1))
        if not any(probe.height > best.value - equal for probe in probes):
            return None, []
        near, far = (
            piece_holding(LevelSet(self.trace, peak, k * equal).pieces(accuracy=2e-5), origin)
            for k in (1, 4)
        )
        # The fall from an edge is quadratic: twice as far out it is four times as deep.
        low, high = (
            2 * one.value - other.value if one.kind == other.kind == "crossing" else one.value
            for one, other in zip(near, far, strict=True)
        )
        if not high - low >= max(0.8 * (near[1].value - near[0].value), 0.05 * peak.unit):
            return None, []  # a blunt peak, such as a quartic one
        level = [p for p in self.trace.points if p.is_ok and low <= p.value <= high]
        path = np.array([point.solution.interior for point in level or [peak.point]])
        moves = np.flatnonzero(np.ptp(path, axis=0) > 0.05 * problem.surface.unit).tolist()
        low, high = self.interest.scale.report([low, high]).tolist()
        return (low, high), [i for i in moves if i != self.interest.index]
