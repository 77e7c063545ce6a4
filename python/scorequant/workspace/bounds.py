"""Finite bounds for the free parameters of a new workspace, which pyhf requires.

Bounds must not stop a fit. But pyhf's likelihood rewards a negative yield in an empty bin, so they
must stop that. A parameter with no natural bound therefore ranges as far as every yield stays
positive, and otherwise far past both its start and its fit to the data.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from .._base.arguments import Floats, Labels
from .._base.errors import ScoreQuantError
from .._base.threads import Call
from .draft import SampleDraft, Setting, draft_spec, reserve_lumi
from .inference import total_yields
from .layout import START, Layout
from .schema import Spec

# How far a bound lies where no yield limits it: in standard errors, or in multiples of the value.
_SIGMAS = 20.0
_MULTIPLES = 9.0
# A count this small moves no estimate, but keeps its bin's yield positive.
_TRACE = 1e-6
# Bounds are pulled in until no yield is further below zero than this. Each round gains a digit.
_NEGLIGIBLE = 1e-4
_MOST_ROUNDS = 8


def _room(yields: Floats, slopes: Floats) -> Floats:
    """For each row of slopes, the steps down and up at which a yield first reaches zero."""
    with np.errstate(all="ignore"):
        steps = -np.maximum(yields, 0) / slopes
    down = np.max(steps, axis=1, where=slopes > 0, initial=-np.inf)
    return np.stack([down, np.min(steps, axis=1, where=slopes < 0, initial=np.inf)], axis=1)


def _hull(*ranges: Floats) -> Floats:
    ends = np.concatenate(ranges, axis=1)
    return np.stack([ends.min(axis=1), ends.max(axis=1)], axis=1)


def _slopes(layout: Layout, point: Floats, places: Labels) -> tuple[Floats, Floats]:
    """The yields, and their slopes in these free factors, in each of which they are linear."""
    yields, slopes = total_yields(layout, point), []
    for place in places:
        moved = point.copy()
        moved[place] += (step := abs(point[place]) or 1.0)
        slopes.append((total_yields(layout, moved) - yields) / step)
    return yields, np.array(slopes)


def _positive_steps(yields: Floats, slopes: Floats) -> Floats:
    """How far each parameter can go, alone or with the others following as a fit would."""
    root = slopes / np.sqrt(np.where(yields > 0, yields, np.inf))
    sizes = np.linalg.norm(root, axis=1, keepdims=True)
    sizes[sizes == 0] = 1.0
    covariance = np.linalg.inv((root / sizes) @ (root / sizes).T + 1e-12 * np.eye(len(root)))
    ridges = sizes * (covariance / np.diag(covariance)[:, None]) @ (slopes / sizes)
    return _hull(_room(yields, slopes), _room(yields, ridges))


def _fit(spec: Spec) -> tuple[Layout, Floats]:
    layout = Layout(spec, spec.measurements[0])
    with Call("bounds", 1, False) as call:
        return layout, layout.core.fit(layout.table[layout.shared, START], call)["point"]


def bounded_spec(
    channels: Mapping[str, Sequence[SampleDraft]],
    observed: Mapping[str, Floats],
    interest: Sequence[str],
    settings: Mapping[str, Setting],
) -> Spec:
    """Return `draft_spec` with a finite bound in place of each infinite one."""
    traces = {name: np.maximum(counts, _TRACE) for name, counts in observed.items()}
    for name, samples in channels.items():
        can_fill = np.sum([sample.at_start(settings) for sample in samples], axis=0) > 0
        traces[name] *= can_fill
    layout, fitted = _fit(draft_spec(channels, traces, interest, settings))
    free = [name for name, setting in settings.items() if setting.low < setting.high]
    places = layout.places[[layout.names.index(name) for name in free]]
    start = layout.point(layout.table[:, START])
    with Call("bounds", 1, False) as call:
        sigmas = layout.core.asimov_errors(start[: len(layout.shared)], call)[places]
    for name, sigma in zip(free, sigmas, strict=True):
        if name in interest and np.isinf(sigma):
            raise ScoreQuantError(
                f"these bins cannot separate {name} from the other parameters, so no fit to them "
                "converges; use more bins, or constrain the nuisances"
            )

    values = np.stack([start[places], fitted[places]], axis=1)
    margins = np.maximum(
        _SIGMAS * np.nan_to_num(sigmas, posinf=0), _MULTIPLES * np.abs(values).max(1)
    )
    far = _hull(values) + np.where(margins > 0, margins, _MULTIPLES)[:, None] * [-1, 1]
    yields, slopes = _slopes(layout, fitted, places)
    positive = _hull(
        values[:, :1] + _positive_steps(*_slopes(layout, start, places)),
        values[:, 1:] + _positive_steps(yields, slopes),
    )
    is_empty = np.concatenate([observed[name] for name in channels]) == 0
    unrewarded = values[:, 1:] + _room(yields[is_empty], slopes[:, is_empty])
    chosen = dict(settings)
    for row, name in enumerate(free):
        begin, low, high = settings[name]
        limits = np.array([far[row], positive[row], unrewarded[row]])
        if np.isinf(low):
            low, high = min(limits[:, 0].max(), begin), max(limits[:, 1].min(), begin)
        else:
            high = far[row, 1]
        chosen[name] = Setting(begin, float(low), float(high))
    for _ in range(_MOST_ROUNDS if is_empty.any() else 0):
        # With a parameter held at its bound, the others can still take a yield a little below zero.
        layout, fitted = _fit(draft_spec(channels, observed, interest, chosen))
        yields, slopes = _slopes(layout, fitted, places)
        if not (is_negative := yields < -_NEGLIGIBLE).any():
            break
        for name, value, slope in zip(free, fitted[places], slopes[:, is_negative], strict=True):
            begin, low, high = chosen[name]
            if np.isinf(settings[name].low) and slope.any():
                ends = value - yields[is_negative][slope != 0] / slope[slope != 0]
                low = min(ends.max(), begin) if value <= low else low
                high = max(ends.min(), begin) if value >= high else high
                chosen[name] = Setting(begin, float(low), float(high))
    return reserve_lumi(draft_spec(channels, observed, interest, chosen))
