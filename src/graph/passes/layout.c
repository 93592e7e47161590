// Gives every op its inputs in the form that it wants. An argument that is still open takes that layout; any other
// value is converted, once for all who want it so: a tensor by a reorder, and a model's rows to groups of int8.
#include "graph/passes/rewrite.h"

// Marks the values that are results.
static void mark_results(Rewrite *rewrite) {
    for (Value value = 1; value <= graph_size(rewrite->from); value++)
        if (graph_node(rewrite->from, value)->op == OP_RESULT)
            rewrite->marks[graph_node(rewrite->from, value)->inputs[0]] = true;
}

// The layout that the value's first result has, so that the op may write straight into it.
static const Descriptor *hoped_for(const Rewrite *rewrite, Value value) {
    const Node *own = graph_node(rewrite->from, value);
    if (descriptor_is_placed(&own->tensor) || !rewrite->marks[value])
        return &own->tensor;
    const Node *later = own;
    while (later->op != OP_RESULT || later->inputs[0] != value)
        later++;
    return &later->tensor;
}

static void settle(Descriptor *tensor) {
    if (tensor->layout == INLAY_LAYOUT_ANY)
        *tensor = descriptor_plain(tensor);
}

static void choose(const Graph *graph, const Node *node, Layouts *layouts) {
    if (node->op == OP_RESULT) {
        if (!descriptor_is_placed(&layouts->output))
            layouts->output = layouts->inputs[0];
        layouts->inputs[0] = layouts->output;
    } else if (node->op == OP_REORDER) {
        if (node->inputs[1] && !descriptor_is_strided(&layouts->inputs[1]))
            layouts->inputs[1].layout = INLAY_LAYOUT_ANY;
    } else if (node->op == OP_VIEW) {
        layouts->inputs[0].layout = INLAY_LAYOUT_ANY;
    } else if (node->op != OP_DATA && !(graph->target && graph->target->choose(graph, node, layouts))) {
        for (int i = 0; i < MAX_INPUTS; i++)
            if (i != node->updates - 1)
                layouts->inputs[i].layout = INLAY_LAYOUT_ANY;
        layouts->output.layout = INLAY_LAYOUT_ANY;
    }
}

// Only a value with other users may have been converted already.
static Value converted(Rewrite *rewrite, Node conversion, bool is_shared) {
    const Value value = conversion.inputs[0];
    for (Value later = value + 1; is_shared && later <= graph_size(rewrite->to); later++) {
        const Node *other = graph_node(rewrite->to, later);
        if (other->op == conversion.op && other->inputs[0] == value && !other->inputs[1] &&
            descriptor_equal(&other->tensor, &conversion.tensor))
            return later;
    }
    return rewrite_add(rewrite, conversion);
}

// Quantised weights meet int8, and float weights never do.
static bool wants_groups(const Node *node) {
    return (node->op == OP_MATMUL && matmul_is_quantised(node)) ||
           (node->op == OP_ROUTED && format_is_quantised(node->routed.stacks[0]->weight->format));
}

static Value in_layout(Rewrite *rewrite, Value value, const Descriptor *wanted, bool is_shared) {
    Node *node = rewrite_edit(rewrite, value);
    if (!descriptor_is_placed(wanted))
        return fail(rewrite->error, "%s overflows once it is padded", descriptor_text(&node->tensor).text);
    if (node->tensor.layout == INLAY_LAYOUT_ANY)
        node->tensor = *wanted;
    return descriptor_equal(&node->tensor, wanted)
               ? value
               : converted(rewrite, (Node){OP_REORDER, {value}, .tensor = *wanted}, is_shared);
}

// A result's value is computed in the caller's buffer, so it must have no other home.
static Value for_result(Rewrite *rewrite, Value value, const Node *result) {
    const Node *node = graph_node(rewrite->to, value);
    if (node->op == OP_ARGUMENT || node->constant || node->memory != MEMORY_MAIN || node_shared_input(node))
        return rewrite_add(rewrite, (Node){OP_REORDER, {value}, .memory = MEMORY_CALLER, .tensor = result->tensor});
    rewrite_edit(rewrite, value)->memory = MEMORY_CALLER;
    return value;
}

static Value visit(Rewrite *rewrite, Value value) {
    Node node = rewrite_node(rewrite, value);
    if (wants_groups(&node))
        node.inputs[0] =
            converted(rewrite, (Node){OP_QUANTISE, .inputs = {node.inputs[0]}}, !rewrite_owns_input(rewrite, value, 0));
    if (!node_is_tensor(&node) || node.op == OP_ARGUMENT) {
        if (node.op == OP_ARGUMENT && !rewrite->uses[value])
            settle(&node.tensor);
        return rewrite_add(rewrite, node);
    }
    Layouts layouts;
    layouts.output = *hoped_for(rewrite, value);
    for (int i = 0; i < MAX_INPUTS; i++)
        if (node.inputs[i])
            layouts.inputs[i] = *input_tensor(rewrite->to, &node, i);
    choose(rewrite->to, &node, &layouts);
    for (int i = 0; i < MAX_INPUTS && !failed(rewrite->error); i++) {
        if (!node.inputs[i])
            continue;
        settle(&layouts.inputs[i]);
        Value input = in_layout(rewrite, node.inputs[i], &layouts.inputs[i], !rewrite_owns_input(rewrite, value, i));
        if (i == node.updates - 1 && input != node.inputs[i])
            error_set(rewrite->error, "what is updated in place must be %s", descriptor_text(&layouts.inputs[i]).text);
        node.inputs[i] = input;
    }
    node.tensor = node.updates ? layouts.inputs[node.updates - 1] : layouts.output;
    settle(&node.tensor);
    if (node.op == OP_RESULT && !failed(rewrite->error))
        node.inputs[0] = for_result(rewrite, node.inputs[0], &node);
    return rewrite_add(rewrite, node);
}

const Pass pass_layout = {"layout", mark_results, visit};
