// The measuring is done by ordinary nodes, so it runs on any backend, and no kernel knows of it.
#include "runtime/convert/calibration.h"

#include <math.h>
#include <stdlib.h>

#include "base/sizes.h"

typedef struct {
    const char *name; // Of the stored tensor.
    int first, columns;
} Tap;

typedef struct {
    Calibration *calibration;
    Value *copies; // Of each of the model's values.
    int *places;   // One more than where each value's mean squares start, or 0.
    Value *means;
    int mean_count, width;
    Error *error;
} Builder;

static Value add_node(Builder *builder, Node node) {
    return graph_add(&builder->calibration->graph, node, builder->error);
}

// An input with a slot for each expert or head says nothing of any one of them, and is passed over.
static void tap(Builder *builder, const Weight *weight, Value input) {
    Value x = builder->copies[input];
    if (!x || graph_node(&builder->calibration->graph, x)->rows != ROWS_TOKENS ||
        graph_node(&builder->calibration->graph, x)->width != weight->columns)
        return;
    if (!builder->places[input]) {
        Value squares = add_node(builder, (Node){.op = OP_MULTIPLY, .inputs = {x, x}});
        builder->means[builder->mean_count++] = add_node(builder, (Node){OP_POOL, {squares}, .pooling = POOL_MEAN});
        builder->places[input] = 1 + builder->width;
        builder->width += weight->columns;
    }
    Tap found = {weight->name, builder->places[input] - 1, weight->columns};
    if (!buffer_append(&builder->calibration->taps, &found, sizeof found))
        fail_memory(builder->error);
}

// Every row counts as wanted. Passes drop what no tap depends on, such as the logits.
static void copy_nodes(Builder *builder, const Graph *model) {
    for (Value value = 1; value <= graph_size(model) && !failed(builder->error); value++) {
        Node node = *graph_node(model, value);
        if (node.op == OP_MATMUL)
            tap(builder, node.matmul.projections[0].weight, node.inputs[0]);
        for (int i = 0; node.op == OP_ROUTED && i < routed_stack_count(&node.routed); i++)
            tap(builder, node.routed.stacks[i]->weight, node.inputs[0]);
        for (int i = 0; i < MAX_INPUTS; i++)
            node.inputs[i] = builder->copies[node.inputs[i]];
        builder->copies[value] = node.op == OP_WANTED ? node.inputs[0] : add_node(builder, node);
    }
}

static Value join_all(Builder *builder, const Value *values, int count) {
    if (count <= 1)
        return values[0];
    Value left = join_all(builder, values, count / 2), right = join_all(builder, values + count / 2, count - count / 2);
    return add_node(builder, (Node){.op = OP_JOIN, .inputs = {left, right}, .slots = 1});
}

bool calibration_open(Calibration *calibration, const Graph *model, EngineOptions options, Error *error) {
    size_t count = graph_size(model) + 1;
    int *tables = calloc(3 * count, sizeof *tables);
    if (!tables)
        return fail_memory(error);
    *calibration = (Calibration){.graph.budget = model->budget, .options = options};
    Builder builder = {calibration, tables, tables + count, tables + 2 * count, .error = error};
    copy_nodes(&builder, model);
    calibration->graph.output = join_all(&builder, builder.means, builder.mean_count);
    free(tables);
    calibration->row = calloc(builder.width + 1, sizeof *calibration->row);
    calibration->sums = calloc(builder.width + 1, sizeof *calibration->sums);
    return ((calibration->row && calibration->sums) || fail_memory(error)) && !failed(error);
}

bool calibration_add(Calibration *calibration, const int32_t *tokens, int count, const atomic_bool *cancel,
                     Error *error) {
    if (!calibration->engine && !(calibration->engine = engine_open(&calibration->graph, &calibration->options, error)))
        return false;
    Feed feed = {sequence_open(calibration->engine, error), tokens, count, 1, .logits = calibration->row};
    if (!feed.sequence)
        return false;
    bool stepped = engine_step(calibration->engine, &feed, 1, cancel, error);
    sequence_close(feed.sequence);
    for (int i = 0; stepped && i < graph_node(&calibration->graph, calibration->graph.output)->width; i++)
        calibration->sums[i] += (double)calibration->row[i] * count;
    return stepped;
}

// Relative to the geometric mean, since a few columns are thousands of times the others. None is taken for worthless:
// another text may use it.
static void scale_importance(const double *sums, const PlannedTensor *tensor, float *out) {
    double logarithms = 0;
    int used = 0;
    for (int i = 0; i < tensor->columns; i++)
        if (sums[i] > 0) {
            logarithms += log(sums[i]);
            used++;
        }
    double typical = used ? exp(logarithms / used) : 1;
    for (int i = 0; i < tensor->columns; i++)
        out[i] = (float)(0.05 + fmin(sums[tensor->column_order ? tensor->column_order[i] : i] / typical, 1000));
}

bool calibration_apply(const Calibration *calibration, Blueprint *blueprint, Error *error) {
    const Tap *taps = BUFFER_ITEMS(&calibration->taps, Tap);
    for (size_t t = 0; t < blueprint_tensor_count(blueprint); t++) {
        PlannedTensor *tensor = &blueprint_tensors(blueprint)[t];
        for (size_t i = 0; i < BUFFER_COUNT(&calibration->taps, Tap) && !tensor->importance; i++) {
            if (taps[i].columns != tensor->columns || strcmp(taps[i].name, tensor->parts->name) != 0)
                continue;
            float *importance = blueprint_allocate(blueprint, tensor->columns, sizeof *importance);
            if (!importance)
                return fail_memory(error);
            scale_importance(calibration->sums + taps[i].first, tensor, importance);
            tensor->importance = importance;
        }
    }
    return true;
}

void calibration_close(Calibration *calibration) {
    engine_close(calibration->engine);
    graph_free(&calibration->graph);
    buffer_free(&calibration->taps);
    free(calibration->row);
    free(calibration->sums);
    *calibration = (Calibration){0};
}
