#include "runtime/ranks/division.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "files/json_build.h"
#include "graph/stages.h"

// Of a rank's memory, however large its weights are.
static const double LEAST_CACHE_SHARE = 0.1;

static bool measure(Portion *portion, const Graph *graph, Value from, Value to, Error *error) {
    Graph stage = {0};
    bool made = stage_make(graph, from, to, &stage, error);
    if (made)
        *portion = (Portion){{from, to},
                             stage_weight_bytes(graph, from, to),
                             .cache = cache_layout_measure(&stage, NULL),
                             .width = graph_node(&stage, stage.output)->width};
    graph_free(&stage);
    return made;
}

Portion *division_make(const Team *team, const Graph *graph, int layer_count, Error *error) {
    Portion *portions = calloc(team->count, sizeof *portions);
    double *shares = calloc(team->count, sizeof *shares);
    Value *cuts = calloc(team->count + 1, sizeof *cuts);
    bool made = (portions && shares && cuts) || fail_memory(error);
    for (int rank = 0; made && rank < team->count; rank++)
        shares[rank] = (double)team->members[rank].memory;
    made = made && stages_choose(graph, layer_count, shares, team->count, cuts + 1, error);
    for (int rank = 0; made && rank < team->count; rank++) {
        made = measure(&portions[rank], graph, cuts[rank], cuts[rank + 1], error);
        portions[rank].budget = (size_t)ceil((double)graph->budget * shares[rank] / (double)team_memory(team));
    }
    if (made)
        portions[0].weight_bytes += stage_weight_bytes(graph, cuts[team->count], graph_size(graph));
    else
        free(portions);
    free(cuts);
    free(shares);
    return made ? portions : NULL;
}

static double share_of(size_t own, size_t whole) {
    return whole ? (double)own / (double)whole : 0;
}

size_t division_cache_limit(const Team *team, const Portion *portions, const CacheLayout *whole) {
    double limit = 0x1p62;
    for (int rank = 0; rank < team->count; rank++) {
        const Portion *portion = &portions[rank];
        double share = share_of(portion->cache.state_bytes, whole->state_bytes);
        for (int rule = 0; rule < RETENTION_COUNT; rule++)
            share = fmax(share, share_of(portion->cache.part_bytes[rule], whole->part_bytes[rule]));
        double memory = (double)team->members[rank].memory;
        double room =
            fmax(memory - fmin((double)portion->weight_bytes, (double)portion->budget), LEAST_CACHE_SHARE * memory);
        limit = share > 0 ? fmin(limit, room / share) : limit;
    }
    return (size_t)limit;
}

void division_describe(const Team *team, const Portion *portions, Buffer *out) {
    for (int rank = 0; rank < team->count; rank++) {
        const Portion *portion = &portions[rank];
        const size_t *parts = portion->cache.part_bytes;
        buffer_print(out, "%c{\"host\":", rank ? ',' : '[');
        append_json_string(out, text_of(team->members[rank].host));
        buffer_print(out,
                     ",\"memory\":%" PRId64 ",\"weight_bytes\":%zu,\"cache_bytes_per_token\":%zu,\"state_bytes\":%zu,"
                     "\"sent_bytes_per_token\":%zu}",
                     team->members[rank].memory, portion->weight_bytes,
                     (parts[KEEP_ALL] + parts[KEEP_WINDOW]) / PAGE_TOKENS, portion->cache.state_bytes,
                     portion->width * sizeof(float));
    }
    buffer_print(out, "]");
}
