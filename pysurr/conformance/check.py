"""`pysurr check`: probes anyone's FMU for the faults that give wrong answers with status OK."""

import contextlib
import json
import os
import pickle
import sys
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cosim.errors import InputError, RunError, unknown_name
from cosim.files import PathLike, Scratch, check_suffix, replacing, writable
from cosim.fmu.archive import Archive
from cosim.fmu.binaries import unpack
from cosim.fmu.describe import describe, is_true
from cosim.fmu.description import Description
from cosim.hil.devices import refuse_adapters
from cosim.process import usable_cores
from cosim.progress import Progress, silent
from cosim.system.plain import by_name, ranges_by_name
from pysurr.conformance.against import compare_ports, compare_responses, judge_fit, run_in_master
from pysurr.conformance.c_host import run_in_c_host
from pysurr.conformance.child import run_child
from pysurr.conformance.findings import EXACT, ROUNDED, SOLVED, CheckReport, Finding, Verdict
from pysurr.conformance.probes import Bench
from pysurr.conformance.pyfmi import pyfmi_python, run_in_pyfmi
from pysurr.conformance.trial import Ranges, design_trial
from pysurr.surrogates import storage

_IN_FMPY = (
    *("repeatability", "two-instances", "threads", "reset", "rollback", "step-size", "extra-calls", "feed-through"),
    *("memory", "model-exchange"),
)
PROBES = ("model-description", "run", "c-host", *_IN_FMPY, "master", "pyfmi", "fit", "ports", "response")


def check(
    source: PathLike,
    *,
    against: PathLike | None = None,
    inputs: Ranges | None = None,
    values: Mapping[str, Any] | None = None,
    step: float | None = None,
    tolerance: float = 1.0,
    skip: Collection[str] = (),
    time_limit: float = 60.0,
    seed: int = 0,
    output: PathLike | None = None,
    progress: Progress = silent,
) -> CheckReport:
    """Run the FMU's code through every probe not in `skip`, each in another process for at most `time_limit` seconds.

    `inputs` gives the ranges in which inputs move. `against` also compares ports and responses with that FMU, whose
    parameters `values` sets, up to `tolerance` percent NRMSE. `output` is a JSON file to write.
    """
    inputs, values = ranges_by_name("inputs", inputs), by_name("values", values)
    skip = [skip] if isinstance(skip, str) else skip
    for name in skip:
        if name not in PROBES:
            raise unknown_name("probe", name, PROBES)
    if not (0 < time_limit < 1e6 and tolerance >= 0 and seed >= 0):
        raise InputError("The time limit must be between 0 and 1e6 s, and the tolerance and seed not negative.")
    description, reference = describe(source), None if against is None else describe(against)
    refuse_adapters(each.path for each in (description, reference) if each)
    for name in values:
        if reference is None:
            raise InputError("--set gives the original's parameters, so it needs --against.")
        if name not in reference.variables:
            raise unknown_name("variable", name, reference.variables, reference.path.name)
    if output is not None:
        check_suffix(writable(output, source, *([] if against is None else [against])), "JSON", ".json")
    with Archive(source) as archive:
        claims = archive.xml("modelDescription.xml").xpath("CoSimulation | ModelExchange")[-1:]
        needs_tool = "resources/slavemodule.txt" in archive.entries or _claimed(claims, "needsExecutionTool")
    trained, fitted_with, scores = _training_conditions(source)
    trial = design_trial(description, trained, inputs, step, seed)

    with Scratch() as scratch:
        serialises = _claimed(claims, "canSerializeFMUstate", "canSerializeFMUState")
        bench = Bench(description, scratch / "fmu", trial, serialises, np.empty((0, 0)))
        session = _Session(bench, time_limit, progress)
        probes: dict[str, Callable[[], Verdict]] = {
            "model-description": partial(session.in_child, "model-description"),
            "run": session.plain_run,
            "c-host": partial(session.c_host, needs_tool),
            **{name: partial(session.in_child, name) for name in _IN_FMPY},
            "master": session.master,
            "pyfmi": session.pyfmi,
        }
        if "passed" in scores:
            probes["fit"] = partial(judge_fit, scores, tolerance)
        if reference is not None:
            values = {reference.start_name(name): value for name, value in values.items()}
            given = {name: each for name, each in fitted_with.items() if name in reference.variables} | values
            free = _left_free(trained, inputs, values)
            probes["ports"] = partial(compare_ports, description, reference)
            probes["response"] = partial(
                compare_responses, description, reference, trial, free, given, tolerance, time_limit
            )
        findings = _findings(probes, skip, f"Checking {description.path.name}", progress)

    report = CheckReport(Path(source), findings)
    if output is not None:
        content = {"fmu": str(source), "passed": report.passed, "findings": [asdict(each) for each in findings]}
        with replacing(output) as draft:
            draft.write_text(json.dumps(content, indent=2) + "\n")
    return report


def _training_conditions(source: PathLike) -> tuple[Ranges, dict[str, Any], dict[str, Any]]:
    """A surrogate's trained ranges, the values of the original's parameters at which it stands in, and its scores."""
    try:
        surrogate = storage.load(source)
    except InputError:
        return {}, {}, {}
    fixed = surrogate.provenance.get("fixed values")
    starts = {port.name: port.start for port in surrogate.parameters}
    return surrogate.envelope, (fixed if isinstance(fixed, dict) else {}) | starts, surrogate.scores


def _left_free(trained: Ranges, inputs: Ranges, values: Mapping[str, Any]) -> Ranges:
    """The trained ranges as the user narrows them; none if an input is sent beyond its own, to test just that."""
    for name, (low, high) in inputs.items():
        if name in trained and not trained[name][0] <= low <= high <= trained[name][1]:
            return {}
    return {name: inputs.get(name, limits) for name, limits in trained.items() if name not in values}


def _findings(
    probes: dict[str, Callable[[], Verdict]], skip: Collection[str], activity: str, progress: Progress
) -> list[Finding]:
    def attempt(name: str) -> Finding:
        try:
            return Finding(name, *probes[name]())
        except (InputError, RunError) as error:
            return Finding(name, "fail", " ".join(str(error).split()))

    def unless_skipped(name: str) -> Finding:
        if name in skip:
            return Finding(name, "skip", "Left out on request.")
        is_free = name in ("model-description", "fit", "ports") or (name == "response" and plain.status != "fail")
        if plain.status != "pass" and not is_free:
            return Finding(name, "skip", "It needs the plain run.")
        return attempt(name)

    progress(activity, 0.0)
    plain, findings = attempt("run"), []
    pool = ThreadPoolExecutor(usable_cores())
    try:
        for finding in pool.map(lambda name: plain if name == "run" else unless_skipped(name), probes):
            findings.append(finding)
            progress(activity, len(findings) / len(probes))
    finally:
        pool.shutdown(cancel_futures=True)
    return findings


def _claimed(interfaces: list[Any], *spellings: str) -> bool:
    return any(is_true(interface.get(spelling)) for interface in interfaces for spelling in spellings)


class _Session:
    def __init__(self, bench: Bench, time_limit: float, progress: Progress) -> None:
        self.bench, self.time_limit, self.progress = bench, time_limit, progress
        self.description: Description = bench.description
        self.limits = SOLVED if bench.model_exchange else EXACT if bench.is_surrogate else ROUNDED

    def in_child(self, probe: str) -> Any:
        folder = self.bench.folder.with_name(probe)
        folder.mkdir()
        (folder / "bench").write_bytes(pickle.dumps(self.bench))
        command = [sys.executable, "-m", "pysurr.conformance.probes", probe.replace("-", "_"), "bench"]
        # The child starts elsewhere, and must still find this very pysurr.
        path = os.pathsep.join(filter(None, [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH")]))
        run_child(command, folder, self.time_limit, os.environ | {"PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1"})
        if not (folder / "answer").exists():
            raise RunError("The FMU ended its host's process.")
        return pickle.loads((folder / "answer").read_bytes())

    def plain_run(self) -> Verdict:
        bench, description = self.bench, self.description
        if not description.co_simulation and (description.fmi == 1 or not description.model_exchange):
            return "skip", "The probes need co-simulation, or Model Exchange of FMI 2 or 3."
        bench.folder.mkdir()
        if not description.platforms:
            self.progress(f"Compiling the sources of {description.path.name}", None)
        unpack(description, bench.folder)
        baseline = self.in_child("plain-run")
        if not isinstance(baseline, np.ndarray) or len(baseline) <= bench.trial.hold:
            return "warn", "The model ends the simulation almost at once. Give a shorter --step."
        if not np.isfinite(baseline).all():
            name = bench.trial.outputs[int(np.isfinite(baseline).all(axis=0).argmin())]
            return "fail", f"'{name}' is not finite, with status OK. If inputs left their range, give it with --input."
        bench.baseline, bench.trial = baseline, replace(bench.trial, rows=len(baseline))
        if not bench.is_surrogate:
            with contextlib.suppress(RunError):  # the probes will show why a second run fails
                bench.noise = self.in_child("rounding-noise")
        kind = "Model Exchange" if bench.model_exchange else "co-simulation"
        return "pass", f"{len(baseline) - 1} steps of {bench.trial.step:g} s as {kind} in FMPy."

    def c_host(self, needs_tool: bool) -> Verdict:
        trial, variables = self.bench.trial, self.description.variables
        inputs = {name: column for name, column in trial.inputs.items() if variables[name].type == "Float64"}
        job = {"rows": trial.rows - 1, "step": trial.step, "start": trial.start, "time_limit": self.time_limit}
        outputs = [name for name in trial.outputs if variables[name].type == "Float64"]
        try:
            ran = run_in_c_host(self.description.path, inputs, outputs, **job)  # type: ignore[arg-type]
        except RunError as error:
            if needs_tool:
                return "warn", f"It runs only where its own tool, such as Python, is loaded: {error}"
            raise
        return "pass", f"{'Runs' if len(ran.outputs) else 'Loads'} in a C program."

    def master(self) -> Verdict:
        mode = "model-exchange" if self.bench.model_exchange else "co-simulation"
        rows = run_in_master(self.description, self.bench.trial, self.time_limit, mode=mode, divergence_check=False)
        if rows.shape != self.bench.baseline.shape:
            return "fail", f"pysurr's master gives {len(rows)} rows, and FMPy {len(self.bench.baseline)}."
        return self.bench.judge({"between pysurr's master and FMPy": rows}, self.bench.above_noise(self.limits))

    def pyfmi(self) -> Verdict:
        if self.description.fmi == 3:
            return "skip", "PyFMI is used for FMI 1 and 2 only."
        if not self.description.platforms:
            return "skip", "PyFMI does not compile sources."
        try:
            pyfmi_python(self.progress)
        except RunError as error:
            return "skip", str(error).splitlines()[0]
        trial = self.bench.trial
        table = run_in_pyfmi(
            self.description.path,
            trial.time,
            trial.inputs,
            trial.outputs,
            model_exchange=self.bench.model_exchange,
            time_limit=self.time_limit,
        )
        rows = table.matrix(trial.outputs)
        return self.bench.judge({"between PyFMI and FMPy": rows}, self.bench.above_noise(self.limits))
