"""Default fits of the reference tables, against the best retentions known."""

import numpy as np
import pytest

import scorequant as sq


@pytest.mark.parametrize(
    ("name", "n_bins", "best", "best_profiled", "shortfall", "gap"),
    [
        ("atlas_htautau", 10, 0.88590, 0.973147, 1e-3, 1e-4),
        ("cms_zmumu", 8, 0.88842, 0.985907, 1e-3, 1e-4),
        ("magic_gamma", 8, 0.99394, 0.988420, 1e-3, 1e-4),
        ("rand_visits", 16, 0.61764, 0.975634, 5e-3, 1e-2),
        ("flights_delay", 12, 0.7795, 0.947656, 1e-3, 1e-4),
    ],
)
def test_retention(shared, name, n_bins, best, best_profiled, shortfall, gap):
    table = np.load(shared / "data" / "scores" / f"{name}.npz")
    sample = sq.ScoreSample(table["scores"], table.get("weights"), names=table["names"])
    for seed in range(3):
        fit = sq.optimize_partition(sample, n_bins=n_bins, config=sq.DExchangeConfig(seed=seed))
        assert fit.retention >= best * (1 - shortfall)
    assert np.array_equal(fit.compile_quantizer().predict_scores(sample), fit.labels)
    criterion = sq.ProfiledDOptimality(table["interest"])
    fit = sq.optimize_partition(sample, n_bins=n_bins, criterion=criterion)
    assert fit.retention >= best_profiled * (1 - shortfall)
    assert 0 <= fit.gap < gap
