// Rounds keys and values to f16, and writes them to the cache.
#include "backend/cpu/kernels/ops.h"

static void store_token(const Call *call, int head, int row) {
    const Store store = call->node->store;
    Place place = call->places[row];
    const Page *page = place_page(place, &store, place.position);
    size_t slot = place.position % PAGE_TOKENS;
    const float *key = (float *)view_row(call->inputs[0], row) + head * store.key_size;
    uint16_t *keys = store_keys(call->step->cache, &store, page, head) + slot;
    for (int first = 0; first < store.key_size; first += LANES) {
        uint16_t halves[LANES];
        narrow_halves(halves, load(key + first));
        unrolled_for (int i = 0; i < LANES; i++)
            if (first + i < store.key_size)
                keys[(size_t)(first + i) * PAGE_TOKENS] = halves[i];
    }
    const float *value = (float *)view_row(call->inputs[1], row) + head * store.value_size;
    uint16_t *values = store_values(call->step->cache, &store, page, head) + slot * store_value_stride(&store);
    for (int i = 0; i < store.value_size; i += LANES)
        narrow_halves(values + i, keep_some(load(value + i), store.value_size - i));
    // The next head's turn comes when this one has been through its rows.
    size_t share = store_head_bytes(&store) / PAGE_TOKENS;
    prefetch_bytes(beyond(keys - slot, (intptr_t)((PAGE_TOKENS + slot) * share)), share);
    prefetch_bytes(key + store.key_size, store.key_size * sizeof(float));
    prefetch_bytes(value + store.value_size, store.value_size * sizeof(float));
}

// An item is one head of PAGE_TOKENS rows, whose keys share cache lines.
static void store_items(const void *argument, int first, int end, int worker) {
    (void)worker;
    const Call *call = argument;
    int heads = call->node->store.head_count;
    for (int item = first; item < end; item++)
        for (int row = item / heads * PAGE_TOKENS, i = 0; i < PAGE_TOKENS && row < call->row_count; i++, row++)
            store_token(call, item % heads, row);
}

static void run(const Call *call) {
    if (call->node->store.image_size)
        return;
    pool_run(call->pool, store_items, call,
             call->node->store.head_count * (int)divide_up(call->row_count, PAGE_TOKENS));
}

const Kernel ISA(store) = {.run = run};
