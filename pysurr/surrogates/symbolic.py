"""A surrogate's equations as CasADi expressions, and what can be read from them."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import casadi
import numpy as np

from cosim.errors import InputError
from pysurr.surrogates.backends import casadi_backend
from pysurr.surrogates.definition import Surrogate, starts


@dataclass(frozen=True, eq=False)
class Symbolic:
    """Columns of expressions in the state `x` and the knowns `v`, which are the inputs followed by the parameters."""

    surrogate: Surrogate
    x: Any
    v: Any
    start: Any
    evolve: Any
    outputs: Any

    @cached_property
    def default_start(self) -> np.ndarray:
        """The start state when all inputs and parameters have their start values."""
        knowns = starts(self.surrogate.inputs + self.surrogate.parameters)
        return casadi.Function("start", [self.v], [self.start])(knowns).full().ravel()

    @cached_property
    def affine(self) -> np.ndarray | None:
        """The matrix M of dx/dt = M [x; v; 1], if the surrogate is continuous and there is a constant one."""
        variables = casadi.vertcat(self.x, self.v)
        if not self.surrogate.continuous or not casadi.is_linear(self.evolve, variables):
            return None
        # A relay is linear wherever it has a slope, so the operations must be looked at as well.
        function = casadi.Function("evolve", [variables], [self.evolve]).expand()
        if any(function.instruction_id(at) not in _AFFINE_OPERATIONS for at in range(function.n_instructions())):
            return None
        matrices = trace(self.surrogate, casadi.MX)  # far quicker to differentiate
        variables = casadi.vertcat(matrices.x, matrices.v)
        slope = casadi.jacobian(matrices.evolve, variables)
        return casadi.Function("affine", [variables], [casadi.horzcat(slope, matrices.evolve)])(0).full()

    @cached_property
    def shortest_increment(self) -> tuple[np.ndarray, int] | None:
        """For an affine surrogate: the matrix that maps [x; v; 1] to the change of x over a time so short that
        Euler's method is exact to rounding, and how often that time must be doubled to make one step."""
        states = self.x.numel()
        if not states or self.affine is None:
            return None
        per_step = self.affine * self.surrogate.step
        doublings = 53 + int(np.ceil(np.log2(max(1.0, np.abs(per_step[:, :states]).sum(axis=0).max()))))
        return np.ldexp(per_step, -doublings), doublings

    def runge_kutta(self, h: Any) -> Any:
        """The state after one classical Runge-Kutta step of length `h`, with the knowns held."""
        derivative = casadi.Function("derivative", [self.x, self.v], [self.evolve])
        k1 = derivative(self.x, self.v)
        k2 = derivative(self.x + h / 2 * k1, self.v)
        k3 = derivative(self.x + h / 2 * k2, self.v)
        k4 = derivative(self.x + h * k3, self.v)
        return self.x + h / 6 * (k1 + 2 * (k2 + k3) + k4)


_AFFINE_OPERATIONS = {
    getattr(casadi, f"OP_{name}") for name in ("INPUT", "OUTPUT", "CONST", "ADD", "SUB", "MUL", "DIV", "NEG", "TWICE")
}


@lru_cache(maxsize=4)
def trace(surrogate: Surrogate, kind: Any = casadi.SX) -> Symbolic:
    """Run the equations on symbols: SX for scalar operations, from which zero weights vanish, or MX for matrices."""
    xp = casadi_backend()
    equations = surrogate.equations
    m = surrogate.model(**{name: _constant(array) for name, array in surrogate.arrays.items()})
    v = kind.sym("v", len(surrogate.inputs) + len(surrogate.parameters))
    u, p = casadi.vertsplit(v, [0, len(surrogate.inputs), v.numel()])

    def column(expression: Any, rows: int) -> Any:
        if expression.numel() != rows:
            raise ValueError(f"{expression.numel()} values where {rows} are needed")
        return casadi.densify(casadi.reshape(kind(expression), rows, 1))

    try:
        start = equations.start(xp, m, u, p)
        x = kind.sym("x", start.numel())
        evolve = column(equations.evolve(xp, m, x, u, p), x.numel())
        outputs = column(equations.outputs(xp, m, x, u, p), len(surrogate.outputs))
    except (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        cause = str(error).strip().rpartition("\n")[2]
        raise InputError(
            f"The arrays and settings of '{surrogate.name}' do not fit its ports and the {surrogate.family} "
            f"family ({cause}). Fit it again."
        ) from error
    if any(port.type != "Float64" for port in surrogate.outputs):
        rows = zip(casadi.vertsplit(outputs), surrogate.outputs, strict=True)
        outputs = casadi.vertcat(*(_rounded(y, port.type) for y, port in rows))
    return Symbolic(surrogate, x, v, column(start, x.numel()), evolve, outputs)


def dependencies(expressions: Any, variables: Any) -> list[list[int]]:
    """For each SX expression, the indices of the variables that it depends on."""
    pattern = casadi.jacobian_sparsity(expressions, variables)
    found: list[list[int]] = [[] for _ in range(expressions.numel())]
    for row, index in zip(*pattern.get_triplet(), strict=True):
        found[row].append(index)
    return found


def operation_count(*expressions: Any) -> int:
    return casadi.n_nodes(casadi.cse(casadi.vertcat(*expressions)))


def _constant(array: np.ndarray) -> Any:
    return casadi.DM(array) if array.size else casadi.DM(*array.shape)


def _rounded(y: Any, type_name: str) -> Any:
    return y if type_name == "Float64" else y >= 0.5 if type_name == "Boolean" else casadi.floor(y + 0.5)
