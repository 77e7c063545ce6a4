"""Cuts on noisy templates, judged on the exact ones."""

import runpy

import numpy as np
import pytest

import scorequant as sq
from noisy_models import classifier, narrow_peak, simulated, unrolled_grid

SHAPES = [classifier(), narrow_peak(), unrolled_grid(), unrolled_grid(20, 3), unrolled_grid(4, 15)]


def true_sigmas(exact, results):
    return np.array([exact.merged(found.cuts).sensitivity().sigma for found in results])


@pytest.mark.parametrize("shapes", SHAPES)
@pytest.mark.parametrize("n_events", [3000, 300_000])
def test_denoising_exact_templates_costs_nothing(shapes, n_events):
    for n_bins in (5, 12):
        found = sq.rebin(simulated(shapes, None, n_events), n_bins=n_bins)
        assert found.gap < 0.005
        assert found.denoised_value == pytest.approx(found.value, rel=0.005)


def gains(shapes, n_seeds):
    exact = sq.Workspace(simulated(shapes))
    models = [sq.Workspace(simulated(shapes, seed)) for seed in range(n_seeds)]
    raw, smooth = (
        true_sigmas(exact, [sq.rebin(model, n_bins=8, denoise=denoise) for model in models])
        for denoise in (False, True)
    )
    return np.log(raw / smooth)


def test_denoised_cuts_are_truly_better_and_for_no_shape_worse():
    by_shape = np.array([gains(shapes, 30) for shapes in SHAPES])
    means, errors = by_shape.mean(axis=1), by_shape.std(axis=1) / np.sqrt(30)
    assert (means > -3 * errors).all()
    assert means.sum() > 3 * np.linalg.norm(errors)


def test_a_variation_of_one_bin_is_not_taken_for_noise():
    spec = simulated(classifier(), seed=0)
    background = spec["channels"][0]["samples"][1]
    plain = sq.rebin(spec, n_bins=6)
    nominal = np.array(background["data"])
    change = np.where(np.arange(60) == 50, 1.5 * np.sqrt(nominal), 0)
    sides = {"hi_data": list(nominal + change), "lo_data": list(nominal - change)}
    background["modifiers"].append({"name": "bin", "type": "histosys", "data": sides})
    assert sq.rebin(spec, n_bins=6).denoised_value > 1.001 * plain.denoised_value


@pytest.mark.parametrize("n_bins", [8, 14, 30])
def test_the_template_toy(shared, n_bins):
    toy = runpy.run_path(shared / "template_toy.py")["workspace"]
    exact = sq.Workspace(toy(None))
    results = [sq.rebin(toy(np.random.default_rng(seed)), n_bins=n_bins) for seed in range(50)]
    truths = true_sigmas(exact, results)
    assert truths.mean() < 1.015 * sq.rebin(exact, n_bins=n_bins, denoise=False).value
    assert np.mean([found.denoised_value for found in results]) == pytest.approx(
        truths.mean(), rel=0.02
    )
