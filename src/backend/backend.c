#include "backend/backend.h"

#include "backend/cpu/cpu.h"
#include "backend/openvino/openvino.h"
#include "backend/reference/reference.h"
#include "backend/reference/tensors.h"
#include "graph/passes/passes.h"

Backend *backend_open(const char *name, const Graph *graph, int threads, Error *error) {
    if (!name || strcmp(name, "cpu") == 0)
        return cpu_open(NULL, graph, threads, error);
    if (text_starts_with(text_of(name), text_of("cpu:")))
        return cpu_open(name, graph, threads, error);
    if (strcmp(name, "reference") == 0)
        return graph->argument_count ? reference_open_tensors(graph, error) : reference_open(graph, error);
    if (openvino_is_named(name))
        return openvino_open(name, graph, threads, error);
    error_set(error, "unknown backend '%s': there are cpu, cpu:INSTRUCTION_SET, openvino[:DEVICE] and reference", name);
    return NULL;
}

bool backend_footprint(const char *name, const Graph *graph, int threads, Footprint *footprint, Error *error) {
    if (!name || strcmp(name, "cpu") == 0)
        return cpu_footprint(NULL, graph, threads, footprint, error);
    return !text_starts_with(text_of(name), text_of("cpu:")) || cpu_footprint(name, graph, threads, footprint, error);
}

bool backend_show(const char *name, const Graph *graph, const char *last, bool graphviz, Buffer *out, Error *error) {
    if (openvino_is_named(name) && (last || graphviz))
        return fail(error, "the openvino backend shows its graph only as text, and after all its passes");
    if (openvino_is_named(name))
        return openvino_show(name, graph, out, error);
    Graph targeted = *graph, shown = {0};
    Arena arena = {0};
    if (!name || strcmp(name, "reference") != 0)
        targeted.target = cpu_target(name && strcmp(name, "cpu") != 0 ? name : NULL, error);
    bool done = !failed(error) && passes_run_until(last, &targeted, &shown, &arena, error) &&
                graph_show(&shown, graphviz, out, error);
    graph_free(&shown);
    arena_free(&arena);
    return done;
}
