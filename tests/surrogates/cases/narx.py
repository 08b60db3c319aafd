import numpy as np

from pysurr.surrogates.definition import Port, Surrogate


def network(forces=1, hidden=8, seed=0):
    """A load with feed-through, and as many delayed forces as outputs: 5-8-1 by default, 17-27-4 with four forces."""
    random = np.random.default_rng(seed)
    regressors = 4 * forces + 1
    return Surrogate(
        family="narx",
        name="network",
        arrays={
            "W1": random.normal(size=(hidden, regressors)) / np.sqrt(regressors),
            "b1": random.normal(size=hidden) / 2,
            "W2": random.normal(size=(forces, hidden)) / np.sqrt(hidden) / 2,
            "b2": random.normal(size=forces),
            "x0": random.normal(size=4 * forces),
        },
        settings={"output_lags": 3, "input_lags": [[0]] + [[1]] * forces},
        inputs=(Port("F"), *(Port(f"r{index}") for index in range(forces))),
        outputs=tuple(Port(f"u{index}") for index in range(forces)),
        step=1e-4,
        continuous=False,
    )


def cases():
    return {"5-8-1": network()}
