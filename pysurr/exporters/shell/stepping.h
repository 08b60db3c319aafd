/* Advances a surrogate by a host's step of any length. The equations and all sizes come from model.h. */

#include <math.h>
#include <stdint.h>
#include <string.h>

#if defined(__GNUC__)
#define INLINE static inline __attribute__((always_inline))
#define APART __attribute__((noinline))
#define RARE __attribute__((cold, noinline))
#else
#define INLINE static inline
#define APART
#define RARE
#endif

#include "model.h"

/* Value references index one array. The inputs and parameters, together the knowns, come first. */
#define FIRST_OUTPUT KNOWNS
#define FLAG (FIRST_OUTPUT + OUTPUTS)
#define FIRST_START (FLAG + FLAGS)
#define FIRST_STATE (FIRST_START + STATES)
#define FIRST_DERIVATIVE (FIRST_STATE + STATES)
#define TIME (FIRST_DERIVATIVE + DERIVATIVES)
#define VARIABLES (TIME + 1)

/* C has no empty arrays. */
#define ROOM(count) ((count) > 0 ? (count) : 1)

/* All that a rollback must restore. */
typedef struct {
    double values[VARIABLES];
    double held[ROOM(KNOWNS)]; /* the knowns that last drove the state */
    double phase;              /* how far time is past the last grid point, in steps */
#if EXACT
    double usual_step, last_step;
    double lag; /* time that has passed for the host but not yet for the state */
#elif CONTINUOUS
    double anchor[ROOM(STATES)]; /* the state at the last grid point or change of the knowns */
    double anchor_phase;
#endif
    int64_t mode;
} State;

#if EXACT
/* Maps [state; knowns; 1] to the state's change over some time, column by column. */
#define COLUMNS (STATES + KNOWNS + 1)
typedef struct {
    double column[COLUMNS][STATES];
} Increment;
#endif

typedef struct {
    State state;
    int fresh; /* whether the outputs in `values` are up to date */
    int wide;  /* whether the processor has AVX2 */
#if EXACT
    Increment usual;
    double usual_is_for;
    Increment rungs[RUNGS]; /* over STEP, halved HALVINGS times and then doubled once per rung */
#elif JOINT
    double next[ROOM(STATES)]; /* comes free with the outputs */
#endif
} Stepper;

INLINE void copy(double *to, const double *from, int count) {
    int i;
    for (i = 0; i < count; i++) to[i] = from[i];
}

INLINE int same(const double *a, const double *b, int count) {
    int i, equal = 1;
    for (i = 0; i < count; i++) equal &= a[i] == b[i];
    return equal;
}

INLINE int all_finite(const double *values, int count) {
    int i, finite = 1;
    for (i = 0; i < count; i++) finite &= fabs(values[i]) < HUGE_VAL;
    return finite;
}

/* A discrete surrogate sees its inputs only at its own ticks. */
INLINE int is_latched(const State *state) { return !CONTINUOUS && state->phase > 0; }

INLINE void evaluate(Stepper *stepper) {
    double *values = stepper->state.values;
    const double *knowns = is_latched(&stepper->state) ? stepper->state.held : values;
#if JOINT
    model_joint(values + FIRST_STATE, knowns, values + FIRST_OUTPUT, stepper->next);
#else
    model_outputs(values + FIRST_STATE, knowns, values + FIRST_OUTPUT);
#endif
    stepper->fresh = 1;
}

#if EXACT

/* Adds to `x` the increment times [x; knowns; one]. */
INLINE void add_change(const Increment *increment, double *x, const double *knowns, double one) {
    double change[STATES];
    int i, j;
    for (i = 0; i < STATES; i++) change[i] = increment->column[COLUMNS - 1][i] * one;
    for (j = 0; j < KNOWNS; j++)
        for (i = 0; i < STATES; i++) change[i] += increment->column[STATES + j][i] * knowns[j];
    for (j = 0; j < STATES; j++)
        for (i = 0; i < STATES; i++) change[i] += increment->column[j][i] * x[j];
    for (i = 0; i < STATES; i++) x[i] += change[i];
}

/* Extends `total` by the time of `more`. Increments, unlike transition matrices, lose no digits over short times. */
APART static void extend(Increment *total, const Increment *more) {
    static const double no_knowns[ROOM(KNOWNS)] = {0};
    int i, j;
    for (j = 0; j < COLUMNS; j++) {
        add_change(more, total->column[j], no_knowns, 0);
        for (i = 0; i < STATES; i++) total->column[j][i] += more->column[j][i];
    }
}

/* Repeated doubling, from a time so short that one Euler step is exact to rounding. */
RARE static void prepare_stepping(Stepper *stepper) {
    Increment *doubled = &stepper->usual;
    int rung;
    memcpy(doubled, model_shortest_increment, sizeof *doubled);
    for (rung = -RUNGS_BELOW; rung < RUNGS; rung++) {
        Increment *kept = &stepper->rungs[rung < 0 ? 0 : rung];
        *kept = *doubled;
        extend(doubled, kept);
    }
    stepper->usual = stepper->rungs[HALVINGS];
    stepper->usual_is_for = STEP;
}

/* Takes the rungs that add up to `time`: with the state, or into `total` if that is given. */
APART static void climb(Stepper *stepper, double time, Increment *total) {
    const double top = (double)((uint64_t)1 << (RUNGS - 1));
    double *values = stepper->state.values;
    double units = time / STEP * (double)((uint64_t)1 << HALVINGS) + 0.5;
    while (units >= 1) {
        const double part = units < top ? units : top;
        uint64_t bits = (uint64_t)part;
        const Increment *rung;
        for (rung = stepper->rungs; bits; rung++, bits >>= 1) {
            if (!(bits & 1)) continue;
            if (total) extend(total, rung);
            else add_change(rung, values + FIRST_STATE, values, 1);
        }
        units -= part;
    }
}

RARE static void learn_usual_step(Stepper *stepper) {
    memset(&stepper->usual, 0, sizeof stepper->usual);
    climb(stepper, stepper->state.usual_step, &stepper->usual);
    stepper->usual_is_for = stepper->state.usual_step;
}

APART static void advance_unusually(Stepper *stepper, double h) {
    State *state = &stepper->state;
    if (fabs(h - state->last_step) < SNAP * h && fabs(h - state->usual_step) > SNAP * h) state->usual_step = h;
    state->last_step = h;
    climb(stepper, h + state->lag, NULL);
    state->lag = 0;
}

INLINE void advance(Stepper *stepper, double h) {
    State *state = &stepper->state;
    const double lag = state->lag + (h - state->usual_step);
    /* Hosts find a step by subtracting two times, so equal steps differ by the rounding of those. */
    if (fabs(lag) <= 1e-10 * h + 1e-15 * fabs(state->values[TIME])) {
        if (stepper->usual_is_for != state->usual_step) learn_usual_step(stepper);
        add_change(&stepper->usual, state->values + FIRST_STATE, state->values, 1);
        state->lag = lag;
    } else {
        advance_unusually(stepper, h);
    }
    if (FLAGS) copy(state->held, state->values, KNOWNS);
}

#else

static void prepare_stepping(Stepper *stepper) { (void)stepper; }

/* Moves the phase and returns how many grid points it passed. Snapping keeps a host's rounding from adding up. */
INLINE int64_t pass_grid_points(State *state, double h) {
    const double steps = h * (1 / STEP), snap = steps < 4 * SNAP ? steps / 4 : SNAP;
    int64_t passed;
    if (state->phase == 0 && fabs(steps - 1) < SNAP) return 1;
    state->phase += steps;
    passed = (int64_t)(state->phase + snap);
    state->phase -= (double)passed;
    if (state->phase < snap) state->phase = 0;
    return passed;
}

#if CONTINUOUS

/* One copy of the equations, in a loop. Four in a row can outgrow the processor's instruction cache. */
INLINE void runge_kutta(const double *from, const double *knowns, double h, double *to) {
    double slopes[4][ROOM(STATES)], trial[ROOM(STATES)];
    int stage, i;
    copy(trial, from, STATES);
    for (stage = 0; stage < 4; stage++) {
        model_evolve(trial, knowns, slopes[stage]);
        for (i = 0; i < STATES; i++) trial[i] = from[i] + (stage < 2 ? h / 2 : h) * slopes[stage][i];
    }
    for (i = 0; i < STATES; i++)
        to[i] = from[i] + h / 6 * (slopes[0][i] + 2 * (slopes[1][i] + slopes[2][i]) + slopes[3][i]);
}

/* Between grid points the state is a side step from the anchor, so stopping there changes nothing later. */
INLINE void advance(Stepper *stepper, double h) {
    State *state = &stepper->state;
    double *x = state->values + FIRST_STATE;
    int64_t passed;
    if (state->phase == 0 || !same(state->held, state->values, KNOWNS)) {
        copy(state->held, state->values, KNOWNS);
        copy(state->anchor, x, STATES);
        state->anchor_phase = state->phase;
    }
    for (passed = pass_grid_points(state, h); passed > 0 || state->phase > 0; passed--) {
        const double length = ((passed ? 1 : state->phase) - state->anchor_phase) * STEP;
        runge_kutta(state->anchor, state->held, length, x);
        if (!passed) break;
        copy(state->anchor, x, STATES);
        state->anchor_phase = 0;
    }
}

#else

INLINE void advance(Stepper *stepper, double h) {
    State *state = &stepper->state;
    double *x = state->values + FIRST_STATE;
    int64_t passed;
    if (!is_latched(state)) copy(state->held, state->values, KNOWNS);
    for (passed = pass_grid_points(state, h); passed > 0; passed--) {
#if JOINT
        if (!stepper->fresh) model_joint(x, state->held, state->values + FIRST_OUTPUT, stepper->next);
        stepper->fresh = 0;
        copy(x, stepper->next, STATES);
#else
        double next[ROOM(STATES)];
        model_evolve(x, state->held, next);
        copy(x, next, STATES);
#endif
        if (passed > 1 || state->phase > 0) copy(state->held, state->values, KNOWNS);
    }
}

#endif
#endif

/* Larger models are compiled a second time with AVX2. That changes the speed, and not one bit of the result. */
#if WIDE && defined(__x86_64__) && defined(__GNUC__)
#include <cpuid.h>

static int has_wide_vectors(void) {
    unsigned a, b, c, d;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !(c & bit_OSXSAVE) || !(c & bit_AVX)) return 0;
    __asm__("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
    if ((a & 6) != 6) return 0; /* the system does not save the wide registers */
    __cpuid_count(7, 0, a, b, c, d);
    return (b & bit_AVX2) != 0;
}

__attribute__((target("avx2"))) static void evaluate_wide(Stepper *stepper) { evaluate(stepper); }
__attribute__((target("avx2"))) static void advance_wide(Stepper *stepper, double h) { advance(stepper, h); }
RARE static void evaluate_narrow(Stepper *stepper) { evaluate(stepper); }
RARE static void advance_narrow(Stepper *stepper, double h) { advance(stepper, h); }
#define UPDATE_OUTPUTS(stepper) ((stepper)->wide ? evaluate_wide(stepper) : evaluate_narrow(stepper))
#define ADVANCE(stepper, h) ((stepper)->wide ? advance_wide(stepper, h) : advance_narrow(stepper, h))
#else
static int has_wide_vectors(void) { return 0; }
static inline void update_outputs(Stepper *stepper) { evaluate(stepper); }
#define UPDATE_OUTPUTS update_outputs
#define ADVANCE advance
#endif

static void rewind_stepping(Stepper *stepper) {
    memset(&stepper->state, 0, sizeof stepper->state);
    copy(stepper->state.values, model_start_values, VARIABLES);
    stepper->fresh = 0;
#if EXACT
    stepper->state.usual_step = STEP;
#endif
}
