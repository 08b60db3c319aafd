/* The FMI 3 functions of a surrogate. This is the only file to compile. */

#include "stepping.h"

#if !defined(FMI3_FUNCTION_PREFIX) && !defined(FMI3_OVERRIDE_FUNCTION_PREFIX)
#define FMI3_FUNCTION_PREFIX MODEL_PREFIX
#endif
#include "fmi3Functions.h"

typedef struct {
    fmi3LogMessageCallback logger;
    fmi3InstanceEnvironment environment;
    int is_muted;
} Host;

static void send_log(const Host *host, const char *const *parts) {
    char message[1024];
    size_t length = 0;
    const char *next;
    for (; *parts; parts++) {
        for (next = *parts; *next && length + 2 < sizeof message; next++) {
            if (*next == '#') message[length++] = '#'; /* one alone would mark a value reference */
            message[length++] = *next;
        }
    }
    message[length] = 0;
    if (host->logger && !host->is_muted) host->logger(host->environment, fmi3Error, "logStatusError", message);
}

#include "instance.h"

/* Much of FMI 3 is about clocks and other things that a surrogate does not have. */
#if defined(__GNUC__)
#pragma GCC diagnostic ignored "-Wunused-parameter"
#endif

#define REFERENCES fmi3Instance c, const fmi3ValueReference references[], size_t count

static int refuse_size(fmi3Instance c, const char *function) {
    return refuse(c, function, "", "all variables are scalars, so each reference needs one value.");
}

static fmi3Instance refuse_instance(Host host, const char *message) {
    const char *parts[] = {message, NULL};
    send_log(&host, parts);
    return NULL;
}

const char *fmi3GetVersion(void) { return fmi3Version; }

/* Only errors are logged, and they are until this turns them off. */
fmi3Status fmi3SetDebugLogging(fmi3Instance c, fmi3Boolean on, size_t count, const fmi3String categories[]) {
    int is_meant = !count;
    if (!c || (count && !categories)) return refuse_null(c, "fmi3SetDebugLogging");
    while (count--) is_meant |= categories[count] && !strcmp(categories[count], "logStatusError");
    if (is_meant) ((Instance *)c)->host.is_muted = !on;
    return fmi3OK;
}

fmi3Instance fmi3InstantiateModelExchange(fmi3String name, fmi3String token, fmi3String resources, fmi3Boolean visible,
                                          fmi3Boolean logging, fmi3InstanceEnvironment environment,
                                          fmi3LogMessageCallback logger) {
    const Host host = {logger, environment, 0};
    return instantiate(&host, "fmi3InstantiateModelExchange", token, 1);
}

fmi3Instance fmi3InstantiateCoSimulation(fmi3String name, fmi3String token, fmi3String resources, fmi3Boolean visible,
                                         fmi3Boolean logging, fmi3Boolean event_mode, fmi3Boolean early_return,
                                         const fmi3ValueReference intermediate[], size_t intermediate_count,
                                         fmi3InstanceEnvironment environment, fmi3LogMessageCallback logger,
                                         fmi3IntermediateUpdateCallback update) {
    const Host host = {logger, environment, 0};
    if (event_mode) return refuse_instance(host, "fmi3InstantiateCoSimulation: this FMU has no event mode.");
    return instantiate(&host, "fmi3InstantiateCoSimulation", token, 0);
}

fmi3Instance fmi3InstantiateScheduledExecution(fmi3String name, fmi3String token, fmi3String resources,
                                               fmi3Boolean visible, fmi3Boolean logging,
                                               fmi3InstanceEnvironment environment, fmi3LogMessageCallback logger,
                                               fmi3ClockUpdateCallback update, fmi3LockPreemptionCallback lock,
                                               fmi3UnlockPreemptionCallback unlock) {
    const Host host = {logger, environment, 0};
    return refuse_instance(host, "fmi3InstantiateScheduledExecution: this FMU has no such interface.");
}

void fmi3FreeInstance(fmi3Instance c) { free(c); }

fmi3Status fmi3EnterInitializationMode(fmi3Instance c, fmi3Boolean has_tolerance, fmi3Float64 tolerance,
                                       fmi3Float64 start, fmi3Boolean has_stop, fmi3Float64 stop) {
    if (set_experiment(c, "fmi3EnterInitializationMode", start, has_stop, stop)) return fmi3Error;
    return change_mode(c, "fmi3EnterInitializationMode", INSTANTIATED, INITIALIZING);
}

fmi3Status fmi3ExitInitializationMode(fmi3Instance c) { return exit_initialization(c, "fmi3ExitInitializationMode"); }

fmi3Status fmi3Terminate(fmi3Instance c) { return change_mode(c, "fmi3Terminate", RUNNING | FAILED, TERMINATED); }

fmi3Status fmi3Reset(fmi3Instance c) { return reset(c); }

#define ACCESSORS(Name, type) \
    static int get_##Name(Instance *instance, const unsigned *references, size_t count, fmi3##Name *values) { \
        GET("fmi3Get" #Name, type, fmi3##Name); \
    } \
    static int set_##Name(Instance *instance, const unsigned *references, size_t count, const fmi3##Name *values) { \
        SET("fmi3Set" #Name, type); \
    } \
    fmi3Status fmi3Get##Name(REFERENCES, fmi3##Name values[], size_t size) { \
        return size == count ? get_##Name(c, references, count, values) : refuse_size(c, "fmi3Get" #Name); \
    } \
    fmi3Status fmi3Set##Name(REFERENCES, const fmi3##Name values[], size_t size) { \
        return size == count ? set_##Name(c, references, count, values) : refuse_size(c, "fmi3Set" #Name); \
    }

ACCESSORS(Float64, REAL)
ACCESSORS(Int32, INTEGER)
ACCESSORS(Boolean, BOOLEAN)

#define OTHER_ACCESSOR(Name, ...) \
    fmi3Status fmi3##Name(REFERENCES, __VA_ARGS__) { return access_other_type(c, "fmi3" #Name, references, count); }
#define OTHER_ACCESSORS(Name) \
    OTHER_ACCESSOR(Get##Name, fmi3##Name values[], size_t size) \
    OTHER_ACCESSOR(Set##Name, const fmi3##Name values[], size_t size)

OTHER_ACCESSORS(Float32)
OTHER_ACCESSORS(Int8)
OTHER_ACCESSORS(UInt8)
OTHER_ACCESSORS(Int16)
OTHER_ACCESSORS(UInt16)
OTHER_ACCESSORS(UInt32)
OTHER_ACCESSORS(Int64)
OTHER_ACCESSORS(UInt64)
OTHER_ACCESSORS(String)
OTHER_ACCESSOR(GetBinary, size_t sizes[], fmi3Binary values[], size_t size)
OTHER_ACCESSOR(SetBinary, const size_t sizes[], const fmi3Binary values[], size_t size)
OTHER_ACCESSOR(GetClock, fmi3Clock values[])
OTHER_ACCESSOR(SetClock, const fmi3Clock values[])
OTHER_ACCESSOR(GetIntervalDecimal, fmi3Float64 intervals[], fmi3IntervalQualifier qualifiers[])
OTHER_ACCESSOR(GetIntervalFraction, fmi3UInt64 counters[], fmi3UInt64 resolutions[], fmi3IntervalQualifier qualifiers[])
OTHER_ACCESSOR(GetShiftDecimal, fmi3Float64 shifts[])
OTHER_ACCESSOR(GetShiftFraction, fmi3UInt64 counters[], fmi3UInt64 resolutions[])
OTHER_ACCESSOR(SetIntervalDecimal, const fmi3Float64 intervals[])
OTHER_ACCESSOR(SetIntervalFraction, const fmi3UInt64 counters[], const fmi3UInt64 resolutions[])
OTHER_ACCESSOR(SetShiftDecimal, const fmi3Float64 shifts[])
OTHER_ACCESSOR(SetShiftFraction, const fmi3UInt64 counters[], const fmi3UInt64 resolutions[])

#define UNSUPPORTED(Name, ...) \
    fmi3Status fmi3##Name(__VA_ARGS__) { return unsupported(c, "fmi3" #Name); }

UNSUPPORTED(GetNumberOfVariableDependencies, fmi3Instance c, fmi3ValueReference reference, size_t *count)
UNSUPPORTED(GetVariableDependencies, fmi3Instance c, fmi3ValueReference dependent, size_t dependent_elements[],
            fmi3ValueReference independents[], size_t independent_elements[], fmi3DependencyKind kinds[], size_t count)
UNSUPPORTED(GetAdjointDerivative, REFERENCES, const fmi3ValueReference knowns[], size_t known_count,
            const fmi3Float64 seed[], size_t seed_size, fmi3Float64 result[], size_t result_size)
UNSUPPORTED(EnterConfigurationMode, fmi3Instance c)
UNSUPPORTED(ExitConfigurationMode, fmi3Instance c)
UNSUPPORTED(EnterStepMode, fmi3Instance c)
UNSUPPORTED(GetOutputDerivatives, REFERENCES, const fmi3Int32 orders[], fmi3Float64 values[], size_t size)
UNSUPPORTED(ActivateModelPartition, fmi3Instance c, fmi3ValueReference clock, fmi3Float64 time)

fmi3Status fmi3GetFMUState(fmi3Instance c, fmi3FMUState *state) {
    return save_state(c, "fmi3GetFMUState", NULL, state);
}

fmi3Status fmi3SetFMUState(fmi3Instance c, fmi3FMUState state) { return restore_state(c, "fmi3SetFMUState", state); }

fmi3Status fmi3FreeFMUState(fmi3Instance c, fmi3FMUState *state) { return free_state(c, state); }

fmi3Status fmi3SerializedFMUStateSize(fmi3Instance c, fmi3FMUState state, size_t *size) {
    return serialized_size(c, "fmi3SerializedFMUStateSize", size);
}

fmi3Status fmi3SerializeFMUState(fmi3Instance c, fmi3FMUState state, fmi3Byte bytes[], size_t size) {
    return serialize(c, "fmi3SerializeFMUState", state, bytes, size);
}

fmi3Status fmi3DeserializeFMUState(fmi3Instance c, const fmi3Byte bytes[], size_t size, fmi3FMUState *state) {
    return deserialize(c, "fmi3DeserializeFMUState", bytes, size, state);
}

fmi3Status fmi3GetDirectionalDerivative(REFERENCES, const fmi3ValueReference knowns[], size_t known_count,
                                        const fmi3Float64 seed[], size_t seed_size, fmi3Float64 result[],
                                        size_t result_size) {
    if (seed_size != known_count || result_size != count) return refuse_size(c, "fmi3GetDirectionalDerivative");
    return differentiate(c, "fmi3GetDirectionalDerivative", references, count, knowns, known_count, seed, result);
}

/* Model Exchange */

static void deny(fmi3Boolean *answer) {
    if (answer) *answer = fmi3False;
}

fmi3Status fmi3EnterEventMode(fmi3Instance c) { return change_mode(c, "fmi3EnterEventMode", EXCHANGING, EVENT); }

fmi3Status fmi3EvaluateDiscreteStates(fmi3Instance c) {
    return change_mode(c, "fmi3EvaluateDiscreteStates", EVENT, EVENT);
}

fmi3Status fmi3UpdateDiscreteStates(fmi3Instance c, fmi3Boolean *again, fmi3Boolean *end, fmi3Boolean *new_nominals,
                                    fmi3Boolean *new_states, fmi3Boolean *has_next_event, fmi3Float64 *next_event) {
    deny(again), deny(end), deny(new_nominals), deny(new_states), deny(has_next_event);
    if (next_event) *next_event = 0;
    return change_mode(c, "fmi3UpdateDiscreteStates", EVENT, EVENT);
}

fmi3Status fmi3EnterContinuousTimeMode(fmi3Instance c) {
    return change_mode(c, "fmi3EnterContinuousTimeMode", EVENT, INTEGRATING);
}

fmi3Status fmi3CompletedIntegratorStep(fmi3Instance c, fmi3Boolean no_rollback, fmi3Boolean *event, fmi3Boolean *end) {
    deny(event), deny(end);
    return complete_integrator_step(c, "fmi3CompletedIntegratorStep");
}

fmi3Status fmi3SetTime(fmi3Instance c, fmi3Float64 time) { return set_time(c, "fmi3SetTime", EXCHANGING, time); }

fmi3Status fmi3SetContinuousStates(fmi3Instance c, const fmi3Float64 x[], size_t count) {
    return set_states(c, "fmi3SetContinuousStates", x, count);
}

fmi3Status fmi3GetContinuousStateDerivatives(fmi3Instance c, fmi3Float64 derivatives[], size_t count) {
    return get_derivatives(c, "fmi3GetContinuousStateDerivatives", derivatives, count);
}

fmi3Status fmi3GetEventIndicators(fmi3Instance c, fmi3Float64 indicators[], size_t count) {
    return get_event_indicators(c, "fmi3GetEventIndicators", count);
}

fmi3Status fmi3GetContinuousStates(fmi3Instance c, fmi3Float64 x[], size_t count) {
    return get_states(c, "fmi3GetContinuousStates", x, count);
}

fmi3Status fmi3GetNominalsOfContinuousStates(fmi3Instance c, fmi3Float64 nominals[], size_t count) {
    return get_nominals(c, "fmi3GetNominalsOfContinuousStates", nominals, count);
}

fmi3Status fmi3GetNumberOfEventIndicators(fmi3Instance c, size_t *count) {
    if (!c || !count) return refuse_null(c, "fmi3GetNumberOfEventIndicators");
    *count = 0;
    return fmi3OK;
}

fmi3Status fmi3GetNumberOfContinuousStates(fmi3Instance c, size_t *count) {
    if (!c || !count) return refuse_null(c, "fmi3GetNumberOfContinuousStates");
    *count = DERIVATIVES;
    return fmi3OK;
}

/* Co-simulation */

fmi3Status fmi3DoStep(fmi3Instance c, fmi3Float64 time, fmi3Float64 h, fmi3Boolean no_rollback, fmi3Boolean *event,
                      fmi3Boolean *end, fmi3Boolean *early_return, fmi3Float64 *reached) {
    const int status = do_step(c, "fmi3DoStep", time, h);
    deny(event), deny(end), deny(early_return);
    if (c && reached) *reached = VALUES((Instance *)c)[TIME];
    return status;
}
