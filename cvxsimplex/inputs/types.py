"""The types that users' data may have."""

from collections.abc import Iterator, ValuesView
from typing import TypeAlias

import scipy.sparse as sp
from numpy.typing import ArrayLike

SparseData: TypeAlias = sp.sparray | sp.spmatrix

# All that `as_array` converts. The frames and series of pandas and polars are `ArrayLike`.
Data: TypeAlias = ArrayLike | SparseData | Iterator[ArrayLike] | ValuesView[ArrayLike]
