"""The likelihood-ratio confidence set: walk out from each maximum, then find each edge."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from .curve import Curve, Sample, covariance_of
from .diagnosis import margin
from .problem import Solution

EndKind = Literal["crossing", "bound", "open", "failed"]


@dataclass(frozen=True)
class End:
    value: float
    kind: EndKind
    sample: Sample  # the last one inside the set, or the one at the crossing
    beyond: Sample | None = None  # the point that a better solution would bring into the set


@dataclass(frozen=True)
class Summit:
    """A joint maximum as the profile sees it."""

    sample: Sample
    unit: float  # a move of the interest that the likelihood notices with all else fixed
    error: float  # a move that the profile is expected to notice

    @classmethod
    def under(cls, curve: Curve, joint: Solution) -> Summit:
        problem = curve.problem
        sample = curve.seed(joint, joint.tame)
        gradient = curve.interest.gradient(problem, joint.tame)
        unit = float(np.linalg.norm(gradient * problem.unit)) or 1e-2 * max(abs(sample.value), 1.0)
        error = math.sqrt(max(float(gradient @ covariance_of(problem, joint) @ gradient), 0.0))
        if joint.delicate or not joint.smooth or not error > 1e-6 * unit:
            error = unit
        if joint.approach and curve.interest.of(joint.x) != sample.value and not curve.saturation:
            curve.seed(joint)
        return cls(sample, unit, error)


class ConfidenceSet:
    """Where the profile is within ``drop`` of the best maximum."""

    def __init__(self, curve: Curve, summit: Summit, best: Solution, drop: float) -> None:
        self.curve, self.summit, self.top, self.drop = curve, summit, best.value, drop
        self.equal = margin(curve.problem, best)

    def contains(self, sample: Sample) -> bool:
        # A failed point's height is a lower bound, which is enough to place it inside.
        return sample.height >= self.top - self.drop

    def _room(self, sample: Sample) -> float:
        return sample.height - (self.top - self.drop)

    def _root(self, sample: Sample) -> float:
        """The likelihood root, which is close to linear on either side of a maximum."""
        return math.sqrt(2 * max(self.top - sample.height, 0.0))

    def walk(self, summit: Summit, side: int, start: Sample | None = None) -> None:
        """Step away from a summit until the profile leaves the set, levels off or meets a bound."""
        curve, origin = self.curve, summit.sample.value
        bound = curve.interest.high if side > 0 else curve.interest.low
        wanted = math.sqrt(2 * self.drop)
        horizon = max(300 * summit.unit, 50.0, 4 * abs(origin))
        trail = [start or summit.sample]
        for least in itertools.chain((1.02, 1.02, 1.02, 1.1, 1.5, 2.0), itertools.repeat(4.0)):
            if not self.contains(last := trail[-1]) or last.value == bound:
                return
            if curve.saturation and side * last.value >= curve.saturation.size:
                return
            if math.isinf(bound) and not last.is_ok:
                before = self._last_solved(last, side)
                if before is None or self._has_settled(before, side):
                    return
            rounding = margin(curve.problem, last.solution)
            if math.isinf(bound) and rounding > 0.01 * self._room(last) + 10 * self.equal:
                return  # any further, and rounding would decide what is in the set
            if last.height > self.top + 10 * max(self.equal, rounding) and (
                last.is_ok or len(trail) > 8
            ):
                return  # the maximum is not the highest point: the caller climbs from here
            distance, root = abs(last.value - origin), self._root(last)
            if math.isinf(bound) and self._is_level(trail) and not self._nears_limit(trail, summit):
                if distance >= 0.99 * horizon:
                    return
                distance = min(4 * distance, horizon)
            elif distance > 1e13 * summit.unit:
                return
            else:
                growth = min(max(1.02 * wanted / max(root, 1e-9), least), 4.0)
                distance = max(distance * growth, 0.5 * wanted * summit.error)
            value = origin + side * distance
            if curve.saturation:
                value = side * min(side * value, curve.saturation.size)
            value = bound if side * (value - bound) > 0 else value
            at = curve.position(last.value) + side
            known = curve.samples[at] if 0 <= at < len(curve.samples) else None
            is_near = known is not None and abs(known.value - origin) < 1.3 * distance
            sample = known if known is not None and is_near else curve.at(value)
            if (
                sample.status == "undefined" and sample.value != bound
            ):  # perhaps only 0/0 at one value
                beyond = curve.at(sample.value + side * 1e-7 * summit.error)
                sample = beyond if beyond.is_ok else sample
            if sample is last:
                return
            if sample is not known and self.contains(sample) and self._root(sample) < 1.5 * root:
                self._look_between(last, sample, depth=3)
            # Points much closer than a step say nothing on whether the profile has levelled off.
            if len(trail) > 1 and abs(last.value - origin) < 1.9 * abs(trail[-2].value - origin):
                trail.pop()
            trail.append(sample)

    def _look_between(self, first: Sample, second: Sample, depth: int) -> None:
        """Bisect a long step inside the set while it surprises: it may have jumped over a gap."""
        if (
            not depth
            or not (first.is_ok and second.is_ok)
            or abs(first.height - second.height) < 1e-2
        ):
            return
        middle = self.curve.at((first.value + second.value) / 2)
        if self.contains(middle) and middle.height < min(first.height, second.height):
            self._look_between(first, middle, depth - 1)
            self._look_between(middle, second, depth - 1)

    def _last_solved(self, failed: Sample, side: int) -> Sample | None:
        """The solved sample before a failed one, unless several failures lie between."""
        at = self.curve.position(failed.value)
        earlier = (
            self.curve.samples[max(at - 3, 0) : at][::-1]
            if side > 0
            else self.curve.samples[at + 1 : at + 4]
        )
        return next((sample for sample in earlier if sample.is_ok), None)

    def _is_level(self, trail: list[Sample]) -> bool:
        if len(trail) < 3:
            return False
        before, change = (abs(b.height - a.height) for a, b in itertools.pairwise(trail[-3:]))
        return change < self.equal or change < min(1e-3 * self._room(trail[-1]), 0.7 * before)

    def _nears_limit(self, trail: list[Sample], summit: Summit) -> bool:
        """Whether a bound or constraint may yet end a ridge that has been level so far."""
        problem = self.curve.problem
        if abs(trail[-1].value - summit.sample.value) > 1e8 * summit.unit:
            return False
        before, now = (sample.solution.tame[problem.free] for sample in trail[-2:])
        ahead = now + 1e8 * np.where(np.abs(now - before) > 0.1 * problem.unit, now - before, 0.0)
        slack = problem.slack(now)
        shrinks = (slack < 0.999999 * problem.slack(before) - 1e-9) & ~problem.is_equality
        return bool(shrinks.any()) or not problem.in_bounds(ahead)

    def pieces(self, accuracy: float = 2e-7) -> list[tuple[End, End]]:
        """Each run of samples inside the set, with its ends located."""
        samples, pieces = list(self.curve.samples), list[tuple[End, End]]()
        for is_inside, group in itertools.groupby(
            range(len(samples)), lambda k: self.contains(samples[k])
        ):
            if not is_inside:
                continue
            run = list(group)
            low, high = (
                self._end(
                    samples[k],
                    samples[k + side] if 0 <= k + side < len(samples) else None,
                    side,
                    accuracy,
                )
                for k, side in ((run[0], -1), (run[-1], 1))
            )
            if pieces and low.value - pieces[-1][1].value < 1e-6 * self.summit.error:
                low = pieces.pop()[0]  # a removable singularity, such as 0/0 at one value
            pieces.append((low, high))
        return pieces

    def _end(self, inner: Sample, outer: Sample | None, side: int, accuracy: float) -> End:
        bound = self.curve.interest.high if side > 0 else self.curve.interest.low
        if inner.value == bound:
            return End(bound, "bound", inner)
        if outer is None:
            if math.isinf(bound):
                return End(
                    bound, "open", inner if inner.is_ok else self._last_solved(inner, side) or inner
                )
            outer = self.curve.at(bound)
            if self.contains(outer):
                return End(bound, "bound", outer)
        if outer.status == "failed" and math.isinf(bound) and self._has_settled(inner, side):
            return End(bound, "open", inner)
        space = self.curve.problem.surface.space
        is_declared = outer.is_excluded and (
            space.constraints or np.isfinite([space.low, space.high]).any()
        )
        end = self._locate(inner, outer, side, accuracy)
        if end.kind != "crossing" and math.isinf(bound) and not is_declared:
            # Far out, arithmetic gives out before the model does.
            is_far = end.kind == "failed" or abs(end.sample.value) > 15
            if is_far and self._has_settled(end.sample, side):
                return End(bound, "open", end.sample)
        return end

    def _has_settled(self, last: Sample, side: int) -> bool:
        """Whether the profile is rising, or has all but levelled off, far from the maximum."""
        origin = self.summit.sample.value
        distance = side * (last.value - origin)
        if distance < 10 * self.summit.unit:
            return False
        nearer = self.curve.at(origin + side * 0.7 * distance)
        return nearer.is_ok and nearer.height - last.height < 1e-3 * self._room(last)

    def _locate(self, inner: Sample, outer: Sample, side: int, accuracy: float) -> End:
        """Narrow a bracket by inverse interpolation of the likelihood root, or by bisection."""
        curve, wanted = self.curve, math.sqrt(2 * self.drop)
        accuracy = max(accuracy, 30 * curve.problem.surface.noise(self.top) / wanted)
        bound = curve.interest.high if side > 0 else curve.interest.low
        resolution = max(1e-9 * self.summit.error, 1e-14 * abs(inner.value))
        misses: list[float] = []
        n_failed = 0
        for attempt in range(200):
            solved = [sample for sample in (inner, outer) if sample.is_ok]
            closest = min(solved, key=lambda s: abs(self._root(s) - wanted), default=inner)
            misses.append(abs(self._root(closest) - wanted) if solved else math.inf)
            low, high = sorted((inner.value, outer.value))
            guess = self._interpolate(inner, outer, wanted) if len(solved) == 2 else math.nan
            if misses[-1] < accuracy:
                return End(
                    guess if low <= guess <= high else closest.value, "crossing", closest, closest
                )
            if high - low <= resolution or n_failed > 4:
                break
            if not low < guess < high or (attempt > 2 and misses[-1] > 0.5 * misses[-3]):
                guess = (low + high) / 2
            sample = curve.at(guess)
            n_failed += sample.status == "failed"
            inner, outer = (sample, outer) if self.contains(sample) else (inner, sample)
            if attempt % 6 == 5 and self.contains(curve.solve(outer.value)):
                return End(
                    math.nan, "failed", inner
                )  # it was a poor solution: the caller goes round again
        if outer.status == "failed":
            return End(math.nan, "failed", inner)
        if outer.value == bound:
            value = bound
        elif inner.value * outer.value <= 0:
            value = 0.0
        else:  # a function of the parameters meets its target only up to a tolerance
            value = curve.interest.of(inner.solution.x)
        return End(value, "crossing" if outer.is_ok else "bound", inner, outer)

    def _interpolate(self, inner: Sample, outer: Sample, wanted: float) -> float:
        """Invert a polynomial through the nearest samples of the same monotone stretch."""
        samples = self.curve.samples
        side = 1 if outer.value > inner.value else -1
        nodes = [inner, outer]
        for end, step, sign in ((inner, -side, -1), (outer, side, 1)):
            at, last = self.curve.position(end.value), end
            for k in range(at + step, at + 4 * step, step):
                if not (0 <= k < len(samples) and samples[k].is_ok):
                    break
                if sign * (self._root(samples[k]) - self._root(last)) <= 0:
                    break
                nodes.append(last := samples[k])
        is_level = [self.top - node.height < self.equal and node.tangent is None for node in nodes]
        if is_level.count(False) > 1:  # a point on a plateau does not show where the fall begins
            nodes = [node for node, level in zip(nodes, is_level, strict=True) if not level]
        nodes = sorted(nodes, key=lambda node: abs(self._root(node) - wanted))[:4]
        roots = np.array([self._root(node) for node in nodes])
        table = np.array([node.value for node in nodes])
        guess, factor, size = float(table[0]), 1.0, math.inf
        for order in range(1, len(nodes)):
            table = (table[1:] - table[:-1]) / (roots[order:] - roots[:-order])
            factor *= wanted - roots[order - 1]
            if not abs(factor * table[0]) < size:
                break
            guess, size = guess + float(factor * table[0]), abs(factor * table[0])
        return guess
