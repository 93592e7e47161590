// Runs a graph of tensors.
#include <pthread.h>
#include <stdlib.h>

#include "backend/openvino/backends.h"
#include "backend/openvino/compiled.h"
#include "backend/openvino/host.h"
#include "base/pool.h"

typedef struct {
    Backend backend;
    Plan plan;
    // By part.
    Compiled *compiled;
    HostPart *hosts;
    pthread_mutex_t lock; // Runs take turns with the requests, and with what follows.
    void **buffers;       // By Value.
    inlay_buffer *host_arguments;
} Runner;

static void *buffer_of(const Runner *runner, Value value) {
    const Node *node = graph_node(&runner->plan.graph, value);
    return node->updates ? buffer_of(runner, node_shared_input(node)) : runner->buffers[value];
}

static bool run_on_host(const Runner *runner, const HostPart *host, Error *error) {
    inlay_buffer *next = runner->host_arguments;
    const Buffer *const lists[] = {&host->imports, &host->exports};
    for (size_t list = 0; list < COUNT_OF(lists); list++) {
        for (size_t i = 0; i < BUFFER_COUNT(lists[list], Value); i++) {
            Value value = BUFFER_ITEMS(lists[list], Value)[i];
            *next++ = (inlay_buffer){buffer_of(runner, value),
                                     descriptor_bytes(&graph_node(&runner->plan.graph, value)->tensor)};
        }
    }
    bool done = host->backend->run_tensors(host->backend, runner->host_arguments, error);
    pool_rest(host->backend->pool);
    return done;
}

// A device gathers narrow elements as whole words, and so would read past the end of the caller's buffer.
static bool bind_input(const Runner *runner, Compiled *compiled, Binding *binding, Error *error) {
    const Descriptor *tensor = &graph_node(&runner->plan.graph, binding->port.value)->tensor;
    const void *data = buffer_of(runner, binding->port.value);
    if (type_bytes(tensor->type) < (int)sizeof(int32_t)) {
        if (!binding->room.length && !buffer_extend(&binding->room, descriptor_bytes(tensor) + sizeof(int32_t)))
            return fail_memory(error);
        data = memcpy(binding->room.data, data, descriptor_bytes(tensor));
    }
    return compiled_bind(compiled, binding, data, 0, error);
}

static bool run_on_device(const Runner *runner, Compiled *compiled, Error *error) {
    for (Binding *binding = compiled->bindings; binding < compiled->bindings + compiled->binding_count; binding++)
        if (!binding->port.is_output && !bind_input(runner, compiled, binding, error))
            return false;
    bool done = compiled_run(compiled, NULL, error);
    for (const Binding *binding = compiled->bindings; done && binding < compiled->bindings + compiled->binding_count;
         binding++)
        if (binding->port.is_output)
            memcpy(buffer_of(runner, binding->port.value), binding->data,
                   descriptor_bytes(&graph_node(&runner->plan.graph, binding->port.value)->tensor));
    return done;
}

static bool run(const Backend *backend, const inlay_buffer *arguments, Error *error) {
    Runner *runner = (Runner *)backend;
    const Plan *plan = &runner->plan;
    pthread_mutex_lock(&runner->lock);
    for (Value value = 1; value <= graph_size(&plan->graph); value++) {
        const Node *node = graph_node(&plan->graph, value);
        if (node->op == OP_ARGUMENT || node->op == OP_RESULT)
            runner->buffers[node->op == OP_RESULT ? node->inputs[0] : value] = arguments[node->argument].data;
    }
    bool done = true;
    for (int i = 0; done && i < plan->part_count; i++)
        done = plan->parts[i].on_host
                   ? run_on_host(runner, &runner->hosts[i], error)
                   : !runner->compiled[i].request || run_on_device(runner, &runner->compiled[i], error);
    pthread_mutex_unlock(&runner->lock);
    return done;
}

static void close_runner(Backend *backend) {
    Runner *runner = (Runner *)backend;
    for (int i = 0; runner->compiled && runner->hosts && i < runner->plan.part_count; i++) {
        compiled_close(&runner->compiled[i]);
        host_close(&runner->hosts[i]);
    }
    pthread_mutex_destroy(&runner->lock);
    plan_free(&runner->plan);
    free(runner);
}

// A part whose values nobody reads is not compiled.
static bool open_part(Runner *runner, int index, Error *error) {
    Plan *plan = &runner->plan;
    const Part *part = &plan->parts[index];
    bool is_read = false;
    for (Value value = part->first; value < part->end; value++) {
        const Node *node = graph_node(&plan->graph, value);
        is_read |= part_exports(plan, part, value);
        if (part_exports(plan, part, value) && node->memory != MEMORY_CALLER && !node->updates &&
            !(runner->buffers[value] = arena_allocate(&plan->arena, descriptor_bytes(&node->tensor) + 1, 1)))
            return fail_memory(error);
    }
    return part->on_host ? host_open(&runner->hosts[index], plan, part, NULL, error)
                         : !is_read || compiled_open(&runner->compiled[index], plan, part, any_sizes(), error);
}

static bool prepare(Runner *runner, Error *error) {
    Plan *plan = &runner->plan;
    runner->compiled = ARENA_NEW(&plan->arena, Compiled, plan->part_count + 1);
    runner->hosts = ARENA_NEW(&plan->arena, HostPart, plan->part_count + 1);
    runner->buffers = ARENA_NEW(&plan->arena, void *, graph_size(&plan->graph) + 1);
    runner->host_arguments = ARENA_NEW(&plan->arena, inlay_buffer, graph_size(&plan->graph));
    bool done = (runner->compiled && runner->hosts && runner->buffers && runner->host_arguments) || fail_memory(error);
    for (int i = 0; done && i < plan->part_count; i++)
        done = open_part(runner, i, error);
    return done;
}

Backend *openvino_open_tensors(Plan plan, Error *error) {
    Runner *runner = malloc(sizeof *runner);
    if (!runner) {
        plan_free(&plan);
        fail_memory(error);
        return NULL;
    }
    *runner = (Runner){{runner->plan.device.backend, plan.device.threads, .close = close_runner, .run_tensors = run,
                        .graph = &runner->plan.graph},
                       plan,
                       .lock = PTHREAD_MUTEX_INITIALIZER};
    if (prepare(runner, error))
        return &runner->backend;
    close_runner(&runner->backend);
    return NULL;
}
