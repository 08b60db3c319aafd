"""The master as an importer, against FMUs that insist on what the FMI standard says."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import cosim
from cosim import RunFailed, Simulation, Sine, System, Table
from cosim.fmu.toolchain import compile_library, host_platform
from tests.master.fmus import edited, lag, scripted

PARAMETERS = {"period": 0, "fail_at": 1e9, "status": 0, "longest": 1e9, "end_at": 1e9}
STRICT = """<fmiModelDescription fmiVersion="2.0" modelName="strict" guid="strict">
<ModelExchange modelIdentifier="strict"/>
<CoSimulation modelIdentifier="strict" canHandleVariableCommunicationStepSize="true" canGetAndSetFMUstate="true"/>
<LogCategories><Category name="logAll"/><Category name="logStatusError"/></LogCategories>
<ModelVariables>
<ScalarVariable name="u" valueReference="0" causality="input"><Real start="0"/></ScalarVariable>
<ScalarVariable name="x" valueReference="1" causality="output" initial="exact"><Real start="1"/></ScalarVariable>
<ScalarVariable name="der(x)" valueReference="2"><Real derivative="2"/></ScalarVariable>
<ScalarVariable name="ticks" valueReference="3" causality="output" variability="discrete"><Real/></ScalarVariable>
<ScalarVariable name="guess" valueReference="4" causality="calculatedParameter" variability="fixed" initial="approx">
<Real start="0"/></ScalarVariable>
{}</ModelVariables>
<ModelStructure><Outputs><Unknown index="2" dependencies=""/><Unknown index="4" dependencies=""/></Outputs>
<Derivatives><Unknown index="3"/></Derivatives></ModelStructure></fmiModelDescription>""".format(
    "".join(
        f'<ScalarVariable name="{name}" valueReference="{reference}" causality="parameter" variability="fixed">'
        f'<Real start="{start}"/></ScalarVariable>'
        for reference, (name, start) in enumerate(PARAMETERS.items(), 5)
    )
)
ARRAYS = """<fmiModelDescription fmiVersion="3.0" modelName="arrays" instantiationToken="arrays">
<CoSimulation modelIdentifier="arrays" canHandleVariableCommunicationStepSize="true"/>
<ModelVariables>
<UInt64 name="n" valueReference="0" causality="structuralParameter" variability="fixed" start="2" max="8"/>
<Float64 name="u" valueReference="1" causality="input" start="7 8"><Dimension valueReference="0"/></Float64>
<Float64 name="gain" valueReference="2" causality="parameter" variability="tunable" start="1">
<Dimension valueReference="0"/></Float64>
<Float64 name="y" valueReference="3" causality="output"><Dimension valueReference="0"/></Float64>
</ModelVariables>
<ModelStructure><Output valueReference="3" dependencies="1"/></ModelStructure></fmiModelDescription>"""
WAYS = {"co-simulation": {}, "isolated": {"isolated": True}} | {name: {"solver": name} for name in ("cvode", "radau")}


def _built(folder, name, description, fmi):
    host = host_platform()
    library = compile_library([Path(__file__).with_name(f"{name}.c")], folder / "library")
    with zipfile.ZipFile(folder / f"{name}.fmu", "w") as archive:
        archive.writestr("modelDescription.xml", description)
        archive.write(library, f"binaries/{host.folder(fmi)}/{name}{host.suffix}")
    return folder / f"{name}.fmu"


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    return _built(tmp_path_factory.mktemp("strict"), "strict", STRICT, 2)


@pytest.fixture(scope="module")
def arrays(tmp_path_factory):
    return _built(tmp_path_factory.mktemp("arrays"), "arrays", ARRAYS, 3)


@pytest.mark.parametrize("mode", ["co-simulation", "model-exchange"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"scheme": "gauss-seidel"},
        {"extrapolation": "linear"},
        {"scheme": "gauss-seidel", "extrapolation": "linear"},
        {"tolerance": 1e-3},
    ],
    ids=str,
)
def test_every_scheme_keeps_to_the_state_tables(strict, mode, settings):
    system = System().add("a", strict).add("b", strict).connect("a.x", "b.u").connect("b.x", "a.u", gain=-1)
    result = cosim.run(system, stop=1, step=0.01, mode=mode, **settings)
    assert_allclose(result["a.x"], np.exp(-result.time) * (np.cos(result.time) - np.sin(result.time)), atol=0.02)


@pytest.mark.parametrize("way", WAYS)
def test_rounding_takes_no_fmu_past_the_stop_time(strict, way):
    assert 0.2 + 0.1 > 0.3
    assert cosim.run(strict, values={"period": 0.1}, stop=0.3, step=0.1, **WAYS[way]).time[-1] == 0.3


def test_a_time_event_that_is_announced_for_the_present_is_taken(strict):
    result = cosim.run(strict, values={"period": 0.25}, stop=1, step=0.25, mode="model-exchange")
    assert result["ticks"].tolist() == [1, 2, 3, 4, 5]


def test_a_guess_for_a_calculated_parameter_reaches_the_fmu(strict):
    assert cosim.run(strict, values={"guess": 3}, record=["guess"], stop=0)["guess"].tolist() == [3]


@pytest.mark.parametrize("way", WAYS)
def test_after_a_fatal_status_the_fmu_is_left_alone_and_its_reason_is_shown(strict, way):
    with pytest.raises(RunFailed, match=r"(?s)from t = 0\.\d+ s: it returned the status 'fatal'.*x burst valve #4"):
        cosim.run(strict, values={"fail_at": 0.55, "status": 4}, stop=1, step=0.1, **WAYS[way])


def test_a_fatal_status_spares_no_instance_of_the_same_binary(strict):
    system = System().add("a", strict).add("b", strict, {"fail_at": 0.05, "status": 4})
    with Simulation(system, step=0.1) as simulation:
        first, second = simulation._engine.members
        with pytest.raises(cosim.RunError, match="fatal"):
            simulation.step()
        assert first.address("DoStep") == second.address("DoStep")
    assert first.handle, "it must not even be freed"
    with Simulation(strict) as simulation:
        assert simulation._engine.members[0].address("DoStep") != first.address("DoStep")


@pytest.mark.parametrize("isolated", [False, True])
def test_a_discarded_step_ends_the_run_only_if_the_fmu_says_so(strict, isolated):
    result = cosim.run(strict, values={"end_at": 0.25}, stop=1, step=0.1, isolated=isolated)
    assert result.time.tolist() == [0, 0.1, 0.2, 0.25]
    with pytest.raises(RunFailed, match="Try a shorter step"):
        cosim.run(strict, values={"longest": 0.05}, stop=1, step=0.1, isolated=isolated)


def test_step_control_repeats_a_discarded_step_in_shorter_ones(strict):
    result = cosim.run(strict, values={"longest": 0.01}, stop=1, step=0.5, tolerance=1e-3)
    assert np.diff(result.time).max() <= 0.01
    assert_allclose(result["x"], np.exp(-result.time), rtol=1e-2)


def test_an_fmu_that_has_ended_the_run_is_given_no_more_inputs(strict):
    with Simulation(strict, values={"end_at": 0.05}, step=0.1) as simulation:
        simulation["u"] = 1.0
        simulation.step()
        with pytest.raises(cosim.RunError, match="has ended"):
            simulation["u"] = 2.0
        assert simulation["x"] == 1


@pytest.mark.parametrize("fmi", [2, 3])
def test_a_signals_detail_does_not_take_the_default_step_off_an_fmus_own_grid(fmi, tmp_path):
    variable = 'canHandleVariableCommunicationStepSize="true"'
    fmu = edited(
        lag(fmi), tmp_path / "a.fmu", (variable, "" if fmi == 2 else f'{variable} fixedInternalStepSize=".004"')
    )
    table = Table(np.arange(101) * 0.006, {"u": np.ones(101)})
    assert cosim.run(fmu, input=table).time[1] == (0.01 if fmi == 2 else 0.004)


def test_pythonfmu_finds_its_resources_in_a_folder_with_spaces_and_accents(tmp_path):
    (folder := tmp_path / "José Müller").mkdir()
    fmu = scripted({"y": ("Real", "output", 5.0)})
    command = [sys.executable, "-m", "pysurr", "run", fmu, "--stop", "0", "-o", tmp_path / "out.csv"]
    subprocess.run(command, env=os.environ | {"TMPDIR": str(folder)}, check=True)
    assert cosim.read_table(tmp_path / "out.csv")["y"].tolist() == [5]


def test_whole_arrays_go_from_a_file_through_a_resized_fmu_to_the_results(arrays, cli, tmp_path):
    (tmp_path / "in.csv").write_text("time,u\n0,1 2 3\n1,1 2 5\n")
    cli("run", arrays, "--input", "in.csv", "--set", "gain=1,10,100", "--set", "n=3", "--step", 1, "-o", "out.csv")
    result = cosim.read_table(tmp_path / "out.csv")
    assert result.matrix(["y[1]", "y[2]", "y[3]"]).tolist() == [[1, 20, 300], [2, 22, 503]]


@pytest.mark.parametrize("isolated", [False, True])
def test_arrays_connect_whole_and_undriven_elements_keep_their_values(arrays, isolated):
    system = System().add("a", arrays).add("b", arrays, {"gain": [2, 3]}).connect("a.y", "b.u")
    with Simulation(system.drive("a.u[1]", Sine(0.25)), step=1, isolated=isolated) as simulation:
        assert simulation["b.y"].tolist() == [0, 24]
        simulation.step()
        simulation["a.gain"] = [5, 0]
        assert simulation["b.y"].tolist() == [2 * 5 + 0, 3 * 8 + 8]
