"""A workspace's likelihood as functions for the profiler, with each bin's own factors at best."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._base.arguments import Floats, Labels
from .._base.errors import ScoreQuantError
from .._base.threads import Call
from ..likelihood.profile import profile_likelihood
from ..likelihood.results import ProfileResult
from .inference import interest_of, total_yields
from .layout import HIGH, LOW, START, Layout
from .schema import Spec


class SharedLikelihood:
    """The log likelihood, less ``layout.core.peak``, in the shared parameters at ``places``."""

    def __init__(self, layout: Layout, places: Labels) -> None:
        self._layout, self._places = layout, places
        self._start = layout.table[layout.shared, START]
        self._latest: tuple[bytes, dict[str, Floats]] = (b"", {})

    def _shared(self, values: Floats) -> Floats:
        x: Floats = self._start.copy()
        x[self._places] = values
        return x

    def _expand(self, values: Floats) -> dict[str, Floats]:
        # The profiler asks for the gradient and the Hessian at one point in turn.
        if (latest := self._latest)[0] != (key := (x := self._shared(values)).tobytes()):
            latest = self._latest = key, self._layout.core.expand(x)
        return latest[1]

    def loglik(self, values: Floats) -> float:
        return -self._layout.core.loss(self._shared(values))

    def gradient(self, values: Floats) -> Floats:
        return -self._expand(values)["gradient"][self._places]

    def hessian(self, values: Floats) -> Floats:
        return -self._expand(values)["hessian"][self._places][:, self._places]

    def yields(self, values: Floats) -> Floats:
        """What each bin expects before its own factors."""
        point = self._layout.point(self._layout.table[:, START])
        point[self._places] = values
        return total_yields(self._layout, point)


def profile(
    spec: Spec, measurement: Mapping[str, Any], layout: Layout, interest: Any, **options: Any
) -> ProfileResult:
    """See `Workspace.profile`."""
    interest = interest_of(layout)[1] if interest is None else interest
    if not callable(interest):
        if interest not in layout.names:
            raise ScoreQuantError(f"interest is {interest!r}; give a name from .parameters")
        if layout.places[layout.names.index(interest)] >= len(layout.shared):
            layout = Layout(spec, measurement, keep=[interest.rpartition("[")[0]])
    table = layout.table[layout.shared]
    places = np.flatnonzero(table[:, LOW] < table[:, HIGH])
    names = [layout.names[position] for position in layout.shared[places]]
    if not callable(interest) and interest not in names:
        raise ScoreQuantError(f"interest is {interest!r}, which is fixed; let it float")
    with Call("profile", 1, False) as call:
        start = layout.core.fit(table[:, START].copy(), call)["point"][places]
    shared, function = SharedLikelihood(layout, places), interest
    fixed = dict(zip(map(layout.names.__getitem__, layout.shared), table[:, START], strict=True))

    def by_name(values: Floats) -> Any:
        return function(fixed | dict(zip(names, values.tolist(), strict=True)))

    return profile_likelihood(
        lambda values: layout.core.peak + shared.loglik(values),
        start,
        interest=by_name if callable(interest) else interest,
        gradient=shared.gradient,
        hessian=shared.hessian,
        bounds=table[places][:, [LOW, HIGH]].tolist(),
        names=names,
        **options,
    )
