// A graph is a flat array of nodes in execution order. Each node gives one value: a matrix of floats whose width is
// fixed and whose number of rows is symbolic, so that one graph serves every batch. Or else the graph's values are all
// tensors: each has a descriptor, with fixed sizes, and the caller binds its arguments and results.
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "graph/ops/attention.h"
#include "graph/ops/convolution.h"
#include "graph/ops/convolve.h"
#include "graph/ops/experts.h"
#include "graph/ops/gemm.h"
#include "graph/ops/linear_attention.h"
#include "graph/ops/list.h"
#include "graph/ops/rnn.h"
#include "graph/ops/rows.h"
#include "graph/ops/scan.h"
#include "graph/ops/tensors.h"
#include "graph/weight.h"
#include "tensor/descriptor.h"

// A node's place in its graph, counted from 1.
typedef int Value;
enum { NO_VALUE = 0, MAX_INPUTS = 8, MAX_WIDTH = 1 << 24 };

typedef enum {
    ROWS_ONE,    // A constant, repeated for every row that it meets.
    ROWS_TOKENS, // A row for each token of the step.
    ROWS_WANTED, // A row for each token whose output was asked for.
} Rows;

enum { MAX_TILE_NODES = 8 };
enum { QUANTISED_GROUP_BYTES = 64 }; // In a quantised row, with the scale and the sums.

typedef enum {
    MEMORY_MAIN,
    MEMORY_CALLER,  // A result's buffer.
    MEMORY_SCRATCH, // A worker's own, which holds one row at a time and stays in cache.
} Memory;

typedef struct {
    Op op;
    Value inputs[MAX_INPUTS];
    union {
        const Weight *weight;
        Lookup lookup;
        Matmul matmul;
        Norm norm;
        Rope rope; // Also for OP_ANGLES.
        Store store;
        Attend attend;
        Convolve convolve;
        Convolution convolution;
        WindowPool window_pool;
        LinearAttend linear_attend;
        Scan scan;
        Route route;
        Routed routed;
        int slots;
        float factor;
        Activation activation;
        Slice slice;
        int input_width;
        AttendSpan attend_span;
        Pooling pooling;
        int argument;
        const void *data;
        inlay_rounding rounding;
        Gemm gemm;
        Rnn rnn;
        Pad pad;
        Map map;
    };
    bool quantised; // The result is kept only as OP_QUANTISE would give it; set by a pass.
    // The tile and align passes set these.
    Memory memory;
    bool joins_next;                   // Each row goes on to the next node before another is begun.
    size_t row_bytes;                  // As stored. A tensor has them only in scratch.
    size_t scratch_offset, tile_bytes; // Its row's place in a worker's scratch, and all of its tile's rows.
    // A tensor op's rule sets the type and sizes, with descriptor_any; a layout that the node came with is kept.
    Descriptor tensor;
    int updates; // If not 0, the result overwrites input number `updates` − 1, which is an OP_ARGUMENT.
    // graph_add works these out.
    bool constant; // A tensor that depends on no argument, and so is computed when a backend opens.
    Rows rows;
    int width;
    size_t state_offset, state_size; // In floats, within a sequence's recurrent state.
} Node;

typedef struct GraphTarget GraphTarget;

// A zeroed Graph is empty. What its nodes point to must outlive it and every graph made from it.
typedef struct {
    Buffer nodes;
    int store_count;
    size_t state_size;         // In floats.
    Value output;              // Has ROWS_WANTED.
    int argument_count;        // Of a graph of tensors, results included; or else 0.
    const GraphTarget *target; // What the passes prepare it for. May be NULL.
    size_t budget; // If not 0, a backend that can leaves weights in their file rather than hold more bytes than this.
} Graph;

// What a tensor op's operands and result look like in memory.
typedef struct {
    Descriptor inputs[MAX_INPUTS], output;
} Layouts;

// What the passes ask of a backend.
struct GraphTarget {
    // As Kernel's `choose`. False if the op has no wishes, and so takes everything row-major.
    bool (*choose)(const Graph *graph, const Node *node, Layouts *layouts);
    int vector_bytes;
};

// Checks the node against its op's rule and appends it. After any failure it does nothing and returns NO_VALUE.
Value graph_add(Graph *graph, Node node, Error *error);
void graph_free(Graph *graph);

// States start on whole vectors of any backend and are padded to them, as are the rows of many.
static inline size_t state_stride(size_t floats) {
    return (floats + 15) / 16 * 16;
}

static inline int graph_size(const Graph *graph) {
    return (int)BUFFER_COUNT(&graph->nodes, Node);
}

// Valid until the next graph_add.
static inline const Node *graph_node(const Graph *graph, Value value) {
    return &BUFFER_ITEMS(&graph->nodes, Node)[value - 1];
}

static inline const Node *graph_input(const Graph *graph, const Node *node, int index) {
    return graph_node(graph, node->inputs[index]);
}

static inline bool node_is_tensor(const Node *node) {
    return node->op >= OP_ARGUMENT;
}

static inline const Descriptor *input_tensor(const Graph *graph, const Node *node, int index) {
    return &graph_input(graph, node, index)->tensor;
}

// The input in whose memory the node's value lies, if any.
static inline Value node_shared_input(const Node *node) {
    if (node->op == OP_SLICE || node->op == OP_VIEW)
        return node->inputs[0];
    return node->updates ? node->inputs[node->updates - 1] : NO_VALUE;
}

// Whether they compute the same. Padding that differs only makes them seem different.
bool nodes_are_same(const Node *a, const Node *b);

// Appends a line for each node.
void graph_dump(const Graph *graph, Buffer *out);

// The same with each value's place in memory, as text or for Graphviz.
bool graph_show(const Graph *graph, bool graphviz, Buffer *out, Error *error);
