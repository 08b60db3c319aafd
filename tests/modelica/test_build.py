import os
import shutil
import subprocess
import sys
import uuid
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fmpy
import numpy as np
import pytest

import cosim
from cosim.fmu.binaries import unpack
from cosim.fmu.toolchain import compile_library
from pysurr import InputError
from pysurr.conformance.check import PROBES, check
from pysurr.conformance.driver import Driver
from pysurr.modelica import omc, reference
from pysurr.modelica.build import build, build_all
from tests.modelica.support import built, needs_modelica

pytestmark = needs_modelica

LAG = """model Lag
  parameter Real k = 4, target = 2;
  output Real x(start = 1, fixed = true);
equation
  der(x) = -k*(x - target);
end Lag;
"""


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    return folder / next(iter(files))


def first_value(fmu, name="y"):
    return cosim.run(fmu, stop=0.1, step=0.1)[name][0]


def activities(source, **options):
    seen = []
    fmu = build(source, progress=lambda activity, _: seen.append(activity.split()[0]), **options)
    return fmu, seen


def test_command_line_builds_a_reference_model_and_a_file(cli, tmp_path):
    assert cli("build", "spring").stdout == "Wrote spring.fmu\n"
    assert cli("build", "spring", "-o", "new/").stdout == f"Wrote {Path('new/spring.fmu')}\n"
    write(tmp_path, {"my models/größe.mo": LAG})
    cli("build", "my models/größe.mo", "--set", "target=5", "-o", "out put/lag.fmu")
    assert cosim.run(tmp_path / "out put/lag.fmu", stop=10)["x"][-1] == pytest.approx(5, rel=1e-5)
    description = cosim.describe(tmp_path / "spring.fmu")
    assert (description.fmi, bool(description.co_simulation), bool(description.model_exchange)) == (2, True, True)


def test_all_builds_every_reference_model(tmp_path):
    paths = build_all(tmp_path / "fmus")
    assert sorted(tmp_path.glob("fmus/*")) == sorted(paths)
    assert {path.stem: path.read_bytes() for path in paths} == {
        name: built(name).read_bytes() for name in reference.CLASSES
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "--all"),
        (["bean"], "Did you mean 'beam'?"),
        (["absent.mo"], "does not exist"),
        (["."], "package.mo"),
        (["beam", "--all"], "takes only -o"),
        (["beam", "--model", "X"], "reference model"),
        (["lag.mo", "--model", "Lag); system(1"], "not the name of a Modelica class"),
        (["lag.mo", "--model", "Leg"], "Did you mean 'Lag'?"),
        (["lag.mo", "--library", "nowhere"], "No Modelica library"),
        (["lag.mo", "--set", "targt=1"], "Did you mean 'target'?"),
        (["lag.mo", "--set", "k=1); end X; //"], "--set"),
        (["spring", "--set", "u=1"], "not a parameter"),
        (["lag.mo", "-o", "lag.mo"], "also an input"),
        (["spring", "-o", "lag.mo"], "no name for an FMU"),
    ],
)
def test_bad_arguments_are_explained_and_write_nothing(cli, tmp_path, arguments, message):
    file = write(tmp_path, {"lag.mo": LAG})
    assert message in cli("build", *arguments, status=2).stderr
    assert list(tmp_path.iterdir()) == [file]
    assert file.read_text() == LAG


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LAG.replace("-k*", "-gain*"), r"lag\.mo:5:3: Variable gain not found"),
        (LAG.replace("target = 2;", "target = 2"), r"lag\.mo:[23]:\d+: Missing token"),
        (LAG.replace("equation", "  Real spare;\nequation"), "Too few equations"),
        ("package Empty end Empty;", "no model or block"),
        ("", "no model or block"),
    ],
)
def test_modelica_error_names_its_place_and_keeps_the_earlier_fmu(tmp_path, text, message):
    earlier = write(tmp_path, {"lag.fmu": "earlier"})
    with pytest.raises(InputError, match=message):
        build(write(tmp_path, {"lag.mo": text}), output=earlier)
    assert earlier.read_text() == "earlier"


def test_package_builds_with_its_library_and_only_what_an_edit_reaches_is_compiled_again(tmp_path):
    unique = uuid.uuid4().hex
    write(
        tmp_path,
        {
            "Plant/package.mo": "package Plant end Plant;",
            "Plant/One.mo": f'within Plant; model One "{unique}" output Real y = Tables.gain; end One;',
            "Plant/Two.mo": "within Plant; model Two output Real y = 2; end Two;",
            "libraries/Tables 1.0/package.mo": "package Tables constant Real gain = 3; end Tables;",
        },
    )
    plant, libraries = tmp_path / "Plant", tmp_path / "libraries"
    with pytest.raises(InputError, match=r"--model: Plant\.One, Plant\.Two"):
        build(plant)
    with pytest.raises(InputError, match=r"One\.mo:1:.*Tables.*\n.*--library"):
        build(plant, model="Plant.One")
    options = {"model": "Plant.One", "library": libraries}
    fmu, work = activities(plant, **options)
    assert (first_value(fmu), work[-1]) == (3, "Compiling")
    assert activities(plant, **options) == (fmu, [])
    assert build(plant / "One.mo", library=[libraries / "Tables 1.0"]) == fmu
    assert build(plant, model="One", library=libraries) == fmu

    write(tmp_path, {"Plant/Two.mo": "within Plant; model Two output Real y = 22; end Two;"})
    assert activities(plant, **options) == (fmu, ["Translating"])
    write(libraries, {"Tables 1.0/package.mo": "package Tables constant Real gain = 4; end Tables;"})
    assert first_value(build(plant, **options)) == 4


def test_an_edit_behind_a_linked_folder_is_seen(tmp_path):
    plant = "package Plant model One output Real y = Parts.gain; end One; end Plant;"
    parts = "within Plant; package Parts constant Real gain = {}; end Parts;"
    package = write(tmp_path, {"Plant/package.mo": plant, "elsewhere/package.mo": parts.format(3)}).parent
    (package / "Parts").symlink_to(tmp_path / "elsewhere")
    assert first_value(build(package)) == 3
    write(tmp_path, {"elsewhere/package.mo": parts.format(4)})
    assert first_value(build(package)) == 4


def test_warnings_are_shown_with_their_place_also_from_the_cache(cli, tmp_path):
    write(tmp_path, {"lag.mo": LAG.replace("k = 4", "k(start = 4)").replace(", fixed = true", "")})
    for _ in range(2):
        said = cli("build", "lag.mo").stderr
        assert "lag.mo:2:3: warning: Parameter k has no value" in said
        assert "warning: The initial conditions are not fully specified.\n" in said


def test_a_path_beside_the_model_keeps_its_value(tmp_path):
    table = (tmp_path / "table.txt").as_posix()
    fmu = build(write(tmp_path, {"lag.mo": LAG.replace("equation", f'parameter String file = "{table}";\nequation')}))
    assert cosim.describe(fmu).variables["file"].start == table
    with zipfile.ZipFile(fmu) as archive:
        assert table.encode() in archive.read("binaries/linux64/Lag.so")


def test_two_builds_of_one_model_at_once_compile_it_once(tmp_path):
    file = write(tmp_path, {"lag.mo": LAG.replace("model Lag", f'model Lag "{uuid.uuid4().hex}"')})
    with ThreadPoolExecutor(2) as pool:
        (first, work), (second, other_work) = pool.map(activities, [file, file])
    assert first == second
    assert (work + other_work).count("Translating") == 1


def test_values_keep_their_types_and_the_experiment():
    text = """
        model Kinds
          type Mode = enumeration(slow, fast);
          parameter Mode mode = Mode.slow;
          parameter Real table[:] = {1};
          parameter Boolean on = false;
          parameter String label = "", file = "";
          output Real y = (if on and mode == Mode.fast then sum(table) else 0) + time;
          annotation(experiment(StopTime = 7, Tolerance = 1e-9, Interval = 0.25));
        end Kinds;"""
    label = 'a\\b"); end X; //'
    fmu = built(text, mode="Mode.fast", table=[1, 2.5, -1e-1], on=True, label=label, file='"data.csv"')
    description = cosim.describe(fmu)
    assert first_value(fmu) == pytest.approx(3.4)
    assert [description.variables[name].start for name in ("label", "file")] == [label, "data.csv"]
    assert (description.experiment.stop, description.experiment.step, description.experiment.tolerance) == (
        7,
        0.25,
        1e-9,
    )
    assert description.name == "Kinds"


def test_external_c_is_linked_and_its_edits_are_seen(tmp_path):
    package = write(
        tmp_path,
        {
            "with space/Ext/package.mo": """
                package Ext
                  function near input Real x; output Real y; external "C" annotation(Include = "#include \\"near.h\\"");
                  end near;
                  function far input Real x; output Real y; external "C" annotation(Library = "far"); end far;
                  model M input Real u(start = 1); output Real y = near(u) + far(u); end M;
                end Ext;""",
            "with space/Ext/Resources/Include/near.h": "static double near(double x) { return 2 * x; }",
            "far.c": "double far(double x) { return 10 * x; }",
        },
    ).parent
    with pytest.raises(InputError, match=r"libfar\.so"):
        build(package)
    (package / "Resources/Library").mkdir()
    compile_library([tmp_path / "far.c"], package / "Resources/Library/libfar.so", flags=["-Wl,-soname,libfar.so"])
    assert first_value(build(package)) == 12
    write(package, {"Resources/Include/near.h": "static double near(double x) { return 3 * x; }"})
    fmu = build(package)
    shutil.rmtree(package)
    assert first_value(fmu) == 13


@pytest.mark.skipif(sys.platform != "linux", reason="ldd is Linux's")
def test_fmu_needs_only_the_c_library_and_names_no_local_folder(tmp_path):
    with zipfile.ZipFile(built("crane")) as archive:
        binary = archive.extract("binaries/linux64/crane.so", tmp_path)
        content = b"".join(archive.read(name) for name in archive.namelist())
    needed = subprocess.run(["ldd", binary], capture_output=True, text=True, check=True).stdout
    libraries = {Path(line.split()[0]).name.split(".")[0] for line in needed.splitlines()}
    assert libraries <= {"linux-vdso", "ld-linux-x86-64", "libc", "libm", "libpthread", "libdl"}
    for folder in (omc.find().home, reference.library_folder(), "pysurr-"):
        assert os.fsencode(folder) not in content


def test_instances_of_one_library_leave_each_other_alone():
    text = """
        model Work
          function f input Real x; output Real y; protected Real a[2000];
            algorithm a := fill(x, 2000); y := sum(a)/2000; annotation(Inline = false); end f;
          input Real u(start = 0);
          output Real x(start = 1, fixed = true);
        equation
          der(x) = u - f(x);
        end Work;"""
    probes = "two-instances", "threads"
    report = check(built(text), skip=set(PROBES) - set(probes))
    assert [report[probe].detail for probe in probes] == ["Identical."] * 2


def test_a_process_may_make_more_instances_than_it_has_thread_keys(tmp_path):
    description = cosim.describe(built(LAG))
    unpack(description, tmp_path)
    for _ in range(1100):
        driver = Driver(description, tmp_path)
        driver.initialise()
        driver.step_to(0.25)
        (x,) = driver.get(["x"])
        driver.close()
    assert x == pytest.approx(2 - np.exp(-1), abs=1e-4)


def co_simulated(fmu, **options):
    return fmpy.simulate_fmu(str(fmu), fmi_type="CoSimulation", **options)


def test_co_simulation_integrates_and_is_silent(capfd):
    result = co_simulated(built(LAG), stop_time=2, output_interval=0.5)
    assert result["x"] == pytest.approx(2 - np.exp(-4 * result["time"]), abs=1e-5)
    assert capfd.readouterr().out == ""
    assert not fmpy.read_model_description(built(LAG)).coSimulation.canInterpolateInputs


def test_co_simulation_without_its_resources_is_refused(tmp_path, capfd):
    description = cosim.describe(built(LAG))
    unpack(description, tmp_path)
    shutil.rmtree(tmp_path / "resources")
    driver = Driver(description, tmp_path)
    driver.initialise()
    with pytest.raises(fmpy.fmi1.FMICallException):
        driver.step_to(0.5)
    assert "resources folder is missing" in capfd.readouterr().out


def test_co_simulation_takes_a_step_of_many_thousand_internal_steps():
    text = "model Fast output Real x(start = 0, fixed = true); equation der(x) = 1000*cos(1000*time); end Fast;"
    assert co_simulated(built(text), stop_time=2, output_interval=2)["x"][-1] == pytest.approx(np.sin(2000), abs=0.01)


def test_co_simulation_survives_time_events_within_rounding_of_its_steps():
    text = """
        model Ticks
          output Real x(start = 0, fixed = true);
          discrete Real rate(start = 0, fixed = true);
        equation
          when sample(0.1, 0.1) then rate = pre(rate) + 1; end when;
          der(x) = rate;
        end Ticks;"""
    result = co_simulated(built(text), stop_time=3, output_interval=0.01)
    assert result["x"][-1] == pytest.approx(0.1 * sum(range(30)), rel=1e-4)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_co_simulation_frees_the_arrays_that_functions_return():
    text = """
        model Arrays
          function f input Real x; output Real y; protected Real a[5000];
            algorithm a := fill(x, 5000); y := a[5000]; annotation(Inline = false); end f;
          output Real x(start = 1, fixed = true);
        equation
          der(x) = -f(x);
        end Arrays;"""
    pages = []

    def measure(time, recorder):
        pages.append(int(Path("/proc/self/statm").read_text().split()[1]))
        return True

    co_simulated(built(text), stop_time=2, output_interval=1e-3, step_finished=measure)
    assert pages[-1] - pages[100] < 2000
