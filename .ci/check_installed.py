"""Use an installed scorequant: known answers, a saved rule, and the README's example."""

import re
import sysconfig
from contextlib import chdir
from fractions import Fraction
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import scorequant as sq

package = Path(sq.__file__).resolve().parent
assert package.parent == Path(sysconfig.get_path("platlib")).resolve(), package
assert (package / "py.typed").exists() and (package / "_core.pyi").exists()
for name in sq.__all__:
    getattr(sq, name)

table = [(-3, 1), (-2, -2), (0, 3), (1, -1), (2, -3), (2, 2)]
assert sq.optimize_partition(table, n_bins=3).labels.tolist() == [0, 0, 1, 2, 2, 1]
assert sq.certify_partition(table, n_bins=3).value == Fraction(1587, 4)

profile = sq.profile_likelihood(lambda theta: -0.5 * theta @ theta, [1.0, 1.0], interest=0)
np.testing.assert_allclose(profile.interval, [-1.959964, 1.959964], atol=1e-4)

readme = (Path(__file__).resolve().parents[1] / "README.md").read_text(encoding="utf-8")
blocks = re.findall(r"^```python\n(.*?)^```", readme, re.MULTILINE | re.DOTALL)
assert blocks, "the README has no example"

with TemporaryDirectory() as folder, chdir(folder):
    scores = np.random.default_rng(0).normal(size=(50_000, 2))
    fit = sq.fit_quantizer(scores, n_bins=6, criterion=sq.ProfiledDOptimality(0, prior={1: 1}))
    fit.quantizer.save("rule.json")
    assert (
        sq.Quantizer.load("rule.json").predict_scores(scores) == fit.predict_scores(scores)
    ).all()
    assert fit.train_report.retention > 0.9

    exec("\n".join(blocks), {"__name__": "__main__"})
print(f"scorequant {sq.__version__} works from {package}")
