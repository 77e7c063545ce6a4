"""Scores from a simulation that knows each event's process and varied weights."""

from typing import Any

import numpy as np

from .._base.arguments import Floats, read_mapping, read_matrix, read_vector
from .._base.errors import ScoreQuantError
from ..data.processes import read_processes
from ..data.sample import ScoreSample
from .rates import read_pair, read_rates

_MOST_KNOTS = 24
_ROWS_PER_KNOT = 200


class _Basis:
    """Sums of one piecewise linear function of each feature, with knots at its quantiles."""

    def __init__(self, features: Floats) -> None:
        count = int(np.clip(len(features) // (_ROWS_PER_KNOT * features.shape[1]), 2, _MOST_KNOTS))
        levels = np.linspace(0, 1, count)
        self.knots = [np.unique(np.quantile(column, levels)) for column in features.T]

    def __call__(self, features: Floats) -> Any:
        from scipy import sparse

        blocks, rows = [], np.tile(np.arange(len(features)), 2)
        for column, knots in zip(features.T, self.knots, strict=True):
            share, left = np.modf(np.interp(column, knots, np.arange(len(knots))))
            places = np.minimum(np.append(left, left + 1), len(knots) - 1).astype(int)
            entries = (np.append(1 - share, share), (rows, places))
            blocks.append(sparse.csr_array(entries, shape=(len(features), len(knots))))
        return sparse.hstack(blocks, format="csr")


def _regress(design: Any, weights: Floats, weighted_targets: Floats) -> Floats:
    gram = (design.T @ (design * weights[:, None])).toarray()
    sizes = np.sqrt(np.where(np.diag(gram) > 0, np.diag(gram), 1))[:, None]
    right = design.T @ weighted_targets / sizes
    coefficients: Floats = np.linalg.lstsq(gram / sizes / sizes.T, right, rcond=1e-11)[0] / sizes
    return coefficients


def _read_features(features: Any, n_rows: int) -> tuple[Floats, Any]:
    matrix, names = read_matrix(features, "features")
    if len(matrix) != n_rows or not n_rows:
        raise ScoreQuantError(
            f"features has {len(matrix):,} rows for {n_rows:,} events; give one for each event"
        )
    return matrix.astype(np.float64, copy=False), names


def from_variations(
    features: Any,
    weights: Any,
    *,
    process: Any,
    signal: Any,
    rates: Any = None,
    variations: Any = None,
) -> ScoreSample:
    """Return the scores of a signal strength ``mu`` and its nuisances, from simulated events.

    The truth gives each weight's derivatives, and so what any bins are worth. Real events have no
    truth, so the scores that choose the bins are those derivatives' smooth averages at the same
    ``features``. `for_new_events` gives such scores to other events.

    Parameters
    ----------
    features
        A few quantities that real events have too. The outputs of a classifier of the processes
        are best. Scores are sums of one piecewise linear function of each.
    weights
        Each event's expected yield.
    process
        Each event's process, as a name or an integer.
    signal
        The process, or the list of them, that ``mu`` scales. All others are background.
    rates
        ``{parameter: {process: relative change}}`` for one unit of that parameter.
    variations
        ``{parameter: (up, down)}``: all events' whole weights at plus and minus one unit.
    """
    nominal = read_vector(weights, "weights")
    matrix, _ = _read_features(features, len(nominal))
    processes, places = read_processes(process, len(nominal))
    variations = read_mapping(variations, "variations", "{parameter: (up, down)}")
    names, slopes = read_rates(processes, signal, rates, variations)
    derivatives = nominal[:, None] * slopes[places]
    sides = {}
    for column, (name, pair) in enumerate(variations.items(), len(names) - len(variations)):
        argument = f"variations[{name!r}]"
        up, down = read_pair(pair, argument)
        up = read_vector(up, argument, len(nominal))
        down = 2 * nominal - up if down is None else read_vector(down, argument, len(nominal))
        sides[str(name)] = up, down
        derivatives[:, column] = (up - down) / 2

    # Signed weights could make the regression indefinite. Their sizes, scaled to each process's
    # net yield, give the same averages wherever a process has its usual share of negative ones.
    gross = np.bincount(places, np.abs(nominal))
    net = (np.abs(np.bincount(places, nominal)) / np.where(gross > 0, gross, 1))[places]
    design = _Basis(matrix)(matrix)
    targets = derivatives * (np.sign(nominal) * net)[:, None]
    scores = design @ _regress(design, np.abs(nominal) * net, targets)
    background = slopes[places, 0] == 0
    sample = ScoreSample(
        scores, nominal, names=names, derivatives=derivatives, background=background
    )
    vars(sample)["variations"] = sides
    return sample


def for_new_events(sample: ScoreSample, features: Any, new_features: Any) -> ScoreSample:
    """Return the scores that `from_variations` gave ``sample``, at the features of other events.

    Parameters
    ----------
    sample, features
        What `from_variations` returned, and the features that it took.
    new_features
        The same quantities for the new events. Beyond the range of ``features`` scores stay level.
    """
    matrix, names = _read_features(features, len(sample))
    new, _ = read_matrix(new_features, "new_features", select=names)
    if new.shape[1] != matrix.shape[1]:
        raise ScoreQuantError(
            f"new_features has {new.shape[1]} columns; give the {matrix.shape[1]} of features"
        )
    basis = _Basis(matrix)
    design = basis(matrix)
    coefficients = _regress(design, np.ones(len(sample)), sample.scores)
    misses = np.abs(design @ coefficients - sample.scores).max(axis=0)
    if (misses > 1e-4 * np.abs(sample.scores).max(axis=0)).any():
        raise ScoreQuantError(
            "sample was not made from these features; pass both as from_variations had them"
        )
    return ScoreSample(basis(new) @ coefficients, names=sample.names)
