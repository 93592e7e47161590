// Compiling and running.
#include "backend/api/program.h"

#include <stdlib.h>

static void list_arguments(inlay_program *program) {
    const Graph *graph = program->backend->graph;
    for (Value value = 1; value <= graph_size(graph); value++) {
        const Node *node = graph_node(graph, value);
        const Descriptor *tensor = &node->tensor;
        if (node->op == OP_ARGUMENT || node->op == OP_RESULT)
            program->arguments[node->argument] = (Argument){tensor, tensor->offset * type_bytes(tensor->type),
                                                            descriptor_bytes(tensor), node->op == OP_RESULT};
        if (node->updates)
            program->arguments[graph_input(graph, node, node->updates - 1)->argument].written = true;
    }
}

static bool check_has_arguments(const Graph *graph, Error *error) {
    return graph->argument_count || fail(error, "the graph has no inputs or outputs");
}

static inlay_program *compile(const Graph *graph, const inlay_compile_options *options, Error *error) {
    if (!check_has_arguments(graph, error))
        return NULL;
    inlay_program *program = malloc(sizeof *program + graph->argument_count * sizeof(Argument));
    if (!program || !(program->backend = backend_open(options->backend, graph, options->threads, error))) {
        fail_memory(error);
        free(program);
        return NULL;
    }
    program->argument_count = graph->argument_count;
    atomic_init(&program->references, 1);
    list_arguments(program);
    program_cache_offer(graph, options, program);
    return program;
}

inlay_program *inlay_compile(inlay_graph *graph, const inlay_compile_options *options) {
    if (!builder_ready(graph))
        return NULL;
    Error error;
    error_clear(&error);
    static const inlay_compile_options defaults;
    options = options ? options : &defaults;
    inlay_program *program = program_cache_find(&graph->graph, options);
    return program || (program = compile(&graph->graph, options, &error)) ? program : report_null(&error);
}

char *inlay_graph_dump(inlay_graph *graph, const inlay_compile_options *options, const char *pass, int32_t graphviz) {
    if (!builder_ready(graph))
        return NULL;
    Error error = {0};
    Buffer out = {0};
    if (check_has_arguments(&graph->graph, &error))
        backend_show(options ? options->backend : NULL, &graph->graph, pass, graphviz, &out, &error);
    return hand_over(&out, NULL, &error);
}

void inlay_program_close(inlay_program *program) {
    if (!program || --program->references > 0)
        return;
    program->backend->close(program->backend);
    free(program);
}

int32_t inlay_program_argument_count(const inlay_program *program) {
    Error error = {0};
    return check_given(program, "program", &error) ? program->argument_count : report_status(&error);
}

int32_t inlay_program_writes(const inlay_program *program, int32_t index) {
    return inlay_program_argument(program, index) ? program->arguments[index].written : -1;
}

const inlay_descriptor *inlay_program_argument(const inlay_program *program, int32_t index) {
    Error error = {0};
    if (check_given(program, "program", &error) && index >= 0 && index < program->argument_count)
        return program->arguments[index].tensor;
    error_set(&error, "the program has no argument %d", index);
    return report_null(&error);
}

static bool overlap(const Argument *a, uintptr_t a_data, const Argument *b, uintptr_t b_data) {
    return a->end && b->end && a_data + a->start < b_data + b->end && b_data + b->start < a_data + a->end;
}

static bool check_buffers(const inlay_program *program, const inlay_buffer *buffers, int count, Error *error) {
    if (count != program->argument_count)
        return fail(error, "the program takes %d buffers, but was given %d", program->argument_count, count);
    for (int i = 0; i < count; i++) {
        const Argument *argument = &program->arguments[i];
        uintptr_t data = (uintptr_t)buffers[i].data;
        bool is_usual = buffers[i].size >= argument->end && data && data % sizeof(float) == 0;
        if (!is_usual && !check_buffer(argument->tensor, buffers[i].data, buffers[i].size, error))
            return fail_in(error, "argument %d", i);
        for (int other = 0; argument->written && other < count; other++)
            if (other != i && overlap(argument, data, &program->arguments[other], (uintptr_t)buffers[other].data))
                return fail(error, "argument %d is written, and overlaps argument %d", i, other);
    }
    return true;
}

int32_t inlay_run(const inlay_program *program, const inlay_buffer *buffers, int32_t count) {
    Error error;
    error_clear(&error);
    bool done = check_given(program, "program", &error) && check_given(buffers, "list of buffers", &error) &&
                check_buffers(program, buffers, count, &error) &&
                program->backend->run_tensors(program->backend, buffers, &error);
    return done ? 0 : report_status(&error);
}
