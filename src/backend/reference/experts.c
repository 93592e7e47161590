#include "backend/reference/experts.h"

#include <math.h>
#include <stdlib.h>

#include "graph/scalar.h"

// The first of the largest keys that are not closed, which it then closes.
static int take_best(const double *keys, bool *closed, int count) {
    int best = -1;
    for (int i = 0; i < count; i++)
        if (!closed[i] && (best < 0 || keys[i] > keys[best]))
            best = i;
    if (best < 0)
        __builtin_unreachable(); // The op's rule leaves enough to choose from.
    closed[best] = true;
    return best;
}

static void close_groups(const Route *route, const double *keys, bool *closed, int count) {
    int size = count / route->group_count;
    double worths[MAX_EXPERTS] = {0};
    bool taken[MAX_EXPERTS] = {0};
    for (int group = 0, first = 0; group < route->group_count; group++, first += size)
        for (int i = 0; i < route->leaders; i++)
            worths[group] += keys[first + take_best(keys + first, closed + first, size)];
    for (int i = 0; i < route->open_groups; i++)
        take_best(worths, taken, route->group_count);
    for (int group = 0; group < route->group_count; group++)
        for (int i = 0; i < size; i++)
            closed[group * size + i] = !taken[group];
}

void reference_route(const Row *row) {
    const Route *route = &row->node->route;
    const float *logits = row->in[0];
    int count = input_node(row, 0)->width;
    double scores[MAX_EXPERTS] = {0}, keys[MAX_EXPERTS] = {0}, total = 0, factor = route->factor;
    bool closed[MAX_EXPERTS] = {0};
    for (int i = 0; i < count; i++) {
        double inverse = route->sigmoid ? 1 + exp(-(double)logits[i]) : 0;
        for (int j = 0; !route->sigmoid && j < count; j++)
            inverse += exp((double)logits[j] - logits[i]);
        scores[i] = 1 / inverse;
        keys[i] = scores[i] + (row->in[1] ? row->in[1][i] : 0);
        factor = isnan(inverse) ? NAN : factor;
    }
    if (route->group_count)
        close_groups(route, keys, closed, count);
    for (int rank = 0; rank < route->chosen; rank++) {
        int expert = take_best(keys, closed, count);
        row->out[rank] = (float)expert;
        total += scores[expert];
    }
    factor /= route->normalised ? total + LEAST_TOTAL : 1;
    for (int rank = 0; rank < route->chosen; rank++) {
        int expert = (int)row->out[rank];
        row->out[route->chosen + rank] = (float)(scores[expert] * factor * (row->in[2] ? row->in[2][expert] : 1));
    }
}

static void project(const Projection *projection, const float *x, float *weights, float *out) {
    const Weight *weight = projection->weight;
    if (projection->bias)
        weight_row_to_floats(projection->bias, 0, out);
    for (int i = 0; i < weight->rows; i++) {
        weight_row_to_floats(weight, i, weights);
        out[i] = (float)(dot_product(x, weights, weight->columns) + (projection->bias ? out[i] : 0));
    }
}

static float gate(Clamp clamp, float g, float u) {
    if (clamp.limit == 0)
        return g * u;
    g = g > clamp.limit ? clamp.limit : g;
    u = fabsf(u) > clamp.limit ? copysignf(clamp.limit, u) : u;
    return g * scalar_activate(ACTIVATION_SIGMOID, clamp.slope * g) * (u + 1);
}

bool reference_routed(const Row *row) {
    const Routed *routed = &row->node->routed;
    const int rows = routed->stacks[0]->weight->rows, columns = routed->stacks[0]->weight->columns;
    float *up = calloc((size_t)rows + columns, sizeof *up);
    if (!up)
        return false;
    for (int slot = 0; slot < routed->slots; slot++) {
        int matrix = row->in[1] ? (int)row->in[1][slot] : slot;
        const float *x = row->in[0] + (input_node(row, 0)->width == columns ? 0 : slot * columns);
        float *out = row->out + slot * rows;
        for (int i = 0; i < routed_stack_count(routed); i++)
            project(&routed->stacks[i][matrix], x, up + rows, i ? up : out);
        for (int i = 0; i < rows; i++) {
            out[i] = scalar_activate(routed->activation, out[i]);
            out[i] = routed->stacks[1] ? gate(routed->clamp, out[i], up[i]) : out[i];
        }
    }
    free(up);
    return true;
}

void reference_mix(const Row *row) {
    int width = row->node->width, chosen = input_node(row, 1)->width / 2;
    for (int i = 0; i < width; i++) {
        double sum = 0;
        for (int rank = 0; rank < chosen; rank++)
            sum += (double)row->in[0][rank * width + i] * row->in[1][chosen + rank];
        row->out[i] = (float)sum;
    }
}

void reference_join(const Row *row) {
    int size = row->node->width / row->node->slots, first = input_node(row, 0)->width / row->node->slots;
    for (int i = 0; i < row->node->width; i++) {
        int slot = i / size, column = i % size;
        row->out[i] = column < first ? row->in[0][slot * first + column] : row->in[1][i - (slot + 1) * first];
    }
}
