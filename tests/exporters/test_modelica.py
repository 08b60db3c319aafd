import numpy as np
import pytest
from fmpy import simulate_fmu

from pysurr.exporters.export import export
from pysurr.modelica.build import build
from pysurr.surrogates.definition import names
from pysurr.surrogates.simulate import simulate
from tests.modelica.support import needs_modelica
from tests.surrogates.examples import EXAMPLES, assert_agree, awkward, excitation

pytestmark = needs_modelica
ROWS, HOLD, START = 40, 10, 2.0


def driven(index, surrogate):
    """Equations that give a block its inputs. A discrete block's change between its ticks, to be clear of them."""
    switches = START + surrogate.step * (np.arange(HOLD, ROWS, HOLD) - (0 if surrogate.continuous else 0.5))
    for name, column in zip(names(surrogate.inputs), excitation(surrogate, ROWS, HOLD)[::HOLD].T.tolist(), strict=True):
        branches = [f"if time < {time} then {value} else" for time, value in zip(switches, column, strict=False)]
        yield f"block{index}.{name} = {' '.join(branches)} {column[-1]};"


def test_blocks_of_every_family_compile_and_agree_with_their_definitions(tmp_path):
    """One model holds them all, since each build takes many seconds."""
    surrogates = list(EXAMPLES.values())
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
    fmu = str(build(tmp_path / "All.mo", model="All"))

    def run(outputs, step):
        options = {"fmi_type": "ModelExchange", "relative_tolerance": 1e-10, "record_events": False, "validate": False}
        return simulate_fmu(
            fmu, start_time=START, stop_time=START + ROWS * step, output_interval=step / 2, output=outputs, **options
        )

    for index, surrogate in enumerate(surrogates):
        outputs = [f"block{index}.{name}" for name in names(surrogate.outputs)]
        result = run(outputs, surrogate.step)
        times = START + surrogate.step * (np.arange(ROWS) + (0 if surrogate.continuous else 0.5))
        nearest = np.abs(result["time"] - times[:, None]).argmin(axis=1)
        actual = np.column_stack([result[name][nearest] for name in outputs])
        expected = simulate(surrogate, excitation(surrogate, ROWS, HOLD))
        # At a jump of the inputs a continuous block has two values.
        rows = np.arange(ROWS) % HOLD > 0 if surrogate.continuous else slice(None)
        assert_agree(actual[rows], expected[rows], 1e-5 if surrogate.continuous else 1e-9)

    settled = (4 * 1 + 1 * 2 + 2 * 1 + 8 * 0.25) / 4
    assert run(["odd_value"], 0.001)["odd_value"][-1] == pytest.approx(settled + (1 - settled) * np.exp(-0.16), 1e-6)


def test_a_loop_closed_around_a_block_without_feed_through_is_not_algebraic(tmp_path):
    text = export(EXAMPLES["linear-oscillator"], tmp_path / "Beam.mo", format="modelica").read_text()
    equation = next(line for line in text.splitlines() if line.startswith("  u = "))
    assert "surrogate_state" in equation
    assert not {"F", "r"} & set(equation.replace("(", " ").replace(")", " ").replace("*", " ").split())
