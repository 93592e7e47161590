#include "graph/ops/rules.h"

bool route_shape(const Graph *graph, Node *node, Error *error) {
    const Route *route = &node->route;
    int count = node->width, open = count;
    for (int i = 1; i <= 2; i++)
        if (node->inputs[i] &&
            !expect_width(i == 1 ? "the bias" : "the gain", input_width(graph, node, i), count, error))
            return false;
    if (route->group_count) {
        if (!expect_parts("the group count", count, route->group_count, error))
            return false;
        int size = count / route->group_count;
        if (route->open_groups < 1 || route->open_groups > route->group_count || route->leaders < 1 ||
            route->leaders > smaller(size, 2))
            return fail(error, "cannot choose %d of %d groups of %d experts", route->open_groups, route->group_count,
                        size);
        open = route->open_groups * size;
    }
    if (count > MAX_EXPERTS || route->chosen < 1 || route->chosen > smaller(open, MAX_CHOSEN))
        return fail(error, "cannot choose %d of %d experts (the limits are %d and %d)", route->chosen, open, MAX_CHOSEN,
                    MAX_EXPERTS);
    node->width = 2 * route->chosen;
    return true;
}

static bool check_stack(const Projection *stack, int count, const Weight *first, Error *error) {
    for (const Projection *projection = stack; projection < stack + count; projection++) {
        const Weight *weight = projection->weight;
        if (!check_projection(projection, first->columns, error) ||
            !expect_width("an output", weight->rows, first->rows, error))
            return false;
        if (format_is_quantised(weight->format) != format_is_quantised(first->format))
            return fail(error, "%s and %s must be both quantised or both floats", first->name, weight->name);
    }
    return true;
}

// A pass may put OP_WANTED between a route and its user.
static const Node *route_behind(const Graph *graph, const Node *node) {
    const Node *input = graph_input(graph, node, 1);
    input = input->op == OP_WANTED ? graph_input(graph, input, 0) : input;
    return input->op == OP_ROUTE ? input : NULL;
}

bool routed_shape(const Graph *graph, Node *node, Error *error) {
    Routed *routed = &node->routed;
    if (routed->count < 1 || routed->count > MAX_EXPERTS)
        return fail(error, "%d matrices are outside 1 to %d", routed->count, MAX_EXPERTS);
    const Node *route = node->inputs[1] ? route_behind(graph, node) : NULL;
    if (node->inputs[1] && (!route || input_width(graph, route, 0) != routed->count))
        return fail(error, "needs a route among %d experts", routed->count);
    routed->slots = route ? route->route.chosen : routed->count;
    const Weight *first = routed->stacks[0]->weight;
    for (int i = 0; i < routed_stack_count(routed); i++)
        if (!check_stack(routed->stacks[i], routed->count, first, error))
            return false;
    if (node->width != first->columns && node->width != (int64_t)routed->slots * first->columns)
        return fail(error, "the input is %d wide, expected %d once or %d times", node->width, first->columns,
                    routed->slots);
    node->width = (int)smaller((int64_t)routed->slots * first->rows, MAX_WIDTH + 1);
    return true;
}

bool mix_shape(const Graph *graph, Node *node, Error *error) {
    const Node *route = route_behind(graph, node);
    if (!route)
        return fail(error, "needs a route");
    if (!expect_parts("the number of chosen experts", node->width, route->route.chosen, error))
        return false;
    node->width /= route->route.chosen;
    return true;
}

bool join_shape(const Graph *graph, Node *node, Error *error) {
    int second = input_width(graph, node, 1);
    if (!expect_parts("the slot count", node->width, node->slots, error) ||
        !expect_parts("the slot count", second, node->slots, error))
        return false;
    node->width += second;
    return true;
}
