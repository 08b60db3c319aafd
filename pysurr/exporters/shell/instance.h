/* What FMI 2 and FMI 3 have in common. A refused call logs why, and leaves the instance as it was.
   The including file defines the type Host and the function send_log. */

#include <stdlib.h>

/* The statuses OK and Error of both versions. */
#define OK 0
#define REFUSED 3

enum {
    INSTANTIATED = 1, INITIALIZING = 2, STEPPING = 4, EVENT = 8, INTEGRATING = 16, TERMINATED = 32, FAILED = 64,
    EXCHANGING = EVENT | INTEGRATING,
    RUNNING = STEPPING | EXCHANGING,
    BEFORE_START = INSTANTIATED | INITIALIZING,
    LIVE = BEFORE_START | RUNNING,
    COMPUTABLE = INITIALIZING | RUNNING | TERMINATED | FAILED
};

/* The modes in which a variable of each role may be set. */
enum { INPUT = LIVE, TUNABLE = LIVE, FIXED = BEFORE_START, STATE = EXCHANGING, RESULT = 0 };
enum { REAL, INTEGER, BOOLEAN, OTHER_TYPE };

static const struct {
    unsigned char type, settable;
} variables[VARIABLES] = {MODEL_VARIABLES};

typedef struct {
    Stepper stepper;
    Host host;
    double stop; /* not part of a saved state, which a longer run may start from */
    int exchanges_model;
} Instance;

#define MODE(instance) ((instance)->stepper.state.mode)
#define VALUES(instance) ((instance)->stepper.state.values)

/* Returns from an FMI function unless the instance is in one of the given modes. */
#define REQUIRE(instance, modes, function) \
    if (!(instance) || !(MODE(instance) & (modes))) return refuse_order(instance, function)

RARE static int refuse(const Instance *instance, const char *function, const char *subject, const char *cause) {
    const char *parts[] = {function, ": ", subject, cause, NULL};
    if (instance) send_log(&instance->host, parts);
    return REFUSED;
}

RARE static int refuse_order(const Instance *instance, const char *function) {
    const char *when;
    if (!instance) return REFUSED;
    switch (MODE(instance)) {
    case INSTANTIATED: when = "before initialization mode."; break;
    case INITIALIZING: when = "in initialization mode."; break;
    case STEPPING: when = "in a co-simulation that has been initialized."; break;
    case EVENT: when = "in event mode."; break;
    case INTEGRATING: when = "in continuous-time mode."; break;
    case TERMINATED: when = "after termination. Reset the instance first."; break;
    default: when = "after the surrogate diverged. Reset the instance or restore a state.";
    }
    return refuse(instance, function, "this call is not allowed ", when);
}

RARE static int refuse_reference(const Instance *instance, const char *function, unsigned reference) {
    char digits[12], *first = digits + sizeof digits - 1;
    *first = 0;
    do *--first = (char)('0' + reference % 10);
    while (reference /= 10);
    return refuse(instance, function, first, " is not the value reference of a variable that this call can take.");
}

RARE static int refuse_null(const Instance *instance, const char *function) {
    return refuse(instance, function, "", "an argument is a null pointer.");
}

RARE static int unsupported(const Instance *instance, const char *function) {
    return refuse(instance, function, "", "this FMU does not have that capability.");
}

static int reset(Instance *instance) {
    if (!instance) return REFUSED;
    rewind_stepping(&instance->stepper);
    instance->stop = HUGE_VAL;
    MODE(instance) = INSTANTIATED;
    return OK;
}

static Instance *instantiate(const Host *host, const char *function, const char *token, int exchanges_model) {
    const char *parts[] = {function, ": ", "there is not enough memory.", NULL};
    Instance *instance = NULL;
    if (!token || strcmp(token, MODEL_TOKEN)) parts[2] = "the model description belongs to another binary.";
    else if (exchanges_model && !MODEL_EXCHANGE) parts[2] = "this surrogate offers co-simulation only.";
    else instance = (Instance *)calloc(1, sizeof *instance);
    if (!instance) {
        send_log(host, parts);
        return NULL;
    }
    instance->host = *host;
    instance->exchanges_model = exchanges_model;
    instance->stepper.wide = has_wide_vectors();
    prepare_stepping(&instance->stepper);
    reset(instance);
    return instance;
}

static int change_mode(Instance *instance, const char *function, int from, int to) {
    REQUIRE(instance, from, function);
    MODE(instance) = to;
    return OK;
}

static int set_time(Instance *instance, const char *function, int modes, double time) {
    REQUIRE(instance, modes, function);
    if (!all_finite(&time, 1)) return refuse(instance, function, "", "the time is not a finite number.");
    VALUES(instance)[TIME] = time;
    return OK;
}

static int set_experiment(Instance *instance, const char *function, double start, int has_stop, double stop) {
    if (set_time(instance, function, INSTANTIATED, start)) return REFUSED;
    instance->stop = has_stop ? stop : HUGE_VAL;
    return OK;
}

static void hold_knowns(Instance *instance) { copy(instance->stepper.state.held, VALUES(instance), KNOWNS); }

/* Out of line, to be compiled once. */
APART static void update_derivatives(double *values) {
    if (DERIVATIVES) model_evolve(values + FIRST_STATE, values, values + FIRST_DERIVATIVE);
}

/* Until initialization ends, the state follows the inputs and parameters. */
static void follow_start(Instance *instance) {
    double *values = VALUES(instance);
    if (MODE(instance) != INITIALIZING) return;
    model_start(values, values + FIRST_START, values + FIRST_STATE);
    hold_knowns(instance);
    instance->stepper.fresh = 0;
}

static int exit_initialization(Instance *instance, const char *function) {
    REQUIRE(instance, INITIALIZING, function);
    follow_start(instance);
    if (!all_finite(VALUES(instance) + FIRST_STATE, STATES))
        return refuse(instance, function, "", "the start state is not finite. Check the parameters.");
    MODE(instance) = instance->exchanges_model ? EVENT : STEPPING;
    return OK;
}

/* Variables */

INLINE int check_set(Instance *instance, const char *function, int type, unsigned reference, double value) {
    if (reference >= VARIABLES || variables[reference].type != type)
        return refuse_reference(instance, function, reference);
    if (!(variables[reference].settable & MODE(instance)))
        return refuse(instance, function, model_names[reference], " cannot be set, or not in this mode.");
    if (!all_finite(&value, 1))
        return refuse(instance, function, model_names[reference], " was given a value that is not finite.");
    return OK;
}

APART static int compute(Instance *instance, const char *function, unsigned reference) {
    double *values = VALUES(instance);
    if (reference >= FIRST_START && (reference < FIRST_STATE || reference == TIME)) return OK;
    REQUIRE(instance, COMPUTABLE, function);
    follow_start(instance);
    if (reference < FLAG) {
        if (!instance->stepper.fresh) UPDATE_OUTPUTS(&instance->stepper);
    } else if (reference < FIRST_START) {
        model_flag(values + FIRST_STATE, instance->stepper.state.held, values + FLAG);
    } else if (reference >= FIRST_DERIVATIVE) {
        update_derivatives(values);
    }
    return OK;
}

INLINE int prepare_get(Instance *instance, const char *function, int type, unsigned reference) {
    if (reference >= VARIABLES || variables[reference].type != type)
        return refuse_reference(instance, function, reference);
    if (reference - FIRST_OUTPUT < OUTPUTS && MODE(instance) & RUNNING) {
        if (!instance->stepper.fresh) UPDATE_OUTPUTS(&instance->stepper);
    } else if (reference >= FIRST_OUTPUT && compute(instance, function, reference)) {
        return REFUSED;
    }
    if (!(fabs(VALUES(instance)[reference]) < (type == REAL ? HUGE_VAL : 2147483648.0)))
        return refuse(instance, function, model_names[reference], " has overflowed. Stay in the trained ranges.");
    return OK;
}

/* The bodies of the getters and setters, which differ only in the type of `values`. */
#define GET(function, type, Value) \
    size_t i; \
    if (!instance || (count && (!references || !values))) return refuse_null(instance, function); \
    for (i = 0; i < count; i++) { \
        if (prepare_get(instance, function, type, references[i])) return REFUSED; \
        values[i] = (Value)VALUES(instance)[references[i]]; \
    } \
    return OK

#define SET(function, type) \
    size_t i; \
    if (!instance || (count && (!references || !values))) return refuse_null(instance, function); \
    for (i = 0; i < count; i++) \
        if (check_set(instance, function, type, references[i], (double)values[i])) return REFUSED; \
    for (i = 0; i < count; i++) \
        VALUES(instance)[references[i]] = type == BOOLEAN ? values[i] != 0 : (double)values[i]; \
    instance->stepper.fresh = 0; \
    return OK

static int access_other_type(Instance *instance, const char *function, const unsigned *references, size_t count) {
    if (!instance || (count && !references)) return refuse_null(instance, function);
    return count ? refuse_reference(instance, function, references[0]) : OK;
}

/* Co-simulation */

INLINE int do_step(Instance *instance, const char *function, double time, double h) {
    double *values, slack;
    REQUIRE(instance, STEPPING, function);
    values = VALUES(instance);
    slack = 0.01 * h + SNAP * STEP + 1e-7 * fabs(values[TIME]);
    if (!(h >= 0 && h <= LONGEST_STEP * STEP))
        return refuse(instance, function, "", "the step is negative, not finite or far too long.");
    if (!(fabs(time - values[TIME]) <= slack))
        return refuse(instance, function, "", "the step does not begin where the last one ended.");
    if (time + h > instance->stop + slack)
        return refuse(instance, function, "", "the step passes the stop time that was announced.");
    if (h == 0) return OK;
    values[TIME] = time + h;
    ADVANCE(&instance->stepper, h);
    instance->stepper.fresh = 0;
    if (all_finite(values + FIRST_STATE, STATES)) return OK;
    MODE(instance) = FAILED;
    return refuse(instance, function, "", "the surrogate has diverged. Keep its inputs in the trained ranges.");
}

/* Model Exchange */

static int check_vector(Instance *instance, const char *function, int modes, const void *vector, size_t count) {
    REQUIRE(instance, instance->exchanges_model ? modes : 0, function);
    if (count != DERIVATIVES) return refuse(instance, function, "", "the number of states is wrong.");
    return count && !vector ? refuse_null(instance, function) : OK;
}

static int set_states(Instance *instance, const char *function, const double *x, size_t count) {
    if (check_vector(instance, function, EXCHANGING, x, count)) return REFUSED;
    if (!all_finite(x, DERIVATIVES)) return refuse(instance, function, "", "a state is not a finite number.");
    copy(VALUES(instance) + FIRST_STATE, x, DERIVATIVES);
    instance->stepper.fresh = 0;
    return OK;
}

static int get_states(Instance *instance, const char *function, double *x, size_t count) {
    if (check_vector(instance, function, COMPUTABLE, x, count)) return REFUSED;
    follow_start(instance);
    copy(x, VALUES(instance) + FIRST_STATE, DERIVATIVES);
    return OK;
}

static int get_derivatives(Instance *instance, const char *function, double *derivatives, size_t count) {
    if (check_vector(instance, function, COMPUTABLE, derivatives, count)) return REFUSED;
    follow_start(instance);
    update_derivatives(VALUES(instance));
    copy(derivatives, VALUES(instance) + FIRST_DERIVATIVE, DERIVATIVES);
    return all_finite(derivatives, DERIVATIVES) ? OK : refuse(instance, function, "", "a derivative is not finite.");
}

static int get_nominals(Instance *instance, const char *function, double *nominals, size_t count) {
    if (check_vector(instance, function, INSTANTIATED | COMPUTABLE, nominals, count)) return REFUSED;
    copy(nominals, model_nominals, DERIVATIVES);
    return OK;
}

static int get_event_indicators(Instance *instance, const char *function, size_t count) {
    REQUIRE(instance, instance->exchanges_model ? COMPUTABLE : 0, function);
    return count ? refuse(instance, function, "", "a surrogate has no event indicators.") : OK;
}

static int complete_integrator_step(Instance *instance, const char *function) {
    REQUIRE(instance, INTEGRATING, function);
    hold_knowns(instance);
    return OK;
}

/* Saved states */

typedef struct {
    char token[(sizeof MODEL_TOKEN + 7) / 8 * 8];
    State state;
} Saved;

static int save_state(Instance *instance, const char *function, const void *bytes, void **handle) {
    Saved *saved;
    if (!instance || !handle) return refuse_null(instance, function);
    saved = (Saved *)(*handle && !bytes ? *handle : calloc(1, sizeof *saved));
    if (!saved) return refuse(instance, function, "", "there is not enough memory.");
    memcpy(saved->token, MODEL_TOKEN, sizeof MODEL_TOKEN);
    saved->state = instance->stepper.state;
    if (bytes) memcpy(saved, bytes, sizeof *saved);
    *handle = saved;
    return OK;
}

static int restore_state(Instance *instance, const char *function, const void *handle) {
    const Saved *saved = (const Saved *)handle;
    if (!instance || !saved) return refuse_null(instance, function);
    if (memcmp(saved->token, MODEL_TOKEN, sizeof MODEL_TOKEN) ||
        saved->state.mode & (instance->exchanges_model ? STEPPING : EXCHANGING))
        return refuse(instance, function, "", "the state was saved by another FMU or through another interface.");
    instance->stepper.state = saved->state;
    instance->stepper.fresh = 0;
    return OK;
}

static int free_state(Instance *instance, void **handle) {
    if (handle) {
        free(*handle);
        *handle = NULL;
    }
    return instance ? OK : REFUSED;
}

/* Serialized states end in a checksum, since a damaged one would run on without a sign. */
#define SERIALIZED_SIZE (sizeof(Saved) + sizeof(uint64_t))

static uint64_t checksum(const void *saved) {
    uint64_t hash = 0xcbf29ce484222325u;
    size_t i;
    for (i = 0; i < sizeof(Saved); i++) hash = (hash ^ ((const unsigned char *)saved)[i]) * 0x100000001b3u;
    return hash;
}

static int serialized_size(Instance *instance, const char *function, size_t *size) {
    if (!instance || !size) return refuse_null(instance, function);
    *size = SERIALIZED_SIZE;
    return OK;
}

static int serialize(Instance *instance, const char *function, const void *handle, void *bytes, size_t size) {
    uint64_t hash;
    if (!instance || !handle || !bytes) return refuse_null(instance, function);
    if (size < SERIALIZED_SIZE) return refuse(instance, function, "", "the buffer is too small.");
    hash = checksum(handle);
    memcpy(bytes, handle, sizeof(Saved));
    memcpy((char *)bytes + sizeof(Saved), &hash, sizeof hash);
    return OK;
}

static int deserialize(Instance *instance, const char *function, const void *bytes, size_t size, void **handle) {
    if (!instance || !bytes) return refuse_null(instance, function);
    if (size >= SERIALIZED_SIZE && !memcmp(bytes, MODEL_TOKEN, sizeof MODEL_TOKEN)) {
        const uint64_t hash = checksum(bytes);
        if (!memcmp((const char *)bytes + sizeof(Saved), &hash, sizeof hash))
            return save_state(instance, function, bytes, handle);
    }
    return refuse(instance, function, "", "the bytes are damaged, or were saved by another FMU.");
}

/* Directional derivatives */

static int differentiate(Instance *instance, const char *function, const unsigned *unknowns, size_t unknown_count,
                         const unsigned *knowns, size_t known_count, const double *seed, double *result) {
    double tangent[VARIABLES] = {0}, *values;
    size_t i;
    REQUIRE(instance, COMPUTABLE, function);
    if ((unknown_count && (!unknowns || !result)) || (known_count && (!knowns || !seed)))
        return refuse_null(instance, function);
    values = VALUES(instance);
    for (i = 0; i < known_count; i++) {
        const unsigned known = knowns[i];
        if (known >= VARIABLES || variables[known].type != REAL || (!variables[known].settable && known != TIME))
            return refuse_reference(instance, function, known);
        if (!(known < FIRST_OUTPUT && is_latched(&instance->stepper.state))) tangent[known] += seed[i];
    }
    if (MODE(instance) == INITIALIZING) {
        double moved[ROOM(STATES)];
        int state;
        follow_start(instance);
        model_start_tangent(values, tangent, tangent + FIRST_START, moved);
        for (state = 0; state < STATES; state++) tangent[FIRST_STATE + state] += moved[state];
    }
    model_tangent(values + FIRST_STATE, is_latched(&instance->stepper.state) ? instance->stepper.state.held : values,
                  tangent + FIRST_STATE, tangent, tangent + FIRST_OUTPUT, tangent + FIRST_DERIVATIVE);
    for (i = 0; i < unknown_count; i++) {
        const unsigned unknown = unknowns[i];
        if (unknown >= TIME || variables[unknown].type != REAL || variables[unknown].settable & BEFORE_START)
            return refuse_reference(instance, function, unknown);
        result[i] = tangent[unknown];
    }
    return OK;
}
