import os
import re
import shutil
import struct
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from fmpy import simulate_fmu
from fmpy.fmi1 import FMICallException

from cosim.fmu.binaries import library_path
from cosim.fmu.describe import describe
from cosim.fmu.toolchain import compile_library, fmi_headers, host_platform, run_zig
from pysurr.conformance.c_host import run_in_c_host
from pysurr.conformance.driver import Driver
from pysurr.exporters.export import export
from pysurr.surrogates.definition import Port, names
from pysurr.surrogates.simulate import simulate
from tests.exporters.support import exported, instance, named, play, started
from tests.surrogates.cases.linear import lag, modal
from tests.surrogates.cases.narx import network
from tests.surrogates.examples import EXAMPLES, assert_agree, awkward, excitation, solved

both_versions = pytest.mark.parametrize("wrapper", ["fmi2", "fmi3"])
CONTINUOUS = {name: surrogate for name, surrogate in EXAMPLES.items() if surrogate.continuous}
STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
GCC = shutil.which("gcc") if sys.platform == "linux" else None


@both_versions
@pytest.mark.parametrize("name", CONTINUOUS)
def test_model_exchange_agrees_with_the_definition(name, wrapper):
    surrogate = CONTINUOUS[name]
    inputs = excitation(surrogate, 60, hold=20)
    driver = started(surrogate, wrapper, inputs, model_exchange=True)
    assert_agree(play(driver, surrogate, inputs), solved(surrogate, inputs), 1e-5)


def test_only_continuous_surrogates_offer_model_exchange():
    assert describe(exported(EXAMPLES["linear-sampled"])).model_exchange is None


def test_states_have_nominals_of_their_own_size():
    tiny = replace(lag(), arrays=lag().arrays | {"B": 4e-6, "x0": 0})
    assert 1e-7 < describe(exported(tiny)).variables["surrogate.state[1]"].nominal < 2e-6


@both_versions
@pytest.mark.parametrize("model_exchange", [False, True])
@pytest.mark.parametrize("name", EXAMPLES)
def test_directional_derivatives_match_differences(name, model_exchange, wrapper):
    surrogate = EXAMPLES[name]
    if model_exchange and not surrogate.continuous:
        with pytest.raises(Exception, match="nstantiat"):
            description = describe(exported(surrogate, wrapper))
            Driver(replace(description, model_exchange=description.co_simulation), description.path.parent, True)
        return
    inputs = excitation(surrogate, 5)
    driver = started(surrogate, wrapper, inputs, model_exchange=model_exchange)
    play(driver, surrogate, inputs)
    variables, states = driver.description.variables, driver.description.states
    knowns = names(surrogate.inputs) + list(states) * model_exchange
    unknowns = names(surrogate.outputs) + [f"der({state})" for state in states]
    seed, centre = np.random.default_rng(0).normal(size=len(knowns)), driver.get(knowns)
    references = [[variables[each].reference for each in group] for group in (unknowns, knowns)]
    exact = driver.fmu.getDirectionalDerivative(*references, seed.tolist())

    def moved(distance):
        setter = driver.fmu.setFloat64 if wrapper == "fmi3" else driver.fmu.setReal
        setter(references[1], (centre + distance * seed).tolist())
        return driver.get(unknowns)

    np.testing.assert_allclose(exact, (moved(1e-6) - moved(-1e-6)) / 2e-6, rtol=1e-5, atol=1e-6)


def test_during_initialisation_outputs_follow_parameters_through_the_start_state():
    driver = instance(EXAMPLES["linear-oscillator"])
    driver.fmu.enterInitializationMode()
    u, knowns = driver.description.variables["u"], ["r", "preload", "surrogate.start[1]", "F"]
    slopes = [
        driver.fmu.getDirectionalDerivative([u.reference], [driver.description.variables[name].reference], [1])[0]
        for name in knowns
    ]
    assert slopes == pytest.approx([0.2, 0.1, 1, 0])
    assert (u.initially_depends_on, u.depends_on) == ({"r"}, set())


def test_the_generated_tanh_is_accurate_to_rounding():
    arrays = {"W1": 1, "b1": 0, "W2": 1, "b2": 0, "x0": np.zeros(0)}
    bare = replace(network(), arrays=arrays, settings={"output_lags": 0, "input_lags": [[0]]}, inputs=(Port("a"),))
    a = np.r_[np.linspace(-25, 25, 4001), np.geomspace(1e-300, 1e300, 601)]
    actual = run_in_c_host(exported(bare), {"a": a}, ["u0"], rows=len(a), step=bare.step).outputs
    np.testing.assert_allclose(actual[:, 0], np.tanh(a), rtol=1e-15)


@pytest.mark.parametrize("surrogate", [network(4, 27), modal(10)], ids=["network", "modal"])
def test_large_surrogates_agree_and_give_the_same_bits_without_avx2(surrogate, tmp_path):
    inputs = excitation(surrogate, 200)
    wide = play(started(surrogate, "fmi2", inputs), surrogate, inputs)
    assert_agree(wide, simulate(surrogate, inputs))
    description = describe(exported(surrogate))
    folder = shutil.copytree(description.path.parent, tmp_path / "copy")
    header = folder / "sources/model.h"
    assert "#define WIDE 1" in header.read_text()
    header.write_text(header.read_text().replace("#define WIDE 1", "#define WIDE 0"))
    library = library_path(description, description.co_simulation.identifier, folder)
    compile_library([folder / "sources/fmi2.c"], library, flags=["-ffp-contract=off"], lean=True)
    driver = Driver(description, folder)
    driver.initialise(0, named(surrogate, inputs[0]))
    np.testing.assert_array_equal(play(driver, surrogate, inputs), wide)


@pytest.mark.parametrize(
    ("name", "wrapper"),
    [*((name, "fmi2") for name in EXAMPLES), *((name, "fmi3") for name in ("linear-oscillator", "awkward"))],
)
def test_the_sources_are_clean_under_warnings_and_sanitisers(name, wrapper, tmp_path):
    """The address sanitiser comes with GCC. Without it, undefined behaviour is still trapped."""
    surrogate = EXAMPLES.get(name) or awkward()
    description = describe(exported(surrogate, wrapper))
    source, library = description.path.parent / f"sources/{wrapper}.c", tmp_path / f"checked{host_platform().suffix}"
    flags, environment = [*STRICT, f"-D{wrapper.upper()}_OVERRIDE_FUNCTION_PREFIX"], {}
    run_zig(tmp_path, "cc", *flags, "-isystem", fmi_headers(), "-c", source, "-o", "clang.o")
    runtime = (
        GCC and subprocess.run([GCC, "-print-file-name=libasan.so"], capture_output=True, text=True).stdout.strip()
    )
    if runtime and Path(runtime).is_absolute():
        flags += ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all", "-shared", "-fPIC"]
        subprocess.run([GCC, *flags, "-isystem", fmi_headers(), source, "-o", library, "-lm"], check=True)
        environment = {"LD_PRELOAD": runtime, "ASAN_OPTIONS": "detect_leaks=0", "PYTHONMALLOC": "malloc"}
    else:
        compile_library([source], library, flags=[flags[-1], "-fsanitize=undefined", "-fsanitize-trap=all"], lean=True)
    arguments = library, description.fmi, description.token, len(description.variables), len(description.states)
    command = [sys.executable, "-IS", Path(__file__).with_name("random_calls.py"), *arguments, surrogate.step]
    done = subprocess.run(list(map(str, command)), env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) > 300


def test_the_sources_of_two_surrogates_link_into_one_program(tmp_path):
    sources = [exported(EXAMPLES[name], "fmi3").parent / "sources/fmi3.c" for name in ("narx-5-8-1", "valve")]
    assert compile_library(sources, tmp_path / "both", lean=True).stat().st_size


def elf_sections(binary):
    table, size, count, names_at = struct.unpack_from("<Q10xHHH", binary, 40)
    headers = [struct.unpack_from("<I20xQQ", binary, table + size * index) for index in range(count)]
    text = binary[headers[names_at][1] :]
    return {text[name : text.index(0, name)].decode(): length for name, _, length in headers}


@pytest.mark.parametrize("fmi", [2, 3])
def test_one_file_serves_every_platform_with_nothing_but_its_c_library(tmp_path, fmi):
    fmu = export(EXAMPLES["valve"], tmp_path / "all.fmu", fmi=fmi)
    with zipfile.ZipFile(fmu) as archive:
        binaries = {name.split("/")[1]: archive.read(name) for name in archive.namelist() if "binaries/" in name}
        assert ("sources/buildDescription.xml" in archive.namelist()) == (fmi == 3)
    if fmi == 2:
        universal = binaries.pop("darwin64")
        assert binaries["aarch64-darwin"] in universal
        assert universal[:8] == bytes.fromhex("cafebabe00000002")
        for name, at in (("x86_64-darwin", 8), ("aarch64-darwin", 28)):
            offset, size = struct.unpack_from(">8xII", universal, at)
            binaries[name] = universal[offset : offset + size]
        binaries |= {"x86_64-linux": binaries.pop("linux64"), "x86_64-windows": binaries.pop("win64")}
    assert len(binaries) == 5
    assert all(f"fmi{fmi}DoStep".encode() in binary and b"surrogate_fmi" not in binary for binary in binaries.values())
    assert binaries["x86_64-darwin"][:8].hex() == "cffaedfe07000001"
    assert binaries["aarch64-darwin"][:8].hex() == "cffaedfe0c000001"
    assert set(re.findall(rb"\w+\.dll", binaries["x86_64-windows"])) <= {b"library.dll", b"ucrtbase.dll", b"ntdll.dll"}
    for name, machine in (("x86_64-linux", 62), ("aarch64-linux", 183)):
        assert binaries[name][18] == machine
        assert set(re.findall(rb"lib\w+\.so", binaries[name])) <= {b"libc.so", b"libm.so"}
        assert max(map(int, re.findall(rb"GLIBC_2\.(\d+)", binaries[name]))) <= 17
        # With no writable data there can be no global state.
        assert not {".data", ".bss"} & {section for section, size in elf_sections(binaries[name]).items() if size}


@both_versions
def test_fmpy_simulates_it_with_one_call(wrapper):
    result = simulate_fmu(str(exported(lag(), wrapper)), stop_time=1, start_values={"u": 3}, output_interval=0.037)
    assert_agree(result["y"], 3 - 2 * np.exp(-4 * result["time"]), 1e-12)


def test_fmi_3_logs_with_its_escapes_and_only_while_its_category_is_on(capfd):
    driver = instance(awkward(), "fmi3")
    for switch, is_logged in (((False, []), False), ((True, ["logStatusError"]), True)):
        driver.fmu.setDebugLogging(*switch)
        with pytest.raises(FMICallException):
            driver.set({awkward().inputs[0].name: np.nan})
        assert ("%n ##" in "".join(capfd.readouterr())) == is_logged


def test_fmi_3_ignores_a_request_to_evaluate_discrete_states():
    driver = started(lag(), "fmi3", [[0]], model_exchange=True)
    driver.fmu.enterEventMode()
    assert driver.fmu.fmi3EvaluateDiscreteStates(driver.fmu.component) == 0
