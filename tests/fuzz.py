"""Seeded hostile inputs for every call that reaches the core, and for the rule-file loader.

A call may answer or refuse with `ScoreQuantError`, and nothing else. It must answer a table that is
only in odd units. `test_fuzz.py` runs a few seeds;
`python tests/fuzz.py FIRST LAST` runs many.
"""

import faulthandler
import json
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

import numpy as np

import scorequant as sq

SIZES = [0.0, 5e-324, 1e-300, 1e-160, 1e-40, 1e-16, 1e-8, 1e8, 1e16, 1e40, 1e160, 1e300]


class Source(np.random.Generator):
    """Random draws, with the sizes that a prior's sigma may take."""

    sigmas = (1, *SIZES)


def sound_table(rng):
    """A well-posed table, whose columns and weights are in odd units."""
    width, rng.sigmas = rng.integers(2, 6), (1, 1e-3, 1e3)
    scores = rng.standard_t(5, (900, width)) * 10.0 ** rng.integers(-3, 4, width)
    return scores, rng.uniform(0.5, 2, 900) * 10.0 ** rng.integers(-3, 1)


def wild_table(rng):
    n_rows, width = rng.choice([1, 2, 3, 5, 9, 33, 70, 200, 700, 9_000]), rng.integers(1, 6)
    shape = (n_rows, width)
    scores = rng.integers(-2, 3, shape) * 1.0 if rng.random() < 0.4 else rng.standard_t(2, shape)
    weights = rng.choice([np.ones(n_rows), rng.lognormal(0, rng.choice([1, 20]), n_rows)])
    for _ in range(rng.integers(4)):
        size, row, (one, other) = (
            rng.choice(SIZES),
            rng.integers(n_rows),
            rng.integers(width, size=2),
        )
        match rng.integers(8):
            case 0:
                scores[:, one] *= size
            case 1:
                scores[:, one] += size
            case 2:
                scores[row, one] = size
            case 3:
                scores[row] = -size
            case 4:
                scores[:, one] = scores[:, other] + size * scores[:, one]
            case 5:
                weights *= size
            case 6:
                weights[row] = size
            case 7:
                weights[rng.random(n_rows) < 0.5] *= size
    return scores, weights


def wild_criterion(rng, width, **more):
    root = rng.normal(size=(rng.integers(1, width + 1), width))
    priors = [None, None, root.T @ root, {int(rng.integers(width)): rng.choice(rng.sigmas)}]
    options = {"prior": priors[rng.integers(4)], "fixed_total": bool(rng.random() < 0.3), **more}
    if width == 1 or rng.random() < 0.4:
        return sq.DOptimality(**options)
    return sq.ProfiledDOptimality(rng.permutation(width)[: rng.integers(1, width)], **options)


def partition(rng, scores, weights, n_bins):
    fit = sq.optimize_partition(
        scores,
        weights=weights,
        n_bins=n_bins,
        criterion=wild_criterion(rng, scores.shape[1]),
        initial_labels=rng.integers(n_bins, size=len(scores)) if rng.random() < 0.3 else None,
    )
    assert 0 <= fit.retention < 1.001 and np.isfinite(fit.objective_history).all()
    assert fit.report.counts.all() and fit.n_bins == n_bins
    assert fit.ceiling is None or fit.ceiling >= fit.objective
    assert fit.exchange_stable
    if not fit.report.nuisance:
        assert np.array_equal(fit.compile_quantizer().predict_scores(scores), fit.labels)
    return fit


def intervals(rng, scores, weights, n_bins):
    found = sq.interval_partition(scores[:, 0], weights=weights, n_bins=n_bins)
    assert np.array_equal(np.digitize(scores[:, 0], found.edges), found.labels)
    assert len(set(found.labels)) == n_bins and 0 <= found.retention <= 1
    return found


def bound(rng, scores, weights, n_bins):
    found = sq.efficient_score_bound(scores, weights=weights, interest=0, n_bins=n_bins)
    assert 0 <= found.retention <= 1 and found.labels.max() < n_bins
    return found


def full_sample(rng, scores, weights):
    n_rows = len(scores)
    with np.errstate(all="ignore"):
        derivatives = weights[:, None] * scores * rng.normal(1, 0.5, scores.shape)
    return sq.ScoreSample(
        scores,
        weights * np.where(rng.random(n_rows) < rng.choice([0, 0.1]), -1, 1),
        derivatives=derivatives if rng.random() < 0.3 else None,
        background=rng.random(n_rows) < 0.7 if rng.random() < 0.3 else None,
    )


def report(rng, scores, weights, n_bins):
    criterion = wild_criterion(rng, scores.shape[1], mc_uncertainty=bool(rng.random() < 0.3))
    labels = rng.integers(n_bins, size=len(scores))
    found = sq.information_report(full_sample(rng, scores, weights), labels, criterion=criterion)
    assert found.retention >= 0 and (found.sigma >= 0).all()
    return found


def fitted_rule(rng, scores, weights, n_bins):
    criterion = wild_criterion(rng, scores.shape[1], mc_uncertainty=bool(rng.random() < 0.3))
    sample, rows = full_sample(rng, scores[:999], weights[:999]), rng.choice([None, None, 3, 30])
    options = {"n_bins": n_bins, "criterion": criterion, "floors": sq.Floors(rows=rows)}
    if rng.random() < 0.2:
        fit = sq.fit_edges(sample, sample.scores[:, 0], **options)
        labels = fit.labels
    else:
        config = sq.SoftVoronoiConfig(max_iter=5) if rng.random() < 0.2 else None
        fit = sq.fit_quantizer(sample, config=config, **options)
        labels = fit.predict_scores(sample)
    report, held = fit.train_report, fit.validation_report
    assert np.bincount(labels, minlength=n_bins).min() >= (rows or 1)
    # Floors on a marked background can make the training figure the cautious one.
    most = report.retention if sample.background is None else 1
    assert (report.yields > 0).all() and 0 <= held.retention <= most
    assert report.background_yields is None or (report.background_yields > 0).all()
    return fit


def rule_file(rng, scores, weights, n_bins):
    width = scores.shape[1]
    rule = sq.Quantizer(scores[0], np.eye(width), scores[:n_bins], weights[:n_bins])
    with tempfile.TemporaryDirectory() as folder:
        rule.save(path := Path(folder, "rule.json"))
        document = json.loads(path.read_bytes())
        junk = [
            None,
            True,
            "x",
            [],
            [[]],
            {},
            10**400,
            [10**400],
            [[1], [1, 2]],
            [np.nan],
            ["a"] * 2,
        ]
        if rng.random() < 0.5:
            document[rng.choice(list(document))] = junk[rng.integers(len(junk))]
        content = bytearray(json.dumps(document).encode())
        for place in rng.integers(len(content), size=rng.integers(3)):
            content[place] = rng.choice([*b'0123456789e-[],"', rng.integers(256)])
        path.write_bytes(content[: rng.integers(10 * len(content))])
        rule = sq.Quantizer.load(path)
    assert rule.predict_scores(scores).max() < rule.n_bins
    return rule


TARGETS = [partition, intervals, bound, report, fitted_rule, rule_file]


def attempt(target, seed, table=wild_table, bins=(1, 2, 3, 4, 6, 9, 20)):
    """The call's refusal, or None if it answered."""
    rng = Source(np.random.PCG64(seed))
    with np.errstate(all="ignore"):
        scores, weights = table(rng)
    with warnings.catch_warnings(action="error"):
        try:
            result = target(rng, scores, weights, rng.choice(bins))
        except sq.ScoreQuantError as refusal:
            assert "internal error" not in str(refusal)
            return refusal
        assert repr(result) and result.to_json()
    return None


if __name__ == "__main__":
    for seed in range(int(sys.argv[1]), int(sys.argv[2])):
        for target in TARGETS:
            faulthandler.dump_traceback_later(20)
            try:
                attempt(target, seed)
            except Exception as error:
                *_, (frame, line) = traceback.walk_tb(error.__traceback__)
                print(
                    target.__name__,
                    seed,
                    f"{frame.f_code.co_name}:{line}",
                    f"{error!r:.90}",
                    flush=True,
                )
