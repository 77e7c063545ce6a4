import re
import subprocess
import sys
from pathlib import Path

import pytest

import scorequant as sq
from scorequant._base.extras import require

HEAVY = {"scipy", "narwhals", "tqdm", "matplotlib", "pandas", "hist", "pyhf", "dask", "formulaic"}


def modules_after(code):
    code = f"import sys, scorequant as sq; {code}; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", code], text=True).split())


def test_importing_and_binning_load_no_heavy_package():
    job = "print(sq.optimize_partition([-1, 0, 2], n_bins=2).sigma)"
    assert not HEAVY & modules_after(f"sq.plot, sq.export, sq.scores; {job}")


def test_every_public_name_exists_and_is_documented():
    for name in sq.__all__:
        assert getattr(sq, name).__doc__, name


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "hist", None)
    with pytest.raises(ModuleNotFoundError, match=r"\.\[hist\]"):
        require("hist", "hist")


def test_the_api_reference_lists_every_public_name():
    page = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")
    listed = re.findall(r"^::: scorequant\.(\S+)$", page, re.MULTILINE)
    for name, module in sq._MODULES.items():
        assert name in listed or module in listed, f"add {name} to docs/api.md"
