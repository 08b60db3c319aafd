import numpy as np

from pysurr.surrogates.definition import Port, Surrogate


def network(stride=1, second_layer=2, parameters=1, seed=0):
    """Three states and two inputs, of which the first feeds through to the first of two outputs."""
    random = np.random.default_rng(seed)
    order, context = 3, 1 + parameters
    states = order if stride == 1 else 2 * order + 3
    arrays = {}
    for layer, units, seen in (("h1", 4, 5), ("h2", second_layer, 9), ("g", 2, 5)):
        for part, columns in (("gate", seen), ("slope", seen), ("bias", context), ("height", context)):
            arrays[f"{layer}_{part}"] = random.normal(size=(units, columns)) / 2
    arrays["g_gate"][:, order:] = arrays["g_slope"][:, order:] = 0
    arrays["change"] = random.normal(size=(order, 9 + second_layer + context)) / 4
    arrays["change"][:, :order] -= np.eye(order)
    arrays["readout"] = random.normal(size=(2, 7 + context))
    arrays["readout"][1, order] = arrays["readout"][:, order + 1] = 0
    return Surrogate(
        family="neural",
        name="network",
        arrays=arrays
        | {
            "x0": np.pad(random.normal(size=order), (0, states - order)),
            "start_weights": np.pad(random.normal(size=(order, 1)), ((0, states - order), (0, 0))),
            "reaction": np.array([[0, 0, -0.5], [0, 0, 0.2], [0, 0, 0]]),
            "rate": [0.05, 0.1, 0.3],
            "lowest_state": [-3, -3, -0.5],
            "highest_state": [3, 3, 0.5],
            "lowest_output": [-50, -1],
            "highest_output": [50, 1],
            "input_centre": [0.1, 0.0],
            "input_spread": [2.0, 0.5],
            "parameter_centre": [0.5] * parameters,
            "parameter_spread": [2.0] * parameters,
            "output_spread": [3.0, 0.2],
            "level": random.normal(size=(2, 2)) / 4,
        },
        settings={"stride": stride, "level_terms": [[0], [parameters] * 2], "start_terms": [[parameters]]},
        inputs=(Port("valve"), Port("load")),
        outputs=(Port("flow"), Port("position")),
        parameters=(Port("mass", start=1.0),) * parameters,
        step=0.01,
        continuous=False,
    )


def cases():
    return {"one-layer": network(second_layer=0, parameters=0), "strided": network(stride=4)}
