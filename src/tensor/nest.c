#include "tensor/nest.h"

typedef struct {
    const Reordering *reordering;
    NestVisitor *visitor;
    const void *context;
} Walk;

// The steps of an axis's index at which either side's stride changes, ascending from 1.
typedef struct {
    int count;
    int chained; // This many of the first each divide the next.
    int64_t steps[2 * MAX_BLOCKS + 1];
} Levels;

static void add_levels(Levels *levels, const Descriptor *descriptor, int axis) {
    Digit digits[MAX_BLOCKS + 1];
    int64_t step = 1;
    for (int i = 0, count = descriptor_digits(descriptor, axis, digits); i + 1 < count; i++) {
        step *= digits[i].size;
        int place = 0;
        while (place < levels->count && levels->steps[place] < step)
            place++;
        if (place < levels->count && levels->steps[place] == step)
            continue;
        memmove(levels->steps + place + 1, levels->steps + place, (levels->count++ - place) * sizeof step);
        levels->steps[place] = step;
    }
}

static Levels find_levels(const Reordering *reordering, int axis, bool is_padding) {
    Levels levels = {1, 1, {1}};
    add_levels(&levels, reordering->to, axis);
    if (!is_padding)
        add_levels(&levels, reordering->from, axis);
    while (levels.chained < levels.count && levels.steps[levels.chained] % levels.steps[levels.chained - 1] == 0)
        levels.chained++;
    return levels;
}

// How many steps of this level fit from `position`, before a stride changes.
static int64_t steps_within(const Levels *levels, int level, int64_t position, int64_t end) {
    int64_t room = end - position;
    for (int above = level + 1; above < levels->count; above++)
        room = smaller(room, levels->steps[above] - position % levels->steps[above]);
    return position % levels->steps[level] ? 0 : room / levels->steps[level];
}

static void add_offsets(const Reordering *reordering, bool is_padding, int axis, int64_t index, int64_t *offsets) {
    const Descriptor *scaling = reordering->scaling;
    offsets[SIDE_TO] += descriptor_axis_offset(reordering->to, axis, index);
    offsets[SIDE_FROM] += is_padding ? 0 : descriptor_axis_offset(reordering->from, axis, index);
    offsets[SIDE_SCALES] += is_padding || !scaling || scaling->sizes[axis] == 1 ? 0 : index * scaling->strides[axis];
}

static void insert_loop(Nest *nest, Loop loop) {
    int place = nest->count++;
    for (; place > 0 && nest->loops[place - 1].strides[SIDE_TO] > loop.strides[SIDE_TO]; place--)
        nest->loops[place] = nest->loops[place - 1];
    nest->loops[place] = loop;
}

static bool continues(const Loop *inner, const Loop *outer) {
    for (int side = 0; side < SIDE_COUNT; side++)
        if (outer->strides[side] != inner->size * inner->strides[side])
            return false;
    return true;
}

static void merge_loops(Nest *nest) {
    int count = 0;
    for (int i = 0; i < nest->count; i++) {
        if (count && continues(&nest->loops[count - 1], &nest->loops[i]))
            nest->loops[count - 1].size *= nest->loops[i].size;
        else
            nest->loops[count++] = nest->loops[i];
    }
    nest->count = count;
}

// With a `padded_axis`, it covers the padding of that axis that no earlier axis's padding includes.
static void walk_axis(const Walk *walk, Nest *nest, int axis, int padded_axis) {
    const Descriptor *to = walk->reordering->to;
    while (axis < to->rank && to->padded[axis] == 1)
        axis++;
    if (axis == to->rank) {
        merge_loops(nest);
        walk->visitor(nest, walk->context);
        return;
    }
    Levels levels = find_levels(walk->reordering, axis, nest->is_padding);
    int64_t end = axis >= padded_axis ? to->padded[axis] : to->sizes[axis];
    for (int64_t position = axis == padded_axis ? to->sizes[axis] : 0; position < end;) {
        int top = levels.chained - 1;
        while (top > 0 && !steps_within(&levels, top, position, end))
            top--;
        int64_t count = steps_within(&levels, top, position, end);
        Nest inner;
        memcpy(&inner, nest, offsetof(Nest, loops) + nest->count * sizeof(Loop));
        add_offsets(walk->reordering, nest->is_padding, axis, position, inner.starts);
        for (int level = 0; level <= top; level++) {
            Loop loop = {.size = level == top ? count : levels.steps[level + 1] / levels.steps[level]};
            add_offsets(walk->reordering, nest->is_padding, axis, levels.steps[level], loop.strides);
            if (loop.size > 1)
                insert_loop(&inner, loop);
        }
        walk_axis(walk, &inner, axis + 1, padded_axis);
        position += count * levels.steps[top];
    }
}

void visit_nests(const Reordering *reordering, NestVisitor *visitor, const void *context) {
    const Descriptor *to = reordering->to;
    for (int padded_axis = 0; padded_axis <= to->rank; padded_axis++) {
        if (padded_axis < to->rank && to->padded[padded_axis] == to->sizes[padded_axis])
            continue;
        Nest nest;
        nest.starts[SIDE_FROM] = reordering->from->offset;
        nest.starts[SIDE_TO] = to->offset;
        nest.starts[SIDE_SCALES] = reordering->scaling ? reordering->scaling->offset : 0;
        nest.is_padding = padded_axis < to->rank;
        nest.count = 0;
        walk_axis(&(Walk){reordering, visitor, context}, &nest, 0, padded_axis);
    }
}
