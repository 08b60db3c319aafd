"""An FMU in a child process, evaluated a batch of points at a time."""

import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np

from cosim.errors import RunError
from cosim.files import PathLike
from cosim.fmu.batched.host import Host, Points, Response
from cosim.fmu.description import Variable, shown_name
from cosim.fmu.member import Setup
from cosim.fmu.values import parse_value
from cosim.hil.devices import refuse_adapters
from cosim.process import Process, ProcessDied
from cosim.system.names import Names, Port
from cosim.system.setups import choose_solver, named_setups
from cosim.system.system import Component, Settings, System, Value

SOLVER_TOLERANCE = 1e-8
SECONDS_PER_ROW = 0.05
"""A batch that takes this much longer than the master's timeout counts as hung."""


def names_of(fmu: PathLike, values: Mapping[str, Value]) -> Names:
    """An FMU's variables, with `values` checked against them."""
    refuse_adapters([Path(fmu)])
    return named_setups(System().add("", fmu, values))


class BatchedModel:
    """Runs as Model Exchange where the FMU offers that; in co-simulation it has no states and only runs freely.

    Smooth inputs are polynomials between rows, held ones change at the rows, and the rest keep their start values.
    """

    def __init__(
        self,
        fmu: PathLike,
        values: Mapping[str, Value],
        smooth: Sequence[Port],
        held: Sequence[Port],
        outputs: Sequence[Port],
    ) -> None:
        self._fmu, self._values = Path(fmu).absolute(), dict(values)
        names = names_of(fmu, values)
        description = names.setups[0].description
        self.has_equations = description.model_exchange is not None and description.fmi > 1
        self.setup = self._setup({})
        states = [description.variables[name] for name in description.states] if self.has_equations else []
        ports = [port for state in states for port in names.elements(0, state)]
        self.states = [replace(port, name=shown_name(port.name)) for port in ports]
        self.has_events = bool(description.event_indicators)
        self._smooth, self._held, self._outputs = (_Columns(self.setup, ports) for ports in (smooth, held, outputs))
        self._process: Process | None = None
        self._instances = 0
        self._untouched = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        if self._process:
            self._process.close()
        self._process, self._instances, self._untouched = None, 0, False

    def run(
        self, points: Points, start_state: np.ndarray | None = None, values: Mapping[str, Value] | None = None
    ) -> Response:
        """Move from each row to the next. `values` hold for this call only."""
        return self._evaluate(self._setup(values) if values else self.setup, points, start_state, True, None)

    def differentiate(self, points: Points, differences: np.ndarray) -> Response:
        """Derivatives and Jacobians, by central `differences` in the states and then the smooth inputs."""
        n, smooth = len(self.states), self._smooth
        steps = np.concatenate([differences[:n], smooth.spread(differences[None, n:], fill=1e-6)[0]])
        response = self._evaluate(None if self._untouched else self.setup, points, None, False, steps)
        self._untouched = not self.has_events and not points.held.size
        rows, columns = (np.r_[:n, n + each.places] for each in (self._outputs, smooth))
        return replace(response, jacobians=response.jacobians[:, rows[:, None], columns])

    def _setup(self, values: Mapping[str, Value]) -> Setup:
        setup = names_of(self._fmu, {**self._values, **values}).setups[0]
        component = Component(self._fmu)
        if self.has_equations:
            tolerance = min(SOLVER_TOLERANCE, setup.description.experiment.tolerance or 1)
            component = replace(component, mode="model-exchange", solver_tolerance=tolerance)
        return choose_solver(setup, component, driven=True)

    def _evaluate(
        self,
        setup: Setup | None,
        points: Points,
        start_state: np.ndarray | None,
        integrate: bool,
        differences: np.ndarray | None,
    ) -> Response:
        if setup and self._instances >= self.setup.description.instances_per_process:
            self.close()
        if not self._process:
            variables = (each.variables for each in (self._smooth, self._held, self._outputs))
            self._process = Process(f"{Host.__module__}:Host", self.setup, *variables)
            self._process.call("compile")
        process = self._process
        self._instances += setup is not None
        self._untouched = False
        pieces = self._smooth.spread(points.pieces, fill=0.0)
        pieces[:, :, 0] = self._smooth.spread(points.pieces[:, :, 0])
        whole = replace(points, pieces=pieces, held=self._held.cells(points.held))

        patience, began = Settings.timeout + SECONDS_PER_ROW * len(points.time), time.monotonic()
        watchdog = threading.Timer(patience, process.kill)
        watchdog.start()
        try:
            response: Response = process.call(
                "evaluate", setup and setup.values, whole, start_state, integrate, differences
            )
        except RunError as error:
            message = str(error)
            if isinstance(error, ProcessDied):
                cause = f"hung for {patience:.0f} s" if time.monotonic() - began >= patience else message
                message = f"'{self.setup.label}' {cause}."
                process.kill()
                self.close()
            log = "".join(f"\n  {line}" for line in list(process.log))
            raise RunError(f"{message}\nLast log lines:{log}" if log else message) from None
        finally:
            watchdog.cancel()
        return replace(response, outputs=response.outputs[:, self._outputs.places])


class _Columns:
    """FMI sets and gets whole arrays, where the caller may mean only some of their elements."""

    def __init__(self, setup: Setup, ports: Sequence[Port]) -> None:
        self._setup = setup
        self.variables = list({port.key: port.variable for port in ports}.values())
        self._owners = [variable for variable in self.variables for _ in range(setup.size(variable))]
        self.places = np.array([self._owners.index(port.variable) + port.element for port in ports], int)

    def spread(self, given: np.ndarray, fill: float | None = None) -> np.ndarray:
        """Widen axis 1 to all elements, the others having `fill` or their start values."""
        whole = np.zeros((len(given), len(self._owners), *given.shape[2:]))
        whole[:] = [value for each in self.variables for value in start_of(self._setup, each)] if fill is None else fill
        whole[:, self.places] = given
        return whole

    def cells(self, given: np.ndarray) -> np.ndarray:
        whole = self.spread(given)
        return np.where([owner.is_real for owner in self._owners], whole.view("i8"), whole.round().astype("i8"))


def start_of(setup: Setup, variable: Variable) -> list[float]:
    """The start values of a numeric variable's elements."""
    given = setup.values.get(variable.name)
    return list(map(float, given or parse_value(variable, variable.start or "0", setup.size(variable), variable.name)))
