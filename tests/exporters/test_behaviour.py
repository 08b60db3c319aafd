"""What every family must do in every wrapper."""

from dataclasses import replace

import numpy as np
import pytest
from fmpy.fmi1 import FMICallException
from fmpy.validation import validate_fmu

from cosim.fmu.describe import describe
from pysurr.surrogates.definition import Port, names
from pysurr.surrogates.simulate import simulate, trajectory
from tests.exporters.support import WRAPPERS, exported, instance, named, play, started
from tests.surrogates.cases.linear import lag
from tests.surrogates.examples import EXAMPLES, assert_agree, awkward, excitation

pytestmark = pytest.mark.parametrize("wrapper", WRAPPERS)
every_example = pytest.mark.parametrize("surrogate", EXAMPLES.values(), ids=EXAMPLES)
LAG, AWKWARD, OSCILLATOR, SAMPLED = lag(), awkward(), EXAMPLES["linear-oscillator"], EXAMPLES["linear-sampled"]


@every_example
def test_it_is_valid_and_agrees_with_its_definition(surrogate, wrapper):
    assert validate_fmu(str(exported(surrogate, wrapper))) == []
    inputs = excitation(surrogate, 600, hold=3)
    assert_agree(play(started(surrogate, wrapper, inputs), surrogate, inputs), simulate(surrogate, inputs))


@every_example
@pytest.mark.parametrize("parts", [1, 7, 36, "varying"])
def test_the_hosts_step_does_not_matter(surrogate, wrapper, parts):
    """The inputs are held for 12 steps of the grid, which the host takes in other parts."""
    inputs, random = excitation(surrogate, 97, hold=12), np.random.default_rng(1)
    driver, rows = started(surrogate, wrapper, inputs, start=100.0), []
    for row in inputs[::12]:
        rows.append(play(driver, surrogate, [row])[0])
        shares = (random.random(9) if parts == "varying" else np.ones(parts)).cumsum()
        for time in driver.time + 12 * surrogate.step * shares / shares[-1]:
            driver.step_to(time)
            driver.get(names(surrogate.outputs))
    assert_agree(np.array(rows), simulate(surrogate, inputs)[::12])


@every_example
def test_only_time_advances_the_state(surrogate, wrapper):
    inputs, others = excitation(surrogate, 30), excitation(surrogate, 30, seed=1)
    driver, rows = started(surrogate, wrapper, inputs), []
    for at, (row, other) in enumerate(zip(inputs, others, strict=True)):
        rows.append(play(driver, surrogate, [other, row, row], [at * surrogate.step] * 3)[-1])
    assert_agree(np.array(rows), simulate(surrogate, inputs))


@every_example
@pytest.mark.parametrize("serialise", [False, True])
def test_a_rollback_between_grid_points_forgets_the_detour(surrogate, wrapper, serialise):
    inputs, times = excitation(surrogate, 20), 0.7 * surrogate.step * np.arange(20)
    expected = play(started(surrogate, wrapper, inputs), surrogate, inputs, times)
    driver = started(surrogate, wrapper, inputs)
    play(driver, surrogate, inputs[:9], times[:9])
    restore = driver.save(serialise)
    for seed in (1, 2):
        play(driver, surrogate, excitation(surrogate, 6, seed=seed))
        restore()
        np.testing.assert_array_equal(play(driver, surrogate, inputs[8:], times[8:]), expected[8:])
        restore()


@every_example
def test_a_reset_forgets_everything(surrogate, wrapper):
    inputs = excitation(surrogate, 20)
    changed = {port.name: port.start + 0.1 for port in surrogate.parameters}
    driver = started(surrogate, wrapper, inputs[::-1], start=5.0, values=changed)
    play(driver, surrogate, inputs[::-1], 5 + 1.3 * surrogate.step * np.arange(20))
    driver.fmu.reset()
    driver.initialise(0.0, named(surrogate, inputs[0]))
    assert_agree(play(driver, surrogate, inputs), simulate(surrogate, inputs))


@every_example
def test_a_value_that_is_not_finite_is_refused_and_does_no_harm(surrogate, wrapper, capfd):
    inputs = excitation(surrogate, 10)
    driver = started(surrogate, wrapper, inputs)
    for value in (np.nan, np.inf):
        with pytest.raises(FMICallException):
            driver.set({surrogate.inputs[0].name: value})
        assert f"{surrogate.inputs[0].name} was given a value that is not finite" in "".join(capfd.readouterr())
    assert_agree(play(driver, surrogate, inputs), simulate(surrogate, inputs))
    driver.close()


@every_example
def test_parameters_and_the_start_state_can_be_set(surrogate, wrapper):
    inputs = excitation(surrogate, 40)
    inputs[0] = [port.start for port in surrogate.inputs]
    values = {port.name: port.start + 0.05 for port in surrogate.parameters}
    assert_agree(
        play(started(surrogate, wrapper, inputs, values=values), surrogate, inputs),
        simulate(surrogate, inputs, values=values),
    )
    state = trajectory(surrogate, inputs)[0][-1]
    values = {f"surrogate.start[{number}]": value for number, value in enumerate(state, 1)}
    assert_agree(
        play(started(surrogate, wrapper, inputs, values=values), surrogate, inputs),
        simulate(surrogate, inputs, start=state),
    )


@every_example
def test_declared_feed_through_is_exactly_the_real_one(surrogate, wrapper):
    inputs, outputs = excitation(surrogate, 12), names(surrogate.outputs)
    driver, followed = started(surrogate, wrapper, inputs), {name: set() for name in outputs}
    for at, row in enumerate(inputs[1:], 1):
        for name, value in named(surrogate, row).items():
            driver.step_to(at * surrogate.step)
            before = driver.get(outputs)
            driver.set({name: value})
            for output in np.array(outputs)[driver.get(outputs) != before]:
                followed[output].add(name)
    assert {name: driver.description.variables[name].depends_on for name in outputs} == followed


def test_a_linear_surrogate_is_exact_at_any_times(wrapper):
    times = np.r_[0, np.cumsum(10 ** np.random.default_rng(0).uniform(-9, -1, 300)), 1e3]
    actual = play(started(LAG, wrapper, [[3]]), LAG, np.full((len(times), 1), 3), times)
    assert_agree(actual[:, 0], 3 - 2 * np.exp(-4 * times), 1e-13)


def test_a_discrete_surrogate_latches_its_inputs_at_its_own_ticks(wrapper):
    inputs = excitation(SAMPLED, 60)
    actual = play(started(SAMPLED, wrapper, inputs), SAMPLED, inputs, SAMPLED.step / 3 * np.arange(60))
    assert_agree(actual, simulate(SAMPLED, inputs[::3]).repeat(3, axis=0))


def test_a_host_that_adds_up_its_steps_gains_or_loses_no_tick(wrapper):
    counter = replace(SAMPLED, arrays=LAG.arrays | {"A": 1, "B": 0, "c": 1, "x0": 0})
    driver, time = started(counter, wrapper, [[0]], start=1e6), 1e6
    for _ in range(6000):
        time += SAMPLED.step / 3
        driver.step_to(time)
    assert driver.get(["y"]) == 2000


def test_the_flag_tells_of_the_last_step_and_has_no_feed_through(wrapper):
    driver, flag = started(OSCILLATOR, wrapper, [[0, 0]]), "surrogate.outside_envelope"
    assert driver.description.variables[flag].depends_on == frozenset()
    seen = []
    for force in (0.5, 1.5, 0.5):
        driver.set({"F": force})
        seen.append(driver.get([flag])[0])
        driver.step_to(driver.time + 1e-3)
        seen.append(driver.get([flag])[0])
    assert seen == [0, 0, 0, 1, 1, 0]
    assert started(OSCILLATOR, wrapper, [[0, 0]], values={"preload": 2}).get([flag]) == 1
    assert started(OSCILLATOR, wrapper, [[0, 0]], values={"surrogate.start[1]": 60}).get([flag]) == 1


def test_a_tunable_parameter_acts_from_when_it_is_set(wrapper):
    valve = EXAMPLES["valve"]
    inputs = np.full((11, 1), 0.5)
    driver = started(valve, wrapper, inputs)
    play(driver, valve, inputs)
    driver.set({"load": 0.8})
    expected = simulate(valve, inputs, values={"load": 0.8}, start=trajectory(valve, inputs)[0][-1])
    assert_agree(play(driver, valve, inputs), expected)


def test_ports_keep_all_that_the_original_says_of_them(wrapper):
    fmu = exported(AWKWARD, wrapper)
    assert validate_fmu(str(fmu)) == []
    variables = describe(fmu).variables
    for port in AWKWARD.ports:
        assert Port.of(variables[port.name]) == replace(port, description=port.description.replace("\x07", " "))


def test_integer_and_boolean_ports_work_and_odd_names_reach_the_log(wrapper, capfd):
    inputs = np.array([[1.0, 2, 1]] * 30 + [[-3.0, 0, 0]] * 30)
    driver = started(AWKWARD, wrapper, inputs)
    actual = play(driver, AWKWARD, inputs)
    assert_agree(actual, simulate(AWKWARD, inputs))
    assert set(actual[:, 2]) == {0, 1}
    with pytest.raises(FMICallException):
        driver.set({AWKWARD.inputs[0].name: np.nan})
    assert "a.b[1, 2] %n #" in "".join(capfd.readouterr())


def set_real(driver, reference):
    (driver.fmu.setFloat64 if driver.description.fmi == 3 else driver.fmu.setReal)([reference], [1.0])


@pytest.mark.parametrize(
    ("initialised", "call", "message"),
    [
        (False, lambda driver: driver.step_to(1), "not allowed"),
        (False, lambda driver: driver.fmu.exitInitializationMode(), "not allowed"),
        (False, lambda driver: driver.get(["u"]), "before initialization"),
        (True, lambda driver: driver.fmu.enterInitializationMode(), "not allowed"),
        (True, lambda driver: (driver.fmu.terminate(), driver.step_to(1)), "not allowed"),
        (True, lambda driver: driver.step_to(-1), "negative"),
        (True, lambda driver: driver.step_to(np.nan), "not finite"),
        (True, lambda driver: driver.step_to(1e300), "too long"),
        (True, lambda driver: driver.fmu.doStep(5, 0.1), "does not begin where"),
        (True, lambda driver: driver.set({"preload": 1}), "preload cannot be set"),
        (True, lambda driver: driver.set({"u": 1}), "u cannot be set"),
        (True, lambda driver: set_real(driver, 999), "999 is not the value reference"),
        (True, lambda driver: driver.fmu.getBoolean([0]), "0 is not the value reference"),
    ],
)
def test_an_illegal_call_gets_an_error_and_a_message(wrapper, capfd, initialised, call, message):
    driver = started(OSCILLATOR, wrapper, [[0, 0]]) if initialised else instance(OSCILLATOR, wrapper)
    with pytest.raises(FMICallException) as refusal:
        call(driver)
    assert refusal.value.status >= 3
    assert message in "".join(capfd.readouterr())
    driver.fmu.freeInstance()


def started_until(stop, wrapper):
    driver = instance(LAG, wrapper)
    if wrapper == "fmi3":
        driver.fmu.enterInitializationMode(stopTime=stop)
    else:
        driver.fmu.setupExperiment(stopTime=stop)
        driver.fmu.enterInitializationMode()
    driver.fmu.exitInitializationMode()
    return driver


def test_a_longer_run_goes_on_from_the_last_state_of_a_shorter_one(wrapper):
    short, longer, unbroken = (started_until(stop, wrapper) for stop in (0.3, 1, 1))
    short.step_to(0.3)
    longer.fmu.setFMUState(longer.fmu.deserializeFMUState(short.fmu.serializeFMUState(short.fmu.getFMUState())))
    longer.time = 0.3
    longer.step_to(1)
    unbroken.step_to(1)
    assert longer.get(names(LAG.outputs)) == pytest.approx(unbroken.get(names(LAG.outputs)))


def test_it_steps_to_the_stop_time_give_or_take_rounding_but_no_further(wrapper, capfd):
    driver = started_until(0.3, wrapper)
    driver.step_to(0.1 + 0.2)
    with pytest.raises(FMICallException):
        driver.step_to(0.4)
    assert "passes the stop time" in "".join(capfd.readouterr())
    driver.fmu.reset()
    driver.initialise()
    driver.step_to(1)


@pytest.mark.filterwarnings("ignore:overflow")
def test_divergence_is_an_error_until_a_reset(wrapper, capfd):
    unstable = replace(SAMPLED, arrays=LAG.arrays | {"A": 1e100})
    driver = started(unstable, wrapper, [[0]])
    for _ in range(2):
        with pytest.raises(FMICallException):
            driver.step_to(1)
        assert "diverged" in "".join(capfd.readouterr())
    driver.fmu.reset()
    driver.initialise()
    assert driver.get(["y"]) == 1


def test_surrogates_with_one_name_run_side_by_side(wrapper):
    twins = [
        replace(each, name="twin") for each in (LAG, replace(LAG, arrays=LAG.arrays | {"B": 9}), EXAMPLES["valve"])
    ]
    inputs = excitation(LAG, 20)
    drivers = [started(twin, wrapper, inputs) for twin in twins]
    for twin, driver in zip(twins, drivers, strict=True):
        assert_agree(play(driver, twin, inputs), simulate(twin, inputs))


def test_a_state_from_another_fmu_is_refused(wrapper):
    ours, theirs = started(LAG, wrapper, [[0]]).fmu, started(SAMPLED, wrapper, [[0]]).fmu
    for content in (theirs.serializeFMUState(theirs.getFMUState()), ours.serializeFMUState(ours.getFMUState())[:-3]):
        with pytest.raises(FMICallException):
            ours.setFMUState(ours.deserializeFMUState(content))
