"""Puts fitted laws into a Modelica machine in place of its hydraulics, and makes one surrogate of the whole."""

import math
import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import casadi
import numpy as np

from cosim.errors import InputError, unknown_name
from cosim.files import PathLike, Scratch, replacing, writable
from cosim.fmu.description import Unit
from cosim.progress import Progress, silent
from cosim.system.units import conversion
from pysurr.exporters.export import export
from pysurr.exporters.layout import Layout
from pysurr.exporters.modelica import modelica_block
from pysurr.fitting.hydraulic.flat import FlatModel
from pysurr.fitting.hydraulic.graph import graph_settings
from pysurr.fitting.hydraulic.laws import LAWS, ORIGINAL_PARAMETERS, coefficients_of
from pysurr.modelica.omc import quoted
from pysurr.modelica.request import request
from pysurr.surrogates import storage
from pysurr.surrogates.definition import Port, Surrogate, names, starts
from pysurr.surrogates.symbolic import trace

_STABLE_REACH = 1.4
"""Of the fastest mode in one step: half of what the Runge-Kutta method bears, since other poses may be stiffer."""

_COMPONENT = """\
model {name} "{name} as a force law"
  extends PySurr.Actuators.ForceLaw;
{block}
  parameter Real F0(unit = "N", fixed = false, start = 0) "The thrust that holds the start pose";
  Law law(u = {command}, s = s, ds = v, F0 = F0);
equation
  F = law.F;
end {name};
"""
_MACHINE = """\
model {name} {description}
{components}{outputs}
  extends {model}({changes});
  annotation(experiment(StopTime = {duration!r}, Interval = {step!r}));
end {name};
"""


@dataclass(frozen=True, eq=False, repr=False)
class Machine:
    surrogate: Surrogate
    """With the machine's inputs, outputs and top-level parameters, ready for `export`."""
    modelica: str
    """The same machine as a Modelica model of the surrogate's name."""

    def __repr__(self) -> str:
        lines = [f"{self.surrogate.description}, at a step of {self.surrogate.step:g} s."]
        lines += [
            f"{port.name} is fixed at {port.start:g}, since the laws cannot follow it."
            for port in self.surrogate.parameters
            if port.minimum == port.maximum == port.start
        ]
        return "\n".join(lines)


def compose(
    source: PathLike,
    laws: Mapping[str, PathLike | Surrogate],
    *,
    model: str | None = None,
    library: PathLike | Iterable[PathLike] = (),
    values: Mapping[str, float | str] | None = None,
    record: Sequence[str] = (),
    duration: float = 10.0,
    name: str | None = None,
    output: PathLike | None = None,
    progress: Progress = silent,
) -> Machine:
    """`source`, `model`, `library` and `values` are as for `build`. `laws` maps the machine's replaceable actuators,
    which extend PySurr.Actuators.Actuator, to the fitted laws or their FMUs. `record` makes further variables
    outputs, named as `output_name` says. `duration` is the stop time to suggest.

    With `output`, the FMU for this machine is written there, and the Modelica model beside it under the model's name.
    """
    wanted = request(source, model, library, values or {})
    model = wanted.model or FlatModel(source, library=library, progress=progress).model
    name = name or f"{wanted.name or model.rsplit('.', 1)[-1]}_surrogate"
    for identifier in (name, *laws):
        if not re.fullmatch(r"[A-Za-z_]\w*", identifier, re.ASCII):
            raise InputError(f"'{identifier}' is not a plain Modelica name. Use letters, digits and underscores.")
    for variable in record:
        if not re.fullmatch(r"[A-Za-z_]\w*(\[[\d,]+\])?(\.[A-Za-z_]\w*(\[[\d,]+\])?)+", variable, re.ASCII):
            raise InputError(f"Cannot record '{variable}'. Name a variable of a component, such as lift.F.")
    if not laws:
        raise InputError("Give at least one of the machine's actuators with the law that is to replace it.")
    if output is not None:
        read = [*wanted.modelica_files(), *(law for law in laws.values() if not isinstance(law, Surrogate))]
        text_file = writable(writable(output, *read).with_name(f"{name}.mo"), *read)
    fitted = {part: law if isinstance(law, Surrogate) else storage.load(law) for part, law in laws.items()}
    for law in fitted.values():
        if law.family not in LAWS:
            raise InputError(f"'{law.name}' is of the {law.family} family. Fit it with --family {' or '.join(LAWS)}.")
    changes = {key: f"{key} = {text}" for key, text in wanted.values}
    lengths = {part: f"{part}.s" for part in fitted}
    summary = f"{wanted.name or model} with a force law for {' and '.join(fitted)}"

    libraries = (wanted.source, *wanted.libraries, *wanted.search_path[:-1])
    progress("Reading the machine", None)
    original = _original(f"{model}({', '.join(changes.values())})", libraries, wanted.fingerprint())
    actuators = (
        [each.removesuffix(".F") for each in original.description.variables if each.endswith(".F")] if original else []
    )
    if actuators and (stray := [part for part in fitted if part not in actuators]):
        raise unknown_name("actuator", stray[0], [each for each in actuators if "." not in each], model)

    def commands_in(machine: FlatModel | None) -> dict[str, str]:
        units = {part: machine.unit_of(f"{part}.u") for part in fitted} if machine else {}
        return {part: _command(part, law, units.get(part)) for part, law in fitted.items()}

    def text(step: float, recorded: Iterable[str]) -> str:
        return _MACHINE.format(
            name=name,
            description=quoted(f"{summary} [solver=rk4 step={step!r}]"),
            components=textwrap.indent(
                "".join(_component(part, fitted[part], commands[part]) for part in fitted), "  "
            ),
            outputs="".join(f"  output Real {output_name(variable)} = {variable};\n" for variable in recorded),
            model=model,
            changes=", ".join([*(f"redeclare {part}_law {part}" for part in fitted), *changes.values()]),
            duration=float(duration),
            step=step,
        )

    longest = min(law.step for law in fitted.values())
    recorded, commands = list(dict.fromkeys([*record, *lengths.values()])), commands_in(original)
    flat = _flattened(name, text(longest, recorded), libraries, progress)
    if not original and commands != commands_in(flat):
        commands = commands_in(flat)
        flat = _flattened(name, text(longest, recorded), libraries, progress)
    # Such a parameter would change the rest of the machine, and leave the laws as they were fitted.
    shared = {each for part in fitted for each in original.parameters_behind(part)} if original else set()
    surrogate = flat.surrogate(step=longest, fixed=shared)
    fixed = {
        port.name: _fitted_value(port, fitted, port.name in changes)
        for port in surrogate.parameters
        if port.minimum == port.maximum == port.start and flat.description.variables[port.name].is_real
    }
    if any(fixed.get(port.name, port.start) != port.start for port in surrogate.parameters):
        surrogate = flat.surrogate(fixed, longest, shared)
    changes |= {key: f"{key}(min = {value!r}, max = {value!r}) = {value!r}" for key, value in fixed.items()}
    _check_strokes(surrogate, fitted)
    surrogate = _without_outputs(surrogate, [output_name(each) for each in lengths.values() if each not in record])
    step = longest / max(1, math.ceil(longest * _fastest_rate(surrogate) / _STABLE_REACH))
    provenance = {"machine": model} | {part: law.provenance for part, law in fitted.items()}
    machine = Machine(replace(surrogate, step=step, description=summary, provenance=provenance), text(step, record))
    if output is not None:
        with replacing(text_file) as draft:
            draft.write_text(machine.modelica, encoding="utf-8")
            export(machine.surrogate, output, platforms=["host"], progress=progress)
    return machine


def output_name(variable: str) -> str:
    """`lift.F` becomes `lift_F`, and `boom.r[1]` becomes `boom_r_1`."""
    return re.sub(r"\W+", "_", variable).rstrip("_")


def _flattened(name: str, text: str, libraries: Sequence[Path], progress: Progress = silent) -> FlatModel:
    with Scratch() as scratch:
        (file := scratch / f"{name}.mo").write_text(text, encoding="utf-8")
        return FlatModel(file, model=name, library=libraries, progress=progress)


@lru_cache(maxsize=2)
def _original(base: str, libraries: tuple[Path, ...], fingerprint: str) -> FlatModel | None:
    """The machine with its own actuators; None if it does not stand without the laws."""
    try:
        return _flattened("pysurr_original", f"model pysurr_original extends {base}; end pysurr_original;", libraries)
    except InputError:
        return None


def _command(part: str, law: Surrogate, unit: Unit | None) -> str:
    """The actuator's command, which is in that `unit`, in the law's."""
    try:
        gain, offset = conversion(unit, law.inputs[0].unit)
    except InputError as error:
        raise InputError(
            f"The command of '{part}' does not suit {law.name}. {error} "
            "Fit the law to an actuator that is commanded as the machine's is."
        ) from None
    return "u" if (gain, offset) == (1, 0) else f"{gain!r}*u + ({offset!r})"


def _component(part: str, law: Surrogate, command: str) -> str:
    """The law's Modelica block with plain ports in SI units, between the two flanges of an actuator."""
    starting = starts(law.inputs + law.parameters)[:4, 0] * np.r_[1, law.arrays["si"][1:, 0]]
    plain = replace(
        law,
        inputs=tuple(
            Port(port, start=float(start)) for port, start in zip(("u", "s", "ds", "F0"), starting, strict=True)
        ),
        outputs=(Port("F"),),
        parameters=coefficients_of(law),
        arrays=law.arrays | {"si": np.r_[law.arrays["si"][0], 1, 1, 1], "newtons": np.array(1)},
        envelope={},
    )
    block = textwrap.indent(modelica_block(Layout(plain), "Law"), "  ")
    return _COMPONENT.format(name=f"{part}_law", block=block, command=command)


def _fitted_value(port: Port, laws: Mapping[str, Surrogate], given: bool) -> float:
    """Of a parameter that reached the replaced actuators: what their originals' parameter of that name was."""
    known = {part: law.provenance.get(ORIGINAL_PARAMETERS, {}).get(port.name) for part, law in laws.items()}
    known = {part: value for part, value in known.items() if value is not None}
    found = {*known.values(), *([port.start] if given or not known else [])}
    if len(found) > 1:
        listed = " and ".join(f"{value:g} in '{part}'" for part, value in known.items())
        raise InputError(
            f"The laws were fitted with {port.name} at {listed}, so the machine cannot have "
            f"{f'{port.name} = {port.start:g}' if given else 'one value of it'}. Fit them with --set {port.name}=VALUE."
        )
    return float(found.pop())


def _check_strokes(surrogate: Surrogate, laws: Mapping[str, Surrogate]) -> None:
    traced = trace(surrogate)
    outputs = casadi.Function("outputs", [traced.x, traced.v], [traced.outputs])
    values = outputs(traced.default_start, starts(surrogate.inputs + surrogate.parameters)).full().ravel()
    at_start = dict(zip(names(surrogate.outputs), values, strict=True))
    for part, law in laws.items():
        length, (low, high) = at_start[output_name(f"{part}.s")], law.arrays["ends"].ravel()
        if abs(length - (low + high) / 2) > 0.501 * (high - low):
            raise InputError(
                f"'{part}' starts {length:.4g} m long, outside the stroke of {low:g} to {high:g} m that {law.name} was "
                "fitted for. Check that each law is in its place, and that its length is measured from pin to pin."
            )


def _without_outputs(surrogate: Surrogate, unwanted: Sequence[str]) -> Surrogate:
    traced = trace(surrogate)
    kept = [at for at, port in enumerate(surrogate.outputs) if port.name not in unwanted]
    columns = {name: getattr(traced, name) for name in surrogate.settings} | {"outputs": traced.outputs[kept]}
    outputs = tuple(surrogate.outputs[at] for at in kept)
    return replace(surrogate, settings=graph_settings(traced.x, traced.v, **columns), outputs=outputs)


def _fastest_rate(surrogate: Surrogate) -> float:
    """Of the machine at its start."""
    traced = trace(surrogate)
    slopes = casadi.Function("slopes", [traced.x, traced.v], [casadi.jacobian(traced.evolve, traced.x)])
    matrix = slopes(traced.default_start, starts(surrogate.inputs + surrogate.parameters)).full()
    if not np.isfinite(matrix).all() or not np.isfinite(traced.default_start).all():
        raise InputError(
            f"{surrogate.name} cannot start. Check the start pose, and that the laws are for this machine."
        )
    return float(np.abs(np.linalg.eigvals(matrix)).max())
