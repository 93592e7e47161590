#include "graph/step.h"

enum { MAX_OUTPUT_FLOATS = 1 << 24 };

int step_wanted_limit(const Graph *graph) {
    return (int)smaller(MAX_STEP_TOKENS, MAX_OUTPUT_FLOATS / graph_node(graph, graph->output)->width);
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
        if (i >= span.count - span.wanted)
            step->places[ROWS_WANTED][step->row_counts[ROWS_WANTED]++] = place;
    }
}

bool step_continues(const Step *step, Error *error) {
    return !step->cancel || !atomic_load_explicit(step->cancel, memory_order_relaxed) || fail(error, "cancelled");
}
