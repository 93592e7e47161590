// The causal depthwise convolution. An item is some columns of one span.
#include "backend/cpu/kernels/functions.h"
#include "backend/cpu/kernels/ops.h"

enum { ITEM_COLUMNS = 256, ROWS_AHEAD = 2 };

static int length_of(const Node *node) {
    return node->convolve.taps->columns;
}

// A row for each tap, then the bias, then room for one column's taps.
static size_t prepared_bytes(const Call *call) {
    return ((length_of(call->node) + 1) * state_stride(call->node->width) + length_of(call->node)) * sizeof(float);
}

static void prepare(const Call *call) {
    const Node *node = call->node;
    size_t stride = state_stride(node->width), length = length_of(node);
    float *taps = call->prepared, *own = taps + (length + 1) * stride;
    for (int column = 0; column < node->width; column++) {
        weight_row_to_floats(node->convolve.taps, column, own);
        for (size_t i = 0; i < length; i++)
            taps[i * stride + column] = own[i];
    }
    if (node->convolve.bias)
        weight_row_to_floats(node->convolve.bias, 0, taps + length * stride);
}

// Entry `index` of the list of the state's inputs and then the span's.
INLINE const float *input_at(const Call *call, const Span *span, int index) {
    int past = length_of(call->node) - 1;
    return index < past ? span_state(span, call->node) + index * state_stride(call->node->width)
                        : view_row(call->inputs[0], span->first_row + index - past);
}

static void convolve_columns(const Call *call, const Span *span, int first, int end) {
    const size_t stride = state_stride(call->node->width);
    const int length = length_of(call->node);
    const Activation activation = call->node->convolve.activation;
    const float *taps = call->prepared;
    for (int token = 0; token < span->count; token++) {
        float *out = view_row(call->output, span->first_row + token);
        if (token + ROWS_AHEAD < span->count) {
            prefetch_bytes(input_at(call, span, token + ROWS_AHEAD + length - 1) + first,
                           (end - first) * sizeof(float));
            prefetch_bytes(beyond(out + first, ROWS_AHEAD * (intptr_t)call->output.stride),
                           (end - first) * sizeof(float));
        }
        const float *sums = taps + length * stride;
        for (int tap = 0; tap < length; tap++, sums = out) {
            const float *x = input_at(call, span, token + tap), *weights = taps + tap * stride;
            for (int i = first; i < end; i += LANES)
                store(out + i, multiply_add(load(x + i), load(weights + i), load(sums + i)));
        }
        for (int i = first; activation && i < end; i += LANES)
            store(out + i, activate(activation, load(out + i)));
    }
    for (int index = 0; index < length - 1; index++)
        memcpy(span_next_state(span, call->node) + index * stride + first,
               input_at(call, span, span->count + index) + first, (end - first) * sizeof(float));
}

static void convolve_items(const void *argument, int first, int end, int worker) {
    (void)worker;
    const Call *call = argument;
    int width = call->node->width, parts = (int)divide_up(width, ITEM_COLUMNS);
    for (int item = first; item < end; item++) {
        int column = item % parts * ITEM_COLUMNS;
        convolve_columns(call, &call->step->spans[item / parts], column, (int)smaller(column + ITEM_COLUMNS, width));
    }
}

static void run(const Call *call) {
    pool_run(call->pool, convolve_items, call,
             call->step->span_count * (int)divide_up(call->node->width, ITEM_COLUMNS));
}

const Kernel ISA(convolve) = {.prepared_bytes = prepared_bytes, .prepare = prepare, .run = run};
