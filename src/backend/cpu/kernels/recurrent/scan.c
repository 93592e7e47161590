// The selective scan. An item is a strip of columns of one span, with a column in each lane, so that there are no
// horizontal sums. Its state, [state_length + 1][STRIP], stays in the first cache while the tokens pass.
//
// Where a strip has one rate, its state is kept divided by the decay so far, which lies in its first row. A token then
// costs two multiply-adds for each element instead of three. The decay is applied once it leaves a safe range, which
// depends on the tokens alone, and not on how they are cut into spans or tiles.
#include "backend/cpu/kernels/functions.h"
#include "backend/cpu/kernels/ops.h"

enum { VECTORS = 2, STRIP = VECTORS * LANES, SCAN_TOKENS = LANES == 16 ? 6 : 3, BYTES_AHEAD = 2048 };

#define SAFE_DECAY 0x1p-50f

typedef struct {
    const Call *call;
    int head, column, count; // Its first column, and how many there are.
    int first_element;       // Of its group in B and C.
    const float *from;       // The state before the next token.
    float *to;
} Strip;

INLINE const float *input(const Call *call, int index, int row) {
    return view_row(call->inputs[index], row);
}

// Lanes past the strip's end are zero, and nothing is read for a vector that has no others.
INLINE Floats load_columns(const Strip *strip, int index, int row, int vector) {
    int left = strip->count - vector * LANES;
    return left > 0 ? keep_some(load(input(strip->call, index, row) + strip->column + vector * LANES), left) : splat(0);
}

INLINE void finish(const Strip *strip, int row, int vector, Floats sum, Floats skip) {
    Floats gate = load_columns(strip, SCAN_GATE, row, vector);
    Floats result = multiply_add(skip, load_columns(strip, SCAN_X, row, vector), sum) * gated_by(gate, gate);
    if (vector * LANES < strip->count)
        store_some((float *)view_row(strip->call->output, row) + strip->column + vector * LANES, result,
                   strip->count - vector * LANES);
}

// Rows lie too far apart for the processor to foresee them.
INLINE void prefetch_row(const Strip *strip, int row) {
    const Call *call = strip->call;
    if (row >= call->row_count)
        return;
    prefetch(input(call, SCAN_STEPS, row) + strip->head);
    unrolled_for (int i = 0; i < STRIP; i += ALIGNMENT / sizeof(float)) {
        intptr_t offset = (strip->column + i) * (intptr_t)sizeof(float);
        prefetch(beyond(input(call, SCAN_X, row), offset));
        prefetch(beyond(input(call, SCAN_GATE, row), offset));
        prefetch(beyond(view_row(call->output, row), offset));
    }
}

typedef struct {
    float factors[SCAN_TOKENS]; // Each multiplies the state before its token. Most are 1.
    float decays[SCAN_TOKENS];  // Still to be applied after each token.
    Floats inputs[SCAN_TOKENS][VECTORS], sums[SCAN_TOKENS][VECTORS];
} Tile;

INLINE void update(const Strip *strip, int row, Tile *tile, const int tokens, const bool scales) {
    const Call *call = strip->call;
    const int length = call->node->scan.state_length;
    const float *b[SCAN_TOKENS], *c[SCAN_TOKENS], *from = strip->from + STRIP;
    float *to = strip->to + STRIP;
    Floats inputs[SCAN_TOKENS][VECTORS], sums[SCAN_TOKENS][VECTORS];
    unrolled_for (int t = 0; t < tokens; t++) {
        b[t] = input(call, SCAN_B, row + t) + strip->first_element;
        c[t] = input(call, SCAN_C, row + t) + strip->first_element;
        unrolled_for (int v = 0; v < VECTORS; v++) {
            inputs[t][v] = tile->inputs[t][v];
            sums[t][v] = splat(0);
        }
    }
    for (int i = 0; i < length; i++, from += STRIP, to += STRIP) {
        Floats state[VECTORS];
        unrolled_for (int v = 0; v < VECTORS; v++) {
            if (tokens == 1) {
                prefetch(beyond(from + v * LANES, BYTES_AHEAD));
                prefetch(beyond(to + v * LANES, BYTES_AHEAD));
            }
            state[v] = load(from + v * LANES);
        }
        unrolled_for (int t = 0; t < tokens; t++) {
            unrolled_for (int v = 0; v < VECTORS; v++) {
                state[v] = multiply_add(inputs[t][v], splat(b[t][i]), scales ? state[v] * tile->factors[t] : state[v]);
                sums[t][v] = multiply_add(state[v], splat(c[t][i]), sums[t][v]);
            }
        }
        unrolled_for (int v = 0; v < VECTORS; v++)
            store(to + v * LANES, state[v]);
    }
    unrolled_for (int t = 0; t < tokens; t++)
        unrolled_for (int v = 0; v < VECTORS; v++)
            tile->sums[t][v] = sums[t][v];
}

INLINE void scan_tile(const Strip *strip, int row, const int tokens) {
    const Call *call = strip->call;
    const float rate = input(call, SCAN_RATES, 0)[strip->head];
    float decay = strip->from[0] == 0 ? 1 : strip->from[0];
    bool scales = false;
    Tile tile;
    for (int t = 0; t < tokens; t++) {
        prefetch_row(strip, row + t + 2 * SCAN_TOKENS);
        float step = input(call, SCAN_STEPS, row + t)[strip->head];
        decay *= exponential(splat(step * rate))[0];
        bool safe = decay >= SAFE_DECAY && decay <= 1;
        scales |= !safe;
        tile.factors[t] = safe ? 1 : decay;
        tile.decays[t] = decay = safe ? decay : 1;
        unrolled_for (int v = 0; v < VECTORS; v++)
            tile.inputs[t][v] = load_columns(strip, SCAN_X, row + t, v) * (step / decay);
    }
    if (scales)
        update(strip, row, &tile, tokens, true);
    else
        update(strip, row, &tile, tokens, false);
    strip->to[0] = decay;
    for (int t = 0; t < tokens; t++)
        unrolled_for (int v = 0; v < VECTORS; v++)
            finish(strip, row + t, v, tile.sums[t][v] * tile.decays[t], splat(input(call, SCAN_SKIPS, 0)[strip->head]));
}

static void scan_head(Strip strip, int row, int end) {
    for (; row + SCAN_TOKENS <= end; row += SCAN_TOKENS, strip.from = strip.to)
        scan_tile(&strip, row, SCAN_TOKENS);
    for (; row < end; row++, strip.from = strip.to)
        scan_tile(&strip, row, 1);
}

static void scan_columns(Strip strip, int row, int end) {
    const Call *call = strip.call;
    const int length = call->node->scan.state_length;
    const float *rates = (const float *)call->prepared + (size_t)strip.column * length;
    for (; row < end; row++, strip.from = strip.to) {
        prefetch_row(&strip, row + SCAN_TOKENS);
        const float *b = input(call, SCAN_B, row), *c = input(call, SCAN_C, row);
        for (int v = 0; v < VECTORS; v++) {
            Floats step = load_columns(&strip, SCAN_STEPS, row, v), sum = splat(0);
            Floats added = step * load_columns(&strip, SCAN_X, row, v);
            for (int i = 0, at = v * LANES; i < length; i++, at += STRIP) {
                Floats state = multiply_add(load(strip.from + at), exponential(step * load(rates + at)), added * b[i]);
                store(strip.to + at, state);
                sum = multiply_add(state, splat(c[i]), sum);
            }
            finish(&strip, row, v, sum, load_columns(&strip, SCAN_SKIPS, 0, v));
        }
    }
}

// Strips do not cross from one head to the next, unless each column is a head.
static int stretch_of(const Node *node) {
    return node->scan.by_column ? node->width : node->width / node->scan.head_count;
}

static int strip_count(const Node *node) {
    return node->width / stretch_of(node) * (int)divide_up(stretch_of(node), STRIP);
}

static void scan_items(const void *argument, int first, int end, int worker) {
    (void)worker;
    const Call *call = argument;
    const Node *node = call->node;
    const Scan scan = node->scan;
    const int stretch = stretch_of(node), per_stretch = (int)divide_up(stretch, STRIP), strips = strip_count(node);
    for (int item = first; item < end; item++) {
        const Span *span = &call->step->spans[item / strips];
        int index = item % strips, within = index % per_stretch * STRIP,
            column = index / per_stretch * stretch + within;
        size_t offset = (size_t)index * (scan.state_length + 1) * STRIP;
        Strip strip = {call,
                       column / (node->width / scan.head_count),
                       column,
                       (int)smaller(STRIP, stretch - within),
                       column / (node->width / scan.group_count) * scan.state_length,
                       span_state(span, node) + offset,
                       span_next_state(span, node) + offset};
        (scan.by_column ? scan_columns : scan_head)(strip, span->first_row, span->first_row + span->count);
    }
}

static size_t prepared_bytes(const Call *call) {
    return call->node->scan.by_column
               ? sizeof(float) * round_up(call->node->width, STRIP) * call->node->scan.state_length
               : 0;
}

// Lays each column's rates out as its state is. They are a constant, so they are ready.
static void prepare(const Call *call) {
    const size_t length = call->node->scan.state_length;
    float *rates = call->prepared;
    for (int column = 0; call->node->scan.by_column && column < call->node->width; column++)
        for (size_t i = 0; i < length; i++)
            rates[(column / STRIP * length + i) * STRIP + column % STRIP] =
                input(call, SCAN_RATES, 0)[column * length + i];
}

static void run(const Call *call) {
    pool_run(call->pool, scan_items, call, call->step->span_count * strip_count(call->node));
}

const Kernel ISA(scan) = {.prepared_bytes = prepared_bytes, .prepare = prepare, .run = run};
