"""Lazy tables on the threaded scheduler."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import scorequant as sq
from oracles import MIXING
from search_events import NAMES, cut, simulate

PRIOR = dict.fromkeys(NAMES[1:], 1.0)
SCORES = np.random.default_rng(0).normal(size=(3000, 3)) @ MIXING
FRAME = pd.DataFrame(SCORES, columns=["mu", "a", "b"])


def assert_same_report(found, expected, tolerance=1e-9):
    assert np.array_equal(found.counts, expected.counts) and found.names == expected.names
    fields = ["retention", "retention_interval", "sigma", "sigma_interval", "sigma_unbinned"]
    fields += ["yields", "yield_errors", "slopes", "information_binned"]
    fields += ["background_yields"] * (expected.background_yields is not None)
    for field in fields:
        assert getattr(found, field) == pytest.approx(getattr(expected, field), tolerance), field


def as_arrays(sample):
    n = len(sample)
    return sq.ScoreSample(
        da.from_array(sample.scores, ((0, 7, n - 1007, 0, 1000), (2, 3))),
        da.from_array(sample.weights, n // 3),
        names=NAMES,
        derivatives=da.from_array(sample.derivatives, n // 2),
        background=sample.background,
    )


def as_frames(sample):
    slopes = [f"d_{name}" for name in NAMES]
    frame = pd.DataFrame(np.hstack([sample.scores, sample.derivatives]), columns=[*NAMES, *slopes])
    lazy = dd.from_pandas(frame.assign(w=sample.weights, b=sample.background), npartitions=5)
    derivatives = lazy[slopes[::-1]].rename(columns=dict(zip(slopes, NAMES, strict=True)))
    return sq.ScoreSample(
        lazy[list(NAMES)], lazy["w"], derivatives=derivatives, background=lazy["b"]
    )


@pytest.mark.parametrize("lazily", [as_arrays, as_frames])
@pytest.mark.parametrize("n_events", [3000, 90_000])
@pytest.mark.parametrize("interest", ["mu", ("mu", "rate")])
def test_a_lazy_fit_is_the_fit_in_memory(lazily, n_events, interest):
    sample, _, _ = simulate(n_events, negative_share=0.05)
    options = {
        "n_bins": 5,
        "criterion": sq.ProfiledDOptimality(interest, PRIOR, mc_uncertainty=True),
        "floors": sq.Floors(background=60),
    }
    lazy, eager = (sq.fit_quantizer(data, **options) for data in (lazily(sample), sample))
    assert lazy.validation_report.retention == pytest.approx(
        eager.validation_report.retention, 1e-3
    )
    assert lazy.train_report.background_yields.min() >= 60
    labels = lazy.predict_scores(lazily(sample)).compute()
    expected = sq.information_report(sample, labels, criterion=options["criterion"])
    assert_same_report(lazy.train_report, expected)


@pytest.mark.parametrize("lazily", [as_arrays, as_frames])
@pytest.mark.parametrize("fixed_total", [False, True])
def test_reports_equal_those_in_memory(lazily, fixed_total):
    sample, x, _ = simulate(negative_share=0.05)
    criterion = sq.ProfiledDOptimality("mu", PRIOR, fixed_total, mc_uncertainty=True)
    expected = sq.information_report(sample, cut(x), criterion=criterion)
    for labels in (
        cut(x),
        da.from_array(cut(x), 700),
        dd.from_pandas(pd.Series(cut(x)), npartitions=3),
    ):
        assert_same_report(
            sq.information_report(lazily(sample), labels, criterion=criterion), expected
        )


def test_chunks_of_very_different_size_and_place_merge_to_rounding():
    scores = SCORES * np.repeat([1e-120, 0, 1e100], 1000)[:, None] + [0, 1e103, 0]
    weights, labels = np.repeat([1e150, 0, 1e149], 1000), np.arange(3000) % 5
    found = sq.information_report(da.from_array(scores, (500, 3)), labels, weights=weights)
    expected = sq.information_report(scores, labels, weights=weights)
    assert found.objective_unbinned == pytest.approx(expected.objective_unbinned, abs=1e-8)
    assert found.retention == pytest.approx(expected.retention, 1e-7)


def test_chunks_of_unknown_length():
    array, frame = da.from_array(SCORES, (400, 3)), dd.from_pandas(FRAME, npartitions=6)
    kept = SCORES[:, 1] > 0
    weights = np.exp(SCORES[kept, 2])
    expected = sq.fit_quantizer(SCORES[kept], weights=weights, n_bins=4).train_report.objective
    array, frame = array[array[:, 1] > 0], frame[frame["a"] > 0]
    for data, given in [
        (array, da.exp(array[:, 2])),
        (array, weights),
        (frame, np.exp(frame["b"])),
        (frame, np.exp(frame["b"].values)),
        (frame, list(weights)),
        (SCORES[kept], da.from_array(weights, 100)),
    ]:
        fit = sq.fit_quantizer(data, weights=given, n_bins=4)
        assert fit.train_report.objective == pytest.approx(expected, abs=1e-4)


def counted(scores, n_chunks, frames):
    """A lazy table, and a list that grows with every read of a chunk."""
    reads, parts = [], np.array_split(scores, n_chunks)

    def read(index):
        reads.append(index)
        return pd.DataFrame(parts[index], columns=list("abcw")) if frames else parts[index]

    if frames:
        return dd.from_map(read, range(n_chunks), meta=dict.fromkeys("abcw", float)), reads
    chunks = [dask.delayed(read)(index) for index in range(n_chunks)]
    return da.vstack(
        [da.from_delayed(c, p.shape, float) for c, p in zip(chunks, parts, strict=True)]
    ), reads


@pytest.mark.parametrize("frames", [False, True])
@pytest.mark.parametrize("floors", [None, sq.Floors(rows=19_000)])
def test_the_table_is_read_at_most_eight_times_and_not_to_predict(frames, floors):
    rng = np.random.default_rng(0)
    table, reads = counted(
        np.column_stack([rng.normal(size=(10**5, 3)), rng.random(10**5)]), 4, frames
    )
    scores, weights = (table[list("abc")], table["w"]) if frames else (table[:, :3], table[:, 3])
    criterion = sq.ProfiledDOptimality(0)
    fit = sq.fit_quantizer(scores, weights=weights, n_bins=5, criterion=criterion, floors=floors)
    assert 3 <= np.bincount(reads).max() <= 8 and fit.train_report.retention > 0.85
    assert floors is None or fit.train_report.counts.min() >= 19_000
    reads.clear()
    labels = fit.predict_scores(scores)
    assert not reads and dask.is_dask_collection(labels)
    assert np.array_equal(np.bincount(labels.compute()), fit.train_report.counts)


def test_lazy_columns_are_matched_by_name():
    turned = dd.from_pandas(FRAME[["b", "mu", "a"]].assign(note="x"), npartitions=3)
    fit, eager = (sq.fit_quantizer(FRAME, n_bins=5, validation=one) for one in (turned, FRAME))
    assert_same_report(fit.validation_report, eager.validation_report)
    assert np.array_equal(fit.predict_scores(turned).compute(), fit.predict_scores(FRAME))
    with pytest.raises(sq.ScoreQuantError, match="lacks the columns"):
        fit.predict_scores(turned[["a", "b"]])


def test_one_column_and_a_scan():
    for column in (da.from_array(SCORES[:, 0], 500), dd.from_pandas(FRAME, npartitions=3)["mu"]):
        scan = sq.scan_bins(column, n_bins=[2, 3], target=0.7)
        assert scan.fewest_bins == 3
        assert np.array_equal(
            scan.fits[3].predict_scores(column).compute(), scan.fits[3].predict_scores(SCORES[:, 0])
        )


def test_a_bad_row_is_reported_with_its_chunk_and_position():
    frame = FRAME.copy()
    frame.loc[1012, "a"] = np.inf
    rule = sq.fit_quantizer(FRAME, n_bins=4)
    for bad in (dd.from_pandas(frame, npartitions=6), da.from_array(frame.to_numpy(), (500, 3))):
        with pytest.raises(sq.ScoreQuantError, match=r"chunk 2.*inf at row 12, column"):
            sq.fit_quantizer(bad, n_bins=4)
        with pytest.raises(sq.ScoreQuantError, match=r"chunk 2.*inf at row 12, column"):
            rule.predict_scores(bad).compute()


LAZY = da.from_array(SCORES, (500, 3))


@pytest.mark.parametrize("data", [LAZY, sq.ScoreSample(LAZY), dd.from_pandas(FRAME, npartitions=2)])
@pytest.mark.parametrize(
    "call",
    [
        lambda data: sq.optimize_partition(data, n_bins=4),
        lambda data: sq.efficient_score_bound(data, interest=0, n_bins=4),
        lambda data: sq.certify_partition(data, n_bins=4),
        lambda data: sq.certify_geometry(data, np.arange(3000) % 4),
        lambda data: sq.interval_partition(data, n_bins=4),
        lambda data: sq.fit_edges(data, SCORES[:, 0], n_bins=4),
    ],
)
def test_calls_that_need_all_rows_name_the_alternative(data, call):
    with pytest.raises(sq.ScoreQuantError, match=r"lazy.*fit_quantizer"):
        call(data)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (LAZY, {"weights": np.ones(5)}, "weights has 5 entries for 3,000 rows"),
        (LAZY, {"weights": da.ones(2999)}, "weights has 2,999 entries"),
        (LAZY, {"weights": 2.0}, "weights has"),
        (LAZY[:0], {}, "no rows"),
        (LAZY[None], {}, "3 dimensions"),
        (dask.delayed(SCORES), {}, "pass a Dask array"),
        (sq.ScoreSample(LAZY, da.ones(3000)), {"weights": np.ones(3000)}, "twice"),
        (da.tile(LAZY, (30, 1)).rechunk(30_000), {"floors": sq.Floors(rows=20_000)}, "n_bins=4"),
    ],
)
def test_refusals_name_their_cause(data, options, message):
    with pytest.raises(sq.ScoreQuantError, match=message):
        sq.fit_quantizer(data, n_bins=5, **options)
