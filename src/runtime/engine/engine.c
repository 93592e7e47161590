// Opening an engine, and what it says of itself.
#include <limits.h>
#include <stdlib.h>

#include "base/processor.h"
#include "graph/ops.h"
#include "runtime/engine/state.h"
#include "runtime/ranks/relay.h"

static void note_needs(Engine *engine, const Node *node) {
    engine->needs_sequence |= op_rule(node->op)->writes_cache;
    engine->reads_spans |= op_reads_span(node->op);
    if (node->op == OP_INPUT) {
        engine->input_width = node->width;
        engine->needs_inputs |= !node->inputs[0];
    }
}

// The graph's tables bound ids, types and positions.
static void find_limits(Engine *engine, const Graph *graph) {
    engine->token_limit = engine->type_limit = INT_MAX;
    for (Value value = 1; value <= graph_size(graph); value++) {
        const Node *node = graph_node(graph, value);
        note_needs(engine, node);
        if (node->op != OP_LOOKUP || node->lookup.by_image)
            continue;
        int *limit = node->lookup.by_position ? &engine->context
                     : node->lookup.by_type   ? &engine->type_limit
                                              : &engine->token_limit;
        *limit = (int)smaller(*limit, node->lookup.table->rows);
    }
    engine->output_width = graph_node(graph, graph->output)->width;
    engine->wanted_limit = step_wanted_limit(graph);
}

Engine *engine_open(const Graph *graph, const EngineOptions *options, Error *error) {
    Engine *engine = calloc(1, sizeof *engine);
    if (!engine) {
        fail_memory(error);
        return NULL;
    }
    pthread_mutex_init(&engine->lock, NULL);
    engine->context = options->context;
    engine->gallery = options->gallery;
    engine->is_spread = options->spread != NULL;
    find_limits(engine, graph);
    engine->backend = engine->is_spread ? relay_open(graph, options, error)
                                        : backend_open(options->backend, graph, options->threads, error);
    if (engine->backend && cache_open(&engine->cache, graph, engine->backend->pool, error)) {
        if (engine->is_spread)
            relay_adopt_cache(engine->backend, &engine->cache);
        return engine;
    }
    engine_close(engine);
    return NULL;
}

void engine_close(Engine *engine) {
    if (!engine)
        return;
    if (engine->backend)
        engine->backend->close(engine->backend);
    cache_close(&engine->cache);
    step_free(&engine->step);
    pthread_mutex_destroy(&engine->lock);
    free(engine);
}

const char *engine_backend_name(const Engine *engine) {
    return engine->backend->name;
}

int engine_thread_count(const Engine *engine) {
    return engine->backend->thread_count;
}

int engine_rank_count(const Engine *engine) {
    return engine->is_spread ? relay_rank_count(engine->backend) : 1;
}

size_t engine_cache_limit(const Engine *engine) {
    return engine->is_spread ? relay_cache_limit(engine->backend) : SIZE_MAX;
}

void engine_describe_ranks(const Engine *engine, Buffer *out) {
    if (engine->is_spread)
        relay_describe(engine->backend, out);
}

bool engine_measure_limits(Engine *engine, MachineLimits *limits, Error *error) {
    if (!engine->backend->measure)
        return fail(error, "the %s backend does not measure the machine", engine->backend->name);
    pthread_mutex_lock(&engine->lock);
    bool measured = engine->backend->measure(engine->backend, limits, error);
    pthread_mutex_unlock(&engine->lock);
    return measured;
}

void engine_share_out(Engine *engine, Task *task, const void *job, int item_count) {
    uint64_t mode = float_mode_enter();
    if (engine->backend->pool && item_count > 1) {
        pthread_mutex_lock(&engine->lock);
        pool_run(engine->backend->pool, task, job, item_count);
        pthread_mutex_unlock(&engine->lock);
    } else {
        task(job, 0, item_count, 0);
    }
    float_mode_restore(mode);
}

size_t engine_cache_bytes(Engine *engine) {
    pthread_mutex_lock(&engine->lock);
    size_t bytes = cache_bytes(&engine->cache) + gallery_held_bytes(engine->gallery);
    pthread_mutex_unlock(&engine->lock);
    return bytes;
}

bool engine_tend_spares(Engine *engine, int wanted, size_t room) {
    pthread_mutex_lock(&engine->lock);
    bool added = cache_tend_spares(&engine->cache, wanted, room);
    pthread_mutex_unlock(&engine->lock);
    return added;
}

bool engine_needs_checkpoints(const Engine *engine) {
    return engine->cache.checkpoint_limit > 0;
}
