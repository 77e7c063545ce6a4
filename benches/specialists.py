"""The partition beside k-means, and the interval program beside Ckmeans.1d.dp."""

import ckwrap
import numpy as np
from sklearn.cluster import KMeans

import scorequant as sq
from harness import duration, header, row, timed
from tables import synthetic

ROWS = 10**6
SEEDS = (1, 2, 3)


def beside_kmeans(n_rows, n_columns, n_bins, seed):
    scores = synthetic("Gaussian", n_rows, n_columns, n_bins, seed).scores
    whitened = scores @ np.linalg.inv(np.linalg.cholesky(scores.T @ scores / n_rows)).T
    ours, fit = timed(lambda: sq.optimize_partition(scores, n_bins=n_bins))
    theirs, model = timed(lambda: KMeans(n_bins, n_init=1, random_state=seed).fit(whitened))
    return ours, theirs, fit.retention, sq.information_report(scores, model.labels_).retention


def beside_ckwrap(n_bins):
    rng = np.random.default_rng(n_bins)
    values, weights = rng.normal(size=ROWS), rng.lognormal(size=ROWS)
    ours, found = timed(lambda: sq.interval_partition(values, weights=weights, n_bins=n_bins))
    theirs, other = timed(lambda: ckwrap.ckmeans(values, n_bins, weights=weights))
    means = np.bincount(other.labels, weights * values) / np.bincount(other.labels, weights)
    loss = weights @ (values - means[other.labels]) ** 2
    assert np.isclose(found.within_sum_of_squares, loss, rtol=1e-9, atol=0)
    sorting, _ = timed(lambda: np.argsort(values))
    row(n_bins, duration(ours), duration(theirs), f"{theirs / ours:.0f}", f"{ours / sorting:.1f}")


def main():
    header("rows", "d", "K", "ours", "KMeans", "ratio", "retention", "KMeans's")
    for shape in [(ROWS, 3, 8), (ROWS, 6, 16), (20_000, 64, 80)]:
        ours, theirs, *retentions = np.mean([beside_kmeans(*shape, seed) for seed in SEEDS], axis=0)
        times = duration(ours), duration(theirs), f"{theirs / ours:.1f}"
        row(*shape, *times, *(f"{retention:.5f}" for retention in retentions))
    header("K", "ours", "ckwrap", "ratio", "argsorts")
    for n_bins in (8, 200):
        beside_ckwrap(n_bins)


if __name__ == "__main__":
    main()
