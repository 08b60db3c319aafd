"""Turns a Modelica model into a `graph` surrogate, from the sorted equations that OpenModelica makes of it.

OpenModelica's own FMUs take several microseconds to evaluate a small mechanism. The same equations, with constants
folded and repeated terms shared, take a small fraction of that.
"""

import json
import zipfile
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

import casadi

from cosim.errors import InputError, unknown_name
from cosim.files import PathLike, Scratch
from cosim.fmu.describe import describe
from cosim.fmu.description import Description, Unit
from cosim.progress import Progress, silent
from pysurr.fitting.hydraulic.expressions import Reader, Unsupported, variable_name
from pysurr.fitting.hydraulic.graph import graph_settings
from pysurr.fitting.hydraulic.identities import shortened
from pysurr.modelica.omc import find
from pysurr.modelica.request import request
from pysurr.modelica.translate import translate
from pysurr.surrogates.definition import Port, Surrogate, names, starts
from pysurr.surrogates.symbolic import trace

Equation = dict[str, Any]
_NEWTON_STEPS = 8


class FlatModel:
    """A continuous model whose loops are linear, as those of rigid mechanisms in minimal coordinates are."""

    def __init__(
        self,
        source: PathLike,
        *,
        model: str | None = None,
        library: PathLike | Iterable[PathLike] = (),
        progress: Progress = silent,
    ) -> None:
        wanted = request(source, model, library, {})
        omc = find(progress)
        progress(f"Translating {wanted.name or wanted.model or wanted.source.name}", None)
        with Scratch() as scratch:
            translation = translate(omc, wanted, scratch.resolve())
            with zipfile.ZipFile(packed := scratch / "description.fmu", "w") as archive:
                archive.write(translation.tree / "modelDescription.xml", "modelDescription.xml")
            self.description: Description = describe(packed)
            listing = json.loads((scratch / f"{translation.name}_info.json").read_bytes(), strict=False)
        self.model, self.name = translation.model, translation.name
        self._equations: list[Equation] = listing["equations"]

    def unit_of(self, name: str) -> Unit | None:
        """Its own, or else that of a variable which it equals."""
        variables = self.description.variables
        if name not in variables:
            return None
        same = [each for each in variables.values() if each.is_real and each.reference == variables[name].reference]
        return next((each.unit for each in (variables[name], *same) if each.unit and each.unit.name), None)

    def parameters_behind(self, component: str) -> set[str]:
        """The top-level parameters from which any of the component's own are worked out."""
        uses = {
            name: equation.get("uses", [])
            for equation in self._equations
            if equation.get("section") == "parameter"
            for name in equation.get("defines", [])
        }
        found, new = set[str](), {name for name in uses if name.startswith(f"{component}.")}
        while new:
            found |= new
            new = {used for name in new for used in uses.get(name, [])} - found
        return {name for name in found if "." not in name}

    def surrogate(
        self, values: Mapping[str, float] | None = None, step: float = 1e-3, fixed: Collection[str] = ()
    ) -> Surrogate:
        """With the model's inputs, outputs and top-level parameters, of which those `fixed` cannot be set.

        `values` changes parameters at any level.
        """
        description, values = self.description, values or {}
        settable = {
            each.name: Port.of(each) for each in description.with_causality("parameter") if each.type != "String"
        }
        for name, value in values.items():
            if name not in settable:
                raise unknown_name("parameter", name, settable, description.name)
            settable[name] = replace(settable[name], start=float(value))
        inputs, outputs = ([Port.of(each) for each in description.with_causality(kind)] for kind in ("input", "output"))
        parameters = [port for name, port in settable.items() if "." not in name]
        knowns = casadi.SX.sym("known", len(inputs + parameters))
        x = casadi.SX.sym("x", len(description.states))
        given = {name: casadi.SX(port.start) for name, port in settable.items()}
        given |= dict(zip(names(inputs + parameters), casadi.vertsplit(knowns), strict=True))
        try:
            if not inputs or not description.states:
                raise Unsupported("no inputs or no states")
            solution = _Solution(description, self._equations, given)
            solution.solve("parameter")
            solution.solve("initial")
            start = solution.column(description.states)
            solution.values |= dict(zip(map(variable_name, description.states), casadi.vertsplit(x), strict=True))
            solution.solve("regular")
            evolve = solution.column(f"der({state})" for state in description.states)
            results = solution.column(names(outputs))
        except Unsupported as error:
            raise InputError(
                f"{description.name} has {error}, so it cannot become a native FMU. Export it with pysurr build."
            ) from None
        # Setting a parameter that reaches nothing, such as one of a replaced actuator, must not seem to work.
        reached = casadi.which_depends(casadi.vertcat(start, evolve, results), knowns, 1, False)[len(inputs) :]
        for at, port in enumerate(parameters):
            if not reached[at] or port.name in fixed:
                parameters[at] = replace(port, minimum=port.start, maximum=port.start)
                # Other importers need not heed limits, so another value also makes the start NaN, which is refused.
                start[0] += casadi.sqrt(-casadi.fabs(given[port.name] - port.start))
        surrogate = Surrogate(
            family="graph",
            arrays={},
            settings=graph_settings(x, knowns, start=start, evolve=evolve, outputs=results),
            inputs=tuple(inputs),
            outputs=tuple(outputs),
            parameters=tuple(parameters),
            step=step,
            continuous=True,
            state_nominals=tuple(description.variables[state].nominal or 1.0 for state in description.states),
            name=self.name,
            description=description.summary,
            duration=description.experiment.stop,
        )
        return _shortened(surrogate)


def _shortened(surrogate: Surrogate) -> Surrogate:
    near = trace(surrogate).default_start.tolist(), starts(surrogate.inputs + surrogate.parameters).ravel().tolist()
    settings = surrogate.settings | {"evolve": shortened(surrogate.settings["evolve"], *near)}
    # Tracing drops what is no longer used, and folds the new constants.
    traced = trace(replace(surrogate, settings=settings))
    columns = {name: getattr(traced, name) for name in settings}
    return replace(surrogate, settings=graph_settings(traced.x, traced.v, **columns))


class _Solution:
    """Each variable as an expression in what is given, built up equation by equation."""

    def __init__(self, description: Description, equations: list[Equation], given: dict[str, Any]) -> None:
        self.values = given
        self._equations = {equation["eqIndex"]: equation for equation in equations}
        self._parts: dict[int, list[Equation]] = defaultdict(list)
        for equation in equations:
            self._parts[equation.get("parent", 0)].append(equation)
        self._variables = {variable_name(name): each for name, each in description.variables.items()}
        self._read = Reader(self._value)

    def column(self, variables: Iterable[str]) -> Any:
        return casadi.vertcat(*(self._value(variable_name(name)) for name in variables))

    def solve(self, section: str) -> None:
        for equation in self._parts[0]:
            if equation.get("section") == section:
                self._solve(equation)

    def _value(self, name: str) -> Any:
        if name in self.values:
            return self.values[name]
        if name.startswith("$START.") or (name in self._variables and self._variables[name].start is not None):
            return self._start(name.removeprefix("$START."))
        raise Unsupported("equations that depend on the time" if name == "time" else f"the term '{name}'")

    def _start(self, name: str) -> Any:
        return casadi.SX(Port.of(self._variables[name]).start if name in self._variables else 0)

    def _solve(self, equation: Equation) -> None:
        tag, (body, *_) = equation["tag"], equation["equation"]
        if tag == "alias":
            self._solve(self._equations[body])
        elif tag in ("assign", "torn"):
            self.values[variable_name(equation["defines"][0])] = self._read(body)
        elif tag in ("system", "tornsystem"):
            self._solve_loop(equation)
        elif tag == "when":
            raise Unsupported("a when clause")
        elif not all(str(statement).startswith("assert(") for statement in equation["equation"]):
            raise Unsupported(f"the statement '{str(body)[:60]}'")

    def _solve_loop(self, loop: Equation) -> None:
        unknowns = [variable_name(name) for name in loop["defines"]]
        parts = [part for part in self._parts[loop["eqIndex"]] if part["tag"] != "jacobian"]

        def residuals(trial: Any) -> Any:
            self.values |= dict(zip(unknowns, casadi.vertsplit(trial), strict=True))
            for part in parts:
                if part["tag"] != "residual":
                    self._solve(part)
            return casadi.vertcat(*(self._read(part["equation"][0]) for part in parts if part["tag"] == "residual"))

        symbols = casadi.SX.sym("unknown", len(unknowns))
        symbolic = residuals(symbols)
        is_linear = loop["display"] == "linear"
        if symbolic.numel() != len(unknowns) or not (is_linear or loop["section"] == "initial"):
            raise Unsupported(f"an algebraic loop in {', '.join(unknowns[:3])} that needs a solver")
        slope = casadi.jacobian(symbolic, symbols)
        guess = casadi.SX.zeros(len(unknowns)) if is_linear else casadi.vertcat(*map(self._start, unknowns))
        for _ in range(1 if is_linear else _NEWTON_STEPS):
            change = casadi.solve(casadi.substitute(slope, symbols, guess), residuals(guess))
            guess = guess - change
        if not is_linear:
            # A start that has not converged becomes NaN, which every wrapper refuses.
            last = casadi.norm_inf(change)
            guess += casadi.if_else(last <= 1e-9 * (1 + casadi.norm_inf(guess)), 0, casadi.sqrt(-last))
        residuals(guess)
