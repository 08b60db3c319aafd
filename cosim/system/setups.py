"""Decides how each FMU of a system is run, and checks the values that it starts with."""

from dataclasses import replace
from typing import Any, get_args

from cosim.errors import InputError, unknown_name
from cosim.fmu.binaries import HOST_PLATFORMS
from cosim.fmu.describe import describe
from cosim.fmu.description import Description
from cosim.fmu.member import Setup
from cosim.fmu.toolchain import package_folder
from cosim.fmu.values import Scalar, parse_value
from cosim.system.names import Names, Port
from cosim.system.system import Component, Mode, Solver, System, Value

MAX_INSTANCES = 10_000


def check_choice(what: str, value: str, choices: Any) -> None:
    if value not in get_args(choices):
        raise unknown_name(what, value, get_args(choices))


def named_setups(system: System) -> Names:
    """The system's FMUs with their start values; `choose_solver` completes each once its inputs are known."""
    if not 0 < len(system.components) <= MAX_INSTANCES:
        raise InputError(f"A system needs from 1 to {MAX_INSTANCES} FMUs, and this one has {len(system.components)}.")
    setups: dict[str, Setup] = {}
    values: list[dict[str, list[Scalar]]] = []
    single_instances = set()
    for name, component in system.components.items():
        description = describe(component.fmu)
        repeated = description.token in single_instances
        if description.instances_per_process == 1:
            single_instances.add(description.token)
        values.append({})
        setups[name] = Setup(name or component.fmu.stem, description, values[-1], component.isolated or repeated)
    names = Names(setups, system.connectors)
    # Structural parameters come first, since they size the arrays.
    for name in sorted(system.values, key=lambda name: not _is_structural(names, name)):
        ports = names.ports(name)
        _check_settable(ports[0])
        member, variable = ports[0].key
        size = names.setups[member].size(ports[0].variable)
        given = checked_value(ports, system.values[name])
        if len(ports) < size:
            whole = values[member].get(variable) or parse_value(ports[0].variable, ports[0].variable.start, size, name)
            given = [*whole[: ports[0].element], *given, *whole[ports[0].element + 1 :]]
        values[member][names.setups[member].description.start_name(variable)] = given
    return names


def _is_structural(names: Names, name: str) -> bool:
    return not name.endswith("]") and names.ports(name)[0].variable.causality == "structuralParameter"


def _check_settable(port: Port) -> None:
    variable = port.variable
    if variable.is_settable:
        return
    if variable.causality in ("calculatedParameter", "parameter") or variable.variability == "constant":
        raise InputError(
            f"'{port.name}' cannot be set: it follows from other parameters, or shapes the model and was fixed when "
            "the FMU was built. Set the parameters that it follows from, or build the FMU again with another value."
        )
    raise InputError(f"'{port.name}' cannot be set: the FMU computes it. Set a parameter, an input or a start value.")


def checked_value(ports: list[Port], value: Value) -> list[Scalar]:
    variable, name = ports[0].variable, ports[0].name
    parsed = parse_value(variable, value, len(ports), name)
    for item in parsed:
        if isinstance(item, str):
            continue
        if variable.minimum is not None and item < variable.minimum:
            raise InputError(f"'{name}' must be at least {variable.minimum:g}, so {item} does not fit.")
        if variable.maximum is not None and item > variable.maximum:
            raise InputError(f"'{name}' must be at most {variable.maximum:g}, so {item} does not fit.")
    return parsed


def choose_solver(setup: Setup, component: Component, driven: bool) -> Setup:
    check_choice("mode", component.mode, Mode)
    check_choice("solver", component.solver, Solver)
    for option in ("solver_step", "solver_tolerance"):
        if (value := getattr(component, option)) is not None and not value > 0:
            raise InputError(f"The {option} of '{setup.label}' must be above 0, not {value}.")
    setup = replace(
        setup, solver_step=component.solver_step, solver_tolerance=component.solver_tolerance, driven=driven
    )
    if not _runs_as_model_exchange(setup.description, component):
        return setup
    if component.solver == "cvode" and not _has_cvode():
        raise InputError("FMPy has no CVODE for this machine. Use the solver 'radau'.")
    if component.solver != "auto":
        return replace(setup, solver=component.solver)
    if setup.description.solver:
        method, step = setup.description.solver
        return replace(setup, solver="euler" if method == "euler" else "rk4", solver_step=component.solver_step or step)
    return replace(setup, solver="radau" if driven or not _has_cvode() else "cvode")


def _has_cvode() -> bool:
    return (package_folder("fmpy") / "sundials" / HOST_PLATFORMS[0]).is_dir()


def _runs_as_model_exchange(description: Description, component: Component) -> bool:
    integrable = description.model_exchange is not None and description.fmi > 1
    if not integrable and not description.co_simulation:
        offer = "scheduled execution" if description.scheduled_execution else "FMI 1 Model Exchange"
        raise InputError(
            f"{description.path} offers only {offer}, which is not supported. Export it for co-simulation."
        )
    if component.mode == "co-simulation":
        if not description.co_simulation:
            raise InputError(f"{description.path} does not offer co-simulation. Use the mode 'model-exchange'.")
        if component.solver != "auto":
            raise InputError(f"In co-simulation {description.path} uses its own solver. Leave out the solver or mode.")
        return False
    if component.mode == "model-exchange" or component.solver != "auto":
        if not integrable:
            raise InputError(f"{description.path} does not offer FMI 2 or 3 Model Exchange. Leave out mode and solver.")
        return True
    # OpenModelica's co-simulation is one Euler step by default, and never locates state events.
    return integrable and (description.from_openmodelica or not description.co_simulation)
