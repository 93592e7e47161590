#include "backend/reference/encoder.h"

#include <math.h>
#include <stdlib.h>

static const float *span_row(const Evaluation *evaluation, const Node *node, int input, Place place, int index) {
    size_t width = graph_input(evaluation->graph, node, input)->width;
    return evaluation->values[node->inputs[input]] + (place.span->first_row + index) * width;
}

bool reference_attend_span(const Evaluation *evaluation, const Node *node, Place place, float *out) {
    const AttendSpan *attend = &node->attend_span;
    int size = node->width / attend->head_count, own = place.position - place.span->position;
    int count = span_visible_count(place.span, own);
    double *weights = calloc(count, sizeof *weights);
    if (!weights)
        return false;
    for (int head = 0; head < attend->head_count; head++) {
        int shared = head / (attend->head_count / attend->kv_head_count) * size;
        const float *query = span_row(evaluation, node, 0, place, own) + head * size;
        double largest = -INFINITY, total = 0;
        for (int key = 0; key < count; key++) {
            weights[key] = 0;
            for (int i = 0; i < size; i++)
                weights[key] += (double)query[i] * span_row(evaluation, node, 1, place, key)[shared + i];
            weights[key] *= attend->scale;
            largest = weights[key] > largest ? weights[key] : largest;
        }
        for (int key = 0; key < count; key++)
            total += weights[key] = exp(weights[key] - largest);
        for (int i = 0; i < size; i++) {
            double sum = 0;
            for (int key = 0; key < count; key++)
                sum += weights[key] * span_row(evaluation, node, 2, place, key)[shared + i];
            out[head * size + i] = (float)(sum / total);
        }
    }
    free(weights);
    return true;
}

void reference_pool(const Evaluation *evaluation, const Node *node, Place place, float *out) {
    int count = node->pooling == POOL_FIRST ? 1 : place.span->count;
    for (int i = 0; i < node->width; i++) {
        double sum = 0, largest = -INFINITY;
        for (int row = 0; row < count; row++) {
            double value = span_row(evaluation, node, 0, place, row)[i];
            sum += value;
            largest = value > largest || isnan(value) ? value : largest;
        }
        out[i] = (float)(node->pooling == POOL_MAX ? largest : sum / count);
    }
}
