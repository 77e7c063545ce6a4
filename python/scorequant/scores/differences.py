"""Numerical derivatives whose step suits each parameter, whatever its unit."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.arguments import Floats
from .._base.errors import ScoreQuantError

_LARGEST_CHANGE = 0.1
_AGREEMENT = 1e-7
_WORST_AGREEMENT = 1e-2


class _Line:
    """The log densities along one parameter, as changes from the reference point."""

    def __init__(self, at: Callable[[float], NDArray[Any]], value: float, centre: NDArray[Any]):
        self.at, self.value, self.centre = at, value, centre

    def change(self, step: float) -> Floats | None:
        change = np.subtract(self.at(self.value + step), self.centre, dtype=np.float64)
        return change if np.isfinite(change).all() else None

    def estimate(self, step: float) -> tuple[Floats, float] | None:
        """The slopes and the largest change; one-sided at a boundary of the parameter."""
        step = (self.value + step) - self.value
        up, down = self.change(step), self.change(-step)
        if step == 0:
            return None
        if up is not None and down is not None:
            return (up - down) / (2 * step), float(max(np.abs(up).max(), np.abs(down).max()))
        near, step = (down, -step) if up is None else (up, step)
        if near is None or (far := self.change(2 * step)) is None:
            return None
        return (4 * near - far) / (2 * step), float(np.abs(near).max())

    def first_step(self, rounding: float) -> float:
        """A step whose effect is well above rounding, yet small."""
        smallest_change = min(rounding ** (1 / 3), _LARGEST_CHANGE / 10)
        step = 1e-4 * (abs(self.value) or 1.0)
        found = self.estimate(step)
        for _ in range(20):
            if found is None or found[1] >= smallest_change:
                break
            wider = self.estimate(30 * step)
            levels_off = wider is not None and 100 * rounding < wider[1] < 5 * found[1]
            if wider is None or levels_off:
                break
            step, found = 30 * step, wider
        for _ in range(40):
            if found is not None and found[1] <= _LARGEST_CHANGE:
                break
            step /= 10
            found = self.estimate(step)
        return step


def differentiate(
    at: Callable[[float], NDArray[Any]], value: float, centre: NDArray[Any], title: str
) -> Floats:
    """Return the slope of ``at`` at ``value``, where it equals ``centre``.

    The step shrinks until two estimates agree, or until rounding is all that parts them.
    """
    line = _Line(at, value, centre)
    rounding = float(np.finfo(centre.dtype).eps) * (1 + float(np.abs(centre).mean()))
    step = line.first_step(rounding)
    best, least, previous = None, _WORST_AGREEMENT, line.estimate(step)
    for _ in range(12):
        step /= 4
        found = line.estimate(step)
        if found is not None and previous is not None:
            gap, size = np.abs(found[0] - previous[0]).mean(), np.abs(found[0]).mean()
            if gap <= _AGREEMENT * size or gap <= 2 * rounding / step:
                return previous[0]
            if gap < least * size:
                best, least = previous[0], gap / size
        previous = found
    if best is None:
        raise ScoreQuantError(
            f"log_density is not smooth in {title} at the reference point, so differences do not "
            "settle; pass gradient"
        )
    return best
