#include "backend/backend.h"

#include "backend/reference/reference.h"

Backend *backend_open(const char *name, const Graph *graph, int threads, Error *error) {
    (void)name, (void)threads;
    return reference_open(graph, error);
}
