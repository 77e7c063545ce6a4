"""Threads, instruction sets, processes, interrupts and memory."""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

import scorequant as sq
from scorequant import _core

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's process limits")
SCORES = np.random.default_rng(0).standard_t(5, size=(70_000, 3))

ANSWERS = """
import hashlib, numpy as np, scorequant as sq
rng = np.random.default_rng(0)
scores, weights = rng.standard_t(5, size=(70_000, 3)), rng.random(70_000)
digest = hashlib.sha256()
for criterion in (sq.ProfiledDOptimality(0), sq.ProfiledDOptimality((0, 1)), None):
    fit = sq.optimize_partition(scores, weights=weights, n_bins=6, criterion=criterion, **threads)
    digest.update(fit.labels.tobytes() + fit.objective.hex().encode())
digest.update(fit.compile_quantizer().predict_scores(2 * scores, **threads).tobytes())
digest.update(sq.interval_partition(scores[:, 0], n_bins=9, **threads).edges.tobytes())
print(sq._core.simd_level(), digest.hexdigest())
"""


def run(code, **environment):
    command = [sys.executable, "-c", code]
    done = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_every_thread_count_and_instruction_set_gives_the_same_bits():
    _, expected = run("threads = {'n_threads': 1}" + ANSWERS)
    assert run("threads = {'n_threads': 8}" + ANSWERS)[1] == expected
    for level in _core.simd_levels():
        found = run("threads = {'n_threads': 2}" + ANSWERS, SCOREQUANT_SIMD=level)
        assert found == [level, expected]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn", "threads"])
def test_pools_of_callers(method):
    fit = partial(sq.optimize_partition, n_bins=5, n_threads=2)
    expected = fit(SCORES).labels
    if method == "threads":
        with ThreadPoolExecutor(4) as pool:
            fits = list(pool.map(fit, [SCORES] * 8))
    elif method in multiprocessing.get_all_start_methods():
        with multiprocessing.get_context(method).Pool(2) as pool:
            fits = pool.map_async(fit, [SCORES] * 3).get(timeout=120)
    else:
        pytest.skip(f"this platform has no {method}")
    assert all(np.array_equal(fit.labels, expected) for fit in fits)


def test_an_interrupt_ends_an_endless_call_and_the_next_one_works():
    code = """
import _thread, threading, numpy as np, scorequant as sq
scores = np.random.default_rng(0).normal(size=(300_000, 8))
threading.Timer(0.5, _thread.interrupt_main).start()
try:
    sq.optimize_partition(scores, n_bins=64, config=sq.DExchangeConfig(solver_restarts=100_000))
except KeyboardInterrupt:
    print(sq.optimize_partition(scores[:99], n_bins=9).exchange_stable)
"""
    assert run(code) == ["True"]


@linux_only
def test_repeated_fits_do_not_grow():
    code = """
import resource, numpy as np, scorequant as sq
scores = np.random.default_rng(0).normal(size=(100, 2))
for count in (500, 10_000):
    for step in range(count):
        criterion = sq.ProfiledDOptimality(0) if step % 2 else None
        sq.optimize_partition(scores, n_bins=3, criterion=criterion)
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""
    warm, final = map(int, run(code))
    assert final - warm < 2_000


@linux_only
def test_a_fit_takes_under_three_times_its_input():
    code = """
import numpy as np, scorequant as sq
def peak():
    return next(int(line.split()[1]) for line in open("/proc/self/status") if "VmHWM" in line)
scores = np.random.default_rng(0).normal(size=(2_000_000, 4))
before = peak()
for criterion in (None, sq.ProfiledDOptimality(0)):
    sq.optimize_partition(scores, n_bins=8, criterion=criterion, n_threads=2)
print((peak() - before) * 1024 / scores.nbytes)
"""
    assert float(*run(code)) < 3


@linux_only
def test_sizes_past_the_limits_are_refused_before_any_copy():
    code = """
import resource, numpy as np, scorequant as sq
from scorequant.limits import MAX_BINS, MAX_COLUMNS, MAX_ROWS
def table(*shape):
    return np.broadcast_to(np.int8(1), shape)
resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
tables = table(MAX_ROWS + 1, 1), table(10**8, MAX_COLUMNS + 1), table(10**9)
for data, n_bins in zip(tables, (2, 2, MAX_BINS + 1)):
    for call in (sq.optimize_partition, sq.interval_partition):
        try:
            call(data, n_bins=n_bins)
        except sq.ScoreQuantError:
            print("refused")
"""
    assert run(code, OPENBLAS_NUM_THREADS="1") == ["refused"] * 6


OUT_OF_MEMORY = """
import resource, sys, numpy as np, scorequant as sq
scores = np.random.default_rng(0).standard_normal((4_000_000, 4), dtype="f4")
column, labels = scores[:, 0].astype(float), np.arange(len(scores)) % 7
rule = sq.optimize_partition(scores[:999], n_bins=5).compile_quantizer()
calls = [
    lambda: sq.optimize_partition(scores, n_bins=5),
    lambda: sq.interval_partition(column, n_bins=2000),
    lambda: sq.certify_geometry(scores, labels),
    lambda: rule.predict_scores(np.broadcast_to(scores[:1], (10**9, 4))),
]
for call in calls:
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + ROOM * 2**20, resource.RLIM_INFINITY))
    try:
        call()
    except MemoryError:
        print("short", sq.optimize_partition(scores[:99], n_bins=9).exchange_stable)
"""


@linux_only
def test_running_out_of_memory_raises_and_the_next_call_works():
    # One arena, since glibc otherwise holds address space in hand for each thread.
    found = run("ROOM = 60" + OUT_OF_MEMORY, OPENBLAS_NUM_THREADS="1", MALLOC_ARENA_MAX="1")
    assert found == ["short", "True"] * 4


@linux_only
def test_a_request_that_no_reserve_covers_is_a_memory_error_too():
    code = """
import resource, numpy as np, scorequant as sq
values = np.random.default_rng(0).normal(size=12_000_000)
labels = (values > 0).astype(np.int8)
check, core = sq.certify_geometry, sq._core.certify_geometry
def starved(*arguments):
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + 2**23, resource.RLIM_INFINITY))
    return core(*arguments)
check(values[:99], sq.optimize_partition(values[:99], n_bins=2), n_threads=2)
sq._core.certify_geometry = starved
try:
    check(values, labels, n_threads=2)
except MemoryError:
    print(sq.optimize_partition(values[:99], n_bins=9, n_threads=2).exchange_stable)
"""
    assert run(code, OPENBLAS_NUM_THREADS="1", MALLOC_ARENA_MAX="1") == ["True"]
