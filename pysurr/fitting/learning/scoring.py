"""The search's free-run score from the compiled rollout, for networks and runs that would take long to interpret."""

from importlib import import_module

import numpy as np

from pysurr.fitting.learning.model import Model
from pysurr.fitting.learning.records import Records
from pysurr.fitting.learning.rollout import Rollout
from pysurr.fitting.problem import Problem
from pysurr.surrogates.definition import Surrogate
from pysurr.validation.free_run import start_state
from pysurr.validation.metrics import nrmse


def compiled_nrmse(surrogate: Surrogate, problem: Problem) -> float:
    """As `worst_nrmse` on the validation runs, of a discrete surrogate with the problem's step."""
    equations = import_module(f"pysurr.surrogates.{surrogate.family}")
    model = Model(equations, dict(surrogate.settings), dict(surrogate.arrays), {})
    records = Records.of(problem, problem.validation)
    with np.errstate(all="ignore"):
        starts = np.array([start_state(surrogate, run, problem.step, problem.warm_up) for run in problem.validation])
        outputs = Rollout(model, records)(model, records, records.bounds, starts).outputs
    scored = np.concatenate([np.arange(len(run)) >= problem.warm_up for run in problem.validation])
    return float(nrmse((outputs - records.targets)[scored], records.targets[scored]).max())
