/* An importer with no Python in its process. Compiled with -DFMI=1, 2 or 3; FMI 1 libraries are only loaded.

   host LIBRARY TOKEN RESOURCES JOB RESULT

   JOB holds numbers: whether to stop after instantiating for Model Exchange, start, step, repeats, the counts of
   inputs, outputs and rows, the input and output references, and the rows of inputs. RESULT gets the nanoseconds of
   processor time per row, then the rows of outputs. */

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#ifdef _WIN32
#include <windows.h>
#define OPEN(path) LoadLibraryExA(path, NULL, LOAD_WITH_ALTERED_SEARCH_PATH)
#define FIND GetProcAddress
#define WHY "Windows cannot load the library, or one that it needs"
#else
#include <dlfcn.h>
#define OPEN(path) dlopen(path, RTLD_NOW)
#define FIND dlsym
#define WHY dlerror()
#endif

#include "fmi2Functions.h"
#include "fmi3Functions.h"

#define NEED(condition, why) \
    if (!(condition)) fprintf(stderr, "%s\n", why), exit(1)
#define LOAD(name) \
    name##TYPE *name = (name##TYPE *)FIND(library, #name); \
    NEED(name, "The library lacks " #name)
#define CALL(name, ...) NEED(name(__VA_ARGS__) <= 1, #name " failed")

static void log2_(void *environment, const char *name, fmi2Status status, const char *category, const char *text, ...) {
    va_list arguments;
    va_start(arguments, text);
    vfprintf(stderr, text, arguments);
    va_end(arguments);
    fputc('\n', stderr);
}

static void log3_(void *environment, fmi3Status status, const char *category, const char *text) {
    fprintf(stderr, "%s\n", text);
}

static double next(FILE *job) {
    double number;
    NEED(job && fscanf(job, "%lf", &number) == 1, "The job cannot be read");
    return number;
}

int main(int count, char **arguments) {
    NEED(count == 6, "Usage: host LIBRARY TOKEN RESOURCES JOB RESULT");
    FILE *job = fopen(arguments[4], "r");
    const int exchange = next(job);
    const double start = next(job), step = next(job);
    const size_t repeats = next(job), inputs = next(job), outputs = next(job), rows = next(job);
    unsigned *references = calloc(inputs + outputs + 1, sizeof *references);
    double *u = calloc(rows * inputs + 1, sizeof *u), *y = calloc(rows * outputs + 1, sizeof *y);
    for (size_t i = 0; i < inputs + outputs; i++) references[i] = next(job);
    for (size_t i = 0; i < rows * inputs; i++) u[i] = next(job);
    /* Every simulation tool has the maths library loaded, and some FMUs count on that. */
    volatile double links_maths = tanh(step);
    (void)links_maths;
    void *library = OPEN(arguments[1]);
    NEED(library, WHY);
    if (FMI == 1) return 0;

#if FMI == 3
    LOAD(fmi3FreeInstance);
#define FREE fmi3FreeInstance(fmu)
    if (exchange) {
        LOAD(fmi3InstantiateModelExchange);
        void *fmu = fmi3InstantiateModelExchange("host", arguments[2], arguments[3], 0, 0, NULL, log3_);
        NEED(fmu, "Instantiation failed");
        return FREE, 0;
    }
    LOAD(fmi3InstantiateCoSimulation); LOAD(fmi3EnterInitializationMode); LOAD(fmi3ExitInitializationMode);
    LOAD(fmi3SetFloat64); LOAD(fmi3GetFloat64); LOAD(fmi3DoStep); LOAD(fmi3Terminate);
    fmi3Boolean event, end, early;
    double reached;
    void *fmu = fmi3InstantiateCoSimulation("host", arguments[2], arguments[3], 0, 0, 0, 0, NULL, 0, NULL, log3_, NULL);
    NEED(fmu, "Instantiation failed");
    CALL(fmi3EnterInitializationMode, fmu, 0, 0, start, 0, 0);
#define SET(row) if (inputs) CALL(fmi3SetFloat64, fmu, references, inputs, u + (row) * inputs, inputs)
#define GET(row) CALL(fmi3GetFloat64, fmu, references + inputs, outputs, y + (row) * outputs, outputs)
#define DO_STEP(time) CALL(fmi3DoStep, fmu, time, step, 1, &event, &end, &early, &reached)
#define BEGIN CALL(fmi3ExitInitializationMode, fmu)
#define END CALL(fmi3Terminate, fmu)
#else
    LOAD(fmi2Instantiate); LOAD(fmi2FreeInstance);
#define FREE fmi2FreeInstance(fmu)
    const fmi2CallbackFunctions callbacks = {log2_, calloc, free, NULL, NULL};
    void *fmu = fmi2Instantiate("host", exchange ? fmi2ModelExchange : fmi2CoSimulation, arguments[2], arguments[3],
                                &callbacks, 0, 0);
    NEED(fmu, "Instantiation failed");
    if (exchange) return FREE, 0;
    LOAD(fmi2SetupExperiment); LOAD(fmi2EnterInitializationMode); LOAD(fmi2ExitInitializationMode);
    LOAD(fmi2SetReal); LOAD(fmi2GetReal); LOAD(fmi2DoStep); LOAD(fmi2Terminate);
    CALL(fmi2SetupExperiment, fmu, 0, 0, start, 0, 0);
    CALL(fmi2EnterInitializationMode, fmu);
#define SET(row) if (inputs) CALL(fmi2SetReal, fmu, references, inputs, u + (row) * inputs)
#define GET(row) CALL(fmi2GetReal, fmu, references + inputs, outputs, y + (row) * outputs)
#define DO_STEP(time) CALL(fmi2DoStep, fmu, time, step, 1)
#define BEGIN CALL(fmi2ExitInitializationMode, fmu)
#define END CALL(fmi2Terminate, fmu)
#endif

    /* The order of most importers: a row's outputs are read after its step, before the next inputs are set. */
    SET(0);
    BEGIN;
    const clock_t began = clock();
    for (size_t repeat = 0, done = 0; repeat < repeats; repeat++) {
        for (size_t row = 0; row < rows; row++, done++) {
            SET(row);
            DO_STEP(start + done * step);
            GET(row);
        }
    }
    const double nanoseconds = 1e9 * (clock() - began) / CLOCKS_PER_SEC / (repeats * rows);
    END;
    FREE;

    FILE *result = fopen(arguments[5], "w");
    NEED(result, "The result cannot be written");
    fprintf(result, "%g\n", nanoseconds);
    for (size_t i = 0; i < rows * outputs; i++) fprintf(result, "%.17g\n", y[i]);
    return fclose(result);
}
