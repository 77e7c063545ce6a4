"""Type aliases shared by the profiler and the selection models."""

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._base.arguments import Floats as Floats

Mask: TypeAlias = NDArray[np.bool_]
Indices: TypeAlias = NDArray[np.intp]
UserFunction: TypeAlias = Callable[[Floats], Any]
Status: TypeAlias = Literal["ok", "infeasible", "undefined", "failed"]
EndKind: TypeAlias = Literal["crossing", "bound", "open", "failed"]
