// Stacks of matrices, in each way that files store them.
#include "models/net/experts.h"

const Weight *weight_runs(Block b, const Weight *matrix, int first, int run, int step) {
    Weight *part = net_allocate(b.net, 1, sizeof *part);
    if (!matrix || !part)
        return NULL;
    *part = weight_skip_rows(matrix, first);
    part->rows = matrix->rows / step * run;
    part->run = run;
    part->step = step;
    return part;
}

static bool is_alternating(Change change) {
    return change == EVEN_OUTPUTS || change == ODD_OUTPUTS;
}

// Whether the tensor holds two stacks.
static bool is_paired(Change change) {
    return is_alternating(change) || change == FIRST_HALF || change == SECOND_HALF;
}

static const Weight *own_part(Block b, const Weight *whole, Change change) {
    if (!whole || !is_paired(change))
        return whole;
    int run = is_alternating(change) ? 1 : whole->rows / 2;
    return weight_runs(b, whole, change == ODD_OUTPUTS || change == SECOND_HALF ? run : 0, run, 2 * run);
}

// Matrix `index` of a tensor that holds `count`, as [rows][columns] whichever way it is stored.
static const Weight *bind_member(Block b, const NamedTensor *found, int count, int index, int64_t rows, int64_t columns,
                                 bool transposed) {
    Weight *weight = bind_matrices(b, found, count, transposed ? columns : rows, transposed ? rows : columns);
    if (!weight)
        return NULL;
    *weight = weight_skip_rows(weight, (int64_t)index * weight->rows);
    weight->rows = (int)rows;
    weight->columns = (int)columns;
    weight->transposed = transposed;
    return weight;
}

// A pair of bias vectors is read as a matrix of two rows, of which it takes one.
static const Weight *bind_member_bias(Block b, const char *name, int count, int index, int64_t length) {
    NamedTensor found = find_member(b, name, index, ".bias");
    if (!found.tensor && find_member(b, name, index, "_bias").tensor)
        found = find_member(b, name, index, "_bias");
    if (b.bias == BIAS_NEVER || (b.bias == BIAS_IF_STORED && !found.tensor))
        return NULL;
    int parts = 1 + is_paired(found.change);
    Weight *bias = bind_matrices(b, &found, 1, found.is_member ? 1 : count, parts * length);
    if (!bias)
        return NULL;
    *bias = weight_skip_rows(bias, found.is_member ? 0 : index);
    bias->rows = parts;
    bias->columns = (int)length;
    bias->transposed = is_alternating(found.change);
    return own_part(b, bias, found.change);
}

static const Weight *bind_member_matrix(Block b, const char *name, int count, int index, int64_t rows,
                                        int64_t columns) {
    NamedTensor found = find_member(b, name, index, ".weight");
    rows *= 1 + is_paired(found.change);
    bool transposed = found.change == TRANSPOSED || is_alternating(found.change);
    const Weight *whole =
        bind_member(b, &found, found.is_member ? 1 : count, found.is_member ? 0 : index, rows, columns, transposed);
    return own_part(b, whole, found.change);
}

const Projection *bind_stack(Block b, const char *name, int count, int64_t rows, int64_t columns) {
    if (count > MAX_EXPERTS)
        refuse(b, "%s: %d matrices are past the limit of %d", name, count, MAX_EXPERTS);
    Projection *stack = net_allocate(b.net, count, sizeof *stack);
    for (int i = 0; i < count && !net_failed(b.net); i++) {
        stack[i].weight = bind_member_matrix(b, name, count, i, rows, columns);
        stack[i].bias = bind_member_bias(b, name, count, i, rows);
    }
    return net_failed(b.net) ? NULL : stack;
}
