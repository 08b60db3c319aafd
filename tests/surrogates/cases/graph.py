import casadi

from pysurr.fitting.hydraulic.graph import graph_settings
from pysurr.surrogates.definition import Port, Surrogate


def pendulum():
    """Driven by a torque, and damped more on its way up."""
    x, knowns = casadi.SX.sym("x", 2), casadi.SX.sym("knowns", 2)
    torque, length = casadi.vertsplit(knowns)
    damping = casadi.if_else(x[1] > 0, 2 * x[1] ** 2, -casadi.fabs(x[1]) / 2)
    evolve = casadi.vertcat(x[1], torque - 9.81 / length * casadi.sin(x[0]) - damping)
    outputs = casadi.vertcat(length * casadi.cos(x[0]), casadi.fmax(x[1], torque))
    return Surrogate(
        family="graph",
        name="pendulum",
        arrays={},
        settings=graph_settings(x, knowns, start=casadi.vertcat(0.3 / length, 0), evolve=evolve, outputs=outputs),
        inputs=(Port("torque"),),
        parameters=(Port("length", start=0.5),),
        outputs=(Port("height"), Port("larger")),
        step=2e-3,
        continuous=True,
    )


def cases():
    return {"pendulum": pendulum()}
