// Every op, with its inputs. One with a ? may be left out.
#pragma once

#include <stdbool.h>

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
    OP_GEMM,     // gemm.h lists its inputs,
    OP_RNN,      // and rnn.h this one's.
    OP_PAD,      // (x)
    OP_MAP,      // (x, b or gain?, bias?)  an elementwise op, a norm or a softmax
    // Windows that slide.
    OP_CONVOLUTION, // (x, weights, bias?, scales?, sum?)  or either gradient
    OP_WINDOW_POOL, // (x)
    OP_COUNT,
} Op;

// Whether a row depends on its span's other rows. A graph with such an op runs only on whole spans.
static inline bool op_reads_span(Op op) {
    return op == OP_ATTEND_SPAN || op == OP_POOL;
}
