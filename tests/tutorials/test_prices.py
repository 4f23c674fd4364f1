"""The tutorials' reader of price files."""

import runpy
from pathlib import Path

import numpy as np
import pytest

read = runpy.run_path(str(Path(__file__).parents[2] / "tutorials" / "prices.py"))["read"]
PRICES = [[10.5, 20], [11, 21.25], [12, 22], [13, 23]]
LINES = ["Date,A,B", "2024-01-05,10.5,20", "2024-01-12,11,21.25", "2024-01-19,12,22"]
TEXT = "\n".join([*LINES, "2024-02-02,13,23"])


def read_text(text, folder):
    (folder / "PRICES.CSV").write_text(text, encoding="utf-8")
    return read(folder / "PRICES.CSV")


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        "\n".join([LINES[0], *TEXT.splitlines()[:0:-1]]),
        TEXT.replace(",", ";"),
        TEXT.replace(",", ";").replace(".", ","),
        "\ufeff" + TEXT.replace(",", "\t") + "\n\n",
        "Date,A,B\n02/02/2024,13,23\n09/01/2024,12,22\n08/01/2024,11,21.25\n05/01/2024,10.5,20",
    ],
    ids=["plain", "newest first", "semicolons", "decimal commas", "tabs", "days first"],
)
def test_ordinary_files(text, tmp_path):
    np.testing.assert_array_equal(read_text(text, tmp_path)[["A", "B"]], PRICES)


@pytest.mark.parametrize(
    "text, cause",
    [
        (TEXT.replace("10.5", ""), "no price for A on 2024-01-05"),
        (TEXT.replace("10.5", '"1,010.5"'), "'1,010.5'"),
        (TEXT.replace("2024-01-12", "soon"), "'soon' is not a date"),
        (TEXT.replace("01-12", "01-05"), "appears twice"),
    ],
)
def test_faults_are_named(text, cause, tmp_path):
    with pytest.raises(ValueError, match=cause):
        read_text(text, tmp_path)
