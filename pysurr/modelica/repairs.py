"""Small corrections to OpenModelica 1.26's FMU runtime, for faults that would show in every tool."""

from pathlib import Path

_INTERFACE = "fmi-export/fmu2_model_interface.c"
_CVODE = "simulation/solver/cvode_solver.c"
_FLAGS = "fmi-export/fmu_read_flags.c"
_POOL = "gc/memory_pool.c"
_INIT = "util/omc_init.c"

# The instances of one library share a pool of memory, which the first to be freed takes with it, and each uses up one
# of the process's 1,024 thread keys. Here every call names its instance under one key, and each instance has a pool.
_SEPARATE_INSTANCES = (
    (
        _INIT,
        "void mmc_init_nogc()\n{\n#if defined(OM_HAVE_PTHREADS)\n  pthread_key_create(&mmc_thread_data_key,NULL);\n",
        """#if defined(OM_HAVE_PTHREADS)
static int has_key;
static void create_key(void) { has_key = !pthread_key_create(&mmc_thread_data_key, NULL); }
#if defined(__GNUC__)
__attribute__((destructor)) static void delete_key(void) { if (has_key) pthread_key_delete(mmc_thread_data_key); }
#endif
#endif

void mmc_init_nogc()
{
#if defined(OM_HAVE_PTHREADS)
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, create_key);
""",
    ),
    (
        _POOL,
        "OMCMemPoolBlock *memory_pools = NULL;\n",
        """#if defined(OM_HAVE_PTHREADS)
#include "../util/omc_init.h"
#define memory_pools \\
  (*(OMCMemPoolBlock**)&((threadData_t*)pthread_getspecific(mmc_thread_data_key))->localRoots[LOCAL_ROOT_SYSTEM_MO])
#else
OMCMemPoolBlock *memory_pools = NULL;
#endif
""",
    ),
    (_INTERFACE, "Parent = (threadData_t*) pthread_getspecific(mmc_thread_data_key);", "Parent = NULL;"),
    (_INTERFACE, "  omc_alloc_interface.init();\n", ""),
    (
        _INTERFACE,
        "int csStates)\n{\n  if (!comp)\n    return fmi2True;\n",
        "int csStates)\n{\n  if (!comp)\n    return fmi2True;\n"
        "#if defined(OM_HAVE_PTHREADS)\n  pthread_setspecific(mmc_thread_data_key, comp->threadData);\n#endif\n",
    ),
    (_INTERFACE, "  free_memory_pool();\n", ""),
    (_INTERFACE, "  freeMemory(comp->threadData);\n", "  free_memory_pool();\n  freeMemory(comp->threadData);\n"),
)

_SINGLE_CORRECTIONS = (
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
    # Where the importer has removed the resources, co-simulation silently takes one Euler step per call.
    (
        _FLAGS,
        'settings.")\n    solverInfo->solverMethod = S_EULER;',
        'settings.")\n    solverInfo->solverMethod = S_UNKNOWN;\n    if (data->modelData->nStates > 0)\n'
        '      functions->logger(comp->componentEnvironment, comp->instanceName, fmi2Error, "logStatusError",\n'
        '                        "The resources folder is missing. Keep the FMU unpacked while it runs.");',
    ),
    # Every instance prints its solver's settings on the console.
    (_FLAGS, "omc_useStream[OMC_LOG_SOLVER] = 1;", ""),
    # An array of over 3 MB is written past the end of its block.
    (_POOL, "round_up(new_size, OMC_INITIAL", "round_up(new_size > len ? new_size : len, OMC_INITIAL"),
)

REPAIRS = (_SEPARATE_INSTANCES, *((correction,) for correction in _SINGLE_CORRECTIONS))
"""Each is made whole or not at all, by replacing `(file, faulty text, sound text)`."""


def repair(sources: Path) -> None:
    """A repair whose text is not found is left out: a later release may have mended the fault itself."""
    for corrections in REPAIRS:
        if all(faulty.encode() in (sources / name).read_bytes() for name, faulty, _ in corrections):
            for name, faulty, sound in corrections:
                file = sources / name
                file.write_bytes(file.read_bytes().replace(faulty.encode(), sound.encode()))
