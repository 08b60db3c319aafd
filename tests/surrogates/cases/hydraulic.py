from pysurr.surrogates.definition import Port, Surrogate, family

COEFFICIENTS = {
    "hydraulic": [0.005, 0.02, 0.95, 78e3, 53e3, 250, 0.09, 0.13, 1.3e7, 9e6, 0.1, 0.08, 0.12, 0.3, 300, 200, 0.002],
    "affine": [0.005, 6e5, 5e5, -2e4, -1e7],
}


def law(name, **changes):
    """A cylinder of 100 mm bore and 0.5 m stroke, on a valve of ±10 V."""
    coefficients = dict(zip(family(name).COEFFICIENTS, COEFFICIENTS[name], strict=False)) | changes
    return Surrogate(
        family=name,
        name=name,
        arrays={"si": [0.1, 1, 1, 1], "neutral": 0, "ends": [0.8, 1.3], "newtons": 1, "fastest": 1000},
        inputs=(Port("u"), Port("s", start=1.0), Port("ds"), Port("F0", start=2e4)),
        parameters=tuple(Port(key, start=value) for key, value in coefficients.items()),
        outputs=(Port("F"),),
        envelope={"u": (-10, 10), "s": (0.8, 1.3), "ds": (-0.02, 0.02), "F0": (-1e4, 3e4)},
        step=1e-3,
        continuous=True,
    )


def cases():
    return {"cylinder": law("hydraulic", inner_lag=0.002)}
