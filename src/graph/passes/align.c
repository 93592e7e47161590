// Gives rows their storage, and leaves their logical widths alone. A row is whatever an op treats as one, so combined
// axes are padded once. A vector's slack follows it, so that a full-width access at its end stays inside.
#include "graph/passes/rewrite.h"

enum { NARROWEST_VECTOR = 32, CACHE_LINE = 64 };

static size_t row_bytes(const Node *node, const GraphTarget *target) {
    int64_t bytes =
        node->quantised ? node->width / QUANTISED_GROUP * QUANTISED_GROUP_BYTES : node->width * (int)sizeof(float);
    int64_t vector = larger(NARROWEST_VECTOR, target ? target->vector_bytes : 0);
    if (node->memory == MEMORY_SCRATCH)
        return round_up(bytes, vector) + vector;
    // An odd number of cache lines, so that a column's elements spread over the cache's sets.
    return (round_up(bytes, CACHE_LINE) + CACHE_LINE) | CACHE_LINE;
}

// Lays out the scratch of the tile that ends here.
static void place_tile(Rewrite *rewrite, Value last) {
    Value first = last;
    while (first > 1 && graph_node(rewrite->to, first - 1)->joins_next)
        first--;
    size_t bytes = 0;
    for (Node *node = rewrite_edit(rewrite, first); node <= rewrite_edit(rewrite, last); node++) {
        node->scratch_offset = bytes;
        bytes += node->memory == MEMORY_SCRATCH ? node->row_bytes : 0;
    }
    for (Value value = first; value <= last; value++)
        rewrite_edit(rewrite, value)->tile_bytes = bytes;
}

static Value visit(Rewrite *rewrite, Value value) {
    Node node = rewrite_node(rewrite, value);
    if (!node_is_tensor(&node) || node.memory == MEMORY_SCRATCH)
        node.row_bytes = row_bytes(&node, rewrite->to->target);
    Value added = rewrite_add(rewrite, node);
    if (added && !node.joins_next)
        place_tile(rewrite, added);
    return added;
}

const Pass pass_align = {"align", NULL, visit};
