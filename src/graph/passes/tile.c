// Joins neighbouring ops that work a row at a time into a tile, which a worker takes each row through. A value that
// nothing outside its tile reads then needs only one row, in that worker's scratch.
#include "graph/passes/rewrite.h"
#include "graph/scalar.h"

static bool works_by_row(const Node *node) {
    if (node_is_tensor(node))
        return node->op == OP_MAP && !node->constant && descriptor_count(&node->tensor) > 0;
    return node->rows != ROWS_ONE && (op_is_elementwise(node->op) || node->op == OP_NORM || node->op == OP_BLEND ||
                                      node->op == OP_ROPE || node->op == OP_QUANTISE);
}

static bool computes_nothing(const Node *node) {
    return node->op == OP_CONSTANT || node->op == OP_ARGUMENT || node->op == OP_RESULT || node->constant;
}

typedef struct {
    Value members[MAX_TILE_NODES];
    int count;
    int span; // The row that a tensor's norm or softmax insists on, or 0.
} Members;

static int fixed_span(const Node *node) {
    return node->op == OP_MAP && map_has_fixed_rows(&node->map) ? node->map.span : 0;
}

static bool fits(const Members *tile, const Node *first, const Node *node) {
    return works_by_row(node) && node->rows == first->rows && descriptor_same_sizes(&node->tensor, &first->tensor) &&
           (!tile->span || !fixed_span(node) || fixed_span(node) == tile->span);
}

static Members gather(const Graph *graph, Value first) {
    Members tile = {0};
    for (Value value = first; value <= graph_size(graph) && tile.count < MAX_TILE_NODES; value++) {
        const Node *node = graph_node(graph, value);
        if (computes_nothing(node))
            continue;
        if (!fits(&tile, graph_node(graph, first), node))
            break;
        tile.members[tile.count++] = value;
        tile.span = tile.span ? tile.span : fixed_span(node);
    }
    return tile;
}

// Scratch holds floats, so a narrower tensor is still stored, and rounded.
static bool stays_inside(const Rewrite *rewrite, const Members *tile, Value value) {
    const Node *node = graph_node(rewrite->from, value);
    int uses = 0;
    for (int member = 0; member < tile->count; member++)
        for (int i = 0; i < MAX_INPUTS; i++)
            uses += graph_node(rewrite->from, tile->members[member])->inputs[i] == value;
    return uses == rewrite->uses[value] && !node->quantised && (node->op != OP_MAP || node->tensor.type == INLAY_F32);
}

static Value visit(Rewrite *rewrite, Value first) {
    if (!works_by_row(graph_node(rewrite->from, first)))
        return rewrite_copy(rewrite, first);
    Members tile = gather(rewrite->from, first);
    for (Value value = first, last = tile.members[tile.count - 1]; value <= last; value++) {
        Node node = rewrite_node(rewrite, value);
        node.joins_next = value < last;
        if (works_by_row(&node) && stays_inside(rewrite, &tile, value))
            node.memory = MEMORY_SCRATCH;
        if (works_by_row(&node) && tile.span)
            node.map.span = tile.span;
        rewrite->map[value] = rewrite_add(rewrite, node);
    }
    return rewrite->map[first];
}

const Pass pass_tile = {"tile", NULL, visit};
