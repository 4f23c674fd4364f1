"""The prices that the portfolio tutorials share: from a file, or from a sample."""

import csv
import sys
import warnings

import matplotlib.cbook
import numpy as np
import pandas as pd

DECIMAL_COMMA = r",(?:\d{1,2}|\d{4,})$"  # before three digits, it may mark thousands


def from_command_line():
    """The prices in the file that the command line names, oldest first; None if it names none."""
    if len(sys.argv) != 2:
        return None
    try:
        return read(sys.argv[1])
    except UnicodeError:
        sys.exit(f"{sys.argv[1]}: this is not UTF-8 text; save it as 'CSV UTF-8'.")
    except (OSError, ValueError, csv.Error) as error:
        sys.exit(f"{sys.argv[1]}: {error}")


def read(name):
    """A table with one row of names, dates in the first column, and prices in the others."""
    cells = pd.read_csv(
        name, sep=None, engine="python", header=None, dtype=str, encoding="utf-8-sig"
    )
    cells = cells.map(str.strip, na_action="ignore").replace("", None)
    cells = cells.dropna(how="all").dropna(how="all", axis=1)
    if len(cells) < 4 or cells.shape[1] < 3 or cells.iloc[0, 1:].isna().any():
        raise ValueError("expected one row of names, and then a date and prices on each row.")
    table = cells.iloc[1:, 1:].set_axis(cells.iloc[1:, 0]).set_axis(list(cells.iloc[0, 1:]), axis=1)
    if table.columns.has_duplicates:
        raise ValueError(
            f"the column {table.columns[table.columns.duplicated()][0]} appears twice."
        )
    return as_prices(table).iloc[chronological_order(table.index)]


def as_prices(table):
    texts = table.stack().dropna()
    if not texts.str.contains(".", regex=False).any() and texts.str.contains(DECIMAL_COMMA).any():
        table = table.replace(",", ".", regex=True)
    prices = table.apply(pd.to_numeric, errors="coerce")
    for row, column in np.argwhere(~(np.isfinite(prices) & (prices > 0)))[:1]:
        place, text = f"{table.columns[column]} on {table.index[row]}", table.iat[row, column]
        if pd.isna(text):
            raise ValueError(f"no price for {place}; fill it in, or remove that column or row.")
        raise ValueError(
            f"the price for {place} is {text!r}; write a positive number such as 1234.5, with a "
            "decimal point and no other marks."
        )
    return prices


def chronological_order(labels):
    """Only their order is needed, so dates such as 01/02/2024 are seldom in doubt."""
    if labels.has_duplicates:
        raise ValueError(f"the date {labels[labels.duplicated()][0]} appears twice.")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # pandas remarks on each format that it has to guess
        readings = [pd.to_datetime(labels, errors="coerce", dayfirst=own) for own in (False, True)]
    readings.append(pd.to_numeric(labels, errors="coerce"))  # numbers of weeks
    orders = {tuple(own.argsort()) for own in readings if own.notna().all()}
    if not orders:
        fewest_failures = min((own.isna() for own in readings), key=sum)
        raise ValueError(f"{labels[fewest_failures][0]!r} is not a date like the others.")
    as_listed = tuple(range(len(labels)))
    orders = orders & {as_listed, as_listed[::-1]} or orders
    if len(orders) > 1:
        raise ValueError("days cannot be told from months; write dates as 2024-01-31.")
    return list(orders.pop())


def sample_returns():
    """Monthly returns of six stocks from 1997 to 2022, from the prices that Matplotlib ships."""
    with matplotlib.cbook.get_sample_data("Stocks.csv") as file:
        table = pd.read_csv(file, comment="#", index_col=0, parse_dates=True)
    table = table[["IBM", "AAPL", "MSFT", "XRX", "AMZN", "ADBE"]].dropna()
    return table.resample("MS").first().pct_change().dropna()
