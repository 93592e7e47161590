#include "runtime/ranks/stage.h"

#include "graph/stages.h"

bool stage_open(Stage *stage, const Graph *graph, Value from, Value to, size_t budget, const EngineOptions *options,
                Error *error) {
    if (!stage_make(graph, from, to, &stage->graph, error) || !cache_layout_make(&stage->layout, &stage->graph, error))
        return false;
    stage->graph.budget = budget;
    stage->input_width = from ? graph_node(&stage->graph, 1)->width : 0;
    stage->output_width = graph_node(&stage->graph, stage->graph.output)->width;
    stage->backend = backend_open(options->backend, &stage->graph, options->threads, error);
    return stage->backend != NULL;
}

void stage_close(Stage *stage) {
    if (stage->backend)
        stage->backend->close(stage->backend);
    step_free(&stage->step);
    cache_layout_free(&stage->layout);
    graph_free(&stage->graph);
    stage->backend = NULL;
}

bool stage_begin(Stage *stage, int tokens, const atomic_bool *cancel, Error *error) {
    step_begin(&stage->step, &stage->layout, cancel);
    return step_reserve(&stage->step, tokens, error);
}

float *stage_add_whole(Stage *stage, Span span, float *rows) {
    span.wanted = span.count;
    span.ahead = 0;
    span.output = rows;
    step_add(&stage->step, span);
    return rows + (size_t)span.count * stage->output_width;
}
