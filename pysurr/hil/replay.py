"""`pysurr replay`: runs a test's recorded forces through the full model, for the response of the whole structure."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from cosim.errors import InputError, unknown_name
from cosim.files import PathLike, writable
from cosim.fmu.describe import describe
from cosim.hil.devices import is_adapter
from cosim.master.run import run
from cosim.progress import Progress, silent
from cosim.signals.columns import numeric_columns
from cosim.signals.read import read_table
from cosim.signals.table import Table
from cosim.system.assemble import assemble
from cosim.system.names import Port
from cosim.system.system import Component, System, Value, qualified
from cosim.system.wiring import wire


def replay(
    source: Table | PathLike,
    *,
    scenario: System | PathLike,
    model: PathLike,
    input: Table | PathLike | None = None,
    values: Mapping[str, Value] | None = None,
    instance: str | None = None,
    record: Sequence[str] | None = None,
    output: PathLike | None = None,
    progress: Progress = silent,
) -> Table:
    """Put `model` in the place of the scenario's `instance`, and drive it as that instance was driven in the test.

    What other FMUs gave it comes from the test's results, `source`. No other FMU runs, so nothing reaches the rig.
    `input` and `values` are those that the test was given.
    By default the instance is the one FMU that has all of the model's inputs.
    """
    if output is not None:
        writable(
            output,
            *(path for path in (source, scenario, input) if path is not None and not isinstance(path, Table | System)),
        )
    results = read_table(source)
    test = assemble(scenario, input, values)
    if is_adapter(describe(model)):
        raise InputError(f"{model} is an adapter, and would move the rig. Name the structure's full model.")
    instance = _instance(test, model) if instance is None else instance
    if instance not in test.components:
        raise unknown_name("instance", instance, test.components)
    wiring, member, known = wire(test), list(test.components).index(instance), describe(model).variables

    system = System({instance: Component(Path(model).absolute())})
    columns = {}
    for port, link in wiring.links.items():
        if port.member != member:
            continue
        if not isinstance(link.source, Port):
            system.drive(port.name, link.source)
        elif recorded := numeric_columns(results, {link.source.name: link.source.variable}).columns:
            columns[port.name] = link.applied(recorded[link.source.name])
        else:
            raise InputError(
                f"The results lack '{link.source.name}', which drove '{port.name}'. Record it in the test."
            )
    if not columns:
        raise InputError(f"No other FMU drives '{instance}', so there is nothing to replay. Choose another instance.")
    ours = {qualified(instance, name) for name in known}
    system.values = {name: value for name, value in test.values.items() if name in ours}
    system.changes = [change for change in test.changes if change.name in ours]
    system.feed(Table(results.time, columns))
    step = test.components[instance].step or test.settings.step or float(f"{results.time[1] - results.time[0]:.12g}")
    system.configure(start=float(results.time[0]), stop=float(results.time[-1]), step=step)
    system.configure(extrapolation=test.settings.extrapolation, interval=test.settings.interval)
    patterns = record and [name if name.startswith(f"{instance}.") else qualified(instance, name) for name in record]
    return run(system, record=patterns or None, output=output, progress=progress)


def _instance(test: System, model: PathLike) -> str:
    def inputs(fmu: PathLike) -> set[str]:
        return {variable.name for variable in describe(fmu).with_causality("input")}

    fitting = [name for name, component in test.components.items() if inputs(component.fmu) == inputs(model)]
    if len(fitting) != 1:
        raise InputError(f"Say with --instance which FMU the model replaces: {', '.join(fitting or test.components)}.")
    return fitting[0]
