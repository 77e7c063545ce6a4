"""The partition and its kin, across sizes, shapes and kinds. Needs Linux for peak memory.

A pass is `predict_scores` with a rule of the same shape, on all threads: the least that any fit
could cost.
"""

import multiprocessing
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

import scorequant as sq
from harness import duration, header, row, timed
from tables import synthetic

SEED = 77
PROFILED = sq.ProfiledDOptimality(0)
CONTAINERS = {"array": np.asarray, "pandas": pd.DataFrame, "polars": pl.DataFrame}
SHAPES = [
    ("Gaussian", 100, 3, 5, "pandas"),
    ("Gaussian", 20_000, 64, 80, "array"),
    ("Gaussian", 100_000, 2, 256, "array"),
    ("heavy-tailed", 100_000, 16, 32, "array"),
    ("discrete", 10**6, 4, 16, "polars"),
]
CALLS = {
    "D": lambda data, labels, **options: sq.optimize_partition(data, **options),
    "D_s": lambda data, labels, **options: sq.optimize_partition(
        data, criterion=PROFILED, **options
    ),
    "bound": lambda data, labels, **options: sq.efficient_score_bound(data, interest=0, **options),
    "report": lambda data, labels, n_bins, **options: sq.information_report(
        data, labels, **options
    ),
    "intervals": lambda data, labels, **options: sq.interval_partition(data, **options),
}


def megabytes(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def measure(table, container, name):
    """Seconds on one thread and on all, a pass's seconds, peak megabytes and retention."""
    data, (_, width) = CONTAINERS[container](table.scores), table.scores.shape
    source = table.scores[:, 0].copy() if name == "intervals" else data
    centres = table.scores[: table.n_bins]
    rule = sq.Quantizer(np.zeros(width), np.eye(width), centres, -(centres**2).sum(axis=1) / 2)
    labels = rule.predict_scores(table.scores)

    def call(n_threads=None):
        options = {"n_bins": table.n_bins, "weights": table.weights, "n_threads": n_threads}
        return CALLS[name](source, labels, **options)

    Path("/proc/self/clear_refs").write_text("5")
    before = megabytes("VmRSS")
    retention = call().retention
    peak = megabytes("VmHWM") - before
    times = [timed(job)[0] for job in (lambda: call(1), call, lambda: rule.predict_scores(data))]
    return *times, peak, retention


def show(table, container, name):
    # A fresh process, so that memory freed by earlier cases hides nothing.
    with multiprocessing.get_context("fork").Pool(1) as pool:
        one, every, floor, peak, retention = pool.apply(measure, (table, container, name))
    times = duration(every), f"{one / every:.1f}", f"{every / floor:,.0f}"
    row(table.name, table.n_bins, name, *times, f"{peak:.0f}", f"{retention:.4f}")


def main():
    sq.optimize_partition([0, 1], n_bins=2)  # So that no import counts as memory.
    header("table", "K", "call", "time", "speed-up", "passes", "MB", "retention")
    for *shape, container in SHAPES:
        for name in ("D", "D_s"):
            show(synthetic(*shape, SEED), container, name)
    largest = synthetic("Gaussian", 10**7, 4, 8, SEED)
    for name in CALLS:
        show(largest, "array", name)


if __name__ == "__main__":
    main()
