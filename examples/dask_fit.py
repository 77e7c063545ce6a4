"""Fit a rule to Parquet files on a Dask cluster, and count the events in each bin."""

import tempfile
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client

import scorequant as sq

COLUMNS = ["mu", "scale", "resolution"]
MIXING = np.array([[1.0, 0.6, -0.3], [0.0, 1.1, 0.4], [0.0, 0.0, 0.9]])


def simulate(folder):
    for index in range(8):
        rng = np.random.default_rng(index)
        events = pd.DataFrame(rng.normal(size=(50_000, 3)) @ MIXING, columns=COLUMNS)
        events["weight"] = rng.lognormal(sigma=0.3, size=len(events)) / 400
        events.to_parquet(Path(folder, f"events.{index}.parquet"))


if __name__ == "__main__":
    # Without a Client, the same calls run on this process's threads.
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with tempfile.TemporaryDirectory() as folder, Client(**options):
        simulate(folder)
        events = dd.read_parquet(folder)
        criterion = sq.ProfiledDOptimality("mu")
        fit = sq.fit_quantizer(
            events[COLUMNS], weights=events["weight"], n_bins=8, criterion=criterion
        )
        print(fit)
        print(fit.predict_scores(events).value_counts().compute().sort_index())
