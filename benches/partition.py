"""The default partition beside the peer's, timing the whole Python call."""

import argparse

import numpy as np

import scorequant as sq
from harness import duration, header, row, run_peer, timed
from tables import real_tables, synthetic

SHAPES = [
    ("Gaussian", 3_000, 6, 16),
    ("Gaussian", 30_000, 4, 10),
    ("heavy-tailed", 10_000, 3, 12),
    ("discrete", 50_000, 4, 8),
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
    """The ratio of the times, and the cells of a row: our time, that ratio and both retentions."""
    criterion = sq.ProfiledDOptimality(table.interest) if profiled else None
    options = {"weights": table.weights, "criterion": criterion}
    ours, fit = timed(lambda: sq.optimize_partition(table.scores, n_bins=table.n_bins, **options))
    theirs, labels = peer_partition(table, profiled, cap)
    more, retention = ">", "none"
    if labels is not None:
        more = ""
        retention = f"{sq.information_report(table.scores, labels, **options).retention:.4f}"
    ratio = theirs / ours
    return ratio, (duration(ours), f"{more}{ratio:,.0f}", f"{fit.retention:.4f}/{retention}")


def spec_example():
    mixing = np.array([[1.0, 0.6, -0.3], [0.0, 1.1, 0.4], [0.0, 0.0, 0.9]])
    scores = np.random.default_rng(13).normal(size=(400, 3)) @ mixing
    return synthetic("Gaussian", 400, 3, 4, 0)._replace(scores=scores)


def drawn_tables(count, seed):
    """Tables of random kinds and shapes."""
    rng = np.random.default_rng(seed)
    for index in range(count):
        kind = ("Gaussian", "heavy-tailed", "Gaussian", "discrete", "sorted")[index % 5]
        n_rows, width = round(500 * 60 ** rng.random()), int(rng.integers(2, 7))
        yield synthetic(kind, n_rows, width, width + int(rng.integers(1, 9)), seed + index)


def quality(count, seed, cap):
    """Our lead over the peer in the retention of D partitions."""
    leads = []
    for table in drawn_tables(count, seed):
        _, labels = peer_partition(table, False, cap)
        if labels is not None:
            ours = sq.optimize_partition(table.scores, n_bins=table.n_bins).retention
            leads.append(ours / sq.information_report(table.scores, labels).retention - 1)
    print(f"\nLead on {len(leads)} tables: least {min(leads):.3%}, mean {np.mean(leads):.3%}.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cap", type=float, default=60, help="the peer's seconds for each fit")
    parser.add_argument("--seed", type=int, default=2027)
    arguments = parser.parse_args()
    tables = [*real_tables(), spec_example()]
    tables += [synthetic(*shape, arguments.seed) for shape in SHAPES]
    header("table", "K", "D", "ratio", "retention", "D_s", "ratio", "retention")
    ratios = []
    for table in tables:
        plain, profiled = (compare(table, profiled, arguments.cap) for profiled in (False, True))
        row(table.name, table.n_bins, *plain[1], *profiled[1])
        ratios += [plain[0], profiled[0]]
    mean = np.exp(np.nanmean(np.log(ratios)))
    print(f"\nGeometric mean: {mean:,.0f} times. Least: {np.nanmin(ratios):,.0f} times.")
    quality(30, arguments.seed, arguments.cap)


if __name__ == "__main__":
    main()
