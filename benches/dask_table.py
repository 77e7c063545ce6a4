"""A fit to a table larger than the workers' memory, beside plain Dask sums of it.

python benches/dask_table.py [rows] [generated]
"""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import scorequant as sq
from harness import duration, header, row

CHUNK = 10**6
MIXING = np.array([[1.0, 0.6, -0.3, 0.2], [0, 1.1, 0.4, 0], [0, 0, 0.9, 0.3], [0, 0, 0, 1]])


def count_read(folder, block_id):
    if block_id[0] == 0:
        with (folder / "reads").open("ab") as log:
            log.write(b".")


def read_chunk(folder, block_id=None):
    """Read one of a few files, so that the table needs little disk."""
    count_read(folder, block_id)
    return np.load(folder / f"{block_id[0] % 8}.npy")


def generate_chunk(folder, block_id=None):
    count_read(folder, block_id)
    return np.random.default_rng(block_id[0]).standard_normal((CHUNK, 4)) @ MIXING


def peak_memory():
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measure(client, folder, source, n_rows):
    chunks = ((CHUNK,) * (n_rows // CHUNK), (4,))
    table = da.map_blocks(partial(source, folder), chunks=chunks, meta=np.empty((0, 4)))
    start = time.perf_counter()
    table.sum().compute()
    plain = time.perf_counter() - start
    (folder / "reads").write_bytes(b"")
    start = time.perf_counter()
    fit = sq.fit_quantizer(table, n_bins=8, criterion=sq.ProfiledDOptimality(0), progress=False)
    ours, passes = time.perf_counter() - start, (folder / "reads").stat().st_size
    memory = max(client.run(peak_memory).values())
    row(
        "files" if source is read_chunk else "generated",
        f"{n_rows:,}",
        duration(ours),
        passes,
        duration(plain),
        f"{ours / (passes * plain):.2f}",
        f"{memory:.0f} MB",
        f"{fit.validation_report.retention:.4f}",
    )


if __name__ == "__main__":
    n_rows = int(float(sys.argv[1])) if len(sys.argv) > 1 else 2 * 10**8
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": "1GB"}
    with (
        tempfile.TemporaryDirectory() as name,
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        folder = Path(name)
        for index in range(8):
            np.save(folder / f"{index}.npy", generate_chunk(folder, (index + 1,)))
        sq.fit_quantizer(da.random.default_rng(0).normal(size=(999, 2), chunks=99), n_bins=3)
        header(
            "source",
            "rows",
            "fit",
            "passes",
            "one sum",
            "fit over that many sums",
            "worker's peak",
            "retention",
        )
        source = generate_chunk if "generated" in sys.argv else read_chunk
        for size in (n_rows // 10, n_rows):
            measure(client, folder, source, size)
