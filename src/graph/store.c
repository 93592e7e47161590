#include "graph/store.h"

#include <math.h>
#include <stdlib.h>

#include "tensor/half.h"

CacheLayout cache_layout_measure(const Graph *graph, size_t *offsets) {
    CacheLayout layout = {offsets, .state_bytes = graph->state_size * sizeof(float)};
    for (Value value = 1; value <= graph_size(graph); value++) {
        const Node *node = graph_node(graph, value);
        if (node->op != OP_STORE)
            continue;
        size_t *bytes = &layout.part_bytes[store_retention(&node->store)];
        if (offsets)
            offsets[node->store.index] = *bytes;
        *bytes += store_page_bytes(&node->store);
        layout.window = (int)larger(layout.window, node->store.window);
    }
    return layout;
}

bool cache_layout_make(CacheLayout *layout, const Graph *graph, Error *error) {
    *layout = cache_layout_measure(graph, calloc(graph->store_count + 1, sizeof(size_t)));
    return layout->offsets || fail_memory(error);
}

void cache_layout_free(CacheLayout *layout) {
    free(layout->offsets);
    *layout = (CacheLayout){0};
}

void cache_type_set(Graph *graph, CacheType type) {
    Node *nodes = BUFFER_ITEMS(&graph->nodes, Node);
    for (Node *node = nodes; node < nodes + graph_size(graph); node++)
        if (node->op == OP_STORE)
            node->store.type = type;
}

// Where one token's key or value lies within a head, in bytes.
typedef struct {
    size_t first, step, scales;
    int size;
} Columns;

static Columns columns_of(const Store *store, int slot, StoredKind kind) {
    const HeadOffsets at = store_offsets(store);
    const size_t element = store_element_bytes(store), scale = slot * sizeof(float);
    if (kind == STORED_VALUE && !store->latent)
        return (Columns){at.values + element * slot * store_value_stride(store), element, at.value_scales + scale,
                         store->value_size};
    return (Columns){element * slot, element * PAGE_TOKENS, at.key_scales + scale,
                     kind == STORED_KEY ? store->key_size : store_value_columns(store)};
}

static void mix(float *x, int width) {
    for (int distance = 1; distance < panel_mixed_run(width); distance *= 2) {
        for (int i = 0; i < width; i++) {
            if (i & distance)
                continue;
            float sum = x[i] + x[i + distance];
            x[i + distance] = x[i] - x[i + distance];
            x[i] = sum;
        }
    }
}

// Returns the scale, which a NaN reaches.
static float write_codes(const float *floats, int width, int8_t *codes, size_t step) {
    float mixed[PANEL_COLUMNS], largest = 0;
    memcpy(mixed, floats, width * sizeof(float));
    mix(mixed, width);
    for (int i = 0; i < width; i++)
        largest = isnan(mixed[i]) || fabsf(mixed[i]) > largest ? fabsf(mixed[i]) : largest;
    const float inverse = 127 / (largest + 1e-30f);
    for (int i = 0; i < width; i++)
        codes[i * step] = (int8_t)(isfinite(largest) ? lrintf(mixed[i] * inverse) : 0);
    return largest * (1.0f / 127);
}

void store_write(const Store *store, uint8_t *head, int slot, StoredKind kind, const float *floats) {
    const Columns at = columns_of(store, slot, kind);
    if (kind == STORED_VALUE && store->latent)
        return;
    for (int i = 0; store->type == CACHE_F16 && i < at.size; i++)
        *(uint16_t *)(void *)(head + at.first + i * at.step) = f16_from_float(floats[i]);
    for (int i = 0; store->type == CACHE_Q8 && i < at.size; i += PANEL_COLUMNS)
        ((float *)(void *)(head + at.scales))[i / PANEL_COLUMNS * PAGE_TOKENS] =
            write_codes(floats + i, panel_width(i, at.size), (int8_t *)head + at.first + i * at.step, at.step);
}

static void read_codes(const int8_t *codes, size_t step, float scale, int width, float *floats) {
    for (int i = 0; i < width; i++)
        floats[i] = codes[i * step];
    mix(floats, width);
    for (int i = 0; i < width; i++)
        floats[i] *= scale / (float)panel_mixed_run(width);
}

void store_read(const Store *store, const uint8_t *head, int slot, StoredKind kind, float *floats) {
    const Columns at = columns_of(store, slot, kind);
    for (int i = 0; store->type == CACHE_F16 && i < at.size; i++)
        floats[i] = f16_to_float(*(const uint16_t *)(const void *)(head + at.first + i * at.step));
    for (int i = 0; store->type == CACHE_Q8 && i < at.size; i += PANEL_COLUMNS)
        read_codes((const int8_t *)head + at.first + i * at.step, at.step,
                   ((const float *)(const void *)(head + at.scales))[i / PANEL_COLUMNS * PAGE_TOKENS],
                   panel_width(i, at.size), floats + i);
}
