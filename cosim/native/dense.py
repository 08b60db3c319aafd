"""Dense linear algebra on raw pointers, real or complex. Matrices are stored by column."""

from typing import Any

from cosim.native.language import compiled


@compiled
def copy(source: Any, target: Any, count: int) -> None:
    for i in range(count):
        target[i] = source[i]


@compiled
def _size(value: complex) -> float:
    return abs(value.real) + abs(value.imag)


@compiled
def factorise(matrix: Any, pivots: Any, n: int) -> bool:
    """LU in place with partial pivoting, the diagonal stored inverted. False if the matrix is singular."""
    for k in range(n):
        column = k * n
        pivot = k
        for i in range(k + 1, n):
            if _size(matrix[column + i]) > _size(matrix[column + pivot]):
                pivot = i
        pivots[k] = pivot
        diagonal = matrix[column + pivot]
        size = _size(diagonal)
        if not size > 0:
            return False
        for j in range(n):
            matrix[j * n + k], matrix[j * n + pivot] = matrix[j * n + pivot], matrix[j * n + k]
        # Written out, since Numba's complex division may raise.
        unit = diagonal * (1 / size)
        inverse = unit.conjugate() * (1 / (size * (unit.real**2 + unit.imag**2)))
        matrix[column + k] = inverse
        for i in range(k + 1, n):
            matrix[column + i] *= inverse
        for j in range(k + 1, n):
            factor = matrix[j * n + k]
            if factor != 0:
                for i in range(k + 1, n):
                    matrix[j * n + i] -= factor * matrix[column + i]
    return True


@compiled
def solve(factors: Any, pivots: Any, vector: Any, n: int) -> None:
    """Replace `vector` by the solution, given the result of `factorise`."""
    for k in range(n):
        vector[k], vector[pivots[k]] = vector[pivots[k]], vector[k]
    for k in range(n):
        known = vector[k]
        for i in range(k + 1, n):
            vector[i] -= known * factors[k * n + i]
    for done in range(n):
        k = n - 1 - done
        known = vector[k] * factors[k * n + k]
        vector[k] = known
        for i in range(k):
            vector[i] -= known * factors[k * n + i]
