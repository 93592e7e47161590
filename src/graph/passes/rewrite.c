#include "graph/passes/rewrite.h"

#include <stdlib.h>

const Pass *const all_passes[] = {
    &pass_fold,  &pass_simplify, &pass_prune, &pass_wanted,   &pass_simplify, &pass_fuse,
    &pass_prune, &pass_merge,    &pass_lower, &pass_simplify, &pass_narrow,   NULL,
};

const Pass *const tensor_passes[] = {&pass_prune, &pass_layout, NULL};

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
    bool done = visit_all(pass, &rewrite);
    free(map);
    return done || fail_in(error, "the %s pass", pass->name);
}

bool passes_run(const Graph *from, Graph *to, Arena *arena, Error *error) {
    const Pass *const *first = from->argument_count ? tensor_passes : all_passes;
    for (const Pass *const *pass = first; *pass; pass++) {
        Graph next = {0};
        bool done = pass_run(*pass, pass == first ? from : to, &next, arena, error);
        graph_free(to);
        *to = next;
        if (!done)
            return false;
    }
    return true;
}
