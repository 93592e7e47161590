#include "graph/stages.h"

#include <math.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "graph/ops.h"

// A stream's every token meets the output matrix, and a prompt's hardly any, so the cut is a compromise.
static const double OUTPUT_SHARE = 0.5;

// A stage that needs a constant computes it. One that needs an earlier layer's store keeps a copy of its own.
static bool is_repeated(const Node *node) {
    return node->rows == ROWS_ONE || node->op == OP_STORE;
}

// By value. A repeated node uses its inputs for as long as it is used itself.
static Value *find_last_users(const Graph *graph, Error *error) {
    Value *users = calloc(graph_size(graph) + 1, sizeof *users);
    if (!users) {
        fail_memory(error);
        return NULL;
    }
    for (Value value = graph_size(graph); value >= 1; value--) {
        const Node *node = graph_node(graph, value);
        Value user = is_repeated(node) ? (Value)larger(value, users[value]) : value;
        for (int i = 0; i < MAX_INPUTS; i++)
            users[node->inputs[i]] = (Value)larger(users[node->inputs[i]], user);
    }
    return users;
}

static bool crosses(const Graph *graph, const Value *users, Value value, Value cut) {
    return users[value] > cut && !is_repeated(graph_node(graph, value));
}

// 0 where there can be no cut: the ops of experts take their route only from the node that made it.
static int64_t crossing_width(const Graph *graph, const Value *users, Value cut) {
    int64_t width = 0;
    for (Value value = 1; value <= cut; value++) {
        if (!crosses(graph, users, value, cut))
            continue;
        if (graph_node(graph, value)->op == OP_ROUTE)
            return 0;
        width += graph_node(graph, value)->width;
    }
    return width <= MAX_WIDTH ? width : 0;
}

size_t stage_weight_bytes(const Graph *graph, Value from, Value to) {
    size_t bytes = 0;
    for (Value value = from + 1; value <= to; value++) {
        const Node *node = graph_node(graph, value);
        for (int i = 0; node->op == OP_MATMUL && i < node->matmul.count; i++)
            bytes += weight_bytes(node->matmul.projections[i].weight);
        for (int i = 0; node->op == OP_ROUTED && i < routed_stack_count(&node->routed); i++)
            bytes += weight_bytes(node->routed.stacks[i]->weight) * node->routed.count;
    }
    return bytes;
}

// The cut after which only wanted rows are computed: the last norm and the output matrix. NO_VALUE after a failure.
static Value find_last_cut(const Graph *graph, Error *error) {
    Value cut = NO_VALUE;
    for (Value value = 1; value <= graph_size(graph); value++) {
        const Node *node = graph_node(graph, value);
        if (op_reads_span(node->op) || (cut && node->rows == ROWS_TOKENS))
            return fail(error, "its graph cannot be cut into stages, for a node of the kind %s", node_name(node));
        if (!cut && node->rows == ROWS_WANTED)
            cut = value - 1;
    }
    return cut;
}

typedef struct {
    double bytes;  // Of the weights before it.
    int64_t width; // Of what crosses it, or 0 if it is not allowed.
} Cut;

static void survey_cuts(const Graph *graph, const Value *users, Value last, Cut *cuts) {
    for (Value cut = 1; cut <= last; cut++) {
        cuts[cut] = (Cut){cuts[cut - 1].bytes + (double)stage_weight_bytes(graph, cut - 1, cut),
                          crossing_width(graph, users, cut)};
        // An image's rows are given only to the first stage.
        for (Value earlier = 1; graph_node(graph, cut)->op == OP_INPUT && earlier < cut; earlier++)
            cuts[earlier].width = 0;
    }
}

// One more value as wide as the residual, which alone crosses the last cut, is as bad as missing by a layer.
static Value best_cut(const Cut *cuts, Value first, Value last, double target, double layer_bytes) {
    Value best = last;
    double least = INFINITY;
    for (Value cut = first; cut <= last; cut++) {
        double cost = fabs(cuts[cut].bytes - target) / layer_bytes + (double)cuts[cut].width / (double)cuts[last].width;
        if (cuts[cut].width && cost < least) {
            least = cost;
            best = cut;
        }
    }
    return best;
}

bool stages_choose(const Graph *graph, int layer_count, const double *shares, int count, Value *cuts, Error *error) {
    Value last = find_last_cut(graph, error), *users = last ? find_last_users(graph, error) : NULL;
    Cut *surveyed = users ? calloc(last + 1, sizeof *surveyed) : NULL;
    if (!surveyed) {
        free(users);
        return fail_memory(error);
    }
    survey_cuts(graph, users, last, surveyed);
    double body = surveyed[last].bytes, all = 0, so_far = 0;
    double output = OUTPUT_SHARE * (double)stage_weight_bytes(graph, last, graph_size(graph));
    for (int i = 0; i < count; i++)
        all += shares[i];
    for (int i = 0; i < count - 1; i++) {
        so_far += shares[i];
        cuts[i] = best_cut(surveyed, i ? cuts[i - 1] : 1, last, (body + output) * so_far / all - output,
                           fmax(1, body / layer_count));
    }
    cuts[count - 1] = last;
    free(surveyed);
    free(users);
    return true;
}

typedef struct {
    const Graph *graph;
    const Value *users;
    Value *map; // From the graph's values to the stage's.
    Graph *stage;
    Error *error;
} Maker;

// Copies the node, and before it whatever repeated nodes it needs.
static Value copy(const Maker *maker, Value value) {
    if (value == NO_VALUE || maker->map[value] || failed(maker->error))
        return maker->map[value];
    Node node = *graph_node(maker->graph, value);
    for (int i = 0; i < MAX_INPUTS; i++)
        node.inputs[i] = copy(maker, node.inputs[i]);
    return maker->map[value] = graph_add(maker->stage, node, maker->error);
}

static void take_crossing(const Maker *maker, Value cut) {
    Node input = {OP_INPUT, .input_width = (int)crossing_width(maker->graph, maker->users, cut)};
    Node part = {OP_SLICE, .inputs = {graph_add(maker->stage, input, maker->error)}};
    for (Value value = 1; value <= cut; value++) {
        if (!crosses(maker->graph, maker->users, value, cut))
            continue;
        part.slice = (Slice){part.slice.first + part.slice.count, graph_node(maker->graph, value)->width};
        maker->map[value] = graph_add(maker->stage, part, maker->error);
    }
}

static Value give_crossing(const Maker *maker, Value cut) {
    Value row = NO_VALUE;
    for (Value value = 1; value <= cut; value++) {
        if (!crosses(maker->graph, maker->users, value, cut))
            continue;
        Node join = {OP_JOIN, {row, maker->map[value]}, .slots = 1};
        row = row ? graph_add(maker->stage, join, maker->error) : maker->map[value];
    }
    return graph_add(maker->stage, (Node){OP_WANTED, .inputs = {row}}, maker->error);
}

bool stage_make(const Graph *graph, Value from, Value to, Graph *stage, Error *error) {
    Value *users = find_last_users(graph, error), *map = calloc(graph_size(graph) + 1, sizeof *map);
    if (users && map) {
        const Maker maker = {graph, users, map, stage, error};
        if (from)
            take_crossing(&maker, from);
        for (Value value = from + 1; value <= to; value++)
            if (!is_repeated(graph_node(graph, value)))
                copy(&maker, value);
        stage->output = to == graph_size(graph) ? map[graph->output] : give_crossing(&maker, to);
    } else {
        fail_memory(error);
    }
    free(map);
    free(users);
    return !failed(error);
}
