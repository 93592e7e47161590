#include "backend/reference/tensors.h"

#include <stdlib.h>

#include "backend/reference/convolution.h"
#include "backend/reference/map.h"
#include "graph/passes/passes.h"
#include "tensor/reorder.h"

static TensorOp *const ops[OP_COUNT] = {
    [OP_GEMM] = reference_gemm,
    [OP_RNN] = reference_rnn,
    [OP_PAD] = reference_pad,
    [OP_MAP] = reference_map,
    [OP_CONVOLUTION] = reference_convolution,
    [OP_WINDOW_POOL] = reference_window_pool,
};

typedef struct {
    Backend backend;
    Graph graph;
    Arena arena;
} Reference;

// Row-major f32 holds every type but s32, which is read as it is.
static Descriptor widened(const Descriptor *tensor) {
    Descriptor plain = descriptor_plain(tensor);
    plain.type = tensor->type == INLAY_S32 ? INLAY_S32 : INLAY_F32;
    return plain;
}

static double *read_tensor(const Descriptor *tensor, const void *data, Arena *arena) {
    Descriptor plain = widened(tensor);
    double *values = ARENA_NEW(arena, double, descriptor_count(tensor) + 1);
    float *words = ARENA_NEW(arena, float, descriptor_count(tensor) + 1);
    if (!values || !words)
        return NULL;
    reorder_all(&(Reordering){tensor, &plain, .source = data, .destination = words});
    for (int64_t i = 0; i < descriptor_count(tensor); i++)
        values[i] = element_read(plain.type, words, i);
    return values;
}

static bool write_tensor(const Descriptor *tensor, void *data, const double *values, Arena *arena) {
    Descriptor plain = descriptor_plain(tensor);
    float *words = ARENA_NEW(arena, float, descriptor_count(tensor));
    if (!words)
        return false;
    for (int64_t i = 0; i < descriptor_count(tensor); i++)
        element_write(plain.type, words, i, values[i]);
    reorder_all(&(Reordering){&plain, tensor, .source = words, .destination = data});
    return true;
}

static bool evaluate(const Graph *graph, const Node *node, void *const *buffers, void *result, Arena *arena) {
    Operands operands = {graph, node, .out = ARENA_NEW(arena, double, descriptor_count(&node->tensor))};
    for (int i = 0; i < MAX_INPUTS; i++) {
        if (!node->inputs[i])
            continue;
        operands.tensors[i] = input_tensor(graph, node, i);
        if (!(operands.in[i] = read_tensor(operands.tensors[i], buffers[node->inputs[i]], arena)))
            return false;
    }
    return operands.out && ops[node->op](&operands) && write_tensor(&node->tensor, result, operands.out, arena);
}

static bool compute(const Graph *graph, const Node *node, void *const *buffers, void *result) {
    if (node->op == OP_REORDER) {
        reorder_all(&(Reordering){input_tensor(graph, node, 0), &node->tensor,
                                  node->inputs[1] ? input_tensor(graph, node, 1) : NULL, buffers[node->inputs[0]],
                                  result, buffers[node->inputs[1]], node->rounding});
        return true;
    }
    if (!ops[node->op] || descriptor_count(&node->tensor) == 0)
        return true;
    Arena arena = {0};
    bool done = evaluate(graph, node, buffers, result, &arena);
    arena_free(&arena);
    return done;
}

static bool run_in(const Graph *graph, const inlay_buffer *arguments, void **buffers, Arena *arena) {
    for (Value value = 1; value <= graph_size(graph); value++) {
        const Node *node = graph_node(graph, value);
        if (node->op == OP_ARGUMENT || node->op == OP_RESULT)
            buffers[node->op == OP_RESULT ? node->inputs[0] : value] = arguments[node->argument].data;
    }
    for (Value value = 1; value <= graph_size(graph); value++) {
        const Node *node = graph_node(graph, value);
        if (node->op == OP_ARGUMENT || node->op == OP_RESULT)
            continue;
        if (node->op == OP_DATA || node_shared_input(node))
            buffers[value] = node->op == OP_DATA ? (void *)node->data : buffers[node_shared_input(node)];
        else if (!buffers[value] && !(buffers[value] = arena_allocate(arena, descriptor_bytes(&node->tensor) + 1, 1)))
            return false;
        if (!compute(graph, node, buffers, buffers[value]))
            return false;
    }
    return true;
}

static bool run(const Backend *backend, const inlay_buffer *arguments, Error *error) {
    Arena arena = {0};
    void **buffers = ARENA_NEW(&arena, void *, graph_size(backend->graph) + 1);
    bool done = buffers && run_in(backend->graph, arguments, buffers, &arena);
    arena_free(&arena);
    return done || fail_memory(error);
}

static bool copy_constants(Reference *reference, Error *error) {
    for (int i = 0; i < graph_size(&reference->graph); i++) {
        Node *node = &BUFFER_ITEMS(&reference->graph.nodes, Node)[i];
        if (node->op == OP_DATA &&
            !(node->data = arena_copy(&reference->arena, (Text){node->data, descriptor_bytes(&node->tensor)})))
            return fail_memory(error);
    }
    return true;
}

static void close_reference(Backend *backend) {
    Reference *reference = (Reference *)backend;
    graph_free(&reference->graph);
    arena_free(&reference->arena);
    free(reference);
}

Backend *reference_open_tensors(const Graph *graph, Error *error) {
    Reference *reference = calloc(1, sizeof *reference);
    if (!reference) {
        fail_memory(error);
        return NULL;
    }
    reference->backend =
        (Backend){"reference", 1, .close = close_reference, .run_tensors = run, .graph = &reference->graph};
    if (pass_run(&pass_layout, graph, &reference->graph, &reference->arena, error) && copy_constants(reference, error))
        return &reference->backend;
    close_reference(&reference->backend);
    return NULL;
}
