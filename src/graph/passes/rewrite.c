#include "graph/passes/rewrite.h"

const Pass *const all_passes[] = {
    &pass_fold,  &pass_simplify, &pass_prune, &pass_wanted,   &pass_simplify, &pass_fuse,
    &pass_prune, &pass_merge,    &pass_lower, &pass_simplify, &pass_narrow,   NULL,
};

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
    Arena own = {0};
    size_t count = graph_size(from) + 1;
    Rewrite rewrite = {
        from,  to,   ARENA_NEW(&own, Value, count), ARENA_NEW(&own, int, count), ARENA_NEW(&own, bool, count),
        arena, error};
    bool done = rewrite.map && rewrite.uses && rewrite.marks ? visit_all(pass, &rewrite) : fail_memory(error);
    arena_free(&own);
    return done || fail_in(error, "the %s pass", pass->name);
}

bool passes_run(const Graph *from, Graph *to, Arena *arena, Error *error) {
    for (const Pass *const *pass = all_passes; *pass; pass++) {
        Graph next = {0};
        bool done = pass_run(*pass, pass == all_passes ? from : to, &next, arena, error);
        graph_free(to);
        *to = next;
        if (!done)
            return false;
    }
    return true;
}
