/* The FMI 2 functions of a surrogate. This is the only file to compile. */

#include "stepping.h"

#if !defined(FMI2_FUNCTION_PREFIX) && !defined(FMI2_OVERRIDE_FUNCTION_PREFIX)
#define FMI2_FUNCTION_PREFIX MODEL_PREFIX
#endif
#include "fmi2Functions.h"

typedef struct {
    fmi2CallbackLogger logger;
    fmi2ComponentEnvironment environment;
    char name[256];
} Host;

static void send_log(const Host *host, const char *const *parts) {
    char message[1024];
    size_t length = 0;
    const char *next;
    for (; *parts; parts++) {
        for (next = *parts; *next && length + 3 < sizeof message; next++) {
            /* The logger takes a format string, in which # also marks a value reference. */
            if (*next == '%' || *next == '#') message[length++] = *next;
            message[length++] = *next;
        }
    }
    message[length] = 0;
    if (host->logger) host->logger(host->environment, host->name, fmi2Error, "logStatusError", message);
}

#include "instance.h"

const char *fmi2GetTypesPlatform(void) { return fmi2TypesPlatform; }

const char *fmi2GetVersion(void) { return fmi2Version; }

/* Errors are always logged, and nothing else ever is. */
fmi2Status fmi2SetDebugLogging(fmi2Component c, fmi2Boolean on, size_t count, const fmi2String categories[]) {
    (void)on, (void)count, (void)categories;
    return c ? fmi2OK : fmi2Error;
}

fmi2Component fmi2Instantiate(fmi2String name, fmi2Type type, fmi2String guid, fmi2String resources,
                              const fmi2CallbackFunctions *callbacks, fmi2Boolean visible, fmi2Boolean logging) {
    Host host = {NULL, NULL, {0}};
    size_t i;
    (void)resources, (void)visible, (void)logging;
    if (callbacks) {
        host.logger = callbacks->logger;
        host.environment = callbacks->componentEnvironment;
    }
    for (i = 0; name && name[i] && i + 1 < sizeof host.name; i++) host.name[i] = name[i];
    return instantiate(&host, "fmi2Instantiate", guid, type == fmi2ModelExchange);
}

void fmi2FreeInstance(fmi2Component c) { free(c); }

fmi2Status fmi2SetupExperiment(fmi2Component c, fmi2Boolean has_tolerance, fmi2Real tolerance, fmi2Real start,
                               fmi2Boolean has_stop, fmi2Real stop) {
    (void)has_tolerance, (void)tolerance;
    return set_experiment(c, "fmi2SetupExperiment", start, has_stop, stop);
}

fmi2Status fmi2EnterInitializationMode(fmi2Component c) {
    return change_mode(c, "fmi2EnterInitializationMode", INSTANTIATED, INITIALIZING);
}

fmi2Status fmi2ExitInitializationMode(fmi2Component c) { return exit_initialization(c, "fmi2ExitInitializationMode"); }

fmi2Status fmi2Terminate(fmi2Component c) { return change_mode(c, "fmi2Terminate", RUNNING | FAILED, TERMINATED); }

fmi2Status fmi2Reset(fmi2Component c) { return reset(c); }

#define ACCESSORS(Name, type) \
    fmi2Status fmi2Get##Name(fmi2Component c, const fmi2ValueReference references[], size_t count, \
                             fmi2##Name values[]) { \
        Instance *instance = c; \
        GET("fmi2Get" #Name, type, fmi2##Name); \
    } \
    fmi2Status fmi2Set##Name(fmi2Component c, const fmi2ValueReference references[], size_t count, \
                             const fmi2##Name values[]) { \
        Instance *instance = c; \
        SET("fmi2Set" #Name, type); \
    }

ACCESSORS(Real, REAL)
ACCESSORS(Integer, INTEGER)
ACCESSORS(Boolean, BOOLEAN)

fmi2Status fmi2GetString(fmi2Component c, const fmi2ValueReference references[], size_t count, fmi2String values[]) {
    (void)values;
    return access_other_type(c, "fmi2GetString", references, count);
}

fmi2Status fmi2SetString(fmi2Component c, const fmi2ValueReference references[], size_t count,
                         const fmi2String values[]) {
    (void)values;
    return access_other_type(c, "fmi2SetString", references, count);
}

fmi2Status fmi2GetFMUstate(fmi2Component c, fmi2FMUstate *state) {
    return save_state(c, "fmi2GetFMUstate", NULL, state);
}

fmi2Status fmi2SetFMUstate(fmi2Component c, fmi2FMUstate state) { return restore_state(c, "fmi2SetFMUstate", state); }

fmi2Status fmi2FreeFMUstate(fmi2Component c, fmi2FMUstate *state) { return free_state(c, state); }

fmi2Status fmi2SerializedFMUstateSize(fmi2Component c, fmi2FMUstate state, size_t *size) {
    (void)state;
    return serialized_size(c, "fmi2SerializedFMUstateSize", size);
}

fmi2Status fmi2SerializeFMUstate(fmi2Component c, fmi2FMUstate state, fmi2Byte bytes[], size_t size) {
    return serialize(c, "fmi2SerializeFMUstate", state, bytes, size);
}

fmi2Status fmi2DeSerializeFMUstate(fmi2Component c, const fmi2Byte bytes[], size_t size, fmi2FMUstate *state) {
    return deserialize(c, "fmi2DeSerializeFMUstate", bytes, size, state);
}

fmi2Status fmi2GetDirectionalDerivative(fmi2Component c, const fmi2ValueReference unknowns[], size_t unknown_count,
                                        const fmi2ValueReference knowns[], size_t known_count, const fmi2Real seed[],
                                        fmi2Real result[]) {
    return differentiate(c, "fmi2GetDirectionalDerivative", unknowns, unknown_count, knowns, known_count, seed, result);
}

/* Model Exchange */

fmi2Status fmi2EnterEventMode(fmi2Component c) { return change_mode(c, "fmi2EnterEventMode", EXCHANGING, EVENT); }

fmi2Status fmi2NewDiscreteStates(fmi2Component c, fmi2EventInfo *info) {
    if (!info) return refuse_null(c, "fmi2NewDiscreteStates");
    memset(info, 0, sizeof *info);
    return change_mode(c, "fmi2NewDiscreteStates", EVENT, EVENT);
}

fmi2Status fmi2EnterContinuousTimeMode(fmi2Component c) {
    return change_mode(c, "fmi2EnterContinuousTimeMode", EVENT, INTEGRATING);
}

fmi2Status fmi2CompletedIntegratorStep(fmi2Component c, fmi2Boolean no_rollback, fmi2Boolean *event, fmi2Boolean *end) {
    (void)no_rollback;
    if (event) *event = fmi2False;
    if (end) *end = fmi2False;
    return complete_integrator_step(c, "fmi2CompletedIntegratorStep");
}

fmi2Status fmi2SetTime(fmi2Component c, fmi2Real time) {
    return set_time(c, "fmi2SetTime", c && ((Instance *)c)->exchanges_model ? LIVE : 0, time);
}

fmi2Status fmi2SetContinuousStates(fmi2Component c, const fmi2Real x[], size_t count) {
    return set_states(c, "fmi2SetContinuousStates", x, count);
}

fmi2Status fmi2GetDerivatives(fmi2Component c, fmi2Real derivatives[], size_t count) {
    return get_derivatives(c, "fmi2GetDerivatives", derivatives, count);
}

fmi2Status fmi2GetEventIndicators(fmi2Component c, fmi2Real indicators[], size_t count) {
    (void)indicators;
    return get_event_indicators(c, "fmi2GetEventIndicators", count);
}

fmi2Status fmi2GetContinuousStates(fmi2Component c, fmi2Real x[], size_t count) {
    return get_states(c, "fmi2GetContinuousStates", x, count);
}

fmi2Status fmi2GetNominalsOfContinuousStates(fmi2Component c, fmi2Real nominals[], size_t count) {
    return get_nominals(c, "fmi2GetNominalsOfContinuousStates", nominals, count);
}

/* Co-simulation */

fmi2Status fmi2DoStep(fmi2Component c, fmi2Real time, fmi2Real h, fmi2Boolean no_rollback) {
    (void)no_rollback;
    return do_step(c, "fmi2DoStep", time, h);
}

fmi2Status fmi2SetRealInputDerivatives(fmi2Component c, const fmi2ValueReference references[], size_t count,
                                       const fmi2Integer orders[], const fmi2Real values[]) {
    (void)references, (void)count, (void)orders, (void)values;
    return unsupported(c, "fmi2SetRealInputDerivatives");
}

fmi2Status fmi2GetRealOutputDerivatives(fmi2Component c, const fmi2ValueReference references[], size_t count,
                                        const fmi2Integer orders[], fmi2Real values[]) {
    (void)references, (void)count, (void)orders, (void)values;
    return unsupported(c, "fmi2GetRealOutputDerivatives");
}

fmi2Status fmi2CancelStep(fmi2Component c) { return unsupported(c, "fmi2CancelStep"); }

/* A status that is not available is answered with fmi2Discard. */

fmi2Status fmi2GetStatus(fmi2Component c, const fmi2StatusKind kind, fmi2Status *value) {
    (void)kind, (void)value;
    return c ? fmi2Discard : fmi2Error;
}

fmi2Status fmi2GetRealStatus(fmi2Component c, const fmi2StatusKind kind, fmi2Real *value) {
    if (!c || !value) return refuse_null(c, "fmi2GetRealStatus");
    if (kind != fmi2LastSuccessfulTime) return fmi2Discard;
    *value = VALUES((Instance *)c)[TIME];
    return fmi2OK;
}

fmi2Status fmi2GetIntegerStatus(fmi2Component c, const fmi2StatusKind kind, fmi2Integer *value) {
    (void)kind, (void)value;
    return c ? fmi2Discard : fmi2Error;
}

fmi2Status fmi2GetBooleanStatus(fmi2Component c, const fmi2StatusKind kind, fmi2Boolean *value) {
    if (!c || !value) return refuse_null(c, "fmi2GetBooleanStatus");
    if (kind != fmi2Terminated) return fmi2Discard;
    *value = fmi2False;
    return fmi2OK;
}

fmi2Status fmi2GetStringStatus(fmi2Component c, const fmi2StatusKind kind, fmi2String *value) {
    (void)kind, (void)value;
    return c ? fmi2Discard : fmi2Error;
}
