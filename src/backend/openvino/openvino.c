#include "backend/openvino/openvino.h"

#include "backend/openvino/backends.h"
#include "graph/ops.h"

Backend *openvino_open(const char *name, const Graph *graph, int threads, Error *error) {
    Plan plan = {0};
    if (device_find(&plan.device, name, threads, error) && plan_make(&plan, graph, error))
        return (graph->argument_count ? openvino_open_tensors : openvino_open_model)(plan, error);
    plan_free(&plan);
    return NULL;
}

static void describe_ops(const Plan *plan, bool on_host, Buffer *out) {
    int counts[OP_COUNT] = {0};
    for (const Part *part = plan->parts; part < plan->parts + plan->part_count; part++)
        for (Value value = part->first; part->on_host == on_host && value < part->end; value++)
            counts[graph_node(&plan->graph, value)->op] += !plan_is_borrowed(plan, value);
    const char *comma = "";
    buffer_print(out, ",\"%s\":{", on_host ? "on_cpu" : "on_device");
    for (Op op = 0; op < OP_COUNT; op++) {
        if (counts[op]) {
            buffer_print(out, "%s\"%s\":%d", comma, op_rule(op)->name, counts[op]);
            comma = ",";
        }
    }
    buffer_print(out, "}");
}

bool openvino_describe(const char *name, const Graph *graph, Buffer *out, Error *error) {
    Plan plan = {0};
    if (device_find(&plan.device, name, 0, error) && plan_make(&plan, graph, error)) {
        buffer_print(out, "{\"device\":\"%s\",\"static_shapes\":%s,\"batches\":%s,\"parts\":%d", plan.device.name,
                     plan.device.is_static ? "true" : "false", plan.takes_batches ? "true" : "false", plan.part_count);
        describe_ops(&plan, false, out);
        describe_ops(&plan, true, out);
        buffer_print(out, "}");
    }
    plan_free(&plan);
    return !failed(error);
}

// The dump has a line for each node, and each part gets a heading among them.
static void show_parts(const Plan *plan, Buffer *out) {
    Buffer dump = {0};
    graph_dump(&plan->graph, &dump);
    out->failed |= dump.failed;
    const char *line = buffer_text(&dump).data;
    const Part *next = plan->parts;
    for (Value value = 1; *line; value++) {
        if (next < plan->parts + plan->part_count && value == (next == plan->parts ? 1 : next[-1].end))
            buffer_print(out, "on %s:\n", next++->on_host ? "cpu" : plan->device.backend);
        size_t length = strcspn(line, "\n");
        buffer_print(out, "%.*s\n", (int)length, line);
        line += length + (line[length] == '\n');
    }
    buffer_free(&dump);
}

bool openvino_show(const char *name, const Graph *graph, Buffer *out, Error *error) {
    Plan plan = {0};
    if (device_find(&plan.device, name, 0, error) && plan_make(&plan, graph, error))
        show_parts(&plan, out);
    plan_free(&plan);
    return !failed(error);
}
