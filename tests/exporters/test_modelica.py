from dataclasses import replace

import numpy as np
import pytest

from cosim.fmu.binaries import unpack
from cosim.fmu.describe import describe
from pysurr.conformance.driver import Driver
from pysurr.exporters.export import export
from pysurr.modelica.build import build
from pysurr.surrogates.definition import names
from pysurr.surrogates.simulate import simulate
from tests.modelica.support import needs_modelica
from tests.surrogates.examples import EXAMPLES, assert_agree, awkward, excitation, solved

pytestmark = needs_modelica
ROWS, HOLD, START = 40, 10, 2.0


def plainly_named(surrogate):
    groups = {group: getattr(surrogate, group) for group in ("inputs", "outputs", "parameters")}
    renamed = {group: [replace(port, name=f"port_{port.name}") for port in ports] for group, ports in groups.items()}
    return replace(surrogate, **renamed, envelope={f"port_{name}": each for name, each in surrogate.envelope.items()})


def driven(index, surrogate):
    """Equations that give a block its inputs. A discrete block's change between its ticks, to be clear of them."""
    switches = START + surrogate.step * (np.arange(HOLD, ROWS, HOLD) - (0 if surrogate.continuous else 0.5))
    for name, column in zip(names(surrogate.inputs), excitation(surrogate, ROWS, HOLD)[::HOLD].T.tolist(), strict=True):
        branches = [f"if time < {time} then {value} else" for time, value in zip(switches, column, strict=False)]
        yield f"block{index}.{name} = {' '.join(branches)} {column[-1]};"


def all_in_one(folder, surrogates, declarations=(), equations=()):
    """Builds one model with every block in it, since a build takes many seconds. Returns a function that runs it."""
    lines = ["model All", *declarations]
    for index, surrogate in enumerate(surrogates):
        lines += [export(surrogate, folder / f"Block{index}.mo", format="modelica").read_text(encoding="utf-8")]
        lines += [f"Block{index} block{index};"]
    lines += ["equation", *equations, *(line for index, each in enumerate(surrogates) for line in driven(index, each))]
    (folder / "All.mo").write_text("\n".join([*lines, "end All;"]), encoding="utf-8")
    description = describe(build(folder / "All.mo", model="All"))
    unpack(description, folder)

    def run(outputs, times):
        driver, rows = Driver(description, folder, model_exchange=True), []
        driver.initialise(START)
        for time in times:
            driver.step_to(time)
            rows.append(driver.get(outputs))
        return np.array(rows)

    return run


def test_discrete_blocks_of_every_family_agree_with_their_definitions(tmp_path):
    surrogates = [replace(plainly_named(each), step=0.01) for each in EXAMPLES.values() if not each.continuous]
    run = all_in_one(tmp_path, surrogates)
    for index, surrogate in enumerate(surrogates):
        outputs = [f"block{index}.{name}" for name in names(surrogate.outputs)]
        expected = simulate(surrogate, excitation(surrogate, ROWS, HOLD))
        assert_agree(run(outputs, START + 0.01 * (np.arange(ROWS) + 0.75)), expected)


def test_continuous_blocks_agree_too_whatever_their_names_and_connectors(tmp_path):
    odd = export(awkward(), tmp_path / "Odd.mo", format="modelica").read_text(encoding="utf-8")
    first_input = odd.split("RealInput '")[1].split("'")[0]
    surrogates = [plainly_named(each) for each in EXAMPLES.values() if each.continuous]
    run = all_in_one(
        tmp_path,
        surrogates,
        [odd, "Odd odd('end' = 0.25);", "connector Foreign = output Real;", "Foreign odd_value;"],
        [
            f"odd.'{first_input}' = 1; odd.'time' = 2; odd.'surrogate.state[1]' = true;",
            "connect(odd.'der(x)', odd_value);",
        ],
    )
    between_jumps = np.arange(ROWS) % HOLD > 0
    for index, surrogate in enumerate(surrogates):
        outputs = [f"block{index}.{name}" for name in names(surrogate.outputs)]
        actual = run(outputs, START + surrogate.step * np.arange(ROWS))
        expected = solved(surrogate, excitation(surrogate, ROWS, HOLD))
        assert_agree(actual[between_jumps], expected[between_jumps], 2e-5)
    settled = (4 * 1 + 1 * 2 + 2 * 1 + 8 * 0.25) / 4
    assert run(["odd_value"], [START + 0.04]).item() == pytest.approx(settled + (1 - settled) * np.exp(-0.16), 1e-5)
