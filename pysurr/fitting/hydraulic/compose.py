"""Puts fitted laws into a Modelica machine in place of its hydraulics, and makes one surrogate of the whole."""

import math
import re
import tempfile
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import casadi
import numpy as np

from cosim.errors import InputError
from cosim.files import PathLike, replacing, writable
from cosim.progress import Progress, silent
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
  Law law(u = u, s = s, ds = v, F0 = F0);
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


@dataclass(frozen=True, eq=False)
class Machine:
    surrogate: Surrogate
    """With the machine's inputs, outputs and top-level parameters, ready for `export`."""
    modelica: str
    """The same machine as a Modelica model of the surrogate's name."""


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
    if wanted.model is None:
        raise InputError(f"Name the machine's class in {source} with `model`.")
    name = name or f"{wanted.name or wanted.model.rsplit('.', 1)[-1]}_surrogate"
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
    components = "".join(_component(f"{part}_law", law) for part, law in fitted.items())
    changes = {key: f"{key} = {text}" for key, text in wanted.values}
    lengths = {part: f"{part}.s" for part in fitted}
    summary = f"{wanted.name or wanted.model} with a force law for {' and '.join(fitted)}"

    def text(step: float, recorded: Iterable[str]) -> str:
        return _MACHINE.format(
            name=name,
            description=quoted(f"{summary} [solver=rk4 step={step!r}]"),
            components=textwrap.indent(components, "  "),
            outputs="".join(f"  output Real {output_name(variable)} = {variable};\n" for variable in recorded),
            model=wanted.model,
            changes=", ".join([*(f"redeclare {part}_law {part}" for part in fitted), *changes.values()]),
            duration=float(duration),
            step=step,
        )

    longest = min(law.step for law in fitted.values())
    with tempfile.TemporaryDirectory(prefix="pysurr-") as scratch:
        (file := Path(scratch, f"{name}.mo")).write_text(
            text(longest, dict.fromkeys([*record, *lengths.values()])), encoding="utf-8"
        )
        libraries = [wanted.source, *wanted.libraries, *wanted.search_path[:-1]]
        flat = FlatModel(file, model=name, library=libraries, progress=progress)
    surrogate = flat.surrogate(step=longest)
    fixed = {
        port.name: _fitted_value(port, fitted, port.name in changes)
        for port in surrogate.parameters
        if port.minimum == port.maximum == port.start and flat.description.variables[port.name].is_real
    }
    if any(fixed.get(port.name, port.start) != port.start for port in surrogate.parameters):
        surrogate = flat.surrogate(fixed, longest)
    changes |= {key: f"{key}(min = {value!r}, max = {value!r}) = {value!r}" for key, value in fixed.items()}
    _check_strokes(surrogate, fitted)
    surrogate = _without_outputs(surrogate, [output_name(each) for each in lengths.values() if each not in record])
    step = longest / max(1, math.ceil(longest * _fastest_rate(surrogate) / _STABLE_REACH))
    provenance = {"machine": wanted.model} | {part: law.provenance for part, law in fitted.items()}
    machine = Machine(replace(surrogate, step=step, description=summary, provenance=provenance), text(step, record))
    if output is not None:
        export(machine.surrogate, output, platforms=["host"], progress=progress)
        with replacing(text_file) as draft:
            draft.write_text(machine.modelica, encoding="utf-8")
    return machine


def output_name(variable: str) -> str:
    """`lift.F` becomes `lift_F`, and `boom.r[1]` becomes `boom_r_1`."""
    return re.sub(r"\W+", "_", variable).rstrip("_")


def _component(name: str, law: Surrogate) -> str:
    """The law's Modelica block with plain ports in SI units, between the two flanges of an actuator."""
    if law.family not in LAWS:
        raise InputError(f"'{law.name}' is of the {law.family} family. Fit it with --family {' or '.join(LAWS)}.")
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
    return _COMPONENT.format(name=name, block=textwrap.indent(modelica_block(Layout(plain), "Law"), "  "))


def _fitted_value(port: Port, laws: Mapping[str, Surrogate], given: bool) -> float:
    """Of a parameter that only reached the replaced actuators: what their originals' parameter of that name was."""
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
