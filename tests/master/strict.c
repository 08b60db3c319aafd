/* An FMI 2 FMU that answers every call that the standard's state tables forbid with an error, and logs only the
   categories that were switched on. x' = u - x, and `ticks` counts time events that are `period` apart. */

#include <stdlib.h>
#include <string.h>

#include "fmi2Functions.h"

enum { NEW = 1, INITIALIZING = 2, STEPPING = 4, EVENT = 8, CONTINUOUS = 16, DISCARDED = 32, OVER = 64, DEAD = 128 };
enum { U, X, RATE, TICKS, GUESS, PERIOD, FAIL_AT, STATUS, LONGEST, END_AT, TIME, COUNT };
enum { STARTED = STEPPING | EVENT | CONTINUOUS };

typedef struct {
    double v[COUNT], stop;
    int mode, exchange, logs, was_set, has_settled;
    fmi2CallbackLogger logger;
    char name[64];
} Model;

static fmi2Status refuse(Model *m, fmi2Status status, const char *why) {
    if (m->logs) m->logger(NULL, m->name, status, "logStatusError", "%s", why);
    m->mode = status == fmi2Fatal ? DEAD : OVER;
    return status;
}

#define IN(modes) \
    Model *m = c; \
    if (m->mode == DEAD) abort(); \
    if (!(m->mode & (modes))) return refuse(m, fmi2Error, __func__)
#define MOVE(from, to) IN(from); m->mode = to; return fmi2OK

fmi2Component fmi2Instantiate(fmi2String name, fmi2Type type, fmi2String guid, fmi2String resources,
                              const fmi2CallbackFunctions *host, fmi2Boolean visible, fmi2Boolean logs) {
    Model *m = host->allocateMemory(1, sizeof *m);
    *m = (Model){{[X] = 1, [FAIL_AT] = 1e9, [LONGEST] = 1e9, [END_AT] = 1e9}, .mode = NEW, .logs = logs};
    m->exchange = type == fmi2ModelExchange, m->logger = host->logger;
    strncpy(m->name, name, sizeof m->name - 1);
    return m;
}

void fmi2FreeInstance(fmi2Component c) {
    if (((Model *)c)->mode == DEAD) abort();
}

fmi2Status fmi2SetDebugLogging(fmi2Component c, fmi2Boolean on, size_t count, const fmi2String categories[]) {
    IN(~0);
    if (count != 1 || strcmp(categories[0], "logStatusError")) return refuse(m, fmi2Error, "undeclared category");
    m->logs = on;
    return fmi2OK;
}

fmi2Status fmi2SetupExperiment(fmi2Component c, fmi2Boolean has_tolerance, double tolerance, double start,
                               fmi2Boolean has_stop, double stop) {
    IN(NEW);
    m->v[TIME] = start, m->stop = has_stop ? stop : 1e300;
    return fmi2OK;
}

fmi2Status fmi2EnterInitializationMode(fmi2Component c) { MOVE(NEW, INITIALIZING); }
fmi2Status fmi2ExitInitializationMode(fmi2Component c) { MOVE(INITIALIZING, m->exchange ? EVENT : STEPPING); }
fmi2Status fmi2Terminate(fmi2Component c) { MOVE(STARTED | DISCARDED, OVER); }
fmi2Status fmi2EnterEventMode(fmi2Component c) { MOVE(EVENT | CONTINUOUS, EVENT); }
fmi2Status fmi2EnterContinuousTimeMode(fmi2Component c) { MOVE(EVENT, CONTINUOUS); }

fmi2Status fmi2SetReal(fmi2Component c, const unsigned references[], size_t count, const double values[]) {
    IN(references[0] == U ? INITIALIZING | STARTED : NEW);
    for (size_t i = 0; i < count; i++) m->v[references[i]] = values[i];
    m->was_set = m->mode == STEPPING;
    return fmi2OK;
}

fmi2Status fmi2GetReal(fmi2Component c, const unsigned references[], size_t count, double values[]) {
    IN(~NEW);
    if (m->was_set) return refuse(m, fmi2Error, "a get after a set");
    for (size_t i = 0; i < count; i++) values[i] = m->v[references[i]];
    return fmi2OK;
}

fmi2Status fmi2GetFMUstate(fmi2Component c, fmi2FMUstate *state) {
    IN(STARTED);
    *(Model *)(*state = malloc(sizeof *m)) = *m;
    return fmi2OK;
}

fmi2Status fmi2SetFMUstate(fmi2Component c, fmi2FMUstate state) {
    IN(~0);
    *m = *(Model *)state;
    m->was_set = 0;
    return fmi2OK;
}

fmi2Status fmi2FreeFMUstate(fmi2Component c, fmi2FMUstate *state) {
    free(*state);
    return fmi2OK;
}

static fmi2Status move_time(Model *m, double time) {
    if (time > m->stop) return refuse(m, fmi2Error, "past the stop time");
    if (time > m->v[FAIL_AT]) return refuse(m, (fmi2Status)m->v[STATUS], "#r1# burst valve ##4");
    m->v[TIME] = time;
    return fmi2OK;
}

fmi2Status fmi2DoStep(fmi2Component c, double time, double h, fmi2Boolean no_rollback) {
    IN(STEPPING);
    m->was_set = 0;
    if (h > m->v[LONGEST] || time + h > m->v[END_AT]) {
        if (h <= m->v[LONGEST]) m->v[TIME] = m->v[END_AT];
        m->mode = DISCARDED;
        return fmi2Discard;
    }
    m->v[X] += h * (m->v[U] - m->v[X]);
    return move_time(m, time + h);
}

fmi2Status fmi2GetBooleanStatus(fmi2Component c, const fmi2StatusKind kind, fmi2Boolean *value) {
    IN(DISCARDED);
    *value = kind == fmi2Terminated && m->v[TIME] == m->v[END_AT];
    return fmi2OK;
}

fmi2Status fmi2GetRealStatus(fmi2Component c, const fmi2StatusKind kind, double *value) {
    IN(DISCARDED);
    *value = m->v[TIME];
    return fmi2OK;
}

fmi2Status fmi2SetTime(fmi2Component c, double time) {
    IN(CONTINUOUS);
    return move_time(m, time);
}

fmi2Status fmi2SetContinuousStates(fmi2Component c, const double x[], size_t count) {
    IN(CONTINUOUS);
    m->v[X] = x[0];
    return fmi2OK;
}

fmi2Status fmi2GetContinuousStates(fmi2Component c, double x[], size_t count) {
    IN(~NEW);
    x[0] = m->v[X];
    return fmi2OK;
}

fmi2Status fmi2GetDerivatives(fmi2Component c, double rates[], size_t count) {
    IN(~NEW);
    rates[0] = m->v[U] - m->v[X];
    return fmi2OK;
}

fmi2Status fmi2GetEventIndicators(fmi2Component c, double indicators[], size_t count) { return fmi2OK; }

fmi2Status fmi2CompletedIntegratorStep(fmi2Component c, fmi2Boolean no_rollback, fmi2Boolean *event, fmi2Boolean *end) {
    MOVE(CONTINUOUS, CONTINUOUS);
}

/* The tick at the start is announced like any other, and not taken as part of the initialization. */
fmi2Status fmi2NewDiscreteStates(fmi2Component c, fmi2EventInfo *info) {
    IN(EVENT);
    if (m->has_settled++ && m->v[PERIOD] && m->v[TIME] >= m->v[TICKS] * m->v[PERIOD]) m->v[TICKS]++;
    *info = (fmi2EventInfo){.nextEventTimeDefined = m->v[PERIOD] > 0, .nextEventTime = m->v[TICKS] * m->v[PERIOD]};
    return fmi2OK;
}
