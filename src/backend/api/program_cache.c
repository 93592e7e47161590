// A graph's hash picks one slot, and a newcomer replaces whatever is there.
#include <pthread.h>
#include <stdlib.h>

#include "backend/api/program.h"
#include "graph/ops.h"

enum { SLOT_COUNT = 1024, MAX_CACHED_NODES = 32, MAX_NAME = 32 };

typedef struct {
    inlay_program *program;
    char backend[MAX_NAME];
    int threads, node_count;
    Node nodes[];
} Entry;

static Entry *slots[SLOT_COUNT];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static const char *backend_name(const inlay_compile_options *options) {
    return options->backend ? options->backend : "cpu";
}

// NULL for a graph that is never kept.
static Entry **slot_of(const Graph *graph, const inlay_compile_options *options) {
    if (graph_size(graph) > MAX_CACHED_NODES || strlen(backend_name(options)) >= MAX_NAME)
        return NULL;
    uint64_t hash = hash_add(options->threads, strlen(backend_name(options)));
    for (Value value = 1; value <= graph_size(graph); value++) {
        const Node *node = graph_node(graph, value);
        if (node->constant)
            return NULL;
        hash = hash_add(hash, node->op << 8 | node->tensor.type);
        for (int axis = 0; axis < node->tensor.rank; axis++)
            hash = hash_add(hash, node->tensor.sizes[axis] ^ node->tensor.strides[axis] << 16);
        for (size_t i = 0, word; i + sizeof word <= op_rule(node->op)->parameter_bytes; i += sizeof word) {
            memcpy(&word, (const char *)&node->weight + i, sizeof word);
            hash = hash_add(hash, word);
        }
    }
    return &slots[hash % SLOT_COUNT];
}

static bool matches(const Entry *entry, const Graph *graph, const inlay_compile_options *options) {
    if (!entry || entry->threads != options->threads || entry->node_count != graph_size(graph) ||
        strcmp(entry->backend, backend_name(options)) != 0)
        return false;
    for (int i = 0; i < entry->node_count; i++)
        if (!nodes_are_same(&entry->nodes[i], graph_node(graph, i + 1)))
            return false;
    return true;
}

inlay_program *program_cache_find(const Graph *graph, const inlay_compile_options *options) {
    Entry **slot = slot_of(graph, options);
    // Never waiting keeps a forked child safe, and costs at most a compilation.
    if (!slot || pthread_mutex_trylock(&lock) != 0)
        return NULL;
    inlay_program *program = matches(*slot, graph, options) ? (*slot)->program : NULL;
    if (program)
        program->references++;
    pthread_mutex_unlock(&lock);
    return program;
}

void program_cache_offer(const Graph *graph, const inlay_compile_options *options, inlay_program *program) {
    Entry **slot = slot_of(graph, options), *entry = slot ? malloc(sizeof *entry + graph->nodes.length) : NULL;
    if (!entry)
        return;
    *entry = (Entry){program, .threads = options->threads, .node_count = graph_size(graph)};
    memcpy(entry->backend, backend_name(options), strlen(backend_name(options)));
    memcpy(entry->nodes, graph->nodes.data, graph->nodes.length);
    program->references++;
    if (pthread_mutex_trylock(&lock) == 0) {
        Entry *replaced = *slot;
        *slot = entry;
        pthread_mutex_unlock(&lock);
        entry = replaced;
    }
    inlay_program_close(entry ? entry->program : NULL);
    free(entry);
}
