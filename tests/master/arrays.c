/* An FMI 3 FMU whose arrays have the size n, a structural parameter: y = gain·u + total, and total' = u. */

#include <stdlib.h>

#include "fmi3Functions.h"

enum { N, U, GAIN, Y, TOTAL };

typedef struct {
    double v[TOTAL + 1][8];
    size_t n;
    int configuring;
} Model;

fmi3Instance fmi3InstantiateCoSimulation(fmi3String name, fmi3String token, fmi3String resources, bool visible,
                                         bool logs, bool events, bool early, const fmi3ValueReference required[],
                                         size_t count, void *environment, fmi3LogMessageCallback logger,
                                         fmi3IntermediateUpdateCallback update) {
    Model *m = malloc(sizeof *m);
    *m = (Model){{[U] = {7, 8}, [GAIN] = {1, 1}}, 2};
    return m;
}

void fmi3FreeInstance(fmi3Instance m) { free(m); }
fmi3Status fmi3EnterConfigurationMode(fmi3Instance m) { return ((Model *)m)->configuring = 1, fmi3OK; }
fmi3Status fmi3ExitConfigurationMode(fmi3Instance m) { return ((Model *)m)->configuring = 0, fmi3OK; }
fmi3Status fmi3EnterInitializationMode(fmi3Instance m, bool a, double b, double c, bool d, double e) { return fmi3OK; }
fmi3Status fmi3ExitInitializationMode(fmi3Instance m) { return fmi3OK; }
fmi3Status fmi3Terminate(fmi3Instance m) { return fmi3OK; }

#define ACCESS fmi3Instance c, const fmi3ValueReference references[], size_t count

fmi3Status fmi3SetUInt64(ACCESS, const fmi3UInt64 values[], size_t size) {
    Model *m = c;
    m->n = values[0];
    return m->configuring ? fmi3OK : fmi3Error;
}

fmi3Status fmi3SetFloat64(ACCESS, const double values[], size_t size) {
    Model *m = c;
    if (m->configuring || size != count * m->n) return fmi3Error;
    for (size_t i = 0; i < size; i++) m->v[references[i / m->n]][i % m->n] = values[i];
    return fmi3OK;
}

fmi3Status fmi3GetFloat64(ACCESS, double values[], size_t size) {
    Model *m = c;
    if (size != count * m->n) return fmi3Error;
    for (size_t i = 0; i < m->n; i++) m->v[Y][i] = m->v[GAIN][i] * m->v[U][i] + m->v[TOTAL][i];
    for (size_t i = 0; i < size; i++) values[i] = m->v[references[i / m->n]][i % m->n];
    return fmi3OK;
}

fmi3Status fmi3DoStep(fmi3Instance c, double time, double h, bool no_rollback, bool *event, bool *end, bool *early,
                      double *reached) {
    Model *m = c;
    for (size_t i = 0; i < m->n; i++) m->v[TOTAL][i] += h * m->v[U][i];
    return fmi3OK;
}
