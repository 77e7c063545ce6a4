"""Every call on rows, across sizes, shapes, kinds and containers. Needs Linux for peak memory.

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
from tables import real_tables, synthetic

SEED = 77
PROFILED = sq.ProfiledDOptimality(0)
CONTAINERS = {"array": np.asarray, "pandas": pd.DataFrame, "polars": pl.DataFrame}
SHAPES = [
    ("Gaussian", 100, 1, 2, "array"),
    ("Gaussian", 100, 3, 5, "pandas"),
    ("heavy-tailed", 2_000, 5, 12, "polars"),
    ("Gaussian", 20_000, 64, 80, "array"),
    ("Gaussian", 100_000, 2, 256, "array"),
    ("heavy-tailed", 100_000, 16, 32, "array"),
    ("Gaussian", 10**6, 1, 256, "array"),
    ("Gaussian", 10**6, 3, 8, "array"),
    ("heavy-tailed", 10**6, 5, 12, "pandas"),
    ("discrete", 10**6, 4, 16, "polars"),
    ("sorted", 10**6, 2, 6, "array"),
]
CALLS = {
    "partition, D": lambda data, labels, **options: sq.optimize_partition(data, **options),
    "partition, D_s": lambda data, labels, **options: sq.optimize_partition(
        data, criterion=PROFILED, **options
    ),
    "rule, D_s": lambda data, labels, **options: (
        sq.fit_quantizer(data, criterion=PROFILED, **options).validation_report
    ),
    "bound": lambda data, labels, **options: sq.efficient_score_bound(data, interest=0, **options),
    "report": lambda data, labels, n_bins, **options: sq.information_report(
        data, labels, **options
    ),
    "intervals": lambda data, labels, **options: sq.interval_partition(data[:, 0], **options),
}


def megabytes(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def measure(table, container, name):
    """Seconds on one thread and on all, a pass's seconds, peak megabytes and retention."""
    data, (_, width) = CONTAINERS[container](table.scores), table.scores.shape
    centres = table.scores[: table.n_bins]
    rule = sq.Quantizer(np.zeros(width), np.eye(width), centres, -(centres**2).sum(axis=1) / 2)
    labels = rule.predict_scores(table.scores)

    def call(n_threads=None):
        options = {"n_bins": table.n_bins, "weights": table.weights, "n_threads": n_threads}
        return CALLS[name](data, labels, **options)

    Path("/proc/self/clear_refs").write_text("5")
    before = megabytes("VmRSS")
    retention = getattr(call(), "retention", None)
    peak = megabytes("VmHWM") - before
    times = [timed(job)[0] for job in (lambda: call(1), call, lambda: rule.predict_scores(data))]
    return *times, peak, retention


def show(table, container, name):
    # A fresh process, so that memory freed by earlier cases hides nothing.
    with multiprocessing.get_context("fork").Pool(1) as pool:
        one, every, floor, peak, retention = pool.apply(measure, (table, container, name))
    times = duration(one), duration(every), f"{one / every:.2f}", f"{every / floor:,.0f}"
    quality = "" if retention is None else f"{retention:.4f}"
    row(table.name, table.n_bins, container, name, *times, f"{peak:.0f}", quality)


def main():
    titles = "one thread", "all threads", "speed-up", "passes", "peak MB", "retention"
    header("table", "K", "input", "call", *titles)
    for *shape, container in SHAPES:
        table = synthetic(*shape, SEED)
        for name in list(CALLS)[: 1 if shape[2] == 1 else 3]:
            show(table, container, name)
    for table in real_tables():
        show(table, "array", "partition, D")
    header("table", "K", "input", "call", *titles)
    tables = [synthetic("Gaussian", n_rows, 4, 8, SEED) for n_rows in (10**5, 10**6, 10**7)]
    for name in CALLS:
        for table in tables:
            show(table, "array", name)


if __name__ == "__main__":
    main()
