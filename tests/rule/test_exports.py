import subprocess

import numpy as np
import pytest

import scorequant as sq
from exported_rules import compiled_labels, correction_labels

NAMES = ['mu"); exit(1); //', "θ\\n", "a*/b??/", "line\nbreak", "x", "$name"]


def random_rule(n_bins, rank, n_columns, rng):
    units = 10.0 ** rng.integers(-20, 20, n_columns)
    centres = rng.normal(size=(n_bins, rank))
    projection = rng.normal(size=(rank, n_columns)) / units / np.sqrt(n_columns)
    names = NAMES if n_columns == len(NAMES) else None
    origin = 1e3 * units * rng.normal(size=n_columns)
    rule = sq.Quantizer(origin, projection, centres, -0.5 * (centres**2).sum(axis=1), names)
    return rule, origin + units * rng.normal(size=(100_000, n_columns))


@pytest.mark.parametrize("shape", [(1, 1, 1), (10, 1, 6), (7, 3, 6), (20, 12, 12)], ids=str)
def test_correctionlib_and_cpp_reproduce_every_label(shape, tmp_path):
    rule, scores = random_rule(*shape, np.random.default_rng(1))
    scores[:100] *= 1e18
    labels = rule.predict_scores(scores)
    assert len(np.unique(labels)) >= 0.7 * rule.n_bins
    found, names = compiled_labels(rule, scores, tmp_path)
    np.testing.assert_array_equal(found, labels)
    assert rule.names is None or names == "|".join(NAMES) + "|"
    np.testing.assert_array_equal(correction_labels(rule, scores), labels)


def test_ties_far_rows_and_rows_that_are_not_finite(tmp_path):
    centres = np.array([[2.0, 0], [0, 0], [0, 2], [2, 2], [0, 0]])
    rule = sq.Quantizer([0, 0], np.eye(2), centres, -0.5 * (centres**2).sum(axis=1))
    grid = np.array([(a, b) for a in range(-1, 4) for b in range(-1, 4)], dtype=float)
    far, bad = [[1e308, -1e308], [1.5e308, 1.6e308]], [[np.nan, 0], [0, np.inf]]
    found, _ = compiled_labels(rule, np.vstack([grid, far, bad]), tmp_path)
    assert found.tolist() == [*rule.predict_scores(np.vstack([grid, far])), -1, -1]
    found = correction_labels(rule, np.vstack([grid, bad]))
    np.testing.assert_array_equal(found, [*rule.predict_scores(grid), np.nan, np.nan])


@pytest.mark.parametrize("n_columns", [1, 6])
@pytest.mark.parametrize("seed", range(4))
def test_edges_reproduce_every_label(n_columns, seed):
    rng = np.random.default_rng(seed)
    rule, scores = random_rule(9, 1, n_columns, rng)
    # Lowered lines win nowhere.
    offsets = rule.offsets - rng.integers(2, size=9) * seed
    rule = sq.Quantizer(rule.origin, rule.projection, rule.slopes, offsets)
    cuts = rule.to_intervals()
    if n_columns == 1:
        scores = np.vstack(
            [scores, cuts.edges[:, None], np.nextafter(cuts.edges, -np.inf)[:, None]]
        )
    found = cuts.bins[np.digitize(scores @ cuts.coefficients, cuts.edges)]
    np.testing.assert_array_equal(found, rule.predict_scores(scores))


@pytest.mark.parametrize("centres", [[-1.0, 1, 3], [3.0, 1, -1], [1.0], [1.0, 1, -1]])
def test_edges_send_ties_where_the_rule_does(centres):
    rule = sq.Quantizer([0], [[1]], centres, -0.5 * np.square(centres))
    cuts, values = rule.to_intervals(), np.arange(-3.0, 5)
    assert (
        cuts.bins[np.digitize(values, cuts.edges)].tolist() == rule.predict_scores(values).tolist()
    )


def test_refusals():
    rule, _ = random_rule(4, 2, 2, np.random.default_rng(0))
    with pytest.raises(sq.ScoreQuantError, match="not intervals"):
        rule.to_intervals()
    with pytest.raises(sq.ScoreQuantError, match="identifier"):
        rule.to_cpp(name="a {} int x;")
    with pytest.raises(sq.ScoreQuantError, match="pass a Quantizer"):
        sq.export.to_cpp("rule.json")
    large = sq.Quantizer(np.zeros(100), np.ones((1, 100)), np.arange(1000), np.zeros(1000))
    with pytest.raises(sq.ScoreQuantError, match="use to_cpp"):
        large.to_correctionlib()


def test_a_name_is_refused_or_else_compiles(tmp_path):
    rule = sq.Quantizer([0.0], [[1.0]], [[-1.0], [1.0]], [0.0, 0.0])
    for name in ["default", "class", "std", "NAN", "M_PI", "linux", "size_t", "_Pragma", "a__b"]:
        with pytest.raises(sq.ScoreQuantError, match="keeps for itself"):
            rule.to_cpp(name=name)
    names = ["gamma", "signal", "y1", "round", "main", "bin", "SR1", "M_H", "m_t", "columns"]
    for name in names:
        rule.to_cpp(tmp_path / f"rule_{name}.h", name=name)
    source = "#include <csignal>\n" + "".join(f'#include "rule_{name}.h"\n' for name in names)
    calls = " + ".join(f"{name}::bin(x)" for name in names)
    (tmp_path / "main.cpp").write_text(
        f"{source}int main() {{ double x[] = {{1}}; return {calls}; }}"
    )
    subprocess.run(["g++", "-fsyntax-only", "main.cpp"], cwd=tmp_path, check=True)
