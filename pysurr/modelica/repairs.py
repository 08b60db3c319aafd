"""One-line corrections to OpenModelica 1.26's FMU runtime, for faults that would show in every tool."""

from pathlib import Path

_INTERFACE = "fmi-export/fmu2_model_interface.c"
_CVODE = "simulation/solver/cvode_solver.c"

REPAIRS = (
    # Model Exchange reports every state's nominal as 1, which loosens an importer's tolerance on small states.
    (_INTERFACE, "  x_nominal[0] = 1;\n", ""),
    (
        _INTERFACE,
        "x_nominal[i] = 1;",
        "x_nominal[i] = fabs(comp->fmuData->modelData->realVarsData[i].attribute.nominal);",
    ),
    # Co-simulation gives up on a long step, and on the short one that a stiff model needs after an input jumps.
    (_CVODE, "CVodeSetMaxNumSteps(cvodeData->cvode_mem, 1000)", "CVodeSetMaxNumSteps(cvodeData->cvode_mem, 10000000)"),
    (_CVODE, "config->minStepSize = 1e-12;", "config->minStepSize = 0;"),
    # It dies when a time event lies within rounding of the end of a step.
    (
        _CVODE,
        "  N_VSetArrayPointer(states, cvodeData->y);\n  if (solverInfo->didEventStep",
        "  if (tNext - solverInfo->currentTime < 1e-14 * fabs(tNext)) { cvodeData->isInitialized = FALSE; return 0; }\n"
        "  N_VSetArrayPointer(states, cvodeData->y);\n  if (solverInfo->didEventStep",
    ),
    # It never frees the arrays that a model's functions return.
    (
        _CVODE,
        "  data->callback->functionODE(data, threadData);\n  if (measure_time_flag)",
        "  MemPoolState pool = omc_util_get_pool_state();\n  data->callback->functionODE(data, threadData);\n"
        "  omc_util_restore_pool_state(pool);\n  if (measure_time_flag)",
    ),
    (
        _INTERFACE,
        "  internalEventIteration(c, &eventInfo);\n\n  /* Integration loop */",
        "  MemPoolState pool = omc_util_get_pool_state();\n  internalEventIteration(c, &eventInfo);\n"
        "  if (NUMBER_OF_STRINGS == 0) omc_util_restore_pool_state(pool);\n\n  /* Integration loop */",
    ),
    # Every instance prints its solver's settings on the console.
    ("fmi-export/fmu_read_flags.c", "omc_useStream[OMC_LOG_SOLVER] = 1;", ""),
)


def repair(sources: Path) -> None:
    """A correction whose text is not found is left out: a later release may have mended the fault itself."""
    for name, faulty, sound in REPAIRS:
        file = sources / name
        file.write_bytes(file.read_bytes().replace(faulty.encode(), sound.encode()))
