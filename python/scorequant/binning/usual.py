"""The usual ways to bin a classifier's output, which `compare_binnings` sets beside ours."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.arguments import Floats, Labels

# Transformation D closes a bin only once its background is known this well.
_BACKGROUND_ERROR = 0.2

# Given the first value of a bin, whether it may end at each value from there on but the last.
MayEnd = Callable[[int], NDArray[np.bool_] | bool]


def _cuts_from_the_top(share: Floats, n_bins: int, may_end: MayEnd = lambda _: True) -> list[int]:
    """The last value of each bin but the lowest, for values in falling order."""
    total = np.cumsum(share)
    ends: list[int] = []
    start, taken = 0, 0.0
    for left in range(n_bins, 1, -1):
        full = (total[start:-1] >= taken + (1 - taken) / left - 1e-12) & may_end(start)
        if not full.any():
            break
        ends.append(start + int(full.argmax()))
        start, taken = ends[-1] + 1, total[ends[-1]]
    return ends


def _is_known(yields: Floats, variances: Floats, start: int) -> NDArray[np.bool_]:
    total = np.cumsum(yields[start:-1])
    return (total > 0) & (np.sqrt(np.cumsum(variances[start:-1])) <= _BACKGROUND_ERROR * total)


def usual_edges(
    output: Floats, signal: Floats, background: Floats, n_bins: int
) -> dict[str, Floats]:
    """Inner edges by name, for events with these outputs and shares of signal and background."""
    values, places = np.unique(-output, return_inverse=True)
    values = -values
    signals, backgrounds, variances = (
        np.bincount(places, sums).astype(float) for sums in (signal, background, background**2)
    )
    high, low = (1, 0) if values[-1] >= 0 and values[0] <= 1 else values[[0, -1]]
    mixed = _cuts_from_the_top(
        (signals + backgrounds) / 2, n_bins, lambda start: _is_known(backgrounds, variances, start)
    )
    return {
        "equal width": np.linspace(low, high, n_bins + 1)[1:-1],
        "equal signal": values[_cuts_from_the_top(signals, n_bins)][::-1],
        "transformation D": values[mixed][::-1],
    }


def _shares(amounts: Floats) -> Floats:
    """Shares in falling order of the bins. A channel with none of something is shared evenly."""
    amounts = np.maximum(amounts[::-1], 0)
    return amounts / amounts.sum() if 0 < amounts.sum() < np.inf else _shares(np.ones(len(amounts)))


def usual_cuts(widths: Floats, sums: Floats, admitted: Any, n_bins: int) -> dict[str, Labels]:
    """Cuts of one histogram by name. ``sums`` are its signal, background and that one's variance.

    ``admitted`` says which runs of bins meet the floors, by their end and then shortest first. A
    bin widens until both it and what is left below it do.
    """
    size, (signal, background) = len(widths), map(_shares, sums[:2])

    def meets_floors(start: int) -> Any:
        end = size - start
        cuts = np.arange(end - 1, 0, -1)
        return admitted[end * (end + 1) // 2 - 1 - cuts] & admitted[cuts * (cuts + 1) // 2 - 1]

    def is_known(start: int) -> Any:
        return meets_floors(start) & _is_known(sums[1, ::-1], sums[2, ::-1], start)

    rules = {
        "equal width": (_shares(widths), meets_floors),
        "equal signal": (signal, meets_floors),
        "transformation D": ((signal + background) / 2, is_known),
    }
    return {
        name: size - 1 - np.array([size - 1, *_cuts_from_the_top(share, n_bins, may_end)[::-1], -1])
        for name, (share, may_end) in rules.items()
    }
