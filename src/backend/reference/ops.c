#include "backend/reference/ops.h"

#include <math.h>
#include <stdlib.h>

#include "backend/reference/encoder.h"
#include "backend/reference/experts.h"
#include "backend/reference/linear_attention.h"
#include "backend/reference/recurrent.h"
#include "graph/scalar.h"

const Node *input_node(const Row *row, int index) {
    return graph_input(row->evaluation->graph, row->node, index);
}

static Row row_of(const Evaluation *evaluation, Value value, int index) {
    const Node *node = graph_node(evaluation->graph, value);
    Row row = {evaluation, node, evaluation->step->places[node->rows][index],
               .out = evaluation->values[value] + (size_t)index * node->width};
    for (int i = 0; i < MAX_INPUTS; i++) {
        if (!node->inputs[i])
            continue;
        const Node *input = input_node(&row, i);
        size_t input_row = input->rows == ROWS_ONE ? 0 : input->rows == ROWS_TOKENS ? row.place.token_row : index;
        row.in[i] = evaluation->values[node->inputs[i]] + input_row * input->width;
    }
    return row;
}

float *row_state(const Row *row) {
    const Span *span = row->place.span;
    float *state = span_next_state(span, row->node);
    if (row->place.position == span->position)
        memmove(state, span_state(span, row->node), row->node->state_size * sizeof(float));
    return state;
}

double dot_product(const float *a, const float *b, int count) {
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += (double)a[i] * b[i];
    return sum;
}

// Gives one output column to every row, so that each row of weights is unpacked once.
static void matmul_column(const Evaluation *evaluation, Value value, int column, const float *weights, float bias,
                          bool is_gated_part) {
    const Node *node = graph_node(evaluation->graph, value);
    for (int index = 0; index < evaluation->step->row_counts[node->rows]; index++) {
        Row row = row_of(evaluation, value, index);
        float sum = (float)(dot_product(row.in[0], weights, input_node(&row, 0)->width) + bias);
        row.out[column] = is_gated_part ? row.out[column] * sum : scalar_activate(node->matmul.activation, sum);
        if (row.in[1] && is_gated_part == node->matmul.gated)
            row.out[column] += row.in[1][column];
    }
}

static bool matmul(const Evaluation *evaluation, Value value) {
    const Matmul *matmul = &graph_node(evaluation->graph, value)->matmul;
    for (int p = 0, first = 0; p < matmul->count; p++) {
        const Weight *weight = matmul->projections[p].weight, *bias = matmul->projections[p].bias;
        float *biases = calloc((size_t)weight->rows + weight->columns, sizeof(float));
        if (!biases)
            return false;
        float *weights = biases + weight->rows;
        if (bias)
            weight_row_to_floats(bias, 0, biases);
        for (int i = 0; i < weight->rows; i++) {
            weight_row_to_floats(weight, i, weights);
            matmul_column(evaluation, value, first + i, weights, biases[i], matmul->gated && p == 1);
        }
        first += matmul->gated ? 0 : weight->rows;
        free(biases);
    }
    return true;
}

static void norm(const Row *row) {
    const Norm *norm = &row->node->norm;
    for (int first = 0; first < row->node->width; first += norm->span) {
        const float *x = row->in[0] + first;
        double mean = 0, variance = 0;
        for (int i = 0; norm->centred && i < norm->span; i++)
            mean += (double)x[i] / norm->span;
        for (int i = 0; i < norm->span; i++)
            variance += (x[i] - mean) * (x[i] - mean) / norm->span;
        for (int i = 0; i < norm->span; i++) {
            double gain = row->in[1] ? row->in[1][(first + i) % input_node(row, 1)->width] : 1;
            double bias = row->in[2] ? row->in[2][(first + i) % input_node(row, 2)->width] : 0;
            row->out[first + i] = (float)((x[i] - mean) / sqrt(variance + norm->epsilon) * gain + bias);
        }
    }
}

static void blend(const Row *row) {
    for (int i = 0; i < row->node->width; i++)
        row->out[i] = (float)(row->in[0][i] + ((double)row->in[1][i] - row->in[0][i]) * row->in[2][i]);
}

static void rope(const Row *row) {
    const Rope *rope = &row->node->rope;
    memcpy(row->out, row->in[0], row->node->width * sizeof(float));
    for (int head = 0; head < row->node->width; head += rope->head_size) {
        for (int pair = 0; pair < rope->pair_count; pair++) {
            int a = head + (rope->neighbours ? 2 * pair : pair), b = a + (rope->neighbours ? 1 : rope->pair_count);
            double angle = (float)place_rope_position(row->place, rope, pair) * rope->frequencies[pair];
            row->out[a] = (float)((row->in[0][a] * cos(angle) - row->in[0][b] * sin(angle)) * rope->magnitude);
            row->out[b] = (float)((row->in[0][b] * cos(angle) + row->in[0][a] * sin(angle)) * rope->magnitude);
        }
    }
}

static uint8_t *head_at(const Row *row, const Store *store, int head, int position) {
    return store_head(row->evaluation->step->cache, store, place_page(row->place, store, position), head);
}

static void store(const Row *row) {
    const Store *store = &row->node->store;
    int position = row->place.position;
    for (int head = 0; head < store->head_count && !store->image_size; head++) {
        uint8_t *page = head_at(row, store, head, position);
        store_write(store, page, position % PAGE_TOKENS, STORED_KEY, row->in[0] + head * store->key_size);
        store_write(store, page, position % PAGE_TOKENS, STORED_VALUE, row->in[1] + head * store->value_size);
    }
}

// Room for a score for each position, a sum for each column of a value, and one key or value.
typedef struct {
    double *scores, *sums;
    float *stored;
} AttendRoom;

static void attend_head(const Row *row, const Store *store, int head, AttendRoom room) {
    const float *query = row->in[0] + head * store->key_size;
    int stored_head = head / (row->node->attend.head_count / store->head_count);
    int first = store_first_visible(store, row->place.position), last = place_visible_end(row->place, store) - 1;
    double cap = row->node->attend.cap, sink = row->in[2] ? row->in[2][head] : -INFINITY, largest = sink;
    for (int p = first; p <= last; p++) {
        store_read(store, head_at(row, store, stored_head, p), p % PAGE_TOKENS, STORED_KEY, room.stored);
        double score = dot_product(query, room.stored, store->key_size) * row->node->attend.scale;
        room.scores[p] = cap != 0 ? cap * tanh(score / cap) : score;
        largest = fmax(largest, room.scores[p]);
    }
    double total = row->in[2] ? exp(sink - largest) : 0;
    memset(room.sums, 0, store->value_size * sizeof *room.sums);
    for (int p = first; p <= last; p++) {
        store_read(store, head_at(row, store, stored_head, p), p % PAGE_TOKENS, STORED_VALUE, room.stored);
        double weight = exp(room.scores[p] - largest);
        total += weight;
        for (int i = 0; i < store->value_size; i++)
            room.sums[i] += weight * room.stored[i];
    }
    for (int i = 0; i < store->value_size; i++)
        row->out[head * store->value_size + i] = total == 0 ? 0 : (float)(room.sums[i] / total);
}

static bool attend(const Row *row) {
    const Store *store = &input_node(row, 1)->store;
    AttendRoom room = {calloc(place_visible_end(row->place, store) + 1, sizeof(double)),
                       calloc(store->value_size, sizeof(double)),
                       calloc(larger(store->key_size, store->value_size), sizeof(float))};
    bool allocated = room.scores && room.sums && room.stored;
    for (int head = 0; allocated && head < row->node->attend.head_count; head++)
        attend_head(row, store, head, room);
    free(room.scores);
    free(room.sums);
    free(room.stored);
    return allocated;
}

static bool evaluate_row(const Row *row) {
    const Node *node = row->node;
    switch (node->op) {
    case OP_CONSTANT:
        weight_row_to_floats(node->weight, 0, row->out);
        break;
    case OP_LOOKUP:
        weight_row_to_floats(node->lookup.table, place_lookup(row->place, &node->lookup), row->out);
        break;
    case OP_NORM:
        norm(row);
        break;
    case OP_ROPE:
        rope(row);
        break;
    case OP_STORE:
        store(row);
        break;
    case OP_ATTEND:
        return attend(row);
    case OP_LINEAR_ATTEND:
        return reference_linear_attend(row);
    case OP_BLEND:
        blend(row);
        break;
    case OP_CONVOLVE:
        return reference_convolve(row);
    case OP_ROUTE:
        reference_route(row);
        break;
    case OP_ROUTED:
        return reference_routed(row);
    case OP_MIX:
        reference_mix(row);
        break;
    case OP_JOIN:
        reference_join(row);
        break;
    case OP_SCAN:
        reference_scan(row);
        break;
    case OP_SLICE:
    case OP_WANTED:
    case OP_QUANTISE:
        memcpy(row->out, row->in[0] + (node->op == OP_SLICE ? node->slice.first : 0), node->width * sizeof(float));
        break;
    case OP_INPUT:
        memcpy(row->out, row->place.span->inputs ? place_input(row->place, node->width) : row->in[0],
               node->width * sizeof(float));
        break;
    case OP_ATTEND_SPAN:
        return reference_attend_span(row);
    case OP_POOL:
        reference_pool(row);
        break;
    case OP_ANGLES: // This backend's RoPE works out its own.
        break;
    default:
        for (int i = 0; i < node->width; i++)
            row->out[i] = scalar_apply(node, row->in[0][i], row->in[1] ? row->in[1][i] : 0);
    }
    return true;
}

bool reference_evaluate(const Evaluation *evaluation, Value value) {
    const Node *node = graph_node(evaluation->graph, value);
    if (node->op == OP_MATMUL)
        return matmul(evaluation, value);
    for (int index = 0; index < evaluation->step->row_counts[node->rows]; index++) {
        Row row = row_of(evaluation, value, index);
        if (!evaluate_row(&row))
            return false;
    }
    return true;
}
