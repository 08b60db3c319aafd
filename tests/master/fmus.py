"""Small FMUs for testing the master, built once into the cache."""

import hashlib
import tempfile
import textwrap
import zipfile
from pathlib import Path

import numpy as np
from pythonfmu.builder import FmuBuilder

from cosim.files import cache_folder, replacing
from cosim.fmu.toolchain import compile_library
from pysurr.exporters.export import export
from pysurr.surrogates.definition import Port, Surrogate

_session = tempfile.TemporaryDirectory()


def linear(inputs, outputs, *, A=None, B=None, C=None, D=None, x0=None, c=None, d=None, fmi=2):
    """A native FMU that steps `x' = Ax + Bu, y = Cx + Du + d` exactly. A port is a name or a `Port`."""
    inputs, outputs = ([Port(each) if isinstance(each, str) else each for each in ports] for ports in (inputs, outputs))
    n, m, p = 0 if A is None else len(np.atleast_2d(A)), len(inputs), len(outputs)
    given = {"A": (A, n, n), "B": (B, n, m), "C": (C, p, n), "D": (D, p, m)}
    given |= {"c": (c, n, 1), "d": (d, p, 1), "x0": (x0, n, 1)}
    arrays = {name: np.zeros(shape) if a is None else np.reshape(a, shape) for name, (a, *shape) in given.items()}
    path = Path(_session.name) / f"{hashlib.sha256(repr((arrays, inputs, outputs, fmi)).encode()).hexdigest()[:12]}.fmu"
    if not path.exists():
        model = Surrogate(family="linear", arrays=arrays, inputs=inputs, outputs=outputs, step=0.01, continuous=True)
        export(model, path, fmi=fmi, platforms=["host"])
    return path


def lag(fmi=2):
    """y' = 4 (u - y), from y = 1."""
    return linear(["u"], ["y"], A=-4, B=4, C=1, x0=1, fmi=fmi)


def gain(factor, offset=0.0):
    return linear(["u"], ["y"], D=factor, d=offset)


def scripted(variables, step="pass", computed=None, start="pass", end_of_start="pass"):
    """A pythonfmu FMU. `variables` maps each name to its type, causality and start; `computed` gives getters."""
    declarations = [
        f"self.{name} = {value!r}\n        self.register_variable({kind}({name!r}, "
        f"causality=Fmi2Causality.{causality}, variability=Fmi2Variability.{_variability(kind, causality)}, "
        f"getter=lambda: {(computed or {}).get(name, f'self.{name}')}))"
        for name, (kind, causality, value) in variables.items()
    ]
    name = (
        "Model"
        + hashlib.sha256(repr((variables, step, computed, start, end_of_start, _SCRIPT)).encode()).hexdigest()[:12]
    )
    path = cache_folder("test-models") / f"{name}.fmu"
    if not path.exists():
        source = _SCRIPT.format(
            name=name,
            declarations="\n        ".join(declarations),
            step=textwrap.indent(textwrap.dedent(step), " " * 8),
            start=start,
            end_of_start=end_of_start,
        )
        with tempfile.TemporaryDirectory() as folder, replacing(path) as draft:
            (script := Path(folder) / f"{name.lower()}.py").write_text(source)
            draft.write_bytes(FmuBuilder.build_FMU(script, dest=Path(folder) / "built").read_bytes())
    return path


def _variability(kind, causality):
    return "tunable" if causality == "parameter" else "continuous" if kind == "Real" else "discrete"


_SCRIPT = """
import ctypes, math, os, time
from pythonfmu import Boolean, Fmi2Causality, Fmi2Slave, Fmi2Variability, Integer, Real, String

class {name}(Fmi2Slave):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        {declarations}

    def enter_initialization_mode(self):
        {start}

    def exit_initialization_mode(self):
        {end_of_start}

    def do_step(self, t, h):
{step}
        return True
"""


def edited(fmu, path, *replacements):
    """A copy of an FMU with text replaced in its description."""
    with zipfile.ZipFile(fmu) as original, zipfile.ZipFile(path, "w") as copy:
        for name in original.namelist():
            content = original.read(name)
            if name == "modelDescription.xml":
                for old, new in replacements:
                    assert old.encode() in content
                    content = content.replace(old.encode(), new.encode())
            copy.writestr(name, content)
    return path


def with_global_offset(folder):
    """An FMU whose output counts in a global variable how often it was read."""
    original, source = linear([], ["y"]), folder / "counting.c"
    idle = (
        "SetupExperiment EnterInitializationMode ExitInitializationMode DoStep GetBooleanStatus Terminate FreeInstance"
    )
    source.write_text(
        "#pragma GCC visibility push(default)\nstatic int reads;\nvoid *fmi2Instantiate(void) { return (void *)8; }\n"
        "int fmi2GetReal(void *c, void *vr, long n, double *y) { *y = ++reads; return 0; }\n"
        + "".join(f"int fmi2{name}(void) {{ return 0; }}\n" for name in idle.split())
    )
    compile_library([source], folder / "counting.so")
    with zipfile.ZipFile(original) as parts, zipfile.ZipFile(folder / "counting.fmu", "w") as copy:
        for name in parts.namelist():
            copy.writestr(
                name, (folder / "counting.so").read_bytes() if name.startswith("binaries") else parts.read(name)
            )
    return folder / "counting.fmu"
