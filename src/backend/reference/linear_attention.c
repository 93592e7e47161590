#include "backend/reference/linear_attention.h"

#include <math.h>
#include <stdlib.h>

// One head of one token.
typedef struct {
    const LinearAttend *attend;
    const float *q, *k, *v, *decays, *rates, *gates;
    const float *vectors[LINEAR_VECTOR_COUNT];
    float *state; // [key_size][value_size]
} Head;

static double decay(const Head *head, int i) {
    return exp((double)head->attend->decay_scale * head->decays[i]);
}

// Of x, or of x × gain.
static double length(const float *x, const float *gain, int count, double epsilon) {
    double sum = epsilon;
    for (int i = 0; i < count; i++)
        sum += pow((double)x[i] * (gain ? gain[i] : 1), 2);
    return sqrt(sum);
}

static double written_key(const Head *head, int i) {
    const float *share = head->vectors[LINEAR_RATE_SHARE];
    return head->k[i] * (share ? 1 + (head->rates[i] - 1.0) * share[i] : 1);
}

static double bonus(const Head *head) {
    double sum = 0;
    for (int i = 0; i < head->attend->key_size; i++)
        sum += head->q[i] * written_key(head, i) * head->vectors[LINEAR_BONUS][i];
    return sum;
}

// The three rules update column j of the state, and return their reading of it.

static double add_rule(const Head *head, int j) {
    double reading = bonus(head) * head->v[j];
    for (int i = 0; i < head->attend->key_size; i++) {
        float *s = &head->state[i * head->attend->value_size + j];
        reading += (double)*s * head->q[i];
        *s = (float)(decay(head, i) * *s + (double)head->k[i] * head->v[j]);
    }
    return reading;
}

static double delta_rule(const Head *head, int j) {
    int size = head->attend->key_size, step = head->attend->value_size;
    double key_length = length(head->k, NULL, size, DELTA_LENGTH_EPSILON), w = decay(head, 0), old = 0, reading = 0;
    for (int i = 0; i < size; i++)
        old += w * head->state[i * step + j] * head->k[i] / key_length;
    for (int i = 0; i < size; i++) {
        float *s = &head->state[i * step + j];
        *s = (float)(w * *s + head->k[i] / key_length * head->rates[0] * (head->v[j] - old));
        reading += (double)*s * head->q[i];
    }
    return reading / length(head->q, NULL, size, DELTA_LENGTH_EPSILON) / sqrt(size);
}

static double erase_rule(const Head *head, int j) {
    int size = head->attend->key_size, step = head->attend->value_size;
    const float *erasure = head->vectors[LINEAR_ERASURE];
    double erasure_length = length(head->k, erasure, size, ERASE_LENGTH_EPSILON), old = 0, reading = 0;
    for (int i = 0; i < size; i++)
        old += head->state[i * step + j] * (head->k[i] / erasure_length * erasure[i]);
    for (int i = 0; i < size; i++) {
        float *s = &head->state[i * step + j];
        double erased = head->rates[i] * (head->k[i] / erasure_length * erasure[i]) * old;
        *s = (float)(decay(head, i) * *s - erased + written_key(head, i) * head->v[j]);
        reading += (double)*s * head->q[i];
    }
    return reading;
}

static void attend_head(const Head *head, float *out) {
    const LinearAttend *attend = head->attend;
    const float *gain = head->vectors[LINEAR_GAIN], *bias = head->vectors[LINEAR_BIAS];
    int size = attend->value_size;
    double mean = 0, variance = 0, late_bonus = attend->rule == RULE_ERASE ? bonus(head) : 0;
    for (int j = 0; j < size; j++) {
        out[j] = (float)(attend->rule == RULE_ADD     ? add_rule
                         : attend->rule == RULE_DELTA ? delta_rule
                                                      : erase_rule)(head, j);
        mean += attend->centred ? (double)out[j] / size : 0;
    }
    for (int j = 0; j < size; j++)
        variance += pow(out[j] - mean, 2) / size;
    for (int j = 0; j < size; j++) {
        double normalised = (out[j] - mean) / sqrt(variance + attend->epsilon) * gain[j] + (bias ? bias[j] : 0);
        out[j] = (float)((normalised + late_bonus * head->v[j]) * head->gates[j]);
    }
}

bool reference_linear_attend(const Row *row) {
    const LinearAttend *attend = &row->node->linear_attend;
    size_t longest = (size_t)attend->head_count * (attend->key_size + attend->value_size);
    float *vectors = calloc(LINEAR_VECTOR_COUNT * longest, sizeof(float)), *state = row_state(row);
    if (!vectors)
        return false;
    for (int i = 0; i < LINEAR_VECTOR_COUNT; i++)
        if (attend->vectors[i])
            weight_row_to_floats(attend->vectors[i], 0, vectors + i * longest);
    for (int h = 0; h < attend->head_count; h++) {
        int key = linear_key_head(attend, h) * attend->key_size, value = h * attend->value_size;
        int control = attend->rule == RULE_DELTA ? h : key;
        Head head = {attend,
                     .q = row->in[LINEAR_QUERIES] + key,
                     .k = row->in[LINEAR_KEYS] + key,
                     .v = row->in[LINEAR_VALUES] + value,
                     .decays = row->in[LINEAR_DECAYS] + control,
                     .rates = row->in[attend->rule == RULE_ADD ? LINEAR_DECAYS : LINEAR_RATES] + control,
                     .gates = row->in[LINEAR_GATES] + value,
                     .state = state + h * linear_head_state(attend)};
        for (int i = 0; i < LINEAR_VECTOR_COUNT; i++)
            if (attend->vectors[i])
                head.vectors[i] = vectors + i * longest + (i > LINEAR_BIAS ? key : value % attend->vectors[i]->columns);
        attend_head(&head, row->out + value);
    }
    free(vectors);
    return true;
}
