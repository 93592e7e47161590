#include "graph/memory_plan.h"

#include <stdlib.h>

enum { TENSOR_ALIGNMENT = 64 };

typedef struct {
    Value last_user;
    Value next; // The live value that follows in memory. Entry 0 starts the list.
} Life;

static void find_last_users(const Graph *graph, Life *lives) {
    lives[graph->output].last_user = graph_size(graph) + 1;
    for (Value value = graph_size(graph), tile_end = value; value >= 1; value--) {
        const Node *node = graph_node(graph, value);
        tile_end = node->joins_next ? tile_end : value; // A tile's nodes take turns, row by row.
        for (int i = 0; i < MAX_INPUTS; i++) {
            Value user = node->inputs[i] == node_shared_input(node) ? lives[value].last_user : tile_end;
            if (lives[node->inputs[i]].last_user < user)
                lives[node->inputs[i]].last_user = user;
        }
    }
}

// The first gap that fits.
static size_t place(Value value, const size_t *sizes, const size_t *offsets, Life *lives) {
    size_t start = 0;
    Value *link = &lives[0].next;
    while (*link) {
        Value other = *link;
        if (lives[other].last_user < value) {
            *link = lives[other].next;
            continue;
        }
        if (offsets[other] - start >= sizes[value])
            break;
        start = offsets[other] + sizes[other];
        link = &lives[other].next;
    }
    lives[value].next = *link;
    *link = value;
    return start;
}

size_t value_bytes(const Node *node, const int *capacities) {
    if (node->op == OP_CONSTANT || node->op == OP_STORE || node->op == OP_ARGUMENT || node->op == OP_RESULT ||
        node->constant || node->memory != MEMORY_MAIN || node_shared_input(node))
        return 0;
    if (node_is_tensor(node))
        return round_up((int64_t)descriptor_bytes(&node->tensor), TENSOR_ALIGNMENT) + TENSOR_ALIGNMENT;
    return (node->row_bytes ? node->row_bytes : node->width * sizeof(float)) * capacities[node->rows];
}

bool plan_memory(const Graph *graph, const size_t *sizes, size_t *offsets, size_t *total, Error *error) {
    Life *lives = calloc(graph_size(graph) + 1, sizeof *lives);
    if (!lives)
        return fail_memory(error);
    find_last_users(graph, lives);
    *total = 0;
    for (Value value = 1; value <= graph_size(graph); value++) {
        offsets[value] = sizes[value] ? place(value, sizes, offsets, lives) : 0;
        if (offsets[value] + sizes[value] > *total)
            *total = offsets[value] + sizes[value];
    }
    free(lives);
    return true;
}
