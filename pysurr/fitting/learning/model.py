"""A family's equations with the numbers that training may change."""

from dataclasses import dataclass, replace
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Model:
    equations: ModuleType
    settings: dict[str, Any]
    arrays: dict[str, np.ndarray]
    free: dict[str, np.ndarray]
    """Masks of the trained weights. The equations must use such an array only as `m.array @ features`, and at most
    once in `evolve` or once in `outputs`."""

    @property
    def order(self) -> int:
        return len(self.arrays["x0"])

    @property
    def weights(self) -> np.ndarray:
        return self.flat(self.arrays)

    def flat(self, arrays: dict[str, np.ndarray]) -> np.ndarray:
        """The free entries of arrays shaped like the model's, in the order of `weights`."""
        return np.concatenate([arrays[name][mask] for name, mask in self.free.items()])

    def with_weights(self, weights: np.ndarray) -> "Model":
        arrays, first = {}, 0
        for name, mask in self.free.items():
            count = int(mask.sum())
            arrays[name] = self.arrays[name].copy()
            arrays[name][mask] = weights[first : first + count]
            first += count
        return self.with_arrays(**arrays)

    def with_arrays(self, **arrays: np.ndarray) -> "Model":
        return replace(self, arrays=self.arrays | arrays)

    def tick(self, xp: Any, arrays: dict[str, Any], x: Any, drive: Any, inputs: int) -> tuple[Any, Any]:
        """The next state and the outputs, for columns of `Records.drive`."""
        m = SimpleNamespace(**self.settings, **arrays)
        held, now, p = drive[:inputs, :], drive[inputs : 2 * inputs, :], drive[2 * inputs :, :]
        return self.equations.evolve(xp, m, x, held, p), self.equations.outputs(xp, m, x, now, p)
