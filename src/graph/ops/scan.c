#include "graph/ops/rules.h"

bool scan_shape(const Graph *graph, Node *node, Error *error) {
    Scan *scan = &node->scan;
    int heads = input_width(graph, node, SCAN_STEPS), elements = input_width(graph, node, SCAN_B);
    if (!expect_parts("the head count", node->width, heads, error) ||
        !expect_parts("the group count", heads, scan->group_count, error) ||
        !expect_parts("the group count", elements, scan->group_count, error))
        return false;
    if (scan->by_column && (heads != node->width || scan->group_count != 1 || elements > MAX_WIDTH / heads))
        return fail(error, "a scan by column needs a step for each, one group, and at most %d rates", MAX_WIDTH);
    if (graph_input(graph, node, SCAN_RATES)->rows != ROWS_ONE ||
        graph_input(graph, node, SCAN_SKIPS)->rows != ROWS_ONE)
        return fail(error, "the rates and skips must be constants");
    scan->head_count = heads;
    scan->state_length = elements / scan->group_count;
    int stretches = scan->by_column ? 1 : heads;
    node->state_size = stretches * round_up(node->width / stretches, SCAN_PADDING) * (scan->state_length + 1);
    return expect_width("C", input_width(graph, node, SCAN_C), elements, error) &&
           expect_width("the gate", input_width(graph, node, SCAN_GATE), node->width, error) &&
           expect_width("the rates", input_width(graph, node, SCAN_RATES), scan->by_column ? heads * elements : heads,
                        error) &&
           expect_width("the skips", input_width(graph, node, SCAN_SKIPS), heads, error);
}
