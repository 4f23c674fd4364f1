"""Run the benchmarks: `python benchmarks/run.py [name ...]`. See docs/benchmarks.md."""

import argparse
import importlib
import json
import os
import secrets
from dataclasses import asdict
from pathlib import Path

for variable in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS"):
    os.environ[variable] = "1"

HERE = Path(__file__).parent
SUITES = [
    "penalised",
    "methods",
    "matrices",
    "mixed",
    "nonconvex",
    "local_optima",
    "portfolios",
    "everyday",
    "proofs",
    "proportions",
    "stress",
    "limits",
    "densities",
    "defaults",
    "tomography",
    "laboratory",
    "imaging",
    "interfaces",
    "first_calls",
]


def main():
    import numpy as np
    from harness import BENCHMARKS, Row

    import cvxsimplex as cs

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="run only benchmarks whose name has one of these")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    parser.add_argument("--save", action="store_true", help="update the figures in the docs")
    arguments = parser.parse_args()
    for suite in SUITES:
        importlib.import_module(suite)
    cs.simplex_lstsq(np.eye(3), np.ones(3))  # so that no row includes compiling the kernels
    cs.simplex_lstsq(np.eye(3), np.ones((3, 2)))
    print(f"seed {arguments.seed}")
    results = {}
    for name, function in BENCHMARKS.items():
        if arguments.names and not any(part in name for part in arguments.names):
            continue
        print(name, flush=True)
        results[name] = []
        for row in function(np.random.default_rng(arguments.seed)):
            results[name].append(asdict(row) if isinstance(row, Row) else row)
            if isinstance(row, Row):
                row = (
                    f"{row.work}: {row.ours:.3g} s, {row.peer} {row.theirs:.3g} s, "
                    f"{row.ratio:.3g}× (target {row.target}) {row.note}"
                )
            print(f"  {row}", flush=True)
        if arguments.save:
            store = HERE / "results.json"
            saved = json.loads(store.read_text()) if store.exists() else {}
            saved[name] = results[name]
            saved = {key: saved[key] for key in BENCHMARKS if key in saved}
            store.write_text(json.dumps(saved, indent=1, ensure_ascii=False) + "\n")
    if arguments.save:
        importlib.import_module("report").write()


if __name__ == "__main__":
    main()
