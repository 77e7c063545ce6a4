"""Parameters that scale whole processes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._base.arguments import Floats, Names, read_mapping, read_names, read_vector
from .._base.errors import ScoreQuantError
from ..data.processes import process_index


def read_pair(pair: Any, argument: str) -> tuple[Any, Any]:
    """Return the up and the down variation."""
    if not (isinstance(pair, tuple | list) and len(pair) == 2):
        raise ScoreQuantError(f"{argument} must be a pair, (up, down)")
    return pair[0], pair[1]


def read_rates(
    processes: Names, signal: Any, rates: Any, variations: Mapping[Any, Any]
) -> tuple[Names, Floats]:
    """Return the names of all columns, and each process's relative slope in each.

    The first column is the signal strength. Those of ``variations`` come last and are left zero.
    """
    signals = signal if isinstance(signal, list | tuple | set) else [signal]
    form = "{parameter: {process: relative change}}"
    effects = [("mu", dict.fromkeys(signals, 1.0)), *read_mapping(rates, "rates", form).items()]
    names = read_names(
        [*(name for name, _ in effects), *variations], "mu with rates and variations"
    )
    slopes = np.zeros((len(processes), len(names)))
    for column, (name, effect) in enumerate(effects):
        argument = f"rates[{name!r}]" if column else "signal"
        effect = read_mapping(effect, argument, "{process: relative change}")
        scaled = [process_index(label, processes, argument) for label in effect]
        slopes[scaled, column] = read_vector(list(effect.values()), argument)
    return names, slopes
