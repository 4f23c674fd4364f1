"""Timing, data and reporting for the benchmarks."""

import os
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np

BENCHMARKS = {}
RUN_ONCE = set()
FAR_BEHIND = set()
CLARABEL = {"solver": "CLARABEL", "direct_solve_method": "qdldl"}
FAER = {"solver": "CLARABEL", "direct_solve_method": "faer"}


@dataclass
class Row:
    """One comparison on one instance. Rows with the same `work` are instances of one another.

    Attributes:
        ours, theirs: Seconds.
        target: The speed-up aimed for. A run prints it, and the docs do not.
        group: Its rows are also summed up by their geometric mean.
    """

    work: str
    ours: float
    peer: str
    theirs: float
    target: float | None = None
    note: str = ""
    group: str = ""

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
    """Register a generator of `Row`s, `Growth`s or lines of text, which takes a random generator.

    It runs for each instance, and the text is kept from the first.
    """
    BENCHMARKS[f"{function.__module__}.{function.__name__}"] = function
    return function


def study(function):
    """A `benchmark` that draws its own trials or instances, and so runs once."""
    RUN_ONCE.add(function)
    return benchmark(function)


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


def excess_over(ours):
    """By what share a peer's minimum is above ours; for several, at worst."""

    def excess(theirs):
        shares = np.ravel((np.asarray(theirs, float) - ours) / np.abs(ours))
        return shares[np.abs(shares).argmax()]

    return excess


def label_of_peer(name, excess, tolerance):
    """Accuracy counts both ways: a peer under our value is timed, and the table says so."""
    if excess < -tolerance:
        return f"{name} ({-excess:.0e} under our value)"
    return name if excess <= tolerance else f"{name} (less accurate)"


def fastest(work, candidates, excess, tolerance, budget=0.5):
    """The name and time of the fastest candidate whose `excess` is within the tolerance.

    One that was far behind is not tried on later instances of the same work.
    """
    passed = {}
    for name, function in candidates.items():
        if (work, name) in FAR_BEHIND:
            continue
        try:
            seconds, result = timed(function, budget)
        except Exception as error:  # a peer that fails or is missing is reported, not hidden
            print(f"    {name}: failed ({type(error).__name__}: {str(error)[:60]})")
            continue
        above = excess(result)
        label = label_of_peer(name, above, tolerance)
        print(f"    {label}: {seconds:.4g} s")
        passed[name] = (not above <= tolerance, seconds, label)
    _, least, label = min(passed.values())
    FAR_BEHIND.update((work, name) for name, own in passed.items() if own[1] > 2 * least)
    return label, least


def load(name):
    return np.load(Path(os.environ["CVXSIMPLEX_DATA"]) / f"{name}.npz")


def window(rng, name, n_weeks, n_stocks):
    """Weekly returns in per cent, of random stocks over a random stretch."""
    returns = 100 * np.diff(np.log(load(name)["prices"]), axis=0)
    first = rng.integers(len(returns) - n_weeks + 1)
    return returns[first : first + n_weeks, rng.permutation(returns.shape[1])[:n_stocks]]


def moments(R):
    """The mean of the returns, and a factor of their covariance."""
    return R.mean(axis=0), (R - R.mean(axis=0)) / np.sqrt(len(R) - 1)


def by_daqp(hessian, linear, rows, lower, upper, cap=np.inf):
    """min ½ wᵀHw + linear · w with 0 ≤ w ≤ cap, through DAQP's own interface, which is fastest."""
    import daqp

    n, is_equality = linear.size, np.equal(lower, upper)
    lower, upper = np.append(np.zeros(n), lower), np.append(np.full(n, cap), upper)
    sense = np.append(np.zeros(n), 5 * is_equality).astype(np.intc)
    w, *_ = daqp.solve(hessian, linear, np.array(rows, float), upper, lower, sense)
    return w @ hessian @ w / 2 + linear @ w


def regression(rng, n, p, s=20, noise=0.05):
    """Gaussian columns, and s true weights drawn uniformly and then normalised."""
    X, truth, s = rng.standard_normal((n, p)), np.zeros(p), min(s, p)
    truth[rng.choice(p, s, replace=False)] = rng.random(s)
    truth /= truth.sum()
    return X, X @ truth + noise * rng.standard_normal(n), truth
