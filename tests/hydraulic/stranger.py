"""An actuator unlike the library's and unlike the laws, with ports as another tool might export them."""

import casadi

from cosim.fmu.description import Unit
from pysurr.exporters.export import export
from pysurr.fitting.hydraulic.graph import graph_settings
from pysurr.surrogates.definition import Port, Surrogate

PISTON, ANNULUS, PUMP, STROKE = 2e-3, 1.2e-3, 180e5, 0.3


def rates(x, milliamps, travel, speed):
    """A second-order spool with overlap that extends below 12 mA, and oil that stiffens with pressure."""
    spool, spool_rate, a, b = x[0], x[1], casadi.fmax(x[2], 0), casadi.fmax(x[3], 0)
    out, back = (casadi.fmax(sign * spool - 0.05, 0) * 1.2e-7 for sign in (1, -1))

    def root(drop):
        return drop / (drop**2 + 1e10) ** 0.25

    return casadi.vertcat(
        spool_rate,
        250**2 * ((12 - milliamps) / 8 - spool) - 2 * 0.9 * 250 * spool_rate,
        (1.3e9 + 8 * a) / (2e-4 + PISTON * travel) * (out * root(PUMP - a) - back * root(a) - PISTON * speed),
        (1.3e9 + 8 * b)
        / (2e-4 + ANNULUS * (STROKE - travel))
        * (back * root(PUMP - b) - out * root(b) + ANNULUS * speed),
    )


def thrust(x, speed):
    return (
        PISTON * casadi.fmax(x[2], 0) - ANNULUS * casadi.fmax(x[3], 0) - 200 * casadi.tanh(speed / 0.004) - 1500 * speed
    )


START = [0, 0, 60e5, 70e5]
START_THRUST = PISTON * START[2] - ANNULUS * START[3]


def actuator_fmu(path):
    x, knowns = casadi.SX.sym("x", 4), casadi.SX.sym("knowns", 3)
    speed, milliamps, travel = knowns[0] / 1e3, knowns[1], knowns[2] / 1e3
    columns = {
        "start": casadi.SX(START),
        "evolve": rates(x, milliamps, travel, speed),
        "outputs": thrust(x, speed) / 1e3,
    }
    model = Surrogate(
        family="graph",
        arrays={},
        settings=graph_settings(x, knowns, **columns),
        inputs=(
            Port("rod.vel", Unit("mm/s")),
            Port("valve current", Unit("mA"), minimum=4, maximum=20, start=12),
            Port("rod.pos", Unit("mm"), start=100),
        ),
        outputs=(Port("rod.push", Unit("kN")),),
        step=1e-4,
        continuous=True,
        state_nominals=(1, 100, 1e7, 1e7),
    )
    return export(model, path, fmi=3, platforms=["host"])
