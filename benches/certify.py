"""Time the certificates, beside the peer's global search and our own float fit."""

import argparse
import statistics
from functools import partial

import numpy as np

import harness
import scorequant as sq
from harness import header, row

PROFILED = sq.ProfiledDOptimality(0)
SEEDS = range(100, 110)
SEARCHES = [
    ("D", None, 2, 3, (128, 256)),
    ("D", None, 3, 4, (64,)),
    ("D_s", PROFILED, 2, 3, (512,)),
    ("D_s", PROFILED, 3, 4, (256,)),
    ("D_s, two of interest", sq.ProfiledDOptimality((0, 1)), 3, 4, (64,)),
]

PEER = """import_module("scorequant.certify").certify_partition(
    scores,
    n_bins=3,
    config=import_module("scorequant.certify").CertificationConfig(max_nodes=10**9),
    execution=numpy_backend,
)"""


def integers(seed, n_rows, n_columns):
    return np.random.default_rng(seed).integers(-50, 51, size=(n_rows, n_columns))


def timed(call, *args, repeats=1, **options):
    return harness.timed(partial(call, *args, **options), budget=np.inf, repeats=repeats)


def beside_the_peer(cap):
    header("rows (D, d = 2, K = 3)", "ours", "peer", "ratio", "same optimum")
    for seed, n_rows in zip(SEEDS, (24, 32, 48), strict=False):
        scores = integers(seed, n_rows, 2)
        ours, best = timed(sq.certify_partition, scores, n_bins=3, repeats=5)
        theirs, labels = harness.run_peer(PEER, "result.labels", cap, scores=scores.astype(float))
        mark, same = "over ", "no answer"
        if labels is not None:
            mark = ""
            same = "yes" if sq.certify_geometry(scores, labels).value == best.value else "no"
        ratio = f"{mark}{theirs / ours:,.0f}"
        row(n_rows, f"{ours * 1e3:.1f} ms", f"{mark}{theirs:.1f} s", ratio, same)


def searches(time_limit):
    header("criterion", "d", "K", "rows", "proved", "median", "slowest")
    for name, criterion, n_columns, n_bins, sizes in SEARCHES:
        options = {"n_bins": n_bins, "criterion": criterion, "time_limit": time_limit}
        for n_rows in sizes:
            tables = (integers(seed, n_rows, n_columns) for seed in SEEDS)
            runs = [timed(sq.certify_partition, scores, **options) for scores in tables]
            seconds = [run[0] for run in runs]
            proved = f"{sum(run[1].status == 'optimal' for run in runs)} of {len(runs)}"
            times = f"{statistics.median(seconds):.3f} s", f"{max(seconds):.3f} s"
            row(name, n_columns, n_bins, n_rows, proved, *times)


def geometries():
    header("criterion", "rows (d = 4, K = 8)", "weights", "certificate", "fit", "fits", "stable")
    rng = np.random.default_rng(0)
    for n_rows, weighted in [(10**6, True)]:
        scores = rng.normal(size=(n_rows, 4)) @ rng.normal(size=(4, 4))
        options = {"weights": rng.uniform(0.5, 2, n_rows) if weighted else None, "repeats": 3}
        for name, criterion in [("D", None), ("D_s", PROFILED)]:
            fitting, fit = timed(
                sq.optimize_partition, scores, n_bins=8, criterion=criterion, **options
            )
            proving, exact = timed(sq.certify_geometry, scores, fit, **options)
            times = f"{proving * 1e3:.0f} ms", f"{fitting * 1e3:.0f} ms", f"{proving / fitting:.1f}"
            stable = "yes" if exact.exchange_stable else "no"
            row(name, f"{n_rows:,}", "floats" if weighted else "none", *times, stable)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-cap", type=float, default=20, help="seconds for each peer run")
    parser.add_argument("--time-limit", type=float, default=5, help="seconds for each search")
    arguments = parser.parse_args()
    beside_the_peer(arguments.peer_cap)
    searches(arguments.time_limit)
    geometries()
