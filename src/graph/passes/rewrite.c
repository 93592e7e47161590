#include "graph/passes/rewrite.h"

#include <stdio.h>
#include <stdlib.h>

const Pass *const model_passes[] = {
    &pass_fold,  &pass_simplify, &pass_prune,  &pass_wanted, &pass_simplify, &pass_fuse,  &pass_prune, &pass_merge,
    &pass_lower, &pass_simplify, &pass_layout, &pass_narrow, &pass_tile,     &pass_align, NULL,
};

static const Pass *const tensor_passes[] = {&pass_fuse, &pass_prune, &pass_layout, &pass_tile, &pass_align, NULL};

Node rewrite_node(const Rewrite *rewrite, Value value) {
    Node node = *graph_node(rewrite->from, value);
    for (int i = 0; i < MAX_INPUTS; i++)
        node.inputs[i] = rewrite->map[node.inputs[i]];
    return node;
}

static bool visit_all(const Pass *pass, Rewrite *rewrite) {
    const Graph *from = rewrite->from;
    rewrite->uses[from->output]++;
    for (Value value = 1; value <= graph_size(from); value++)
        for (int i = 0; i < MAX_INPUTS; i++)
            rewrite->uses[graph_node(from, value)->inputs[i]]++;
    if (pass->survey)
        pass->survey(rewrite);
    for (Value value = 1; value <= graph_size(from) && !failed(rewrite->error); value++)
        if (!rewrite->map[value])
            rewrite->map[value] = pass->visit(rewrite, value);
    rewrite->to->output = rewrite->map[from->output];
    return !failed(rewrite->error);
}

bool pass_run(const Pass *pass, const Graph *from, Graph *to, Arena *arena, Error *error) {
    size_t count = graph_size(from) + 1;
    Value *map = calloc(count, sizeof(Value) + sizeof(int) + sizeof(bool));
    if (!map)
        return fail_memory(error);
    Rewrite rewrite = {from, to, map, map + count, (bool *)(map + 2 * count), arena, error};
    to->target = from->target;
    // Room for them all at once is quicker than growing. If it fails, so does the first node.
    buffer_extend(&to->nodes, from->nodes.length);
    buffer_truncate(&to->nodes, 0);
    bool done = visit_all(pass, &rewrite);
    free(map);
    return done || fail_in(error, "the %s pass", pass->name);
}

static const Pass *const *passes_of(const Graph *graph) {
    return graph->argument_count ? tensor_passes : model_passes;
}

// Tensors that no op takes by rows have nothing to fuse, tile or align, and compiling one op must be quick.
static bool is_needed(const Pass *pass, const Graph *graph) {
    if (!graph->argument_count || (pass != &pass_fuse && pass != &pass_tile && pass != &pass_align))
        return true;
    for (Value value = 1; value <= graph_size(graph); value++)
        if (graph_node(graph, value)->op == OP_MAP)
            return true;
    return false;
}

// The count of passes up to the one named, or -1.
static int count_until(const char *last, const Pass *const *passes, Error *error) {
    Buffer names = {0};
    int count = strcmp(last, "none") == 0 ? 0 : -1;
    for (int i = 0; passes[i]; i++) {
        int occurrence = 1;
        for (int earlier = 0; earlier < i; earlier++)
            occurrence += passes[earlier] == passes[i];
        char name[32];
        snprintf(name, sizeof name, "%s%.0d", passes[i]->name, occurrence > 1 ? occurrence : 0);
        count = strcmp(name, last) == 0 ? i + 1 : count;
        buffer_print(&names, ", %s", name);
    }
    if (count < 0)
        error_set(error, "unknown pass '%.80s': there are none%s", last, buffer_text(&names).data);
    buffer_free(&names);
    return count;
}

bool passes_run_until(const char *last, const Graph *from, Graph *to, Arena *arena, Error *error) {
    static const Pass copy = {"copy", NULL, rewrite_copy};
    const Pass *const *passes = passes_of(from);
    int count = last ? count_until(last, passes, error) : INT32_MAX;
    bool done = count > 0 || (count == 0 && pass_run(&copy, from, to, arena, error));
    for (int i = 0; done && i < count && passes[i]; i++) {
        if (count > 1 && !is_needed(passes[i], from))
            continue;
        Graph next = {0};
        done = pass_run(passes[i], graph_size(to) ? to : from, &next, arena, error);
        graph_free(to);
        *to = next;
    }
    return done;
}

bool passes_run(const Graph *from, Graph *to, Arena *arena, Error *error) {
    return passes_run_until(NULL, from, to, arena, error);
}
