// Linear attention. An item is one head of one span, which takes its tokens a block at a time.
//
// Every rule is brought to one form. A token probes the state with its key-sized vector p, writes, and reads with q:
//
//     old = Sᵀp;   S = w S + k (written)ᵀ + e oldᵀ;   reading = Sᵀq
//
// Value columns lie in the lanes and never meet, so a slice of them stays in L1 for a whole block. One sweep over the
// slice writes, reads, and probes for the next token. A head's state is [slice][key column][SLICE].
#include "backend/cpu/kernels/functions.h"
#include "backend/cpu/kernels/ops.h"

enum { SLICE_VECTORS = LANES == 16 ? 4 : 2, SLICE = SLICE_VECTORS * LANES, BLOCK_TOKENS = 32, STATE_AHEAD = 4096 };
_Static_assert(LINEAR_STATE_COLUMNS % SLICE == 0, "slices must fill the state");

#define each_vector(v) unrolled_for (int(v) = 0; (v) < SLICE_VECTORS; (v)++)

// What a token brings to the sweep. The arrays lie in scratch, padded to whole vectors and slices.
typedef struct {
    float *probe, *key, *query, *decays, *erased;
    float *value; // The sweep replaces it with the reading.
    float decay, rate, bonus;
} Token;

typedef struct {
    const Call *call;
    const LinearAttend *attend;
    int index, key_column, value_column, last_row;
    Token tokens[BLOCK_TOKENS];
} Head;

// Each vector is repeated to the width of all heads, and may be read past its end.
static size_t vector_stride(const Node *node) {
    const LinearAttend *attend = &node->linear_attend;
    return state_stride(larger(node->width, (int64_t)attend->key_head_count * attend->key_size));
}

static size_t prepared_bytes(const Call *call) {
    return LINEAR_VECTOR_COUNT * vector_stride(call->node) * sizeof(float);
}

static void prepare(const Call *call) {
    const Node *node = call->node;
    for (int i = 0; i < LINEAR_VECTOR_COUNT; i++) {
        const Weight *vector = node->linear_attend.vectors[i];
        for (int at = 0; vector && at < (i > LINEAR_BIAS ? 1 : node->width); at += vector->columns)
            weight_row_to_floats(vector, 0, (float *)call->prepared + i * vector_stride(node) + at);
    }
}

static size_t token_floats(const LinearAttend *attend) {
    return 5 * state_stride(attend->key_size) + round_up(attend->value_size, LINEAR_STATE_COLUMNS);
}

static size_t scratch_bytes(const Call *call) {
    return BLOCK_TOKENS * token_floats(&call->node->linear_attend) * sizeof(float);
}

INLINE const float *vector_of(const Head *head, int index) {
    return (const float *)head->call->prepared + index * vector_stride(head->call->node) +
           (index > LINEAR_BIAS ? head->key_column : head->value_column);
}

INLINE const float *input_of(const Head *head, int index, int row, int column) {
    return (const float *)view_row(head->call->inputs[index], row) + column;
}

INLINE float dot(const float *a, const float *b, int count) {
    Floats sum = splat(0);
    for (int i = 0; i < count; i += LANES)
        sum += keep_some(load(a + i) * load(b + i), count - i);
    return sum_lanes(sum)[0];
}

INLINE void scale_to_length(const float *x, int count, float length, float epsilon, float *out) {
    float factor = length / sqrtf(dot(x, x, count) + epsilon);
    for (int i = 0; i < count; i += LANES)
        store(out + i, load(x + i) * factor);
}

INLINE void begin_delta(const Head *head, int row, Token *token) {
    const int size = head->attend->key_size;
    const float *q = input_of(head, LINEAR_QUERIES, row, head->key_column);
    const float *k = input_of(head, LINEAR_KEYS, row, head->key_column);
    scale_to_length(q, size, 1 / sqrtf((float)size), DELTA_LENGTH_EPSILON, token->query);
    scale_to_length(k, size, 1, DELTA_LENGTH_EPSILON, token->key);
    token->decay = exponential(splat(*input_of(head, LINEAR_DECAYS, row, head->index) * head->attend->decay_scale))[0];
    token->rate = *input_of(head, LINEAR_RATES, row, head->index);
}

// The rules with a decay for each key column, and a bonus.
INLINE void begin_decayed(LinearRule rule, const Head *head, int row, Token *token) {
    const int size = head->attend->key_size, column = head->key_column;
    const float *q = input_of(head, LINEAR_QUERIES, row, column), *k = input_of(head, LINEAR_KEYS, row, column);
    const float *decays = input_of(head, LINEAR_DECAYS, row, column), *bonus = vector_of(head, LINEAR_BONUS);
    const float *rates = rule == RULE_ERASE ? input_of(head, LINEAR_RATES, row, column) : NULL;
    const float *erasure = vector_of(head, LINEAR_ERASURE), *share = vector_of(head, LINEAR_RATE_SHARE);
    Floats sum = splat(0);
    for (int i = 0; i < size; i += LANES) {
        Floats key = load(k + i), query = load(q + i);
        store(token->probe + i, rule == RULE_ERASE ? key * load(erasure + i) : query);
        if (rule == RULE_ERASE) {
            key *= multiply_add(load(rates + i) - 1, load(share + i), splat(1));
            store(token->query + i, query);
        }
        store(token->key + i, key);
        store(token->decays + i, exponential(load(decays + i) * head->attend->decay_scale));
        sum += keep_some(query * key * load(bonus + i), size - i);
    }
    token->bonus = sum_lanes(sum)[0];
    if (rule != RULE_ERASE)
        return;
    scale_to_length(token->probe, size, 1, ERASE_LENGTH_EPSILON, token->probe);
    for (int i = 0; i < size; i += LANES)
        store(token->erased + i, -load(token->probe + i) * load(rates + i));
}

INLINE void begin_token(LinearRule rule, const Head *head, int row, Token *token) {
    if (rule == RULE_DELTA)
        begin_delta(head, row, token);
    else
        begin_decayed(rule, head, row, token);
    const float *value = input_of(head, LINEAR_VALUES, row, head->value_column);
    for (int i = 0, size = head->attend->value_size; i < round_up(size, LINEAR_STATE_COLUMNS); i += LANES)
        store(token->value + i, i < size ? keep_some(load(value + i), size - i) : splat(0));
}

// A head's inputs are short stretches of many rows, which the processor does not see coming. While a token is swept,
// these are fetched: what finishes it, and what begins its counterpart in the next block.
enum { STREAM_COUNT = 7, LINE_FLOATS = ALIGNMENT / sizeof(float) };
typedef struct {
    const void *starts[STREAM_COUNT];
} Streams;

INLINE Streams streams_of(LinearRule rule, const Head *head, int row, int later) {
    const Call *call = head->call;
    int key = head->key_column, value = head->value_column, control = rule == RULE_DELTA ? head->index : key;
    size_t output_size = call->node->quantised ? sizeof(Group) / QUANTISED_GROUP : sizeof(float);
    return (Streams){{(uint8_t *)view_row(call->output, row) + value * output_size,
                      input_of(head, LINEAR_GATES, row, value), input_of(head, LINEAR_QUERIES, later, key),
                      input_of(head, LINEAR_KEYS, later, key), input_of(head, LINEAR_VALUES, later, value),
                      input_of(head, LINEAR_DECAYS, later, control),
                      input_of(head, rule == RULE_ADD ? LINEAR_DECAYS : LINEAR_RATES, later, control)}};
}

// `old` comes with this token's probe of the slice, and leaves with the next one's. `from` may be `to`.
INLINE void sweep(LinearRule rule, const Token token, const float *next_probe, int size, int column, const float *from,
                  float *to, Floats old[SLICE_VECTORS], Streams streams) {
    Floats written[SLICE_VECTORS], reading[SLICE_VECTORS], next[SLICE_VECTORS];
    each_vector(v) {
        Floats value = load(token.value + column + v * LANES);
        written[v] = rule == RULE_DELTA ? (value - old[v] * token.decay) * token.rate : value;
        reading[v] = rule == RULE_ADD ? multiply_add(value, splat(token.bonus), old[v]) : splat(0);
        next[v] = splat(0);
    }
    for (size_t i = 0; i < (size_t)size; i++, from += SLICE, to += SLICE) {
        if (i % LINE_FLOATS == 0)
            unrolled_for (int stream = 0; stream < STREAM_COUNT; stream++)
                prefetch(beyond(streams.starts[stream], (intptr_t)(i * sizeof(float))));
        Floats decay = splat(rule == RULE_DELTA ? token.decay : token.decays[i]), key = splat(token.key[i]);
        Floats probe = splat(next_probe[i]), query = splat(rule == RULE_ADD ? 0 : token.query[i]);
        Floats erased = splat(rule == RULE_ERASE ? token.erased[i] : 0);
        each_vector(v) {
            Floats s = multiply_add(key, written[v], load(from + v * LANES) * decay);
            if (rule == RULE_ERASE)
                s = multiply_add(erased, old[v], s);
            store(to + v * LANES, s);
            next[v] = multiply_add(s, probe, next[v]);
            if (rule != RULE_ADD)
                reading[v] = multiply_add(s, query, reading[v]);
        }
    }
    each_vector(v) {
        store(token.value + column + v * LANES, reading[v]);
        old[v] = next[v];
    }
}

// The first probe sums in the order that a sweep does, so the bits do not depend on where a block starts.
INLINE void run_slice(LinearRule rule, const Head *head, int row, int count, int column, const float *from, float *to) {
    const int size = head->attend->key_size;
    Floats old[SLICE_VECTORS] = {0};
    for (size_t i = 0; i < (size_t)size; i++)
        each_vector(v) {
            if (v * LANES % LINE_FLOATS == 0) {
                prefetch(beyond(from + i * SLICE + v * LANES, STATE_AHEAD));
                prefetch(to + i * SLICE + v * LANES);
            }
            old[v] = multiply_add(load(from + i * SLICE + v * LANES), splat(head->tokens[0].probe[i]), old[v]);
        }
    for (int t = 0; t < count; t++, from = to) {
        Streams streams = streams_of(rule, head, row + t, (int)smaller(row + t + BLOCK_TOKENS, head->last_row));
        sweep(rule, head->tokens[t], head->tokens[t + 1 < count ? t + 1 : t].probe, size, column, from, to, old,
              streams);
    }
}

INLINE void finish_token(LinearRule rule, const Head *head, int row, const Token *token) {
    const LinearAttend *attend = head->attend;
    const float *value = input_of(head, LINEAR_VALUES, row, head->value_column);
    const float *gates = input_of(head, LINEAR_GATES, row, head->value_column);
    float *x = token->value;
    normalise((Norm){attend->value_size, attend->epsilon, attend->centred}, x, vector_of(head, LINEAR_GAIN),
              attend->vectors[LINEAR_BIAS] ? vector_of(head, LINEAR_BIAS) : NULL, x);
    for (int i = 0; i < attend->value_size; i += LANES) {
        Floats sum = rule == RULE_ERASE ? multiply_add(load(value + i), splat(token->bonus), load(x + i)) : load(x + i);
        store(x + i, sum * load(gates + i));
    }
    write_result(head->call, row, head->value_column, x, attend->value_size);
}

INLINE void run_head(LinearRule rule, Head *head, const Span *span) {
    const LinearAttend *attend = head->attend;
    const size_t offset = head->index * linear_head_state(attend);
    const float *from = span_state(span, head->call->node) + offset;
    float *to = span_next_state(span, head->call->node) + offset;
    for (int done = 0; done < span->count; done += BLOCK_TOKENS, from = to) {
        int count = (int)smaller(BLOCK_TOKENS, span->count - done), row = span->first_row + done;
        for (int t = 0; t < count; t++)
            begin_token(rule, head, row + t, &head->tokens[t]);
        for (int column = 0; column < round_up(attend->value_size, LINEAR_STATE_COLUMNS); column += SLICE) {
            size_t slice = (size_t)column * attend->key_size;
            run_slice(rule, head, row, count, column, from + slice, to + slice);
        }
        for (int t = 0; t < count; t++)
            finish_token(rule, head, row + t, &head->tokens[t]);
    }
}

static void lay_out_tokens(Head *head, float *scratch) {
    size_t step = state_stride(head->attend->key_size);
    for (Token *token = head->tokens; token < head->tokens + BLOCK_TOKENS; token++) {
        *token = (Token){scratch,
                         scratch + step,
                         scratch + 2 * step,
                         scratch + 3 * step,
                         scratch + 4 * step,
                         .value = scratch + 5 * step};
        if (head->attend->rule == RULE_DELTA)
            token->probe = token->key;
        scratch += token_floats(head->attend);
    }
}

static void run_items(const void *argument, int first, int end, int worker) {
    const Call *call = argument;
    const LinearAttend *attend = &call->node->linear_attend;
    Head head = {call, .attend = attend};
    lay_out_tokens(&head, view_row(call->scratch, worker));
    for (int item = first; item < end; item++) {
        const Span *span = &call->step->spans[item / attend->head_count];
        head.index = item % attend->head_count;
        head.key_column = linear_key_head(attend, head.index) * attend->key_size;
        head.value_column = head.index * attend->value_size;
        head.last_row = span->first_row + span->count - 1;
        if (attend->rule == RULE_ADD)
            run_head(RULE_ADD, &head, span);
        else if (attend->rule == RULE_DELTA)
            run_head(RULE_DELTA, &head, span);
        else
            run_head(RULE_ERASE, &head, span);
    }
}

static void run(const Call *call) {
    pool_run(call->pool, run_items, call, call->step->span_count * call->node->linear_attend.head_count);
}

const Kernel ISA(linear_attend) = {prepared_bytes, prepare, scratch_bytes, .run = run};
