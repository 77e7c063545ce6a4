"""`rebin` against enumeration, pyhf and the reference models."""

import itertools
import json

import numpy as np
import pyhf
import pytest

import scorequant as sq
from binned_models import counting, large_workspace, modifier, random_workspace

GOALS = ["sigma", "significance", "limit"]
NONE = sq.Floors(background=1e-3, total=0, effective_rows=0)


def cost(model, goal):
    figure = getattr(model.sensitivity(), goal)
    return 1 / max(figure, 1e-300) if goal == "significance" else figure


def as_cost(figure, goal):
    return 1 / np.asarray(figure) if goal == "significance" else figure


def is_linked(model):
    return "fake_shape" in model.to_json() and len(model.channels) > 1


def binnings(model, least_background):
    """Every binning with this much background in each bin, with its number of bins."""
    backgrounds = {name: sum(rows.values()) for name, rows in model.yields({"mu": 0}).items()}
    choices = []
    for name, size in model.channels.items():
        subsets = (c for k in range(size) for c in itertools.combinations(range(1, size), k))
        ends = [[0, *inner, size] for inner in subsets]
        choices.append(
            [
                e
                for e in ends
                if np.add.reduceat(backgrounds[name], e[:-1]).min() >= least_background
            ]
            or ends[:1]
        )
    for cuts in itertools.product(*choices):
        if not is_linked(model) or all(ends == cuts[0] for ends in cuts):
            yield sum(len(ends) - 1 for ends in cuts), dict(zip(model.channels, cuts, strict=True))


def small_models(count, most_binnings=300):
    models = (sq.Workspace(random_workspace(seed)) for seed in itertools.count())
    size = lambda model: sum(1 for _ in itertools.islice(binnings(model, 0), 999))  # noqa: E731
    usable = (m for m in models if 7 < size(m) < most_binnings and m.sensitivity().sigma < 20)
    return list(itertools.islice(usable, count))


@pytest.mark.parametrize("model", small_models(12), ids=lambda model: "")
def test_the_optimum_and_its_bound_agree_with_enumeration(model):
    floors = sq.Floors(background=0.5, total=0, effective_rows=0)
    table = [(bins, model.merged(cuts).sensitivity()) for bins, cuts in binnings(model, 0.5)]
    sizes = np.array([bins for bins, _ in table])
    for goal in GOALS:
        with np.errstate(divide="ignore"):
            costs = as_cost([getattr(figures, goal) for _, figures in table], goal)
        costs = np.asarray(costs)
        for budget in np.unique(sizes):
            if not (best := costs[sizes <= budget].min()) < min(30 * costs.min(), 1e3):
                continue
            found = sq.rebin(model, n_bins=budget, goal=goal, floors=floors, denoise=False)
            assert found.n_bins <= budget
            assert as_cost(found.value, goal) == pytest.approx(best, rel=1e-4)
            assert best * (1 - 1e-3) <= as_cost(found.bound, goal) <= best * (1 + 1e-5)
        if costs.min() > 1e3:
            continue
        fewest = sq.rebin(model, goal=goal, floors=floors, denoise=False, tolerance=0.05)
        assert fewest.n_bins == sizes[costs <= 1.05 * costs.min()].min()


def mass_scan(n_bins=9):
    x = np.linspace(0, 1, n_bins)
    background, tilt = 200 * np.exp(-3 * x), 1 + 0.2 * (x - 0.4)
    shape = {"hi_data": list(background * tilt), "lo_data": list(background / tilt)}
    modifiers = (
        modifier("rate", "normsys", {"hi": 1.3, "lo": 0.8}),
        modifier("s", "histosys", shape),
    )
    signals = [
        size * np.exp(-(((x - mass) / 0.13) ** 2))
        for mass, size in ((0.2, 30), (0.55, 8), (0.9, 9))
    ]
    return [
        sq.Workspace(counting(signal, background, background, *modifiers)) for signal in signals
    ]


@pytest.mark.parametrize("goal", GOALS)
def test_a_list_gets_the_least_worst_ratio(goal):
    models = mass_scan()
    table = [cuts for bins, cuts in binnings(models[0], 1) if bins <= 4]
    costs = np.array([[cost(model.merged(cuts), goal) for model in models] for cuts in table])
    ratios = costs / costs.min(axis=0)
    found = sq.rebin(models, n_bins=4, goal=goal)
    assert found.ratios == pytest.approx(ratios[ratios.max(axis=1).argmin()], rel=1e-4)
    assert found.ratios.max() > 1.02 and found.gap < 1e-3
    assert as_cost(found.bound, goal) == pytest.approx(costs.min(axis=0), rel=1e-4)
    assert as_cost(found.value, goal) == pytest.approx([cost(m, goal) for m in found.workspace])


def test_a_list_gets_the_fewest_bins_within_tolerance_of_each():
    models = mass_scan(30)
    found = sq.rebin(models, tolerance=0.05)
    assert 1 < (found.value / found.original_value).max() <= 1.05
    assert found.n_bins < 15 and "ratio" in str(found)


@pytest.mark.parametrize("seed", [1, 2, 3, 5])
def test_pyhf_gets_the_value(seed):
    spec = random_workspace(seed)
    n_bins = 2 * len(spec["channels"])
    pyhf.set_backend("numpy", pyhf.optimize.scipy_optimizer(tolerance=1e-12))
    found = sq.rebin(spec, n_bins=n_bins, goal="significance", floors=NONE)
    model = pyhf.Workspace(found.workspace.spec).model()
    asimov = model.expected_data(model.config.suggested_init())
    best = -2 * model.logpdf(model.config.suggested_init(), asimov)[0]
    null = pyhf.infer.mle.fixed_poi_fit(0.0, asimov, model, return_fitted_val=True)[1]
    pyhf.set_backend("numpy", "scipy")
    assert found.value == pytest.approx(np.sqrt(null - best), rel=1e-3)


def test_starts_that_differ_by_bin_are_followed():
    x = np.linspace(0, 1, 7)
    background, starts = 50 * np.exp(-2 * x), [0.6, 1.5, 0.8, 1.4, 0.7, 1.3, 0.5]
    errors = modifier("stat", "staterror", list(0.1 * background))
    settings = [{"name": "stat", "inits": starts}]
    model = sq.Workspace(counting(8 * x**2, background, background, errors, parameters=settings))
    for goal in GOALS:
        best = min(cost(model.merged(cuts), goal) for bins, cuts in binnings(model, 0) if bins <= 3)
        found = sq.rebin(model, n_bins=3, goal=goal, floors=NONE, denoise=False)
        assert as_cost([found.value, found.bound], goal) == pytest.approx([best] * 2, rel=1e-5)


def test_the_bound_holds_where_the_search_is_cut_short():
    model = sq.Workspace(large_workspace(6, 25, 150))
    rng = np.random.default_rng(0)
    for goal in GOALS:
        found = sq.rebin(model, n_bins=15, goal=goal, floors=NONE, denoise=False)
        assert found.gap < 0.05
        for _ in range(8):
            name = rng.choice([name for name, ends in found.cuts.items() if len(ends) > 2])
            ends = found.cuts[name].copy()
            ends[rng.integers(1, len(ends) - 1)] += rng.choice([-1, 1])
            moved = model.merged(found.cuts | {name: np.unique(ends)})
            assert cost(moved, goal) >= as_cost(found.value, goal) * (1 - 1e-6)
        assert as_cost(found.original_value, goal) < as_cost(found.bound, goal)


def test_the_reference_models_reach_the_best_known_figures(shared):
    folder, floors = shared / "data" / "workspaces", sq.Floors(background=1, effective_rows=0)
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        model = sq.Workspace(folder / f"{name}.json.gz")
        for row, goal in itertools.product(expected["rebinned"], GOALS):
            if goal in row:
                found = sq.rebin(
                    model, n_bins=row["n_bins"], goal=goal, floors=floors, denoise=False
                )
                assert as_cost(found.value / row[goal]["best_known"], goal) < 1.001
                assert as_cost(found.bound / row[goal]["best_known"], goal) < 1.0001
                assert found.gap < 0.015
                assert found.original_value == pytest.approx(expected["as_given"][goal], rel=1e-3)
