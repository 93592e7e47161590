#include "graph/weight.h"

#include <string.h>

#include "base/sizes.h"

size_t weight_bytes(const Weight *weight) {
    return format_bytes(weight->format, (size_t)weight->rows * weight->columns);
}

static int stored_row(const Weight *weight, int row) {
    if (weight->run)
        return row / weight->run * weight->step + row % weight->run;
    if (!weight->interleaved)
        return row;
    int in_head = row % weight->interleaved;
    return row - in_head + in_head / 2 + in_head % 2 * (weight->interleaved / 2);
}

static size_t stored_row_count(const Weight *weight) {
    return weight->run ? (size_t)(weight->rows / weight->run) * weight->step : (size_t)weight->rows;
}

// Of `count` weights, at `data`.
static size_t data_bytes(const Weight *weight, size_t count) {
    return weight->exponents ? count / 2 : format_bytes(weight->format, count);
}

size_t weight_extent(const Weight *weight) {
    size_t rows = stored_row(weight, weight->rows - 1) + 1;
    return data_bytes(weight, weight->transposed ? (weight->columns - 1) * stored_row_count(weight) + rows
                                                 : rows * weight->columns);
}

Weight weight_skip_rows(const Weight *weight, int64_t count) {
    Weight rest = *weight;
    rest.data += count * data_bytes(weight, weight->transposed ? 1 : weight->columns);
    if (weight->exponents)
        rest.exponents += count * (weight->columns / weight->format->block_length);
    rest.scales.first_row += count;
    return rest;
}

static inline void gather(const uint8_t *from, size_t step, int count, size_t size, uint8_t *to) {
    for (int i = 0; i < count; i++)
        memcpy(to + i * size, from + i * step * size, size);
}

const uint8_t *weight_row(const Weight *weight, int row, void *scratch) {
    size_t index = stored_row(weight, row);
    if (weight->exponents) {
        Weight from = weight_skip_rows(weight, (int64_t)index);
        mxfp4_from_parts(from.data, from.exponents, weight->columns / weight->format->block_length, scratch);
        return scratch;
    }
    if (!weight->transposed)
        return weight->data + index * format_bytes(weight->format, weight->columns);
    if (weight->format->block_bytes == 2)
        gather(weight->data + index * 2, stored_row_count(weight), weight->columns, 2, scratch);
    else
        gather(weight->data + index * 4, stored_row_count(weight), weight->columns, 4, scratch);
    return scratch;
}

float weight_scale(const Weight *weight, int row, int column) {
    const BlockScales *scales = &weight->scales;
    const int64_t stored = scales->first_row + stored_row(weight, row), height = scales->matrix_rows;
    const int64_t block_row =
        stored / height * divide_up(height, scales->block_rows) + stored % height / scales->block_rows;
    const int64_t index =
        block_row * divide_up(weight->columns, scales->block_columns) + column / scales->block_columns;
    float scale;
    format_to_floats(scales->format, scales->data + format_bytes(scales->format, index), 1, &scale);
    return scale;
}

void weight_row_to_floats(const Weight *weight, int row, float *out) {
    // Blocks are gathered at the end of `out`, where each is read before the floats reach it.
    uint8_t *scratch = (uint8_t *)out;
    if (weight->exponents)
        scratch += weight->columns * sizeof *out - format_bytes(weight->format, weight->columns);
    format_to_floats(weight->format, weight_row(weight, row, scratch), weight->columns, out);
    for (int first = 0; weight->scales.data && first < weight->columns; first += weight->scales.block_columns) {
        const float scale = weight_scale(weight, row, first);
        for (int i = first; i < smaller(first + weight->scales.block_columns, weight->columns); i++)
            out[i] *= scale;
    }
}
