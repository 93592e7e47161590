#include "backend/reference/encoder.h"

#include <math.h>
#include <stdlib.h>

// An input, for this token of the row's span.
static const float *span_row(const Row *row, int input, int token) {
    size_t width = input_node(row, input)->width;
    return row->evaluation->values[row->node->inputs[input]] + (row->place.span->first_row + token) * width;
}

bool reference_attend_span(const Row *row) {
    const AttendSpan *attend = &row->node->attend_span;
    int size = row->node->width / attend->head_count, own = row->place.position - row->place.span->position;
    int count = span_visible_count(row->place.span, own);
    double *weights = calloc(count, sizeof *weights);
    if (!weights)
        return false;
    for (int head = 0; head < attend->head_count; head++) {
        int shared = head / (attend->head_count / attend->kv_head_count) * size;
        const float *query = span_row(row, 0, own) + head * size;
        double largest = -INFINITY, total = 0;
        for (int key = 0; key < count; key++) {
            weights[key] = dot_product(query, span_row(row, 1, key) + shared, size) * attend->scale;
            largest = weights[key] > largest ? weights[key] : largest;
        }
        for (int key = 0; key < count; key++)
            total += weights[key] = exp(weights[key] - largest);
        for (int i = 0; i < size; i++) {
            double sum = 0;
            for (int key = 0; key < count; key++)
                sum += weights[key] * span_row(row, 2, key)[shared + i];
            row->out[head * size + i] = (float)(sum / total);
        }
    }
    free(weights);
    return true;
}

void reference_pool(const Row *row) {
    Pooling pooling = row->node->pooling;
    int count = pooling == POOL_FIRST ? 1 : row->place.span->count;
    for (int i = 0; i < row->node->width; i++) {
        double sum = 0, largest = -INFINITY;
        for (int token = 0; token < count; token++) {
            double value = span_row(row, 0, token)[i];
            sum += value;
            largest = value > largest || isnan(value) ? value : largest;
        }
        row->out[i] = (float)(pooling == POOL_MAX ? largest : sum / count);
    }
}
