"""How true the figures of a fit are, over many samples of each law in tests/laws.py, and of
noisy templates.

python benches/coverage.py [seeds] [call ...]
"""

import sys

from harness import ROOT, header, row

sys.path.append(str(ROOT / "tests"))
from laws import LAWS, judge
from template_laws import TEMPLATE_LAWS

CALLS = ["fit_quantizer", "fit_edges", "scan_bins"]

if __name__ == "__main__":
    seeds = range(1000, 1000 + int(sys.argv[1] if sys.argv[1:] else 200))
    for call in sys.argv[2:] or CALLS:
        header(f"`{call}`", "covered", "width", "printed over true sigma", "keeps", "worst")
        for name, law in (LAWS | TEMPLATE_LAWS).items():
            found = judge(law, call, seeds) if name in LAWS else law.judge(call, seeds)
            row(
                name,
                "{:.1%}, {:.1%}".format(*found["coverage"]),
                "{:.0%}, {:.0%}".format(*found["width"]),
                f"{found['bias']:.3f}",
                f"{found['kept']:.3f}",
                f"{found['worst']:.2f}",
            )
