import os
import signal
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from hypothesis import settings

# A job in the background inherits an ignored Ctrl-C, under which the tests of it would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)
matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture
def data():
    """Loads a real data set by name from the folder in CVXSIMPLEX_DATA."""
    folder = os.environ.get("CVXSIMPLEX_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set CVXSIMPLEX_DATA to the folder of real data")

    def load(name):
        path = Path(folder) / name
        return path if path.suffix else np.load(path.with_suffix(".npz"))

    return load
