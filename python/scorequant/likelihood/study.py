"""One profile in full: explore, adopt better maxima, and repeat until nothing moves."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._base.display import show
from .curve import Curve, Sample
from .describe import describe_fit, describe_point
from .interest import Coordinate, Derived, Interest
from .intervals import ConfidenceSet, End, Summit
from .maxima import Maxima
from .problem import Solution
from .results import Piece, ProfileResult
from .starts import AGREEMENT
from .task import Scale, Task
from .types import Floats

MAX_ROUNDS = 12


class Study:
    """The profile of ``interest`` and its confidence set, ``drop`` below the maximum."""

    def __init__(
        self, task: Task, maxima: Maxima, interest: Interest, scale: Scale, drop: float
    ) -> None:
        self.task, self.maxima, self.interest, self.scale, self.drop = (
            task,
            maxima,
            interest,
            scale,
            drop,
        )
        if isinstance(interest, Derived):
            interest.check(task.problem, maxima.best.tame)
        swept = maxima.swept
        self._is_swept = (
            swept is not None
            and isinstance(interest, Coordinate)
            and isinstance(swept.interest, Coordinate)
            and swept.interest.index == interest.index
        )
        self.curve = (
            swept if swept and self._is_swept else Curve(task.problem, interest, task.search)
        )
        if not self._is_swept:  # maxima at the far ends of the sweep shape this profile too
            maxima.climb_tails(drop + 2)
        self._summits: list[tuple[Solution, Summit]] = []
        self._restarted: set[tuple[float, int]] = set()
        self._slices: dict[bytes, float] = {}
        self.ends: list[tuple[End, End]] = []

    def _summit(self, joint: Solution) -> Summit:
        summit = next((summit for known, summit in self._summits if known is joint), None)
        if summit is None:
            self._summits.append((joint, summit := Summit.under(self.curve, joint)))
        return summit

    @property
    def summit(self) -> Summit:
        return self._summit(self.maxima.best)

    def _set(self, drop: float) -> ConfidenceSet:
        return ConfidenceSet(self.curve, self.summit, self.maxima.best, drop)

    def _restart(self, sample: Sample, n_starts: int, from_maxima: bool = True) -> None:
        key = (sample.value, len(self._summits))
        landmarks = []
        if from_maxima and key not in self._restarted and not self._is_swept:
            landmarks = self.maxima.landmarks()
            self._restarted.add(key)
        self.curve.restart(sample, n_starts, landmarks)

    def sweep(self, values: Floats, update: Callable[[float], object]) -> None:
        """Solve a grid of working values."""
        search = self.task.search
        # A short grid can afford more starts at each value.
        n_starts = max(search.n_point, min(search.n_joint, 32 // max(values.size, 1)))
        share = 0.3 if search.n_point > 1 else 1.0
        samples = []
        for sample in self.curve.sweep(values, self.summit.sample.value):
            samples.append(sample)
            update(share * len(samples) / values.size)
        samples.sort(key=lambda sample: sample.value)
        solved = [sample for sample in samples if sample.is_ok]
        for sample in solved[:1] + solved[-1:]:  # on the way out, a maximum can turn into a saddle
            if (
                sample.height < self.maxima.best.value - 1.5 * self.drop
            ):  # else the ends' check will do
                self.curve.confirm(sample)
        for sample in samples:  # the slice is one allowed fit, so the profile cannot lie below it
            if self._slice(sample.value) > sample.height + AGREEMENT:
                self.curve.restart(sample, 1, [self.maxima.best.x])
        for done, sample in enumerate(samples):
            # A better branch spreads to its neighbours, so costly starts can be spaced out.
            is_chosen = done % (1 + len(samples) // 10) == 0 or done == len(samples) - 1
            if is_chosen or search.n_point == search.n_joint or self.curve.n_fruitless < 2:
                self._restart(sample, n_starts if search.n_point > 1 else 1, is_chosen)
            update(share + (1 - share) * done / values.size)
        if search.is_global:
            self.curve.follow_rivals(samples)

    def settle(self) -> None:
        """Find the confidence set, going round again whenever that turns up something better."""
        curve, maxima = self.curve, self.maxima
        for _ in range(MAX_ROUNDS):
            self._climb()
            best, version = maxima.best, curve.n_improved
            region = self._set(self.drop)
            for joint in list(maxima.found):
                if joint.value >= best.value - self.drop:
                    for side in (-1, 1):
                        region.walk(self._summit(joint), side)
            if self.task.search.is_global and self.maxima.swept is None:
                self._scan()
            for side, outermost in ((-1, curve.samples[0]), (1, curve.samples[-1])):
                region.walk(self.summit, side, outermost)
            if self.task.search.is_global and not self._is_swept:
                curve.reconcile()
            n_found = len(maxima.found)
            self._climb()
            if maxima.best is not best or len(maxima.found) > n_found:
                continue
            self.ends = region.pieces()
            for end in (end for piece in self.ends for end in piece):
                curve.confirm(end.sample)
                if end.beyond is not None:
                    self._restart(end.beyond, self.task.search.n_end)
            if curve.n_improved == version:
                return
        self.ends = self._set(self.drop).pieces()

    def _climb(self) -> None:
        """Climb from the profile's peaks. A tail inside the set is left to the walk."""
        threshold = self.maxima.best.value - self.drop
        self.maxima.climb_peaks(self.curve, threshold if self._is_swept else -math.inf, threshold)

    def _scan(self) -> None:
        """Follow the profile well past the interval, where it may rise again."""
        curve, summit, top = self.curve, self.summit, self.maxima.best.value
        low, high, origin = self.interest.low, self.interest.high, summit.sample.value
        is_regular = self.maxima.best.information is not None
        floor = top - 100 if is_regular else -math.inf
        start = self.interest.of(self.task.problem.surface.start)
        far = max(40 * summit.error, 2.5 * abs(origin), 2 * abs(origin - start))
        distances = np.geomspace(3 * summit.error, far, 8) if math.isfinite(far) else np.empty(0)
        for side in (-1, 1):
            values, n_void = origin + side * distances, 0
            if math.isfinite(high - low):
                values = np.append(values, np.linspace(low, high, 18)[1:-1])
            values = values[(side * (values - origin) > 0) & (values > low) & (values < high)]
            for value in sorted(values.tolist(), key=lambda value: side * value):
                passed = (
                    s
                    for s in curve.samples
                    if 0 < side * (s.value - origin) < side * (value - origin)
                )
                if any(s.status == "failed" for s in passed):
                    break
                n_void += not (sample := curve.at(value, floor)).is_ok
                if sample.status == "failed" or sample.height > top + 1 or n_void > 3:
                    break

    def default_grid(self, count: int, widen: float = 0.5) -> Floats:
        """Reported values over the confidence set and somewhat beyond.

        They are evenly spaced, except that a narrow main piece among others gets half of them.
        """
        origin, limits = self.summit.sample.value, []
        solved = [sample for sample in self.curve.samples if sample.is_ok] or [self.summit.sample]
        for side, (end, inner) in ((-1, self.ends[0]), (1, self.ends[-1][::-1])):
            if end.kind == "open":  # as far as the profile still visibly changes
                changing = [s.value for s in solved if abs(s.height - end.sample.height) > 0.1]
                distance = max((side * (value - origin) for value in changing), default=0.0)
                distance = min(1.5 * distance, abs(end.sample.value - origin))
                if side * (inner.value - origin) > 0:  # of a further piece, show only the beginning
                    distance = 1.3 * abs(inner.value - origin)
                limit = origin + side * max(distance, 20 * self.summit.unit)
                if self._is_swept and (sweep := self.task.search.sweep):
                    limit = side * max(side * limit, sweep.steps[-2])  # estimates move out to there
                size = self.curve.saturation.size if self.curve.saturation else math.inf
                limits.append(min(max(limit, -size), size))
            else:
                limits.append(end.sample.value if end.kind == "failed" else end.value)
        low, high = limits
        if self.ends[0][0].kind == "crossing":
            low = self._widened(low, -widen * (min(high, self.ends[0][1].value) - low) / 2)
        if self.ends[-1][1].kind == "crossing":
            high = self._widened(high, widen * (high - max(limits[0], self.ends[-1][0].value)) / 2)
        knots = np.asarray(self.scale.report([low, high]), dtype=np.float64)
        first, last = self.scale.report(limits)  # near a correlation of one, the scales differ much
        knots = np.clip(knots, first - widen * (last - first), last + widen * (last - first))
        shares = np.array([0.0, 1.0])
        main = self._piece(_holding(self.ends, origin))
        near = np.clip(
            np.array([main.low, main.high]) + np.array([-0.25, 0.25]) * (main.high - main.low),
            *knots,
        )
        if len(self.ends) > 1 and 0 < near[1] - near[0] < (knots[1] - knots[0]) / 4:
            below = (near[0] - knots[0]) / (knots[1] - knots[0] - near[1] + near[0]) / 2
            knots, shares = np.insert(knots, 1, near), np.array([0, below, below + 0.5, 1])
        return np.interp(np.linspace(0, 1, count), shares, knots)

    def _widened(self, end: float, distance: float) -> float:
        """A value up to ``distance`` past an end, short of where the profile ceases to exist."""
        limit = min(max(end + distance, self.interest.low), self.interest.high)
        side = math.copysign(1.0, distance)
        beyond = [s for s in self.curve.samples if side * (s.value - end) > 0][:: int(side)]
        for sample in beyond:
            if not sample.is_ok:
                return end
            if side * (sample.value - limit) >= 0:
                return limit
            end = sample.value
        return limit

    def working(self, grid: Floats) -> Floats:
        """Reported values on the working scale; any outside it become -inf, never allowed."""
        values = np.asarray(self.scale.work(grid), dtype=np.float64)
        return np.where(np.isfinite(values), values, -np.inf)

    def _flat_range(self) -> tuple[tuple[float, float] | None, tuple[str, ...]]:
        """Where the profile stays at its maximum, and the nuisances that move meanwhile."""
        best, summit, problem = self.maxima.best, self.summit, self.task.problem
        if (
            best.information is not None
            or problem.is_saturated(best.x)
            or math.isinf(self.interest.limit(problem, best))
        ):
            return None, ()
        equal = self._set(self.drop).equal
        origin = summit.sample.value
        probes = (self.curve.at(origin + side * 0.1 * summit.unit) for side in (-1, 1))
        if not any(probe.height > best.value - equal for probe in probes):
            return None, ()
        ranges = [_holding(self._set(k * equal).pieces(accuracy=2e-5), origin) for k in (10, 40)]
        # The fall from an edge is quadratic: twice as far out it is four times as deep.
        low, high = (
            2 * near.value - far.value if near.kind == far.kind == "crossing" else near.value
            for near, far in zip(*ranges, strict=True)
        )
        if not high - low > 0.05 * summit.unit:
            return None, ()
        level = [s for s in self.curve.samples if s.is_ok and low <= s.value <= high]
        path = np.array([sample.solution.tame for sample in level or [summit.sample]])
        moves = np.ptp(path, axis=0) > 0.05 * problem.surface.unit
        if isinstance(self.interest, Coordinate):
            moves[self.interest.index] = False
        moving = tuple(self.task.names[i] for i in np.flatnonzero(moves))
        return (float(self.scale.report(low)), float(self.scale.report(high))), moving

    def _piece(self, ends: tuple[End, End]) -> Piece:
        low, high = (float(self.scale.report(end.value)) for end in ends)
        first, last = (
            "bound" if end.kind == "open" and math.isfinite(value) else end.kind
            for end, value in zip(ends, (low, high), strict=True)
        )
        return Piece(low, high, (first, last))

    def _slice(self, value: float) -> float:
        """The log likelihood at ``value`` with the nuisances left at their joint estimates."""
        if not isinstance(self.interest, Coordinate):
            return math.nan
        problem, x = self.task.problem, self.maxima.best.x.copy()
        x[self.interest.index] = value
        if (key := x.tobytes()) not in self._slices:
            z = x[problem.free]
            is_allowed = math.isfinite(value) and problem.in_bounds(z)
            is_allowed = is_allowed and bool((problem.violation(problem.slack(z)) < 1e-9).all())
            self._slices[key] = problem.value(z) if is_allowed else -math.inf
        return self._slices[key]

    def _undefined_ends(self) -> tuple[str, ...]:
        """NaN may mean the edge of the model or a numerical failure: only the user can tell."""
        declared = (self.interest.low, self.interest.high)
        return tuple(
            f"The confidence set ends at {show(float(self.scale.report(end.value)))} only because "
            "loglik is NaN beyond it. If the model ends there, say so with bounds; if not, make "
            "loglik finite there."
            for piece in self.ends
            for end in piece
            if end.kind == "bound" and end.value not in declared
            if end.beyond is not None and end.beyond.status == "undefined"
        )

    def result(self, grid: Floats, level: float) -> ProfileResult:
        task, best, values = self.task, self.maxima.best, self.working(grid)
        flat_range, ridge = self._flat_range()
        points = tuple(
            describe_point(task, self.curve.at(value), reported)
            for value, reported in zip(values.tolist(), grid.tolist(), strict=True)
        )
        ends = [end.sample for piece in self.ends for end in piece]
        samples = [*ends, *map(self.curve.at, values.tolist())]
        task.reported.extend(sample.solution for sample in samples if sample.is_ok)
        is_nuisance = np.arange(best.x.size) != getattr(self.interest, "index", -1)
        path = np.array([point.parameters for point in points]).reshape(grid.size, best.x.size)
        main = self._piece(_holding(self.ends, self.interest.of(best.x)))
        fit = describe_fit(task, self.maxima, names_ridge=flat_range is None)
        return ProfileResult(
            interest=self.scale.name,
            estimate=float(self.scale.report(self.interest.limit(task.problem, best))),
            loglik=best.value,
            attained=not best.diverging,
            interval=(main.low, main.high),
            interval_kinds=main.kinds,
            pieces=tuple(map(self._piece, self.ends)),
            level=level,
            threshold=best.value - self.drop,
            flat_range=flat_range,
            ridge=ridge,
            grid=grid,
            profile=np.array([point.loglik for point in points]),
            slice=np.array([self._slice(value) for value in values.tolist()]),
            nuisance=path[:, is_nuisance],
            nuisance_names=tuple(task.names[i] for i in np.flatnonzero(is_nuisance)),
            points=points,
            fit=replace(fit, problems=fit.problems + self._undefined_ends()),
        )


def _holding(pieces: list[tuple[End, End]], value: float) -> tuple[End, End]:
    """The piece that holds ``value``, or is nearest to it."""

    def distance(piece: tuple[End, End]) -> float:
        low, high = (end.sample.value if math.isnan(end.value) else end.value for end in piece)
        return max(low - value, value - high)

    return min(pieces, key=distance)
