// Pads a row-major tensor, a row of its last axis at a time.
#include "backend/cpu/kernels/ops.h"

enum { BYTES_PER_ITEM = 65536 };

typedef struct {
    const Call *call;
    int64_t row_count, per_item;
    uint8_t pattern[ALIGNMENT]; // Of the fill value.
} Job;

static void fill(const Job *job, uint8_t *to, int64_t bytes) {
    for (; bytes >= ALIGNMENT; to += ALIGNMENT, bytes -= ALIGNMENT)
        memcpy(to, job->pattern, ALIGNMENT);
    memcpy(to, job->pattern, bytes);
}

// Sizes are in bytes.
static void wrap(uint8_t *to, int64_t length, const uint8_t *from, int64_t size, int64_t left) {
    for (int64_t start = (size - left % size) % size, count; length > 0; start = 0, to += count, length -= count) {
        count = smaller(length, size - start);
        memcpy(to, from + start, count);
    }
}

static void pad_row(const Job *job, const int64_t *index, uint8_t *to) {
    const Node *node = job->call->node;
    const Descriptor *x = call_input(job->call, 0);
    int64_t last = x->rank - 1, width = type_bytes(x->type), row = 0;
    int64_t length = node->tensor.sizes[last] * width, size = x->sizes[last] * width,
            left = node->pad.left[last] * width;
    for (int axis = 0; axis < last && row >= 0; axis++) {
        int64_t source = pad_source(&node->pad, axis, index[axis], x->sizes[axis]);
        row = source < 0 ? -1 : row * x->sizes[axis] + source;
    }
    if (row < 0 || size == 0) {
        fill(job, to, length);
    } else if (node->pad.circular) {
        wrap(to, length, job->call->inputs[0].data + row * size, size, left);
    } else {
        fill(job, to, left);
        memcpy(to + left, job->call->inputs[0].data + row * size, size);
        fill(job, to + left + size, length - left - size);
    }
}

static void pad_rows(const void *argument, int first, int end, int worker) {
    (void)worker;
    const Job *job = argument;
    const Descriptor *result = &job->call->node->tensor;
    int64_t index[MAX_RANK] = {0}, length = result->sizes[result->rank - 1] * type_bytes(result->type);
    index_of(first * job->per_item, result->sizes, result->rank - 1, index);
    for (int64_t row = first * job->per_item; row < smaller(end * job->per_item, job->row_count); row++) {
        pad_row(job, index, job->call->output.data + row * length);
        index_next(index, result->sizes, result->rank - 1);
    }
}

static void run(const Call *call) {
    const Descriptor *result = &call->node->tensor;
    int width = type_bytes(result->type);
    Job job = {call, .row_count = descriptor_span(result, 0, result->rank - 1)};
    job.per_item =
        larger(divide_up(BYTES_PER_ITEM, result->sizes[result->rank - 1] * width), divide_up(job.row_count, INT32_MAX));
    float element;
    element_write(result->type, &element, 0, call->node->pad.fill);
    for (int i = 0; i < ALIGNMENT; i += width)
        memcpy(job.pattern + i, &element, width);
    pool_run(call->pool, pad_rows, &job, (int)divide_up(job.row_count, job.per_item));
}

const Kernel ISA(pad) = {.run = run};
