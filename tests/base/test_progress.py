import contextlib
import os
import subprocess
import sys

import pytest

JOB = """
import numpy as np, scorequant as sq, scorequant._base.threads as runtime
runtime._QUIET_SECONDS = {quiet}
scores = np.random.default_rng(0).normal(size=(2000, 2))
sq.optimize_partition(scores, n_bins=4, progress={progress})
"""
# With no quiet time, every call counts as a long one.
LONG, SHORT = 0, 1e9


def command(quiet, progress):
    return [sys.executable, "-c", JOB.format(quiet=quiet, progress=progress)]


def on_a_terminal(quiet, progress):
    termios = pytest.importorskip("termios")
    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    with subprocess.Popen(command(quiet, progress), stdout=terminal, stderr=terminal) as job:
        os.close(terminal)
        shown = b""
        # Linux reports the far end's closing as an error.
        with contextlib.suppress(OSError):
            while chunk := os.read(screen, 4096):
                shown += chunk
    os.close(screen)
    assert job.returncode == 0, shown
    return shown.decode()


def in_a_log(quiet, progress):
    run = subprocess.run(command(quiet, progress), capture_output=True, text=True, check=True)
    assert run.stdout == ""
    return run.stderr


def test_a_long_call_shows_a_bar_on_a_terminal_and_clears_it():
    shown = on_a_terminal(LONG, None)
    assert "optimize_partition:   0%|" in shown
    assert "\n" not in shown
    assert shown.rstrip("\r").rpartition("\r")[2].isspace()


@pytest.mark.parametrize(("quiet", "progress"), [(SHORT, None), (LONG, False)])
def test_a_terminal_stays_clean_otherwise(quiet, progress):
    assert on_a_terminal(quiet, progress) == ""


def test_a_log_gets_a_bar_only_on_request():
    assert in_a_log(LONG, None) == ""
    assert "optimize_partition:" in in_a_log(SHORT, True)
