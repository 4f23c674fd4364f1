"""Timing, data and reporting for the benchmarks."""

import os
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np

BENCHMARKS = {}
CLARABEL = {"solver": "CLARABEL", "direct_solve_method": "qdldl"}


@dataclass
class Row:
    """One comparison. `ours` and `theirs` are seconds; `target` is the speed-up aimed for."""

    work: str
    ours: float
    peer: str
    theirs: float
    target: float | None = None
    note: str = ""

    @property
    def ratio(self):
        return self.theirs / self.ours


@dataclass
class Growth:
    """The seconds that one call takes at two sizes."""

    work: str
    sizes: list[str]
    seconds: list[float]


def benchmark(function):
    """Register a generator of `Row`s, or of lines of text, that takes a random generator."""
    BENCHMARKS[f"{function.__module__}.{function.__name__}"] = function
    return function


def timed(function, budget=1.0):
    """The median time over about `budget` seconds, without a short first call; and the result."""
    times, began = [], time.perf_counter()
    while not times or time.perf_counter() - began < budget or len(times) == 1 and times[0] < 3:
        start = time.perf_counter()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            result = function()
        times.append(time.perf_counter() - start)
    return float(np.median(times[1:] or times)), result


def fastest(candidates, is_accurate, budget=1.0):
    """The name and time of the fastest candidate whose result is accurate."""
    passed = {}
    for name, function in candidates.items():
        try:
            seconds, result = timed(function, budget)
        except Exception as error:  # a peer that fails or is missing is reported, not hidden
            print(f"    {name}: failed ({type(error).__name__}: {str(error)[:60]})")
            continue
        accurate = is_accurate(result)
        print(f"    {name}: {seconds:.4g} s{'' if accurate else ', less accurate'}")
        passed[name] = (not accurate, seconds)
    name = min(passed, key=passed.get)
    return name + " (less accurate)" * passed[name][0], passed[name][1]


def load(name):
    return np.load(Path(os.environ["CVXSIMPLEX_DATA"]) / f"{name}.npz")


def nasdaq():
    """The mean weekly returns, and a factor of their covariance."""
    returns = np.diff(np.log(load("nasdaq2196")["prices"]), axis=0)[:208]
    return returns.mean(axis=0), (returns - returns.mean(axis=0)) / np.sqrt(207)


def regression(rng, n, p, s=20, noise=0.05):
    """Gaussian columns, and s true weights drawn uniformly and then normalised."""
    X, truth, s = rng.standard_normal((n, p)), np.zeros(p), min(s, p)
    truth[rng.choice(p, s, replace=False)] = rng.random(s)
    truth /= truth.sum()
    return X, X @ truth + noise * rng.standard_normal(n), truth
