#include "graph/store.h"

#include <stdlib.h>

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
