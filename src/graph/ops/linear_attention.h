// Linear attention. Each head keeps a matrix S of [key columns][value columns]. A token decays S, writes its value v
// under its key k and reads with its query q. The head's reading is then normalised and multiplied by the gate.
#pragma once

#include "graph/weight.h"

// The op's inputs. Decays and rates have a column for each key column or, under the delta rule, for each head.
enum { LINEAR_QUERIES, LINEAR_KEYS, LINEAR_VALUES, LINEAR_DECAYS, LINEAR_GATES, LINEAR_RATES };

// The op's vectors. The norm's are as wide as a head's value or as all of them, and the others as the keys.
enum { LINEAR_GAIN, LINEAR_BIAS, LINEAR_BONUS, LINEAR_ERASURE, LINEAR_RATE_SHARE, LINEAR_VECTOR_COUNT };

// Below, w = exp(decay_scale × decays), a is the rate, and x̂ is x at unit length.
typedef enum {
    // Reads Sᵀq + (q·(bonus k)) v, and then S = w S + k vᵀ. It has no rates.
    RULE_ADD,
    // S = w S + a k̂ (v − (w S)ᵀk̂)ᵀ, and then reads Sᵀq̂ / √(key size).
    RULE_DELTA,
    // With e = erasure k and j = k (1 + (a − 1) rate_share): S = w S − (a ê)(Sᵀê)ᵀ + j vᵀ, and then reads Sᵀq.
    // (q·(bonus j)) v is added after the norm.
    RULE_ERASE,
} LinearRule;

// Under the root of a squared length. Both are what the models of that rule were trained with.
#define DELTA_LENGTH_EPSILON 1e-6f
#define ERASE_LENGTH_EPSILON 1e-24f

// A backend may pad each head's value columns to a multiple of this in the state.
enum { LINEAR_STATE_COLUMNS = 64 };

typedef struct {
    const Weight *vectors[LINEAR_VECTOR_COUNT]; // Those that the rule needs, and the gain. The bias may be NULL.
    LinearRule rule;
    int head_count, key_head_count;
    float decay_scale;
    float epsilon; // Of the norm.
    bool centred;
    bool keys_cycle; // Head h takes key head h mod key_head_count; otherwise neighbours share one.
    // graph_add works these out.
    int key_size, value_size;
} LinearAttend;

static inline int linear_key_head(const LinearAttend *attend, int head) {
    return attend->keys_cycle ? head % attend->key_head_count : head / (attend->head_count / attend->key_head_count);
}

// In floats.
static inline size_t linear_head_state(const LinearAttend *attend) {
    size_t parts = (attend->value_size + LINEAR_STATE_COLUMNS - 1) / LINEAR_STATE_COLUMNS;
    return parts * LINEAR_STATE_COLUMNS * attend->key_size;
}
