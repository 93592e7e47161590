// A graph is a flat array of nodes in execution order. Each node gives one value: a matrix of floats whose width is
// fixed and whose number of rows is symbolic, so that one graph serves every batch. Or else the graph's values are all
// tensors: each has a descriptor, with fixed sizes, and the caller binds its arguments and results.
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "graph/ops/encoder.h"
#include "graph/ops/gemm.h"
#include "graph/ops/linear_attention.h"
#include "graph/ops/scan.h"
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

typedef enum {
    OP_CONSTANT, // ()                 `weight`, a vector
    OP_LOOKUP,   // ()                 the row of `lookup.table` for each token, position or token type
    OP_MATMUL,   // (x, residual?)     x · weightᵀ + bias
    OP_NORM,     // (x, gain?, bias?)  gain and bias are constants, `norm.span` wide or as wide as x
    OP_ROPE,     // (x, angles?)       rotates each head by its token's position; a pass adds the angles
    OP_ANGLES,   // ()                 for each rotated column of a head, its cosine; then for each, its signed sine
    OP_STORE,    // (keys, values)     writes them to the cache; only OP_ATTEND may take the result
    OP_ATTEND,   // (queries, store, sinks?)  a sink is a score for each head, with no value
    OP_CONVOLVE, // (x)                each column with its own past
    OP_LINEAR_ATTEND, // (queries, keys, values, decays, gates, rates?)
    OP_ROUTE,    // (scores, bias?, gains?)  chooses experts; the bias counts only for choosing, a gain for weighing
    OP_ROUTED,   // (x, route?)        a matmul for each slot; x has a slot for each, or one for all
    OP_MIX,      // (x, route)         the slots, times the route's weights, added in their order
    OP_JOIN,     // (a, b)             each of a's `slots` slots, followed by b's
    OP_SCAN,     // (x, steps, B, C, gate, rates, skips)
    OP_ADD,      // (a, b)
    OP_MULTIPLY, // (a, b)
    OP_BLEND,    // (a, b, share)      a + (b − a) × share
    OP_SCALE,    // (x)                x × `factor`
    OP_ACTIVATE, // (x)
    OP_SLICE,    // (x)                some of its columns
    OP_WANTED,   // (x)                the rows that were asked for
    OP_QUANTISE, // (x)                the same value, in the form that quantised weights multiply; added by a pass
    // For encoders.
    OP_INPUT,       // (otherwise?)    the span's rows of `input_width` floats; or, where it gives none, `otherwise`
    OP_ATTEND_SPAN, // (queries, keys, values)  each token sees its whole span and nothing else, with no cache
    OP_POOL,        // (x)             for each wanted row, the `pooling` of its span's rows
    // On tensors, from here on.
    OP_ARGUMENT, // ()                 the caller's buffer number `argument`
    OP_DATA,     // ()                 a constant at `data`, which is read only until a backend has opened
    OP_RESULT,   // (x)                x is computed in the caller's buffer number `argument`
    OP_VIEW,     // (x)                the node's descriptor, laid over the memory of a row-major x
    OP_REORDER,  // (x, scales?)       x × scales, in the node's type and layout
    OP_GEMM,     // ops/gemm.h lists the inputs of these two.
    OP_RNN,
    OP_PAD, // (x)
    OP_MAP, // (x, b or gain?, bias?)  an elementwise op, a norm or a softmax
    // Windows that slide.
    OP_CONVOLUTION, // (x, weights, bias?, scales?, sum?)  or either gradient
    OP_WINDOW_POOL, // (x)
    OP_COUNT,
} Op;

// Whether a row depends on its span's other rows. A graph with such an op runs only on whole spans.
static inline bool op_reads_span(Op op) {
    return op == OP_ATTEND_SPAN || op == OP_POOL;
}

typedef enum {
    ACTIVATION_NONE,
    ACTIVATION_SILU,
    ACTIVATION_GELU,
    ACTIVATION_GELU_TANH,
    ACTIVATION_RELU,
    ACTIVATION_RELU_SQUARED,
    ACTIVATION_SIGMOID,
    ACTIVATION_TANH,
    ACTIVATION_SOFTPLUS, // ln(1 + eˣ)
    ACTIVATION_EXP,
} Activation;

typedef struct {
    const Weight *table;
    bool by_position, by_type;
    bool by_image; // Row 1 for a token that sees an image's keys, or else row 0.
} Lookup;

typedef struct {
    const Weight *weight, *bias; // The bias may be NULL.
} Projection;

enum { MAX_PROJECTIONS = 4 };

// A model gives one projection. Passes merge several, whose outputs then lie side by side, and fuse the rest.
typedef struct {
    Projection projections[MAX_PROJECTIONS];
    int count;
    Activation activation;
    bool gated; // The result is activation(first projection) × second projection.
} Matmul;

typedef struct {
    int span; // Each stretch of this many columns is normalised alone.
    float epsilon;
    bool centred; // Layer norm subtracts the mean; RMS norm does not.
} Norm;

typedef enum { AXIS_TIME, AXIS_DOWN, AXIS_ACROSS, AXIS_COUNT } Axis;

typedef struct {
    int head_size;
    int pair_count;           // Columns past 2 × pair_count in a head are left alone.
    bool neighbours;          // Pair i is columns (2i, 2i + 1), or else (i, i + pair_count).
    const float *frequencies; // Radians a position, one for each pair. Layers that share the array share the work.
    float magnitude;          // Multiplies sine and cosine.
    const uint8_t *axes;      // The Axis that each pair turns by, where a token has coordinates. May be NULL.
} Rope;

typedef enum { CACHE_F16, CACHE_Q8 } CacheType;

typedef struct {
    int head_count; // Of keys and values.
    int window;     // A token sees this many positions, its own included; 0 for all.
    int image_size; // If not 0, it has no inputs: an image encoder fills it with keys and values of this size.
    CacheType type;
    bool latent; // Each value equals the first columns of its key, and so need not be kept.
    // graph_add works these out.
    int index; // Among the graph's stores.
    int key_size, value_size;
} Store;

typedef struct {
    int head_count;
    float scale; // Multiplies the scores.
    float cap;   // If not 0, a score then becomes cap × tanh(score / cap).
} Attend;

// Its state is the last inputs, oldest first: [length − 1][state_stride(width)].
typedef struct {
    const Weight *taps; // [width][length]; the last tap meets the token itself.
    const Weight *bias; // May be NULL.
    Activation activation;
} Convolve;

typedef struct {
    int first, count;
} Slice;

typedef struct {
    int64_t left[MAX_RANK], right[MAX_RANK];
    double fill;
    bool circular;
} Pad;

// The index that a padded one reads, or -1 for the fill value.
static inline int64_t pad_source(const Pad *pad, int axis, int64_t index, int64_t size) {
    index -= pad->left[axis];
    return index >= 0 && index < size ? index : pad->circular ? (index % size + size) % size : -1;
}

typedef struct {
    Op op; // OP_NORM or an elementwise op, unless it is a softmax.
    Activation activation;
    float factor, epsilon;
    int axis; // A softmax's; or the first of those that a norm combines.
    int span; // The elements of a row. An elementwise op takes any, and 0 leaves it open.
    bool softmax, centred;
} Map;

static inline bool map_has_fixed_rows(const Map *map) {
    return map->softmax || map->op == OP_NORM;
}

enum { MAX_TILE_NODES = 8 };
enum { QUANTISED_GROUP_BYTES = 64 }; // In a quantised row, with the scale and the sums.

typedef enum {
    MEMORY_MAIN,
    MEMORY_CALLER,  // A result's buffer.
    MEMORY_SCRATCH, // A worker's own, which holds one row at a time and stays in cache.
} Memory;

#include "graph/ops/convolution.h"
#include "graph/ops/experts.h"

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
