#include "backend/reference/reference.h"

#include <stdlib.h>

#include "backend/reference/ops.h"

typedef struct {
    Backend backend;
    const Graph *graph;
} Reference;

static bool evaluate_all(const Evaluation *evaluation, Arena *arena, Error *error) {
    const Graph *graph = evaluation->graph;
    const Step *step = evaluation->step;
    for (Value value = 1; value <= graph_size(graph); value++) {
        const Node *node = graph_node(graph, value);
        if (!step_continues(step, error))
            return false;
        evaluation->values[value] = ARENA_NEW(arena, float, (size_t)step->row_counts[node->rows] * node->width + 1);
        if (!evaluation->values[value] || !reference_evaluate(evaluation, value))
            return fail_memory(error);
    }
    int width = graph_node(graph, graph->output)->width;
    for (int row = 0; row < step->row_counts[ROWS_WANTED]; row++)
        memcpy(place_output(step->places[ROWS_WANTED][row], width),
               evaluation->values[graph->output] + (size_t)row * width, width * sizeof(float));
    return true;
}

static bool run(Backend *backend, const Step *step, Error *error) {
    const Graph *graph = ((Reference *)backend)->graph;
    Arena arena = {0};
    Evaluation evaluation = {graph, step, ARENA_NEW(&arena, float *, graph_size(graph) + 1)};
    bool done = evaluation.values ? evaluate_all(&evaluation, &arena, error) : fail_memory(error);
    arena_free(&arena);
    return done;
}

static void close_reference(Backend *backend) {
    free(backend);
}

Backend *reference_open(const Graph *graph, Error *error) {
    Reference *reference = malloc(sizeof *reference);
    if (!reference) {
        fail_memory(error);
        return NULL;
    }
    *reference = (Reference){{.name = "reference", .thread_count = 1, .run = run, .close = close_reference}, graph};
    return &reference->backend;
}
