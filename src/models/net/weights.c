// From a name to a Weight: found, checked, marked as used, and with the value change that its file still needs.
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "models/net/scales.h"
#include "models/net/transcript.h"

void scope_name(Block b, const char *name, char scoped[MAX_NAME]) {
    snprintf(scoped, MAX_NAME, "%s%s", b.layer == NO_LAYER ? "" : b.layer_scope ? b.layer_scope : "blk.#.", name);
}

NamedTensor find_member(Block b, const char *name, int member, const char *suffix) {
    char scoped[MAX_NAME];
    scope_name(b, name, scoped);
    return names_find_member(b.net->settings.source, b.net->settings.naming, scoped, b.layer, member, suffix);
}

static NamedTensor find(Block b, const char *name, const char *suffix) {
    return find_member(b, name, 0, suffix);
}

bool has_weight(Block b, const char *name) {
    return find(b, name, ".weight").tensor != NULL;
}

int64_t stored_rows(Block b, const char *name) {
    NamedTensor found = find(b, name, ".weight");
    const Tensor *tensor = found.tensor;
    return tensor && tensor->rank ? tensor->shape[found.change == TRANSPOSED ? tensor->rank - 1 : 0] : 0;
}

void mark_used(Block b, const Tensor *tensor) {
    b.net->used[tensor - b.net->settings.source->tensors] = true;
}

void ignore_weight(Block b, const char *name) {
    const Tensor *tensor = find(b, name, ".weight").tensor;
    if (tensor && !net_failed(b.net))
        mark_used(b, tensor);
}

// Leading dimensions of 1 do not count: GGUF drops them.
static bool has_shape(const Tensor *tensor, int count, int64_t rows, int64_t columns) {
    int rank = tensor->rank;
    return (rank > 0 ? tensor->shape[rank - 1] : 1) == columns && (rank > 1 ? tensor->shape[rank - 2] : 1) == rows &&
           tensor->count == (size_t)(count * rows * columns);
}

typedef struct {
    char text[MAX_RANK * 21];
} ShapeText;

static ShapeText show_shape(const int64_t *shape, int rank) {
    ShapeText shown = {"1"};
    for (int i = 0, at = 0; i < rank; i++)
        at += snprintf(shown.text + at, sizeof shown.text - at, "%s%" PRId64, i ? "x" : "", shape[i]);
    return shown;
}

Weight *bind_any_matrices(Block b, const NamedTensor *found, int count, int64_t rows, int64_t columns) {
    const Tensor *tensor = found->tensor;
    int skipped = count > 1 ? 0 : rows > 1 ? 1 : 2;
    if (!tensor)
        refuse(b, "the tensor %s is missing", found->name);
    else if (rows < 1 || columns < 1 || rows > MAX_WIDTH || columns > MAX_WIDTH ||
             !has_shape(tensor, count, rows, columns))
        refuse(b, "%s: expected %s, found %s", found->name,
               show_shape((int64_t[]){count, rows, columns} + skipped, 3 - skipped).text,
               show_shape(tensor->shape, tensor->rank).text);
    else if (!tensor->format)
        refuse(b, "%s: weights of type %s are not supported", found->name, tensor->type_name);
    Weight *weight = net_allocate(b.net, 1, sizeof *weight);
    if (!tensor || !weight)
        return NULL;
    mark_used(b, tensor);
    *weight = (Weight){.name = tensor->name.data,
                       .format = tensor->format,
                       .rows = (int)rows,
                       .columns = (int)columns,
                       .data = tensor->data,
                       .in_file = true};
    return weight;
}

static Weight *bind(Block b, const NamedTensor *found, int64_t rows, int64_t columns) {
    return bind_matrices(b, found, 1, rows, columns);
}

static bool can_interleave(Block b, const Weight *weight) {
    if (b.head_size % 2 || positive_setting(b, "rope.partial_rotary_factor", 1) != 1)
        refuse(b, "%s: this architecture rotates whole heads of an even size", weight->name);
    return !net_failed(b.net);
}

static const Weight *changed_matrix(Block b, const char *name, int64_t rows, int64_t columns) {
    if (net_failed(b.net))
        return NULL;
    NamedTensor found = find(b, name, ".weight");
    if (found.change == FIRST_HALF || found.change == SECOND_HALF)
        return weight_rows(b, bind_scaled_matrices(b, &found, 1, 2 * rows, columns),
                           found.change == FIRST_HALF ? 0 : rows, rows);
    bool transposed = found.change == TRANSPOSED;
    Weight *weight = transposed ? bind(b, &found, columns, rows) : bind_scaled_matrices(b, &found, 1, rows, columns);
    if (!weight)
        return NULL;
    weight->rows = (int)rows;
    weight->columns = (int)columns;
    weight->transposed = transposed;
    if (found.change == INTERLEAVED && can_interleave(b, weight))
        weight->interleaved = b.head_size;
    return weight;
}

const Weight *bind_matrix(Block b, const char *name, int64_t rows, int64_t columns) {
    return note_weight(b, name, ".weight", changed_matrix(b, name, rows, columns));
}

const Weight *weight_rows(Block b, const Weight *matrix, int64_t first, int64_t count) {
    if (matrix && (matrix->transposed || first < 0 || count < 1 || first + count > matrix->rows))
        refuse(b, "%s: cannot take %" PRId64 " rows from row %" PRId64, matrix->name, count, first);
    Weight *part = net_allocate(b.net, 1, sizeof *part);
    if (!matrix || !part)
        return NULL;
    *part = weight_skip_rows(matrix, first);
    part->rows = (int)count;
    return part;
}

const Weight *float_matrix(Block b, const char *name, const float *values, int rows, int columns) {
    Weight *matrix = net_allocate(b.net, 1, sizeof *matrix);
    if (matrix)
        *matrix = (Weight){name, format_find(FORMAT_F32), rows, columns, .data = (const uint8_t *)values};
    return matrix;
}

static float changed_value(Change change, float value) {
    return change == PLUS_ONE ? value + 1 : change == NEGATED_EXP ? -expf(value) : value;
}

// Vectors are small, so a changed one is simply held as floats.
static const Weight *change_vector(Block b, const Weight *vector, Change change) {
    if (!vector || change == UNCHANGED)
        return vector;
    float *values = net_allocate(b.net, vector->columns, sizeof *values);
    if (!values || (change == INTERLEAVED && !can_interleave(b, vector)))
        return NULL;
    Weight column = *vector;
    column.rows = vector->columns;
    column.columns = 1;
    column.interleaved = change == INTERLEAVED ? b.head_size : 0;
    for (int i = 0; i < column.rows; i++) {
        weight_row_to_floats(&column, i, &values[i]);
        values[i] = changed_value(change, values[i]);
    }
    return float_matrix(b, vector->name, values, 1, vector->columns);
}

const Weight *bind_vector(Block b, const char *name, const char *suffix, int64_t length) {
    if (net_failed(b.net))
        return NULL;
    NamedTensor found = find(b, name, suffix);
    const Weight *vector = bind(b, &found, 1, length);
    return note_weight(b, name, suffix, change_vector(b, vector, found.change));
}

const Weight *bind_flattened(Block b, const char *name, const char *suffix, int64_t length) {
    NamedTensor found = find(b, name, suffix);
    const Tensor *tensor = found.tensor;
    if (!tensor || tensor->count != (size_t)length || tensor->rank < 2 || length > MAX_WIDTH)
        return bind_vector(b, name, suffix, length);
    int64_t rows = tensor->shape[tensor->rank - 2], columns = tensor->shape[tensor->rank - 1];
    Weight *vector = bind_matrices(b, &found, (int)(length / rows / columns), rows, columns);
    if (vector) {
        vector->rows = 1;
        vector->columns = (int)length;
    }
    return note_weight(b, name, suffix, change_vector(b, vector, found.change));
}

const Weight *bind_bias(Block b, const char *name, int64_t length) {
    bool wanted = b.bias == BIAS_ALWAYS || (b.bias == BIAS_IF_STORED && find(b, name, ".bias").tensor);
    return wanted ? bind_vector(b, name, ".bias", length) : NULL;
}

float stored_scalar(Block b, const char *name, const char *suffix) {
    const Weight *vector = bind_vector(b, name, suffix, 1);
    float value = 1;
    if (vector)
        weight_row_to_floats(vector, 0, &value);
    return value;
}
