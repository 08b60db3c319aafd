from dataclasses import replace

import numpy as np
import pytest

from cosim.fmu.archive import unpack
from cosim.fmu.describe import describe
from pysurr.conformance.driver import Driver
from pysurr.exporters.export import export
from pysurr.modelica.build import build
from pysurr.surrogates.definition import names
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


def test_blocks_of_every_family_compile_and_agree_with_their_definitions(tmp_path):
    """One model holds them all, since each build takes many seconds."""
    surrogates = [plainly_named(surrogate) for surrogate in EXAMPLES.values()]
    blocks = [
        export(each, tmp_path / f"Block{at}.mo", format="modelica").read_text() for at, each in enumerate(surrogates)
    ]
    odd = export(awkward(), tmp_path / "Odd.mo", format="modelica").read_text(encoding="utf-8")
    first_input = odd.split("RealInput '")[1].split("'")[0]
    lines = ["model All", *blocks, odd, "Odd odd('end' = 0.25);", "output Real odd_value = odd.'der(x)';"]
    lines += [f"Block{index} block{index};" for index in range(len(blocks))]
    lines += ["equation", f"odd.'{first_input}' = 1; odd.'time' = 2; odd.'surrogate.state[1]' = true;"]
    lines += [line for index, surrogate in enumerate(surrogates) for line in driven(index, surrogate)]
    (tmp_path / "All.mo").write_text("\n".join([*lines, "end All;"]), encoding="utf-8")
    description = describe(build(tmp_path / "All.mo", model="All"))
    unpack(description, tmp_path)

    def run(outputs, times):
        driver, rows = Driver(description, tmp_path, model_exchange=True), []
        driver.initialise(START)
        for time in times:
            driver.step_to(time)
            rows.append(driver.get(outputs))
        return np.array(rows)

    for index, surrogate in enumerate(surrogates):
        times = START + surrogate.step * (np.arange(ROWS) + (0 if surrogate.continuous else 0.25))
        actual = run([f"block{index}.{name}" for name in names(surrogate.outputs)], times)
        expected = solved(surrogate, excitation(surrogate, ROWS, HOLD))
        # At a jump of the inputs a continuous block has two values.
        rows = np.arange(ROWS) % HOLD > 0 if surrogate.continuous else slice(None)
        # Each tick of another block restarts the solver at first order, which costs accuracy.
        assert_agree(actual[rows], expected[rows], 1e-4 if surrogate.continuous else 1e-9)

    settled = (4 * 1 + 1 * 2 + 2 * 1 + 8 * 0.25) / 4
    assert run(["odd_value"], [START + 0.04]).item() == pytest.approx(settled + (1 - settled) * np.exp(-0.16), 1e-5)
