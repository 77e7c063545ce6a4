import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import scorequant as sq

VERSION_1 = Path(__file__).parents[1] / "fit" / "rule_v1.json"
SCORES = np.random.default_rng(0).normal(size=(5000, 2))


def test_a_version_1_file_keeps_its_meaning(tmp_path):
    rule = sq.Quantizer.load(VERSION_1)
    rows = pd.DataFrame({"jes": [-1.0, 0, -2, 3], "mu": [0.0, 1, 2, 3]})
    assert rule.predict_scores(rows).tolist() == [0, 1, 2, 1]
    saved = json.loads(VERSION_1.read_text())
    forms = (
        (SCORES - saved["origin"])
        @ np.transpose(saved["projection"])
        @ np.transpose(saved["slopes"])
    )
    assert np.array_equal(rule.predict_scores(SCORES), (forms + saved["offsets"]).argmax(axis=1))
    rule.save(tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text()) == saved


@pytest.mark.parametrize("criterion", [None, sq.ProfiledDOptimality(0, {1: 0.01})])
def test_a_fitted_rule_comes_back_bit_for_bit_without_its_rows(tmp_path, criterion):
    frame = pd.DataFrame(SCORES, columns=['"µ"\n', "b"])
    rule = sq.fit_quantizer(frame, n_bins=5, criterion=criterion).quantizer
    rule.save(path := tmp_path / "rule.json")
    loaded = sq.Quantizer.load(path)
    assert loaded.to_json() == rule.to_json() and path.stat().st_size < 1000
    assert np.array_equal(loaded.predict_scores(frame.iloc[:, ::-1]), rule.predict_scores(SCORES))


def test_far_rows_get_the_label_of_the_end_of_their_ray():
    rule = sq.fit_quantizer(SCORES, n_bins=7).quantizer
    far = (SCORES @ rule.projection.T @ rule.slopes.T).argmax(axis=1)
    for scale in (1e18, 1e307):
        assert np.array_equal(rule.predict_scores(SCORES * scale), far)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError("no space")

    (path := tmp_path / "rule.json").write_text("old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        sq.Quantizer.load(VERSION_1).save(path)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text[:100],
        lambda text: "",
        lambda text: "[]",
        lambda text: text.replace("scorequant-rule", "other"),
        lambda text: text.replace('"version": 1', '"version": 3'),
        lambda text: text.replace('"version": 1', '"version": true'),
        lambda text: text.replace("0.5", "NaN"),
        lambda text: text.replace("0.5", '"0.5"'),
        lambda text: text.replace("[0.0, -0.25, -1.5]", "[0.0]"),
        lambda text: text.replace("[2.0, -0.5]", "[2.0]"),
        lambda text: text.replace("jes", "mu"),
    ],
)
def test_a_damaged_or_foreign_file_is_refused(tmp_path, change):
    (path := tmp_path / "rule.json").write_text(change(VERSION_1.read_text()))
    with pytest.raises(sq.ScoreQuantError, match=r"rule\.json"):
        sq.Quantizer.load(path)


def test_a_version_written_as_a_float_is_read(tmp_path):
    (path := tmp_path / "rule.json").write_text(
        VERSION_1.read_text().replace('"version": 1', '"version": 1.0')
    )
    assert sq.Quantizer.load(path).to_json() == sq.Quantizer.load(VERSION_1).to_json()


def test_saving_keeps_the_mode_and_names_a_missing_folder(tmp_path):
    rule = sq.Quantizer.load(VERSION_1)
    (path := tmp_path / "rule.json").touch(0o640)
    rule.save(path)
    assert path.stat().st_mode & 0o777 == 0o640
    with pytest.raises(FileNotFoundError, match=r"absent/rule\.json"):
        rule.save(tmp_path / "absent" / "rule.json")
