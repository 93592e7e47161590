// Stacks of matrices, in each way that files store them.
#include <inttypes.h>
#include <stdio.h>

#include "base/sizes.h"
#include "models/net/experts.h"
#include "models/net/scales.h"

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
    Weight *weight = transposed ? bind_matrices(b, found, count, columns, rows)
                                : bind_scaled_matrices(b, found, count, rows, columns);
    if (!weight)
        return NULL;
    *weight = weight_skip_rows(weight, (int64_t)index * weight->rows);
    weight->rows = (int)rows;
    weight->columns = (int)columns;
    weight->transposed = transposed;
    return weight;
}

static const uint8_t *bind_bytes(Block b, const NamedTensor *found, const int64_t *shape, int rank) {
    const Tensor *tensor = found->tensor;
    if (!tensor)
        refuse(b, "the tensor %s is missing", found->name);
    else if (strcmp(tensor->type_name, "U8") != 0 || tensor->rank != rank ||
             memcmp(tensor->shape, shape, rank * sizeof *shape) != 0)
        refuse(b, "%s: expected U8 for %" PRId64 " MXFP4 matrices of %" PRId64 " rows and %" PRId64 " blocks",
               found->name, shape[0], shape[1], shape[2]);
    if (!tensor || net_failed(b.net))
        return NULL;
    mark_used(b, tensor);
    return tensor->data;
}

// Safetensors keep MXFP4 as NAME_blocks and NAME_scales, and always with a row for each output.
static const Weight *bind_mxfp4(Block b, const char *name, int count, int index, int64_t rows, int64_t columns) {
    const Format *format = format_find(FORMAT_MXFP4);
    NamedTensor blocks = find_member(b, name, index, "_blocks"), scales = find_member(b, name, index, "_scales");
    const int64_t shape[] = {count, rows * (1 + is_paired(blocks.change)), divide_up(columns, format->block_length),
                             format->block_length / 2};
    if (columns % format->block_length || shape[1] > MAX_WIDTH)
        refuse(b, "%s: MXFP4 cannot hold matrices of %" PRId64 "x%" PRId64, blocks.name, shape[1], columns);
    const uint8_t *codes = bind_bytes(b, &blocks, shape, 4), *exponents = bind_bytes(b, &scales, shape, 3);
    Weight *weight = net_allocate(b.net, 1, sizeof *weight);
    if (!weight)
        return NULL;
    Weight first = {blocks.tensor->name.data, format, (int)shape[1], (int)columns, codes, .in_file = true,
                    .exponents = exponents};
    *weight = weight_skip_rows(&first, index * shape[1]);
    // Each tensor counts as a parameter a byte, but a block has 32 parameters in its 17 bytes.
    b.net->model->parameter_count += rows * shape[2] * (format->block_length - format->block_bytes);
    return own_part(b, weight, blocks.change);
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

// Early GGUF files of Mixtral have a tensor for each expert, such as "ffn_up.3.weight".
static NamedTensor find_matrix(Block b, const char *name, int index) {
    NamedTensor found = find_member(b, name, index, ".weight");
    if (found.tensor || !is_gguf(b) || !text_ends_with(text_of(name), text_of("_exps")))
        return found;
    char early_name[MAX_NAME];
    snprintf(early_name, MAX_NAME, "%.*s.*", (int)(strlen(name) - strlen("_exps")), name);
    NamedTensor early = find_member(b, early_name, index, ".weight");
    return early.tensor ? early : found;
}

static const Weight *bind_member_matrix(Block b, const char *name, int count, int index, int64_t rows,
                                        int64_t columns) {
    NamedTensor found = find_matrix(b, name, index);
    if (!found.tensor && find_member(b, name, index, "_blocks").tensor)
        return bind_mxfp4(b, name, count, index, rows, columns);
    rows *= 1 + is_paired(found.change);
    bool transposed = found.change == TRANSPOSED || is_alternating(found.change);
    const Weight *whole =
        bind_member(b, &found, found.is_member ? 1 : count, found.is_member ? 0 : index, rows, columns, transposed);
    return own_part(b, whole, found.change);
}

void note_stack(Block b, const char *name, const Projection *stack, int count) {
    for (int i = 0; transcribes(b) && i < count; i++) {
        note_member(b, name, ".weight", i, count, stack[i].weight);
        note_member(b, name, ".bias", i, count, stack[i].bias);
    }
}

const Projection *bind_stack(Block b, const char *name, int count, int64_t rows, int64_t columns) {
    if (count > MAX_EXPERTS)
        refuse(b, "%s: %d matrices are past the limit of %d", name, count, MAX_EXPERTS);
    Projection *stack = net_allocate(b.net, count, sizeof *stack);
    for (int i = 0; i < count && !net_failed(b.net); i++) {
        stack[i].weight = bind_member_matrix(b, name, count, i, rows, columns);
        stack[i].bias = bind_member_bias(b, name, count, i, rows);
    }
    note_stack(b, name, stack, count);
    return net_failed(b.net) ? NULL : stack;
}
