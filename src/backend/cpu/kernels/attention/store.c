// Rounds keys and values to the cache's type, and writes them there.
#include "backend/cpu/kernels/attention/panel.h"
#include "backend/cpu/kernels/ops.h"

// One head of up to LANES tokens whose slots follow each other in a page.
typedef struct {
    const Call *call;
    int head, row, count;
    uint8_t *page;
    size_t slot;
} Run;

// Leaves the codes in place of a mixed panel, and returns their scale. As integers, a NaN is the largest of all.
static float encode(float *row, int width) {
    ISA(mix_panel)(row, width);
    Words magnitudes = {0};
    for (int i = 0; i < width; i += LANES)
        magnitudes = larger_words(magnitudes, load_words(row + i) & 0x7fffffff);
    unrolled_for (int distance = LANES / 2; distance >= 1; distance /= 2)
        magnitudes = larger_words(magnitudes, (Words)swap_lanes((Floats)magnitudes, distance));
    const float largest = ((Floats)magnitudes)[0], inverse = 127 / (largest + 1e-30f);
    for (int i = 0; i < width; i += LANES)
        store_words(row + i, (Words)(load(row + i) * inverse + ROUNDER) - (Words)splat(ROUNDER));
    return largest * (1.0f / 127);
}

// One panel of each token's key or value, as floats or as codes. It writes the codes' scales.
static void take_panel(Run run, StoredKind kind, int column, PanelRow *rows) {
    const Store *stored = &run.call->node->store;
    const HeadOffsets at = store_offsets(stored);
    const int size = kind == STORED_KEY ? stored->key_size : stored->value_size, width = panel_width(column, size);
    float *scales = (float *)(void *)(run.page + (kind == STORED_KEY ? at.key_scales : at.value_scales));
    for (int t = 0; t < run.count; t++) {
        const float *x = (float *)view_row(run.call->inputs[kind], run.row + t) + run.head * size + column;
        for (int i = 0; i < width; i += LANES) {
            prefetch(beyond(x + i, LANES * (intptr_t)run.call->inputs[kind].stride));
            store(rows[t] + i, keep_some(load(x + i), width - i));
        }
        if (stored->type == CACHE_Q8)
            scales[column + run.slot + t] = encode(rows[t], width);
    }
}

INLINE void narrow(size_t element, uint8_t *out, Words words) {
    if (element == 1)
        narrow_bytes(out, (Ints)words);
    else
        narrow_halves(out, (Floats)words);
}

// A whole run of keys is transposed in registers.
INLINE void write_keys(size_t element, Run run, PanelRow *rows, int width, uint8_t *out) {
    for (int first = 0; first < width; first += LANES, out += element * LANES * PAGE_TOKENS) {
        if (run.count == LANES && first + LANES <= width) {
            Words square[LANES];
            unrolled_for (int t = 0; t < LANES; t++)
                square[t] = load_words(rows[t] + first);
            transpose(square);
            unrolled_for (int i = 0; i < LANES; i++)
                narrow(element, out + element * i * PAGE_TOKENS, square[i]);
            continue;
        }
        for (int t = 0; t < run.count; t++) {
            uint8_t narrowed[LANES * sizeof(uint16_t)];
            narrow(element, narrowed, load_words(rows[t] + first));
            for (int i = 0; i < LANES && first + i < width; i++)
                memcpy(out + element * (i * PAGE_TOKENS + t), narrowed + element * i, element);
        }
    }
}

INLINE void write_run(size_t element, Run run) {
    const Store *stored = &run.call->node->store;
    _Alignas(ALIGNMENT) PanelRow rows[LANES];
    for (int column = 0; column < stored->key_size; column += PANEL_COLUMNS) {
        take_panel(run, STORED_KEY, column, rows);
        write_keys(element, run, rows, panel_width(column, stored->key_size),
                   run.page + element * ((size_t)column * PAGE_TOKENS + run.slot));
    }
    const size_t stride = store_value_stride(stored);
    uint8_t *values = run.page + store_offsets(stored).values + element * run.slot * stride;
    for (int column = 0; !stored->latent && column < stored->value_size; column += PANEL_COLUMNS) {
        take_panel(run, STORED_VALUE, column, rows);
        for (int t = 0; t < run.count; t++)
            for (int i = 0; i < panel_width(column, stored->value_size); i += LANES)
                narrow(element, values + element * (t * stride + column + i), load_words(rows[t] + i));
    }
}

static Run run_at(const Call *call, int head, int row, int end) {
    const Store *store = &call->node->store;
    const Place place = call->places[row];
    Run run = {call,
               head,
               row,
               1,
               store_head(call->step->cache, store, place_page(place, store, place.position), head),
               place.position % PAGE_TOKENS};
    while (row + run.count < end && (run.slot + run.count) % LANES && call->places[row + run.count].span == place.span)
        run.count++;
    return run;
}

// An item is one head of PAGE_TOKENS rows, whose keys share cache lines.
static void store_items(const void *argument, int first, int end, int worker) {
    (void)worker;
    const Call *call = argument;
    const Store *store = &call->node->store;
    const size_t share = store_offsets(store).end / PAGE_TOKENS;
    for (int item = first; item < end; item++) {
        int row = item / store->head_count * PAGE_TOKENS, end_row = (int)smaller(row + PAGE_TOKENS, call->row_count);
        for (Run run; row < end_row; row += run.count) {
            run = run_at(call, item % store->head_count, row, end_row);
            // The next head's turn comes when this one has been through its rows.
            prefetch_bytes(beyond(run.page, (intptr_t)((PAGE_TOKENS + run.slot) * share)), run.count * share);
            if (store->type == CACHE_Q8)
                write_run(sizeof(int8_t), run);
            else
                write_run(sizeof(uint16_t), run);
        }
    }
}

static void run(const Call *call) {
    if (call->node->store.image_size)
        return;
    pool_run(call->pool, store_items, call,
             call->node->store.head_count * (int)divide_up(call->row_count, PAGE_TOKENS));
}

const Kernel ISA(store) = {.run = run};
