"""The effects of a measurement, as a checked operator."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.effects import TensorOperator
from cvxsimplex.core.errors import InputError
from cvxsimplex.core.memory import require_memory
from cvxsimplex.core.operators import RankOneOperator
from cvxsimplex.inputs.arrays import as_array, as_hermitian

EffectsLike: TypeAlias = ArrayLike | tuple[ArrayLike, ...]

_KETS_NDIM = 2
_STACK_NDIM = 3
_NEGATIVE = 1e-6  # of the largest eigenvalue; allows for single precision
_MAX_RANK_WORK = 2e7  # multiplications
_BYTES_PER_OUTCOME = 64.0  # through the arrays that a loss and its gradient need


@dataclass(frozen=True, eq=False)
class Effects:
    """For each subsystem, its kets in rows or a stack of Hermitian matrices."""

    subsystems: tuple[Array, ...]

    @classmethod
    def read(cls, effects: EffectsLike) -> "Effects":
        """A tuple has one array for each subsystem; anything else is that of the only one."""
        given = effects if isinstance(effects, tuple) else (effects,)
        if not given:
            raise InputError("effects is an empty tuple; pass at least one array.")
        read = cls(tuple(_subsystem(array, isinstance(effects, tuple)) for array in given))
        what = f"A measurement of {read.size} outcomes{read.hint}"
        require_memory(what, _BYTES_PER_OUTCOME * read.size)
        return read

    @property
    def hint(self) -> str:
        """For an error that a misread tuple can cause."""
        if len(self.subsystems) == 1:
            return ""
        return " (a tuple stands for subsystems; for one system's effects, pass a list)"

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of each subsystem's effects."""
        return tuple(map(len, self.subsystems))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dim(self) -> int:
        return math.prod(array.shape[1] for array in self.subsystems)

    @property
    def sees_phases(self) -> bool:
        return any(np.imag(array).any() for array in self.subsystems)

    @cached_property
    def n_independent(self) -> int:
        """The dimension of their span. Those of a large subsystem are taken to be generic."""
        return math.prod(map(_span, self.subsystems))

    def operator(self, is_complex: bool = True) -> RankOneOperator | TensorOperator:
        """On Hermitian matrices, or else on real symmetric ones."""
        first, *others = self.subsystems
        if not others and first.ndim == _KETS_NDIM:
            return RankOneOperator(first.conj(), is_complex)
        return TensorOperator(tuple(map(_as_stack, self.subsystems)), is_complex)

    def require_positive(self) -> None:
        for stack in (array for array in self.subsystems if array.ndim == _STACK_NDIM):
            eigenvalues = np.linalg.eigvalsh(stack)
            is_negative = eigenvalues[:, 0] < -_NEGATIVE * np.abs(eigenvalues).max(axis=1)
            if is_negative.any():
                raise InputError(
                    f"Effect {is_negative.argmax()} has a negative eigenvalue, so it gives no "
                    "probability. For expectations of Pauli matrices, use fit."
                )


def _subsystem(effects: ArrayLike, is_in_tuple: bool) -> Array:
    if is_in_tuple and np.ndim(effects) < _KETS_NDIM:
        raise InputError(
            "A tuple of effects holds one array for each subsystem. Pass the kets or matrices of "
            "one system as a list or an array."
        )
    array = as_array("effects", effects, (_KETS_NDIM, _STACK_NDIM), complex_ok=True)
    if array.ndim == _KETS_NDIM:
        return array.copy()
    return as_hermitian("effects", array, ndim=_STACK_NDIM)


def _as_stack(array: Array) -> Array:
    """A ket k stands for the matrix k kᴴ."""
    return array if array.ndim == _STACK_NDIM else array[:, :, None] * array[:, None, :].conj()


def _span(array: Array) -> int:
    n_entries = array.shape[1] ** 2
    if len(array) * n_entries * min(len(array), n_entries) > _MAX_RANK_WORK:
        return min(len(array), n_entries)
    return int(np.linalg.matrix_rank(_as_stack(array).reshape(len(array), -1), rtol=_NEGATIVE))
