"""The default partition beside the peer's, timing the whole Python call."""

import argparse

import numpy as np

import scorequant as sq
from harness import duration, header, row, run_peer, timed
from tables import real_tables, synthetic

SHAPES = [
    ("Gaussian", 1_000, 2, 6),
    ("Gaussian", 5_000, 3, 8),
    ("Gaussian", 3_000, 6, 16),
    ("Gaussian", 30_000, 4, 10),
    ("Gaussian", 150_000, 3, 6),
    ("heavy-tailed", 10_000, 3, 12),
    ("discrete", 50_000, 4, 8),
    ("sorted", 15_000, 2, 5),
]


def peer_partition(table, profiled, cap):
    """The peer's seconds and labels, on columns of unit size."""
    scores = table.scores.astype(float)
    arrays = {"scores": scores / np.sqrt(np.average(scores**2, axis=0, weights=table.weights))}
    options = f"n_bins={table.n_bins}, execution=numpy_backend"
    if table.weights is not None:
        arrays["weights"] = table.weights
        options += ", weights=weights"
    if profiled:
        options += f", criterion=sq.ProfiledDOptimality({table.interest})"
    return run_peer(f"sq.optimize_partition(scores, {options})", "result.labels", cap, **arrays)


def compare(table, profiled, cap):
    criterion = sq.ProfiledDOptimality(table.interest) if profiled else None
    options = {"weights": table.weights, "criterion": criterion}
    ours, fit = timed(lambda: sq.optimize_partition(table.scores, n_bins=table.n_bins, **options))
    theirs, labels = peer_partition(table, profiled, cap)
    more, retention = "> ", "no answer"
    if labels is not None:
        more = ""
        retention = f"{sq.information_report(table.scores, labels, **options).retention:.5f}"
    row(
        table.name,
        table.n_bins,
        "D_s" if profiled else "D",
        duration(ours),
        more + duration(theirs),
        f"{more}{theirs / ours:,.0f}",
        f"{fit.retention:.5f}",
        retention,
        "" if fit.gap is None else f"{fit.gap:.0e}",
    )
    return theirs / ours


def spec_example():
    mixing = np.array([[1.0, 0.6, -0.3], [0.0, 1.1, 0.4], [0.0, 0.0, 0.9]])
    scores = np.random.default_rng(13).normal(size=(400, 3)) @ mixing
    return synthetic("Gaussian", 400, 3, 4, 0)._replace(scores=scores)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cap", type=float, default=60, help="the peer's seconds for each fit")
    parser.add_argument("--seed", type=int, default=2027)
    arguments = parser.parse_args()
    tables = [*real_tables(), spec_example()]
    tables += [synthetic(*shape, arguments.seed) for shape in SHAPES]
    header("table", "K", "criterion", "ours", "peer", "ratio", "retention", "peer's", "gap (nat)")
    ratios = [compare(table, ds, arguments.cap) for table in tables for ds in (False, True)]
    mean = np.exp(np.nanmean(np.log(ratios)))
    print(f"\nGeometric mean: {mean:,.0f} times. Least: {np.nanmin(ratios):,.0f} times.")


if __name__ == "__main__":
    main()
