#include "graph/step.h"

#include <stdlib.h>

enum { MAX_OUTPUT_FLOATS = 1 << 24 };

int step_wanted_limit(const Graph *graph) {
    return (int)smaller(MAX_STEP_TOKENS, MAX_OUTPUT_FLOATS / graph_node(graph, graph->output)->width);
}

bool step_reserve(Step *step, int tokens, Error *error) {
    int capacity = (int)larger(tokens, MAX_STEP_TOKENS);
    if (capacity <= step->capacity)
        return true;
    Place *places = calloc(1 + 2 * (size_t)capacity, sizeof *places);
    if (!places)
        return fail_memory(error);
    step_free(step);
    step->places[ROWS_ONE] = places;
    step->places[ROWS_TOKENS] = places + 1;
    step->places[ROWS_WANTED] = places + 1 + capacity;
    step->capacity = capacity;
    return true;
}

void step_free(Step *step) {
    free(step->places[ROWS_ONE]);
    step->places[ROWS_ONE] = NULL;
    step->capacity = 0;
}

void step_begin(Step *step, const CacheLayout *cache, const atomic_bool *cancel) {
    step->span_count = step->row_counts[ROWS_TOKENS] = step->row_counts[ROWS_WANTED] = 0;
    step->row_counts[ROWS_ONE] = 1;
    step->cache = cache;
    step->cancel = cancel;
}

void step_add(Step *step, Span span) {
    Span *own = &step->spans[step->span_count++];
    *own = span;
    own->first_row = step->row_counts[ROWS_TOKENS];
    for (int i = 0; i < span.count; i++) {
        Place place = {own, span.position + i, step->row_counts[ROWS_TOKENS]++};
        step->places[ROWS_TOKENS][place.token_row] = place;
        if (i < span.count - span.ahead && i >= span.count - span.ahead - span.wanted)
            step->places[ROWS_WANTED][step->row_counts[ROWS_WANTED]++] = place;
    }
}

bool step_continues(const Step *step, Error *error) {
    return !step->cancel || !atomic_load_explicit(step->cancel, memory_order_relaxed) || fail(error, "cancelled");
}
