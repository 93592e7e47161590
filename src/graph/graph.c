#include "graph/graph.h"

#include "graph/ops.h"

enum { MAX_STATE_SIZE = 1 << 28 };

static bool check_inputs(const Graph *graph, Node *node, Error *error) {
    const OpRule *rule = op_rule(node->op);
    node->rows = ROWS_ONE;
    for (int i = 0; i < MAX_INPUTS; i++) {
        Value value = node->inputs[i];
        if (value == NO_VALUE && i >= rule->required_inputs)
            continue;
        if (value < 1 || value > graph_size(graph) || i >= rule->allowed_inputs)
            return fail(error, "input %d is not valid", i);
        const Node *input = graph_node(graph, value);
        if (node_is_tensor(input) != node_is_tensor(node) || input->op == OP_RESULT)
            return fail(error, "input %d is not a value that this op can take", i);
        if (input->op == OP_STORE && (node->op != OP_ATTEND || i != 1))
            return fail(error, "input %d is a store", i);
        if (input->op == OP_STORE || input->rows == ROWS_ONE)
            continue;
        if (node->rows != ROWS_ONE && node->rows != input->rows)
            return fail(error, "its inputs have different rows");
        node->rows = input->rows;
    }
    node->width = node->inputs[0] ? graph_input(graph, node, 0)->width : 0;
    return true;
}

static bool check_tensor(const Graph *graph, Node *node, Error *error) {
    const OpRule *rule = op_rule(node->op);
    const Descriptor given = node->tensor;
    if (!check_inputs(graph, node, error) || (rule->shape && !rule->shape(graph, node, error)))
        return false;
    if (descriptor_is_placed(&given) && given.type == node->tensor.type && descriptor_same_sizes(&given, &node->tensor))
        node->tensor = given;
    if (node->tensor.layout == INLAY_LAYOUT_EMPTY)
        return fail(error, "the result has no descriptor, or overflows once it is padded");
    if (node->updates && graph_input(graph, node, node->updates - 1)->op != OP_ARGUMENT)
        return fail(error, "only an input of the graph can be updated in place");
    node->constant = node->op != OP_ARGUMENT && node->memory != MEMORY_CALLER;
    for (int i = 0; i < MAX_INPUTS; i++)
        node->constant &= !node->inputs[i] || graph_input(graph, node, i)->constant;
    return true;
}

static bool check_node(const Graph *graph, Node *node, Error *error) {
    if (node_is_tensor(node))
        return check_tensor(graph, node, error);
    const OpRule *rule = op_rule(node->op);
    if (!check_inputs(graph, node, error) || (rule->shape && !rule->shape(graph, node, error)))
        return false;
    if (node->state_size > MAX_STATE_SIZE)
        return fail(error, "a state of %zu values is more than the limit of %d", node->state_size, MAX_STATE_SIZE);
    if (rule->writes_cache && node->rows != ROWS_TOKENS)
        return fail(error, "needs a row for every token");
    return (node->width > 0 && node->width <= MAX_WIDTH) || fail(error, "the width is outside 1 to %d", MAX_WIDTH);
}

Value graph_add(Graph *graph, Node node, Error *error) {
    if (failed(error))
        return NO_VALUE;
    node.state_offset = graph->state_size;
    node.state_size = 0;
    if (!check_node(graph, &node, error)) {
        error_add_scope(error, "%s", node_name(&node));
        return NO_VALUE;
    }
    if (!buffer_append(&graph->nodes, &node, sizeof node)) {
        fail_memory(error);
        return NO_VALUE;
    }
    graph->argument_count += node.op == OP_ARGUMENT || node.op == OP_RESULT;
    graph->store_count += node.op == OP_STORE;
    graph->state_size += state_stride(node.state_size);
    return graph_size(graph);
}

bool nodes_are_same(const Node *a, const Node *b) {
    return a->op == b->op && a->quantised == b->quantised && memcmp(a->inputs, b->inputs, sizeof a->inputs) == 0 &&
           memcmp((const void *)&a->weight, (const void *)&b->weight, op_rule(a->op)->parameter_bytes) == 0 &&
           a->updates == b->updates && memcmp(&a->tensor, &b->tensor, sizeof a->tensor) == 0;
}

void graph_free(Graph *graph) {
    buffer_free(&graph->nodes);
    *graph = (Graph){0};
}
