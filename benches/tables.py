"""The score tables that the benchmarks run on."""

from typing import NamedTuple

import numpy as np

from harness import SHARED

REAL_BINS = {
    "atlas_htautau": 10,
    "cms_zmumu": 8,
    "magic_gamma": 8,
    "rand_visits": 16,
    "flights_delay": 12,
}


class Table(NamedTuple):
    name: str
    scores: np.ndarray
    weights: np.ndarray | None
    interest: tuple[int, ...]
    n_bins: int


def real_tables():
    """The reference tables, if they lie beside the checkout."""
    for name, n_bins in REAL_BINS.items() if SHARED.is_dir() else ():
        with np.load(SHARED / "scores" / f"{name}.npz") as file:
            interest = tuple(file["interest"].tolist())
            yield Table(name, file["scores"], file.get("weights"), interest, n_bins)


def synthetic(kind, n_rows, n_columns, n_bins, seed):
    """Correlated columns of one kind: Gaussian, heavy-tailed, discrete or sorted."""
    rng = np.random.default_rng([seed, n_rows, n_columns])
    shape = (n_rows, n_columns)
    if kind == "heavy-tailed":
        draws = rng.standard_t(3, shape)
    elif kind == "discrete":
        draws = rng.poisson(4, shape) - 4.0
    else:
        draws = rng.normal(size=shape)
    scores = draws @ (np.eye(n_columns) + np.triu(rng.uniform(-0.6, 0.6, (n_columns,) * 2), 1))
    if kind == "sorted":
        scores = scores[np.argsort(scores[:, 0])]
    return Table(f"{kind} {n_rows:,} by {n_columns}", scores, None, (0,), n_bins)
