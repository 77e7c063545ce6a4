"""A real cluster of two worker processes on loopback."""

import os
from functools import partial

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import scorequant as sq
from oracles import MIXING

SCORES = np.random.default_rng(0).standard_t(8, size=(200_000, 3)) @ MIXING
SCORES = SCORES[np.argsort(SCORES[:, 0])]
WEIGHTS = np.random.default_rng(1).lognormal(sigma=0.5, size=len(SCORES))
CHUNKS = (0, 13, 120_000, 0, 50_000, 29_987)
OPTIONS = {"n_bins": 6, "criterion": sq.ProfiledDOptimality(0)}


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def eager():
    return sq.fit_quantizer(SCORES, weights=WEIGHTS, **OPTIONS)


def check(fit, eager):
    assert fit.train_report.retention == pytest.approx(eager.train_report.retention, rel=1e-3)
    labels = fit.predict_scores(SCORES)
    expected = sq.information_report(SCORES, labels, weights=WEIGHTS, criterion=fit.criterion)
    assert np.array_equal(fit.train_report.counts, expected.counts)
    assert fit.train_report.sigma_interval == pytest.approx(expected.sigma_interval, rel=1e-10)


@pytest.mark.filterwarnings("ignore:Sending large graph")
def test_sorted_uneven_and_empty_chunks(client, eager):
    scores = client.persist(da.from_array(SCORES, (CHUNKS, 3)))
    weights = client.persist(da.from_array(WEIGHTS, (CHUNKS,)))
    fit = sq.fit_quantizer(scores, weights=weights, **OPTIONS)
    check(fit, eager)
    labels = fit.predict_scores(scores)
    report = sq.information_report(scores, labels, weights=weights, criterion=fit.criterion)
    assert report.retention == pytest.approx(fit.train_report.retention, rel=1e-12)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, ends = tmp_path_factory.mktemp("events"), np.cumsum((0, *CHUNKS))
    frame = pd.DataFrame(SCORES, columns=["mu", "a", "b"]).assign(weight=WEIGHTS, note="text")
    for index in range(len(CHUNKS)):
        frame[ends[index] : ends[index + 1]].to_parquet(folder / f"part.{index}.parquet")
    return folder


def fit_frame(frame):
    return sq.fit_quantizer(frame[["mu", "a", "b"]], weights=frame["weight"], **OPTIONS)


def test_parquet_files(client, eager, files):
    check(fit_frame(dd.read_parquet(files)), eager)


def test_a_bad_row_comes_back_from_its_worker(client):
    scores = da.where(da.arange(900, chunks=300) == 605, np.nan, 1.0)
    with pytest.raises(sq.ScoreQuantError, match=r"chunk 2.*row 5"):
        sq.fit_quantizer(scores, n_bins=2)


def test_losing_a_worker_in_mid_fit_changes_nothing(client, files, tmp_path):
    def read(fatal_read, index):
        # By the third pass a worker holds the draw, which may then have to be made again.
        with (tmp_path / f"reads-{fatal_read}-{index}").open("ab") as log:
            reads = log.tell() + log.write(b".")
        if index == 2 and reads == fatal_read:
            os._exit(1)
        return pd.read_parquet(files / f"part.{index}.parquet")

    def workers():
        return set(client.run(os.getpid).values())

    meta, before = read(0, 0), workers()
    calm, shaken = (
        fit_frame(dd.from_map(partial(read, fatal), range(len(CHUNKS)), meta=meta))
        for fatal in (0, 3)
    )
    assert before - workers()
    assert shaken.to_json() == calm.to_json()
