"""The `xp` of a family's equations. NumPy is its own; these give torch and CasADi the same names and meanings:

tanh exp log sqrt abs sign sin cos arctan    minimum maximum clip where    vstack zeros_like ones_like
sum(a, axis=0, keepdims=True)
"""

from functools import cache
from types import SimpleNamespace
from typing import Any

_ELEMENTWISE = ("tanh", "exp", "log", "sqrt", "sign", "sin", "cos", "arctan")


@cache
def torch_backend() -> SimpleNamespace:
    import torch

    def of_two(function: Any) -> Any:
        """torch refuses a plain number where NumPy takes one."""

        def call(a: Any, b: Any) -> Any:
            like = a if torch.is_tensor(a) else b
            return function(*(torch.as_tensor(value, dtype=like.dtype) for value in (a, b)))

        return call

    minimum, maximum = of_two(torch.minimum), of_two(torch.maximum)
    same = (*_ELEMENTWISE, "abs", "where", "vstack", "zeros_like", "ones_like", "sum")
    return SimpleNamespace(
        **{name: getattr(torch, name) for name in same},
        minimum=minimum,
        maximum=maximum,
        clip=lambda a, low, high: minimum(maximum(a, low), high),
    )


@cache
def casadi_backend() -> SimpleNamespace:
    import casadi

    return SimpleNamespace(
        **{name: getattr(casadi, name) for name in _ELEMENTWISE},
        abs=casadi.fabs,
        minimum=casadi.fmin,
        maximum=casadi.fmax,
        clip=lambda a, low, high: casadi.fmin(casadi.fmax(a, low), high),
        where=casadi.if_else,
        vstack=lambda blocks: casadi.vertcat(*(block for block in blocks if block.numel())),
        zeros_like=lambda a: casadi.DM.zeros(a.shape),
        ones_like=lambda a: casadi.DM.ones(a.shape),
        sum=lambda a, axis, keepdims: casadi.sum1(a),
    )
