"""Run the benchmarks: `python benchmarks/run.py [name ...]`. See docs/benchmarks.md."""

import argparse
import importlib
import json
import os
import platform
import secrets
from dataclasses import asdict
from importlib.metadata import version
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


PACKAGES = [
    "numpy", "scipy", "numba", "cvxpy", "dccp", "clarabel", "scs", "osqp", "highspy", "pyscipopt",
    "daqp", "cvxcla", "spams-bin", "scikit-learn", "qiskit-experiments",
]  # fmt: skip


def described(entry):
    from harness import Row

    if not isinstance(entry, Row):
        return str(entry)
    verdict = "" if entry.target is None else f"; the target is {entry.target:g}×"
    return (
        f"{entry.work}: {entry.ours:.3g} s, {entry.peer} {entry.theirs:.3g} s, "
        f"{entry.ratio:.3g}×{verdict} {entry.note}"
    )


def measure(function, seed, n_instances):
    """The record of one benchmark, as it is stored."""
    import numpy as np

    entries = []
    for instance in range(n_instances):
        for entry in function(np.random.default_rng([seed, instance])):
            print(f"  {described(entry)}", flush=True)
            if not isinstance(entry, str):
                entries.append(asdict(entry))
            elif instance == 0:
                entries.append(entry)
    versions = [
        f"Python {platform.python_version()}",
        *(f"{own} {version(own)}" for own in PACKAGES),
    ]
    return {"seed": seed, "versions": ", ".join(versions), "entries": entries}


def main():
    import numpy as np
    from harness import BENCHMARKS, RUN_ONCE

    import cvxsimplex as cs

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="run only benchmarks whose name has one of these")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    parser.add_argument("--instances", type=int, default=3, help="for each row")
    parser.add_argument("--save", action="store_true", help="update the figures in the docs")
    arguments = parser.parse_args()
    for suite in SUITES:
        importlib.import_module(suite)
    cs.simplex_lstsq(np.eye(3), np.ones(3))  # so that no row includes compiling the kernels
    cs.simplex_lstsq(np.eye(3), np.ones((3, 2)))
    print(f"seed {arguments.seed}")
    for name, function in BENCHMARKS.items():
        if arguments.names and not any(part in name for part in arguments.names):
            continue
        print(name, flush=True)
        record = measure(
            function, arguments.seed, 1 if function in RUN_ONCE else arguments.instances
        )
        if arguments.save:
            text = json.dumps(record, indent=1, ensure_ascii=False)
            (HERE / "results" / f"{name}.json").write_text(text + "\n")
    if arguments.save:
        importlib.import_module("report").write()


if __name__ == "__main__":
    main()
