"""Timing, tables, and the peer as a black box in its own Python."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared" / "data"
PEER_PYTHON = os.environ.get("PEER_PYTHON", ROOT / ".venv-peer" / "bin" / "python")

_PEER_SCRIPT = """
import sys, time
from importlib import import_module
import numpy as np
import scorequant as sq
globals().update(np.load("input.npz"))
numpy_backend = sq.ExecutionConfig(backend="numpy")
print("ready", flush=True)
times = []
while sum(times) < 0.5:
    start = time.perf_counter()
    result = {call}
    times.append(time.perf_counter() - start)
np.savez("output.npz", seconds=min(times), answer=np.asarray({answer}))
"""


def timed(call, budget=0.5, repeats=200):
    """The best time of a call within a budget of seconds, and its result."""
    times = []
    while sum(times) < budget and len(times) < repeats:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result


def run_peer(call, answer, cap, **arrays):
    """Time an expression in the peer's Python, imports aside, and evaluate ``answer`` on its
    ``result``. Past ``cap`` seconds, return the cap and ``None``; if the peer fails, NaN."""
    script = _PEER_SCRIPT.format(call=call, answer=answer)
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "input.npz"), **arrays)
        command = [PEER_PYTHON, "-c", script]
        with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE) as peer:
            peer.stdout.readline()
            try:
                failed = peer.wait(cap)
            except subprocess.TimeoutExpired:
                peer.kill()
                return cap, None
        if failed:
            return np.nan, None
        with np.load(Path(folder, "output.npz")) as output:
            return float(output["seconds"]), output["answer"]


def duration(seconds):
    """Seconds in a unit that suits them."""
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.999 else f"{seconds:.3g} s"


def header(*titles):
    """Start a Markdown table."""
    print()
    row(*titles)
    row(*["---"] * len(titles))


def row(*cells):
    """Print one row of a Markdown table."""
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
