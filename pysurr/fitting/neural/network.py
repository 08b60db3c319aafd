"""Builds the neural family's model from a linear one, and enlarges it without changing what it computes."""

from collections.abc import Sequence
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
from scipy.linalg import eigh

from pysurr.fitting.learning.frame import Frame, polynomial_through
from pysurr.fitting.learning.model import Model
from pysurr.fitting.learning.records import Records
from pysurr.fitting.learning.training import Prior, free_run
from pysurr.fitting.problem import LinearModel
from pysurr.surrogates import neural

_SEEN = {"h1": ("x", "v"), "h2": ("x", "v", "h1"), "g": ("x", "v")}
_BLOCKS = {
    "change": ("x", ("x", "v", "h1", "h2", "c")),
    "reaction": ("x", ("x",)),
    "readout": ("y", ("x", "v", "g", "c")),
    **{f"{layer}_{part}": (layer, seen) for layer, seen in _SEEN.items() for part in ("gate", "slope")},
    **{f"{layer}_{part}": (layer, ("c",)) for layer in _SEEN for part in ("bias", "height")},
}
"""For each trained array, what its rows stand for, and what its columns do."""
_BY_STATE = ("x0", "rate", "lowest_state", "highest_state", "start_weights")
_FAR = 20.0
_UNLIMITED = 1e100
_STATE_ROOM = 1.0
"""How many of their ranges the states may go beyond what was seen."""


def sizes(model: Model) -> dict[str, int]:
    rows = {"x": "rate", "v": "input_centre", "y": "readout"} | {layer: f"{layer}_gate" for layer in _SEEN}
    return {block: len(model.arrays[name]) for block, name in rows.items()} | {"c": model.arrays["g_bias"].shape[1]}


def from_linear(frame: Frame, linear: LinearModel, records: Records, stride: int) -> tuple[Model, np.ndarray]:
    """The linear model over `stride` steps, and its states on the records."""
    problem, order = frame.problem, len(linear.a)
    centre = problem.input_scale(frame.input_centre)
    origin = linear.start if frame.known_start else np.zeros(order)
    drift = (linear.a @ origin - origin + linear.b @ centre + linear.drift) * (not frame.at_rest)
    offset = (linear.c @ origin + linear.d @ centre + linear.offset) * frame.open_level
    one_step = np.c_[linear.a, linear.b, drift]
    square = np.eye(one_step.shape[1])
    square[:order] = one_step
    change = (np.linalg.matrix_power(square, stride) - np.eye(len(square)))[:order]

    count = {"x": order, "v": len(centre), "y": len(offset), "c": 1 + len(problem.parameters)} | dict.fromkeys(_SEEN, 0)
    arrays = {
        name: np.zeros((count[rows], sum(count[block] for block in columns)))
        for name, (rows, columns) in _BLOCKS.items()
    }
    arrays["change"][:, : len(square)] = change
    arrays["readout"][:, : len(square)] = np.c_[linear.c, linear.d * problem.feedthrough, offset]
    arrays |= {
        name: np.full((order, 1), value) for name, value in zip(_BY_STATE, (0.0, 1.0, -1e9, 1e9, 0.0), strict=True)
    }
    settings = {"stride": 1, "level_terms": frame.level_terms, "start_terms": [[0]], "stops": [], "sums": []}
    model = _masked(frame, Model(neural, settings, frame.arrays() | arrays, {}))
    states = free_run(model, records).states
    return in_slow_coordinates(model, records, states)


def in_slow_coordinates(model: Model, records: Records, states: np.ndarray) -> tuple[Model, np.ndarray]:
    """The same model in states that are uncorrelated, as are their changes: each has size one and a rate of its own."""
    changes = _changes(records, states)
    spread = states.T @ states / len(states)
    floor = 1e-8 * np.trace(spread) + 1e-12
    basis = eigh(changes.T @ changes / len(changes), spread + floor * np.eye(model.order))[1]
    return _transformed(model, records, states, basis.T)


def with_stops(frame: Frame, model: Model, records: Records, states: np.ndarray) -> tuple[Model, np.ndarray]:
    """A model without units, in which each output that has end stops is a state that is limited there."""
    stops: list[list[int]] = []
    for output in list(frame.stops)[: model.order]:
        row = model.arrays["readout"][output, : model.order]
        state = max(set(range(model.order)) - {state for _, state in stops}, key=lambda state: abs(row[state]))
        if abs(row[state]) > 1e-3:
            basis = np.eye(model.order)
            basis[state] = row
            model, states = _transformed(model, records, states, basis)
            stops.append([output, state])
    arrays = model.arrays
    for output, state in stops:
        offset = arrays["readout"][output, -sizes(model)["c"]]
        limits = (frame.stops[output] - frame.level[output, :1]) / arrays["output_spread"][output] - offset
        for name, limit in zip(("lowest_state", "highest_state"), limits, strict=True):
            arrays[name][state] = np.clip(limit, -_FAR, _FAR)
    model = _masked(frame, replace(model, settings=model.settings | {"stops": stops}))
    return model, free_run(model, records, states[records.bounds[:-1]]).states


def with_sums(
    frame: Frame, model: Model, records: Records, states: np.ndarray, stride: int
) -> tuple[Model, np.ndarray]:
    """A model without units, in which each integrator is a mere sum: a state that has no limit and acts on no other.

    Such a state, like the angle of a motor, then stays right however far it goes beyond the training runs.
    """
    rates, modes = np.linalg.eig(model.arrays["rate"] * model.arrays["change"][:, : model.order])
    slow = frame.problem.integrating(rates / stride)
    sums = np.abs(modes[:, slow]).argmax(axis=0)
    if not 0 < len(sums) == len(set(sums)):
        return model, states
    basis = np.eye(model.order)
    basis[:, sums] = modes[:, slow].real
    model, states = _transformed(model, records, states, np.linalg.inv(basis))
    arrays = model.arrays
    shown = np.abs(arrays["readout"][:, sums]) * states[:, sums].std(axis=0) > 0.3
    arrays["change"][:, sums] = 0
    arrays["readout"][:, sums] *= shown
    arrays["lowest_state"][sums], arrays["highest_state"][sums] = -_UNLIMITED, _UNLIMITED
    unlimited = _UNLIMITED * shown.any(axis=1, keepdims=True)
    model = model.with_arrays(
        lowest_output=arrays["lowest_output"] - unlimited, highest_output=arrays["highest_output"] + unlimited
    )
    settings = {
        "sums": [[int(state), np.flatnonzero(outputs).tolist()] for state, outputs in zip(sums, shown.T, strict=True)]
    }
    model = _masked(frame, replace(model, settings=model.settings | settings))
    return model, free_run(model, records, states[records.bounds[:-1]]).states


def without_sums(frame: Frame, model: Model, states: np.ndarray) -> Model:
    """The same model, free to learn that its sums do act on the other states."""
    arrays = frame.arrays()
    limits = {name: arrays[name] for name in ("lowest_output", "highest_output")}
    return confined(
        _masked(frame, replace(model.with_arrays(**limits), settings=model.settings | {"sums": []})), states
    )


def _sums(model: Model) -> list[int]:
    return [state for state, _ in model.settings["sums"]]


def _changes(records: Records, states: np.ndarray) -> np.ndarray:
    return np.delete(np.diff(states, axis=0), records.bounds[1:-1] - 1, axis=0)


def _transformed(model: Model, records: Records, states: np.ndarray, basis: np.ndarray) -> tuple[Model, np.ndarray]:
    """In the states `basis @ x`."""
    order, states = model.order, states @ basis.T
    rate = np.sqrt(np.mean(_changes(records, states) ** 2, axis=0) + 1e-10)[:, None]
    arrays = {name: model.arrays[name].copy() for name, (_, columns) in _BLOCKS.items() if "x" in columns}
    for array in arrays.values():
        array[:, :order] = array[:, :order] @ np.linalg.inv(basis)
    arrays["change"] = basis @ (model.arrays["rate"] * arrays["change"]) / rate
    unlimited = {"lowest_state": np.full((order, 1), -np.inf), "highest_state": np.full((order, 1), np.inf)}
    return confined(model.with_arrays(**arrays, **unlimited, rate=rate), states), states


def confined(model: Model, states: np.ndarray) -> Model:
    """With the states' limits set well around those given. A limit that they reach is part of the model, and stays."""
    lowest, highest = np.minimum(states.min(axis=0), 0)[:, None], np.maximum(states.max(axis=0), 0)[:, None]
    room = _STATE_ROOM * np.maximum(highest - lowest, 1)
    kept = np.isin(np.arange(model.order), [state for _, state in model.settings["stops"]] + _sums(model))[:, None]
    below, above = model.arrays["lowest_state"], model.arrays["highest_state"]
    return model.with_arrays(
        lowest_state=np.where(kept | (lowest <= below), below, lowest - room),
        highest_state=np.where(kept | (highest >= above), above, highest + room),
    )


def prior(model: Model, unseen_error: float = 0.0) -> Prior:
    """The units are expected to stay near what they are; of the linear core little is expected."""
    count = sizes(model)
    arrays = {}
    for name, (rows, columns) in _BLOCKS.items():
        by_column = [1.0 if rows in _SEEN or block in _SEEN else 3.0 for block in columns for _ in range(count[block])]
        arrays[name] = np.tile(by_column, (count[rows], 1))
    return Prior(model.weights, model.flat(arrays), unseen_error)


def with_units(
    frame: Frame, model: Model, added: dict[str, int], records: Records, states: np.ndarray, random: np.random.Generator
) -> Model:
    """New units bend where the data lie, and as yet have no effect."""
    before = sizes(model)
    model = _masked(frame, _embedded(model, {block: size + added.get(block, 0) for block, size in before.items()}, {}))
    rows = random.integers(len(records), size=500)
    m = SimpleNamespace(**model.arrays)
    held, _, parameters = np.vsplit(records.drive[rows].T, [records.inputs, 2 * records.inputs])
    v, context = neural.scaled(np, m, held, parameters)
    for layer, count in added.items():
        z = np.vstack([states[rows].T, v])
        z = neural.with_layer(np, m, "h1", z, context) if layer == "h2" else z
        size, features = np.maximum(z.std(axis=1), 0.1), np.vstack([z, context])
        gate, bias, slope, height = (model.arrays[f"{layer}_{part}"] for part in ("gate", "bias", "slope", "height"))
        for unit in range(before[layer], before[layer] + count):
            allowed = model.free[f"{layer}_gate"][unit]
            # Physical laws mostly bend along one quantity, and cubes leave most directions near a single feature.
            direction = np.r_[allowed / size, 0, np.ones(len(context) - 1)] * random.normal(size=len(features)) ** 3
            if random.random() < 0.3:
                direction *= 0.01
                direction[: model.order] += (random.choice(m.readout)[: model.order] + 1e-3) * allowed[: model.order]
            along = direction @ features
            sharpness = np.exp(random.uniform(-0.5, 1.0)) / max(along.std(), 1e-6)
            gate[unit], bias[unit] = np.split(sharpness * direction, [len(z)])
            bias[unit, 0] = -sharpness * random.choice(along) * (random.random() < 0.8)
            slope[unit] = allowed / size * random.normal(size=len(z)) * 0.5 / np.sqrt(len(z))
            height[unit, 0] = 0.5
    return model


def with_lag(
    frame: Frame, model: Model, records: Records, states: np.ndarray, random: np.random.Generator
) -> tuple[Model, np.ndarray]:
    """One more state, which lags behind a mix of the others and the inputs, and as yet has no effect."""
    rates = model.arrays["rate"]
    rate = min(np.exp(random.uniform(np.log(rates.min() / 2), np.log(rates.max() * 2))), 0.5)
    mix = random.normal(size=(1, model.order + records.inputs))
    return _with_states(frame, model, records, states, np.array([[-rate]]), 1.5 * rate * mix / np.linalg.norm(mix))


def with_resonance(
    frame: Frame, model: Model, records: Records, states: np.ndarray, errors: np.ndarray, random: np.random.Generator
) -> tuple[Model, np.ndarray]:
    """Two more states, which the inputs make ring at a frequency drawn from the errors' spectrum."""
    length = min(128, len(errors))
    blocks = errors[: len(errors) // length * length].reshape(-1, length, errors.shape[1])
    tapered = (blocks - blocks.mean(axis=1, keepdims=True)) * np.hanning(length)[:, None]
    power = (np.abs(np.fft.rfft(tapered, axis=1)) ** 2).sum(axis=(0, 2))[1:-1] ** 2 + 1e-300
    angle = np.pi * (1 + random.choice(len(power), p=power / power.sum())) / (len(power) + 1)
    step = np.exp(angle * (1j - 0.15)) - 1
    mix = np.r_[0.2 * random.normal(size=model.order), random.normal(size=records.inputs)]
    own = np.array([[step.real, -step.imag], [step.imag, step.real]])
    return _with_states(frame, model, records, states, own, -np.outer(own[:, 0], mix / np.linalg.norm(mix)))


def _with_states(
    frame: Frame, model: Model, records: Records, states: np.ndarray, own: np.ndarray, driven: np.ndarray
) -> tuple[Model, np.ndarray]:
    """The new states change in each step by `own` times themselves, and `driven` times the old ones and the inputs."""
    order, rate = model.order, np.linalg.norm(own[0])
    driven[:, _sums(model)] = 0
    model = _masked(frame, _embedded(model, sizes(model) | {"x": order + len(own)}, {}))
    change = np.c_[driven[:, :order], own, driven[:, order:]]
    model.arrays["change"][order:, : change.shape[1]] = change / rate
    for name, value in (("rate", rate), ("lowest_state", -_FAR), ("highest_state", _FAR)):
        model.arrays[name][order:] = value
    # Each new state begins where the first row would hold it.
    firsts = records.bounds[:-1]
    v = (records.drive[firsts, : records.inputs] - model.arrays["input_centre"].T) / model.arrays["input_spread"].T
    starts = np.c_[states[firsts], -np.c_[states[firsts], v] @ np.linalg.solve(own, driven).T]
    return model, np.c_[states, free_run(model, records, starts).states[:, order:]]


def with_shorter_step(model: Model, records: Records, states: np.ndarray, share: float) -> Model:
    """The model over that share of its step: exactly so if it is linear, and else near enough to train on from."""
    rows = np.delete(np.arange(len(states)), records.bounds[1:] - 1)
    held = records.drive[rows, : records.inputs] / model.arrays["input_spread"].T
    slopes = np.linalg.lstsq(np.c_[states[rows], held, np.ones(len(rows))], states[rows + 1], rcond=1e-8)[0]
    poles, modes = np.linalg.eig(slopes[: model.order].T)
    poles = np.where(np.abs(poles - 1) < 1e-6, 1 - 1e-6, poles).astype(complex)
    shrink = (modes * ((poles**share - 1) / (poles - 1)) @ np.linalg.pinv(modes)).real
    for _, state in model.settings["stops"]:
        shrink[state] = share * np.eye(model.order)[state]
    rate = model.arrays["rate"]
    return model.with_arrays(change=shrink @ (rate * model.arrays["change"]) / (rate * share), rate=rate * share)


def starting_as_trained(model: Model, records: Records, states: np.ndarray) -> Model:
    """A log's surrogate starts as its first run did. A simulation's start may depend on its first inputs."""
    if records.known_start:
        return model
    if not records.simulated:
        return model.with_arrays(x0=states[:1].T)
    firsts = records.bounds[:-1]
    _, now, parameters = np.vsplit(records.drive[firsts].T, [records.inputs, 2 * records.inputs])
    v, context = neural.scaled(np, SimpleNamespace(**model.arrays), now, parameters)
    terms, weights = polynomial_through(np.vstack([context, v]).T, states[firsts])
    return replace(model.with_arrays(start_weights=weights), settings=model.settings | {"start_terms": terms})


def at_every_step(model: Model, stride: int) -> Model:
    """A model that was trained on every `stride`-th row, with the states that take it through the rows between."""
    more = (model.order + sizes(model)["v"] + 1) * (stride > 1)
    arrays = {name: np.pad(model.arrays[name], ((0, more), (0, 0))) for name in ("x0", "start_weights")}
    return replace(model.with_arrays(**arrays), settings=model.settings | {"stride": stride})


def averaged(members: Sequence[Model]) -> Model:
    """One model that runs all members side by side, and gives the mean of their outputs."""
    private = ("x", *_SEEN)
    total = sizes(members[0]) | {block: sum(sizes(member)[block] for member in members) for block in private}
    parts = [
        _embedded(member, total, {block: sum(sizes(other)[block] for other in members[:index]) for block in private})
        for index, member in enumerate(members)
    ]
    arrays = {name: np.sum([part.arrays[name] for part in parts], axis=0) for name in (*_BLOCKS, *_BY_STATE)}
    arrays["readout"] /= len(members)
    return parts[0].with_arrays(**arrays)


def _embedded(model: Model, total: dict[str, int], skipped: dict[str, int]) -> Model:
    """The model within larger arrays of zeros, after `skipped` places in each block."""
    count = sizes(model)

    def places(blocks: Sequence[str]) -> np.ndarray:
        firsts = np.cumsum([0, *(total[block] for block in blocks)])
        return np.concatenate(
            [
                first + skipped.get(block, 0) + np.arange(count[block])
                for first, block in zip(firsts, blocks, strict=False)
            ]
        )

    arrays = {}
    for name, (rows, columns) in _BLOCKS.items():
        arrays[name] = np.zeros((total[rows], sum(total[block] for block in columns)))
        arrays[name][np.ix_(places([rows]), places(columns))] = model.arrays[name]
    for name in _BY_STATE:
        arrays[name] = np.zeros((total["x"], model.arrays[name].shape[1]))
        arrays[name][places(["x"])] = model.arrays[name]
    return replace(model.with_arrays(**arrays), free={})


def _masked(frame: Frame, model: Model) -> Model:
    """Weights that would give a false transient or a false feed-through stay at zero."""
    count, direct = sizes(model), frame.problem.feedthrough.astype(bool)
    free = {name: np.ones(model.arrays[name].shape, bool) for name in _BLOCKS}
    inputs = slice(count["x"], count["x"] + count["v"])
    free["change"][:, -count["c"] :] = not frame.at_rest
    seen = direct[np.arange(count["g"]) % count["y"]]
    free["g_gate"][:, inputs] = free["g_slope"][:, inputs] = seen
    free["readout"][:, inputs.start :] = np.c_[
        direct, (seen <= direct[:, None]).all(axis=2), np.tile(frame.open_level[:, None], count["c"])
    ]
    free["reaction"][:] = False
    for output, state in model.settings["stops"]:
        free["readout"][output] = False
        free["reaction"][:, state] = np.arange(count["x"]) != state
    for state, outputs in model.settings["sums"]:
        for name, (_, columns) in _BLOCKS.items():
            if "x" in columns:
                free[name][:, state] = False
        free["readout"][outputs, state] = True
    return replace(model, free=free)
