#include "graph/store.h"

#include <stdlib.h>

bool cache_layout_make(CacheLayout *layout, const Graph *graph, Error *error) {
    *layout = (CacheLayout){.offsets = calloc(graph->store_count + 1, sizeof(size_t))};
    if (!layout->offsets)
        return fail_memory(error);
    for (Value value = 1; value <= graph_size(graph); value++) {
        const Node *node = graph_node(graph, value);
        if (node->op != OP_STORE)
            continue;
        layout->offsets[node->store.index] = layout->page_bytes;
        layout->page_bytes += store_page_bytes(&node->store);
    }
    return true;
}

void cache_layout_free(CacheLayout *layout) {
    free(layout->offsets);
    *layout = (CacheLayout){0};
}
