import json
from dataclasses import dataclass
from fractions import Fraction
from xml.etree import ElementTree

import numpy as np
import pytest

import scorequant as sq
from scorequant.display import Result, Summary

Q = [(-3, 1), (-2, -2), (0, 3), (1, -1), (2, -3), (2, 2)]
HOSTILE = ('<script>alert("mu")</script>', "a&b\n\x1b[2J</td>")


@dataclass(frozen=True, eq=False, repr=False)
class Example(Result):
    value: Fraction
    ends: tuple
    heights: np.ndarray
    _hidden: int = 0

    def summary(self):
        facts = [("value", self.value), ("its ends", self.ends), ("stable", np.True_)]
        return Summary("A <result>", facts, ["Too few rows. Add more."])

    def table(self):
        return {"bin": np.arange(len(self.heights)), "height": self.heights}


EXAMPLE = Example(Fraction(270, 13), (-np.inf, None), np.array([1 / 3, np.nan]))


def test_text():
    assert repr(EXAMPLE).splitlines() == [
        "A <result>",
        "  value     270/13",
        "  its ends  [-inf, -]",
        "  stable    yes",
        "  ! Too few rows. Add more.",
        "",
        "  bin    height",
        "    0  0.333333",
        "    1       nan",
    ]


def test_html():
    assert EXAMPLE._repr_html_() == (
        "<div><strong>A &lt;result&gt;</strong><table>"
        "<tr><th>value</th><td>270/13</td></tr>"
        "<tr><th>its ends</th><td>[-inf, -]</td></tr>"
        "<tr><th>stable</th><td>yes</td></tr></table>"
        "<p>⚠ Too few rows. Add more.</p><table>"
        "<tr><th>bin</th><th>height</th></tr>"
        "<tr><td>0</td><td>0.333333</td></tr>"
        "<tr><td>1</td><td>nan</td></tr></table></div>"
    )


def test_json():
    assert EXAMPLE.to_json() == (
        '{"value": "270/13", "ends": ["-inf", null], "heights": [0.3333333333333333, "nan"]}'
    )


def test_a_report():
    sample = sq.ScoreSample(Q, names=["mu", "jes"])
    criterion = sq.ProfiledDOptimality("mu", {"jes": 0.1})
    report = sq.information_report(sample, [0, 0, 1, 2, 2, 2], criterion=criterion)
    assert repr(report).splitlines() == [
        "6 rows in 3 bins",
        "  retention          0.948032  (95%: [0.903116, 0.995181])",
        "  sigma(mu)          0.219122  (unbinned: 0.213352)",
        "    largest impacts  jes 0.0038",
        "",
        "  bin  rows  yield  yield_error  slope(mu)",
        "    0     2      2      1.41421         -5",
        "    1     1      1            1          0",
        "    2     3      3      1.73205          5",
    ]


def test_long_tables_and_lists_are_cut_in_print_but_not_in_frames():
    result = Example(Fraction(1), tuple(range(1000)), np.arange(1000.0))
    lines = repr(result).splitlines()
    assert len(lines) == 24
    assert lines[-1].split() == ["999", "999"]
    assert "11, ..., 988" in lines[2]
    for backend in ("pandas", "polars"):
        assert result.to_frame(backend).shape == (1000, 2)


def results_with(names):
    sample = sq.ScoreSample(Q, names=names)
    partition = sq.optimize_partition(sample, n_bins=3, criterion=sq.ProfiledDOptimality(0))
    rule = sq.optimize_partition(sample, n_bins=3).compile_quantizer()
    templates = sq.export.fill_templates(sample, partition.labels, process=[*names] * 3)
    return [partition, partition.report.rank_nuisances(), rule, templates]


@pytest.mark.parametrize("which", range(4))
def test_names_stay_text(which):
    result, plain = results_with(HOSTILE)[which], results_with(("a", "b"))[which]
    assert len(repr(result).splitlines()) == len(repr(plain).splitlines())
    assert "\x1b" not in repr(result)
    page = ElementTree.fromstring(result._repr_html_().replace("\x1b", ""))
    assert {node.tag for node in page.iter()} <= {"div", "strong", "table", "tr", "th", "td", "p"}
    assert HOSTILE[0] in "".join(page.itertext())
    assert json.dumps(HOSTILE[1]) in json.dumps(json.loads(result.to_json()))


@pytest.mark.parametrize("spread", [1e-4, 1e-9])
def test_close_edges_print_with_the_digits_that_tell_them_apart(spread):
    z = np.random.default_rng(0).normal(size=3000)
    fit = sq.fit_edges(z, 125 + spread * z, n_bins=4)
    line = next(line for line in str(fit).splitlines() if line.strip().startswith("edges"))
    printed = np.array(line.split("[")[1].rstrip("]").split(", "), dtype=float)
    np.testing.assert_allclose(printed, fit.edges, rtol=0, atol=0.05 * spread)
    assert all(str(fit).count(text) >= 3 for text in line.split("[")[1][:-1].split(", "))
