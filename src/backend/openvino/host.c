#include "backend/openvino/host.h"

#include <stdlib.h>

#include "backend/cpu/cpu.h"
#include "backend/openvino/spans.h"

typedef struct {
    HostPart *host;
    const Plan *plan;
    const Part *part;
    Value *map; // From the plan's values to the part's.
    Error *error;
} Copying;

static int value_count(const Buffer *list) {
    return (int)BUFFER_COUNT(list, Value);
}

static Value value_at(const Buffer *list, int index) {
    return BUFFER_ITEMS(list, Value)[index];
}

static int total_width(const Graph *graph, const Buffer *list) {
    int64_t width = 0;
    for (int i = 0; i < value_count(list); i++)
        width += graph_node(graph, value_at(list, i))->width;
    return (int)smaller(width, MAX_WIDTH + 1);
}

// Marks the values that the part needs, and lists those that cross its edges.
static void survey(Copying *copying) {
    const Graph *graph = &copying->plan->graph;
    HostPart *host = copying->host;
    for (Value value = copying->part->end - 1; value >= 1; value--) {
        const Node *node = graph_node(graph, value);
        bool is_own = value >= copying->part->first && !plan_is_borrowed(copying->plan, value);
        if (!is_own && !copying->map[value])
            continue;
        copying->map[value] = value;
        if (part_imports(copying->plan, copying->part, value)) {
            buffer_append(&host->imports, &value, sizeof value);
            if (!node_is_tensor(node) && node->rows != host->rows)
                error_set(copying->error, "the CPU backend cannot take over an op whose inputs have other rows");
            continue;
        }
        if (is_own && !node->updates && part_exports(copying->plan, copying->part, value))
            buffer_append(&host->exports, &value, sizeof value);
        host->state_offset = node->state_size ? node->state_offset : host->state_offset;
        for (int i = 0; i < MAX_INPUTS; i++)
            copying->map[node->inputs[i]] = node->inputs[i];
    }
}

static Value add_node(Copying *copying, Node node) {
    return graph_add(&copying->host->graph, node, copying->error);
}

static void add_imports(Copying *copying) {
    const Graph *graph = &copying->plan->graph;
    const Buffer *imports = &copying->host->imports;
    Value all = NO_VALUE;
    if (!graph->argument_count && imports->length)
        all = add_node(copying, (Node){OP_INPUT, .input_width = total_width(graph, imports)});
    for (int i = 0, column = 0; i < value_count(imports); i++) {
        const Node *node = graph_node(graph, value_at(imports, i));
        copying->map[value_at(imports, i)] =
            add_node(copying, graph->argument_count ? (Node){OP_ARGUMENT, .argument = i, .tensor = node->tensor}
                                                    : (Node){OP_SLICE, {all}, .slice = {column, node->width}});
        column += node->width;
    }
}

static void add_own(Copying *copying) {
    for (Value value = 1; value < copying->part->end; value++) {
        if (!copying->map[value] || part_imports(copying->plan, copying->part, value))
            continue;
        Node node = *graph_node(&copying->plan->graph, value);
        for (int i = 0; i < MAX_INPUTS; i++)
            node.inputs[i] = copying->map[node.inputs[i]];
        node.memory = MEMORY_MAIN;
        copying->map[value] = add_node(copying, node);
        if (node.op == OP_STORE)
            buffer_append(&copying->host->stores, &value, sizeof value);
    }
}

static void add_exports(Copying *copying) {
    HostPart *host = copying->host;
    Value all = NO_VALUE;
    for (int i = 0; i < value_count(&host->exports); i++) {
        const Node *node = graph_node(&copying->plan->graph, value_at(&host->exports, i));
        Value own = copying->map[value_at(&host->exports, i)];
        if (node_is_tensor(node))
            add_node(copying, (Node){OP_RESULT, {own}, .argument = host->graph.argument_count, .tensor = node->tensor});
        else
            all = all ? add_node(copying, (Node){OP_JOIN, {all, own}, .slots = 1}) : own;
    }
    if (!copying->plan->graph.argument_count)
        host->graph.output = add_node(copying, (Node){OP_WANTED, .inputs = {all}});
}

bool host_open(HostPart *host, const Plan *plan, const Part *part, Pool *pool, Error *error) {
    Copying copying = {host, plan, part, calloc(part->end, sizeof(Value)), error};
    if (!copying.map)
        return fail_memory(error);
    host->rows = graph_node(&plan->graph, part->first)->rows;
    survey(&copying);
    add_imports(&copying);
    add_own(&copying);
    add_exports(&copying);
    free(copying.map);
    if (host->imports.failed || host->exports.failed || host->stores.failed)
        return fail_memory(error);
    if (!failed(error))
        host->backend =
            pool ? cpu_open_on(pool, &host->graph, error) : cpu_open(NULL, &host->graph, plan->device.threads, error);
    return host->backend != NULL;
}

void host_close(HostPart *host) {
    if (host->backend)
        host->backend->close(host->backend);
    graph_free(&host->graph);
    buffer_free(&host->imports);
    buffer_free(&host->exports);
    buffer_free(&host->stores);
}

// Between the values' own buffers and rows in which they lie side by side.
static void exchange(const Graph *graph, const Buffer *list, float *const *values, float *joined, int rows,
                     bool joins) {
    for (int row = 0; row < rows; row++) {
        for (int i = 0; i < value_count(list); i++) {
            size_t width = graph_node(graph, value_at(list, i))->width;
            float *own = values[value_at(list, i)] + row * width;
            memcpy(joins ? joined : own, joins ? own : joined, width * sizeof *own);
            joined += width;
        }
    }
}

// The part's tokens are the rows that it works on, and all of them are wanted.
static void add_spans(const HostPart *host, const Step *step, Step *own, Span rows, int input_width, int output_width) {
    for (const Span *given = step->spans; given < step->spans + step->span_count; given++) {
        Span span = host->rows == ROWS_WANTED ? span_part(given, span_first_wanted(given), given->wanted) : *given;
        span.wanted = span.count;
        span.ahead = 0;
        span.inputs = rows.inputs + (size_t)own->row_counts[ROWS_TOKENS] * input_width;
        span.output = rows.output + (size_t)own->row_counts[ROWS_TOKENS] * output_width;
        if (host->graph.state_size) {
            span.state += host->state_offset;
            span.next_state += host->state_offset;
        }
        if (span.count)
            step_add(own, span);
    }
}

bool host_run(const HostPart *host, const Plan *plan, const Step *step, Step *own, float *const *values, Error *error) {
    const Graph *graph = &plan->graph;
    int rows = step->row_counts[host->rows], inputs = total_width(graph, &host->imports),
        outputs = total_width(graph, &host->exports);
    CacheLayout layout = *step->cache;
    layout.offsets = calloc(value_count(&host->stores) + 1, sizeof *layout.offsets);
    float *joined = malloc(((size_t)rows * (inputs + outputs) + 1) * sizeof *joined);
    bool done = (layout.offsets && joined) ? step_reserve(own, rows, error) : fail_memory(error);
    if (done && rows) {
        for (int i = 0; i < value_count(&host->stores); i++)
            layout.offsets[i] = step->cache->offsets[graph_node(graph, value_at(&host->stores, i))->store.index];
        float *results = joined + (size_t)rows * inputs;
        exchange(graph, &host->imports, values, joined, rows, true);
        step_begin(own, &layout, step->cancel);
        add_spans(host, step, own, (Span){.inputs = joined, .output = results}, inputs, outputs);
        if ((done = host->backend->run(host->backend, own, error)))
            exchange(graph, &host->exports, values, results, rows, false);
    }
    free(layout.offsets);
    free(joined);
    return done;
}
