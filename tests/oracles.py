"""Plain NumPy versions of the model, which share nothing with the package."""

import itertools

import numpy as np

Q = np.array([(-3, 1), (-2, -2), (0, 3), (1, -1), (2, -3), (2, 2)], dtype=float)
MIXING = np.array([[1.0, 0.6, -0.3], [0.0, 1.1, 0.4], [0.0, 0.0, 0.9]])


def text(labels):
    return "".join(map(str, labels))


def information(scores, labels, weights=None, prior=None, fixed_total=False):
    weights = np.ones(len(scores)) if weights is None else weights
    if fixed_total:
        scores = scores - np.average(scores, axis=0, weights=weights)
    masses = np.bincount(labels, weights)
    slopes = np.stack([np.bincount(labels, weights * column) for column in scores.T], axis=1)
    root = slopes[masses > 0] / np.sqrt(masses[masses > 0, None])
    return root.T @ root + (0 if prior is None else prior)


def objective(scores, labels, interest=None, **options):
    """The log determinant of the Schur complement of the interest columns."""
    matrix = information(scores, labels, **options)
    kept = list(range(len(matrix)) if interest is None else interest)
    rest = [column for column in range(len(matrix)) if column not in kept]
    cross = matrix[np.ix_(kept, rest)]
    schur = (
        matrix[np.ix_(kept, kept)] - cross @ np.linalg.pinv(matrix[np.ix_(rest, rest)]) @ cross.T
    )
    sign, value = np.linalg.slogdet(schur)
    return value if sign > 0 else -np.inf


def best_single_move(scores, labels, **options):
    """The largest gain of moving one row, by trying them all."""
    start, gains = objective(scores, labels, **options), [-np.inf]
    for row in np.flatnonzero(np.bincount(labels)[labels] > 1):
        for cell in set(labels) - {labels[row]}:
            moved = labels.copy()
            moved[row] = cell
            gains.append(objective(scores, moved, **options) - start)
    return max(gains)


def interval_loss(values, weights, n_bins):
    """The least within-cell sum of squares, by the textbook quadratic program."""
    order = np.argsort(values)
    values, weights = values[order] - np.median(values), weights[order]
    mass, moment, square = (np.append(0, np.cumsum(weights * values**power)) for power in range(3))
    with np.errstate(divide="ignore", invalid="ignore"):
        cost = square - square[:, None] - (moment - moment[:, None]) ** 2 / (mass - mass[:, None])
    cost[np.tril_indices(len(cost))] = np.inf
    best = cost[0]
    for _ in range(n_bins - 1):
        best = (best[:, None] + cost).min(axis=0)
    return best[-1]


def all_cuts(n_values, n_bins):
    """Every ascending labelling of sorted values."""
    for cuts in itertools.combinations(range(1, n_values), n_bins - 1):
        yield np.searchsorted(cuts, np.arange(n_values), side="right")


def random_table(seed, rows=(30, 80)):
    """Scores, a number of bins, and options for both the package and `objective`."""
    rng = np.random.default_rng(seed)
    n_rows, width = rng.integers(*rows), rng.integers(1, 5)
    draws = rng.standard_t(rng.choice([3, 30]), (n_rows, width))
    scores = draws @ (np.eye(width) + 0.4 * rng.normal(size=(width, width))) + rng.choice([0, 0.5])
    root = rng.normal(size=(rng.integers(1, 3), width))
    options = {
        "weights": rng.lognormal(size=n_rows) if seed % 2 else None,
        "prior": root.T @ root if seed % 3 == 0 else None,
        "fixed_total": seed % 5 == 0,
        "interest": None,
    }
    if width > 1 and rng.random() < 0.6:
        options["interest"] = tuple(rng.permutation(width)[: rng.integers(1, width)].tolist())
    return scores, int(width + rng.integers(1, 5)), options
