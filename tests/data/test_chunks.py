"""Pairing the rows of the parts of a lazy table."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import scorequant as sq

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(RNG.normal(size=(4000, 6)), columns=list("abcdef"))
TABLE = TABLE.assign(w=np.exp(TABLE.a), run=RNG.integers(40, size=4000))
TABLE = TABLE.assign(bin=np.digitize(TABLE.a, [-1, 0, 1]) + 4 * (TABLE.b > 0))
SIGMA = sq.information_report(TABLE[["a", "b"]], TABLE.bin, weights=TABLE.w).sigma


def test_some_columns_of_parquet_files_pair_with_anything(tmp_path):
    for part in range(4):
        rows = TABLE.iloc[1000 * part : 1000 * (part + 1)]
        rows.to_parquet(tmp_path / f"events.{part}.parquet")
        rows[["w"]].to_parquet(tmp_path / f"weights.{part}.parquet")
    events = dd.read_parquet(tmp_path / "events.*.parquet")
    friends = dd.read_parquet(tmp_path / "weights.*.parquet")
    weights = TABLE.w.to_numpy()
    for scores in (events[["a", "b"]], da.from_array(TABLE[["a", "b"]].to_numpy(), (1000, 2))):
        for given in (weights, da.from_array(weights, 1000), events.w, friends.w):
            found = sq.information_report(scores, events.bin, weights=given)
            np.testing.assert_allclose(found.sigma, SIGMA)


@pytest.mark.parametrize(
    "shuffle",
    [
        lambda lazy: lazy.set_index("run"),
        lambda lazy: lazy.merge(
            dd.from_pandas(pd.DataFrame({"run": range(40)}), npartitions=4), on="run"
        ),
    ],
)
def test_after_a_shuffle_rows_are_paired_rightly_or_not_at_all(shuffle):
    table = shuffle(dd.from_pandas(TABLE, npartitions=4))
    found = sq.information_report(table[["a", "b"]], table.bin, weights=table.w)
    np.testing.assert_allclose(found.sigma, SIGMA)
    for scores, labels in [
        (table[["a", "b"]].to_dask_array(), table.bin),
        (table[["a", "b"]].to_dask_array(), table.bin.to_dask_array()),
        (table[["a", "b"]], table.bin.compute().to_numpy()),
    ]:
        with pytest.raises(sq.ScoreQuantError, match=r"shuffle.*persist"):
            sq.information_report(scores, labels)
    kept = table.persist()
    found = sq.information_report(kept[["a", "b"]].to_dask_array(), kept.bin, weights=kept.w)
    np.testing.assert_allclose(found.sigma, SIGMA)


def test_an_index_in_another_order_is_refused_in_its_chunk():
    lazy = dd.from_pandas(TABLE, npartitions=4)
    turned = lazy.map_partitions(lambda rows: rows.sort_values("b"))
    with pytest.raises(sq.ScoreQuantError, match=r"chunk \d.*in another order"):
        sq.information_report(turned[["a", "b"]], lazy.bin)
