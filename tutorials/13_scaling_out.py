r"""
Scaling out
===========

With :math:`k` targets, memory need not grow with the data: chunks of columns are read one at a
time, and each costs :math:`O(np)` per column plus a small solve. ``n_jobs`` hands the chunks (or
restarts, folds and bootstrap resamples) to joblib. Chunks do not depend on the number of
workers, and each uses one BLAS thread, so the answer is the same bit for bit.
"""

import tempfile
import time
from pathlib import Path

import joblib
import matplotlib.pyplot as plt
import numpy as np
from distributed import Client, LocalCluster

import cvxsimplex as cs

rng = np.random.default_rng(0)
X, counts, seconds = rng.random((50, 8)), [4_000, 20_000, 100_000], []
with tempfile.TemporaryDirectory() as folder:
    Y = np.lib.format.open_memmap(Path(folder) / "y.npy", "w+", np.float32, (50, counts[-1]))
    Y[:] = X @ rng.dirichlet(np.full(8, 0.3), counts[-1]).T
    alone = cs.simplex_lstsq(X, Y)
    for count in counts:
        began = time.perf_counter()
        cs.simplex_lstsq(X, Y[:, :count])
        seconds.append(time.perf_counter() - began)
    print("two threads give the same:", np.array_equal(cs.simplex_lstsq(X, Y, n_jobs=2), alone))
    first = np.array(Y[:, :8192])
    del Y

plt.loglog(counts, seconds, "o-")
plt.gca().set(xlabel="targets, memory-mapped", ylabel="seconds")
plt.tight_layout()
plt.show()

# %%
# On a Dask cluster only joblib's backend changes. This one runs inside the process; give
# ``Client`` your scheduler's address to use other machines. It needs the ``dask`` extra.

local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": "WARNING"}
with (
    LocalCluster(n_workers=2, processes=False, protocol="tcp", **local) as cluster,
    Client(cluster),
    joblib.parallel_config(backend="dask"),
):
    print(
        "Dask gives the same:",
        np.array_equal(cs.simplex_lstsq(X, first, n_jobs=-1), alone[:, :8192]),
    )

# %%
# **Exercise.** Measure the peak memory with ``tracemalloc`` as the number of targets grows. What,
# apart from the output, grows with it?
