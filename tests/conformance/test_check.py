import json
import zipfile
from dataclasses import asdict, replace
from itertools import permutations

import pytest

import pysurr
from cosim.fmu.description import Unit
from cosim.hil.devices import TOOL
from cosim.progress import silent
from pysurr.conformance.check import PROBES, _findings
from pysurr.surrogates.definition import Port
from pysurr.validation.scores import Error, Scores, Speed, Stability
from tests.conformance.faulty import FAULTS, SOUND, edited
from tests.exporters.support import exported
from tests.modelica.support import built, needs_modelica
from tests.surrogates.examples import EXAMPLES
from tests.third_party import gemseo_fmu


def only(*probes):
    return [probe for probe in PROBES if probe not in probes]


def not_passed(report):
    assert [finding for finding in report.findings if finding.status == "fail"] == []
    return {finding.probe: finding.status for finding in report.findings if finding.status != "pass"}


def test_a_sound_fmu_passes_every_probe(cli, tmp_path):
    done = cli("check", edited(tmp_path, []), "--against", exported(SOUND), "--json", "result.json")
    result = json.loads((tmp_path / "result.json").read_text())
    assert result["passed"]
    probes = only("fit")
    assert [(each["probe"], each["status"]) for each in result["findings"]] == [(probe, "pass") for probe in probes]
    assert f"{len(probes)} passed" in done.stdout


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_is_caught_by_its_probe(tmp_path, fault):
    probe, edits = FAULTS[fault]
    report = pysurr.check(edited(tmp_path, edits), skip=only(probe), time_limit=5 if fault == "hangs" else 60)
    assert report[probe].status == "fail"
    assert probe == "run" or report["run"].status == "pass"
    assert not report.passed
    assert f"{probe:19}FAIL" in repr(report)


def test_a_solver_that_starts_afresh_from_a_restored_state_is_only_warned_of(tmp_path):
    restore = "instance->stepper.state = saved->state;"
    fmu = edited(tmp_path, [("sources/instance.h", restore, f"{restore} VALUES(instance)[FIRST_STATE] += 5e-4;")])
    assert pysurr.check(fmu, skip=only("rollback"))["rollback"].status == "warn"


def test_a_failure_gives_exit_status_1_and_its_cause(cli, tmp_path):
    done = cli("check", edited(tmp_path, FAULTS["crashes"][1]), status=1)
    assert "FAIL  Crashed (Segmentation fault" in done.stdout


def test_a_pythonfmu_surrogate_is_flagged_only_for_needing_python():
    report = pysurr.check(exported(SOUND, "pythonfmu"), skip=["memory"])
    assert not_passed(report) == {"c-host": "warn", "memory": "skip", "model-exchange": "skip"}


def test_an_fmi_3_network_passes():
    report = pysurr.check(exported(EXAMPLES["narx-5-8-1"], "fmi3"), skip=["memory"])
    assert not_passed(report) == {"memory": "skip", "model-exchange": "skip", "pyfmi": "skip"}


def test_an_fmu_with_model_exchange_alone_is_probed_through_a_solver(tmp_path):
    description = (exported(SOUND).parent / "modelDescription.xml").read_text()
    interface = description[description.index("<CoSimulation") : description.index("</CoSimulation>") + 15]
    report = pysurr.check(edited(tmp_path, [("modelDescription.xml", interface, "")]), skip=["memory"])
    assert not_passed(report) == {"memory": "skip", "model-exchange": "skip", "step-size": "skip"}


@needs_modelica
def test_rounding_that_an_adaptive_solver_amplifies_is_no_fault():
    report = pysurr.check(built("crane"), skip=only("extra-calls", "master"))
    assert {report[probe].status for probe in ("extra-calls", "master")} <= {"pass", "warn"}


def described_as(folder, old, new):
    with zipfile.ZipFile(exported(SOUND)) as sound, zipfile.ZipFile(folder / "copy.fmu", "w") as copy:
        for name in sound.namelist():
            content = sound.read(name)
            copy.writestr(name, content.replace(old.encode(), new.encode(), 1) if name.endswith(".xml") else content)
    return folder / "copy.fmu"


def test_a_start_value_that_is_no_number_is_a_finding(tmp_path):
    report = pysurr.check(described_as(tmp_path, 'start="0.0"', 'start="0,5"'), skip=only("model-description"))
    assert (report["model-description"].status, report["run"].status) == ("fail", "pass")


def test_an_adapter_is_never_run(tmp_path):
    adapter = described_as(tmp_path, 'Tool="pysurr"', f'Tool="{TOOL}"')
    for source, against in ((adapter, None), (exported(SOUND), adapter)):
        with pytest.raises(pysurr.InputError, match="is an adapter"):
            pysurr.check(source, against=against)


def test_the_response_is_compared_even_where_the_other_probes_cannot_run():
    probes = {"run": lambda: ("skip", ""), "reset": lambda: ("pass", ""), "response": lambda: ("fail", "")}
    assert [each.status for each in _findings(probes, (), "", silent)] == ["skip", "skip", "fail"]


def test_someone_elses_fmu_agrees_in_three_importers():
    probes = "run", "c-host", "master", "pyfmi"
    report = pysurr.check(gemseo_fmu("Mass_Damper"), inputs={"f": (-2000, 2000)}, skip=only(*probes))
    assert [report[probe].status for probe in probes] == ["pass"] * 4


@pytest.mark.parametrize(
    ("change", "ports", "response"),
    [
        ({"arrays": SOUND.arrays | {"A": -4.02}}, "pass", "pass"),
        ({"arrays": SOUND.arrays | {"A": -6}}, "pass", "fail"),
        ({"outputs": (Port("y", Unit("mm")),)}, "fail", "pass"),
        ({"outputs": (Port("renamed"),)}, "fail", "fail"),
        ({"inputs": (Port("u", start=0.5),)}, "warn", "pass"),
    ],
)
def test_ports_and_responses_are_compared_with_the_original(change, ports, response):
    report = pysurr.check(exported(replace(SOUND, **change)), against=exported(SOUND), skip=only("ports", "response"))
    assert (report["ports"].status, report["response"].status) == (ports, response)


def response(candidate, original, **options):
    return pysurr.check(exported(candidate), against=exported(original), skip=only("response"), **options)["response"]


def first_order(a, b=1, **changes):
    trained = {"envelope": {"u": (-1, 1), "y": (-1.1, 1.1)}, "duration": 5}
    return replace(SOUND, arrays=SOUND.arrays | {"A": a, "B": b, "D": 0, "x0": 0}, **trained | changes)


def test_a_runaway_that_takes_longer_than_the_default_experiment_is_found():
    # They differ by 0.6 % of the range within the experiment, and then a hidden mode takes over.
    arrays = {"A": [[-1, 0], [0, 1]], "B": [1, 1e-4], "C": [[1, 1]], "c": [0, 0], "x0": [0, 0]}
    latching = replace(first_order(-1), arrays=first_order(-1).arrays | arrays, state_nominals=())
    assert "'y' runs away" in response(latching, first_order(-1)).detail


def test_an_integrator_is_compared_only_while_it_stays_in_its_trained_range():
    leaking = first_order(-0.004, duration=50)
    assert response(leaking, first_order(0)).status == "pass"
    assert response(leaking, first_order(0), inputs={"u": (1, 2)}).status == "fail"


def test_boolean_inputs_move_too():
    switched = {"inputs": (Port("u", type="Boolean"),), "envelope": {"u": (0, 1)}}
    assert response(first_order(-1, 1, **switched), first_order(-1, 1, **switched)).status == "pass"
    assert response(first_order(-1, 2, **switched), first_order(-1, 1, **switched)).status == "fail"


@pytest.mark.parametrize(("nrmse", "status"), [(0.05, "pass"), (0.5, "warn"), (32, "fail"), (float("inf"), "fail")])
def test_a_fit_that_missed_its_tolerance_is_reported(nrmse, status):
    scores = Scores({"y": Error("", 1, 1, nrmse, nrmse)}, {}, Stability("proved", ""), Speed(1, 1), 0.1)
    fmu = exported(replace(SOUND, scores={"passed": scores.passed} | asdict(scores)))
    assert pysurr.check(fmu, skip=only("fit"))["fit"].status == status


def test_the_flag_of_a_modelica_block_is_no_port_to_compare():
    block = replace(SOUND, outputs=(*SOUND.outputs, Port("surrogate_outside_envelope")))
    block = replace(block, arrays=SOUND.arrays | {"C": [1, 0], "D": [0.5, 0], "d": [0, 0]})
    for pair in permutations(map(exported, (block, first_order(-1)))):
        assert pysurr.check(pair[0], against=pair[1], skip=only("ports"))["ports"].status == "pass"


def test_the_original_is_given_the_parameters_that_the_surrogate_was_fitted_with():
    arrays = SOUND.arrays | {"B": [[4, 4]], "D": [[0.5, 0]]}
    original = exported(replace(SOUND, arrays=arrays, parameters=(Port("bias"),)))
    fitted = exported(replace(SOUND, arrays=SOUND.arrays | {"c": 8}, provenance={"fixed values": {"bias": 2}}))
    assert pysurr.check(fitted, against=original, skip=only("response")).passed
    assert not pysurr.check(fitted, against=original, values={"bias": 0}, skip=only("response")).passed


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"skip": ["thread"]}, "Did you mean 'threads'"),
        ({"inputs": {"U": (0, 1)}}, "Did you mean 'u'"),
        ({"inputs": {"u": (1, 0)}}, "the lower first"),
        ({"step": 0}, "positive"),
        ({"time_limit": -1}, "time limit"),
        ({"values": {"k": 1}}, "needs --against"),
        ({"against": "missing.fmu"}, "Cannot read"),
    ],
)
def test_bad_options_are_refused_before_anything_runs(options, message):
    with pytest.raises(pysurr.InputError, match=message):
        pysurr.check(exported(SOUND), **options)
