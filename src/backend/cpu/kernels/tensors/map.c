// Runs the models' row kernels on tensors. A row that is not whole vectors of f32 passes through scratch.
#include "backend/cpu/kernels/functions.h"
#include "backend/cpu/kernels/ops.h"
#include "backend/cpu/kernels/tensors/elements.h"

enum { MAP_INPUTS = 3 };

static const int64_t one_row[] = {0};

static size_t slot_floats(const Node *node) {
    return round_up(node->width, LANES) + LANES;
}

static size_t scratch_bytes(const Call *call) {
    return (MAP_INPUTS + 1) * slot_floats(call->node) * sizeof(float);
}

static bool is_direct(const Descriptor *tensor, int count) {
    return tensor->type == INLAY_F32 && count % LANES == 0;
}

static void read_range(const Descriptor *tensor, uint8_t *data, int64_t first, int count, float *out) {
    const uint8_t *limit = data + descriptor_count(tensor) * type_bytes(tensor->type);
    ISA(read_rows)(&(ElementRows){tensor->type, data, &first, 1, count, 0}, limit, out, 0);
}

// The last axes either all repeat the operand or all follow it, and make a run.
static void read_broadcast(const Descriptor *tensor, uint8_t *data, const Descriptor *whole, int64_t first, int count,
                           float *out) {
    int repeated = whole->rank, followed = whole->rank;
    while (repeated > 0 && tensor->sizes[repeated - 1] == 1)
        repeated--;
    while (followed > 0 && tensor->sizes[followed - 1] == whole->sizes[followed - 1])
        followed--;
    int64_t outer = smaller(repeated, followed), run = descriptor_span(whole, (int)outer, whole->rank), index[MAX_RANK];
    index_of(first / run, whole->sizes, (int)outer, index);
    for (int64_t skip = first % run, length; count > 0; skip = 0, out += length, count -= (int)length) {
        int64_t offset = 0;
        for (int axis = 0; axis < outer; axis++)
            offset += tensor->sizes[axis] == 1 ? 0 : index[axis] * tensor->strides[axis];
        length = smaller(count, run - skip);
        if (outer == followed)
            read_range(tensor, data, offset + skip, (int)length, out);
        Floats value = splat(outer == followed ? 0 : (float)element_read(tensor->type, data, offset));
        for (int i = 0; outer != followed && i < length; i += LANES)
            store(out + i, value);
        index_next(index, whole->sizes, (int)outer);
    }
}

static float *operand(const Call *call, int index, int64_t first, int count, float *slot) {
    const Descriptor *tensor = call_input(call, index), *whole = &call->node->tensor;
    uint8_t *data = call->inputs[index].data;
    if (!tensor || graph_input(call->graph, call->node, index)->memory == MEMORY_SCRATCH)
        return (float *)data;
    bool is_parameter = index > 0 && call->node->map.op == OP_NORM;
    first = is_parameter ? 0 : first;
    if (!is_parameter && descriptor_count(tensor) != descriptor_count(whole))
        read_broadcast(tensor, data, whole, first, count, slot);
    else if (is_direct(tensor, count))
        return (float *)data + first;
    else
        read_range(tensor, data, first, count, slot);
    return slot;
}

static void softmax(const float *x, int count, float *out) {
    Floats largest = splat(-INFINITY), sum = splat(0);
    for (int i = 0; i < count; i += LANES)
        largest = at_least(largest, choose(lanes_below(count - i), load(x + i), largest));
    largest = largest_lane(largest);
    for (int i = 0; i < count; i += LANES) {
        Floats weight = keep_some(exponential(load(x + i) - largest), count - i);
        store(out + i, weight);
        sum += weight;
    }
    Floats factor = 1 / sum_lanes(sum);
    for (int i = 0; i < count; i += LANES)
        store(out + i, load(out + i) * factor);
}

static void map_row(const Call *call, int row, float *out) {
    const Node *node = call->node;
    const Map *map = &node->map;
    int64_t first = (int64_t)row * node->width;
    int count = (int)smaller(node->width, descriptor_count(&node->tensor) - first);
    float *slots = (float *)call->scratch.data, *staged = slots + MAP_INPUTS * slot_floats(node), *in[MAP_INPUTS];
    for (int i = 0; i < MAP_INPUTS; i++)
        in[i] = operand(call, i, first, count, slots + i * slot_floats(node));
    float *result = node->memory == MEMORY_SCRATCH ? out : is_direct(&node->tensor, count) ? out + first : staged;
    if (map->softmax)
        softmax(in[0], count, result);
    else if (map->op == OP_NORM)
        normalise((Norm){count, map->epsilon, map->centred}, in[0], in[1], in[2], result);
    else
        ISA(apply_elementwise)(map->op, map->activation, map->factor, in[0], in[1], count, result);
    uint8_t *stored = (uint8_t *)out + first * type_bytes(node->tensor.type);
    if (result == staged)
        ISA(write_rows)(&(ElementRows){node->tensor.type, stored, one_row, 1, count, 0}, staged, 0);
}

// Whether its elements fill the memory, so that an elementwise op need not know their order.
static bool is_flat(const Descriptor *tensor) {
    return tensor->layout == INLAY_LAYOUT_BLOCKED && !tensor->offset &&
           descriptor_bytes(tensor) == (size_t)descriptor_count(tensor) * type_bytes(tensor->type);
}

static Descriptor with_axis_last(const Descriptor *like, int axis) {
    char tag[MAX_RANK + 1] = {0};
    for (int i = 0; i < like->rank; i++)
        tag[i] = (char)('a' + (i == like->rank - 1 ? axis : i + (i >= axis)));
    return descriptor_with_tag(like, tag);
}

static void choose_layouts(const Graph *graph, const Node *node, Layouts *layouts) {
    bool is_free = node->map.op != OP_NORM;
    for (int i = 0; i < MAP_INPUTS; i++)
        is_free &= !node->inputs[i] || descriptor_same_sizes(input_tensor(graph, node, i), &node->tensor);
    if (node->map.softmax)
        layouts->output = with_axis_last(&node->tensor, node->map.axis);
    else if (is_free && is_flat(&layouts->inputs[0]))
        layouts->output = layouts->inputs[0];
    else if (!is_free || !is_flat(&layouts->output))
        layouts->output.layout = INLAY_LAYOUT_ANY;
    for (int i = 0; i < MAP_INPUTS; i++) {
        if (is_free && node->inputs[i])
            layouts->inputs[i] = layouts->output;
        else
            layouts->inputs[i].layout = INLAY_LAYOUT_ANY;
    }
}

const Kernel ISA(map) = {.scratch_bytes = scratch_bytes, .row = map_row, .choose = choose_layouts};
