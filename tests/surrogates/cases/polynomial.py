import numpy as np

from pysurr.surrogates.definition import Port, Surrogate


def oscillator():
    """With z = [1, stiffness, v, w, w before, v before]: a cubic spring, and a linear one that is a parameter."""
    return Surrogate(
        family="polynomial",
        name="oscillator",
        arrays={
            "weights": np.array([[0, 0, 0.01, 1.9, -0.93, 0.01, -0.02, -0.005]]),
            "readout": np.array([[1, 0.1, 0, 0]]),
            "x0": [0.2, 0.2, 0],
            "lowest_state": [-3],
            "highest_state": [3],
            "lowest_output": [-10],
            "highest_output": [10],
            "input_centre": [0.1],
            "input_spread": [2.0],
            "parameter_centre": [0.5],
            "parameter_spread": [2.0],
            "output_spread": [0.5],
            "level": np.array([[0.3, 0.1]]),
        },
        settings={"lags": 2, "factors": [[3, 0], [3, 1], [3, 3]], "level_terms": [[0], [1]]},
        inputs=(Port("force"),),
        outputs=(Port("position"),),
        parameters=(Port("stiffness", start=1.0),),
        step=0.01,
        continuous=False,
    )


def cases():
    return {"cubic": oscillator()}
