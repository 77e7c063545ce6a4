"""The user's log likelihood, called safely and counted."""

import math
from dataclasses import dataclass

from ..function import call_user
from ..options import OPTIONS
from ..space import Space
from ..types import Floats, UserFunction


@dataclass
class Likelihood:
    """A log likelihood with optional derivatives. Anything but a finite value becomes -inf."""

    functions: dict[str, UserFunction]  # "loglik", and perhaps "gradient" and "hessian"
    names: tuple[str, ...]
    space: Space
    is_trusted: bool = False  # a built-in model, whose results need no checking
    n_nonfinite: int = 0
    n_impossible: int = 0  # those of them that were -inf
    cancelled: bool = False
    _record: tuple[Floats, float] | None = None  # the highest point so far

    def __post_init__(self) -> None:
        self.calls = {"loglik": 0, "gradient": 0, "hessian": 0}
        self.has_gradient = "gradient" in self.functions
        self.has_hessian = "hessian" in self.functions

    def value(self, x: Floats) -> float:
        value = float(self._call("loglik", x, ()))
        if math.isfinite(value) and (self._record is None or value > self._record[1]):
            if self._is_spike(x, value):
                value = -math.inf
            else:
                self._record = x, value
        if math.isfinite(value):
            return value
        self.n_nonfinite += 1
        self.n_impossible += value < 0
        return -math.inf

    def _is_spike(self, x: Floats, value: float) -> bool:
        """Whether a leap above all other values is an artefact, such as a sum over no terms.

        A true height is approached from inside the space. To doubt one only slows the approach.
        """
        if self._record is None or value < self._record[1] + OPTIONS.leap:
            return False
        if value == 0 or not self.space.is_on_bound(x):
            return value == 0
        inside = self._call("loglik", x + OPTIONS.nudge * (self._record[0] - x), ())
        return not inside > (value + self._record[1]) / 2

    def gradient(self, x: Floats) -> Floats:
        return self._call("gradient", x, x.shape)

    def hessian(self, x: Floats) -> Floats:
        return self._call("hessian", x, (x.size, x.size))

    def _call(self, role: str, x: Floats, shape: tuple[int, ...]) -> Floats:
        if self.cancelled:  # ends worker threads once the caller has been interrupted
            raise KeyboardInterrupt
        self.calls[role] += 1
        if self.is_trusted:
            return self.functions[role](x)  # type: ignore[no-any-return]
        excuses = self.space.excuses if self.calls["loglik"] > 1 else None  # none for the start
        return call_user(self.functions[role], role, x, self.names, shape, excuses)
